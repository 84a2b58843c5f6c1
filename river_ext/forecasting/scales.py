"""How large an error is to be expected: overall, at this hour, and after the latest rows."""

import math

from river_ext._numba import part
from river_ext.filters import judging
from river_ext.filters.heaps import NO_WINDOW, play_round
from river_ext.filters.judging import CLIPPED_SIZE, LEAST_THRESHOLD, MISFIT, Record
from river_ext.forecasting import past, tuning
from river_ext.forecasting.state import CURRENT, DAY, EXCURSIONS, JUMPS, SEASONS, STEPS, WEEK, State


@part(inline=True)
def measure(state: State, row: Record) -> None:
    """Fill in the widths. Over a gap, that of the vote grows into that of the baseline."""
    regime = state.regimes[CURRENT]
    least = judging.least_scale(state.history, regime)
    row.scale = max(regime.step.usual * regime.step.hours[row.hour], least)
    row.width = max(row.scale * (1 + tuning.VOLATILITY_SHARE * (regime.volatility - 1)), least)
    row.baseline_width = max(regime.baseline.usual * regime.baseline.hours[row.hour], row.scale)
    best = math.inf
    for season in range(SEASONS):
        best = min(best, regime.losses[season])
    if regime.losses[row.leader] > best > 0:  # The best season has no value here.
        row.baseline_width *= regime.losses[row.leader] / best
    if row.elapsed > 1.5:
        share = min(math.log(row.elapsed) / math.log(tuning.LEVEL_MEMORY / 2), 1.0)
        row.width *= max(row.baseline_width / row.width, 1.0) ** share
        row.width *= math.sqrt(1 + row.elapsed / tuning.LEVEL_MEMORY)
    if row.slot - regime.slot > 1:
        row.baseline_width *= math.sqrt(1 + (row.slot - regime.slot) / tuning.LEVEL_MEMORY)
    row.limit = row.jump = regime.step.threshold * row.width
    if regime.high > regime.low:  # A few far-apart levels make a wide scale.
        row.jump = min(row.limit, max(2 * (regime.high - regime.low), row.width))


@part(inline=True)
def _follow(
    state: State, scale: Record, row: Record, size: float, weight: float, pace: float
) -> None:
    regime, error = state.regimes[CURRENT], weight * judging.scale_error(size)
    moves = max(regime.rows * (1 - state.history.repeats) / 2, 8.0)
    scale.usual *= 1 + error / min(moves, tuning.SCALE_MEMORY * pace)
    scale.usual = max(scale.usual, judging.least_scale(state.history, regime) / tuning.HOUR_RATIO)
    if state.history.dated:
        rate = min(state.history.interval * (1 / 3600), 1.0) * (1 / tuning.HOUR_MEMORY)
        ratio = scale.hours[row.hour] * (1 + rate * error)
        scale.hours[row.hour] = min(max(ratio, 1 / tuning.HOUR_RATIO), tuning.HOUR_RATIO)


@part(inline=True)
def _spend(state: State, which: int, window: int, size: float, threshold: float) -> float:
    """A top-k filter's next threshold. Most rounds cannot change it."""
    rounds = state.run.rounds
    if size > 0 or (window != NO_WINDOW and rounds % (window // 2) == 0):
        heaps = state.heaps[2 * which : 2 * which + 1 + (window != NO_WINDOW)]
        return play_round(heaps, window, rounds, size)
    return threshold


@part(inline=True)
def _habit_window(state: State) -> int:
    rows = tuning.HABIT_SECONDS / state.history.interval if state.history.dated else 0.0
    return int(min(max(rows, tuning.HABIT_ROWS), 1e15))


@part
def _note_jumps(state: State, window: int) -> None:
    """From the heap that has run longer: its second largest, and its least."""
    heap = state.heaps[2 * JUMPS + (state.run.rounds // (window // 2) + 1) % 2]
    track, largest, second = state.track, 0.0, 0.0
    for size in heap:
        largest, second = max(largest, size), max(second, min(largest, size))
    track.largest_jump, track.usual_jump = largest, 2 * second
    track.habit = min(2 * second, 4 * heap[0]) * (track.records < tuning.WORSENING)


@part(inline=True)
def learn(state: State, row: Record, residual: float, lasted: float) -> None:
    """Take a row's error, and a jump that it showed to last.

    A target that rests is no sign of how far it moves.
    """
    resting, deviation = row.repeated, row.deviation
    regime, run, streak = state.regimes[CURRENT], state.run, state.history.streak
    size, excursion = abs(residual) / row.width, abs(deviation) / row.baseline_width
    weight = 1 / streak**2 if streak > 1 else 1.0  # So a whole run counts as under two rows.
    if streak <= 1 and (size > 1 or not resting or state.history.repeats > 0.5):
        missed = size > regime.quantile
        regime.quantile = judging.next_quantile(regime.quantile, missed, state.settings.confidence)
    if not (resting and (size < 1 or streak > 1)):
        plain = size * row.width / row.scale if row.elapsed <= 1.5 else size
        _follow(state, regime.step, row, plain, weight, 1.0)
        recent = min(plain, 2 * MISFIT) * (1 / CLIPPED_SIZE)
        regime.volatility += weight * (recent - regime.volatility) * (1 / tuning.VOLATILITY_MEMORY)
    if not (resting and (excursion < 1 or streak > 1)):
        own = regime.baseline.usual * regime.baseline.hours[row.hour]
        pace = past.pace(state) if row.leader in (DAY, WEEK) else 1.0
        _follow(state, regime.baseline, row, abs(deviation) / own, weight, pace)

    size = judging.budgeted(size, regime.step.threshold) * (streak <= 1)
    threshold = _spend(state, STEPS, state.settings.window, size, regime.step.threshold)
    regime.step.threshold = max(threshold, LEAST_THRESHOLD)
    # An excursion is one event however long it lasts, and counts when it is over.
    window, peak = _habit_window(state), 0.0
    run.peak = max(run.peak, excursion)
    if excursion < 1:
        peak, run.peak = judging.budgeted(run.peak, regime.baseline.threshold), 0.0
    threshold = _spend(state, EXCURSIONS, window, peak, regime.baseline.threshold)
    regime.baseline.threshold = max(threshold, LEAST_THRESHOLD)
    if _spend(state, JUMPS, window, abs(lasted), -1.0) >= 0:
        _note_jumps(state, window)
    run.rounds += 1
