"""The trimmed cost: the weighted sum of squared distances, without the farthest points."""

import numpy as np

from river_ext._jit import kernel


@kernel
def trim(
    distances: np.ndarray, weights: np.ndarray, budget: float, guess: float
) -> tuple[float, float]:
    """Drop the farthest points, `budget` in weight. Return the cost and the cut.

    The cut is the largest squared distance that is kept. A `guess` near it saves time.
    """
    low, high = guess / 1.5, guess * 1.5
    values, masses = np.empty(len(distances)), np.empty(len(distances))
    while True:
        cost, above, between, count = 0.0, 0.0, 0.0, 0
        for i in range(len(distances)):
            if distances[i] < low:
                cost += weights[i] * distances[i]
            elif distances[i] > high:
                above += weights[i]
            else:
                values[count], masses[count] = distances[i], weights[i]
                between += weights[i]
                count += 1
        if above > budget:
            low, high = high, np.inf
        elif above + between <= budget and low > 0:
            low, high = (low / 4 if low == guess / 1.5 else 0.0), low
        else:
            rest, cut = _select(values[:count], masses[:count], budget - above)
            return cost + rest, cut


@kernel
def _select(values: np.ndarray, masses: np.ndarray, budget: float) -> tuple[float, float]:
    """`trim` by weighted quickselect, which overwrites its arrays."""
    cost, count, pivot = 0.0, len(values), 0.0
    while count:
        a, b, c = values[count // 4], values[count // 2], values[3 * count // 4]
        pivot = max(min(a, b), min(max(a, b), c))
        above, level, cost_below = 0.0, 0.0, 0.0
        for i in range(count):
            above += masses[i] * (values[i] > pivot)
            level += masses[i] * (values[i] == pivot)
            cost_below += masses[i] * values[i] * (values[i] < pivot)
        if above > budget:
            cost += cost_below + level * pivot
            side = 1.0
        elif above + level <= budget:
            budget -= above + level
            side = -1.0
        else:
            return cost + cost_below + (above + level - budget) * pivot, pivot
        left = 0
        for i in range(count):
            value = values[i]
            values[left], masses[left] = value, masses[i]
            left += side * (value - pivot) > 0
        count = left
    return cost, pivot


def farthest(distances: np.ndarray, weights: np.ndarray, budget: float, cut: float) -> np.ndarray:
    """Mark the points that `trim` drops whole. Of those at the cut, the last ones go first."""
    dropped = distances > cut
    ties = np.flatnonzero(distances == cut)[::-1]
    room = budget - weights[dropped].sum()
    dropped[ties[np.cumsum(weights[ties]) <= room]] = True
    return dropped
