"""Rows that come after their window has closed, which Beam's grouping drops without a trace.

No step can read the watermark. So a copy of each block waits outside the windows, and the grouping
sends a receipt for each block that it has had. Once the window has closed, a copy with no receipt
is set aside.
"""

import hashlib
import struct
import zlib
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

import apache_beam as beam
import numpy as np
from apache_beam.transforms.core import Windowing
from apache_beam.transforms.userstate import on_timer
from apache_beam.transforms.window import GlobalWindows
from apache_beam.utils.timestamp import Timestamp

from ..blocks.cells import bag, watermark_timer
from ..blocks.parcels import PARCEL, PARCEL_BYTES, VERSION, as_parcels, check_version
from ..keyed.machine import EARLIEST, END_OF_INPUT, MILLISECOND
from ..keyed.stream import SHARDS
from .blocks import Block, pack_rows, set_aside, take, unpack_rows
from .settings import Settings

REASON = "it came after its window had closed"

_SPANS, _COPIES, _RECEIPTS = bag("spans"), bag("copies"), bag("receipts")
_TIMER = watermark_timer("timer")
_STAMP, _WINDOW = beam.DoFn.TimestampParam, beam.DoFn.WindowParam
# Of an entry: the version, when its window starts, ends and has closed, and whether a block follows
# or digests do. An update may change the lateness, so the time of the entry's timer is stored.
_HEADER = struct.Struct("<B3q?")


def first_pane(element: Any, pane: Any = beam.DoFn.PaneInfoParam) -> Iterator[Any]:
    """For a window that fires once. Prism may fire it again, with only its overdue rows."""
    if pane.index <= 0:
        yield element


class Overdue(beam.PTransform):
    """Takes `(key id, block)` from before the grouping, and what comes out of that.

    The latter is `(key id, blocks)`, or with a summary, a `Joined` for each block.
    """

    def __init__(self, settings: Settings, windowing: Windowing) -> None:
        super().__init__()
        self._settings, self._merging = settings, windowing.windowfn.is_merging()
        # Python's own runner still takes a row when the watermark is just at the limit.
        self._wait = windowing.allowed_lateness.micros + MILLISECOND

    # The labels below are how a runner matches steps after an update. Never change them.
    def expand(self, inputs: Any) -> Any:
        steps = zip(("Copies", "Receipts"), inputs, (self._copy, self._receipts), strict=True)
        entries = [
            as_parcels(each | name >> beam.FlatMap(entries_of))
            | f"Rewindow{name}" >> beam.WindowInto(GlobalWindows())
            for name, each, entries_of in steps
        ]
        compare = beam.ParDo(_CompareFn(self._settings)).with_outputs("invalid")
        return (as_parcels(entries | "Entries" >> beam.Flatten()) | "Compare" >> compare).invalid

    def _copy(self, element: PARCEL, stamp: Any = _STAMP, window: Any = _WINDOW) -> Iterator[Any]:
        (name, block), period = element, self._settings.period
        if period is None or stamp.micros < window.start.micros + period:
            yield self._address(name, block, window), self._header(window, True) + block

    def _receipts(self, element: Any, window: Any = _WINDOW) -> Iterator[Any]:
        name, blocks = element[0], element[1:2] if self._settings.summary_size else element[1]
        for address, alike in groupby(blocks, lambda block: self._address(name, block, window)):
            digests = b"".join(map(_digest, alike))
            for start in range(0, len(digests), PARCEL_BYTES):
                yield address, self._header(window, False) + digests[start : start + PARCEL_BYTES]

    def _header(self, window: Any, is_copy: bool) -> bytes:
        start, end = max(window.start.micros, EARLIEST), window.end.micros
        closed = (end + self._wait) // MILLISECOND * MILLISECOND  # Runners keep no more.
        return _HEADER.pack(VERSION, start, end, min(closed, END_OF_INPUT), is_copy)

    def _address(self, name: str, block: bytes, window: Any) -> str:
        if self._merging:
            return name
        shard = zlib.crc32(block if self._settings.summary_size else name.encode()) % SHARDS
        return f"{window.start.micros} {window.end.micros} {shard}"


class _CompareFn(beam.DoFn):
    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    # fmt: off
    def process(
        self, element: PARCEL, spans: Any = _SPANS, copies: Any = _COPIES,
        receipts: Any = _RECEIPTS, timer: Any = _TIMER,
    ) -> None:
        *_, due, is_copy = _HEADER.unpack_from(entry := element[1])
        spans.add(entry[: _HEADER.size])
        (copies if is_copy else receipts).add(entry)
        timer.set(Timestamp(micros=due), dynamic_timer_tag=str(due))

    @on_timer(_TIMER.timer_spec)
    def on_timer(
        self, now: Any = _STAMP, spans: Any = _SPANS, copies: Any = _COPIES,
        receipts: Any = _RECEIPTS,
    ) -> Iterator[Any]:
        windows, closed = _merged(spans.read()), []
        spans.clear()
        for start, end, due in windows:
            if due <= now.micros:
                closed.append(end)
            else:
                spans.add(_HEADER.pack(VERSION, start, end, due, False))
        if not closed:
            return
        digests = (np.frombuffer(data, "<u8").tolist() for _, data in _taken(receipts, closed[-1]))
        had = set().union(*digests)
        for start, data in _taken(copies, closed[-1]):
            if int.from_bytes(_digest(data), "little") not in had:
                yield from set_aside(self._lost(start, data), REASON)
    # fmt: on

    def _lost(self, start: int, data: bytes) -> Block:
        """Less the rows that a later sliding window has too."""
        block = Block.from_bytes(data, len(self._settings.features))
        if self._settings.period is None:
            return block
        last = np.flatnonzero(block.times < start + self._settings.period)
        rows = pack_rows(take(unpack_rows(block.rows), last))
        return block._replace(times=block.times[last], rows=rows)


def _digest(block: bytes) -> bytes:
    return hashlib.blake2b(block, digest_size=8).digest()


def _merged(headers: Iterable[bytes]) -> list[list[int]]:
    """The windows in order, with those that overlap as one."""
    windows: list[list[int]] = []
    for start, end, due in sorted({_HEADER.unpack(header)[1:4] for header in headers}):
        if windows and start < windows[-1][1]:
            windows[-1][1:] = max(windows[-1][1], end), max(windows[-1][2], due)
        else:
            windows.append([start, end, due])
    return windows


def _taken(entries: Any, until: int) -> Iterator[tuple[int, bytes]]:
    """Removes from a bag the entries of the windows up to a time. Gives their starts and data."""
    kept = []
    for entry in entries.read():
        check_version(entry)
        if (start := _HEADER.unpack_from(entry)[1]) < until:
            yield start, entry[_HEADER.size :]
        else:
            kept.append(entry)
    entries.clear()
    for entry in kept:
        entries.add(entry)
