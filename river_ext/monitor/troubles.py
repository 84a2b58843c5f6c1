"""The life of an open incident: it begins, takes rows, may become an alert, and closes.

A key has two places for them. One is for what lasts, a level shift or a drift, so that a spike in
the meantime is an incident of its own.
"""

import math

import numpy as np

from river_ext._numba import part
from river_ext.monitor import records, tuning
from river_ext.monitor.state import (
    BURST,
    EARLIER,
    LEVEL_SHIFT,
    NOISE_CHANGE,
    RESIDUAL,
    SILENCE,
    SLOW_DRIFT,
    SPIKE,
    STUCK_VALUE,
    Record,
)


@part
def begin(state: Record, trouble: Record, kind: int, start: float) -> None:
    state.incidents += 1
    trouble.number, trouble.kind, trouble.open = state.incidents, kind, True
    trouble.noticed = trouble.start = trouble.end = start
    trouble.alert_at = trouble.actual = trouble.expected = math.nan
    trouble.peak, trouble.worst, trouble.adopted = -1.0, EARLIER, False
    trouble.rows = trouble.flagged = trouble.stuck = trouble.away = 0
    trouble.weight = trouble.missed = trouble.error = 0.0
    trouble.counted, trouble.low, trouble.high = state.count - 1, math.inf, -math.inf
    usual = state.signals[RESIDUAL]
    if state.values >= tuning.SETTLED:
        trouble.low, trouble.high = usual.low, usual.high
    trouble.offset = usual.mean if trouble.low < trouble.high else 0.0


@part
def is_outside(trouble: Record, value: float) -> bool:
    """Of the range from before the incident, if there was one."""
    return trouble.low < trouble.high and not trouble.low <= value <= trouble.high


@part
def is_away(trouble: Record, residual: float) -> bool:
    """Take one more residual. Do the latest lie outside the range from before the incident?"""
    if not trouble.low < trouble.high:
        return False
    room = (trouble.high - trouble.low) / 2  # Clipped, it comes back as soon as the values do.
    clipped = min(max(residual, trouble.low - room), trouble.high + room)
    trouble.offset += (clipped - trouble.offset) / tuning.RESIDUAL_ROWS
    return is_outside(trouble, trouble.offset)


@part
def note_side(state: Record, trouble: Record, error: float) -> None:
    """Flagged rows make a shift if they come one after another, on one side of the prediction."""
    steady = state.count - trouble.counted == 1 and error * trouble.error > 0
    trouble.error = error
    trouble.away = trouble.away + 1 if steady else max(trouble.away - 2, 0)


@part
def catch_up(state: Record, trouble: Record) -> None:
    """Count in every row up to the one at hand."""
    trouble.rows += state.count - trouble.counted
    trouble.end, trouble.counted = max(trouble.end, state.now), state.count


@part
def note_peak(trouble: Record, score: float, actual: float, expected: float, position: int) -> None:
    if score > trouble.peak:
        trouble.peak, trouble.worst = score, position
        trouble.actual, trouble.expected = actual, expected


@part
def add_flagged(state: Record, trouble: Record, end: float, rows: int, score: float) -> None:
    trouble.end, trouble.counted = max(trouble.end, end), state.count
    trouble.rows, trouble.flagged = trouble.rows + rows, trouble.flagged + rows
    trouble.weight += rows * min(max(score, 1.0), tuning.HEAVIEST_ROW)


@part
def name(trouble: Record) -> None:
    """Give it the kind that its rows so far show."""
    if trouble.kind in (SILENCE, SLOW_DRIFT):
        return
    if trouble.rows >= tuning.BURST_ROWS and 2 * trouble.stuck > trouble.rows:
        trouble.kind = STUCK_VALUE
    elif trouble.rows >= tuning.LASTING and (trouble.adopted or trouble.away >= tuning.LASTING):
        trouble.kind = LEVEL_SHIFT
    elif trouble.kind != LEVEL_SHIFT and (trouble.flagged or trouble.kind != NOISE_CHANGE):
        trouble.kind = SPIKE if trouble.rows < tuning.BURST_ROWS else BURST


@part
def _tell(state: Record, trouble: Record, told: np.ndarray) -> None:
    told[state.told] = trouble
    state.told += 1


@part
def alert(state: Record, trouble: Record, time: float, told: np.ndarray) -> None:
    sized = trouble.kind not in (SILENCE, STUCK_VALUE)
    small = sized and abs(trouble.actual - trouble.expected) < state.least_size
    if small or trouble.end - trouble.start < state.least_length:
        state.pending[int(trouble.number != state.troubles[0].number)] = trouble.number
    elif math.isnan(trouble.alert_at):
        trouble.alert_at = time
        _tell(state, trouble, told)


@part
def close(state: Record, trouble: Record, told: np.ndarray) -> None:
    if trouble.number:
        trouble.open = False
        if trouble.kind == LEVEL_SHIFT and trouble.rows < tuning.LASTING:  # It did not last.
            trouble.kind = BURST
        _tell(state, trouble, told)
        if trouble.weight > 0:
            records.note_size(state.weights, trouble.weight, state.block)
        trouble.number = 0
