"""Fit the model to the buffered rows, screened by medians: at the start, and after a shift."""

import math

import numpy as np

from river_ext._jit import kernel
from river_ext._parts import part
from river_ext.linear import columns as stats
from river_ext.linear import solvers
from river_ext.linear.state import NEWTON, TARGET, State

MEDIAN_OF_ABSOLUTE_NORMAL = 0.6745
SCREEN_IN_SPREADS = 10.0
RESIDUAL_SCREEN = 6.0
TRUST_WITH_FAR_FEATURE = 1e-3


@part
def median(sample: np.ndarray, count: int) -> float:
    """Sorts the first `count` numbers in place."""
    for placed in range(1, count):
        value, index = sample[placed], placed
        while index > 0 and sample[index - 1] > value:
            sample[index] = sample[index - 1]
            index -= 1
        sample[index] = value
    return (sample[(count - 1) // 2] + sample[count // 2]) / 2


@part
def seek(state: State, index: int, slot: int) -> bool:
    """Move a buffered row's cursor to a slot, and say whether the row has a number there.

    Slots must be visited in order, from the target on.
    """
    row, entries = state.rows[index], state.entries[index]
    if slot == TARGET:
        row.cursor = 0
    while row.cursor + 1 < row.length and entries[row.cursor].slot < slot:
        row.cursor += 1
    return entries[row.cursor].slot == slot and not math.isnan(entries[row.cursor].value)


@part
def middle_and_spread(state: State, slot: int) -> tuple[float, float]:
    """Robust estimates from a slot's distinct values, so that a held sentinel has one vote.

    The middle is NaN if there are no values, and the spread is 0 if there are under three.
    """
    sample, count = state.sample, 0
    for index in range(state.model[0].buffered):
        if seek(state, index, slot):
            sample[count] = state.entries[index, state.rows[index].cursor].value
            count += 1
    if count == 0:
        return math.nan, 0.0
    median(sample, count)
    commonest, distinct = sample[count // 2], 0
    for index in range(count):
        if index == 0 or sample[index] != sample[distinct - 1]:
            sample[distinct] = sample[index]
            distinct += 1
    if distinct < 3:
        return commonest, 0.0
    middle = median(sample, distinct)
    for index in range(distinct):
        sample[index] = abs(sample[index] - middle)
    return middle, median(sample, distinct) / MEDIAN_OF_ABSOLUTE_NORMAL


@part
def _screen(state: State, slot: int, afresh: bool) -> None:
    """Mark a slot's far values, and take its statistics from the others if they have moved."""
    model, column = state.model[0], state.columns[slot]
    middle, spread = middle_and_spread(state, slot)
    if math.isnan(middle):
        return
    # Few values give a poor spread, and a sane row is worth the most then.
    limit = SCREEN_IN_SPREADS * spread * (1 + 8 / model.buffered)
    moved = afresh or slot <= model.lags or stats.remoteness(column, middle) > 1
    moved = moved or spread > 2 * stats.scale(column) or 0 < spread < 1e-9 * stats.scale(column)
    if afresh:
        stats.restart(column, middle)
    elif moved:
        stats.start_again(column, middle, model.rows)
    for index in range(model.buffered):
        row = state.rows[index]
        entry = state.entries[index, row.cursor]
        if entry.slot != slot or math.isnan(entry.value):
            continue
        if not moved:
            entry.far = stats.remoteness(column, entry.value) > 1
        elif spread > 0:
            entry.far = abs(entry.value - middle) > limit
        else:
            entry.far = stats.magnitudes_apart(entry.value, middle) > SCREEN_IN_SPREADS**2
        if entry.far:
            column.last_far = entry.value
            row.trust = min(row.trust, 0.0 if slot == TARGET else TRUST_WITH_FAR_FEATURE)
        elif moved:
            stats.absorb(column, entry.value, 0.0)
    if afresh and slot > model.lags:
        column.sparse = stats.looks_sparse(column, model.rows)
    if moved:
        column.center = 0.0 if column.sparse else column.mean
    if afresh:
        column.weight = 0.0


@part
def margin(state: State, row: np.ndarray) -> float:
    total = 0.0
    for entry in row:
        total += state.columns[entry.slot].weight * entry.deviation
    return total


@kernel(inline="always")  # A part may not return a view.
def buffered_row(state: State, index: int) -> np.ndarray:
    return state.entries[index, : state.rows[index].length]


@part
def _weight(state: State, index: int) -> float:
    return state.rows[index].weight / state.model[0].mean_weight * state.rows[index].trust


@part
def _fit(state: State) -> None:
    """Learn the buffered rows, with the present weights as the prior."""
    model, target = state.model[0], state.columns[TARGET]
    solvers.reset_covariance(state, 0.0)
    if not model.binary:
        count = 0
        for index in range(model.buffered):
            row = buffered_row(state, index)
            if state.rows[index].trust > 0:
                state.sample[count] = row[TARGET].value - margin(state, row)
                count += 1
        target.weight += median(state.sample, count)
    for index in range(model.buffered):
        row, weight = buffered_row(state, index), _weight(state, index)
        fitted, unsure = margin(state, row), solvers.leverage(state, row)
        if model.binary:
            solvers.logistic_step(state, row, fitted, weight, unsure)
        else:
            solvers.step(state, row, row[TARGET].value - fitted, weight, unsure)


@part
def _studentised(state: State, index: int) -> float:
    """A fitted row's residual, corrected for the pull that the row had on the fit."""
    row, weight = buffered_row(state, index), _weight(state, index)
    free = max(1 - weight * solvers.leverage(state, row), 1e-6)
    return abs(row[TARGET].value - margin(state, row)) / math.sqrt(free)


@part
def _drop_worst(state: State) -> bool:
    """Measure the noise, and drop a row whose target looked usual but is far from the fit."""
    model, count, worst, largest = state.model[0], 0, 0, 0.0
    for index in range(model.buffered):
        if state.rows[index].trust > 0:
            size = state.sample[count] = _studentised(state, index)
            count += 1
            if size > largest:
                worst, largest = index, size
    model.noise = median(state.sample, count) / MEDIAN_OF_ABSOLUTE_NORMAL
    enough = count > model.width + 4 and 4 * count > 3 * model.buffered
    if model.solver == NEWTON and enough and largest > RESIDUAL_SCREEN * model.noise:
        state.rows[worst].trust = 0.0
        return True
    return False


@part
def refit(state: State, afresh: bool) -> None:
    """Fit from zero weights if `afresh`, and otherwise from the present ones."""
    model = state.model[0]
    for index in range(model.buffered):
        state.rows[index].trust = 1.0
    for slot in range(model.width):
        _screen(state, slot, afresh)
    for index in range(model.buffered):
        row = buffered_row(state, index)
        for entry in row:
            unusable = entry.far or math.isnan(entry.value)
            entry.deviation = 0.0 if unusable else entry.value - state.columns[entry.slot].center
        row[TARGET].deviation = 1.0
    model.noise = model.bias = model.skew = model.persistence = model.age = 0.0
    _fit(state)
    while not model.binary and _drop_worst(state):
        if afresh:
            for slot in range(model.width):
                state.columns[slot].weight = 0.0
        _fit(state)
    for slot in range(model.width):
        state.columns[slot].earlier_weight = state.columns[slot].weight
