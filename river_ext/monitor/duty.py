"""The time in which a key is meant to report: all of it but its planned periods."""

import math

from river_ext._numba import opener, part
from river_ext.monitor.state import PERIOD, Record

_period_at = opener(PERIOD)
_PERIOD_BYTES = PERIOD.itemsize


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
def elapse(state: Record, time: float, seconds: float, until: float) -> tuple[float, float]:
    """Go on from a time for so many seconds on duty, or `until` another. Gives both, as reached."""
    spent = 0.0
    while time < until and spent < seconds:
        start, end = _next_period(state, time)
        if start <= time:
            time = end
        elif seconds - spent <= min(start, until) - time:
            return time + (seconds - spent), seconds
        else:
            spent, time = spent + min(start, until) - time, min(start, until)
    return time, spent
