"""A block is some rows. They are shuffled, stored and learned a block at a time."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np

from .keys import Keys

TEXT_FIELDS = ("status", "reason", "feature")

_YEAR_1, _YEAR_10000 = -62_135_596_800, 253_402_300_800


def is_dated(seconds: Any) -> Any:
    """Whether times lie in the calendar. Beam stamps a row with no time of its own outside it."""
    return (seconds >= _YEAR_1) & (seconds < _YEAR_10000)


@dataclass
class Block(ABC):
    """Rows with their event times in microseconds. Subclasses say how they are held.

    Attributes:
        key: The key of all the rows, or `Keys`.
        notes: Numbers that an earlier step worked out, a line for each row. Absent ones are zero.
    """

    key: Any
    times: np.ndarray
    rows: Any
    notes: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.times)

    @property
    def keys(self) -> Keys:
        if isinstance(self.key, Keys):
            return self.key
        return Keys([self.key], np.zeros(len(self), np.int32))

    def seconds(self) -> np.ndarray:
        """The times as a model takes them: Unix seconds, or None outside the calendar."""
        dated = is_dated(seconds := self.times / 1e6)
        return seconds if dated.all() else np.where(dated, seconds, np.array(None))

    def __getitem__(self, selection: slice | np.ndarray) -> Self:
        """The rows in a slice, or at an array of positions."""
        part = self._with_rows(selection)
        if isinstance(self.key, Keys):
            part.key = self.key[selection]
        if self.notes is not None:
            part.notes = self.notes[selection]
        return part

    def where(self, mask: np.ndarray) -> Self:
        """The rows for which `mask` is true."""
        return self if mask.all() else self[mask.nonzero()[0]]

    def chunks(self, size: int) -> Iterator[Self]:
        """Runs of at most `size` rows."""
        for start in range(0, len(self), size):
            yield self if len(self) <= size else self[start : start + size]

    def grouped_by(self, labels: Keys) -> Iterator[tuple[Any, Self]]:
        """Each distinct label, and the rows that have it."""
        # numpy sorts narrow integers in linear time.
        order = labels.codes.astype(np.min_scalar_type(len(labels.distinct))).argsort(kind="stable")
        starts = np.flatnonzero(np.diff(labels.codes[order], prepend=-1))
        grouped = self[order] if len(starts) > 1 else self
        runs = pairwise([*starts.tolist(), len(order)])
        for label, (start, stop) in zip(labels[order[starts]], runs, strict=True):
            yield label, grouped[start:stop]

    @classmethod
    def join(cls, blocks: Sequence[Self]) -> tuple[Self, list[Self]]:
        """The blocks as one, and apart from it those whose column types do not fit."""
        fitting, misfits = cls.sift(blocks)
        times = np.concatenate([block.times for block in fitting])
        joined = cls._concatenate(fitting, times)
        joined.key = Keys.join([block.keys for block in fitting])
        if any(block.notes is not None for block in fitting):
            notes = [np.zeros((len(b), 0)) if b.notes is None else b.notes for b in fitting]
            joined.notes = np.zeros((len(times), max(each.shape[1] for each in notes)))
            stops = np.cumsum([len(each) for each in notes]).tolist()
            for each, stop in zip(notes, stops, strict=True):
                joined.notes[stop - len(each) : stop, : each.shape[1]] = each
        return joined, misfits

    @classmethod
    def sift(cls, blocks: Sequence[Self]) -> tuple[Sequence[Self], list[Self]]:
        """The blocks that can be joined, and the others."""
        return blocks, []

    @property
    def schema(self) -> Any:
        """Blocks with equal schemas are joined with no change to any value's type."""
        return None

    @abstractmethod
    def _with_rows(self, selection: slice | np.ndarray) -> Self:
        """The chosen times and rows, under the same key."""

    @classmethod
    @abstractmethod
    def _concatenate(cls, blocks: Sequence[Any], times: np.ndarray) -> Self:
        """All their rows, under the first one's key."""

    @abstractmethod
    def encode_rows(self) -> bytes:
        """The rows as bytes."""

    @classmethod
    @abstractmethod
    def decode(cls, key: Any, times: np.ndarray, data: memoryview) -> Self:
        """The block whose rows `encode_rows` gave."""

    @abstractmethod
    def values(self, name: str) -> list[Any]:
        """A field's Python values, with None where it is absent."""

    @abstractmethod
    def column(self, name: str) -> np.ndarray:
        """A field as an array. If it holds only numbers, that is float64 with NaN for missing."""

    @abstractmethod
    def records(
        self, record: Any, columns: Mapping[str, np.ndarray], sources: "Sources"
    ) -> tuple[Iterable[Any], np.ndarray]:
        """Output elements that have the fields of `record`, and the earliest event time in each.

        A field that is not among the `columns` comes from the block, unless it has a default.
        """

    def unreadable(self, fields: Sequence[str]) -> dict[int, str]:
        """The position of each row that no model can be shown, and why."""
        return {}

    def lacking(self, fields: Sequence[str]) -> int:
        """How many rows have none of these fields, not even as None."""
        return 0


@dataclass(frozen=True)
class Sources:
    """The fields of a row that its records repeat.

    Attributes:
        key: The column of keys, whose type a record batch keeps.
        labels: Whether a prediction is a label, of the target's type, and not a number.
        features: The names for the columns of `expected`.
    """

    key: str | None = None
    target: str | None = None
    labels: bool = False
    carried: tuple[str, ...] = ()
    features: tuple[str, ...] = ()
