"""A fleet's rules: those of its options, and those that come as a PCollection.

Each of the latter goes to every shard as an item, so it is logged and replayed like a row. It holds
for the rows from its timestamp on. A shard keeps those that it has taken in its table's `common`.
"""

import dataclasses
import functools
import operator
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import apache_beam as beam
import numpy as np
import pyarrow as pa

from river_ext.rules import Rule, Rulebook
from river_ext.rules.book import Pages
from river_ext.rules.rule import as_rule

from ..blocks.block import Block
from ..blocks.parcels import block_parcels, pack, unpack
from ..blocks.row_blocks import RowBlock
from ..keyed.machine import EARLIEST, Step
from ..rows import Invalid, fields_of, invalid_batch
from .options import Options
from .outlet import NAMESPACE

_KEY = b"\0rules"  # Of a block of them.


class Change(NamedTuple):
    """The rules that came at one time, and whether they take the place of all before."""

    time: int
    book: Rulebook
    replaces: bool


def checked(rule: Any, options: Options) -> Rule:
    """The rule as a key's monitor takes it, to which the target has no name."""
    rule = as_rule(rule)
    if rule.low is None and rule.high is None:
        return rule
    column = options.target if rule.column is None else rule.column
    columns = [*options.features, *[options.target] * (not options.sources.labels)]
    if column is None or column not in columns:
        raise ValueError(f"the column of {rule} must be one of {list(filter(None, columns))}")
    if not options.monitor:
        raise ValueError(f"{rule} raises alerts, so it needs monitor=True")
    return dataclasses.replace(rule, column=None) if column == options.target else rule


def packed(rules: Sequence[Rule]) -> bytes:
    return pack(Rulebook.of(rules).pages) if rules else b""


@functools.lru_cache(maxsize=256)
def book_of(given: bytes, taken: bytes = b"") -> Rulebook:
    replaces, pages = _opened(given, taken)
    return Rulebook(unpack(given) if given and not replaces else {}) | Rulebook(pages)


def with_change(given: bytes, taken: bytes, change: Change) -> bytes:
    replaces, pages = (True, {}) if change.replaces else _opened(given, taken)
    return pack((zlib.crc32(given) if replaces else None, (Rulebook(pages) | change.book).pages))


def _opened(given: bytes, taken: bytes) -> tuple[bool, Pages]:
    """A list stands in for the options that it met. A job that is updated has newer ones."""
    replaced, pages = unpack(taken) if taken else (None, {})
    return (replaced is not None, pages) if replaced in (None, zlib.crc32(given)) else (False, {})


def in_turn(blocks: list[Block]) -> Iterator[tuple[list[Block], Change | None]]:
    """Each change, with the rows before it. Then the other rows."""
    by_time, rows = defaultdict(list), []
    for block in blocks:
        if type(block) is RowBlock and block.keys.distinct[0] == _KEY:
            for time, item in zip(block.times.tolist(), block.rows, strict=True):
                by_time[time].append(item)
        else:
            rows.append(block)
    blocks.clear()
    for time, items in sorted(by_time.items()):
        before = _parts(rows, [block.times < time for block in rows])
        rows = _parts(rows, [block.times >= time for block in rows])
        lists = sorted(item["all"] for item in items if "all" in item)
        added = sorted((Rule(**item) for item in items if "all" not in item), key=repr)
        book = functools.reduce(operator.or_, [*map(book_of, lists), Rulebook.of(added)])
        yield before, Change(time, book, bool(lists))
    yield rows, None


def _parts(blocks: list[Block], masks: list[np.ndarray]) -> list[Block]:
    parts = [block.where(mask) for block, mask in zip(blocks, masks, strict=True) if mask.any()]
    for part in parts:
        part.key = part.keys.compact()  # A key with no row must get no place.
    return parts


class PackRulesFn(beam.DoFn):
    """Rules to `(address, parcel)` for each shard. One that cannot be used is `invalid`."""

    def __init__(self, options: Options, shards: int) -> None:
        self._options, self._shards = options, shards

    def start_bundle(self) -> None:
        self._times: list[int] = []
        self._rules: list[dict[str, Any]] = []

    def process(self, rule: Any, stamp: Any = beam.DoFn.TimestampParam) -> Iterator[Any]:
        try:
            if isinstance(rule, list):
                item: Any = {"all": packed(list(map(self._checked, rule)))}
            else:
                item = self._checked(rule).to_dict()
        except (TypeError, ValueError) as error:
            step, reason = Step(stamp.micros), f"{rule!r:.200} cannot be used as a rule: {error}"
            invalid: Any = Invalid(None, stamp, reason, rule)
            if self._options.columnar:
                invalid = invalid_batch(pa.record_batch({"rule": [repr(rule)]}), reason)
            step.counts["invalid_rules"] += 1
            step.emit("invalid", [(invalid, EARLIEST)])
            yield from step.outputs(NAMESPACE)
        else:
            self._times.append(stamp.micros)
            self._rules.append(item)

    def finish_bundle(self) -> Iterator[Any]:
        step = Step(EARLIEST)
        for time, parcel in block_parcels(RowBlock(_KEY, np.array(self._times), self._rules)):
            step.emit(None, [((str(shard), parcel), time) for shard in range(self._shards)])
        return step.outputs(NAMESPACE)

    def _checked(self, rule: Any) -> Rule:
        return checked(rule if isinstance(rule, Rule) else fields_of(rule), self._options)
