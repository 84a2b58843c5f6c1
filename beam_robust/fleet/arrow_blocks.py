"""Blocks of Arrow columns."""

import contextlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np
import pyarrow as pa

from ..rows import EVENT_TIME
from .blocks import TEXT_FIELDS, Block
from .options import Options

_AS_THEY_ARE = (pa.float64(), pa.bool_(), pa.string(), pa.large_string())


class ArrowBlock(Block):
    """Holds a record batch with every column of the input."""

    def __getitem__(self, selection: slice | np.ndarray) -> Self:
        rows = self.rows[selection] if isinstance(selection, slice) else self.rows.take(selection)
        return type(self)(self.key, self.times[selection], rows)

    @classmethod
    def join(cls, blocks: Sequence[Self]) -> tuple[Self, list[Self]]:
        batches = [block.rows for block in blocks]
        misfits = []
        if any(batch.schema != batches[0].schema for batch in batches):
            fitting = _fitting_schemas(batches)
            misfits = [block for block in blocks if block.rows.schema not in fitting]
            blocks = [block for block in blocks if block.rows.schema in fitting]
            schema = pa.unify_schemas(fitting, promote_options="permissive")
            batches = [_widened(block.rows, schema) for block in blocks]
        times = np.concatenate([block.times for block in blocks])
        return cls(blocks[0].key, times, pa.concat_batches(batches)), misfits

    def encode_rows(self) -> pa.Buffer:
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, self.rows.schema) as writer:
            writer.write_batch(self.rows)
        return sink.getvalue()

    @classmethod
    def decode(cls, key: Any, times: np.ndarray, data: memoryview) -> Self:
        return cls(key, times, pa.ipc.open_stream(pa.py_buffer(data)).read_next_batch())

    def values(self, name: str) -> list[Any]:
        return self.rows.column(name).to_pylist()

    def column(self, name: str) -> np.ndarray:
        column = self.rows.column(name)
        kind = column.type
        if kind in _AS_THEY_ARE:
            return column.to_numpy(zero_copy_only=False)
        if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind):
            return column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        return np.fromiter(column.to_pylist(), object, len(column))

    def records(
        self, record: Any, columns: Mapping[str, np.ndarray], options: Options
    ) -> tuple[Iterable[Any], np.ndarray]:
        target = self.rows.column(options.target)
        fields = {
            "key": self.rows.column(options.key_column)
            if options.key_column
            else pa.nulls(len(self)),
            "event_time": pa.array(self.times, EVENT_TIME),
            "target": target,
        }
        if "row" in record._fields:
            fields["row"] = self.rows.to_struct_array()
        for name, column in columns.items():
            if name in TEXT_FIELDS:
                fields[name] = pa.array(column, pa.string())
            elif name == "prediction" and options.predicts_labels:
                fields[name] = pa.array(
                    column.tolist(), None if target.type == pa.null() else target.type
                )
            else:
                fields[name] = pa.array(column, pa.float64())
        batch = pa.record_batch([fields[name] for name in record._fields], names=record._fields)
        return [batch], self.times.min(keepdims=True)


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
