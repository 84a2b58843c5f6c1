"""Giving a chunk's cells their types, and setting aside the rows that have none."""

import functools

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_robust.cli import sql
from beam_robust.cli.reading import cells, names, times
from beam_robust.cli.reading.chunk import Chunk
from beam_robust.cli.reading.plan import Plan, Source

INVALID = pa.schema(
    {"file": pa.string(), "line": pa.int64(), "reason": pa.string(), "row": pa.string()}
)


def convert(
    chunk: Chunk, plan: Plan, source: Source, position: int
) -> tuple[pa.RecordBatch, pa.RecordBatch]:
    """The good rows in the plan's schema, and the bad ones as `INVALID`. Empty rows are dropped.

    `position` is that of the source in the plan.
    """
    reader = _ColumnReader(chunk, plan, source)
    others = chunk.other_columns(plan.request.columns)
    columns = [
        *(reader.read(name) for name in plan.request.columns),
        *(_carried(others, field, len(chunk.lines)) for field in plan.other_columns),
        np.full(len(chunk.lines), position, np.int32),
        chunk.lines,
    ]
    rows = pa.record_batch(columns, plan.schema)
    invalid = [(source.path, *broken) for broken in chunk.broken]
    if reader.reasons.null_count < len(rows):
        rows = rows.filter(reader.reasons.is_null())
        invalid += _set_aside(chunk, reader.reasons, source.path)
    fields = list(zip(*invalid, strict=True)) or [()] * len(INVALID)
    return rows, pa.record_batch(fields, INVALID)


class _ColumnReader:
    """Reads the requested columns, and keeps each row's first fault in `reasons`."""

    def __init__(self, chunk: Chunk, plan: Plan, source: Source) -> None:
        self.chunk, self.source = chunk, source
        self.request, self.schema = plan.request, plan.schema
        self.reasons = pa.nulls(len(chunk.lines), pa.string())

    def read(self, name: str) -> pa.Array:
        kind = self.schema.field(name).type
        if kind == times.INSTANT:
            return self._time()
        if kind == pa.float64():
            return self._number(name)
        if kind == pa.bool_():
            return self._label(name)
        return self._name(name)

    def _reject(self, faulty: pa.Array, reason: str) -> None:
        if faulty.true_count:
            self.reasons = pc.coalesce(self.reasons, pc.if_else(faulty, reason, None))

    def _reject_unread(self, before: pa.Array, after: pa.Array, reason: str) -> None:
        if after.null_count > before.null_count:
            self._reject(pc.and_(before.is_valid(), after.is_null()), reason)

    def _name(self, name: str) -> pa.Array:
        coded = cells.read_names(self.chunk.column(name), self.request.missing)
        text = coded.dictionary_decode()
        if name == self.request.key:
            self._reject(text.is_null(), f"the key {name!r} is missing")
        if pc.match_substring(coded.dictionary, "\ufffd").true_count:
            garbled = pc.match_substring(text, "\ufffd")
            self._reject(garbled, f"{name!r} is in another encoding; name it with --encoding")
        return text

    def _time(self) -> pa.Array:
        request, name = self.request, self.request.time[0]
        raw = times.join_columns([*map(self.chunk.column, request.time)], request.missing)
        instants = times.read_times(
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
        if cells.is_number(raw.type):
            numbers = raw.cast(pa.float64(), safe=False)
        else:
            text = cells.read_text(raw, self.request.missing)
            numbers = cells.read_numbers(text, self.source.decimals.get(name, "."))
            self._reject_unread(text, numbers, f"{name!r} is not a number")
        for column, sentinel in self.request.sentinels:
            if column in (None, name):
                # A 32-bit column holds only the nearest value to the one that the user knows.
                stored = float(np.float32(sentinel)) if raw.type == pa.float32() else sentinel
                numbers = pc.if_else(pc.equal(numbers, stored), None, numbers)
        if name in self.request.ranges:
            low, high = self.request.ranges[name]
            outside = pc.or_(pc.less(numbers, low), pc.greater(numbers, high))
            self._reject(outside, f"{name!r} is outside its range, {low:g} to {high:g}")
        return numbers

    def _label(self, name: str) -> pa.Array:
        text = cells.read_names(self.chunk.column(name), self.request.missing).dictionary_decode()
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


def _set_aside(chunk: Chunk, reasons: pa.Array, path: str) -> list[tuple[str, int, str, str]]:
    """The rows that have a reason and are not empty, each with its cells as they were."""
    faulty = np.flatnonzero(reasons.is_valid())
    raw = [cells.as_text(column.take(faulty).combine_chunks()) for column in chunk.cells.columns]
    filled = [cells.read_text(column, ()).is_valid() for column in raw]
    kept = functools.reduce(pc.or_, filled, pa.repeat(False, len(faulty)))
    if not kept.true_count:
        return []
    text = sql.as_json(pa.table(raw, chunk.cells.column_names).filter(kept))
    faulty = faulty[kept.to_numpy(zero_copy_only=False)]
    found = zip(
        chunk.lines[faulty].tolist(),
        reasons.take(faulty).to_pylist(),
        text.to_pylist(),
        strict=True,
    )
    return [(path, *row) for row in found]
