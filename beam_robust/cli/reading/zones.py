"""From a local clock to UTC, through the hours that daylight saving skips and repeats."""

import functools
from datetime import datetime, timedelta

import numpy as np

from river_ext.linear.times import zone_named

_SECOND = 1_000_000
_QUARTER_HOUR = 900 * _SECOND  # Clocks change on one.
_DAY = 96 * _QUARTER_HOUR
_EPOCH = datetime(1970, 1, 1)
# Whose abbreviations are known without --timezone.
_WELL_KNOWN = (
    *("America/New_York", "America/Chicago", "America/Denver", "America/Los_Angeles"),
    *("Europe/London", "Europe/Lisbon", "Europe/Paris", "Europe/Athens"),
    *("Asia/Kolkata", "Asia/Tokyo", "Australia/Sydney"),
)


def is_fixed(timezone: str) -> bool:
    """Whether a zone is just an offset."""
    return timezone == "UTC" or timezone.startswith(("+", "-"))


@functools.cache
def abbreviations(timezone: str) -> dict[str, int]:
    """The seconds ahead of UTC of CET, CEST and the like. Those of `timezone` win."""
    times = [
        datetime(2024, month, 1, tzinfo=zone_named(name))
        for name in (*_WELL_KNOWN, timezone)
        for month in (1, 7)
    ]
    return {"Z": 0, "UTC": 0} | {str(time.tzname()): _ahead(time) // _SECOND for time in times}


def to_utc(clock: np.ndarray, timezone: str) -> tuple[np.ndarray, np.ndarray]:
    """The first instant at which a clock showed each time, and how much later it did so again.

    All are in microseconds. The second is negative for a time that the clock skipped.
    Arrow's `assume_timezone` gives a whole skipped hour one time, and no summer time after 2037.
    """
    zone = zone_named(timezone)
    if is_fixed(timezone):
        return clock - _ahead(_EPOCH.replace(tzinfo=zone)), np.zeros_like(clock)
    quarters, places = np.unique(clock // _QUARTER_HOUR, return_inverse=True)
    start = _EPOCH.replace(tzinfo=zone)
    times = [start + timedelta(minutes=15 * quarter) for quarter in quarters.tolist()]
    first = np.array([_ahead(time) for time in times], np.int64)
    second = np.array([_ahead(time.replace(fold=1)) for time in times], np.int64)
    return clock - first[places], (first - second)[places]


def in_second_pass(times: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Which rows of repeated hours came after the clock went back. They are given oldest first."""
    by_night = np.lexsort((np.arange(len(times)), _nights(times), keys))
    groups = np.stack([keys, _nights(times)])[:, by_night]
    second = np.zeros(len(times), bool)
    for rows in np.split(by_night, 1 + np.flatnonzero(np.diff(groups).any(axis=0))):
        steps_back = np.flatnonzero(np.diff(times[rows]) < 0)
        if len(steps_back) == 1:
            second[rows[steps_back[0] + 1 :]] = True
        else:
            # Hourly rows never step back, nor do sorted ones. Of equal times, the later half it is.
            rows = rows[np.argsort(times[rows], kind="stable")]
            left, right = (np.searchsorted(times[rows], times[rows], s) for s in ("left", "right"))
            second[rows] = 2 * np.arange(len(rows)) >= left + right
    return second


def _nights(times: np.ndarray) -> np.ndarray:
    """A number for each change of the clocks."""
    distinct, places = np.unique(times, return_inverse=True)
    return np.cumsum(np.diff(distinct, prepend=distinct[:1]) > _DAY)[places]


def _ahead(time: datetime) -> int:
    return (time.utcoffset() or timedelta()) // timedelta(microseconds=1)
