"""The top-k filter of van Erven, Sachs, Koolen and Kotłowski (COLT 2021)."""

import math
from collections.abc import Iterator
from typing import Any, Self

from river import base

from river_ext._options import number, whole_number
from river_ext.filters.heaps import NO_WINDOW, new_heaps, play_round

MAX_K = 10_000_000
MAX_ROUNDS = 10**18


class TopKFilter(base.Base):
    """Refuse a size that is more than twice the (k+1)-th largest so far, itself included.

    If at most k sizes are outliers, nothing above twice the largest inlier passes. The first k
    sizes above zero are always refused.

    Args:
        k: How many outliers to allow for: in all, or in any `window` rounds.
        window: Forget sizes older than this many rounds, in O(k) memory. Each round is then judged
            by a filter that started between `window / 2` and `window` rounds ago, so `window`
            should be well above 2k.

    Example:
        >>> top_k = TopKFilter(k=1)
        >>> [top_k.admit(size) for size in (1.0, 1.2, 500.0, 0.9)]
        [False, True, False, True]
        >>> top_k.threshold
        2.4
    """

    def __init__(self, k: int, window: int | None = None) -> None:
        self.k = whole_number("k", k, 0, MAX_K)
        if window is not None:
            window = whole_number("window", window, max(2, self.k + 1), MAX_ROUNDS)
        self.window = window
        self._heaps = new_heaps(self.k, window or NO_WINDOW)
        self._rounds = 0
        self._threshold = 0.0

    @classmethod
    def for_contamination(cls, epsilon: float, horizon: int, delta: float = 0.05) -> Self:
        """A filter for `horizon` rounds, each an outlier with probability `epsilon`.

        Its k is at least the number of outliers, with probability 1 − `delta` or more.
        """
        epsilon = number("epsilon", epsilon, 0, 0.5)
        horizon = whole_number("horizon", horizon, 1, MAX_ROUNDS)
        confidence = math.log(2 / number("delta", delta, 1e-300, 1))
        chance = math.sqrt(2 * horizon * epsilon * (1 - epsilon) * confidence)
        return cls(math.ceil(epsilon * horizon + chance + (1 - epsilon) * confidence / 3))

    @property
    def threshold(self) -> float:
        """The limit that the latest size was held to."""
        return self._threshold

    def admit(self, size: float) -> bool:
        """Record a size and say whether it passes. NaN and infinity are refused, unrecorded."""
        size = float(size)
        if size < 0:
            raise ValueError(f"a size cannot be negative, and this one is {size}")
        if not math.isfinite(size):
            return False
        self._threshold = play_round(self._heaps, self.window or NO_WINDOW, self._rounds, size)
        self._rounds += 1
        return size <= self._threshold

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        yield {"k": 5}
