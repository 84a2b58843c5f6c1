"""The life of an open incident: it begins, takes rows, may become an alert, and closes.

A key has two places for them. One is for what lasts, such as a level shift, so that a spike in the
meantime is an incident of its own.
"""

import math

import numpy as np

from river_ext._numba import part
from river_ext.filters.judging import BURST_ROWS
from river_ext.monitor import duty, habits, tuning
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
    VALUES,
    Record,
)


@part
def clear_rows(incident: Record) -> None:
    for worst in (incident.low, incident.high):
        worst.score, worst.actual, worst.expected = -1.0, math.nan, math.nan
        worst.position = EARLIER
    incident.rows = incident.flagged = incident.repeated = incident.away = incident.skipped = 0
    incident.weight = incident.balance = incident.swing = incident.error = incident.peak = 0.0


@part
def begin(state: Record, incident: Record, kind: int, start: float) -> None:
    state.numbered += 1
    incident.number, incident.kind, incident.open = state.numbered, kind, True
    incident.noticed = incident.start = incident.end = start
    incident.alert_at, incident.mark, incident.counted = math.nan, math.inf, state.count - 1
    incident.alarmed = incident.adopted = incident.sentinel = incident.blames = False
    incident.evidence = incident.excess = 0.0
    clear_rows(incident)
    usual = state.charts[RESIDUAL].usual
    known = state.settled and usual.low < usual.high
    incident.floor, incident.ceiling = (usual.low, usual.high) if known else (0.0, 0.0)
    incident.offset = (incident.floor + incident.ceiling) / 2
    incident.usual, incident.side = 0.0, 0
    state.earlier = state.alarm


@part
def is_outside(incident: Record, value: float) -> bool:
    """Of the range from before the incident, if there was one."""
    return incident.floor < incident.ceiling and not incident.floor <= value <= incident.ceiling


@part
def is_away(incident: Record, residual: float) -> bool:
    """Take one more residual. Do the latest lie outside the range from before the incident?"""
    room = (incident.ceiling - incident.floor) / 2  # Clipped, it comes back when the values do.
    clipped = min(max(residual, incident.floor - room), incident.ceiling + room)
    incident.offset += (clipped - incident.offset) / tuning.RESIDUAL_ROWS
    return is_outside(incident, incident.offset)


@part
def catch_up(state: Record, incident: Record) -> None:
    """Count in every row up to the one at hand."""
    incident.rows += state.count - incident.counted
    incident.weight += state.count - incident.counted
    incident.end, incident.counted = max(incident.end, state.now), state.count


@part
def add_flagged(state: Record, incident: Record, end: float, rows: int, score: float) -> None:
    incident.skipped += max(state.count - incident.counted - 1, 0)
    incident.end, incident.counted = max(incident.end, end), state.count
    incident.peak = max(incident.peak, score)
    incident.rows, incident.flagged = incident.rows + rows, incident.flagged + rows
    incident.weight += rows * min(max(score, 1.0), tuning.HEAVIEST_ROW)


@part
def note_row(
    state: Record, incident: Record, score: float, actual: float, expected: float, position: int
) -> None:
    """Let a row pull the incident's direction its way, and be the worst on its side."""
    error = actual - expected
    worst = incident.low if error < 0 else incident.high
    if math.isfinite(error) and state.watched < VALUES:  # Its rows may be of different columns.
        incident.balance += math.copysign(score, error)
    elif math.isfinite(error):
        incident.balance, incident.swing = incident.balance + error, incident.swing + abs(error)
    if score > worst.score:
        worst.score, worst.actual, worst.expected, worst.position = (
            score,
            actual,
            expected,
            position,
        )


@part
def worst_row(incident: Record) -> Record:
    """The worst of those that lie in the incident's own direction."""
    low = incident.high.score < 0 or (incident.balance < 0 and incident.low.score >= 0)
    return incident.low if low else incident.high


@part(inline=True)
def _side(state: Record, incident: Record) -> int:
    return -1 if state.watched >= VALUES and incident.balance < 0 and not incident.blames else 1


@part
def recall(state: Record, incident: Record) -> None:
    """Look up the key's habit for trouble in this direction, unless that is known."""
    if incident.side != _side(state, incident):
        incident.side = _side(state, incident)
        incident.usual = habits.limit(state, state.weights, incident.start, incident.side)


@part
def name(incident: Record) -> None:
    """Give it the kind that its rows so far show."""
    if incident.kind in (SILENCE, SLOW_DRIFT):
        return
    if incident.rows >= BURST_ROWS and incident.repeated + 1 >= 0.9 * (
        incident.rows + incident.skipped
    ):
        incident.kind = STUCK_VALUE
    elif incident.rows >= tuning.LASTING and (incident.adopted or incident.away >= tuning.LASTING):
        incident.kind, incident.rows = LEVEL_SHIFT, incident.rows + incident.skipped
        incident.skipped = 0
    elif incident.kind != LEVEL_SHIFT and (incident.flagged or incident.kind != NOISE_CHANGE):
        both_ways = abs(incident.balance) < incident.swing / 2 and not incident.blames
        incident.kind = (
            NOISE_CHANGE if both_ways else SPIKE if incident.rows < BURST_ROWS else BURST
        )


@part
def _tell(state: Record, incident: Record, told: np.ndarray, update: bool) -> None:
    told[state.told] = incident
    told[state.told].update = update
    state.told += 1


@part
def _raise_mark(incident: Record) -> None:
    incident.mark = 2.0
    while incident.mark <= incident.weight * (1 + 1e-9):
        incident.mark *= 2


@part
def alert(state: Record, incident: Record, time: float, told: np.ndarray) -> None:
    """Unless it is one already, or is still too small or too short for the owner."""
    worst = worst_row(incident)
    sized = incident.kind != STUCK_VALUE and not incident.blames
    small = sized and abs(worst.actual - worst.expected) < state.least_size
    short = incident.kind != SILENCE and incident.end - incident.start < state.least_length
    if math.isnan(incident.alert_at) and not (small or short):
        incident.alert_at = time
        _raise_mark(incident)
        _tell(state, incident, told, False)


@part
def update(state: Record, incident: Record, told: np.ndarray) -> None:
    """Tell an alert again if its weight has passed a power of two."""
    if incident.weight * (1 + 1e-9) >= incident.mark:
        _raise_mark(incident)
        if state.updates:
            _tell(state, incident, told, True)


@part
def note_weight(state: Record, incident: Record) -> None:
    if incident.flagged and not (incident.sentinel or duty.is_planned(state, incident.start)):
        habits.note(
            state.weights, incident.start, incident.end, _side(state, incident) * incident.weight
        )


@part
def split_off(state: Record, incident: Record, told: np.ndarray) -> None:
    """Tell its rows so far as a routine incident. Its id and its alert stay for those to come."""
    _tell(state, incident, told, False)
    earlier = told[state.told - 1]
    earlier.noticed, earlier.alert_at, earlier.open = earlier.noticed - 1, math.nan, False


@part
def close(state: Record, incident: Record, told: np.ndarray) -> None:
    if incident.number:
        incident.open = False
        if incident.kind == LEVEL_SHIFT and incident.rows < tuning.LASTING:  # It did not last.
            incident.kind = SPIKE if incident.rows < BURST_ROWS else BURST
        _tell(state, incident, told, False)
        incident.number = 0
