"""Groups of flagged points that may become usual: if they last, keep a schedule, or come often."""

from typing import Any, NamedTuple

import numpy as np

from .modes import Modes

LASTING = 8  # Windows that had it, less those since that did not.
_HOUR, DAY = 3600e6, 86_400e6  # Times are microseconds.
# It is a habit once it has come so many times, each within so long of the one before.
_OFTEN, _SOON = 6, 10 * DAY
# A visit is punctual within this share of its period, and at most so long: chance seldom is.
_LATE_SHARE, _LATEST = 0.02, 2 * _HOUR


class Candidates(NamedTuple):
    """A row for each. Those that 0.2.0 stored lack the columns that have a default.

    Attributes:
        n_windows: The windows that had it, less those between its visits.
        n_visits: Its latest visits that came soon after one another.
        began: When its latest visit began,
        gap: and how long after the one before. Both are 0 if unknown.
        mixed: Whether it comes among the usual rows, as a cluster does, and not in their place.
    """

    modes: Modes
    n_windows: np.ndarray
    n_visits: np.ndarray
    began: Any = 0.0
    gap: Any = 0.0
    mixed: Any = False

    def columns(self) -> list[np.ndarray]:
        """All but the modes."""
        return [np.broadcast_to(column, len(self.n_visits)) for column in self[1:]]

    def select(self, which: np.ndarray) -> "Candidates":
        return Candidates(self.modes.select(which), *(column[which] for column in self.columns()))

    def plus(self, other: "Candidates") -> "Candidates":
        return Candidates(
            self.modes.plus(other.modes), *map(np.append, self.columns(), other.columns())
        )

    def after(self, old: "Candidates", since: int) -> "Candidates":
        """This one, first seen in the window `since`, as the continuation of an old one."""
        n_windows, n_visits, began, gap, mixed = old.columns()
        absent = max(since - old.modes.seen[0] - 1, 0)
        if absent:
            began, gap = self.began, (self.began - began) * (began != 0)
            n_visits = n_visits * (gap <= _SOON) + 1
        added = np.minimum(self.n_windows, self.modes.seen - old.modes.seen)
        n_windows = np.maximum(n_windows - absent, 0) + added
        return Candidates(self.modes, n_windows, n_visits, began, gap, mixed | self.mixed)

    def are_due(self, now: int) -> np.ndarray:
        """Mark those that have lasted, and those whose last needed visit is over."""
        return (self.n_windows >= LASTING) | ((self.n_visits >= _OFTEN) & (self.modes.seen < now))

    def is_punctual(self, at: int, time: float) -> bool:
        """Whether a visit that begins now is the third at equal steps, of time or of months."""
        began, gap = (float(column[at]) for column in self.columns()[2:4])
        if not 0 < gap < 2**60 > abs(began) + abs(time):
            return False
        visits = np.array([began - gap, began, time])
        months = visits.astype("M8[us]").astype("M8[M]")
        places = [np.diff(visits)]
        if np.diff(months).astype(int).tolist() == [1, 1]:
            places += [visits - (months + end).astype("M8[us]").astype(float) for end in (0, 1)]
        return any(np.ptp(place) <= min(_LATE_SHARE * gap, _LATEST) for place in places)
