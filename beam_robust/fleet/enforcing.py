"""The rules that hold in a shard now, as its keys' monitors and rows meet them."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from river_ext.linear import times
from river_ext.linear.encoding import numbers
from river_ext.monitor import Incident
from river_ext.rules.limits import Limits

from ..blocks.block import Block
from ..keyed.table import Table
from .models import Keyed
from .options import Options
from .rules import book_of


class InForce:
    """Each key's rows in a block are together, and end at its stop."""

    def __init__(self, table: Table, options: Options) -> None:
        self._table, self._options = table, options
        self.book = book_of(options.rules, table.common)

    def planned(self, block: Block) -> np.ndarray | None:
        """Which rows are in planned work, if any is."""
        if not self.book.has_plan:
            return None
        planned = self.book.planned(block.keys.distinct, block.keys.codes, block.times / 1e6)
        return planned if planned.any() else None

    def bind(self, states: list[Keyed]) -> bool:
        """Whether there are rules, or these keys are still under some that were lifted."""
        return bool(self.book) or any(each.limits for each in states)

    def apply(self, places: np.ndarray, states: list[Keyed]) -> list[Incident]:
        """Put these keys under them. Returns the excursions that this closes."""
        keys, options, closed = self._table.keys, self._options, []
        for place, each in zip(places.tolist(), states, strict=True):
            if (terms := self.book.terms(keys[place])) or each.limits:
                limits = each.limits or Limits(keys[place], options.target is None)
                closed += limits.take(terms, each.tracker, options.sensitivity)
                each.limits = limits if terms else None
        return closed

    def check(
        self, block: Block, states: list[Keyed], stops: Sequence[int], skipped: np.ndarray | None
    ) -> list[Incident]:
        """The excursions that begin or end in these rows."""
        limited = self._limited(block, states, stops, skipped)
        return [each for limits, _, given in limited for _, each in limits.check(*given)]

    def check_late(
        self,
        block: Block,
        states: list[Keyed],
        stops: Sequence[int],
        skipped: np.ndarray,
        now: np.ndarray,
    ) -> list[Incident]:
        """The same out of turn. `now` is how far each row's key has come, in seconds."""
        return [
            each
            for limits, run, given in self._limited(block, states, stops, skipped)
            for each in limits.check_late(*given, float(now[run.start]))
        ]

    def _limited(
        self, block: Block, states: list[Keyed], stops: Sequence[int], skipped: np.ndarray | None
    ) -> Iterator[tuple[Limits, slice, tuple[Any, Any, Any]]]:
        """Each key's limits, its rows, and what they check of those."""
        target = self._options.target or ""
        column = functools.cache(lambda name: numbers(block.column(name or target)))
        seconds = times.column(block.seconds())
        for each, run in zip(states, map(slice, [0, *stops], stops), strict=True):
            if each.limits:
                own = False if skipped is None else skipped[run]
                yield each.limits, run, (lambda name, run=run: column(name)[run], seconds[run], own)
