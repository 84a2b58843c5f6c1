"""Giving clusters ids that last from window to window."""

from collections.abc import Iterable, Iterator
from typing import Any

import apache_beam as beam
from apache_beam.coders import BytesCoder
from apache_beam.transforms.timeutil import TimeDomain
from apache_beam.transforms.userstate import (
    BagStateSpec,
    ReadModifyWriteStateSpec,
    TimerSpec,
    on_timer,
)
from apache_beam.transforms.window import GlobalWindows, TimestampedValue

from river_ext.cluster.tracking import Tracks, follow

from .formats import pack, unpack
from .results import Names, Pane, Result

PARCEL = tuple[str, bytes]

_REMEMBERED_WINDOWS = 16
# Each bag of waiting results holds this many times more than the one before.
_BAG_RATIO = 16

# These names and coders are how a runner finds the state after an update. Never change them.
_HISTORY = beam.DoFn.StateParam(ReadModifyWriteStateSpec("history", BytesCoder()))
_DUE = beam.DoFn.StateParam(ReadModifyWriteStateSpec("due", BytesCoder()))
_SOON = beam.DoFn.StateParam(BagStateSpec("soon", BytesCoder()))
_LATER = beam.DoFn.StateParam(BagStateSpec("later", BytesCoder()))
_LAST = beam.DoFn.StateParam(BagStateSpec("last", BytesCoder()))
_TIMER = beam.DoFn.TimerParam(TimerSpec("timer", TimeDomain.WATERMARK))


class History:
    """The clusters of a key's latest windows, by their ends and starts."""

    def __init__(self, data: bytes | None = None) -> None:
        stored: Any = unpack(data) if data else (0, {})
        self._next_id, windows = stored
        self._windows = {bounds: Tracks(*tracks) for bounds, tracks in windows.items()}

    def to_bytes(self) -> bytes:
        return pack((self._next_id, {at: tuple(tracks) for at, tracks in self._windows.items()}))

    def name(self, result: Result) -> Names:
        """Follow the window before, then this window's last pane, then the windows after it."""
        bounds, ordered = result.pane.rank[:2], sorted(self._windows)
        before = [self._windows[at] for at in ordered if at < bounds][-1:]
        others = [self._windows[at] for at in ordered if at >= bounds]
        model, spreads = result.model, result.extents.spreads()
        tracks = follow(before + others, model.centers, spreads, model.scales, self._next_id)
        self._windows[bounds] = tracks
        self._windows = dict(sorted(self._windows.items())[-_REMEMBERED_WINDOWS:])
        ids = tracks.ids.tolist()
        self._next_id = max(self._next_id, max(ids) + 1)
        known = {cluster for last in (before or others)[:1] for cluster in last.ids.tolist()}
        if not before and result.pane.end is not None and len(ordered) < _REMEMBERED_WINDOWS:
            known = set()  # The key's first window: its revisions restate that all ids are new.
        return Names(ids, sorted({*ids} - known), sorted(known - {*ids}))


# The labels below are how a runner matches steps after an update. Never change them.
def with_names(results: beam.PCollection, *, streaming: bool) -> beam.PCollection:
    """`(key id, result)` with its names, in the global window, stamped at its window's end."""
    results |= "Rewindow" >> beam.WindowInto(GlobalWindows())
    if streaming:
        return results | "NameInOrder" >> beam.ParDo(NameInOrderFn()).with_output_types(PARCEL)
    # Only the centers go to the key's one worker. The rows stay where they are.
    names = (
        results
        | "DropRows" >> beam.MapTuple(_without_rows).with_output_types(PARCEL)
        | "GroupWindows" >> beam.GroupByKey()
        | "Name" >> beam.FlatMapTuple(_name_all).with_output_types(PARCEL)
    )
    add = beam.MapTuple(_add_names, beam.pvalue.AsMultiMap(names))
    return results | "AddNames" >> add.with_output_types(PARCEL)


def _without_rows(name: str, data: bytes) -> PARCEL:
    return name, Result.from_bytes(data)._replace(placed=()).to_bytes()


def _name_all(name: str, parcels: Iterable[bytes]) -> Iterator[PARCEL]:
    history = History()
    for result in _in_order(parcels):
        yield _slot(name, result.pane), pack(tuple(history.name(result)))


def _add_names(name: str, data: bytes, names: Any = None) -> TimestampedValue:
    result = Result.from_bytes(data)
    found = next(iter(names[_slot(name, result.pane)]))
    return _named(name, result, Names(*unpack(found)))


def _slot(name: str, pane: Pane) -> str:
    return f"{name} {pane.start} {pane.end} {pane.revision}"


def _named(name: str, result: Result, names: Names) -> TimestampedValue:
    return TimestampedValue((name, result._replace(names=names).to_bytes()), result.pane.timestamp)


def _in_order(parcels: Iterable[bytes]) -> list[Result]:
    return sorted(map(Result.from_bytes, parcels), key=lambda result: result.pane.rank)


class NameInOrderFn(beam.DoFn):
    """Holds each result until the watermark has passed its window, so that none can overtake it.

    That is at once, unless the watermark has jumped over many windows. Such a backlog is spread
    over three bags, and a firing reads only those that hold something due.
    """

    def process(
        self,
        element: PARCEL,
        history: Any = _HISTORY,
        due: Any = _DUE,
        soon: Any = _SOON,
        timer: Any = _TIMER,
    ) -> Iterator[TimestampedValue]:
        name, data = element
        result = Result.from_bytes(data)
        if result.pane.timing == "early" or result.pane.end is None:
            yield from self._name(name, [result], history)
            return
        soon.add(data)
        firsts = _read(due)
        _lower(firsts, 0, result)
        _write(firsts, due)
        # A timer for each window: on Flink, one that a timer sets would wait for the next bundle.
        end = result.pane.timestamp
        timer.set(end, dynamic_timer_tag=str(end.micros))

    @on_timer(_TIMER.timer_spec)
    def on_timer(
        self,
        name: Any = beam.DoFn.KeyParam,
        now: Any = beam.DoFn.TimestampParam,
        history: Any = _HISTORY,
        due: Any = _DUE,
        soon: Any = _SOON,
        later: Any = _LATER,
        last: Any = _LAST,
    ) -> Iterator[TimestampedValue]:
        bags, firsts = (soon, later, last), _read(due)
        opened = [level for level, first in firsts.items() if first <= now.micros]
        if not opened:
            return
        results = _in_order(data for level in opened for data in bags[level].read())
        for level in opened:
            bags[level].clear()
            del firsts[level]
        ready = [result for result in results if result.pane.timestamp <= now]
        for place, result in enumerate(results[len(ready) :]):
            level = (place >= _BAG_RATIO) + (place >= _BAG_RATIO**2)
            bags[level].add(result.to_bytes())
            _lower(firsts, level, result)
        _write(firsts, due)
        yield from self._name(name, ready, history)

    def _name(self, name: str, results: list[Result], state: Any) -> list[TimestampedValue]:
        history = History(state.read())
        named = [_named(name, result, history.name(result)) for result in results]
        state.write(history.to_bytes())
        return named


def _read(due: Any) -> dict[int, int]:
    """For each bag that holds results, the time in microseconds at which its first is due."""
    data = due.read()
    return unpack(data) if data else {}


def _lower(firsts: dict[int, int], level: int, result: Result) -> None:
    micros = result.pane.timestamp.micros
    firsts[level] = min(firsts.get(level, micros), micros)


def _write(firsts: dict[int, int], due: Any) -> None:
    if firsts:
        due.write(pack(firsts))
    else:
        due.clear()
