"""Where in a window's time the flagged rows are, in a bounded size that workers can merge."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

SLOTS = 64
NEW_CLUSTER = SLOTS  # In place of a slot, for the rows of one. They are one incident however rare.
_NO_ROW, _NO_FIRST_ROW = np.iinfo(np.int64).min, np.iinfo(np.int64).max

FLAGGED = np.dtype(
    [
        *((name, "<i8") for name in ("slot", "rows", "first", "last", "feature")),
        *((name, "<f8") for name in ("score", "actual", "expected", "low", "high")),
    ]
)


class Run(NamedTuple):
    """Flagged rows of one value with no other row among them, and whether none has come since."""

    value: float
    start: int
    end: int
    goes_on: bool


class Slots(NamedTuple):
    """A span of time in equal slots. Times are microseconds.

    Attributes:
        latest: The time of the last row in each slot.
        flagged: A record for each slot with flagged rows: their number, first and last time, the
            worst one's score, feature, value and usual value, and the range of the blamed values.
        earliest: The time of the first row in each slot. 0.2.0 stored none, nor the next two.
        first_other: The time of the first row in each slot that its record does not count,
        last_other: and of the last.
    """

    latest: np.ndarray
    flagged: np.ndarray
    earliest: Any = _NO_FIRST_ROW
    first_other: Any = _NO_FIRST_ROW
    last_other: Any = _NO_ROW

    @classmethod
    def of(
        cls, span: tuple[int, int] | None, times: np.ndarray, at: np.ndarray, flagged: np.ndarray
    ) -> "Slots":
        """From all rows' times, and a record for each of the flagged rows `at` some positions.

        Rows before `span` are left out. With no span there is one slot.
        """
        start, end = span or (_NO_ROW, 0)

        def slot(at: np.ndarray) -> np.ndarray:
            return (at - start) // -((start - end) // SLOTS) if span else np.zeros_like(at)

        def extremes(times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            first, last = np.full(SLOTS, _NO_FIRST_ROW), np.full(SLOTS, _NO_ROW)
            np.minimum.at(first, slots := slot(times := times[times >= start]), times)
            np.maximum.at(last, slots, times)
            return first, last

        in_slots = at[flagged["slot"] != NEW_CLUSTER]
        others, own = extremes(np.delete(times, in_slots)), extremes(times[in_slots])
        flagged = flagged[flagged["first"] >= start]
        flagged["slot"] = np.maximum(flagged["slot"], slot(flagged["first"]))
        earliest, latest = np.minimum(others[0], own[0]), np.maximum(others[1], own[1])
        return cls(latest, by_slot(flagged), earliest, *others)

    @classmethod
    def merge(cls, parts: Sequence["Slots"]) -> "Slots":
        latest, flagged, earliest, first, last = zip(*parts, strict=True)
        ends = np.min(earliest, 0), np.min(first, 0), np.max(last, 0)
        return cls(np.max(latest, 0), by_slot(np.concatenate(flagged)), *ends)

    def runs(self, earlier: Run) -> list[Run]:
        """The one before, and those that can be told. One inside a slot's other rows cannot."""
        records = self.flagged[["slot", "rows", "first", "last", "low", "high"]].tolist()
        by_place, runs = {each[0]: each[1:] for each in records}, [earlier]
        others = np.broadcast_arrays(self.first_other, self.last_other, self.latest)
        for slot in self.occupied().tolist():
            run, first_other, last_other = runs[-1], int(others[0][slot]), int(others[1][slot])
            rows, first, last, low, high = by_place.get(slot, (0, 0, 0, 0, 1))
            if low != high or (rows > 1 and first_other <= last and first <= last_other):
                runs[-1] = run._replace(goes_on=False)
            elif run.goes_on and run.value == low and first < first_other:
                runs[-1] = run._replace(end=last, goes_on=last_other < last)
            else:
                runs.append(Run(low, first, last, last_other < last))
        return runs

    def next_row(self, seconds: float) -> float:
        """When the first slot that begins after this time does, in seconds."""
        starts = np.atleast_1d(self.earliest) / 1e6
        return float(starts.min(where=starts > seconds, initial=np.inf))

    def occupied(self) -> np.ndarray:
        """The slots that have rows."""
        return np.flatnonzero(self.latest > _NO_ROW)


def flagged_rows(
    times: np.ndarray,
    scores: np.ndarray,
    features: np.ndarray,
    actual: np.ndarray,
    expected: np.ndarray,
) -> np.ndarray:
    """A `FLAGGED` record for each row."""
    rows = np.zeros(len(times), FLAGGED)
    rows["rows"] = 1
    rows["first"] = rows["last"] = times
    rows["actual"] = rows["low"] = rows["high"] = actual
    rows["score"], rows["feature"], rows["expected"] = scores, features, expected
    return rows


def by_slot(records: np.ndarray) -> np.ndarray:
    """Merge the records of each slot."""
    if not len(records):
        return records
    # Ties between the worst rows are settled by their values, so that no order of merges shows.
    order = np.lexsort(
        [records[name] for name in ("expected", "actual", "feature", "score", "slot")]
    )
    records = records[order]
    starts = np.flatnonzero(np.diff(records["slot"], prepend=-1))
    worst = records[np.append(starts[1:], len(records)) - 1]
    worst["rows"] = np.add.reduceat(records["rows"], starts)
    for least, most in (("first", "last"), ("low", "high")):
        worst[least] = np.minimum.reduceat(records[least], starts)
        worst[most] = np.maximum.reduceat(records[most], starts)
    return worst
