"""The time in which a key is meant to report: its working hours, less its planned periods."""

import math

from river_ext._numba import opener, part
from river_ext.monitor import tuning
from river_ext.monitor.state import PERIOD, WEEK_HOURS, Record

_period_at = opener(PERIOD)
_PERIOD_BYTES = PERIOD.itemsize
_OFF = tuning.HABIT  # Absences that make an hour of the week time off.


@part(inline=True)
def _next_period(state: Record, time: float) -> tuple[float, float]:
    """The first planned period that ends after this time."""
    if not state.plan:
        return math.inf, math.inf
    address = state.plan
    while _period_at(address).end <= time < math.inf:
        address += _PERIOD_BYTES
    return _period_at(address).start, _period_at(address).end


@part(inline=True)
def is_planned(state: Record, time: float) -> bool:
    return _next_period(state, time)[0] <= time


@part
def _is_off(state: Record, time: float) -> bool:
    return state.absences[math.floor(time / tuning.HOUR) % WEEK_HOURS] >= _OFF


@part
def elapse(state: Record, seconds: float, until: float) -> tuple[float, float]:
    """Go on from the latest reading for so many seconds on duty, or `until` a time.

    Returns the time and the seconds that were reached. The hour on either side of time off does
    not count, since work seldom stops on the hour, and clocks change.
    """
    time, spent = state.latest, 0.0
    known = time + tuning.HABIT_SECONDS if state.absent else -math.inf  # Hours hold so far ahead.
    while time < until and spent < seconds:
        stop, resume = _next_period(state, time)
        if stop <= time:
            time = min(resume, until)
            continue
        stop, counts = min(stop, until), True
        if time < known and time + tuning.HOUR > time:
            stop = min(stop, (math.floor(time / tuning.HOUR) + 1) * tuning.HOUR)
            for hours in (-1, 0, 1):
                counts &= not _is_off(state, time + hours * tuning.HOUR)
        if counts and seconds - spent <= stop - time:
            return time + (seconds - spent), seconds
        time, spent = stop, spent + (stop - time if counts else 0.0)
    return time, spent


def forget(state: Record, start: float, end: float) -> None:
    """A period that turns out to have been planned was no absence. Not for kernels."""
    end = min(end, state["latest"])
    start = max(start, end - tuning.HABIT_SECONDS)
    for hour in range(math.ceil(start / tuning.HOUR), math.ceil(end / tuning.HOUR)):
        state["absences"][hour % WEEK_HOURS] -= state["absences"][hour % WEEK_HOURS] > 0
    state["absent"] = state["absences"].sum()


@part
def note_hours(state: Record, time: float, absent: bool) -> None:
    """Count the hours since the latest reading as worked, or the whole ones as absences."""
    first, last = math.floor(state.latest / tuning.HOUR) + 1, math.floor(time / tuning.HOUR)
    if last - first >= WEEK_HOURS:  # No weekly rest is so long.
        return
    for hour in range(first, last + 1):
        old = int(state.absences[hour % WEEK_HOURS])
        missed = absent and hour < last
        if not is_planned(state, hour * tuning.HOUR):
            new = min(old + 1, _OFF + 1) if missed else max(old - 1, 0)
            state.absences[hour % WEEK_HOURS], state.absent = new, state.absent + new - old
    for gap in state.gaps:  # What has proved to be time off is no precedent for an outage.
        off = time - gap.start > _OFF * tuning.WEEK
        for share in (0.2, 0.5, 0.8):
            off &= _is_off(state, gap.start + share * gap.length)
        if off:
            gap.start = gap.length = gap.size = 0.0
