"""Read a row's time as Unix seconds, and as the seconds on a local clock."""

import contextlib
import functools
import math
import reprlib
from datetime import UTC, date, datetime, tzinfo
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from river_ext.linear.features import BadRowError, as_number

DAY, WEEK = 86_400.0, 604_800.0
_EPOCH = datetime(1970, 1, 1)
FIRST, LAST = (datetime.min - _EPOCH).total_seconds(), (datetime.max - _EPOCH).total_seconds()
_NO_TIMES = (bool, np.bool_, np.timedelta64)  # They would pass for numbers.
_QUARTER_HOUR = 900  # Clocks change on one.


def zone_name(zone: Any) -> str:
    name = str(zone).replace("UTC+", "+").replace("UTC-", "-") if isinstance(zone, tzinfo) else zone
    try:
        zone_named(name)
    except (ValueError, TypeError, KeyError, OSError) as error:
        problem = "timezone must be a name such as 'Europe/Paris' or an offset such as '+02:00'"
        raise ValueError(f"{problem}, not {zone!r}") from error
    return name


def seconds(t: Any) -> float:
    """A datetime with no zone is in UTC."""
    value: float | None
    if isinstance(t, datetime):
        value = (t - _EPOCH).total_seconds() if t.tzinfo is None else t.timestamp()
    elif isinstance(t, np.datetime64 | date):
        value = float(_since_epoch(np.datetime64(t)))
    else:
        value = t if type(t) is float else None if isinstance(t, _NO_TIMES) else as_number(t)
    if value is None or not FIRST <= value <= LAST:
        raise BadRowError(problem_with(t))
    return value


def checked(option: str, given: Any) -> float:
    """The `seconds` of an option, which may also be ISO 8601 text or Beam's `Timestamp`."""
    try:
        moment = given.micros / 1e6 if hasattr(given, "micros") else given
        return seconds(datetime.fromisoformat(moment) if isinstance(moment, str) else moment)
    except ValueError:
        problem = f"{option} must be a datetime, ISO 8601 or Unix seconds, not {given!r:.80}"
        raise ValueError(problem) from None


def problem_with(t: Any) -> str:
    return f"t must be a datetime, or Unix seconds in the years 1 to 9999, not {reprlib.repr(t)}"


def read_column(t: Any, length: int) -> np.ndarray:
    """The times as they came, one for each row."""
    if t is None:
        return np.broadcast_to(np.array(None), length)
    times = np.fromiter(t, object, len(t)) if isinstance(t, list | tuple) else np.asarray(t)
    if times.shape != (length,):
        raise ValueError(f"t must hold one value for each row, but has shape {times.shape}")
    return times


def column(t: np.ndarray) -> np.ndarray:
    """`seconds` for many, with NaN for None and infinity in place of an error."""
    if t.strides == (0,) and len(t) and t[0] is None:
        return np.full(len(t), math.nan)
    if t.dtype.kind in "Mfiu":
        values = _since_epoch(t) if t.dtype.kind == "M" else t.astype(float)
        return np.where((values >= FIRST) & (values <= LAST), values, math.inf)
    values = np.full(len(t), math.inf)
    for index, cell in enumerate(t):
        with contextlib.suppress(BadRowError):
            values[index] = math.nan if cell is None else seconds(cell)
    return values


def on_clock(time: float, zone: str) -> float:
    return time + _offset(zone, time // _QUARTER_HOUR)


def on_clocks(times: np.ndarray, zone: str) -> np.ndarray:
    if zone == "UTC":
        return times
    known = np.where(np.isfinite(times), times, 0.0)
    quarters, places = np.unique(known // _QUARTER_HOUR, return_inverse=True)
    return times + np.array([_offset(zone, quarter) for quarter in quarters.tolist()])[places]


def _since_epoch(t: Any) -> Any:
    return (t.astype("datetime64[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "s")


@functools.cache
def zone_named(name: str) -> Any:
    if name[:1] in ("+", "-"):
        return datetime.strptime(name, "%z").tzinfo
    return UTC if name == "UTC" else ZoneInfo(name)


@functools.lru_cache(maxsize=2**16)
def _offset(zone: str, quarter: float) -> float:
    time = min(max(quarter * _QUARTER_HOUR, FIRST + WEEK), LAST - WEEK)
    return datetime.fromtimestamp(time, zone_named(zone)).utcoffset().total_seconds()  # type: ignore[union-attr]
