"""Giving a chunk's cells their types, and setting aside the rows that have none."""

import copy
import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_robust.cli import sql
from beam_robust.cli.reading import cells, names, times
from beam_robust.cli.reading.chunk import Chunk
from beam_robust.cli.reading.numbers import read_quantities
from beam_robust.cli.reading.plan import Plan, Source
from beam_robust.cli.reading.time_columns import join_columns
from beam_robust.rows import is_number

# The user gets the first four. The others say whose row it was and which feature failed, if known.
INVALID = pa.schema(
    {"file": pa.string(), "line": pa.int64(), "reason": pa.string(), "row": pa.string()}
    | {"key": pa.string(), "event_time": times.INSTANT, "feature": pa.string()}
)
_MOST_KEPT = 1 << 16  # Characters of a line that could not be split.


class Converted(NamedTuple):
    """A chunk's rows, without the empty ones.

    Attributes:
        valid: In the plan's schema.
        invalid: As `INVALID`.
        repeats: For each valid row, as in `Times`.
    """

    valid: pa.RecordBatch
    invalid: pa.RecordBatch
    repeats: np.ndarray


def convert(chunk: Chunk, plan: Plan, source: Source, position: int) -> Converted:
    """Converts a chunk of `source`, which has this `position` in the plan."""
    others = chunk.other_columns(plan.request.columns)
    carried = [
        *(_carried(others, field, len(chunk.lines)) for field in plan.other_columns),
        np.full(len(chunk.lines), position, np.int32),
        chunk.lines,
    ]
    batches, repeats = [], []
    broken = [
        {"file": source.name, "line": line, "reason": reason, "row": text[:_MOST_KEPT]}
        for line, reason, text in chunk.broken
    ]
    invalid = [pa.RecordBatch.from_pylist(broken, INVALID)]
    for reader, columns in _read_columns(chunk, plan, source):
        rows = pa.record_batch([*map(columns.get, plan.request.columns), *carried], plan.schema)
        good = reader.reasons.is_null()
        if good.false_count:
            invalid += _set_aside(reader, rows)
            rows = rows.filter(good)
        batches.append(rows)
        repeats.append(reader.repeats[good.to_numpy(zero_copy_only=False)])
    valid = batches[0] if len(batches) == 1 else pa.concat_batches(batches)
    return Converted(valid, pa.concat_batches(invalid), np.concatenate(repeats))


def _read_columns(
    chunk: Chunk, plan: Plan, source: Source
) -> Iterator[tuple["_ColumnReader", dict[str, pa.Array]]]:
    """The job's columns: once, or once for each sensor that has a column of its own."""
    request, header = plan.request, chunk.cells.column_names
    reader = _ColumnReader(chunk, plan, source)
    keys = names.regroup(request.keys, header)  # A stream shows its names only now.
    parts = [reader.key(name) for name in keys]
    if not (request.sensors and request.key and request.target):
        columns = {request.key: cells.join_names(parts)} if request.key else {}
        rest = [name for name in request.columns if name != request.key]
        yield reader, columns | {name: reader.read(name, name) for name in rest}
        return
    common = [name for name in request.columns if name not in (request.key, request.target)]
    shared = {name: reader.read(name, name) for name in common}
    present = [name for name in request.sensors if names.matches(name, header)]
    for sensor in present or request.sensors:
        own = copy.copy(reader)
        own.chunk = chunk.only([*keys, *request.time, sensor, *request.features])
        key = cells.join_names([*parts, pa.repeat(sensor, len(chunk.lines))])
        yield own, shared | {request.key: key, request.target: own.read(sensor, request.target)}


class _ColumnReader:
    """Reads the requested columns, and keeps each row's first fault in `reasons`.

    `blamed` has the column of that fault, unless it is the key or the time.
    """

    def __init__(self, chunk: Chunk, plan: Plan, source: Source) -> None:
        self.chunk, self.source = chunk, source
        self.request, self.schema = plan.request, plan.schema
        self.reasons = self.blamed = pa.nulls(len(chunk.lines), pa.string())
        self.repeats = np.zeros(len(chunk.lines), np.int64)

    def read(self, name: str, field: str) -> pa.Array:
        """The input's column `name`, with the type of the schema's `field`."""
        kind, before = self.schema.field(field).type, self.reasons
        if kind == times.INSTANT:
            return self._time()
        column = {pa.float64(): self._number, pa.bool_(): self._label}.get(kind, self._name)(name)
        if self.reasons is not before:
            failed = pc.and_(before.is_null(), self.reasons.is_valid())
            self.blamed = pc.if_else(failed, name, self.blamed)
        return column

    def key(self, name: str) -> pa.Array:
        text = self._name(name)
        self._reject(text.is_null(), f"the key {name!r} is missing")
        return text

    def _reject(self, faulty: pa.Array, reason: str) -> None:
        if faulty.true_count:
            self.reasons = pc.coalesce(self.reasons, pc.if_else(faulty, reason, None))

    def _reject_unread(self, before: pa.Array, after: pa.Array, reason: str) -> None:
        if after.null_count > before.null_count:
            self._reject(pc.and_(before.is_valid(), after.is_null()), reason)

    def _name(self, name: str) -> pa.Array:
        coded = cells.read_names(self.chunk.column(name), self.request.missing)
        text = coded.dictionary_decode()
        if pc.match_substring(coded.dictionary, "\ufffd").true_count:
            garbled = pc.match_substring(text, "\ufffd")
            self._reject(garbled, f"{name!r} is in another encoding; name it with --encoding")
        return text

    def _time(self) -> pa.Array:
        request, name = self.request, ",".join(self.request.time)
        raw = join_columns(self.chunk, request, self.source.clock)
        instants, self.repeats = times.read_times(
            raw,
            order=self.source.date_order,
            time_format=self.source.time_format,
            timezone=request.timezone,
        )
        self._reject(raw.is_null(), f"the time {name!r} is missing")
        self._reject_unread(raw, instants, f"{name!r} is not a time; see --time-format")
        return instants

    def _number(self, name: str) -> pa.Array:
        raw = self.chunk.column(name)
        if is_number(raw.type):
            numbers, units = raw.cast(pa.float64(), safe=False), None
        else:
            text = cells.read_text(raw, self.request.missing)
            numbers, units = read_quantities(text, self.source.decimals.get(name, "."))
            self._reject_unread(text, numbers, f"{name!r} is not a number")
        for column, sentinel in self.request.sentinels:
            if column in (None, name):
                # A 32-bit column holds only the nearest value to the one that the user knows.
                stored = float(np.float32(sentinel)) if raw.type == pa.float32() else sentinel
                numbers = pc.if_else(pc.equal(numbers, stored), None, numbers)
        if units is not None or name in self.source.units:
            self._check_unit(name, numbers, pa.scalar("") if units is None else units)
        if name in self.request.ranges:
            low, high = self.request.ranges[name]
            outside = pc.or_(pc.less(numbers, low), pc.greater(numbers, high))
            self._reject(outside, f"{name!r} is outside its range, {low:g} to {high:g}")
        return numbers

    def _check_unit(self, name: str, numbers: pa.Array, units: pa.Array) -> None:
        unit = self.source.units.get(name, "")
        # A bare zero is the same in any unit.
        counts = pc.or_(pc.not_equal(numbers, 0), pc.not_equal(units, ""))
        reason = f"is not in {unit!r}, the unit of" if unit else "has a unit, unlike"
        self._reject(
            pc.and_(counts, pc.not_equal(units, unit)), f"{name!r} {reason} its other cells"
        )

    def _label(self, name: str) -> pa.Array:
        text = cells.read_names(self.chunk.column(name), self.request.missing).dictionary_decode()
        if self.request.classes:
            return text
        labels = cells.read_labels(text, self.request.positive)
        self._reject_unread(text, labels, f"{name!r} is neither yes nor no; see --positive")
        return labels


def _carried(others: dict[str, pa.Array], field: pa.Field, count: int) -> pa.Array:
    found = [field.name] if field.name in others else []
    found = found or [name for name in others if names.fold(name) == names.fold(field.name)]
    if not found:
        return pa.nulls(count, field.type)
    column = others[found[0]]
    return column if column.type == field.type else cells.as_text(column)


def _set_aside(reader: _ColumnReader, rows: pa.RecordBatch) -> list[pa.RecordBatch]:
    """The rows that have a reason and are not empty, each with its cells as they were."""
    chunk, request, faulty = reader.chunk, reader.request, np.flatnonzero(reader.reasons.is_valid())
    raw = [cells.as_text(column.take(faulty).combine_chunks()) for column in chunk.cells.columns]
    filled = [cells.read_text(column, ()).is_valid() for column in raw]
    kept = functools.reduce(pc.or_, filled, pa.repeat(False, len(faulty)))
    if not kept.true_count:
        return []
    text = sql.as_json(pa.table(raw, chunk.cells.column_names).filter(kept))
    faulty = faulty[kept.to_numpy(zero_copy_only=False)]
    rows, blamed = rows.take(faulty), reader.blamed.take(faulty)
    keys, time = rows[request.key] if request.key else [None] * len(rows), rows[request.time[0]]
    is_feature = pc.is_in(blamed, pa.array(request.features, pa.string()))
    where = pa.repeat(reader.source.name, len(rows)), chunk.lines[faulty]
    whose = keys, pc.if_else(blamed.is_valid(), time, None), pc.if_else(is_feature, blamed, None)
    return [pa.record_batch([*where, reader.reasons.take(faulty), text, *whose], INVALID)]
