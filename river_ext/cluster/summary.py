"""A few weighted points that stand for many: a sample by importance, then merged into cells."""

import math
from typing import NamedTuple

import numpy as np

from river_ext._jit import kernel

from .lloyd import Problem, evaluate
from .seeding import seed_centers
from .trimming import trim

_PILOT_PER_CENTER, _MIN_PILOT = 30, 500
_FAR_PER_CENTER, _FAR_MARGIN = 10, 1.2
# Far points are kept whole up to this many, or this share of all, whichever is more.
_MAX_FAR, _MAX_FAR_SHARE = 4096, 1 / 64


class Summary(NamedTuple):
    """Two stand-ins for a problem: `cells` to search on, and the finer `sample` to polish on."""

    cells: Problem
    sample: Problem


def summarise(
    problem: Problem, n_centers: int, n_sampled: int, n_cells: int, rng: np.random.Generator
) -> Summary:
    """Keep the points far from rough centers as they are, and sample and merge the rest.

    Far points are outliers or small clusters. Sampling them would miscount the first and miss the
    second, and either mistake costs many times the optimum.
    """
    points, weights, budget, _ = problem
    if len(points) <= 2 * n_cells:
        return Summary(problem, problem)
    total = float(weights.sum())
    rough = evaluate(problem, _rough_centers(problem, n_centers, rng))
    far_weight = min(_FAR_MARGIN * budget + _FAR_PER_CENTER * n_centers, (total + budget) / 2)
    near_cost, floor = trim(rough.distances, weights, far_weight, rough.cut)
    far_rate = min(1.0, max(_MAX_FAR, _MAX_FAR_SHARE * len(points)) / far_weight)

    # Half of the sample goes by weight, and half by cost.
    by_weight = 1.0 if len(points) <= n_sampled else n_sampled / 2 / total
    by_cost = n_sampled / 2 / near_cost if near_cost > 0 else 0.0
    picks, odds, luck = np.empty(len(points), np.int64), np.empty(len(points)), rng.random(251)
    count = _step_through(
        weights, rough.distances, floor, far_rate, by_weight, by_cost, luck, picks, odds
    )
    picks = picks[:count]
    picked_weights = weights[picks] / odds[:count]  # These make the sample unbiased.
    far = rough.distances[picks] > floor
    sampled = points[picks]
    if far_rate < 1:
        budget = min(budget + 2 * math.sqrt(budget / far_rate), (total + budget) / 2)

    means, masses = _merge(sampled[~far], picked_weights[~far], n_cells)
    cells = np.concatenate([means, sampled[far]]), np.concatenate([masses, picked_weights[far]])
    return Summary(Problem(*cells, budget), Problem(sampled, picked_weights, budget))


def _rough_centers(problem: Problem, n_centers: int, rng: np.random.Generator) -> np.ndarray:
    size = max(_MIN_PILOT, _PILOT_PER_CENTER * n_centers)
    picks = rng.integers(len(problem.points), size=size)
    weights = problem.weights[picks]
    # A sample may hold more than its share of outliers, so it gets three deviations of slack.
    expected = size * problem.budget / problem.weights.sum()
    share = min(expected + 3 * math.sqrt(expected) + 1, (size + expected) / 2) / size
    pilot = Problem(problem.points[picks], weights, share * weights.sum())
    return seed_centers(pilot, n_centers, rng)


@kernel
def _step_through(
    weights: np.ndarray,
    distances: np.ndarray,
    floor: float,
    far_rate: float,
    by_weight: float,
    by_cost: float,
    luck: np.ndarray,
    picks: np.ndarray,
    odds: np.ndarray,
) -> int:
    """Pick one point at random from each run of points whose odds add up to 1.

    Far points form runs of their own, so that their total weight comes out right.
    """
    count, n_near, near_due, far_due = 0, 0, luck[0], luck[0]
    for i in range(len(weights)):
        if distances[i] > floor:
            chance = 1.0 if far_rate == 1 else min(1.0, weights[i] * far_rate)
            far_due -= chance
            if far_due >= 0:
                continue
            far_due += 1
        else:
            chance = min(1.0, weights[i] * (by_weight + by_cost * distances[i]))
            if chance < 1:
                near_due -= chance
                if near_due >= 0:
                    continue
                # An even stride would fall in step with rows that take turns among sources.
                near_due += 1 - luck[n_near % len(luck)] + luck[(n_near + 1) % len(luck)]
                n_near += 1
        picks[count], odds[count] = i, chance
        count += 1
    return count


def _merge(points: np.ndarray, weights: np.ndarray, n_cells: int) -> tuple[np.ndarray, np.ndarray]:
    """The means and masses of at most `n_cells` cells that share out the points."""
    means, masses = np.zeros((n_cells, points.shape[1])), np.zeros(n_cells)
    if not len(points):
        return points, weights
    count = _split_cells(points, weights, np.arange(len(points)), means, masses)
    return means[:count], masses[:count]


@kernel
def _split_cells(
    points: np.ndarray,
    weights: np.ndarray,
    order: np.ndarray,
    means: np.ndarray,
    masses: np.ndarray,
) -> int:
    """Keep halving the cell of greatest cost, at its mean on its widest axis. Count the cells."""
    starts, stops = np.empty(len(masses), np.int64), np.empty(len(masses), np.int64)
    axes, costs = np.empty(len(masses), np.int64), np.empty(len(masses))
    scatter = np.empty(points.shape[1])
    starts[0], stops[0] = 0, len(points)
    parent = 0
    for child in range(len(masses)):
        if child:
            for cell in range(child):
                if costs[cell] > costs[parent]:
                    parent = cell
            axis, middle = axes[parent], starts[parent]
            for at in range(starts[parent], stops[parent]):
                i = order[at]
                order[at], order[middle] = order[middle], i
                middle += points[i, axis] <= means[parent, axis]
            if middle == starts[parent] or middle == stops[parent]:
                return child
            starts[child], stops[child], stops[parent] = middle, stops[parent], middle
        for cell in (parent, child):
            origin, mass = order[starts[cell]], 0.0
            for j in range(len(scatter)):
                means[cell, j], scatter[j] = 0.0, 0.0
            for at in range(starts[cell], stops[cell]):
                i = order[at]
                mass += weights[i]
                for j in range(len(scatter)):
                    offset = points[i, j] - points[origin, j]
                    means[cell, j] += weights[i] * offset
                    scatter[j] += weights[i] * offset * offset
            masses[cell], costs[cell], axes[cell] = mass, 0.0, 0
            for j in range(len(scatter)):
                scatter[j] -= means[cell, j] * means[cell, j] / mass
                means[cell, j] = points[origin, j] + means[cell, j] / mass
                costs[cell] += scatter[j]
                if scatter[j] > scatter[axes[cell]]:
                    axes[cell] = j
    return len(masses)
