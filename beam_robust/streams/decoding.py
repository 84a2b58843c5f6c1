"""Turning a broker's messages into rows with event times, or into dead letters."""

import codecs
import datetime
import reprlib
import time
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import apache_beam as beam
import jiter
from apache_beam.transforms.window import TimestampedValue
from apache_beam.typehints.decorators import IOTypeHints
from apache_beam.utils.timestamp import Timestamp

from beam_robust.rows import Invalid, RowError

TimeUnit = Literal["s", "ms", "us"]

# A record that quotes its row must still fit in one Kafka message, 1 MB by default.
MAX_MESSAGE_BYTES = 256 * 1024
MAX_QUOTED_BYTES = 64 * 1024

_MICROS_PER_UNIT = {"s": 10**6, "ms": 10**3, "us": 1}
_FIRST_TIME = Timestamp.from_rfc3339("0001-01-01T00:00:00Z")
_LAST_TIME = Timestamp.from_rfc3339("9999-01-01T00:00:00Z")


class Messages(NamedTuple):
    """What a source gives. Each message is in exactly one of the two.

    Attributes:
        rows: Dicts, each stamped with its event time.
        invalid: `Invalid` records, whose `row` is the message as text.
    """

    rows: beam.PCollection
    invalid: beam.PCollection


class GivesMessages(beam.PTransform):
    """A transform whose result is `Messages`."""

    def default_type_hints(self) -> IOTypeHints:
        # Beam would read `expand`'s annotation, and warn that it is not a PCollection.
        return IOTypeHints.empty()


class DecodeJson(GivesMessages):
    """Decodes payloads that carry the broker's timestamp. The sources describe the options."""

    def __init__(
        self,
        *,
        time: str | None,
        time_unit: TimeUnit,
        max_future: float | None,
        max_age: float | None,
    ) -> None:
        super().__init__()
        if time is not None and not isinstance(time, str):
            raise TypeError(f"time must be the name of a field, not {time!r}")
        if time_unit not in _MICROS_PER_UNIT:
            raise ValueError(f"time_unit must be 's', 'ms' or 'us', not {time_unit!r}")
        for name, seconds in [("max_future", max_future), ("max_age", max_age)]:
            if seconds is not None and not seconds >= 0:
                raise ValueError(f"{name} must be None or at least 0 seconds, not {seconds!r}")
        self._decode = _DecodeJsonFn(time, time_unit, max_future, max_age)

    def expand(self, payloads: beam.PCollection) -> Messages:
        outputs = payloads | "Decode" >> beam.ParDo(self._decode).with_outputs(
            "invalid", main="rows"
        )
        return Messages(outputs.rows, outputs.invalid)


class _DecodeJsonFn(beam.DoFn):
    def __init__(
        self, field: str | None, unit: TimeUnit, max_future: float | None, max_age: float | None
    ) -> None:
        self._field = field
        self._unit = unit
        self._max_future = max_future
        self._max_age = max_age
        self._rows = beam.metrics.Metrics.counter("beam_robust.streams", "rows")
        self._invalid = beam.metrics.Metrics.counter("beam_robust.streams", "invalid")

    def process(
        self, payload: bytes | None, stamp: Any = beam.DoFn.TimestampParam
    ) -> Iterator[Any]:
        now = Timestamp.of(time.time())
        # A dead letter stamped in the future would never leave a window.
        sent = min(stamp, now)
        try:
            row = _parse(payload)
            event_time = stamp if self._field is None else _read_time(row, self._field, self._unit)
            self._check_time(event_time, sent, now)
        except RowError as error:
            self._invalid.inc()
            text = (payload or b"")[:MAX_QUOTED_BYTES].decode(errors="backslashreplace")
            letter = Invalid(None, sent, str(error), text)
            yield beam.pvalue.TaggedOutput("invalid", TimestampedValue(letter, sent))
        else:
            self._rows.inc()
            yield TimestampedValue(row, event_time)

    def _check_time(self, event_time: Timestamp, sent: Timestamp, now: Timestamp) -> None:
        if self._max_future is not None and float(event_time - now) > self._max_future:
            raise RowError(f"the time is more than {self._max_future:g} s ahead of the clock")
        if self._max_age is not None and float(sent - event_time) > self._max_age:
            raise RowError(f"the row was more than {self._max_age:g} s old when it was sent")


def _parse(payload: bytes | None) -> dict[str, Any]:
    if not payload:
        raise RowError("the message is empty")
    if len(payload) > MAX_MESSAGE_BYTES:
        raise RowError(f"the message is over the limit of {MAX_MESSAGE_BYTES:,} bytes")
    try:
        # Unlike `json`, jiter refuses lone surrogates and deep nesting, which break Beam's coders.
        row = jiter.from_json(payload.removeprefix(codecs.BOM_UTF8))
    except ValueError as error:
        raise RowError(f"the message is not JSON: {error}") from None
    if not isinstance(row, dict):
        raise RowError("the message is not a JSON object")
    return row


def _read_time(row: dict[str, Any], field: str, unit: TimeUnit) -> Timestamp:
    value = row.get(field)
    if value is None:
        raise RowError(f"the time field {field!r} is missing")
    try:
        event_time = _to_timestamp(str(value), unit)
    except (ValueError, OverflowError):
        raise RowError(
            f"the time field {field!r} holds {reprlib.repr(value)}, "
            "which is neither ISO 8601 nor a Unix time"
        ) from None
    if not _FIRST_TIME <= event_time <= _LAST_TIME:
        raise RowError(f"the time field {field!r} is out of range for time_unit={unit!r}")
    return event_time


def _to_timestamp(text: str, unit: TimeUnit) -> Timestamp:
    try:
        return Timestamp(micros=round(float(text) * _MICROS_PER_UNIT[unit]))
    except ValueError:
        moment = datetime.datetime.fromisoformat(text)
    zoned = moment.replace(tzinfo=moment.tzinfo or datetime.UTC)
    return Timestamp.from_utc_datetime(zoned.astimezone(datetime.UTC))
