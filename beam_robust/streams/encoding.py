"""Records as JSON text."""

import datetime
import json
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from apache_beam.utils.timestamp import Timestamp


def to_json(record: Any) -> str:
    """A record as strict JSON, which any language can read.

    NamedTuples and `beam.Row`s become objects, and times ISO 8601 text. NaN and infinity become
    null. Whatever else JSON has no type for becomes its `str`.

    Example:
        >>> to_json({"at": Timestamp(1700000000), "score": float("nan")})
        '{"at":"2023-11-14T22:13:20.000000Z","score":null}'
    """
    return json.dumps(_plain(record), ensure_ascii=False, separators=(",", ":"))


def to_message(record: Any) -> tuple[bytes | None, bytes]:
    """The key and the payload of a record's message. A pair becomes `{"key":, "value":}`."""
    if type(record) is tuple and len(record) == 2:
        record = {"key": record[0], "value": record[1]}
    key = record.get("key") if isinstance(record, Mapping) else getattr(record, "key", None)
    if key is not None:
        key = (key if isinstance(key, str) else to_json(key)).encode()
    return key, to_json(record).encode()


def _plain(value: Any) -> Any:
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, np.generic | np.ndarray):
        return _plain(value.tolist())
    if isinstance(value, Timestamp):
        return _time_text(value)
    if isinstance(value, datetime.date):
        return value.isoformat()
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, Mapping):
        return {str(name): _plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return str(value)


def _time_text(time: Timestamp) -> str | None:
    try:
        return time.to_utc_datetime().isoformat(timespec="microseconds") + "Z"
    except OverflowError:  # Beam stamps rows that have no time with its own minimum.
        return None
