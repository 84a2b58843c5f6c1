"""Update a fit by the score of the row at hand. Past its warm-up, nothing else changes one."""

import math

import numpy as np

from river_ext._numba import part
from river_ext.filters import judging
from river_ext.filters.heaps import play_round
from river_ext.filters.judging import GROSS, LEAST_THRESHOLD, MISFIT, REPEAT_MEMORY, TINY, WARM_UP
from river_ext.linear import columns, inflation, noise, profile, scoring, solvers, tuning
from river_ext.linear.state import MISSING, NOISE, TARGET, Fit, State


@part
def _spend(state: State, fit: Fit, heaps: np.ndarray, size: float, floor: float) -> float:
    return max(floor, play_round(heaps, state.settings.window, fit.summary.rounds, size))


@part(inline=True)
def _play_filters(state: State, fit: Fit) -> None:
    """Let the top-k filters set the next thresholds. A gross value spends no budget."""
    score, summary, half = state.score, fit.summary, state.settings.window // 2
    size = judging.budgeted(score.size, summary.threshold)
    distance = score.remoteness * (score.size <= score.limit)
    size *= score.knot_inflation < 0.25 and not state.settings.binary
    distance *= 0.5 < distance <= GROSS * summary.far_threshold
    if size > 0 or distance > 0 or (half > 0 and summary.rounds % half == 0):
        summary.threshold = _spend(state, fit, fit.sizes, size, LEAST_THRESHOLD)
        summary.far_threshold = min(_spend(state, fit, fit.distances, distance, 1.0), tuning.ABSURD)
    summary.rounds += 1


@part(inline=True)
def _sample_weight(fit: Fit, weight: float) -> float:
    """A weight over the usual one. As in the filter, it may be at most twice any before it."""
    summary = fit.summary
    if weight == summary.usual_weight:
        return 1.0
    weight = min(weight, max(tuning.HEAVIEST * summary.usual_weight, 2 * summary.heaviest))
    summary.heaviest = max(summary.heaviest, weight)
    summary.usual_weight += (weight - summary.usual_weight) / (summary.rows + 1)
    return weight / summary.usual_weight


@part(inline=True)
def as_least_squares(state: State) -> tuple[float, float]:
    """The residual and weight that the solvers get. For a label, those of Newton's method."""
    score = state.score
    if state.settings.binary:
        curvature = score.width**2 / score.noise
        return score.residual / curvature, curvature
    return score.residual, 1 / (1 + score.hidden / score.noise**2) if score.hidden > 0 else 1.0


@part
def _train_profiles(state: State, fit: Fit, residual: float, weight: float) -> tuple[float, bool]:
    """Share the residual among the knots and the weights by their variances, as Kalman would.

    A profile that is not in use is trained as if it were. Returns the variance of those in use,
    and whether a curve is among them.
    """
    memory, knots, unit = state.settings.half_life, fit.knots, fit.summary.noise
    shared, curved = 0.0, False
    for place in range(NOISE + 1, len(fit.shapes)):
        bend, shape = state.profiles[place], fit.shapes[place]
        if profile.covers(bend, shape, fit, unit) and profile.in_use(shape):
            shared += profile.variance(bend, knots, memory)
            curved |= bend.period == 0
    for place in range(NOISE + 1, len(fit.shapes)):
        bend, shape = state.profiles[place], fit.shapes[place]
        if bend.left >= 0:
            error, variance = residual, state.score.leverage + shared
            if not profile.in_use(shape):
                error -= bend.value
                variance += profile.variance(bend, knots, memory)
            value = profile.foreseen(bend, shape, knots)
            profile.credit(shape, weight / unit / unit * value * (error + bend.value - value / 2))
            profile.nudge(bend, knots, weight * error / (1 + weight * variance), weight, memory)
    return shared, curved


@part(inline=True)
def _follow_level(state: State, fit: Fit) -> None:
    """Free the intercept while the residuals keep one sign: a trend that no feature explains."""
    summary, sign = fit.summary, math.copysign(1.0, state.score.residual)
    summary.bias += (sign - summary.bias) * (1 / tuning.LEVEL_MEMORY)
    if abs(summary.bias) > tuning.LEVEL_LIMIT and len(fit.covariance):
        variance = min(tuning.LEVEL_SPEED / state.settings.half_life, 1.0)
        fit.covariance[TARGET, TARGET] = max(fit.covariance[TARGET, TARGET], variance)


@part
def _absorb(state: State, fit: Fit, rate: float) -> None:
    """Update the statistics of each value that was used."""
    mature, first_feature = True, 1 + state.lags.shape[1]
    for entry in state.entries[: state.row.length]:
        column = fit.columns[entry.slot]
        if entry.use < MISSING:
            columns.absorb(column, entry.value, rate)
        if column.count < tuning.MEMORY:
            mature = False
            if column.named < WARM_UP and entry.slot >= first_feature:
                columns.note_named(column, fit.summary.rows)
    fit.summary.mature = mature


@part
def is_too_even(state: State, fit: Fit) -> bool:
    """A young fit with no misfits at all may have taken many errors for noise."""
    young = fit.summary.rows < tuning.SUSPICIOUS and not state.settings.binary
    return young and 4 * fit.summary.misfits < tuning.LEAST_MISFITS


@part
def _tidy(state: State, fit: Fit) -> bool:
    """What needs doing only now and then. Returns whether some scale may be too wide."""
    summary, shrunk = fit.summary, False
    for entry in state.entries[: state.row.length]:
        column = fit.columns[entry.slot]
        shrunk |= columns.has_shrunk(column)
        if entry.slot != TARGET and 16 * (column.mean - column.center) ** 2 > column.variance:
            solvers.recenter(fit, entry.slot)
    for place, shape in enumerate(fit.shapes):
        bend = state.profiles[place]
        if bend.period == 0 and (shape.count < bend.capacity or profile.in_use(shape)):
            profile.refine(bend, shape, fit, 1.0 if place == NOISE else summary.noise)
    summary.shrunk_for = summary.shrunk_for + WARM_UP if shrunk else 0
    return is_too_even(state, fit) or 3 * summary.shrunk_for > min(summary.rows, REPEAT_MEMORY)


@part
def update(state: State, fit: Fit) -> bool:
    """Spend the filters' budget, and learn the row if it passes, with bounded influence.

    Returns whether the fit should be challenged though the rows fit it.
    """
    score, summary, binary = state.score, fit.summary, state.settings.binary
    evidence, profiled = scoring.is_evidence(state, fit), len(fit.shapes) > NOISE + 1
    summary.run = summary.run + 1 if score.size > MISFIT else 0
    if binary or (evidence and summary.run <= 1):
        if not (state.row.repeated and score.size < 1):  # The budget is a share of the moves.
            _play_filters(state, fit)
        rate = 1 / min(summary.rows, tuning.MEMORY)
        summary.misfits += rate * ((summary.run == 1) - summary.misfits + TINY)
    if score.remoteness > 1:
        inflation.note_suspects(state, fit)
    if profiled and evidence and not binary:
        inflation.on_knots(state, fit)
    if score.size > score.limit:
        if summary.run == 1 and not state.row.repeated:
            inflation.on_weights(state, fit)
        return False

    if score.inflation > 0 and len(fit.covariance):
        inflation.loosen_weights(state, fit)
    residual, weight = as_least_squares(state)
    if not binary:
        tailed, run = noise.has_real_tail(state, fit), float(summary.run)
        if tailed and run > 1:  # Such misfits come in short runs by chance.
            run -= math.log(tuning.LEAST_MISFITS) / math.log(min(summary.misfits, 0.5)) - 1
        if run > 1:
            weight /= run**2  # So a whole run counts as under two rows.
        noise.track(state, fit, weight, evidence)
        if score.size > MISFIT and not tailed:
            weight *= (MISFIT / score.size) ** 2
    weight, curved = weight * _sample_weight(fit, state.row.weight), False
    if profiled:
        shared, curved = _train_profiles(state, fit, residual, weight)
        weight /= 1 + weight * (shared + score.knot_inflation)
    solvers.step(state, fit, residual, weight)
    if evidence and not binary and not curved:  # A curve's knots follow the level where it moved.
        _follow_level(state, fit)
    negative = state.entries[TARGET].value < 0 and fit.columns[TARGET].low >= 0
    if negative or not (summary.mature and score.usual):
        _absorb(state, fit, 1 / tuning.MEMORY)
    elif scoring.is_sampled(fit):
        _absorb(state, fit, tuning.SAMPLING / tuning.MEMORY)
    summary.rows += 1
    # For labels time passes as evidence comes, or a rare class would be forgotten between its rows.
    summary.age += 2 * abs(score.residual) if binary else 1.0
    if summary.age >= min(WARM_UP, state.settings.half_life / 8):
        solvers.forget(state, fit)
    return summary.rows % WARM_UP == 0 and _tidy(state, fit)
