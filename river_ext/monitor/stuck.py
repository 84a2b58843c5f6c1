"""A target is stuck while it holds one exact value for much longer than its runs usually last.

A sentinel always is, and a value at which the key often rests never is. The incident is the run.
"""

import math

import numpy as np

from river_ext._numba import part
from river_ext.filters.judging import BURST_ROWS, LEAST_THRESHOLD, SENTINEL, WARM_UP
from river_ext.monitor import alarms, charts, habits, incidents, tuning
from river_ext.monitor.state import (
    ADOPTED,
    BRIEF,
    LEVEL,
    RESIDUALS,
    STUCK_VALUE,
    VALUE,
    Record,
)

ABSURD = SENTINEL / LEAST_THRESHOLD  # As a score.


@part(inline=True)
def suspect(state: Record, value: float) -> None:
    """An absurd value is a sentinel if it comes again. Zero may mean "off", and 100 "full"."""
    if value != 0 and value != 100:
        state.sentinel = value


@part(inline=True)
def is_sentinel(state: Record, seen: Record) -> bool:
    """While the model warms up, its score says nothing."""
    return seen.actual == state.sentinel and (seen.score > ABSURD or state.values <= WARM_UP)


@part(inline=True)
def is_at_rest(state: Record) -> bool:
    for rest in state.rests:
        if rest.value == state.held_value and rest.visits >= tuning.HABIT:
            return True
    return False


@part
def _note_rest(state: Record) -> None:
    """A majority vote among the runs at zero or at an end of the range, for each end."""
    value, usual = state.held_value, state.charts[VALUE].usual
    if value == 0 or state.watched == RESIDUALS or not usual.low < value < usual.high:
        high = value > (0.0 if state.watched == RESIDUALS else usual.low)
        rest = state.rests[int(high and value != 0)]
        if rest.value == value or rest.visits == 0:
            rest.value, rest.visits = value, min(rest.visits + 1, tuning.ENOUGH)
        else:
            rest.visits -= 1


@part
def end_run(state: Record, incident: Record, told: np.ndarray) -> None:
    """The incident is the run's, if that is stuck."""
    if state.held > 1 and state.held_value != state.sentinel:
        if not is_at_rest(state):
            habits.note(state.runs, state.held_since, state.now, float(state.held))
        if not state.stuck:
            _note_rest(state)
    if state.stuck:
        if incident.alarmed:
            alarms.note(state, incident.excess, incident.rows)
            charts.settle(state, False)
            state.charts[VALUE].now = state.charts[LEVEL].now
        incidents.note_weight(state, incident)
        incidents.close(state, incident, told)
    state.stuck, state.held, state.held_value = False, 0, math.nan


@part(inline=True)
def follow(state: Record, actual: float, told: np.ndarray) -> None:
    if not state.stuck:
        moved = actual != state.held_value
        state.moves += (moved - state.moves) / min(state.count, tuning.LONGEST)
    if actual != state.held_value:
        if state.held > 1:
            end_run(state, state.incidents[BRIEF], told)
        state.changes += 1
        state.held, state.held_value, state.held_since = 0, actual, state.now
    state.held += 1


@part
def has_begun(state: Record, seen: Record, flagged: bool) -> bool:
    """Whether the present run, which was not stuck before this row, now is."""
    if is_sentinel(state, seen):
        return True
    rows = state.held * state.sensitivity
    if state.changes <= tuning.ENOUGH or is_at_rest(state):
        return False
    brief = state.incidents[BRIEF]
    refused = flagged and brief.number > 0 and brief.flagged + 1 >= state.held
    if rows * state.moves <= (BURST_ROWS - 0.5 if refused else tuning.ENOUGH):
        return False
    return rows > tuning.WORSE * habits.frequent(
        state, state.runs, state.held_since, 1, tuning.HABIT
    )


@part
def begin(state: Record, told: np.ndarray) -> None:
    """Make the run so far the brief incident. Other trouble that came before it is closed."""
    brief = state.incidents[BRIEF]
    if brief.number and brief.start < state.held_since:
        if not brief.alert_at >= state.held_since:
            incidents.note_weight(state, brief)
            incidents.close(state, brief, told)
        else:  # It was the run that raised the alert.
            incidents.split_off(state, brief, told)
            incidents.clear_rows(brief)
    if not brief.number:
        incidents.begin(state, brief, STUCK_VALUE, state.held_since)
    brief.weight += state.held - 1 - brief.rows
    brief.kind, brief.start, brief.rows = STUCK_VALUE, state.held_since, state.held - 1
    brief.counted, brief.blames, state.stuck = state.count - 1, False, True


@part
def go_on(state: Record, seen: Record, position: int, told: np.ndarray) -> None:
    brief = state.incidents[BRIEF]
    incidents.add_flagged(state, brief, state.now, 1, seen.score)
    incidents.note_row(state, brief, seen.score, seen.actual, seen.expected, position)
    if seen.reason == ADOPTED or (brief.alarmed and seen.score <= 1):
        state.misled = state.calm
    brief.sentinel |= is_sentinel(state, seen)
    if not brief.alarmed:
        usual = max(tuning.ENOUGH, habits.limit(state, state.runs, brief.start, 1))
        if brief.sentinel or state.held * state.sensitivity > usual:
            alarms.sound(state, 1.0)
    alarms.tell(state, told)
