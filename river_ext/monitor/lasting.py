"""Trouble that the model has come to follow: a level shift, or a slow drift."""

import math

import numpy as np

from river_ext._numba import part
from river_ext.filters.judging import WARM_UP
from river_ext.monitor import alarms, charts, incidents, tuning
from river_ext.monitor.state import (
    BRIEF,
    EARLIER,
    LASTING,
    LEVEL,
    MEAN,
    RESIDUAL,
    RESIDUALS,
    SLOW_DRIFT,
    STUCK_VALUE,
    VALUES,
    Record,
)


@part(inline=True)
def is_shifted(state: Record) -> bool:
    return state.incidents[LASTING].number > 0 and state.incidents[LASTING].kind != SLOW_DRIFT


@part
def explains(state: Record, value: float) -> bool:
    """Whether the value lies from the old level to the new one, of a shift that the values show."""
    shift = state.incidents[LASTING]
    if not is_shifted(state) or shift.adopted:
        return False
    # A row's noise is some three times that of the mean whose range this is.
    residual, room = value - state.baseline, 3 * (shift.ceiling - shift.floor)
    if state.watched == RESIDUALS:  # Their size varies with the features.
        worst = incidents.worst_row(shift)
        shift.error = worst.actual - worst.expected
    explained = abs(residual - shift.error / 2) < abs(shift.error) / 2 + room
    if explained and residual / shift.error > 0.5:
        shift.error += (residual - shift.error) / tuning.LASTING
    return explained


@part
def is_way_back(state: Record, adopted: bool) -> bool:
    """To a model that has adopted a shift, the way back looks as bad as the way there did.

    It shows in the brief incident, or else in the errors before the model has `adopted` it too.
    """
    brief, shift = state.incidents[BRIEF], state.incidents[LASTING]
    if (
        not (shift.number and shift.adopted)
        or shift.kind == STUCK_VALUE
        or math.isnan(shift.alert_at)
    ):
        return False
    if not brief.number:
        return adopted and state.watched == RESIDUALS and state.charts[MEAN].now * shift.balance < 0
    opposite = state.watched < VALUES or brief.balance * shift.balance < 0
    alike = brief.peak <= tuning.WORSE * max(shift.peak, 1.0) and not brief.blames
    return opposite and alike and math.isnan(brief.alert_at)


@part
def begin_shift(state: Record, adopted: bool, told: np.ndarray) -> None:
    """The brief incident goes on as the lasting one, and makes room for others."""
    brief = state.incidents[BRIEF]
    incidents.close(state, state.incidents[LASTING], told)
    incidents.note_weight(state, brief)
    incidents.catch_up(state, brief)
    # The values show when it is over, unless they are residuals or never left their range.
    shows = state.watched == VALUES and incidents.is_outside(brief, state.charts[RESIDUAL].now)
    brief.adopted, brief.away = adopted and not shows, max(brief.away, tuning.LASTING)
    if brief.kind != STUCK_VALUE:
        incidents.name(brief)
    state.incidents[LASTING] = brief
    brief.number = 0


@part
def begin_drift(state: Record, seen: Record, told: np.ndarray) -> None:
    drift, level = state.incidents[LASTING], state.charts[LEVEL]
    incidents.begin(state, drift, SLOW_DRIFT, state.now)
    drift.floor, drift.ceiling, drift.alarmed = level.usual.low, level.usual.high, True
    go_on(state, seen, False, told)


@part
def go_on(state: Record, seen: Record, returned: bool, told: np.ndarray) -> None:
    """Add a row to the lasting incident, unless that is over."""
    incident, level = state.incidents[LASTING], state.charts[LEVEL].now
    if incident.kind == SLOW_DRIFT:
        ongoing = incidents.is_outside(incident, level)
    elif incident.adopted:
        ongoing = state.watched < VALUES or not is_way_back(state, False)
    else:
        ongoing = incidents.is_away(incident, state.residual)
    if ongoing and not returned:
        incidents.catch_up(state, incident)
        moved = level - (incident.floor + incident.ceiling) / 2
        if incident.kind == SLOW_DRIFT and math.isfinite(seen.actual) and state.score <= 1:
            incidents.note_row(
                state, incident, abs(moved), seen.actual, seen.actual - moved, EARLIER
            )
        if incident.kind != STUCK_VALUE:
            incidents.name(incident)
        if incident.alarmed:
            incidents.alert(state, incident, state.now, told)
    if returned or (state.count - incident.counted >= 2 * tuning.LOT and not incident.adopted):
        state.misled = state.calm * (is_shifted(state) and not returned)
        incidents.close(state, incident, told)
        if state.watched >= VALUES:  # The way back lingers in the smooth charts.
            alarms.note(state, tuning.GROSS, 0)
    elif incident.rows >= tuning.LONGEST and seen.learning and incident.kind != STUCK_VALUE:
        incidents.close(state, incident, told)
        if state.values > WARM_UP:
            charts.accept(state)
