"""Blocks of Arrow columns."""

import contextlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pyarrow as pa

from ..rows import EVENT_TIME, is_number
from .block import TEXT_FIELDS, Block, Sources

_AS_THEY_ARE = (pa.float64(), pa.bool_(), pa.string(), pa.large_string())


class ArrowBlock(Block):
    """Holds a record batch with every column of the input."""

    @property
    def schema(self) -> pa.Schema:
        return self.rows.schema

    def _with_rows(self, selection: slice | np.ndarray) -> Self:
        rows = self.rows[selection] if isinstance(selection, slice) else self.rows.take(selection)
        return type(self)(self.key, self.times[selection], rows)

    @classmethod
    def sift(cls, blocks: Sequence[Self]) -> tuple[Sequence[Self], list[Self]]:
        if all(block.schema == blocks[0].schema for block in blocks):
            return blocks, []
        fitting = _fitting_schemas([block.rows for block in blocks])
        schema = pa.unify_schemas(fitting, promote_options="permissive")
        return (
            [replace(b, rows=_widened(b.rows, schema)) for b in blocks if b.schema in fitting],
            [block for block in blocks if block.schema not in fitting],
        )

    @classmethod
    def _concatenate(cls, blocks: Sequence[Self], times: np.ndarray) -> Self:
        return cls(blocks[0].key, times, pa.concat_batches([block.rows for block in blocks]))

    def encode_rows(self) -> pa.Buffer:
        return batch_to_bytes(self.rows)

    @classmethod
    def decode(cls, key: Any, times: np.ndarray, data: memoryview) -> Self:
        return cls(key, times, batch_from_bytes(data))

    def values(self, name: str) -> list[Any]:
        return self.rows.column(name).to_pylist()

    def column(self, name: str) -> np.ndarray:
        column = self.rows.column(name)
        kind = column.type
        if kind in _AS_THEY_ARE:
            return column.to_numpy(zero_copy_only=False)
        if is_number(kind):
            return column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        return np.fromiter(column.to_pylist(), object, len(column))

    def records(
        self, record: Any, columns: Mapping[str, np.ndarray], sources: Sources
    ) -> tuple[Iterable[Any], np.ndarray]:
        asked = {*columns, *(["carried"] if sources.carried else [])}
        names = [n for n in record._fields if n in asked or n not in record._field_defaults]
        arrays = [self._field(name, columns.get(name), sources) for name in names]
        return [pa.record_batch(arrays, names=names)], self.times.min(keepdims=True)

    def _field(self, name: str, given: Any, sources: Sources) -> pa.Array:
        match name:
            case "key":
                return self.rows.column(sources.key) if sources.key else pa.nulls(len(self))
            case "event_time":
                return pa.array(self.times, EVENT_TIME)
            case "target" if given is None:
                return self.rows.column(sources.target)
            case "row":
                return self.rows.to_struct_array()
            case "carried":
                return self.rows.select(sources.carried).to_struct_array()
            case "expected":
                return pa.StructArray.from_arrays(list(given.T), sources.features)
            case "prediction" if sources.labels:
                kind = self.rows.column(sources.target).type
                return pa.array(given.tolist(), None if kind == pa.null() else kind)
        return pa.array(given, pa.string() if name in TEXT_FIELDS else pa.float64())


def batch_to_bytes(batch: pa.RecordBatch) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    return sink.getvalue()


def batch_from_bytes(data: bytes | memoryview) -> pa.RecordBatch:
    return pa.ipc.open_stream(pa.py_buffer(data)).read_next_batch()


def _fitting_schemas(batches: Sequence[pa.RecordBatch]) -> list[pa.Schema]:
    """The schema that most rows have, and those that Arrow can merge with it."""
    rows: Counter[pa.Schema] = Counter()
    for batch in batches:
        rows[batch.schema] += batch.num_rows
    fitting: list[pa.Schema] = []
    for schema in sorted(rows, key=lambda schema: (-rows[schema], str(schema))):
        with contextlib.suppress(pa.ArrowException):
            pa.unify_schemas([*fitting, schema], promote_options="permissive")
            fitting.append(schema)
    return fitting


def _widened(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    columns = [
        batch.column(field.name).cast(field.type, safe=False)
        if field.name in batch.schema.names
        else pa.nulls(batch.num_rows, field.type)
        for field in schema
    ]
    return pa.record_batch(columns, names=schema.names)
