"""Before a key has charts, and while its model warms up, gross values are told by the median."""

import numpy as np

from river_ext._numba import part
from river_ext.filters import judging
from river_ext.filters.judging import BURST_ROWS, WARM_UP
from river_ext.monitor import alarms, charts, incidents, stuck, tuning
from river_ext.monitor.state import BRIEF, BURST, EARLIER, Record


@part
def _screen(state: Record) -> tuple[float, float]:
    """The middle of the first values, and how far from it one is gross."""
    sample, count = state.rhythm[WARM_UP:], state.values
    for index in range(count):
        sample[index] = state.rhythm[index]
    median, limit = judging.screen(sample, count)
    for index in range(count):  # Zeros take no room once stored.
        sample[index] = 0.0
    if not limit > 0:  # Most are equal, and only their size gives a scale.
        limit = judging.SCREEN * max(abs(median), 1.0)
    fewness = 1 + WARM_UP / count
    return median, max(limit * fewness, abs(median) / judging.SCREEN) / state.sensitivity


@part
def _flag(state: Record, index: int, median: float, limit: float, told: np.ndarray) -> None:
    value, time = state.rhythm[index], state.first_times[min(index, tuning.FEWEST_ROWS - 1)]
    brief, score = state.incidents[BRIEF], abs(value - median) / limit
    if not brief.number:
        incidents.begin(state, brief, BURST, time)
    incidents.add_flagged(state, brief, time, 1, score)
    incidents.note_row(state, brief, score, value, median, EARLIER)
    incidents.name(brief)
    stuck.suspect(state, value)
    alarms.sound(state, score)


@part
def add(state: Record, actual: float, told: np.ndarray) -> bool:
    """Judge a value, and the earlier ones once there are enough. The last starts the charts.

    Returns whether this one was gross, and has been dealt with.
    """
    first, count = state.rhythm, state.values + 1
    first[count - 1], state.values = actual, count
    state.first_times[min(count, tuning.FEWEST_ROWS) - 1] = state.now
    if count < tuning.FEWEST_ROWS:
        return False
    median, limit = _screen(state)
    low = high = median
    gross = abs(actual - median) > limit and state.held < BURST_ROWS
    for index in range(count):
        if abs(first[index] - median) <= limit:
            low, high = min(low, first[index]), max(high, first[index])
        elif gross if index == count - 1 else count == tuning.FEWEST_ROWS:
            _flag(state, index, median, limit, told)
    if state.incidents[BRIEF].number:
        alarms.tell(state, told)
    if count == WARM_UP:
        charts.begin(state, low, high, min(max(actual, low), high))
    return gross
