"""Blocks of dicts, `beam.Row`s or NamedTuples."""

import contextlib
import pickle
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from typing import Any, Self

import apache_beam as beam
import cloudpickle
import numpy as np
from apache_beam.utils.timestamp import Timestamp

from ..rows import RowError, fields_of
from .block import TEXT_FIELDS, Block, Sources
from .keys import Keys

_NUMBER_TYPES = {float, int, type(None), np.float64, np.float32, np.int64, np.int32}


@dataclass
class RowBlock(Block):
    """Holds a list of the user's rows.

    Attributes:
        example: A blank row of their type, if `rows` holds dicts in place of `beam.Row`s or
            NamedTuples. Those are several times slower to pickle, and few have to be given back.
    """

    example: Any = None

    @classmethod
    def of(cls, key: Any, times: np.ndarray, rows: list[Any]) -> Self:
        """A block of rows as they came."""
        if len(set(map(type, rows))) == 1:
            builder = RowBlockBuilder(key, rows[0])
            return cls(key, times, list(map(builder.stored_form, rows)), example=builder.example)
        return cls(key, times, rows)

    def _as_they_came(self) -> list[Any]:
        if self.example is None:
            return self.rows
        if isinstance(self.example, beam.Row):
            return [beam.Row(**fields) for fields in self.rows]
        return [self.example._make(fields.values()) for fields in self.rows]

    def _with_rows(self, selection: slice | np.ndarray) -> Self:
        if isinstance(selection, slice):
            rows = self.rows[selection]
        else:
            rows = [self.rows[position] for position in selection.tolist()]
        return type(self)(self.key, self.times[selection], rows, example=self.example)

    @classmethod
    def _concatenate(cls, blocks: Sequence[Self], times: np.ndarray) -> Self:
        key, example = blocks[0].key, blocks[0].example
        if all(type(block.example) is type(example) for block in blocks):
            return cls(key, times, [row for block in blocks for row in block.rows], example=example)
        return cls.of(key, times, [row for block in blocks for row in block._as_they_came()])

    def encode_rows(self) -> bytes:
        # The name of the class would be a third of a lone row's bytes.
        return cloudpickle.dumps((self.rows, type(self.example) is beam.Row or self.example), 5)

    @classmethod
    def decode(cls, key: Any, times: np.ndarray, data: memoryview) -> Self:
        rows, example = pickle.loads(data)
        return cls(key, times, rows, example=beam.Row() if example is True else example)

    @cached_property
    def _fields(self) -> list[Mapping[str, Any]]:
        return [row if type(row) is dict else fields_of(row) for row in self.rows]

    def values(self, name: str) -> list[Any]:
        return [fields.get(name) for fields in self._fields]

    def column(self, name: str) -> np.ndarray:
        values = self.values(name)
        if _NUMBER_TYPES.issuperset(map(type, values)):
            # An integer too large for a float is left for the model to refuse.
            with contextlib.suppress(OverflowError):
                return np.array(values, float)
        return np.fromiter(values, object, len(values))

    def records(
        self, record: Any, columns: Mapping[str, np.ndarray], sources: Sources
    ) -> tuple[Iterable[Any], np.ndarray]:
        times = map(Timestamp, repeat(0), self.times.tolist())
        keys = self.key if isinstance(self.key, Keys) else repeat(self.key)
        fields: dict[str, Iterable[Any]] = {"key": keys, "event_time": times}
        if "row" in record._fields:
            fields["row"] = self._as_they_came()
        if "target" in record._fields and sources.target is not None:
            fields["target"] = self.values(sources.target)
        if "carried" in record._fields and sources.carried:
            names = sources.carried
            fields["carried"] = ({name: row.get(name) for name in names} for row in self._fields)
        for name, column in columns.items():
            fields[name] = _plain_text(column.tolist()) if name in TEXT_FIELDS else column.tolist()
        if "expected" in columns:
            fields["expected"] = map(dict, map(zip, repeat(sources.features), fields["expected"]))
        rows = zip(*(fields.get(name, repeat(None)) for name in record._fields), strict=False)
        return map(tuple.__new__, repeat(record), rows), self.times

    def unreadable(self, fields: Sequence[str]) -> dict[int, str]:
        reasons = {}
        for position, row in enumerate(self.rows):
            try:
                present = row if type(row) is dict else fields_of(row)
            except RowError as error:
                reasons[position] = str(error)
                continue
            if fields[0] not in present and not any(name in present for name in fields):
                reasons[position] = f"the row has none of the fields {list(fields)}"
        return reasons

    def lacking(self, fields: Sequence[str]) -> int:
        rows = [row for row in self.rows if type(row) is dict and fields[0] not in row]
        return sum(not any(name in row for name in fields) for row in rows)


class RowBlockBuilder:
    """Gathers rows of one type.

    It keeps only their fields. The garbage collector skips a dict of plain values, where it would
    visit every `beam.Row` again and again.
    """

    __slots__ = ("example", "key", "rows", "stored_form", "times")

    def __init__(self, key: Any, first: Any) -> None:
        self.key = key
        self.times: list[int] = []
        self.rows: list[Any] = []
        self.example: Any = None
        self.stored_form: Callable[[Any], Any] = lambda row: row
        if type(first) is beam.Row:
            self.example, self.stored_form = beam.Row(), vars
        elif _is_plain_named_tuple(first):
            self.example, self.stored_form = first._make(None for _ in first), type(first)._asdict


def _is_plain_named_tuple(row: Any) -> bool:
    return isinstance(row, tuple) and hasattr(row, "_make") and not hasattr(row, "__dict__")


def _plain_text(values: list[str | None]) -> Iterable[str | None]:
    """Enum members as the plain text that every sink can write."""
    plain = {value: value and str(value) for value in set(values)}
    return map(plain.get, values)
