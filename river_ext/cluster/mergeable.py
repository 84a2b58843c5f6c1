"""Summaries of points that are spread over many workers.

Chance comes from each point's own hash, so a merged summary does not depend on how the points were
shared out, nor on their order.
"""

import dataclasses
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .distances import nearest
from .fitting import Fit, Model, Options, fit, outlier_budget

# Strata are octaves of squared distance, from this far below a model's limit to this far above.
_OCTAVES_BELOW, _OCTAVES_ABOVE = 8, 40
# A histogram's bins keep 12 bits of a squared distance's mantissa.
_DROPPED_BITS = 40


def fingerprints(points: np.ndarray, salts: np.ndarray) -> np.ndarray:
    """A 64-bit hash of each point together with its integer salt."""
    hashes = salts.astype(np.uint64)
    for bits in (np.uint64(0x9E3779B97F4A7C15), *points.view(np.uint64).T):
        hashes += bits
        for odd in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
            hashes ^= hashes >> 31
            hashes *= odd
    return hashes ^ hashes >> 31


class Sample(NamedTuple):
    """The points of lowest hash, overall and in each stratum, and each stratum's exact size.

    A stratum is the points at about one distance from one rough center. A rare one, such as a few
    outliers or a small far cluster, is kept whole, where a uniform sample would miss it.
    """

    points: np.ndarray
    hashes: np.ndarray
    strata: np.ndarray
    copies: np.ndarray
    all_strata: np.ndarray
    totals: np.ndarray

    @classmethod
    def of(cls, points: np.ndarray, salts: np.ndarray, rough: Model | None) -> "Sample":
        """All of these points. With no rough model they form one stratum."""
        strata = np.zeros(len(points), np.int64)
        if rough is not None:
            labels, distances = nearest(rough.scaled(points), rough.scaled(rough.centers))
            octaves = np.frexp(distances + 1e-300)[1] - math.frexp(rough.limit**2)[1]
            strata += octaves.clip(-_OCTAVES_BELOW, _OCTAVES_ABOVE) * len(rough.centers) + labels
        ones = np.ones(len(points))
        return cls(points, fingerprints(points, salts), strata, ones, *_add_up(strata, ones))

    @classmethod
    def merge(cls, samples: Sequence["Sample"], size: int) -> "Sample":
        """At most `size` points, or one for each stratum if those are more."""
        points, hashes, strata, copies, *totals = map(np.concatenate, zip(*samples, strict=True))
        _, first, same = np.unique(hashes, return_index=True, return_inverse=True)
        copies = np.bincount(same, copies)
        kept = _lowest(strata[first], size)
        first = first[kept]
        return cls(points[first], hashes[first], strata[first], copies[kept], *_add_up(*totals))

    def weights(self) -> np.ndarray:
        """How many points each stands for."""
        stratum = np.searchsorted(self.all_strata, self.strata)
        return self.copies * (self.totals / np.bincount(stratum, self.copies))[stratum]

    def fit(self, options: Options) -> Fit:
        """Cluster the points that this sample stands for."""
        weights, total = self.weights(), float(self.totals.sum())
        if options.n_outliers != "auto":
            budget = outlier_budget(options.n_outliers, total)
            if 0 < budget < total:
                # By chance the outliers may weigh more than they are. One left in would cost more
                # than many sane points left out, so the budget gets three deviations of slack.
                order = np.argsort(-self.strata, kind="stable")
                far = order[: np.searchsorted(weights[order].cumsum(), budget) + 1]
                slack = 3 * math.sqrt(max(weights[far] @ (weights[far] - self.copies[far]), 0))
                budget = min(budget + slack, (budget + total) // 2)
            options = dataclasses.replace(options, n_outliers=int(budget))
        return fit(options, self.points, weights)


class Histogram(NamedTuple):
    """How many points lie at each distance from their centers, to within 0.013%."""

    bins: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, points: np.ndarray, model: Model) -> "Histogram":
        _, distances = nearest(model.scaled(points), model.scaled(model.centers))
        return cls(*_add_up(distances.view(np.int64) >> _DROPPED_BITS, np.ones(len(points))))

    @classmethod
    def merge(cls, histograms: Sequence["Histogram"]) -> "Histogram":
        return cls(*_add_up(*map(np.concatenate, zip(*histograms, strict=True))))

    def limit(self, n_outliers: float) -> float:
        """The least distance, at the end of a bin, that at most `n_outliers` points exceed."""
        total = float(self.counts.sum())
        budget = outlier_budget(n_outliers, total)
        last_kept = self.bins[np.searchsorted(self.counts.cumsum(), total - budget)]
        return math.sqrt((last_kept + 1 << _DROPPED_BITS).view(np.float64))


def _add_up(names: np.ndarray, amounts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    distinct, which = np.unique(names, return_inverse=True)
    return distinct, np.bincount(which, amounts)


def _lowest(strata: np.ndarray, size: int) -> np.ndarray:
    """Mark the first half of `size` points, and an equal quota of the first in each stratum.

    A quota only falls as points are added, so no merge needs a point that an earlier one dropped.
    """
    order = np.argsort(strata, kind="stable")
    ranks = np.empty(len(strata), np.int64)
    ranks[order] = np.arange(len(strata)) - np.searchsorted(strata[order], strata[order])
    if not strata.any():
        return ranks < size
    quota = max(1, int(np.searchsorted(np.bincount(ranks).cumsum(), size // 2, side="right")))
    return (ranks < quota) | (np.arange(len(strata)) < size // 2)
