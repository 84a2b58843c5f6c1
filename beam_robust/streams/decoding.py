"""Turning a broker's messages into rows with event times, or into dead letters."""

import codecs
import datetime
import functools
import reprlib
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, NamedTuple

import apache_beam as beam
import jiter
import pyarrow as pa
from apache_beam.transforms.window import GlobalWindow
from apache_beam.utils import windowed_value
from apache_beam.utils.timestamp import Timestamp

from beam_robust.rows import ARROW_TYPES, EVENT_TIME, Invalid, RowError, column_name

TimeUnit = Literal["s", "ms", "us"]

# A record that quotes its row must still fit in one Kafka message, 1 MB by default.
MAX_MESSAGE_BYTES = 256 * 1024
MAX_QUOTED_BYTES = 64 * 1024

counter = functools.partial(beam.metrics.Metrics.counter, "beam_robust.streams")

_BATCH_BYTES = 4 << 20
_WINDOWS = (GlobalWindow(),)
_MICROS_PER_UNIT = {"s": 10**6, "ms": 10**3, "us": 1}
_EPOCH = datetime.datetime.fromtimestamp(0, datetime.UTC)
_FIRST_TIME = Timestamp.from_rfc3339("0001-01-01T00:00:00Z").micros
_LAST_TIME = Timestamp.from_rfc3339("9999-01-01T00:00:00Z").micros


class Messages(NamedTuple):
    """What a source gives. Each message is in exactly one of the two.

    Attributes:
        rows: Dicts, each stamped with its event time. With `columns`, Arrow record batches, each
            stamped with its earliest row's.
        invalid: `Invalid` records, whose `row` is the message as text.
    """

    rows: beam.PCollection
    invalid: beam.PCollection


def _parse(payload: bytes) -> dict[str, Any]:
    try:
        # Unlike `json`, jiter refuses lone surrogates and deep nesting, which break Beam's coders.
        row = jiter.from_json(payload)
    except ValueError as error:
        raise RowError(f"the message is not JSON: {error}") from None
    if not isinstance(row, dict):
        raise RowError("the message is not a JSON object")
    return row


class DecodeJson(beam.PTransform):
    """Decodes payloads that carry the broker's timestamp. The sources describe the options."""

    def __init__(self, **options: Any) -> None:
        super().__init__()
        self._decode = beam.ParDo(_DecodeJsonFn(**options))

    def expand(self, payloads: beam.PCollection) -> Any:  # Beam would warn of `Messages`.
        outputs = payloads | "Decode" >> self._decode.with_outputs("invalid", main="rows")
        return Messages(outputs.rows, outputs.invalid)


class _DecodeJsonFn(beam.DoFn):
    """Times are whole microseconds here, since a Timestamp costs more to build than a row."""

    def __init__(
        self,
        time: str | None = None,
        time_unit: TimeUnit = "s",
        max_future: float | None = None,
        max_age: float | None = None,
        columns: Mapping[str, type] | None = None,
        parse: Callable[[bytes], Any] = _parse,
    ) -> None:
        if time_unit not in _MICROS_PER_UNIT:
            raise ValueError(f"time_unit must be 's', 'ms' or 'us', not {time_unit!r}")
        for name, seconds in [("max_future", max_future), ("max_age", max_age)]:
            if seconds is not None and not seconds >= 0:
                raise ValueError(f"{name} must be None or at least 0 seconds, not {seconds!r}")
        self._field = None if time is None else column_name("time", time)
        self._unit, self._max_future, self._max_age = time_unit, max_future, max_age
        self._parse, self._columns, self._time_column = parse, columns, time or "event_time"
        if columns is not None and not (
            isinstance(columns, Mapping)
            and all(kind in ARROW_TYPES for kind in columns.values())
            and self._time_column not in columns
        ):
            raise ValueError("columns must be a dict of str, float, int or bool, without the time")

    def start_bundle(self) -> None:
        self._rows: list[dict[str, Any]] = []
        self._count = self._bytes = 0

    def process(self, payload: Any, stamped: Any = beam.DoFn.WindowedValueParam) -> Iterable[Any]:
        now, micros = time.time_ns() // 1000, stamped.timestamp_micros
        # A dead letter stamped in the future would never leave a window.
        sent = min(micros, now)
        if micros - now > 60e6:  # It has moved its partition's watermark to the present.
            counter("stamped_ahead").inc()
        try:
            if not payload:
                raise RowError("the message is empty")
            if len(payload) > MAX_MESSAGE_BYTES:
                raise RowError(f"the message is over the limit of {MAX_MESSAGE_BYTES:,} bytes")
            row = self._parse(payload.removeprefix(codecs.BOM_UTF8))
            if self._field is not None:
                micros = _read_time(row, self._field, self._unit)
            if self._max_future is not None and micros - now > self._max_future * 1e6:
                raise RowError(f"the time is more than {self._max_future:g} s ahead of the clock")
            if self._max_age is not None and sent - micros > self._max_age * 1e6:
                raise RowError(f"the row was more than {self._max_age:g} s old when it was sent")
            if self._columns is not None:
                row = {name: _cell(row, name, kind) for name, kind in self._columns.items()}
        except (RowError, UnicodeDecodeError) as error:
            counter("invalid").inc()
            letter = Invalid(None, Timestamp(micros=sent), str(error), quoted(payload or b""))
            return [beam.TaggedOutput("invalid", windowed_value.create(letter, sent, _WINDOWS))]
        self._count += 1
        if self._columns is None:
            return [windowed_value.create(row, micros, _WINDOWS)]
        row[self._time_column] = micros
        self._rows.append(row)
        self._bytes += len(payload)
        return self.finish_bundle() if self._bytes >= _BATCH_BYTES else ()

    def finish_bundle(self) -> Iterable[Any]:
        counter("rows").inc(self._count)
        rows, time = self._rows, self._time_column
        self.start_bundle()
        if rows and self._columns is not None:
            types = {name: ARROW_TYPES[kind] for name, kind in self._columns.items()}
            batch = pa.RecordBatch.from_pylist(rows, pa.schema(types | {time: EVENT_TIME}))
            yield windowed_value.create(batch, min(row[time] for row in rows), _WINDOWS)


def quoted(payload: bytes) -> str:
    """The start of a message, as text for a dead letter."""
    return payload[:MAX_QUOTED_BYTES].decode(errors="backslashreplace")


def _cell(row: dict[str, Any], name: str, kind: type) -> Any:
    """Arrow would fail a whole batch for one value, or cut 1.5 down to 1."""
    value = row.get(name)
    if type(value) is int:
        if kind in (int, float) and abs(value) < 2**63:
            return kind(value)
    elif value is None or type(value) is kind:
        return value
    raise RowError(f"{name!r} holds {reprlib.repr(value)}, which does not fit {kind.__name__}")


def _read_time(row: dict[str, Any], field: str, unit: TimeUnit) -> int:
    value = row.get(field)
    if value is None:
        raise RowError(f"the time field {field!r} is missing")
    try:
        micros = _to_micros(value if type(value) is float else str(value), unit)
    except (ValueError, OverflowError):
        raise RowError(
            f"the time field {field!r} holds {reprlib.repr(value)}, "
            "which is neither ISO 8601 nor a Unix time"
        ) from None
    if not _FIRST_TIME <= micros <= _LAST_TIME:
        raise RowError(f"the time field {field!r} is out of range for time_unit={unit!r}")
    return micros


def _to_micros(value: str | float, unit: TimeUnit) -> int:
    try:
        return round(float(value) * _MICROS_PER_UNIT[unit])
    except ValueError:
        moment = datetime.datetime.fromisoformat(str(value))
    return (moment.replace(tzinfo=moment.tzinfo or datetime.UTC) - _EPOCH) // moment.resolution
