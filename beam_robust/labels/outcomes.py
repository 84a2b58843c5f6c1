"""Pairing the prediction that was made for a request with what became of its label.

Each request gives exactly one of either, so the first waits for the second with no timer.
"""

from collections.abc import Iterator, Mapping
from numbers import Real
from typing import Any

import apache_beam as beam
import numpy as np
from apache_beam.utils.timestamp import Timestamp

from ..blocks.block import Block
from ..fleet.records import Late
from ..keyed.machine import NEVER, Machine, Step
from ..keyed.table import Table
from ..rows import Invalid, key_id
from .joining import ASKED_AT, NAMESPACE, SETTLED, Terms
from .records import Outcome

Half = tuple[Any, ...]  # A prediction alone, or the other fields of an outcome.


def halve(record: Any, terms: Terms) -> Iterator[Any]:
    """Takes a prediction, a `Late` or an `Invalid`. Its half is tagged, and the rest is public."""
    if isinstance(record, Late | Invalid):
        status = "late" if isinstance(record, Late) else "invalid"
        fields, target = record.row, record.row.get(terms.options.target)
        yield public(record)
    else:
        status, fields, target = str(record.status), record.carried, record.target
        if fields[SETTLED] is None:
            yield record._replace(carried=_public_fields(fields))
    prediction = getattr(record, "prediction", None)
    yield beam.TaggedOutput("halves", _half(record.key, fields, prediction, target, status, terms))


def unlearned_half(element: tuple[Any, Mapping[str, Any]], terms: Terms) -> tuple[str, Half]:
    key, fields = element
    return _half(key, fields, None, None, fields[SETTLED][1], terms)


def public(record: Any) -> Any:
    return record._replace(row=_public_fields(record.row))


def _public_fields(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if name not in (ASKED_AT, SETTLED)}


def _half(
    key: Any, fields: Mapping[str, Any], prediction: Any, target: Any, status: str, terms: Terms
) -> tuple[str, Half]:
    address = key_id((key, fields[terms.id], fields[ASKED_AT]))
    if fields[SETTLED] is None:
        return address, (prediction,)
    settled_at, reason = fields[SETTLED]
    carried = _public_fields({name: fields.get(name) for name in terms.options.sources.carried})
    times = round(fields[ASKED_AT] * 1e6), settled_at
    defaulted = reason is not None and target is not None
    return address, (key, carried.pop(terms.id), *times, target, status, defaulted, carried)


class Pair(Machine):
    """A key is a request, and its state the halves that have no partner yet."""

    namespace, at_once = NAMESPACE, NEVER

    def new(self, key: Any) -> list[Half]:
        return []

    def take(self, table: Table, blocks: list[Block], step: Step) -> None:
        outcomes, done = [], []
        for place, halves, items in table.grouped(blocks):
            halves.extend(half for _, half in items)
            outcomes += _pair(halves)
            done += [] if halves else [place]
        table.drop(np.array(done, np.intp))
        step.emit(None, ((each, each.settled_at.micros) for each in outcomes))


def _pair(halves: list[Half]) -> list[Outcome]:
    """Takes the pairs out of the list."""
    made = [half for half in halves if len(half) == 1]
    settled = [half for half in halves if len(half) > 1]
    halves[:] = made[len(settled) :] + settled[len(made) :]
    return [_outcome(first[0], second) for first, second in zip(made, settled, strict=False)]


def _outcome(prediction: Any, settled: Half) -> Outcome:
    key, identity, asked_at, settled_at, target, *rest = settled
    numbers = isinstance(prediction, float) and isinstance(target, Real)
    error = target - prediction if numbers else None
    times = Timestamp(micros=asked_at), Timestamp(micros=settled_at)
    return Outcome(key, identity, *times, prediction, target, error, *rest)
