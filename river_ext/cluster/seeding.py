"""First centers, by D² sampling with a cap, so that outliers are seldom drawn."""

import numpy as np

from river_ext._jit import kernel

from .distances import distance_table
from .lloyd import Problem
from .trimming import trim

_TRIALS = 3


@kernel
def draw(weights: np.ndarray, distances: np.ndarray, cap: float, luck: np.ndarray) -> np.ndarray:
    """Draw one index for each uniform number, with odds of weight × min(distance, cap)."""
    running, total = np.empty(len(weights)), 0.0
    for i in range(len(weights)):
        total += weights[i] * min(distances[i], cap)
        running[i] = total
    picks = np.empty(len(luck), np.int64)
    for t in range(len(luck)):
        low, high = 0, len(weights) - 1
        while low < high:
            middle = (low + high) // 2
            if running[middle] > luck[t] * total:
                high = middle
            else:
                low = middle + 1
        picks[t] = low
    return picks


def seed_centers(
    problem: Problem, n_centers: int, rng: np.random.Generator, trials: int = _TRIALS
) -> np.ndarray:
    """Greedy k-means++, with distances capped at the cut. Ends early if no cost is left."""
    points, weights, budget, _ = problem
    distances, cut = np.full(len(points), np.inf), 1.0
    chosen: list[int] = []
    for luck in rng.random((n_centers, trials)):
        picks = draw(weights, distances, cut, luck)
        table = np.minimum(distance_table(points, points[picks]), distances)
        best = (np.minimum(table, cut) @ weights).argmin() if chosen else 0
        chosen.append(picks[best])
        distances = table[best]
        _, cut = trim(distances, weights, budget, cut)
        if cut == 0:
            break
    return points[chosen]


def random_centers(problem: Problem, n_centers: int, rng: np.random.Generator) -> np.ndarray:
    """Distinct points, drawn by weight alone."""
    points, odds = problem.points, problem.weights.copy()
    chosen: list[np.ndarray] = []
    while len(chosen) < n_centers and odds.any():
        chosen.append(points[rng.choice(len(points), p=odds / odds.sum())])
        odds[(points == chosen[-1]).all(axis=1)] = 0
    return np.array(chosen)
