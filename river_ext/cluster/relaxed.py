"""Relaxed local search (Zhang, Feng, Huang, Guo, Xu and Wang, 2021), as reconstructed.

A penalty λ stands in for the limit on outliers: Φ(S) = Σ min(d²(x, S), λ).
"""

import numpy as np

from .distances import distance_table, two_nearest
from .lloyd import Problem, Solution, evaluate, polish
from .seeding import seed_centers
from .summary import summarise
from .swaps import finish, swap_prices

_EPSILON = 0.01
# λ ≈ opt / z, and opt is unknown: these multiples of an estimate are all tried.
_PENALTY_FACTORS = 2.0 ** np.arange(-5, 5)
_MAX_EXTRA_CANDIDATES = 256
_MAX_POINTS = 50_000
_TOLERANCE = 1e-4


def relaxed_local_search(
    problem: Problem, n_centers: int, rng: np.random.Generator, init: np.ndarray | None = None
) -> Solution:
    """Search under each penalty, polish, and return the answer of the lowest trimmed cost."""
    part = problem
    if len(problem.points) > _MAX_POINTS:
        part = summarise(problem, n_centers, _MAX_POINTS // 2, n_centers, rng).sample
    untrimmed = part._replace(budget=0.0)
    n_candidates = n_centers + min(max(int(part.budget), n_centers), _MAX_EXTRA_CANDIDATES)
    # With more outliers than spare candidates, plain D² sampling would draw nothing else.
    drawn_from = part if part.budget > _MAX_EXTRA_CANDIDATES else untrimmed
    seeds = seed_centers(drawn_from, n_candidates, rng, trials=1)
    candidates = polish(drawn_from, seeds, 100 * _TOLERANCE).centers

    estimate = evaluate(part, seed_centers(part, n_centers, rng)).cost
    answers = []
    for factor in _PENALTY_FACTORS:
        penalty = factor * estimate / part.budget if part.budget else np.inf
        start = rng.permutation(candidates)[:n_centers] if init is None else init
        centers = _descend(part, start.copy(), candidates, penalty)
        answers.append(polish(part, centers, _TOLERANCE))
    best = min(answers, key=lambda answer: answer.cost)
    return finish(problem, best.centers, best.cut)


def _descend(
    problem: Problem, centers: np.ndarray, candidates: np.ndarray, penalty: float
) -> np.ndarray:
    """Swap a center for a candidate while that brings Φ below (1 − ε/k)·Φ."""
    points, weights, k = problem.points, problem.weights, len(centers)
    since_swap, turn = 0, 0
    while since_swap < len(candidates):
        if since_swap == 0:
            labels, first, second = two_nearest(points, centers)
            potential = np.minimum(first, penalty) @ weights
        turn = (turn + 1) % len(candidates)
        table = distance_table(points, candidates[turn : turn + 1])
        (prices,) = swap_prices(table, weights, labels, first, second, penalty, k)
        since_swap += 1
        if prices.min() < -_EPSILON / k * potential:
            centers[prices.argmin()], since_swap = candidates[turn], 0
    return centers
