"""Three ways to move the weights toward a row. All keep the weights in the user's units."""

import math

import numpy as np

from river_ext._parts import part
from river_ext.linear.columns import scale
from river_ext.linear.matrix import multiply, subtract_outer
from river_ext.linear.state import ADAGRAD, NEWTON, TARGET, Record, State

MAX_VARIANCE_IN_PRIORS = 10.0
PERSISTENCE_OF_A_CHANGE = 21.0  # Of the 32 steps between two calls of `forget`.
FORGETTING_AFTER_A_CHANGE = 8.0
ADAGRAD_RATE = 0.25
BALL_RADIUS = 2.0  # In units of the target's spread, for standardised features.
LOGIT_UNIT = 4.0


@part
def prior_variance(model: Record, column: Record) -> float:
    """A ridge on standardised features. A feature that has never moved has nothing to learn."""
    size = scale(column)
    if size == 0.0:
        return 0.0
    return min(2.0 if model.binary else 10.0, 60 / model.width) / (size * size)


@part
def reset_covariance(state: State, rows_known: float) -> None:
    """Hold the weights as firmly as if they were fitted to this many rows."""
    model, covariance = state.model[0], state.covariance
    if model.solver == NEWTON:
        for slot in range(model.width):
            for other in range(model.width):
                covariance[slot, other] = 0.0
            column = state.columns[slot]
            prior = prior_variance(model, column)
            covariance[slot, slot] = prior / (1 + prior * rows_known * column.variance)
        covariance[TARGET, TARGET] = 1 / (rows_known + (0.1 if model.binary else 1e-3))


@part(inline=True)
def leverage(state: State, row: np.ndarray) -> float:
    """xᵀPx: how unsure the model is of this row, over the noise. Leaves Px in `state.gain`."""
    if state.model[0].solver != NEWTON:
        return 0.0
    multiply(state.covariance, row, state.gain)
    total = 0.0
    for entry in row:
        total += entry.deviation * state.gain[entry.slot]
    return max(total, 0.0)


@part(inline=True)
def step(state: State, row: np.ndarray, residual: float, weight: float, unsure: float) -> None:
    """Take a weighted least-squares step. `unsure` is the `leverage` just computed for the row."""
    model = state.model[0]
    if model.solver == NEWTON:
        share = weight / (1 + weight * unsure)
        for slot in range(model.width):
            state.columns[slot].weight += share * residual * state.gain[slot]
        subtract_outer(state.covariance, state.gain, share)
    else:
        _first_order_step(state, row, residual, weight)


@part(inline=True)
def logistic_step(
    state: State, row: np.ndarray, margin: float, weight: float, unsure: float
) -> float:
    """Take the step for a label, and return the label less its probability."""
    # Flattening the margin by its uncertainty keeps early rows from being taken too seriously.
    flatten = 1 / math.sqrt(1 + math.pi * unsure / 8)
    probability = sigmoid(flatten * margin)
    error = row[TARGET].value - probability
    curvature = max(probability * (1 - probability), 1e-9) * flatten
    step(state, row, error / curvature, weight * curvature, unsure)
    return error


@part
def sigmoid(margin: float) -> float:
    return 1 / (1 + math.exp(min(-margin, 700.0)))


@part
def _first_order_step(state: State, row: np.ndarray, residual: float, weight: float) -> None:
    """AdaGrad has a rate for each weight; the paper's descent has one, and stays in a ball."""
    model, columns = state.model[0], state.columns
    unit = LOGIT_UNIT if model.binary else max(scale(columns[TARGET]), model.noise)
    pull = weight * residual
    keep = 1 - math.log(2) / model.half_life
    response = 0.0  # How far the prediction would move for each unit of pull.
    for entry in row:
        size = 1.0 if entry.slot == TARGET else scale(columns[entry.slot])
        standard = entry.deviation / size if size > 0 else 0.0
        account = columns[entry.slot if model.solver == ADAGRAD else TARGET]
        if model.solver == ADAGRAD and standard != 0.0:
            account.gradients *= keep
        account.gradients += (pull * standard) ** 2
        state.gain[entry.slot] = standard / size if size > 0 else 0.0
    for entry in row:
        if model.solver == ADAGRAD:
            squares, rate = columns[entry.slot].gradients, ADAGRAD_RATE
        else:
            squares, rate = 2 * columns[TARGET].gradients, 2 * BALL_RADIUS
        state.gain[entry.slot] *= rate * unit / math.sqrt(squares) if squares > 0 else 0.0
        response += state.gain[entry.slot] * entry.deviation
    # An implicit step never overshoots the row, however wide it is.
    pull /= 1 + weight * response
    for entry in row:
        columns[entry.slot].weight += pull * state.gain[entry.slot]
    if model.solver != ADAGRAD:
        squared_norm = 0.0
        for slot in range(1, model.width):
            squared_norm += (columns[slot].weight * scale(columns[slot])) ** 2
        if squared_norm > (BALL_RADIUS * unit) ** 2:
            for slot in range(1, model.width):
                columns[slot].weight *= BALL_RADIUS * unit / math.sqrt(squared_norm)


@part
def forget(state: State) -> None:
    """Discount what Newton has learned by the rows that have passed, without winding it up."""
    model, covariance, gain = state.model[0], state.covariance, state.gain
    growth = math.exp(math.log(2) * model.age / model.half_life)
    if model.persistence > PERSISTENCE_OF_A_CHANGE:
        growth *= FORGETTING_AFTER_A_CHANGE  # The weights are on their way to somewhere else.
    model.age = model.persistence = 0.0
    if model.solver != NEWTON:
        return
    for slot in range(model.width):
        column = state.columns[slot]
        column.earlier_weight += (column.weight - column.earlier_weight) / 2
        for other in range(model.width):
            covariance[slot, other] *= growth
    for slot in range(model.width):
        prior = 1e3 if slot == TARGET else prior_variance(model, state.columns[slot])
        variance = covariance[slot, slot]
        if variance < 0.0:
            reset_covariance(state, 1.0)  # Rounding has spoiled the matrix; the weights are sound.
        elif variance > MAX_VARIANCE_IN_PRIORS * prior:
            # No rows inform this direction, so observe the weight to be what it is.
            for other in range(len(gain)):
                gain[other] = covariance[slot, other]
            subtract_outer(covariance, gain, min(1 - prior / variance, 0.999) / variance)


@part
def move_center(state: State, slot: int) -> None:
    """Center a feature on its mean again, leaving every prediction as it was."""
    model, column, covariance = state.model[0], state.columns[slot], state.covariance
    shift = column.mean - column.center
    column.center = column.mean
    state.columns[TARGET].weight += column.weight * shift
    if model.solver == NEWTON:
        for other in range(model.width):
            covariance[TARGET, other] += shift * covariance[slot, other]
        covariance[TARGET, TARGET] += shift * covariance[TARGET, slot]
        for other in range(model.width):
            covariance[other, TARGET] = covariance[TARGET, other]


@part
def loosen(state: State, slot: int, variance: float) -> None:
    """Let one weight move at least this freely."""
    if state.model[0].solver == NEWTON:
        state.covariance[slot, slot] = max(state.covariance[slot, slot], variance)


@part
def unlink(state: State, slot: int) -> None:
    """Forget how sure one weight is, and how it goes with the others."""
    if state.model[0].solver == NEWTON:
        for other in range(state.model[0].width):
            state.covariance[slot, other] = state.covariance[other, slot] = 0.0
