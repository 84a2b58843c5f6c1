"""Groups of points, each kept as a center and a spread in every feature."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from river_ext._jit import kernel

from .distances import TILE, load_tile

# Modes are merged if they differ by less than this: by about 0.8 of their spread.
_ALIKE = 0.3
GROUP = 8  # Fewer points are no group.
_GAP = 2.0  # Points are two groups if a gap is this many times as wide as one of them.


class Modes(NamedTuple):
    """A row for each mode, in the user's units.

    Weights are in windows: a mode that fills one weighs 1. `seen` numbers the last that had it.
    """

    centers: np.ndarray
    spreads: np.ndarray
    weights: np.ndarray
    seen: np.ndarray

    @classmethod
    def of(cls, groups: Sequence[np.ndarray], n_features: int, unit: float, now: int) -> "Modes":
        """Measure groups of points that each weigh `unit`."""
        centers, spreads = np.empty((2, len(groups), n_features))
        for at, group in enumerate(groups):
            offsets = group - group[0]  # A constant feature then has a spread of exactly 0.
            centers[at], spreads[at] = group[0] + offsets.mean(axis=0), offsets.std(axis=0)
        weights = unit * np.array([len(group) for group in groups])
        return cls(centers, spreads, weights, np.full(len(groups), now))

    def select(self, which: np.ndarray) -> "Modes":
        return Modes(*(field[which] for field in self))

    def plus(self, other: "Modes") -> "Modes":
        return Modes(*map(np.concatenate, zip(self, other, strict=True)))

    def overall_spread(self) -> np.ndarray:
        """The standard deviation of all their points together."""
        shares, offsets = self.weights / self.weights.sum(), self.centers - self.centers[0]
        return np.sqrt(shares @ (self.spreads**2 + (offsets - shares @ offsets) ** 2))

    def inner_spread(self) -> np.ndarray:
        """The standard deviation of their points about their own centers."""
        return np.sqrt(self.weights / self.weights.sum() @ self.spreads**2)

    def merged(self, floor: np.ndarray, most: int) -> "Modes":
        """Merge the closest pairs, until no two are alike and at most `most` are left."""
        modes = Modes(*(field.copy() for field in self))
        return modes.select(_merge(*modes, floor, most))


def split_at_gaps(points: np.ndarray, least: float) -> Iterator[np.ndarray]:
    """The places of each part with so many points. The space between two clusters is in neither."""
    waiting = [np.arange(len(points))]
    while waiting:
        if len(part := waiting.pop()) < least:
            continue
        values, n_below = np.sort(points[part], axis=0), np.arange(1, len(part))[:, None]
        gaps, enough = np.diff(values, axis=0), min(GROUP, len(part) / 2)
        below = _stand_out(gaps, values[:-1] - values[0], n_below >= enough)
        above = _stand_out(gaps, values[-1] - values[1:], n_below[::-1] >= enough)
        # Among several small clusters no side is narrow, but all the narrower gaps together are.
        rising = np.sort(gaps, axis=0)
        wide = _stand_out(rising, rising.cumsum(0) - rising, (rising > 0).cumsum(0) > enough)
        among = gaps >= rising.min(axis=0, where=wide, initial=np.inf)
        cuts, features = np.nonzero(below | above | among)
        if len(cuts):
            even = np.abs(2 * cuts - len(part)).argmin()
            low = points[part, features[even]] <= values[cuts[even], features[even]]
            waiting += [part[low], part[~low]]
        else:
            yield part


def _stand_out(gaps: np.ndarray, widths: np.ndarray, enough: np.ndarray) -> np.ndarray:
    """A few points have no width to go by, and those of one value may be mere rounding."""
    return enough & (widths > 0) & (gaps > _GAP * widths)


@kernel
def closest(
    points: np.ndarray, centers: np.ndarray, widths: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each point's nearest center and its distance, both in that center's own widths."""
    labels, best = np.zeros(len(points), np.int64), np.full(len(points), 1e300)
    tile, sums = np.empty((points.shape[1], TILE)), np.empty(TILE)
    for start in range(0, len(points), TILE):
        count = load_tile(points, start, tile)
        label, least = labels[start : start + count], best[start : start + count]
        for c in range(len(centers)):
            for i in range(count):
                sums[i] = 0.0
            for j in range(points.shape[1]):
                center, inverse = centers[c, j], 1 / widths[c, j]
                for i in range(count):
                    offset = (tile[j, i] - center) * inverse
                    sums[i] += offset * offset
            for i in range(count):
                label[i] = max(label[i], c * (sums[i] < least[i]))
                least[i] = min(least[i], sums[i])
    for i in range(len(best)):
        best[i] = np.sqrt(best[i])
    return labels, best


@kernel
def _unlikeness(
    centers: np.ndarray, spreads: np.ndarray, floor: np.ndarray, a: int, b: int
) -> float:
    """How two modes differ in place and in width, much as the Bhattacharyya distance has it."""
    total = 0.0
    for j in range(len(floor)):
        first, second = max(spreads[a, j], floor[j]), max(spreads[b, j], floor[j])
        shift = (centers[a, j] - centers[b, j]) / np.sqrt(first * first + second * second)
        total += shift * shift + np.log((first / second + second / first) / 2)
    return total


@kernel
def _merge(
    centers: np.ndarray,
    spreads: np.ndarray,
    weights: np.ndarray,
    seen: np.ndarray,
    floor: np.ndarray,
    most: int,
) -> np.ndarray:
    """Merge in place, and mark the modes that are left."""
    count = len(centers)
    left, table = np.ones(count, np.bool_), np.full((count, count), np.inf)
    for a in range(count):
        for b in range(a):
            table[b, a] = _unlikeness(centers, spreads, floor, a, b)
    for remaining in range(count, 1, -1):
        a, b = divmod(int(table.argmin()), count)
        if table[a, b] > _ALIKE and remaining <= most:
            break
        share = weights[b] / (weights[a] + weights[b])
        for j in range(len(floor)):
            shift = centers[b, j] - centers[a, j]
            within = (1 - share) * spreads[a, j] ** 2 + share * spreads[b, j] ** 2
            spreads[a, j] = np.sqrt(within + share * (1 - share) * shift * shift)
            centers[a, j] += share * shift
        weights[a] += weights[b]
        seen[a], left[b] = max(seen[a], seen[b]), False
        for other in range(count):
            table[b, other] = table[other, b] = np.inf
            if left[other] and other != a:
                table[min(a, other), max(a, other)] = _unlikeness(centers, spreads, floor, a, other)
    return left
