"""A key's excursions past its hard limits.

An excursion begins with the first value outside. A noisy value crosses its limit many times, so
the excursion ends only once the value is clear of the limit, or has long stayed inside.
"""

import math
from collections.abc import Callable, Hashable, Iterator
from typing import Any, Self

import numpy as np

from river_ext import envelope
from river_ext._jit import kernel
from river_ext.filters.judging import LARGEST
from river_ext.monitor.incident import Incident, Kind
from river_ext.monitor.tracker import Tracker, _id
from river_ext.rules.book import Side, Terms

CLEAR_ROWS = 3  # End an excursion, if each is further inside
CLEAR_STEPS = 3.0  # than this many usual steps from row to row,
CLEAR_SHARE = 0.1  # and than this share of the value's usual distance from the limit.
INSIDE_ROWS, INSIDE_SECONDS = 100, 86_400.0  # End it too, however near the limit they are.
_STEP_ROWS, _DISTANCE_ROWS = 100, 10_000  # The memories of the two usual sizes.
_NEAR = 3600.0  # Late rows within this time of a known excursion belong to it.

# A side's state. `OUTSIDE` counts the rows of the open excursion, and is zero if there is none.
BOUND, SEEN, COUNT, DISTANCE, STEP, LAST, INSIDE, CLEAR = range(8)
OUTSIDE, START, END, WORST, PASSED, LATE_START, LATE_END, SIZE = range(8, 16)

Columns = Callable[[Hashable | None], np.ndarray]  # Floats by name, where None is the target.


@kernel
def _follow(state: np.ndarray, side: int, values: np.ndarray, times: np.ndarray, row: int) -> int:
    """Goes on from `row`, and returns the next at which an excursion begins or ends."""
    for at in range(row, len(values)):
        timed = math.isfinite(times[at])
        time, distance = times[at] if timed else state[SEEN], side * (state[BOUND] - values[at])
        state[SEEN] += not timed
        if not math.isfinite(values[at]):
            continue
        distance = min(distance, LARGEST)
        if distance < 0:
            begins = state[OUTSIDE] == 0
            if begins:
                state[START] = state[END] = time
            if begins or side * values[at] > side * state[WORST]:
                state[WORST], state[PASSED] = values[at], state[BOUND]
            state[END], state[INSIDE], state[CLEAR] = max(time, state[END]), 0, 0
            state[OUTSIDE] += 1
            if begins:
                return at
            continue
        margin = max(CLEAR_STEPS * state[STEP], CLEAR_SHARE * state[DISTANCE])
        state[CLEAR] = state[CLEAR] + 1 if distance >= margin else 0
        step = abs(distance - state[LAST]) if state[INSIDE] else state[STEP]
        state[LAST], state[INSIDE], state[COUNT] = distance, state[INSIDE] + 1, state[COUNT] + 1
        for usual, size, memory in ((STEP, step, _STEP_ROWS), (DISTANCE, distance, _DISTANCE_ROWS)):
            # A glitch on the safe side must not keep the next excursion open.
            clipped = min(size, 10 * state[usual]) if state[usual] else size
            state[usual] += (clipped - state[usual]) / min(state[COUNT], memory)
        long = state[INSIDE] >= INSIDE_ROWS and (time - state[END] >= INSIDE_SECONDS or not timed)
        if state[OUTSIDE] and (long or state[CLEAR] >= CLEAR_ROWS):
            return at
    return len(values)


class Limits:
    """What is kept for a key that has rules: its excursions, and the terms that it last took.

    With `channels`, its incidents name a column as a detector's tracker does.
    """

    def __init__(self, key: Any, channels: bool) -> None:
        self.key, self._channels = key, channels
        self._sides: dict[Side, np.ndarray] = {}
        self._terms: Terms | None = None

    def take(self, terms: Terms, tracker: Tracker, sensitivity: float) -> list[Incident]:
        """Put the key under these terms. Closes the excursions past limits that are lifted."""
        if terms is self._terms:
            return []
        terms.apply(tracker, sensitivity)
        self._terms, bounds = terms, terms.bounds
        closed = [each for side in self._sides if side not in bounds for each in self._end(side)]
        self._sides = {side: self._sides.get(side, np.zeros(SIZE)) for side in bounds}
        for side, state in self._sides.items():
            if state[BOUND] != bounds[side]:
                state[BOUND], state[COUNT:OUTSIDE] = bounds[side], 0
        return closed

    def check(
        self, columns: Columns, seconds: np.ndarray, skipped: Any = False
    ) -> Iterator[tuple[int, Incident]]:
        """Take rows in order. Gives each incident that began or closed, and at which row."""
        for side, state in self._sides.items():
            values, row = np.where(skipped, math.nan, columns(side[0])), -1
            while (row := _follow(state, side[1], values, seconds, row + 1)) < len(values):
                told = self._end(side) if state[INSIDE] else [self._incident(side)]
                yield row, told[0]

    def check_late(
        self, columns: Columns, seconds: np.ndarray, skipped: np.ndarray, now: float
    ) -> list[Incident]:
        """Both records of each excursion among rows that are out of turn, unless it is known."""
        scratch = Limits(self.key, self._channels)
        told: list[Incident] = []
        for side, state in self._sides.items():
            scratch._sides = {side: state.copy()}
            scratch._sides[side][OUTSIDE] = 0
            found = [each for _, each in scratch.check(columns, seconds, skipped) if not each.open]
            for each in found + scratch.close():
                latest = state[START], math.inf if state[OUTSIDE] else state[END]
                known = [span for span in (latest, state[LATE_START:SIZE]) if span[1]]
                if not any(a - _NEAR <= each.end and each.start <= z + _NEAR for a, z in known):
                    told += (each._replace(alert_at=now, open=it) for it in (True, False))
                state[LATE_START:SIZE] = each.start, each.end
        return told

    @property
    def n_open(self) -> int:
        return sum(state[OUTSIDE] > 0 for state in self._sides.values())

    def open_incidents(self) -> list[Incident]:
        return [self._incident(side) for side, state in self._sides.items() if state[OUTSIDE]]

    def close(self) -> list[Incident]:
        return [each for side in self._sides for each in self._end(side)]

    def to_plain(self) -> list[Any]:
        sides = self._sides.items()
        return [self._channels, *([envelope.to_json(at), each.tolist()] for at, each in sides)]

    @classmethod
    def from_plain(cls, key: Any, plain: list[Any] | None) -> Self | None:
        if plain is None:
            return None
        limits = cls(key, plain[0])
        for (column, sign), state in plain[1:]:
            envelope.require(np.shape(state) == (SIZE,) and sign in (-1, 1))
            limits._sides[envelope.from_json(column), int(sign)] = np.array(state, float)
        return limits

    def _end(self, side: Side) -> list[Incident]:
        told = [self._incident(side)._replace(open=False)] if self._sides[side][OUTSIDE] else []
        self._sides[side][OUTSIDE] = 0
        return told

    def _incident(self, side: Side) -> Incident:
        rows, start, end, worst, bound = self._sides[side][OUTSIDE:LATE_START].tolist()
        feature = ((side[0], worst, bound),) if self._channels else side[0]
        found = start, end, int(rows), 1 + math.log10(rows), worst, bound, start, True
        return Incident(
            self.key, _id((str(self.key), side), 0, start), Kind.LIMIT.value, feature, *found
        )
