"""Packing rows into blocks by key and window, since a shuffle costs by the element."""

import functools
import math
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import apache_beam as beam
import numpy as np
from apache_beam.transforms import window as windows
from apache_beam.transforms.core import Windowing
from apache_beam.transforms.trigger import DefaultTrigger
from apache_beam.utils.timestamp import Timestamp
from apache_beam.utils.windowed_value import WindowedValue

from ..blocks.arrow_blocks import ArrowBlock
from ..blocks.batches import keyed_block, record_batches
from ..rows import Invalid, RowError, key_id, plain_key, split_pair
from .blocks import Block, pack_rows
from .features import bounded, point_of, points_of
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
        settings = self._settings
        assert settings.time_column is not None
        columns = settings.key_column, settings.time_column, settings.features
        read = functools.partial(points_of, features=settings.features)
        for batch in record_batches(element, "ClusterWithOutliers"):
            step = max(1, batch.num_rows * _BLOCK_BYTES // max(batch.nbytes, 1))
            for start in range(0, batch.num_rows, step):
                keyed, invalid = keyed_block(batch.slice(start, step), *columns, read)
                if invalid is not None:
                    yield beam.TaggedOutput("invalid", invalid)
                if keyed is not None:
                    yield from self._split(keyed)

    def _split(self, keyed: ArrowBlock) -> Iterator[Any]:
        micros = keyed.times
        cells = (micros - self._offset) // self._cell if self._cell else np.zeros_like(micros)
        order = np.lexsort((cells, keyed.key.codes))
        keyed = keyed[order]
        codes, micros, points = keyed.key.codes, keyed.times, bounded(keyed.notes)
        edges = np.flatnonzero(np.diff(codes) | np.diff(cells[order])) + 1
        for start, stop in pairwise([0, *edges.tolist(), len(order)]):
            key, part = keyed.key.distinct[codes[start]], slice(start, stop)
            block = Block(key, micros[part], points[part], pack_rows(keyed.rows[part]))
            yield _stamped(block, block.times.min())
            if self._merging and np.ptp(block.times):
                # An empty block stretches the session to the last row.
                yield _stamped(Block(key, micros[:0], points[:0], b""), block.times.max())


def _stamped(block: Block, micros: np.int64) -> windows.TimestampedValue:
    parcel = key_id(block.key), block.to_bytes()
    return windows.TimestampedValue(parcel, Timestamp(micros=int(micros)))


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
