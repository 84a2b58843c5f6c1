"""The default algorithm: local search by swaps on a summary, then a polish on all points."""

import numpy as np

from river_ext._jit import kernel

from .distances import distance_table, two_nearest
from .lloyd import Problem, Solution, polish
from .seeding import draw, seed_centers
from .summary import summarise

_SAMPLED_PER_CENTER, _CELLS_PER_CENTER = 300, 30
_CANDIDATES = 3
# The search ends after so many rounds a center, or so many in a row with no real gain.
_ROUNDS, _PATIENCE = 4, 2
_REAL_GAIN = 1e-3
# A swap is followed up unless it costs more than this many average clusters.
_HOPELESS = 1.5
# A failed swap is marked up by these shares of an average cluster's cost, so that others get a go.
_SAME_SWAP, _SAME_CENTER = 0.3, 0.1
# Starts are repeated until two agree, or they have searched this many points × centers in all.
_MAX_STARTS, _START_ALLOWANCE = 4, 50_000
_SEARCH_TOLERANCE, _FINAL_TOLERANCE = 1e-4, 5e-4
# Up to this many points, the last polish runs until nothing moves.
_EXACT_POLISH = 5000


def local_search(
    problem: Problem, n_centers: int, rng: np.random.Generator, init: np.ndarray | None = None
) -> Solution:
    """Minimise the trimmed cost, from `init` if it is given."""
    cells, sample = summarise(
        problem, n_centers, _SAMPLED_PER_CENTER * n_centers, _CELLS_PER_CENTER * n_centers, rng
    )
    best = _swap(cells, seed_centers(cells, n_centers, rng) if init is None else init, rng)
    if init is None:
        n_starts = min(_MAX_STARTS, _START_ALLOWANCE // (len(cells.points) * n_centers))
        for _ in range(1, n_starts):
            other = _swap(cells, seed_centers(cells, n_centers, rng), rng)
            agree = abs(other.cost - best.cost) <= _REAL_GAIN * best.cost
            best = other if other.cost < best.cost else best
            if agree:
                break
    if len(problem.points) > max(_EXACT_POLISH, 2 * len(sample.points)):
        best = polish(sample, best.centers, _SEARCH_TOLERANCE, best.cut)
    return finish(problem, best.centers, best.cut)


def finish(problem: Problem, centers: np.ndarray, guess: float = 0.0) -> Solution:
    """The last polish, on all points."""
    tolerance = _FINAL_TOLERANCE if len(problem.points) > _EXACT_POLISH else 1e-12
    return polish(problem, centers, tolerance, guess)


def _swap(problem: Problem, centers: np.ndarray, rng: np.random.Generator) -> Solution:
    """Move one center at a time to a drawn point, polish, and keep what lowers the cost."""
    points, weights = problem.points, problem.weights
    best = polish(problem, centers, _SEARCH_TOLERANCE)
    k = len(centers)
    idle, priced = 0, None
    for luck in rng.random((_ROUNDS * (k + 2), _CANDIDATES)):
        if idle >= _PATIENCE * (k + 2) or best.cost == 0:
            break
        if priced is not best:
            labels, first, second = two_nearest(points, best.centers)
            # Moving a center within its own cluster is what the polish does already.
            priced, markups = best, _HOPELESS * np.eye(k)
        picks = draw(weights, first, best.cut, luck)
        table = distance_table(points, points[picks])
        prices = swap_prices(table, weights, labels, first, second, best.cut, k) / (best.cost / k)
        prices += markups[labels[picks]]
        pick, leaving = divmod(prices.argmin(), k)
        if prices[pick, leaving] > _HOPELESS:
            idle += 4
            continue
        markups[labels[picks[pick]], leaving] += _SAME_SWAP
        markups[:, leaving] += _SAME_CENTER
        centers = best.centers.copy()
        centers[leaving] = points[picks[pick]]
        trial = polish(problem, centers, _SEARCH_TOLERANCE, best.cut, target=best.cost)
        idle = 0 if trial.cost < (1 - _REAL_GAIN) * best.cost else idle + 1
        if trial.cost < (1 - _SEARCH_TOLERANCE) * best.cost:
            best = trial
    return best


@kernel
def swap_prices(
    table: np.ndarray,
    weights: np.ndarray,
    labels: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
    penalty: float,
    n_centers: int,
) -> np.ndarray:
    """The change in Σ w·min(d², penalty) if a candidate (row) replaces a center (column).

    `table` holds the squared distances to the candidates. One pass prices all of a row's swaps.
    """
    prices = np.empty((len(table), n_centers))
    for candidate in range(len(table)):
        for center in range(n_centers):
            prices[candidate, center] = 0.0
        gain = 0.0
        for i in range(len(weights)):
            offer = min(table[candidate, i], penalty)
            staying = min(offer, first[i])
            gain += weights[i] * (min(first[i], penalty) - staying)
            prices[candidate, labels[i]] += weights[i] * (min(offer, second[i]) - staying)
        for center in range(n_centers):
            prices[candidate, center] -= gain
    return prices
