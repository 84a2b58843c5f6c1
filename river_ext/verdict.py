"""What a model says about a row that it was shown."""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any, NamedTuple, Self

import numpy as np


class Status(StrEnum):
    """What became of a row."""

    WARMING = "warming"
    LEARNED = "learned"
    FILTERED = "filtered"
    UNLABELLED = "unlabelled"
    INVALID = "invalid"
    PASSED = "passed"  # Sound, and not learned because a monitor has stopped the learning.
    PLANNED = "planned"  # In a period of planned work: predicted, and neither judged nor learned.


class Reason(StrEnum):
    """The fixed reasons. That of an invalid row is a sentence instead."""

    SPIKE = "spike"
    STUCK_VALUE = "stuck value"
    BURST = "burst"
    LEVEL_SHIFT = "level shift"
    RECOVERED = "recovered"


STATUSES = np.array(list(Status), object)  # By the codes that kernels give.
REASONS = np.array([None, *(reason.value for reason in Reason)], object)
_LEARNED = list(Status).index(Status.LEARNED)


class Verdict(NamedTuple):
    """The outcome of showing one row to a model.

    Attributes:
        prediction: Made before the row was learned: a number, or the probability of `True`.
        status: What became of the row.
        score: The row's size over the filter's threshold. Above 1 is filtered.
        reason: Why the row was filtered or is invalid, or that the model changed at this row.
        feature: The feature to blame. None if it is the target, or nothing is wrong.
    """

    prediction: Any
    status: Status
    score: float = 0.0
    reason: str | None = None
    feature: Hashable | None = None


class Involved(NamedTuple):
    """A channel at fault: what it read, and what the sound channels say that it should have."""

    channel: Hashable
    actual: float
    expected: float


class ChannelVerdict(Verdict):
    """The verdict on a row of channels.

    `feature` is the one that fits worst, even in a sound row, and `prediction` its expected value.

    Attributes:
        channels: Up to three that are at fault, from the most to blame.
    """

    channels: tuple[Involved, ...] = ()


@dataclass(frozen=True, eq=False)
class Verdicts:
    """The verdicts on many rows, as one array for each field of `Verdict`.

    `verdicts.status` and `verdicts["status"]` are a column, `verdicts[3]` is one row's verdict,
    and `pandas.DataFrame(dict(verdicts))` is a table. `lower` and `upper` are columns too, if the
    intervals were asked for. Two are for a monitor: `wandering`, the rows at which a forecaster's
    series has no usual level, and `baseline`, what each score was measured from.

    Verdicts on channels have two more columns: `channels`, and the value of `feature` as `target`.
    Their `expected` is a matrix like the input, if it was asked for.
    """

    prediction: np.ndarray
    status: np.ndarray
    score: np.ndarray
    reason: np.ndarray
    feature: np.ndarray
    lower: np.ndarray | None = None
    upper: np.ndarray | None = None
    wandering: np.ndarray | None = None
    target: np.ndarray | None = None
    channels: np.ndarray | None = None
    expected: np.ndarray | None = None
    baseline: np.ndarray | None = None

    @classmethod
    def of(cls, found: np.ndarray, **columns: np.ndarray) -> Self:
        """From a kernel's records, with no feature blamed yet."""
        statuses, reasons, features = np.empty((3, len(found)), object)
        statuses.fill(Status.LEARNED)  # Most are, and this is far quicker than looking each up.
        rows = np.flatnonzero((found["status"] != _LEARNED) | (found["reason"] != 0))
        statuses[rows], reasons[rows] = (
            STATUSES[found["status"][rows]],
            REASONS[found["reason"][rows]],
        )
        return cls(found["prediction"], statuses, found["score"], reasons, features, **columns)

    @classmethod
    def _from_rows(cls, verdicts: Iterable[Verdict]) -> Self:
        rows = list(verdicts)
        prediction, status, score, reason, feature = (
            np.fromiter((row[field] for row in rows), object, len(rows))
            for field in range(len(Verdict._fields))
        )
        if all(isinstance(value, float) for value in prediction):
            prediction = prediction.astype(float)
        return cls(prediction, status, score.astype(float), reason, feature)

    def completed(self, learned: bool, found: np.ndarray | None = None) -> Self:
        """With `passed` for sound rows that were not `learned`, and the bounds in `found`."""
        if not learned:
            self.status[self.status == Status.LEARNED] = Status.PASSED
        if found is None:
            return self
        return replace(self, **bounds(found))

    def keys(self) -> tuple[str, ...]:
        """The names of the columns."""
        optional = "lower", "upper", "target", "channels"
        return Verdict._fields + tuple(name for name in optional if self[name] is not None)

    def __len__(self) -> int:
        return len(self.status)

    def __iter__(self) -> Iterator[Verdict]:
        return map(Verdict, *(getattr(self, name).tolist() for name in Verdict._fields))

    def __getitem__(self, index: str | int) -> Any:
        if isinstance(index, str):
            return vars(self)[index]
        return Verdict(*(getattr(self, name).item(index) for name in Verdict._fields))


def bounds(found: Any) -> dict[str, Any]:
    """The ends of the interval in a kernel's record, or in each of an array."""
    prediction, half_width = found["prediction"], found["half_width"]
    lower = np.maximum(prediction - half_width, found["floor"])
    return {"lower": lower, "upper": prediction + half_width}


def interval(found: np.ndarray) -> Any:
    """The same as river's `Interval`, for an array of one."""
    from river.conf import Interval  # Slow to load.

    return Interval(*(end.item() for end in bounds(found).values()))
