"""Learn a row that passed, with bounded influence."""

import math

import numpy as np

from river_ext._parts import part
from river_ext.linear import columns as stats
from river_ext.linear import recovery, solvers
from river_ext.linear.refit import MEDIAN_OF_ABSOLUTE_NORMAL
from river_ext.linear.state import TARGET, Record, State

FULL_WEIGHT_IN_NOISE_WIDTHS = 3.0
LEAST_INFLUENCE = 0.05
GROSS_IN_NOISE_WIDTHS = 12.0
BIAS_RATE = 1 / 16
BIAS_LIMIT = 0.62
SKEW_RATE = 1 / 128
SKEW_LIMIT = 0.15
CLIP_WHEN_SKEWED = 0.5
FORGET_EVERY = 32.0


@part(inline=True)
def influence(size: float) -> float:
    """The weight of a residual of this many noise widths. Its pull peaks, falls and levels off."""
    if size <= FULL_WEIGHT_IN_NOISE_WIDTHS:
        return 1.0
    clipped = FULL_WEIGHT_IN_NOISE_WIDTHS / size
    return clipped * max(clipped, LEAST_INFLUENCE)


@part(inline=True)
def toward_median(model: Record, size: float) -> float:
    """A further weight while residuals are lopsided: one-sided errors too small to be filtered."""
    if abs(model.skew) < SKEW_LIMIT or size < CLIP_WHEN_SKEWED:
        return 1.0
    return CLIP_WHEN_SKEWED / min(size, FULL_WEIGHT_IN_NOISE_WIDTHS)


@part(inline=True)
def heading(state: State, row: np.ndarray) -> float:
    """What the features' latest change of weights adds to this row's prediction."""
    total = 0.0
    for entry in row[1:]:
        column = state.columns[entry.slot]
        total += (column.weight - column.earlier_weight) * entry.deviation
    return total


@part(inline=True)
def track_noise(model: Record, target: Record, noise: float, size: float, unsure: float) -> None:
    """Follow the median residual. Gross ones count only in streaks, as real noisy spells come."""
    if size < GROSS_IN_NOISE_WIDTHS or model.streak >= 4:
        rate = 1.01 + min(0.2, 0.2 * unsure + 1 / (target.count + 1))
        model.noise = noise * rate if size > MEDIAN_OF_ABSOLUTE_NORMAL else noise / rate


@part(inline=True)
def track_bias(state: State, pull: float, moved: bool) -> None:
    """Free the intercept while residuals keep one sign: a shift too small to be filtered."""
    model, sign = state.model[0], np.sign(pull)
    model.bias += BIAS_RATE * (sign - model.bias)
    if moved:
        model.skew += SKEW_RATE * (pull - sign - model.skew)
    if abs(model.skew) > SKEW_LIMIT:
        solvers.loosen(state, TARGET, 2 * SKEW_RATE)
    if abs(model.bias) > BIAS_LIMIT:
        solvers.loosen(state, TARGET, BIAS_RATE)


@part
def meet_young(state: State, entry: Record, length: int) -> None:
    """Keep count of the rows that name a young feature, and give a new one its starting point."""
    model, column = state.model[0], state.columns[entry.slot]
    if column.offered == 0:
        # In a stream of sparse rows, a feature was absent before, and not yet to be invented.
        column.born = 0 if 2 * length < model.width else model.rows - 1
    column.offered = min(column.offered + 1, 2**14)
    if math.isnan(entry.value):
        return
    lone_glitch = column.count == 1 and not column.sparse
    if column.count == 0 or (lone_glitch and stats.remoteness(column, entry.value) > 1):
        column.mean = column.low = column.high = column.last = entry.value
        column.count = 0
        column.sparse = stats.looks_sparse(column, model.rows)
        column.center = 0.0 if column.sparse else entry.value
        solvers.loosen(state, entry.slot, solvers.prior_variance(model, column))


@part
def _absorb_unusual(state: State, entry: Record, rate: float) -> None:
    """Take in a value that is new to a feature's range, or any value of a young feature."""
    model, column, value = state.model[0], state.columns[entry.slot], entry.value
    was_constant = stats.scale(column) == 0.0
    remoteness = stats.remoteness(column, value)
    if remoteness > 1 and not was_constant:
        value = column.mean + (value - column.mean) / remoteness
    stats.absorb(column, value, rate)
    if entry.slot > model.lags and column.count <= stats.YOUNG:
        column.sparse = stats.looks_sparse(column, model.rows)
        if column.sparse:
            column.center = 0.0
    if was_constant and entry.slot != TARGET:
        solvers.loosen(state, entry.slot, solvers.prior_variance(model, column))


@part(inline=True)
def absorb_row(state: State, row: np.ndarray, age: float) -> None:
    """Update the statistics of each value that was used, and let `age` rows' worth of time pass."""
    model = state.model[0]
    rate = 1 / max(min(model.half_life, 1e4), 100.0)
    for entry in row:
        column = state.columns[entry.slot]
        if entry.far or math.isnan(entry.value):
            continue
        if column.low <= entry.value <= column.high and column.count > stats.YOUNG:
            stats.absorb(column, entry.value, rate)
        else:
            _absorb_unusual(state, entry, rate)
        if column.strikes > 0 and not model.binary and stats.is_rare(column, entry.deviation):
            column.strikes = 0.0
        drift = column.mean - column.center
        if 16 * drift * drift > column.variance and entry.slot != TARGET and not column.sparse:
            solvers.move_center(state, entry.slot)
    model.age += age
    if model.age >= min(FORGET_EVERY, model.half_life / 8):
        solvers.forget(state)
        for entry in row:
            if stats.has_outlived_its_start(state.columns[entry.slot]):
                recovery.forget_start(state, entry.slot)
