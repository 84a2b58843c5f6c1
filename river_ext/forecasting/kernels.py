"""The kernel that Python calls for rows, and one that reads the first ones."""

import numpy as np

from river_ext._jit import kernel
from river_ext.filters.judging import INVALID, LARGEST, NO_REASON, WARM_UP, fails_screen
from river_ext.forecasting import observe, survey, warm_up
from river_ext.forecasting.state import AFRESH, READING, ROW, state_at


@kernel
def observe_rows(
    addresses: np.ndarray,
    stops: np.ndarray,
    y: np.ndarray,
    time: np.ndarray,
    clock: np.ndarray,
    verdicts: np.ndarray,
    learn: bool,
    run: int,
    start: int,
) -> tuple[int, int, int]:
    """Show each model from `run` on its rows, from `start` up to its stop.

    Returns when a model needs room: that run, the row to go on from, and the slot to make room for,
    or `AFRESH`.
    """
    rows, scratch = np.empty(1, ROW), np.empty(survey.SCRATCH, np.float32)
    row = rows[0]
    while run < len(addresses):
        state = state_at(addresses[run])
        while True:
            if state.history.stale:
                return run, start, AFRESH
            if warm_up.is_over(state) and not warm_up.start(state, row, scratch):
                return run, start, row.slot
            if start >= stops[run]:
                break
            row.time, row.clock, verdict = time[start], clock[start], verdicts[start]
            if abs(y[start]) > LARGEST or np.isinf(row.time):
                verdict.status, verdict.reason, verdict.score = INVALID, NO_REASON, 0.0
                verdict.prediction = verdict.half_width = np.nan
            elif not observe.observe(state, row, y[start], learn, verdict, scratch):
                return run, start, row.slot
            start += 1
        run += 1
    return run, start, 0


@kernel
def first_rows(address: int) -> np.ndarray:
    """The readings of the warm-up that pass its screen."""
    state, passed, count = state_at(address), np.empty(WARM_UP, READING), 0
    middle, limit = warm_up.screened(state, np.empty(WARM_UP))
    for reading in state.readings[: state.history.rows]:
        if not fails_screen(reading.value, middle, limit):
            passed[count], count = reading, count + 1
    return passed[:count]
