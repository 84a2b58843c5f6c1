"""The compiled entry points of a tracker."""

import math

import numpy as np

from river_ext._jit import kernel
from river_ext._numba import opener, part
from river_ext.monitor import charts, duty, grouping, silence
from river_ext.monitor.incident import Kind
from river_ext.monitor.state import BRIEF, EARLIER, INCIDENT_FIELDS, LASTING, STATE, Record

MOST_TOLD = 24  # More records than one observation can give.

_state_at = opener(STATE)


@part(inline=True)
def _take(state: Record, seen: Record, position: int, told: np.ndarray) -> None:
    timed = math.isfinite(seen.time)
    if timed:
        silence.advance(state, seen.time, told)
    if not math.isnan(seen.score):
        if timed:
            silence.note_reading(state, seen.time, told)
            if duty.is_planned(state, seen.time) or silence.is_silent(state):  # Or is late.
                return
            state.now = seen.time
        elif not math.isfinite(state.latest):
            state.now = state.count
        state.count += 1
        grouping.add_reading(state, seen, position, told)


@kernel(allocates=False)
def track(
    runs: np.ndarray, run: int, observations: np.ndarray, position: int, told: np.ndarray
) -> tuple[int, int, int]:
    """Give each tracker its observations, up to its stop, and write its outlook into its `RUN`.

    Returns to Python when one has news, or an open incident whose worst row is here: that run,
    where to go on, and the number of records in `told`. With no such run, it is their count.
    """
    while run < len(runs):
        state, outlook = _state_at(runs[run].address), runs[run]
        state.told = 0
        if state.remembered < 0:  # A planned period has been taken out of the blocks.
            charts.set_limits(state)
        while position < outlook.stop and state.told + MOST_TOLD <= len(told):
            _take(state, observations[position], position, told)
            position += 1
        count, state.told = state.told, 0  # The stored state must not show how rows were batched.
        brief, lasting = state.incidents[BRIEF], state.incidents[LASTING]
        outlook.silence_due, outlook.silent = silence.due(state), silence.is_silent(state)
        outlook.open = int(brief.number > 0) + int(lasting.number > 0)
        worst = brief.low.position, brief.high.position, lasting.low.position, lasting.high.position
        if count or max(worst) > EARLIER:
            return run, position, count
        run += 1
    return run, position, 0


def is_sound(states: np.ndarray) -> bool:
    """Whether what the kernels and their caller use as an index or an address is in range."""
    state = states[0]
    found, low, high = state["incidents"].tolist(), *map(INCIDENT_FIELDS.index, ("low", "high"))
    named = all(
        0 <= each[1] < len(Kind) and each[low][-1] == each[high][-1] == EARLIER for each in found
    )
    return named and not state["plan"] and 0 <= state["values"] < 2**62
