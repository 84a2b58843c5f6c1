"""Rows that look wrong and are right: the rest of the row, or the rows before it, bear them out."""

import math

import numpy as np

from river_ext._parts import part
from river_ext.linear import columns as stats
from river_ext.linear import solvers
from river_ext.linear.state import NEWTON, TARGET, Record, State

FURTHEST_IN_REACHES = 1000.0
SETTING_IN_REACHES = 4.0
FIRST_EFFECT_IN_SPREADS = 20.0
MOST_STRIKES = 5
EVIDENCE_FROM_LABELS = 12.0


@part
def target_follows(state: State, row: np.ndarray, residual: float) -> bool:
    """Did the target move as the far values say it should? `residual` is taken without them."""
    value, target, effect = row[TARGET].value, state.columns[TARGET], 0.0
    if value in (target.last, target.last_far):
        return False
    for entry in row[1:]:
        if entry.far:
            column = state.columns[entry.slot]
            # The same number in both places is one sentinel, not a cause and its effect.
            if entry.value == value or stats.remoteness(column, entry.value) > FURTHEST_IN_REACHES:
                return False
            effect += column.weight * (entry.value - column.center)
    return abs(residual - effect) < abs(residual) / 4


@part
def is_harmless_setting(state: State, far: Record, noise: float) -> bool:
    """Is this a plausible value that keeps coming, and that would not upset the prediction?"""
    column = state.columns[far.slot]
    deviation = far.value - column.center
    newton = state.model[0].solver == NEWTON
    unsure = state.covariance[far.slot, far.slot] * deviation**2 if newton else 0.0
    plausible = (
        far.value * column.mean > 0 and stats.remoteness(column, far.value) < SETTING_IN_REACHES
    )
    harmless = abs(column.weight * deviation) < 2 * noise * math.sqrt(1 + unsure)
    if plausible and harmless and far.value == column.last_far:
        column.strikes += 1
        return column.strikes > MOST_STRIKES
    column.strikes = max(column.strikes - 1, 0.0)
    return False


@part
def labels_follow(state: State, label: float, far: Record) -> bool:
    """Have far values like this one come with one label too often for chance?"""
    column, positives = state.columns[far.slot], state.columns[TARGET].mean
    if stats.is_absurd(column, far.value):
        return False
    claim = (far.value - column.mean) * (1.0 if label > 0 else -1.0)
    chance = positives if label > 0 else 1 - positives
    if column.doubt == 0.0 or 0.25 < claim / column.doubt < 4:
        column.strikes -= math.log(max(chance, 0.01))
    else:
        column.strikes = max(column.strikes - EVIDENCE_FROM_LABELS, -EVIDENCE_FROM_LABELS)
    column.doubt = claim
    return column.strikes > EVIDENCE_FROM_LABELS


@part
def rare_value_explains(state: State, row: np.ndarray, residual: float) -> bool:
    """Give the residual to a rare value's weight, if it is new or keeps asking for the same."""
    model, target = state.model[0], state.columns[TARGET]
    for entry in row[1 + model.lags :]:
        column = state.columns[entry.slot]
        if not stats.is_rare(column, entry.deviation):
            continue
        seen = column.count if column.sparse else column.count * (1 - column.steady) / 2
        if model.streak > 0 and seen > MOST_STRIKES:
            continue  # In a run every row misfits, whatever it holds.
        effect = residual / entry.deviation
        agrees = abs(effect - column.doubt) < abs(effect) / 4
        column.strikes = column.strikes + 1 if agrees else 1.0
        column.doubt = effect
        new = column.count == 0 if column.sparse else column.low == column.high
        modest = abs(residual) < FIRST_EFFECT_IN_SPREADS * stats.scale(target)
        if (new and modest and model.solver == NEWTON) or column.strikes > min(
            max(seen, 1), MOST_STRIKES
        ):
            column.weight += effect
            solvers.loosen(state, entry.slot, 1 / max(entry.deviation**2, stats.TINY**2))
            if target.low == target.high:
                model.noise = abs(residual) / 4
            return True
    return False


@part
def jump_is_confirmed(state: State, value: float, residual: float, tolerance: float) -> bool:
    """With lags: does this target, a credible value, carry on from the one just filtered?"""
    model, target = state.model[0], state.columns[TARGET]
    if model.lags == 0 or model.streak == 0 or stats.remoteness(target, value) > 1:
        return False
    left = residual
    for lag in range(model.lags):
        left -= state.columns[1 + lag].weight * (state.lags[0].raw - state.lags[lag].clean)
    return abs(left) < max(tolerance, abs(residual) / 2)
