"""From the record batches that a transform is given to blocks with keys and times."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from apache_beam.utils.timestamp import MAX_TIMESTAMP

from ..rows import EVENT_TIME, RowError, distinct_keys, invalid_batch, key_id
from .arrow_blocks import ArrowBlock
from .keys import Keys

_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


def record_batches(element: Any, transform: str) -> Iterator[pa.RecordBatch]:
    """The batches in an element that have rows."""
    if not isinstance(element, pa.RecordBatch | pa.Table):
        raise TypeError(
            f"with time=, {transform} takes Arrow record batches, not {type(element).__name__}; "
            "for single rows or (key, row) pairs, leave out time= and key="
        )
    batches = element.to_batches() if isinstance(element, pa.Table) else [element]
    return (_sliceable(batch) for batch in batches if batch.num_rows)


def keyed_block(
    batch: pa.RecordBatch,
    key: str | None,
    time: str,
    fields: Sequence[str],
    read: Callable[[pa.RecordBatch], tuple[np.ndarray | None, np.ndarray]] | None = None,
) -> tuple[ArrowBlock | None, pa.RecordBatch | None]:
    """The rows that can be used, and the others as a batch of `Invalid`. None stands for no rows.

    Args:
        fields: The other columns that the batch must have.
        read: Gives the block's notes, and for each row None or why it cannot be used.
    """
    try:
        _require_columns(batch, [name for name in (key, time, *fields) if name])
        times = _event_times(batch.column(time))
        column = batch.column(key) if key else pa.nulls(batch.num_rows)
        keys = Keys(*distinct_keys(column))
        notes, reasons = read(batch) if read else (None, np.empty(batch.num_rows, object))
    except RowError as error:
        return None, invalid_batch(batch, str(error))
    faults = np.array([_fault(each) if key else None for each in keys.distinct], object)
    faulty = np.flatnonzero(faults.astype(bool)[keys.codes])
    reasons[faulty] = faults[keys.codes[faulty]]
    reasons[times.is_null().to_numpy(False)] = "the time is missing or out of range"
    block = ArrowBlock(keys, times.cast(pa.int64()).fill_null(0).to_numpy(), batch, notes)
    if not (invalid := reasons.astype(bool)).any():
        return block, None
    rows, column, times = (each.filter(invalid) for each in (batch, column, times))
    set_aside = invalid_batch(rows, reasons[invalid], keys=column, times=times)
    return None if invalid.all() else block.where(~invalid), set_aside


def _sliceable(batch: pa.RecordBatch) -> pa.RecordBatch:
    """The batch without what each slice would carry whole: dictionaries, views and metadata."""
    columns = [
        column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
        for column in batch.columns
    ]
    owned = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}
    columns = [
        column.cast(owned[column.type]) if column.type in owned else column for column in columns
    ]
    return pa.record_batch(columns, names=batch.schema.names)


def _require_columns(batch: pa.RecordBatch, names: Sequence[str]) -> None:
    """Raise `RowError` unless the batch has exactly one column of each name."""
    present = batch.schema.names
    for name in names:
        if present.count(name) != 1:
            problem = "more than one column" if name in present else "no column"
            raise RowError(f"the batch has {problem} named {name!r}; its columns are {present}")


def _event_times(column: pa.Array) -> pa.Array:
    """A column of timestamps, dates or Unix seconds as `EVENT_TIME`.

    A timestamp with no zone is UTC. A time that is missing or beyond Beam's range becomes null.
    """
    if pa.types.is_date(column.type):
        column = column.cast(pa.timestamp("ms"))
    if pa.types.is_timestamp(column.type):
        ticks, per_second = column.cast(pa.int64()), _TICKS_PER_SECOND[column.type.unit]
    elif pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        ticks, per_second = column.cast(pa.float64(), safe=False), 1
    elif pa.types.is_null(column.type):
        return pa.nulls(len(column), EVENT_TIME)
    else:
        raise RowError(f"the time column must hold timestamps, dates or seconds, not {column.type}")
    limit = float(MAX_TIMESTAMP) / 2 * per_second
    ticks = pc.if_else(pc.less(pc.abs(ticks.cast(pa.float64(), safe=False)), limit), ticks, None)
    if per_second > 10**6:
        micros = pc.divide(ticks, per_second // 10**6)
    else:
        micros = pc.multiply(ticks, 10**6 // per_second)
    if pa.types.is_floating(micros.type):
        micros = pc.round(micros).cast(pa.int64())
    return micros.cast(EVENT_TIME)


def _fault(key: Any) -> str | None:
    try:
        key_id(key)
    except RowError as error:
        return str(error)
    return "the key is missing" if key is None else None
