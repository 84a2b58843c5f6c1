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


class Slots(NamedTuple):
    """A span of time in equal slots. Times are microseconds.

    Attributes:
        latest: The time of the last row in each slot.
        flagged: A record for each slot with flagged rows: their number, first and last time, the
            worst one's score, feature, value and usual value, and the range of the blamed values.
        earliest: The time of the first row in each slot. 0.2.0 stored none.
    """

    latest: np.ndarray
    flagged: np.ndarray
    earliest: Any = _NO_FIRST_ROW

    @classmethod
    def of(cls, span: tuple[int, int] | None, times: np.ndarray, flagged: np.ndarray) -> "Slots":
        """From all rows' times, and a record for each flagged row. Rows before `span` are left out.

        With no span there is one slot.
        """
        start, end = span or (_NO_ROW, 0)

        def slot(at: np.ndarray) -> np.ndarray:
            return (at - start) // -((start - end) // SLOTS) if span else np.zeros_like(at)

        times, flagged = times[times >= start], flagged[flagged["first"] >= start]
        latest, earliest, at = np.full(SLOTS, _NO_ROW), np.full(SLOTS, _NO_FIRST_ROW), slot(times)
        np.maximum.at(latest, at, times)
        np.minimum.at(earliest, at, times)
        flagged["slot"] = np.maximum(flagged["slot"], slot(flagged["first"]))
        return cls(latest, by_slot(flagged), earliest)

    @classmethod
    def merge(cls, parts: Sequence["Slots"]) -> "Slots":
        latest, flagged, earliest = zip(*parts, strict=True)
        return cls(np.max(latest, axis=0), by_slot(np.concatenate(flagged)), np.min(earliest, 0))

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
