"""Reading input rows and keys, and the record of a row that cannot be used."""

import dataclasses
import datetime
import decimal
import enum
import uuid
from collections.abc import Iterable, Mapping, Sequence
from types import UnionType
from typing import Any, NamedTuple, get_args, get_origin, get_type_hints

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from apache_beam.utils.timestamp import Timestamp

EVENT_TIME = pa.timestamp("us", tz="UTC")

ARROW_TYPES = {str: pa.string(), float: pa.float64(), int: pa.int64(), bool: pa.bool_()}

_PLAIN_KEYS = (str, int, float, bytes, type(None), datetime.date, decimal.Decimal, uuid.UUID)
_PAIRS = (tuple, list)


class Invalid(NamedTuple):
    """A row that was set aside.

    Attributes:
        key: The row's key. None if it has none.
        event_time: The row's timestamp.
        reason: What is wrong with it.
        row: The input row, untouched.
    """

    key: Any
    event_time: Timestamp
    reason: str
    row: Any


class RowError(ValueError):
    """Input cannot be read. The message is the `reason` of its `Invalid` record."""


def column_name(option: str, name: str) -> str:
    """Check an option that names one field."""
    if not isinstance(name, str):
        raise TypeError(f"{option} must be the name of a field, not {name!r}")
    if not name:
        raise ValueError(f"{option} must be the name of a field, not empty")
    return name


def field_names(option: str, given: Iterable[str]) -> tuple[str, ...]:
    """Check an option that lists fields."""
    # A set has another order in each process, and the order decides how ties break.
    if isinstance(given, str | set | frozenset) or not isinstance(given, Iterable):
        raise TypeError(f"{option} must be a list of field names, not {given!r}")
    names = tuple(column_name(f"each of {option}", name) for name in given)
    if len(set(names)) < len(names):
        raise ValueError(f"{option} names a field twice: {list(names)}; give each once")
    return names


def fields_of(row: Any) -> Mapping[str, Any]:
    """The fields of a dict, `beam.Row` or NamedTuple, by name."""
    if isinstance(row, dict | Mapping):
        return row
    if isinstance(row, beam.Row) or (isinstance(row, tuple) and hasattr(row, "_asdict")):
        return row._asdict()
    raise RowError(f"a row must be a dict, beam.Row or NamedTuple, not {type(row).__name__}")


def split_pair(element: Any) -> tuple[Any, Any]:
    """The key and the row of a keyed element."""
    if isinstance(element, _PAIRS) and len(element) == 2:
        return element[0], element[1]
    raise RowError(f"an element must be a (key, row) pair, not {type(element).__name__}")


def plain_key(key: Any) -> Any:
    """The key, with a numpy scalar as its Python value."""
    return key.item() if isinstance(key, np.generic) else key


def key_id(key: Any) -> str:
    """The text that stands for a key in a shuffle and in state, the same on every runner.

    `1`, `1.0`, `True` and `"1"` are four keys. A numpy scalar is the same key as its Python value.
    Stored state is found by this text, so it must never change.
    """
    if type(key) is str or type(key) is int:
        return ascii(key)
    key = plain_key(key)
    if isinstance(key, enum.Enum):
        return key_id(key.value)
    if isinstance(key, _PLAIN_KEYS):
        if key != key:
            raise RowError("the key is NaN")
        return ascii(key)
    if dataclasses.is_dataclass(key) and not isinstance(key, type):
        key = dataclasses.astuple(key)
    if isinstance(key, tuple | beam.Row):
        return f"({','.join(map(key_id, key))})"
    raise RowError(
        f"a key must be text, a number, bytes, a date or a tuple of them, not {type(key).__name__}"
    )


def is_number(kind: pa.DataType) -> bool:
    """Whether a column's type already makes it numeric."""
    checks = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean)
    return any(check(kind) for check in checks)


def arrow_types(record: type) -> dict[str, pa.DataType | None]:
    """The column for each field of a record. None where the values decide, as for a key."""
    return {name: _arrow_type(hint) for name, hint in get_type_hints(record).items()}


def _arrow_type(hint: Any) -> pa.DataType | None:
    if get_origin(hint) is list:
        return pa.list_(_arrow_type(*get_args(hint)))
    kind, *_ = get_args(hint) if isinstance(hint, UnionType) else [hint]  # Any column takes None.
    return EVENT_TIME if kind is Timestamp else ARROW_TYPES.get(kind)


def distinct_keys(keys: pa.Array) -> tuple[list[Any], np.ndarray]:
    """The distinct keys, and for each row the position of its key among them."""
    if pa.types.is_null(keys.type):
        return [None], np.zeros(len(keys), np.int32)
    try:
        encoded = pc.dictionary_encode(keys, null_encoding="encode")
    except pa.ArrowNotImplementedError:
        raise RowError(f"the key column must hold plain values, not {keys.type}") from None
    return encoded.dictionary.to_pylist(), encoded.indices.to_numpy()


def invalid_batch(
    rows: pa.RecordBatch,
    reason: str | Sequence[str] | np.ndarray,
    *,
    keys: pa.Array | None = None,
    times: pa.Array | None = None,
) -> pa.RecordBatch:
    """The columnar form of `Invalid`. Its `row` is a struct of every input column."""
    count = rows.num_rows
    columns = [
        pa.nulls(count) if keys is None else keys,
        pa.nulls(count, EVENT_TIME) if times is None else times,
        pa.repeat(reason, count) if isinstance(reason, str) else pa.array(reason, pa.string()),
        rows.to_struct_array(),
    ]
    return pa.record_batch(columns, names=Invalid._fields)
