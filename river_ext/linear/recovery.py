"""Ways out for a model whose first rows were all junk, so that no filter could have known."""

import math

from river_ext._parts import part
from river_ext.linear import columns as stats
from river_ext.linear import solvers
from river_ext.linear.state import TARGET, State

BLUNDER_IN_LOGITS = 40.0
BLUNDER_IN_RANGES = 10.0
MOST_BLUNDERS = 8.0
STRONG_EFFECT_IN_NOISE_WIDTHS = 20.0
PATIENCE_WITH_STRONG_EFFECT = 20


@part
def forget_start(state: State, slot: int) -> None:
    """Take a column's range and scale afresh, from the values to come."""
    model, column = state.model[0], state.columns[slot]
    noise = 0.5 if model.binary else model.noise
    # Early values that explained the target well were a real setting, which may come again.
    strong = abs(column.weight) * (column.high - column.low) > STRONG_EFFECT_IN_NOISE_WIDTHS * noise
    recent = column.count < PATIENCE_WITH_STRONG_EFFECT * column.anchored_at
    if slot != TARGET and strong and recent:
        return
    stats.start_again(column, column.last, model.rows)
    if slot == TARGET:
        solvers.reset_covariance(state, 0.0)
    else:
        solvers.move_center(state, slot)
        solvers.unlink(state, slot)


@part(inline=True)
def is_lost(state: State, margin: float, value: float) -> bool:
    """Do predictions keep missing ordinary targets by more than any sound weights could?"""
    model, target = state.model[0], state.columns[TARGET]
    if model.binary:
        blunder = abs(margin) > BLUNDER_IN_LOGITS and (margin > 0) != (value > 0)
    else:
        span = target.high - target.low
        ordinary = span > 0 and target.low <= value <= target.high
        blunder = ordinary and abs(margin - value) >= BLUNDER_IN_RANGES * span
    model.blunders = model.blunders + 1 if blunder else max(model.blunders - 1 / MOST_BLUNDERS, 0.0)
    return model.blunders >= MOST_BLUNDERS or not math.isfinite(margin)


@part
def clear_weights(state: State) -> None:
    """Go back to predicting the target's mean, ready to learn."""
    model, target = state.model[0], state.columns[TARGET]
    for slot in range(model.width):
        column = state.columns[slot]
        column.weight = column.earlier_weight = column.gradients = 0.0
    if not model.binary:
        target.weight, model.noise = target.mean, stats.scale(target)
    model.blunders = 0.0
    solvers.reset_covariance(state, 0.0)
