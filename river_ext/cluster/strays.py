"""Finding groups among the latest flagged points: places that may become usual."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .distances import distance_table
from .inputs import scaled
from .judge import reach
from .modes import GROUP, Modes, closest, split_at_gaps

_KEPT = 128  # Of one window's flagged points, and of all the earlier ones.
_GROWTH_STEPS, _GROWTH_MARGIN = 12, 3.0
_SHORT_RUN = 2  # Rows that each follow a flagged one.
# A group is a state of the key, and not noise, if this share of its rows came in runs;
_IN_RUNS = 0.75
# or if it surely has this share of all rows, and lies this many of its spreads from the usual.
_LEAST_SHARE, _SURELY, _APART = 0.005, 3.0, 3.0


class Sighting(NamedTuple):
    """A group as one mode, the first of its windows, their number, and its share of their rows."""

    mode: Modes
    since: int
    n_windows: int
    share: float
    in_runs: bool


class Strays(NamedTuple):
    """Flagged points, with the share of its window that each stands for, and that window's number.

    `in_run` marks those whose previous row was flagged too.
    """

    points: np.ndarray
    shares: np.ndarray
    windows: np.ndarray
    in_run: np.ndarray

    @classmethod
    def of(cls, points: np.ndarray, flagged: np.ndarray, now: int) -> "Strays":
        """A sample of a window's flagged points. All its points are given, in time order."""
        found = np.flatnonzero(flagged)
        # Every nth point might be of one cluster only, as when sensors take turns.
        kept = np.sort(np.random.default_rng(0).permutation(found)[:_KEPT])
        shares = np.full(len(kept), len(found) / len(points) / max(len(kept), 1))
        return cls(points[kept], shares, np.full(len(kept), now), (kept > 0) & flagged[kept - 1])

    def select(self, which: np.ndarray | slice) -> "Strays":
        return Strays(*(field[which] for field in self))

    def plus(self, other: "Strays") -> "Strays":
        return Strays(*map(np.concatenate, zip(self, other, strict=True)))

    def sift(
        self, usual: Modes, known: Modes, floor: np.ndarray, now: int
    ) -> tuple[list[Sighting], "Strays"]:
        """The groups that reach into this window, and the points to keep for the next.

        It takes only a short run of rows to see a `known` group again.
        """
        sightings, left = [], np.ones(len(self.points), bool)
        for group in _groups(self.points, floor) if now in self.windows[-1:] else ():
            if self.select(group)._as_sighting(usual, floor, now):  # Most are noise.
                for part in split_at_gaps(self.points[group], GROUP):
                    if sighting := self.select(group[part])._as_sighting(usual, floor, now):
                        sightings.append(sighting)
                        left[group[part]] = False
        if len(known.seen):
            labels, gaps = closest(self.points, known.centers, np.maximum(known.spreads, floor))
            back = left & (self.windows == now) & (gaps <= reach(len(floor)))
            for at in np.flatnonzero(np.bincount(labels[back & self.in_run]) >= _SHORT_RUN):
                members = back & (labels == at)
                mode = known.select(np.array([at]))._replace(seen=np.array([now]))
                sightings.append(Sighting(mode, now, 1, self.shares[members].sum(), True))
                left[members] = False
        return sightings, self.select(np.flatnonzero(left)[-_KEPT:])

    def _as_sighting(self, usual: Modes, floor: np.ndarray, now: int) -> Sighting | None:
        if self.windows[-1] < now:
            return None
        # A few old glitches in the same place say nothing about when the group began.
        since = int(self.windows[len(self.windows) // 4])
        recent = self.select(self.windows >= since)
        share = float(recent.shares.sum()) / (now - since + 1)
        mode = Modes.of([self.points], self.points.shape[1], self.shares.mean(), now)
        gap = closest(usual.centers, mode.centers, np.maximum(mode.spreads, floor))[1].min()
        # By the median, since one glitch in a tiny window is a large share of that window.
        steady = min(share, np.median(recent.shares) * len(recent.shares) / (now - since + 1))
        common = steady * (1 - _SURELY / len(recent.points) ** 0.5) >= _LEAST_SHARE
        in_runs = bool(self.in_run.mean() >= _IN_RUNS)
        if in_runs or (common and gap > _APART):
            return Sighting(mode, since, len(np.unique(recent.windows)), share, in_runs)
        return None


def _groups(points: np.ndarray, floor: np.ndarray) -> Iterator[np.ndarray]:
    """Grow a group from the densest few points, take it away, and repeat."""
    points = scaled(points, floor)
    table, left = distance_table(points, points), np.arange(len(points))
    end = points.shape[1] ** 0.5 + _GROWTH_MARGIN
    while len(left) >= GROUP:
        rest, gaps = points[left], table[np.ix_(left, left)]
        radii = np.partition(gaps, GROUP - 1, axis=1)[:, GROUP - 1]
        members = core = gaps[radii.argmin()] <= radii.min()
        for _ in range(_GROWTH_STEPS):
            mode, count = Modes.of([rest[members]], rest.shape[1], 1.0, 0), members.sum()
            members = core | (closest(rest, mode.centers, np.maximum(mode.spreads, 1))[1] <= end)
            if members.sum() == count:
                break
        yield left[members]
        left = left[~members]
