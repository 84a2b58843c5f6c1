"""A key is silent once it has had no reading for much more of its time on duty than is usual."""

import math

import numpy as np

from river_ext._numba import part
from river_ext.monitor import duty, habits, incidents, stuck, tuning
from river_ext.monitor.state import BRIEF, LASTING, SILENCE, Record

_MOST_MISSED = tuning.SILENT_GAPS * tuning.HEAVIEST_ROW  # Off for a season is no worse.


@part
def _after(state: Record, seconds: float) -> float:
    """In whole seconds, or milliseconds if it is short, since people read these times."""
    seconds = np.rint(seconds) if seconds >= 5 else np.ceil(1000 * seconds) / 1000
    return duty.elapse(state, seconds, math.inf)[0]


@part(inline=True)
def _is_long(state: Record, time: float) -> bool:
    return time - state.latest > tuning.SILENT_GAPS * state.interval / state.sensitivity


@part
def _begins(state: Record) -> float:
    if state.intervals < tuning.ENOUGH:
        return math.inf
    common = tuning.WORSE * habits.frequent(state, state.gaps, state.latest, 1, 2 * tuning.HABIT)
    return _after(state, max(tuning.SILENT_GAPS * state.interval, common) / state.sensitivity)


@part(inline=True)
def is_silent(state: Record) -> bool:
    return state.incidents[BRIEF].number > 0 and state.incidents[BRIEF].kind == SILENCE


@part
def _next_news(state: Record) -> float:
    """When the open silence becomes an alert, or is next updated."""
    silence = state.incidents[BRIEF]
    if math.isnan(silence.alert_at):
        usual = habits.limit(state, state.gaps, state.latest, 1) / state.sensitivity
        return max(_begins(state), _after(state, max(usual, state.least_length)), silence.end)
    if silence.mark > _MOST_MISSED:
        return math.inf
    return max(_after(state, silence.mark * state.interval), silence.end)


@part
def _run_ends(state: Record) -> float:
    """A stuck value waits out a gap that is shorter than it has been, in the other place."""
    run = state.incidents[LASTING]
    return state.latest + (run.end - run.start) if state.stuck else math.inf


@part
def due(state: Record) -> float:
    if not is_silent(state):
        return _begins(state)
    told = not math.isnan(state.incidents[BRIEF].alert_at)
    return min(math.inf if told and not state.updates else _next_news(state), _run_ends(state))


@part
def _lasts_until(state: Record, time: float, told: np.ndarray) -> None:
    silence = state.incidents[BRIEF]
    if time > _run_ends(state):
        stuck.end_run(state, state.incidents[LASTING], told)
    missed = duty.elapse(state, _MOST_MISSED * state.interval, time)[1] / state.interval
    silence.end, silence.weight = time, min(missed, 0.999 * silence.mark)


@part
def _go_on(state: Record, time: float, told: np.ndarray) -> None:
    silence = state.incidents[BRIEF]
    if not is_silent(state):
        if time <= _begins(state):
            return
        # What goes on after the gap is a new incident, so that no incident's length is a gap's.
        incidents.close(state, state.incidents[LASTING], told)
        if state.stuck:
            state.incidents[LASTING] = silence
        else:
            stuck.end_run(state, silence, told)
            incidents.close(state, silence, told)
        incidents.begin(state, silence, SILENCE, state.latest)
    news = _next_news(state)
    while time > news:
        _lasts_until(state, news, told)
        if math.isnan(silence.alert_at):
            incidents.alert(state, silence, news, told)
        else:
            silence.weight = silence.mark
            incidents.update(state, silence, told)
        news = _next_news(state)
    _lasts_until(state, max(time, silence.end), told)


@part(inline=True)
def advance(state: Record, time: float, told: np.ndarray) -> None:
    """The records are the same however often the clock is moved on the way."""
    state.clock = max(state.clock, time)
    if _is_long(state, time) or is_silent(state):
        _go_on(state, time, told)


@part(inline=True)
def note_reading(state: Record, time: float, told: np.ndarray) -> None:
    gap = time - state.latest
    if not gap > 0:
        return
    if is_silent(state):
        incidents.close(state, state.incidents[BRIEF], told)
        if state.stuck:
            state.incidents[BRIEF] = state.incidents[LASTING]
            state.incidents[LASTING].number = 0
    if math.isfinite(gap):
        absent = state.intervals >= tuning.ENOUGH and gap > tuning.SILENT_GAPS * state.interval
        if absent or state.absent:
            duty.note_hours(state, time, absent)
        if state.plan or absent:
            gap = duty.elapse(state, math.inf, time)[1]
    if 0 < gap < math.inf:
        if gap > tuning.WORSE * state.interval:
            habits.note(state.gaps, state.latest, time, gap)
        state.intervals += 1
        if state.intervals > 1:  # One outage must not make long gaps typical.
            gap = min(gap, tuning.SILENT_GAPS * state.interval)
        state.interval += (gap - state.interval) / min(state.intervals, 4 * tuning.ENOUGH)
    state.latest = time
