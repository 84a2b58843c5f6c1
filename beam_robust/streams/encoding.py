"""Records as JSON text, and as messages."""

import datetime
import json
import logging
import math
from collections.abc import Iterator, Mapping
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa
from apache_beam.utils.timestamp import Timestamp

from ..rows import Invalid
from .decoding import counter, quoted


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
        key = (key if isinstance(key, str) else to_json(key)).encode(errors="backslashreplace")
    return key, to_json(record).encode(errors="backslashreplace")


def encoded(records: beam.PCollection, limit: int, *, keyed: bool) -> tuple[Any, beam.PCollection]:
    """The messages, and an `Invalid` for each record that the broker would refuse for ever."""
    encode = beam.FlatMap(_to_messages, limit, keyed)
    encode = encode.with_output_types(tuple[bytes | None, bytes] if keyed else bytes)
    messages = records | "Encode" >> encode
    # `with_outputs` would rename the messages, by which Flink finds the writer in a savepoint.
    unsent: Any = beam.PCollection(records.pipeline, "unsent", Any, is_bounded=records.is_bounded)
    unsent.producer = messages.producer
    unsent.producer.add_output(unsent, "unsent")
    return messages, unsent


def _to_messages(
    element: Any, limit: int, keyed: bool, time: Any = beam.DoFn.TimestampParam
) -> Iterator[Any]:
    for record in element.to_pylist() if isinstance(element, pa.RecordBatch) else [element]:
        key, payload = to_message(record)
        if (size := len(key or b"") + len(payload)) <= limit:
            yield (key, payload) if keyed else payload
        else:
            reason = f"a message of {size:,} bytes is over the limit of {limit:,}"
            logging.getLogger(__name__).warning("Not sent: %s", reason)
            counter("unsent").inc()
            letter = Invalid(quoted(key) if key else None, time, reason, quoted(payload))
            yield beam.TaggedOutput("unsent", letter)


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
