"""An alarm makes its incident an alert, unless a like one has only just been told."""

import math

import numpy as np

from river_ext._numba import part
from river_ext.filters.judging import BURST_ROWS
from river_ext.monitor import incidents, tuning
from river_ext.monitor.state import BRIEF, Record


@part(inline=True)
def is_over(state: Record, alarm: Record) -> bool:
    """Whether the key has been quiet for long enough since then."""
    rows = state.count - alarm.count
    return rows > state.quiet or (rows > state.calm and state.now - alarm.time > tuning.DAY / 2)


@part
def note(state: Record, excess: float, rows: int) -> None:
    """Hold off the alarms that follow, unless they are far worse than this."""
    alarm = state.alarm
    if is_over(state, alarm):
        alarm.excess, alarm.rows = 0.0, BURST_ROWS
    alarm.excess, alarm.rows = max(alarm.excess, excess), max(alarm.rows, rows)
    alarm.count, alarm.time = state.count, state.now


@part
def sound(state: Record, excess: float) -> None:
    """For the brief incident, which is so many times past a limit."""
    brief = state.incidents[BRIEF]
    brief.alarmed, brief.excess = True, max(brief.excess, excess)
    note(state, excess, brief.rows)


@part
def tell(state: Record, told: np.ndarray) -> None:
    """Alert if the brief incident has outlasted the hold-off, or is far worse than its cause."""
    brief, earlier = state.incidents[BRIEF], state.earlier
    worse = (
        brief.excess > tuning.GROSS * earlier.excess or brief.flagged > tuning.GROSS * earlier.rows
    )
    if brief.alarmed and math.isnan(brief.alert_at) and (worse or is_over(state, earlier)):
        incidents.alert(state, brief, state.now, told)
