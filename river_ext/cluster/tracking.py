"""Ids that follow clusters from one fit to the next."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

# A cluster is the same one if it has moved by at most this many times its two radii together.
_REACH = 2.0


class Extents(NamedTuple):
    """Each cluster's size, and its sum of squared offsets in each feature, in the user's units."""

    sizes: np.ndarray
    offsets: np.ndarray

    @classmethod
    def of(
        cls,
        points: np.ndarray,
        labels: np.ndarray,
        centers: np.ndarray,
        weights: np.ndarray,
    ) -> "Extents":
        """Measure the clusters. An outlier should have no weight."""
        sums = [
            np.bincount(labels, weights * (values - center[labels]) ** 2, len(centers))
            for values, center in zip(points.T, centers.T, strict=True)
        ]
        return cls(np.bincount(labels, weights, len(centers)), np.column_stack(sums))

    def spreads(self) -> np.ndarray:
        """Each cluster's root mean square offset in each feature."""
        return np.sqrt(self.offsets / np.maximum(self.sizes, 1)[:, None])


class Tracks(NamedTuple):
    """The clusters of one fit, in the user's units, since the scales change from fit to fit."""

    ids: np.ndarray
    centers: np.ndarray
    spreads: np.ndarray


def follow(
    earlier: Sequence[Tracks],
    centers: np.ndarray,
    spreads: np.ndarray,
    scales: np.ndarray | None,
    next_id: int,
) -> Tracks:
    """Give each center the id of the cluster that it continues, or a new one from `next_id` on.

    Each of the `earlier` fits is asked in turn, about the centers that have no id yet.
    """
    ids, units = np.full(len(centers), -1), 1.0 if scales is None else scales
    for last in earlier:
        new, old = np.flatnonzero(ids < 0), np.flatnonzero(~np.isin(last.ids, ids))
        if not len(new) or last.centers.shape[1] != centers.shape[1]:
            continue
        moves = cdist(centers[new] / units, last.centers[old] / units)
        radii = [np.linalg.norm(s / units, axis=1) for s in (spreads[new], last.spreads[old])]
        within = moves <= _REACH * np.add.outer(*radii)
        # A pair out of reach costs more than any within it, however far, so it displaces none.
        costs = np.where(within, moves, 2 * moves[within].max(initial=0) + 1e-300)
        rows, columns = linear_sum_assignment(costs)
        ids[new[rows]] = np.where(within[rows, columns], last.ids[old[columns]], -1)
    fresh = np.flatnonzero(ids < 0)
    ids[fresh[np.lexsort(centers[fresh].T[::-1])]] = next_id + np.arange(len(fresh))
    return Tracks(ids, centers, spreads)
