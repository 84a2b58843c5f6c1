"""The quantile filter of van Erven, Sachs, Koolen and Kotłowski (COLT 2021)."""

import math
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
from river import base

from river_ext._options import number, whole_number
from river_ext.filters.top_k import MAX_ROUNDS

MAX_STEPS = 2048


class GradientQuantileFilter(base.Base):
    """Refuse a size above a lower confidence bound on the p-quantile of the earlier sizes.

    Over `horizon` independent, identically distributed sizes, nothing above the true p-quantile
    passes, except with probability 1/`horizon`. So a share of 1 − p is refused even on clean data,
    and so are the first few dozen sizes.

    Memory stays under 34 kB. The decisions are exact up to 2,048 distinct sizes. Beyond that,
    sizes are recorded rounded up, to as many binary digits as fit.

    Args:
        p: The quantile, between 0 and 1.
        horizon: The number of rounds that the confidence is set for. Past it, the number of rounds
            so far takes its place.

    Example:
        >>> quantile = GradientQuantileFilter(0.9)
        >>> passed = [quantile.admit(size) for size in np.random.default_rng(0).random(5000)]
        >>> round(quantile.threshold, 2), quantile.admit(0.5), quantile.admit(0.95)
        (0.87, True, False)
    """

    def __init__(self, p: float, *, horizon: int = 1000) -> None:
        self.p = number("p", p, 0, 1)
        if self.p in (0, 1):
            raise ValueError(f"p must be above 0 and below 1, not {p}")
        self.horizon = whole_number("horizon", horizon, 2, MAX_ROUNDS)
        # The empirical distribution, as a staircase: `_ranks[i]` sizes are at most `_steps[i]`.
        self._steps = np.empty(0)
        self._ranks = np.empty(0, np.int64)
        self._dropped_bits = 0

    @property
    def threshold(self) -> float:
        """The limit that the next size will be held to."""
        if not len(self._ranks):
            return 0.0
        p, t = self.p, int(self._ranks[-1])
        confidence = 2 * math.log(max(self.horizon, t))  # ln(1/δ), for δ = T⁻²
        level = p - (math.sqrt(2 * p * (1 - p) * confidence / t) + confidence / (3 * t))
        if level <= 0:
            return 0.0
        return float(self._steps[self._ranks.searchsorted(math.ceil(level * t))])

    def admit(self, size: float) -> bool:
        """Record a size and say whether it passes. NaN and infinity are refused, unrecorded."""
        size = float(size)
        if size < 0:
            raise ValueError(f"a size cannot be negative, and this one is {size}")
        if not math.isfinite(size):
            return False
        passes = size <= self.threshold
        self._record(abs(size))  # abs, since the bits of -0.0 are not those of a small number
        return passes

    def _record(self, size: float) -> None:
        step = self._rounded_up(np.array([size]))[0]
        place = self._steps.searchsorted(step)
        if place == len(self._steps) or self._steps[place] != step:
            self._steps = np.insert(self._steps, place, step)
            self._ranks = np.insert(self._ranks, place, self._ranks[place - 1] if place else 0)
        self._ranks[place:] += 1
        while len(self._steps) > MAX_STEPS:
            self._dropped_bits += 1
            steps = self._rounded_up(self._steps)
            last_of_equals = np.append(steps[1:] != steps[:-1], True)
            self._steps, self._ranks = steps[last_of_equals], self._ranks[last_of_equals]

    def _rounded_up(self, sizes: np.ndarray) -> np.ndarray:
        """Non-negative floats have the order of their bits, so those can be rounded instead."""
        dropped = np.uint64(2**self._dropped_bits - 1)
        rounded = ((sizes.view(np.uint64) + dropped) & ~dropped).view(float)
        return np.minimum(rounded, sys.float_info.max)

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        yield {"p": 0.9}
