"""Three ways to move the weights toward a row. All keep the weights in the user's units."""

import math

import numpy as np

from river_ext._numba import LANES, add_multiple, load_lanes, part, store_lanes, zero_lanes
from river_ext.filters.judging import LARGEST
from river_ext.linear import tuning
from river_ext.linear.columns import spread
from river_ext.linear.state import ADAGRAD, NEWTON, TARGET, Fit, State


@part
def prior(state: State, fit: Fit, slot: int) -> float:
    """A ridge on standardised features. A feature that has never moved has nothing to learn."""
    binary, width = state.settings.binary, state.settings.width
    if slot == TARGET:
        return tuning.LOGIT_VARIANCE if binary else 1000.0
    size, ridge = spread(fit.columns[slot]), max(tuning.RIDGE, tuning.RIDGE_PER_WEIGHT * width)
    ridge = width / tuning.LOGIT_VARIANCE if binary else ridge
    return 1 / (ridge * size * size) if size > 0 else 0.0


@part
def reset(state: State, fit: Fit) -> None:
    """Hold the weights no more firmly than the prior does."""
    for slot in range(len(fit.covariance)):
        for other in range(len(fit.covariance)):
            fit.covariance[slot, other] = 0.0
        if slot < state.settings.width:
            fit.covariance[slot, slot] = prior(state, fit, slot)


@part(inline=True)
def leverage(state: State, fit: Fit) -> float:
    """xᵀPx, for the deviations x of the row at hand. Leaves Px in `state.gain`."""
    stride, row, gain = len(fit.covariance), state.entries[: state.row.length], state.gain
    for start in range(0, stride, LANES):
        lanes = zero_lanes()
        for entry in row:
            line = load_lanes(fit.covariance, entry.slot * stride + start)
            lanes = add_multiple(lanes, entry.deviation, line)
        store_lanes(gain, start, lanes)
    total = 0.0
    for entry in row[: len(row) if stride else 0]:
        total += entry.deviation * gain[entry.slot]
    return total if 0 < total < LARGEST else 0.0


@part(inline=True)
def _subtract_outer(matrix: np.ndarray, width: int, vector: np.ndarray, factor: float) -> None:
    """matrix -= factor * outer(vector, vector), exactly symmetric. Overwrites the vector."""
    stride, root = len(matrix), math.sqrt(factor)
    for start in range(0, stride, LANES):
        store_lanes(vector, start, add_multiple(zero_lanes(), root, load_lanes(vector, start)))
    for start in range(0, stride, LANES):
        lanes = add_multiple(zero_lanes(), -1.0, load_lanes(vector, start))
        at = start
        for value in vector[:width]:
            store_lanes(matrix, at, add_multiple(load_lanes(matrix, at), value, lanes))
            at += stride


@part(inline=True)
def step(state: State, fit: Fit, residual: float, weight: float) -> None:
    """Take a weighted least-squares step, for the row whose `leverage` was just computed."""
    if state.settings.solver != NEWTON:
        _first_order_step(state, fit, residual, weight)
    elif state.score.leverage == 0:
        reset(state, fit)  # Rounding has spoiled the matrix; the weights are sound.
    else:
        share = weight / (1 + weight * state.score.leverage)
        width, pull = state.settings.width, share * residual
        for slot in range(width):
            if math.isnan(state.gain[slot]):
                break  # It also keeps LLVM from scattering the stores, which is slower.
            fit.columns[slot].weight += pull * state.gain[slot]
        _subtract_outer(fit.covariance, width, state.gain, share)


@part
def _first_order_step(state: State, fit: Fit, residual: float, weight: float) -> None:
    """AdaGrad has a rate for each weight; the paper's descent has one, and stays in a ball."""
    settings, columns, row = state.settings, fit.columns, state.entries[: state.row.length]
    adaptive, pull = settings.solver == ADAGRAD, weight * residual
    unit = tuning.LOGIT_SPREAD if settings.binary else spread(columns[TARGET])
    if settings.binary and adaptive:  # Each weight's first step is whole, and they add up.
        unit /= max(math.sqrt(len(row)) / 2, 1.0)
    keep = 1 - math.log(2) / settings.half_life
    response = 0.0  # How far the prediction would move for each unit of pull.
    for entry in row:
        size = 1.0 if entry.slot == TARGET else spread(columns[entry.slot])
        standard = entry.deviation / size if size > 0 else 0.0
        account = columns[entry.slot if adaptive else TARGET]
        if adaptive and standard != 0.0:
            account.gradients *= keep
        account.gradients += (pull * standard) ** 2
        state.gain[entry.slot] = standard / size if size > 0 else 0.0
    for entry in row:
        squares = columns[entry.slot].gradients if adaptive else columns[TARGET].gradients
        rate = tuning.ADAGRAD_RATE if adaptive else math.sqrt(2) * tuning.BALL_RADIUS
        state.gain[entry.slot] *= rate * unit / math.sqrt(squares) if squares > 0 else 0.0
        response += state.gain[entry.slot] * entry.deviation
    # An implicit step never overshoots the row, however wide it is.
    pull /= 1 + weight * response
    for entry in row:
        columns[entry.slot].weight += pull * state.gain[entry.slot]
    features, squared_norm = columns[1 : 1 if adaptive else settings.width], 0.0
    for column in features:
        squared_norm += (column.weight * spread(column)) ** 2
    if squared_norm > (tuning.BALL_RADIUS * unit) ** 2:
        for column in features:
            column.weight *= tuning.BALL_RADIUS * unit / math.sqrt(squared_norm)


@part
def forget(state: State, fit: Fit) -> None:
    """Discount what Newton has learned by the rows that have passed, without winding it up."""
    covariance, side = fit.covariance, len(fit.covariance)
    width = min(side, state.settings.width)
    growth = math.exp(math.log(2) * fit.summary.age / state.settings.half_life)
    fit.summary.age = 0.0
    for at in range(0, width * side, LANES):
        store_lanes(covariance, at, add_multiple(zero_lanes(), growth, load_lanes(covariance, at)))
    for slot in range(width):
        variance, loosest = covariance[slot, slot], prior(state, fit, slot)
        if not variance >= 0.0:
            reset(state, fit)
        elif variance > tuning.WIND_UP * loosest > 0:
            # No rows inform this direction, so observe the weight to be what it is.
            for other in range(side):
                state.gain[other] = covariance[slot, other]
            share = min(1 - loosest / variance, 0.999) / variance
            _subtract_outer(covariance, width, state.gain, share)


@part
def recenter(fit: Fit, slot: int) -> None:
    """Center a feature on its mean again, leaving every prediction as it was."""
    column, covariance = fit.columns[slot], fit.covariance
    shift = (0.0 if column.sparse else column.mean) - column.center
    column.center += shift
    fit.columns[TARGET].weight += column.weight * shift
    if len(covariance):
        for other in range(len(covariance)):
            covariance[TARGET, other] += shift * covariance[slot, other]
        covariance[TARGET, TARGET] += shift * covariance[TARGET, slot]
        for other in range(len(covariance)):
            covariance[other, TARGET] = covariance[TARGET, other]
