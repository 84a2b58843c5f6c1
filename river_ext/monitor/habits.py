"""Trouble is a habit if it comes about weekly or more often, or if it keeps a schedule.

The same rule serves an incident's weight, a gap's length and the length of a run of one value.
Each has a short list of precedents. A weight is negative if the values were too low, so that a
nightly peak excuses no dip.
"""

import math

import numpy as np

from river_ext._numba import part
from river_ext.monitor import tuning
from river_ext.monitor.state import Record


@part
def note(precedents: np.ndarray, start: float, end: float, size: float) -> None:
    """Keep it in place of the one that is smallest for its age, unless it is smaller still.

    Each side has a right to half of the places.
    """
    alike = 0
    for old in precedents:
        alike += old.size * size > 0
    owed = 2 * alike < len(precedents)
    place, least = -1, math.inf if owed else abs(size)
    for index in range(len(precedents)):
        old = precedents[index]
        worth = abs(old.size) / (1 + max(start - old.start, 0.0) / tuning.WEEK)
        if worth <= least and (old.size == 0 or (old.size * size > 0) != owed):
            place, least = index, worth
    if place >= 0:
        new = precedents[place]
        new.start, new.length, new.size = start, end - start, size


@part
def frequent(state: Record, precedents: np.ndarray, start: float, side: int, times: int) -> float:
    """The size that was reached so many times in the weeks before `start`, or 0."""
    since, size = start - max(tuning.HABIT_SECONDS, tuning.LOT * state.interval), 0.0
    for one in precedents:
        if one.start >= since and side * one.size > size:
            reached = 0
            for other in precedents:
                reached += other.start >= since and side * other.size >= side * one.size
            size = side * one.size if reached >= times else size
    return size


@part
def _is_punctual(before: float, after: float) -> bool:
    """Whether two successive intervals are one period. Months differ by whole days."""
    difference = abs(after - before)
    if min(before, after) > 27.9 * tuning.DAY and max(before, after) < 31.1 * tuning.DAY:
        return abs(difference - tuning.DAY * np.rint(difference / tuning.DAY)) <= tuning.HOUR
    return difference <= tuning.PUNCTUAL * before


@part
def scheduled(precedents: np.ndarray, start: float, side: int) -> float:
    """The size of two precedents that came one and two periods ago with no like one since, or 0."""
    size = 0.0
    for first in precedents:
        for second in precedents:
            least = min(side * first.size, side * second.size)
            if least > size and first.start < second.start < start:
                alike = 0
                for other in precedents:
                    alike += (
                        other.start >= first.start and side * other.size * tuning.WORSE >= least
                    )
                if alike == 2 and _is_punctual(second.start - first.start, start - second.start):
                    size = least
    return size


@part
def limit(state: Record, precedents: np.ndarray, start: float, side: int) -> float:
    """The size up to which what began at this time is a habit."""
    often = frequent(state, precedents, start, side, tuning.HABIT)
    return tuning.WORSE * max(often, scheduled(precedents, start, side))


def forget(precedents: np.ndarray, start: float, end: float) -> None:
    """Drop those that reach into this period."""
    last = precedents["start"] + precedents["length"]
    precedents[(precedents["start"] < end) & (last >= start)] = 0
