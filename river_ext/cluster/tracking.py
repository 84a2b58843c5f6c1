"""Ids that follow clusters from one fit to the next."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

# A cluster is the same one if it has moved by at most this many times its two radii together.
_REACH = 2.0


class Tracks(NamedTuple):
    """The clusters of the last fit, and the first id that was never used.

    `spreads` holds each cluster's root mean square deviation in each feature, in the user's units,
    since the scales change from fit to fit.
    """

    ids: np.ndarray
    centers: np.ndarray
    spreads: np.ndarray
    next_id: int


def squared_offsets(points: np.ndarray, labels: np.ndarray, centers: np.ndarray) -> np.ndarray:
    """For each center and feature, the sum of its points' squared offsets."""
    sums = [
        np.bincount(labels, (values - center[labels]) ** 2, len(centers))
        for values, center in zip(points.T, centers.T, strict=True)
    ]
    return np.column_stack(sums)


def follow(
    last: Tracks | None, centers: np.ndarray, spreads: np.ndarray, scales: np.ndarray | None
) -> Tracks:
    """Give each center the id of the cluster that it continues, or a new one."""
    ids = np.full(len(centers), -1)
    if last is not None and last.centers.shape[1] == centers.shape[1]:
        units = 1.0 if scales is None else scales
        moves = cdist(centers / units, last.centers / units)
        radii, last_radii = (np.linalg.norm(s / units, axis=1) for s in (spreads, last.spreads))
        reaches = _REACH * np.add.outer(radii, last_radii)
        # A pair out of reach costs more than any within it, however far, so it displaces none.
        within = moves <= reaches
        costs = np.where(within, moves, 2 * moves[within].max(initial=0) + 1e-300)
        new, old = linear_sum_assignment(costs)
        ids[new] = np.where(within[new, old], last.ids[old], -1)
    fresh = np.flatnonzero(ids < 0)
    first_id = 0 if last is None else last.next_id
    ids[fresh[np.lexsort(centers[fresh].T[::-1])]] = first_id + np.arange(len(fresh))
    return Tracks(ids, centers, spreads, first_id + len(fresh))
