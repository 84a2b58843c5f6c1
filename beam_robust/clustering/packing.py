"""Packing rows into blocks by key and window, since a shuffle costs by the element."""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa
from apache_beam.transforms import window as windows
from apache_beam.transforms.core import Windowing
from apache_beam.transforms.trigger import DefaultTrigger
from apache_beam.utils.timestamp import Timestamp
from apache_beam.utils.windowed_value import WindowedValue

from ..rows import (
    Invalid,
    RowError,
    distinct_keys,
    event_times,
    invalid_batch,
    key_id,
    plain_key,
    require_columns,
    sliceable,
    split_pair,
)
from .blocks import Block
from .features import bounded, point_of, points_of
from .formats import pack_rows
from .settings import Settings

_BUFFERED_ROWS = 20_000
_BLOCK_BYTES = 8 << 20


class PackRowsFn(beam.DoFn):
    """Rows to `(key id, block)`, in the windows that they came in."""

    def __init__(self, settings: Settings, windowing: Windowing) -> None:
        self._settings = settings
        # A trigger may count elements, and then each row has to stay one.
        self._capacity = _BUFFERED_ROWS if windowing.triggerfn == DefaultTrigger() else 1

    def start_bundle(self) -> None:
        self._groups: dict[tuple[str, Any], tuple[Any, list[tuple[int, list[float], Any]]]] = {}
        self._count = 0

    def process(
        self,
        element: Any,
        timestamp: Any = beam.DoFn.TimestampParam,
        window: Any = beam.DoFn.WindowParam,
    ) -> Any:
        key, row = None, element
        try:
            if self._settings.keyed:
                key, row = split_pair(element)
            name, point = key_id(key), point_of(row, self._settings.features)
        except RowError as error:
            return [beam.TaggedOutput("invalid", Invalid(key, timestamp, str(error), row))]
        group = self._groups.get((name, window))
        if group is None:
            group = self._groups[name, window] = (plain_key(key), [])
        group[1].append((timestamp.micros, point, row))
        self._count += 1
        return self.finish_bundle() if self._count >= self._capacity else ()

    def finish_bundle(self) -> Iterator[WindowedValue]:
        groups = self._groups
        self.start_bundle()
        for (name, window), (key, entries) in groups.items():
            times, points, rows = zip(*entries, strict=True)
            block = Block(key, np.array(times, np.int64), bounded(points), pack_rows(list(rows)))
            yield WindowedValue((name, block.to_bytes()), Timestamp(micros=min(times)), (window,))


class PackBatchesFn(beam.DoFn):
    """Record batches to `(key id, block)`, each stamped so that Beam puts it in its rows' windows.

    Time is cut into cells that no window's edge crosses, and a block stays within a cell.
    """

    def __init__(self, settings: Settings, windowing: Windowing) -> None:
        self._settings = settings
        self._cell, self._offset = _cells(windowing.windowfn)
        self._merging = windowing.windowfn.is_merging()

    def process(self, element: Any) -> Iterator[Any]:
        if not isinstance(element, pa.RecordBatch | pa.Table):
            raise TypeError(
                "with time=, ClusterWithOutliers takes Arrow record batches, not "
                f"{type(element).__name__}; for single rows, leave out time="
            )
        for batch in element.to_batches() if isinstance(element, pa.Table) else [element]:
            step = max(1, batch.num_rows * _BLOCK_BYTES // max(batch.nbytes, 1))
            for start in range(0, batch.num_rows, step):
                rows = sliceable(batch.slice(start, step))
                try:
                    yield from self._split(rows)
                except RowError as error:
                    yield beam.TaggedOutput("invalid", invalid_batch(rows, str(error)))

    def _split(self, batch: pa.RecordBatch) -> Iterator[Any]:
        time, key, features = (
            self._settings.time_column,
            self._settings.key_column,
            self._settings.features,
        )
        require_columns(batch, [name for name in (time, key, *features) if name])
        times = event_times(batch.column(time))
        keys = batch.column(key) if key else pa.nulls(batch.num_rows)
        points, reasons = points_of(batch, features)
        reasons[times.is_null().to_numpy(False)] = "the time is missing or out of range"
        distinct, codes = distinct_keys(keys)
        names = [self._name(value, code, codes, reasons) for code, value in enumerate(distinct)]

        invalid = reasons.astype(bool)
        if invalid.any():
            rows, keys, at = (column.filter(invalid) for column in (batch, keys, times))
            yield beam.TaggedOutput(
                "invalid", invalid_batch(rows, reasons[invalid], keys=keys, times=at)
            )
        micros = times.cast(pa.int64()).fill_null(0).to_numpy()
        cells = (micros - self._offset) // self._cell if self._cell else np.zeros_like(micros)
        order = np.lexsort((cells, codes))
        order = order[~invalid[order]]
        if not len(order):
            return
        codes, micros, points = codes[order], micros[order], bounded(points[order])
        batch = batch.take(order)
        edges = np.flatnonzero(np.diff(codes) | np.diff(cells[order])) + 1
        for start, stop in pairwise([0, *edges.tolist(), len(order)]):
            code, part = codes[start], slice(start, stop)
            block = Block(distinct[code], micros[part], points[part], pack_rows(batch[part]))
            yield _stamped(names[code], block, block.times.min())
            if self._merging and np.ptp(block.times):
                # An empty block stretches the session to the last row.
                empty = Block(block.key, micros[:0], points[:0], b"")
                yield _stamped(names[code], empty, block.times.max())

    def _name(self, key: Any, code: int, codes: np.ndarray, reasons: np.ndarray) -> str:
        """A key's id. If it has none, its rows are given the reason."""
        try:
            if key is None and self._settings.keyed:
                raise RowError("the key is missing")
            return key_id(key)
        except RowError as error:
            reasons[codes == code] = str(error)
            return ""


def _stamped(name: str, block: Block, micros: np.int64) -> windows.TimestampedValue:
    return windows.TimestampedValue((name, block.to_bytes()), Timestamp(micros=int(micros)))


def _cells(windowfn: Any) -> tuple[int, int]:
    """The width and offset in microseconds of spans whose rows share their windows. 0 is all."""
    kind = type(windowfn)
    if kind is windows.GlobalWindows:
        return 0, 0
    if kind is windows.FixedWindows:
        return windowfn.size.micros, windowfn.offset.micros
    if kind is windows.SlidingWindows:
        return math.gcd(windowfn.size.micros, windowfn.period.micros), windowfn.offset.micros
    if kind is windows.Sessions:
        return windowfn.gap_size.micros, 0
    raise ValueError(
        f"record batches need global, fixed, sliding or session windows, not {kind.__name__}; "
        "single rows can have any"
    )
