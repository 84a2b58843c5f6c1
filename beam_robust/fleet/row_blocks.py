"""Blocks of dicts, `beam.Row`s or NamedTuples."""

import contextlib
import pickle
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, partial
from itertools import chain, repeat
from typing import Any, Self

import cloudpickle
import numpy as np
from apache_beam.utils.timestamp import Timestamp

from ..rows import RowError, fields_of
from .blocks import TEXT_FIELDS, Block
from .options import Options

_NUMBER_TYPES = {float, int, type(None), np.float64, np.float32, np.int64, np.int32}


class RowBlock(Block):
    """Holds a list of the user's own row objects."""

    def __getitem__(self, selection: slice | np.ndarray) -> Self:
        if isinstance(selection, slice):
            rows = self.rows[selection]
        else:
            rows = [self.rows[position] for position in selection.tolist()]
        return type(self)(self.key, self.times[selection], rows)

    @classmethod
    def join(cls, blocks: Sequence[Self]) -> tuple[Self, list[Self]]:
        times = np.concatenate([block.times for block in blocks])
        return cls(blocks[0].key, times, list(chain(*(block.rows for block in blocks)))), []

    def encode_rows(self) -> bytes:
        return cloudpickle.dumps(self.rows)

    @staticmethod
    def decode_rows(data: memoryview) -> list[Any]:
        return pickle.loads(data)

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
        self, record: Any, columns: Mapping[str, np.ndarray], options: Options
    ) -> Iterable[tuple[Any, Timestamp]]:
        times = [Timestamp(micros=micros) for micros in self.times.tolist()]
        fields: dict[str, Iterable[Any]] = {
            "key": repeat(self.key),
            "event_time": times,
            "row": self.rows,
        }
        if "target" in record._fields:
            fields["target"] = self.values(options.target)
        for name, column in columns.items():
            fields[name] = _plain_text(column.tolist()) if name in TEXT_FIELDS else column.tolist()
        rows = zip(*(fields[name] for name in record._fields), strict=False)
        return zip(map(partial(tuple.__new__, record), rows), times, strict=True)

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


def _plain_text(values: list[str | None]) -> Iterable[str | None]:
    """Enum members as the plain text that every sink can write."""
    plain = {value: value and str(value) for value in set(values)}
    return map(plain.get, values)
