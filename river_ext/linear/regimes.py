"""Tell a burst from a level shift: adopt a lasting change, and keep the old model for a return."""

import math

import numpy as np

from river_ext._parts import part
from river_ext.linear import columns as stats
from river_ext.linear import solvers
from river_ext.linear.refit import middle_and_spread, refit
from river_ext.linear.state import TARGET, Record, State

FLOOR_IN_NOISE_WIDTHS = 4.5
LONG_RUN = 32  # From here on a run is buffered, and spends no more of the filter's budget.
SHIFT_ROWS = 16
MISFIT_MEMORY = 64
LONGEST_BURST = 512
PARKED_ROWS = 5000
EVIDENCE_PER_ROW = 4.0
EVIDENCE_TO_RETURN = 12.0
ROWS_KNOWN_ON_RETURN = 100.0


@part
def noise_width(noise: float, target: Record) -> float:
    """The noise, kept above what rounding leaves of an exact fit."""
    return max(noise, 1e-12 * abs(target.mean), 1e-7 * (target.high - target.low), stats.TINY)


@part(inline=True)
def count_misfit(model: Record, misfit: bool) -> None:
    """Keep the streak and the run. A run grows only while most rows misfit."""
    if misfit:
        model.streak, model.run = model.streak + 1, model.run + 1
    else:
        model.streak, model.run = 0, max(model.run - 1 - model.run // MISFIT_MEMORY, 0)
        model.buffered = max(model.buffered - 1, 0)
    if model.run <= LONG_RUN:
        model.buffered = 0
        model.misfits += (misfit - model.misfits) / MISFIT_MEMORY + stats.LEAST_SHARE


@part
def _rows_to_believe(state: State) -> float:
    """The wilder the buffered rows are beside the learned ones, the longer they must last."""
    wildness = 1.0
    for slot in range(state.model[0].width):
        column = state.columns[slot]
        middle, spread = middle_and_spread(state, slot)
        if spread == 0 and stats.is_absurd(column, middle):
            return math.inf  # Sentinels that take turns.
        usual = stats.scale(column)
        if usual > 0:
            wildness = max(wildness, spread / usual)
    return min(LONGEST_BURST, 10 * math.sqrt(wildness))


@part
def start_over(state: State) -> None:
    """Clear what described the rows as the outgoing model saw them."""
    model = state.model[0]
    model.streak = model.run = model.held = model.buffered = 0
    model.evidence = 0.0
    for heap in state.heaps:
        for node in range(len(heap)):
            heap[node] = 0.0


@part
def adopts_shift(state: State) -> bool:
    """Buffer the row at hand, and fit a new model if the run has lasted long enough."""
    model, columns, parked = state.model[0], state.columns, state.parked
    model.buffered += 1
    if model.buffered < SHIFT_ROWS:
        return False
    if model.run < _rows_to_believe(state):
        model.buffered = 0
        return False
    if model.parked_for == 0 or columns[TARGET].count > parked[TARGET].count:
        for slot in range(model.width):
            parked[slot] = columns[slot]
        model.parked_noise = model.noise
    model.parked_for = PARKED_ROWS
    model.misfits = 0.0
    refit(state, False)
    start_over(state)
    return True


@part
def _surprise(model: Record, columns: np.ndarray, noise: float, row: np.ndarray) -> float:
    """The row's negative log-likelihood under these columns; infinite if it is a misfit."""
    margin, target = columns[TARGET].weight, row[TARGET].value
    for entry in row[1:]:
        # A clock runs on while a model is parked, so only labels go by the features' range.
        if model.binary and stats.remoteness(columns[entry.slot], entry.value) > 1:
            return math.inf
        margin += stats.contribution(columns[entry.slot], entry.value)
    if model.binary:
        return -math.log(solvers.sigmoid(margin if target > 0 else -margin))
    noise = noise_width(noise, columns[TARGET])
    size = abs(target - margin) / noise
    return math.log(noise) + size * size / 2 if size <= FLOOR_IN_NOISE_WIDTHS else math.inf


@part
def _is_coarser(columns: np.ndarray, parked: np.ndarray, row: np.ndarray) -> bool:
    """Was some feature's scale set by a burst, so that the parked model's rows all look alike?"""
    for entry in row[1:]:
        if stats.scale(columns[entry.slot]) > 10 * stats.scale(parked[entry.slot]) > 0:
            return True
    return False


@part
def recovers(state: State, row: np.ndarray) -> bool:
    """Weigh the row under both models, and swap them once the parked one is clearly better."""
    model, columns, parked = state.model[0], state.columns, state.parked
    model.parked_for -= 1
    old = _surprise(model, parked, model.parked_noise, row)
    unfit = model.streak > 0 or (model.binary and _is_coarser(columns, parked, row))
    new = math.inf if unfit else _surprise(model, columns, model.noise, row)
    # Where misfits are common, one more says little against the present model.
    most = min(max(math.log((1 - model.misfits) / model.misfits), 0.3), EVIDENCE_PER_ROW)
    # The handicap keeps two equally good models from trading places by chance.
    lead = min(new - old - 0.05, most) if old < math.inf else -EVIDENCE_PER_ROW
    model.evidence = max(0.0, model.evidence + lead)
    if model.evidence < EVIDENCE_TO_RETURN:
        return False
    spare = model.width
    for slot in range(model.width):
        parked[spare] = parked[slot]
        parked[slot] = columns[slot]
        columns[slot] = parked[spare]
    parked[spare] = columns[spare]
    model.noise, model.parked_noise = model.parked_noise, model.noise
    model.parked_for = PARKED_ROWS
    solvers.reset_covariance(state, min(ROWS_KNOWN_ON_RETURN, columns[TARGET].count))
    start_over(state)
    return True
