"""Trackers in a machine: their incidents as records or Arrow record batches, and their clocks."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from apache_beam.utils.timestamp import Timestamp

from river_ext.monitor import Incident, Tracker
from river_ext.monitor.incident import Update

from .keyed.machine import EARLIEST, LIVE, NEVER, Step
from .rows import EVENT_TIME

TAGS = "incidents", "open_alerts"
# Every field but the key, which keeps the type that it came with.
FIELDS = {
    "id": pa.string(),
    "kind": pa.string(),
    "feature": pa.string(),
    "start": EVENT_TIME,
    "end": EVENT_TIME,
    "rows": pa.int64(),
    "severity": pa.float64(),
    "actual": pa.float64(),
    "expected": pa.float64(),
    "alert_at": EVENT_TIME,
    "open": pa.bool_(),
}
_INVOLVED = {"channel": pa.string(), "actual": pa.float64(), "expected": pa.float64()}
CHANNEL_FIELDS = FIELDS | {"channels": pa.list_(pa.struct(_INVOLVED))}


def emit(
    told: Sequence[Incident], step: Step, columnar: bool, still_open: Sequence[Incident] = ()
) -> None:
    """Put out incidents whose times are Unix seconds. Each is stamped with its end, if not later.

    An `Update`, or an alert that is `still_open`, has been told, and must not page anyone again.
    """
    told, still_open = without_updates(told, still_open)
    step.counts["alerts"] += sum(each.open for each in told)
    routine = [each for each in still_open if each.alert_at is None]
    alerts = [each for each in still_open if each.alert_at is not None]
    for tag, found in zip(TAGS, ([*told, *routine], alerts), strict=True):
        if found:
            step.emit(tag, _timed(found, columnar))


def without_updates(
    told: Sequence[Incident], still_open: Sequence[Incident]
) -> tuple[list[Incident], list[Incident]]:
    """The two lists, with each `Update` moved to the second."""
    grown = [each for each in told if isinstance(each, Update)]
    return [each for each in told if not isinstance(each, Update)], [*grown, *still_open]


def moments(seconds: Any) -> np.ndarray:
    """Times at which silences are due, in microseconds."""
    finite = np.isfinite(seconds)
    return np.where(finite, np.ceil(np.where(finite, seconds, 0) * 1e6).astype(np.int64), NEVER)


def next_chance(dues: np.ndarray, horizon: int) -> np.ndarray:
    """For dues that the watermark has passed, and the wall clock has not. It may be a bit slow."""
    later = np.minimum(dues, NEVER - LIVE) + LIVE
    return np.where(dues >= horizon, dues, np.where(later >= horizon, later, NEVER))


def clocks_of(tracker: Tracker) -> dict[str, int]:
    found = tracker.open_incidents()
    return {
        "reached": _micros(tracker.clock) if np.isfinite(tracker.clock) else EARLIEST,
        "silence": int(moments(tracker.silence_due or np.inf)),
        "open": len(found),
        "silent": any(each.kind == "silence" for each in found),
    }


def _timed(found: Sequence[Incident], columnar: bool) -> Iterator[tuple[Any, int]]:
    if columnar:
        yield _batch(found), _micros(min(each.end for each in found))
    else:
        yield from ((each.with_times(_timestamp), _micros(each.end)) for each in found)


def _batch(incidents: Sequence[Incident]) -> pa.RecordBatch:
    keys, *columns = zip(*incidents, strict=True)
    arrays = [pa.array(keys)]
    for column, kind in zip(columns, CHANNEL_FIELDS.values(), strict=False):
        times = kind is EVENT_TIME
        values = [None if time is None else _micros(time) for time in column] if times else column
        arrays.append(pa.array(values, kind))
    return pa.RecordBatch.from_arrays(arrays, incidents[0]._fields)


def _micros(seconds: float) -> int:
    return round(seconds * 1e6)


def _timestamp(seconds: float) -> Timestamp:
    return Timestamp(micros=_micros(seconds))
