"""Scoring points by their window and by their key's past. Any worker can do it, for any points."""

from typing import Any, NamedTuple

import numpy as np

from .alarm import Balls
from .inputs import LARGEST, scaled
from .modes import closest

# A mode ends this many of its widths past its ordinary points, which lie √features from its center.
_MARGIN = 4.0


def reach(n_features: int) -> float:
    """How many of its widths from its center a mode ends."""
    return n_features**0.5 + _MARGIN


class Usual(NamedTuple):
    """A key's modes: their centers, their spreads, and those widened by how far modes move."""

    centers: np.ndarray
    spreads: np.ndarray
    widths: np.ndarray

    def compare(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each point's nearest center, and its offset from that in widths."""
        labels, _ = closest(points, self.centers, self.widths)
        return self.centers[labels], scaled(points - self.centers[labels], self.widths[labels])

    def covers(self, points: np.ndarray, times: float = 1) -> np.ndarray:
        """Mark the points that are inside a mode, were it so many `times` as wide."""
        return closest(points, self.centers, self.widths)[1] <= times * reach(points.shape[1])


class Judge(NamedTuple):
    """A window's own alarm, in units of `scales`; with a past, what is usual and what is new.

    Attributes:
        held: For each feature, a value that the window repeats for unusually long, or NaN.
    """

    scales: np.ndarray | None
    balls: Balls
    usual: Usual | None = None
    newcomers: Usual | None = None
    held: Any = np.nan

    def alone(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each point's ball and its score, by the window alone."""
        return self.balls.locate(scaled(points, self.scales))

    def in_new_cluster(self, points: np.ndarray) -> np.ndarray:
        return self.newcomers.covers(points) if self.newcomers else np.zeros(len(points), bool)

    def scores(self, points: np.ndarray, alone: np.ndarray | None = None) -> np.ndarray:
        """Above 1 is far from every mode of the past, or odd in its window and inside no mode."""
        scores = self.alone(points)[1] if alone is None else alone.copy()
        if self.usual is None:
            return scores
        (centers, spreads, widths), end = self.usual, reach(points.shape[1])
        odd = np.flatnonzero(scores > 1)
        scores[odd] = np.minimum(scores[odd], closest(points[odd], centers, spreads)[1] / end)
        # Drift does not excuse a held value.
        gaps = scaled(np.abs(centers - self.held), spreads).min(axis=0) / reach(1)
        for feature in np.flatnonzero(gaps > 1):
            stuck = points[:, feature] == self.held[feature]
            scores[stuck] = np.maximum(scores[stuck], gaps[feature])
        return np.maximum(scores, closest(points, centers, widths)[1] / end).clip(max=LARGEST)
