"""The compiled entry points of a tracker."""

import math

import numpy as np

from river_ext._jit import kernel
from river_ext._numba import opener, part
from river_ext.monitor import duty, grouping, records, signals, silence, troubles, tuning
from river_ext.monitor.incident import Kind
from river_ext.monitor.state import BRIEF, EARLIER, LASTING, STATE, Record

MOST_TOLD = 16  # More records than one observation can give.

_state_at = opener(STATE)


@part(inline=True)
def _count_blocks(state: Record, learning: bool) -> None:
    rows = state.count - state.block_count
    if rows < tuning.BLOCK_ROWS:
        return
    short = state.latest - state.block_time < tuning.BLOCK_SECONDS
    if short and rows * tuning.BLOCK_SHARE < state.count:
        return
    state.block, state.block_count, state.block_time = state.block + 1, state.count, state.latest
    records.forget_sizes(state.gaps, state.block)
    records.forget_sizes(state.repeats, state.block)
    records.forget_sizes(state.weights, state.block)
    if signals.age(state) > 0:
        signals.begin_block(state, learning)


@part(inline=True)
def _take(state: Record, seen: Record, position: int, told: np.ndarray) -> None:
    timed = math.isfinite(seen.time)
    if timed:
        silence.advance(state, seen.time, told)
    if not math.isnan(seen.score):
        if timed:
            silence.note_reading(state, seen.time, told)
            if duty.is_planned(state, seen.time):
                return
            state.now = seen.time
        elif not math.isfinite(state.latest):
            state.now = state.count
        state.count += 1
        grouping.add_reading(state, seen, position, told)
        for place in (BRIEF, LASTING):
            trouble = state.troubles[place]
            if trouble.number and trouble.number in (state.pending[0], state.pending[1]):
                troubles.alert(state, trouble, state.now, told)
        _count_blocks(state, seen.learning)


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
        while position < outlook.stop and state.told + MOST_TOLD <= len(told):
            _take(state, observations[position], position, told)
            position += 1
        count, state.told = state.told, 0  # The stored state must not show how rows were batched.
        brief, lasting = state.troubles[BRIEF], state.troubles[LASTING]
        outlook.silence_due, outlook.silent = silence.due(state), silence.is_silent(state)
        outlook.open = int(brief.number > 0) + int(lasting.number > 0)
        if count or max(brief.worst, lasting.worst) > EARLIER:
            return run, position, count
        run += 1
    return run, position, 0


def is_sound(states: np.ndarray) -> bool:
    """Whether what the kernels and their caller use as an index is in range."""
    state = states[0]
    found = state["troubles"][["kind", "worst"]].tolist()
    named = all(0 <= kind < len(Kind) and worst == EARLIER for kind, worst in found)
    return named and not state["plan"] and 0 <= state["values"] < 2**62
