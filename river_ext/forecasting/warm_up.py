"""A series' first rows are only kept and screened by medians, until its interval is known."""

import math

import numpy as np

from river_ext._numba import part
from river_ext.filters import judging
from river_ext.filters.judging import WARM_UP, WARMING, Record
from river_ext.forecasting import baseline, experts, past, survey
from river_ext.forecasting.expecting import expect
from river_ext.forecasting.past import FINE
from river_ext.forecasting.state import CURRENT, HOURS, LEVEL, SOUND, State


@part
def screened(state: State, sample: np.ndarray) -> tuple[float, float]:
    """The middle of the first rows, and the limit for `judging.fails_screen`."""
    for index in range(state.history.rows):
        sample[index] = state.readings[index].value
    if state.settings.circular:
        return 0.0, max(
            state.settings.circular, abs(judging.median(sample, state.history.rows)) * 2
        )
    return judging.screen(sample, state.history.rows)


@part
def _first_steps(state: State, sample: np.ndarray) -> tuple[float, float, float, int]:
    """Of the first rows that pass the screen: the last, the least, a step's scale, and how many."""
    (middle, limit), last, low, count = screened(state, sample), 0.0, math.inf, 0
    for reading in state.readings[: state.history.rows]:
        if not judging.fails_screen(reading.value, middle, limit):
            sample[max(count - 1, 0)] = abs(past.turn(state, reading.value - last))
            last, low, count = reading.value, min(low, reading.value), count + 1
    total = 0.0
    if count > 1:
        most = 4 * judging.median(sample, count - 1)
        for step in sample[: count - 1]:
            total += min(step, most) if most > 0 else step
    least = max(
        state.history.resolution * state.history.repeats / 2, 1e-12 * abs(last), judging.TINY
    )
    return last, low, max(total / max(count - 1, 1) / judging.CLIPPED_SIZE, least), count


@part
def _begin(state: State, row: Record) -> None:
    """Learn the first rows that pass the screen."""
    regime, track, scale = state.regimes[CURRENT], state.track, _first_steps(state, row.sample)[2]
    middle, limit = screened(state, row.sample)
    regime.quantile, regime.volatility = state.settings.normal_quantile, 1.0
    for each in (regime.step, regime.baseline):
        each.usual, each.threshold = scale, judging.LEAST_THRESHOLD
        for hour in range(HOURS):
            each.hours[hour] = 1.0
    for reading in state.readings:
        if judging.fails_screen(reading.value, middle, limit):
            continue
        if regime.rows == 0:
            experts.begin(state, reading.value, reading.time)
            regime.offsets[LEVEL] = regime.low = regime.high = regime.mean = reading.value
        row.time, row.clock = reading.time, reading.clock
        row.slot = max(past.slot_at(state, row.clock), state.calendar.rings[FINE].head)
        expect(state, row)
        value = row.vote + past.turn(state, reading.value - row.vote)
        jumps = abs(value - row.vote) > row.limit
        if jumps:
            experts.move(track, value - track.last)
        experts.learn(state, row, value - track.last, regime.rows > 0 and not jumps)
        baseline.compare(state, row, value)
        baseline.learn(state, row, value)
        past.write(state, row.slot, value, SOUND)
    regime.baseline.usual = max(scale, math.sqrt(regime.variance))


@part
def predict(state: State, row: Record, y: float, learn: bool, verdict: Record) -> None:
    """Predict the last value that passes the screen."""
    history = state.history
    verdict.prediction, verdict.half_width = 0.0, math.inf
    if history.rows:
        verdict.prediction, low, scale, count = _first_steps(state, row.sample)
        verdict.floor = 0.0 if low >= 0 else -math.inf
        if count > 2:
            verdict.half_width = scale * state.settings.normal_quantile * (1 + 4 / count)
    if not math.isnan(y):
        verdict.status = WARMING
        if learn:
            judging.note_target(history, y, y == history.last, False, False)


@part(inline=True)
def is_over(state: State) -> bool:
    return state.history.rows == WARM_UP and (
        len(state.fine) == 0 or state.regimes[CURRENT].rows == 0
    )


@part
def start(state: State, row: Record, scratch: np.ndarray) -> bool:
    """End the warm-up, unless the state needs room first."""
    past.begin(state, state.readings[0].clock)
    for reading in state.readings:
        row.slot = past.slot_at(state, reading.clock)
        if not past.has_room(state, row.slot):
            return False
    _begin(state, row)
    survey.survey(state, row, scratch)
    return True
