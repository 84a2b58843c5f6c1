"""What a key is usually like: a bounded summary of its earlier windows, and how it learns one more.

Points that were not flagged join the usual modes at once. A group of flagged ones is a candidate,
and may join them later, unless it is a stuck value.
"""

from typing import Any, NamedTuple

import numpy as np

from .candidates import LASTING, Candidates
from .judge import Usual, reach
from .modes import GROUP, Modes, closest, split_at_gaps
from .strays import Sighting, Strays

_MOST_MODES, _MOST_CANDIDATES = 64, 32
_FORGOTTEN = 2048  # Windows after which a mode that has not come back is dropped.
_WEIGHT_FADE, _DRIFT_FADE = 0.99, 0.9  # For each window.
# A past with fewer windows or rows than these knows little, and its modes are this much wider.
_YOUNG_WINDOWS, _YOUNG_ROWS, _YOUNG_WIDTH = 3, 32, 10.0
# Until the drift is known, modes that seem to stay put may move by so many of their spreads.
_FIRST_DRIFT = 3.0
# No width is under this share of a feature's spread, or, if it has never varied, of its size.
_FINEST, _FINEST_CONSTANT = 1e-4, 0.05
# The centers' scale is never under this share of a feature's spread, so a 0/1 flag does not rule.
_LEAST_SCALE = 0.1
# A feature that is constant in most modes is a setting, and may change by up to this factor.
_SETTING_CHANGE = 10.0
_FILLS = 0.9  # The share of a window that fills it.
_MIXED_RUNS = 3  # A group that has so many runs in a window comes among the usual rows.


class Verdicts(NamedTuple):
    """A window's points in time order, their times, each one's ball or -1, and the flags."""

    points: np.ndarray
    times: np.ndarray
    balls: np.ndarray
    flagged: np.ndarray


class Past(NamedTuple):
    """One key's past, of one window at least. It is never changed: `after` gives the next.

    Attributes:
        drift: For each feature, how far from the usual ones a window's modes have lately been.
        n_windows: How many windows it has learned. They are numbered from 1.
        holds: For each feature, the most sound rows in a row that have lately had one value.
    """

    modes: Modes
    candidates: Candidates
    strays: Strays
    drift: np.ndarray
    n_windows: int
    n_rows: int
    holds: Any = 0.0

    @classmethod
    def first(cls, window: Verdicts) -> "Past":
        """The past of a key's first window."""
        points, _, balls, flagged = window
        modes = _modes_of(points, balls, ~flagged, 1)
        if not len(modes.weights):
            modes = Modes.of([points[~flagged]], points.shape[1], 1 / len(points), 1)
        nobody = Candidates(modes.select(np.arange(0)), np.arange(0), np.arange(0))
        strays = Strays.of(points, flagged, 1)
        drift = np.zeros(points.shape[1])
        return cls(modes, nobody, strays, drift, 1, len(points))._settled(window)

    def facing(self, points: np.ndarray, times: np.ndarray) -> "Past | None":
        """As it judges these points: a candidate whose visit keeps its schedule is usual.

        None if it is a few rows that face many, since whole modes may be missing from it.
        """
        if self.n_rows < _YOUNG_ROWS <= len(points):
            return None
        waiting = self.candidates.modes
        punctual = np.zeros(len(waiting.seen), bool)
        may_return = (waiting.seen < self.n_windows) & (self.candidates.gap > 0)
        for at in np.flatnonzero(may_return).tolist():
            inside = self._widened(waiting.select(np.array([at]))).covers(points)
            if inside.any():
                inside &= ~self.usual().covers(points)
            punctual[at] = inside.any() and self.candidates.is_punctual(at, times[inside.argmax()])
        return self._admitting(punctual) if punctual.any() else self

    def held(self, points: np.ndarray) -> np.ndarray:
        """For each feature, the value that these points hold for unusually long, or NaN.

        A drift passes through the values beside it, so one with such neighbours does not count.
        """
        values, lengths = _longest_runs(points)
        beside = np.abs(points - values) <= reach(1) * self.modes.inner_spread()
        alone = ~(beside & (points != values)).any(axis=0)
        long = lengths >= np.maximum(GROUP, 2 * self.holds)
        return np.where(alone & long & (not self.is_young), values, np.nan)

    def after(self, window: Verdicts) -> "Past":
        """The past that also holds this window."""
        (points, _, balls, flagged), now = window, self.n_windows + 1
        centers, spreads, _ = self.usual()
        labels, pardoned = balls.copy(), np.flatnonzero((balls < 0) & ~flagged)
        labels[pardoned] = -1 - closest(points[pardoned], centers, spreads)[0]
        new, drift = _modes_of(points, labels, ~flagged, now), self.drift
        if len(new.weights) and not self.is_young:
            nearest, _ = closest(new.centers, centers, np.hypot(spreads, self._leeway()))
            shift = np.abs(new.centers - centers[nearest]).max(axis=0)
            drift = np.maximum(_DRIFT_FADE * drift, shift)
        modes = self.modes._replace(weights=_WEIGHT_FADE * self.modes.weights).plus(new)
        strays = self.strays.plus(Strays.of(points, flagged, now))
        n_rows = self.n_rows + len(points)
        return Past(modes, self.candidates, strays, drift, now, n_rows, self.holds)._settled(window)

    @property
    def is_young(self) -> bool:
        return self.n_windows < _YOUNG_WINDOWS or self.n_rows < _YOUNG_ROWS

    def usual(self) -> Usual:
        """What the next window is judged by. That includes a candidate that most windows had."""
        modes = self.modes.plus(self.candidates.modes.select(self._common()))
        spreads = np.hypot(modes.spreads, self._floor())
        widths = np.hypot(spreads, self._leeway()) * (_YOUNG_WIDTH if self.is_young else 1)
        return Usual(modes.centers, spreads, widths)

    def newcomers(self, before: "Past") -> Usual | None:
        """The new clusters that are not yet usual, or were not `before` the latest window."""
        if not (np.any(self.candidates.mixed) or np.any(before.candidates.mixed)):
            return None
        both = self.candidates.plus(before.candidates)
        return self._widened(both.modes.select(both.mixed))

    def scales(self) -> np.ndarray:
        """Each feature's unit: its spread within a mode, so that modes stand apart."""
        least = np.maximum(_LEAST_SCALE * self.modes.overall_spread(), self._floor())
        return np.maximum(self.modes.inner_spread(), least)

    def margins(self) -> np.ndarray:
        """How far a cluster's center may move in each feature, beyond its own spread."""
        return np.hypot(self.modes.inner_spread(), self.drift) + self._floor()

    def stuck(self, modes: Modes) -> np.ndarray:
        """For each of these modes and each feature: is it one exact value, far from the usual?"""
        usual, stuck = self.modes, modes.spreads == 0
        if not stuck.any():
            return stuck
        ends = reach(1) * np.hypot(usual.spreads, self._leeway() + self._floor())
        varies = usual.spreads > 0
        is_setting = usual.weights @ varies <= usual.weights.sum() / 2
        for at, feature in np.argwhere(stuck):
            value, known = modes.centers[at, feature], usual.centers[:, feature]
            if is_setting[feature]:
                stuck[at, feature] = abs(value) > _SETTING_CHANGE * max(np.abs(known).max(), 1)
            else:
                far = np.abs(known - value) > ends[:, feature]
                stuck[at, feature] = far[varies[:, feature]].all()
        return stuck

    def _common(self) -> np.ndarray:
        return 2 * self.candidates.n_windows > self.n_windows

    def _leeway(self) -> np.ndarray:
        """The drift. Until that is known, modes may move as far as the points are spread.

        But if the latest windows still had them all, that spread is how far apart they stay.
        """
        modes, prior = self.modes, self.modes.overall_spread()
        lately = min(self.n_windows // 3, _YOUNG_WINDOWS)  # A small window may lack one by chance.
        latest = self._widened(modes.select(modes.seen >= modes.seen.max() - lately))
        if not self.is_young and latest.covers(modes.centers).all():
            prior = np.minimum(prior, _FIRST_DRIFT * modes.inner_spread())
        return np.maximum(self.drift, _DRIFT_FADE ** (self.n_windows - 1) * prior)

    def _narrowest(self) -> np.ndarray:
        """Without this, a rounded feature would give a group for each of its values."""
        return np.maximum(self.modes.inner_spread() / 2, self._floor())

    def _widened(self, groups: Modes) -> Usual:
        spreads = np.maximum(groups.spreads, self._narrowest())
        return Usual(groups.centers, spreads, spreads)

    def _floor(self) -> np.ndarray:
        spread, size = self.modes.overall_spread(), np.abs(self.modes.centers[0])
        finest = np.maximum(_FINEST * spread, 1e-100)
        return np.where(spread > 0, finest, _FINEST_CONSTANT * np.maximum(size, 1))

    def _settled(self, window: Verdicts) -> "Past":
        """Count the groups of flagged points, let in those that are due, and merge to size."""
        floor = self._floor()
        sightings, strays = self.strays.sift(
            self.modes, self.candidates.modes, self._narrowest(), self.n_windows
        )
        past = self._followed(sightings, window)
        due = past.candidates.are_due(self.n_windows)
        past = past._admitting(due if self.is_young else due | past._common())
        modes = past.modes
        # A sentinel in a key's first windows is known for one only when other values have come.
        kept = ~(self.stuck(modes) & (modes.centers != 0)).any(axis=1)
        kept &= modes.seen > modes.seen.max() - _FORGOTTEN
        modes = (modes.select(kept) if kept.any() else modes).merged(floor, _MOST_MODES)
        _, holds = _longest_runs(window.points[~window.flagged])
        holds = np.maximum(_DRIFT_FADE * self.holds, holds)
        return past._replace(modes=modes, strays=strays, holds=holds)

    def _admitting(self, due: np.ndarray) -> "Past":
        waiting = self.candidates.select(np.flatnonzero(~due)[-_MOST_CANDIDATES:])
        modes = self.modes.plus(self.candidates.modes.select(due))
        return self._replace(modes=modes, candidates=waiting)

    def _followed(self, sightings: list[Sighting], window: Verdicts) -> "Past":
        """With each candidate replaced by the groups that continue it."""
        candidates, drift, replaced = self.candidates, self.drift, []
        for mode, since, n_windows, share, in_runs in sightings:
            stuck = self.stuck(mode)[0]
            # Zero is also how "off" reads. It may come and go, but lasting does not make it usual.
            if mode.centers[0, stuck].any():
                continue
            n_windows = 0 if stuck.any() and share > _FILLS else n_windows
            inside = self._widened(mode).covers(window.points) & window.flagged
            n_runs = len(np.unique(np.cumsum(~window.flagged)[inside]))
            mixed = (n_runs >= _MIXED_RUNS or not in_runs) and not stuck.any()
            mixed &= not self._widened(mode).covers(self.modes.centers, 2).any()
            columns = n_windows, 1, window.times[inside.argmax()], 0.0, mixed
            new = Candidates(mode, *(np.array([each]) for each in columns))
            if (at := self._continued(mode, since)) is not None:
                twins = self._widened(mode).covers(self.candidates.modes.centers)
                replaced += [at, *np.flatnonzero(twins)]
                old = self.candidates.select(np.array([at]))
                new = new.after(old, since)
                if new.n_windows[0] >= LASTING:
                    drift = np.maximum(drift, np.abs(mode.centers - old.modes.centers)[0])
            candidates = candidates.plus(new)
        kept = np.delete(np.arange(len(candidates.n_visits)), replaced)
        return self._replace(candidates=candidates.select(kept), drift=drift)

    def _continued(self, mode: Modes, since: int) -> int | None:
        """The candidate that is nearer than any usual mode: near, or just seen, as on a ramp."""
        old = self.candidates.modes
        if not len(old.seen):
            return None
        widths = np.hypot(self._widened(mode).spreads, self._leeway())
        gaps = closest(old.centers, mode.centers, widths)[1]
        at = int(gaps.argmin())
        nearer = gaps[at] < closest(self.modes.centers, mode.centers, widths)[1].min()
        near = gaps[at] <= reach(len(self.drift)) or since <= old.seen[at] + 1
        return at if nearer and near else None


def _longest_runs(points: np.ndarray) -> np.ndarray:
    """For each feature, the value and the length of its longest run of equal ones."""
    found = np.zeros((2, points.shape[1]))
    for feature, values in enumerate(points.T if len(points) else ()):
        starts = np.flatnonzero(np.diff(values, prepend=np.nan) != 0)
        lengths = np.diff(starts, append=len(values))
        found[:, feature] = values[starts[lengths.argmax()]], lengths.max()
    return found


def _modes_of(points: np.ndarray, labels: np.ndarray, sound: np.ndarray, now: int) -> Modes:
    """A mode for each label of the sound points. A few are none, unless the window has few."""
    groups = (points[sound & (labels == label)] for label in np.unique(labels[sound]))
    least = min(GROUP, len(points) / 4)
    parts = [group[part] for group in groups for part in split_at_gaps(group, least)]
    return Modes.of(parts, points.shape[1], 1 / len(points), now)
