"""A key is silent once it has had no reading for much longer than its usual longest gap."""

import math

import numpy as np

from river_ext._numba import part
from river_ext.monitor import duty, records, troubles, tuning
from river_ext.monitor.state import BRIEF, LASTING, SILENCE, Record


@part(inline=True)
def _after(state: Record, gap: float) -> float:
    """In whole seconds, or milliseconds if it is short, since people read these times."""
    seconds = gap / state.sensitivity
    seconds = np.rint(seconds) if seconds >= 5 else np.ceil(1000 * seconds) / 1000
    if state.plan:
        return duty.elapse(state, state.latest, seconds, math.inf)[0]
    return state.latest + seconds


@part(inline=True)
def _begins(state: Record) -> float:
    if state.gaps.seen < tuning.ENOUGH:
        return math.inf
    longest = tuning.LONGER * records.usual(state.gaps)
    return _after(state, max(tuning.SILENT_GAPS * state.typical_gap, longest))


@part
def _alerts(state: Record) -> float:
    longest = tuning.LONGER * records.record(state.gaps)
    return max(_begins(state), _after(state, max(longest, state.least_length * state.sensitivity)))


@part(inline=True)
def is_silent(state: Record) -> bool:
    return state.troubles[BRIEF].number > 0 and state.troubles[BRIEF].kind == SILENCE


@part
def due(state: Record) -> float:
    if not is_silent(state):
        return _begins(state)
    return _alerts(state) if math.isnan(state.troubles[BRIEF].alert_at) else math.inf


@part
def _lasts_until(state: Record, time: float) -> None:
    silence = state.troubles[BRIEF]
    silence.end = time
    silence.missed = min((time - silence.start) / state.typical_gap, tuning.MOST_MISSED)


@part(inline=True)
def advance(state: Record, time: float, told: np.ndarray) -> None:
    """The records are the same however often the clock is moved on the way."""
    state.clock, silence = max(state.clock, time), state.troubles[BRIEF]
    if not is_silent(state):
        if time <= _begins(state):
            return
        # What goes on after the gap is a new incident, so that no incident's length is a gap's.
        troubles.close(state, state.troubles[LASTING], told)
        troubles.close(state, silence, told)
        troubles.begin(state, silence, SILENCE, state.latest)
    if math.isnan(silence.alert_at) and time > _alerts(state):
        _lasts_until(state, _alerts(state))
        troubles.alert(state, silence, silence.end, told)
    _lasts_until(state, max(time, silence.end))


@part(inline=True)
def note_reading(state: Record, time: float, told: np.ndarray) -> None:
    gap = time - state.latest
    if not gap > 0:
        return
    if is_silent(state):
        troubles.close(state, state.troubles[BRIEF], told)
        state.held_value = math.nan
    if state.plan and math.isfinite(gap):
        gap = duty.elapse(state, state.latest, math.inf, time)[1]
    if 0 < gap < math.inf:
        records.note_size(state.gaps, gap, state.block)
        if state.gaps.seen > 1:  # One outage must not make long gaps typical.
            gap = min(gap, tuning.SILENT_GAPS * state.typical_gap)
        state.typical_gap += (gap - state.typical_gap) / min(state.gaps.seen, 4 * tuning.ENOUGH)
    state.latest = time
