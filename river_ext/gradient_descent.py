"""Online gradient descent behind a filter (van Erven, Sachs, Koolen and Kotłowski, COLT 2021)."""

import dataclasses
import math
import sys
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from river_ext._options import number, whole_number

_MAX_DIM, _LARGEST = 10**8, sys.float_info.max
# From this many radii away, where a step began is lost in rounding; a longer one could overflow.
_LONGEST_STEP = 2.0**60


class _Filter(Protocol):
    def admit(self, size: float, /) -> bool: ...


@dataclasses.dataclass(eq=False)
class FilteredGradientDescent:
    """Projected gradient descent on a ball, which skips the rounds that its filter rejects.

    Each round, play `weights`, then give `step` the gradient of that round's convex loss at them.
    With `TopKFilter(k)`, up to k rounds may have gradients of any size, and the regret on the
    others grows as √T + k, or as ln T + k for strongly convex losses. It does not scale features,
    and has none of the guards of `RobustLinearRegression`.

    Args:
        dim: The number of weights.
        radius: The weights stay in the ball of this radius around the origin, where they start.
        filter: Judges each gradient's Euclidean norm. It is used as it is, not copied.
        strong_convexity: σ, if every loss is σ-strongly convex. The t-th passed gradient then has
            the step size 1/(σt). With 0 it has D/√(2Σ‖g‖²), for the diameter D and the passed
            gradients g.

    Example:
        Estimate a mean, with the loss ½‖w − x‖², from points of which one is absurd.

        >>> from river_ext import TopKFilter
        >>> points = np.random.default_rng(0).normal([3, -1], size=(2000, 2))
        >>> points[700] = 1e300
        >>> learner = FilteredGradientDescent(2, 10, TopKFilter(5), strong_convexity=1)
        >>> passed = [learner.step(learner.weights - point) for point in points]
        >>> passed[700], learner.average.round(1)
        (False, array([ 2.9, -1. ]))
    """

    dim: int
    radius: float
    filter: _Filter
    strong_convexity: float = 0.0

    def __post_init__(self) -> None:
        if isinstance(self.filter, type) or not hasattr(self.filter, "admit"):
            raise TypeError(f"filter must be a filter, such as TopKFilter(10), not {self.filter!r}")
        self.dim = whole_number("dim", self.dim, 1, _MAX_DIM)
        self.radius = number("radius", self.radius, 1e-300, 1e100)
        self.strong_convexity = number("strong_convexity", self.strong_convexity, 0, _LARGEST)
        self._weights = np.zeros(self.dim)
        self._played = np.zeros(self.dim)  # the sum of the weights of every round
        self._n_rounds = 0
        self._n_passed = 0
        self._total_size = 0.0  # √Σ‖g‖², as the squares could overflow

    @property
    def weights(self) -> np.ndarray:
        """The point to play in the next round."""
        return self._weights.copy()

    @property
    def average(self) -> np.ndarray:
        """The mean of the points played, in filtered rounds too: the estimate for i.i.d. losses."""
        return self._played / max(self._n_rounds, 1)

    def step(self, gradient: ArrayLike) -> bool:
        """End a round, and say whether its gradient passed. One that is not finite never does."""
        gradient = np.asarray(gradient, float)
        if gradient.shape != (self.dim,):
            raise ValueError(f"the gradient must have shape ({self.dim},), not {gradient.shape}")
        size = _norm(gradient)
        passed = bool(self.filter.admit(size)) and math.isfinite(size)
        self._played += self._weights
        self._n_rounds += 1
        if passed:
            self._n_passed += 1
            if size > 0:
                self._descend(gradient / size, size)
        return passed

    def _descend(self, direction: np.ndarray, size: float) -> None:
        if self.strong_convexity:
            length = size / (self.strong_convexity * self._n_passed)
        else:
            self._total_size = min(math.hypot(self._total_size, size), _LARGEST)
            diameter = 2 * self.radius
            length = diameter / math.sqrt(2) * (size / self._total_size)
        moved = self._weights - min(length, _LONGEST_STEP * self.radius) * direction
        self._weights = moved / max(_norm(moved) / self.radius, 1)


def _norm(vector: np.ndarray) -> float:
    """The Euclidean norm. numpy's squares the entries, so it overflows from 1e154."""
    return math.hypot(*vector.tolist())
