"""Each channel's regression on all the others, from one precision matrix.

With P that matrix and x a row less its mean, channel j's residual is (Px)[j] / P[j, j]. Leaving a
cell out is one step of a Cholesky factorisation of P, after which the same holds for the rest.
"""

import math

import numpy as np

from river_ext._numba import LANES, add_multiple, load_lanes, part, store_lanes, zero_lanes
from river_ext.channels import tuning
from river_ext.channels.state import State
from river_ext.filters.judging import TINY, Record


@part(inline=True)
def least_variance(channel: Record) -> float:
    """Of a constant channel."""
    return (tuning.ROUNDING * channel.center) ** 2 + TINY**2


@part(inline=True)
def refit_rows(state: State) -> int:
    return max(tuning.REFIT_ROWS, len(state.channels))


@part(inline=True)
def _add_line(total: np.ndarray, factor: float, matrix: np.ndarray, line: int) -> None:
    for at in range(0, len(total), LANES):
        lanes = load_lanes(matrix, line * len(total) + at)
        store_lanes(total, at, add_multiple(load_lanes(total, at), factor, lanes))


@part
def add_square(matrix: np.ndarray, kept: float, vector: np.ndarray) -> None:
    """matrix = kept * matrix + outer(vector, vector)"""
    for line in range(len(matrix)):
        own, start = vector[line], line * len(vector)
        for at in range(0, len(vector), LANES):
            lanes = add_multiple(zero_lanes(), kept, load_lanes(matrix, start + at))
            store_lanes(matrix, start + at, add_multiple(lanes, own, load_lanes(vector, at)))


@part
def _is_twin(covariance: np.ndarray, slot: int) -> bool:
    for other in range(slot):
        slope = covariance[slot, other] / covariance[other, other]
        if slope * covariance[slot, other] > (1 - tuning.TWINS) * covariance[slot, slot]:
            return True
    return False


@part
def refit(state: State) -> None:
    """Invert the covariance by the sweep operator, which keeps it exactly symmetric."""
    covariance, precision, width = state.covariance, state.precision, len(state.channels)
    state.machine.fitted = state.machine.rows
    ridge = tuning.RIDGE + tuning.YOUNG_RIDGE * (width / (state.machine.rows + 1)) ** 2
    for slot in range(width):
        channel = state.channels[slot]
        channel.center = channel.mean
        if channel.age < tuning.WARM_UP:
            channel.twin = _is_twin(covariance, slot)
        for other in range(width):
            precision[slot, other] = -covariance[slot, other]
        # A copy would vouch for its original's faults, so it is given noise and little trust.
        variance = max(covariance[slot, slot], channel.variance)
        precision[slot, slot] -= (ridge + channel.twin) * variance + least_variance(channel)
    for slot in range(width):
        scale, pivot = 1 / math.sqrt(-precision[slot, slot]), state.moves
        for other in range(width):
            pivot[other] = precision[slot, other] * scale
        add_square(precision, 1.0, pivot)
        for other in range(width):
            precision[slot, other] = precision[other, slot] = -pivot[other] * scale
        precision[slot, slot] = scale**2


@part
def begin(state: State) -> None:
    """Set up the regressions for the deviations, with no cell left out."""
    state.work.left_out = 0
    for slot in range(len(state.channels)):
        state.gradient[slot], state.diagonal[slot] = 0.0, state.precision[slot, slot]
    for slot in range(len(state.channels)):
        _add_line(state.gradient, state.deviations[slot], state.precision, slot)


@part
def leave_out(state: State, slot: int) -> None:
    """Take one more cell out of the regressions."""
    count, width = state.work.left_out, len(state.channels)
    pivot = state.pivots[count]
    for other in range(width):
        pivot[other] = state.precision[slot, other]
    for earlier in range(count):
        _add_line(pivot, -state.pivots[earlier, slot], state.pivots, earlier)
    scale = 1 / math.sqrt(pivot[slot])
    move = state.gradient[slot] * scale
    for other in range(width):
        pivot[other] *= scale
        state.gradient[other] -= move * pivot[other]
        state.diagonal[other] -= pivot[other] ** 2
    state.order[count], state.moves[count], state.work.left_out = slot, move, count + 1


@part
def fill_in(state: State) -> None:
    """Give the cells that were left out the deviations that the others imply."""
    moves, count = state.moves, state.work.left_out
    for place in range(count - 1, -1, -1):
        pivot, slot = state.pivots[place], state.order[place]
        for later in range(place + 1, count):
            moves[place] -= pivot[state.order[later]] * moves[later]
        moves[place] /= pivot[slot]
        state.deviations[slot] -= moves[place]
