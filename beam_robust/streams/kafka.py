"""JSON in and out of Kafka, through Beam's Java KafkaIO."""

import functools
import math
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any, Literal

import apache_beam as beam
from apache_beam.io.kafka import ReadFromKafka, WriteToKafka

from ..runners import prevent_lost_rows
from .backlog import held
from .decoding import DecodeJson, TimeUnit
from .encoding import encoded

# Offsets live in the runner's checkpoints. An auto-commit could run ahead of them and lose rows.
_CONSUMER_DEFAULTS = {"enable.auto.commit": "false", "isolation.level": "read_committed"}
_ENVELOPE_BYTES = 128  # Kafka counts a record's headers, and its batch's, toward the limit.


class ReadJsonFromKafka(beam.PTransform):
    """Reads a topic that holds one JSON object a message, and gives `Messages`.

    The watermark follows the timestamps of the Kafka records, and never passes the wall clock. A
    row's own time field cannot move it, so a row stamped 2099 makes no other row late. The manual's
    page on deployment says which topics stall it, or move it too soon.

    Args:
        servers: The brokers, as `host:port,host:port`.
        topic: The topic to read.
        start: Where a new job begins: `"earliest"`, `"latest"` or a datetime (UTC if it has no
            zone). A restored job goes on.
        group: A consumer group, to which each checkpoint commits its offsets. A new job begins at
            those, unless `start` is a datetime.
        log_append_time: Set this if the topic's `message.timestamp.type` is `LogAppendTime`.
        time: The field with the event time: ISO 8601 text (UTC if it has no zone) or a Unix time.
            By default, the event time is the record's timestamp.
        time_unit: The unit of Unix times: `"s"`, `"ms"` or `"us"`.
        max_future: A row stamped more than this many seconds ahead of the clock is invalid.
        max_age: A row stamped more than this many seconds before its record is invalid. Keep it
            below the allowed lateness of a later window, which would drop the row without a trace.
        columns: Gives Arrow record batches, of these fields and their types (`str`, `float`, `int`
            or `bool`), and of the event time under the name of `time`, or as `event_time`. A
            missing field is null, and a row with a value of another type is invalid.
        stop_after: Read for this many seconds and stop. The rows are then a bounded collection.
        consumer_config: Further Kafka consumer settings.
        expansion_service: As for Beam's `ReadFromKafka`.

    Example:
        >>> read = ReadJsonFromKafka("localhost:9092", "readings", time="at", time_unit="ms")
    """

    def __init__(
        self,
        servers: str,
        topic: str,
        *,
        start: Literal["earliest", "latest"] | datetime = "earliest",
        group: str | None = None,
        log_append_time: bool = False,
        time: str | None = None,
        time_unit: TimeUnit = "s",
        max_future: float | None = 86400.0,
        max_age: float | None = None,
        columns: Mapping[str, type] | None = None,
        stop_after: float | None = None,
        consumer_config: Mapping[str, str] | None = None,
        expansion_service: Any = None,
    ) -> None:
        super().__init__()
        if stop_after is not None and not 0 < stop_after < math.inf:
            raise ValueError(f"stop_after must be a positive number of seconds, not {stop_after!r}")
        if group is not None and stop_after is not None:
            raise ValueError("group must be None with stop_after, which has no checkpoints")
        since = None
        if isinstance(start, datetime):
            since = math.floor(1000 * start.replace(tzinfo=start.tzinfo or UTC).timestamp())
        elif start not in ("earliest", "latest"):
            raise ValueError(f"start must be 'earliest', 'latest' or a datetime, not {start!r}")
        reset = {"auto.offset.reset": "latest" if start == "latest" else "earliest"}
        given = {**(consumer_config or {}), **({"group.id": group} if group else {})}
        self._read = functools.partial(
            ReadFromKafka,
            _client_config(servers, topic, _CONSUMER_DEFAULTS | reset | given),
            [topic],
            start_read_time=since,
            commit_offset_in_finalize=bool(group),
            timestamp_policy="LogAppendTime" if log_append_time else "CreateTime",
            max_read_time=stop_after and math.ceil(stop_after),
            expansion_service=expansion_service,
        )
        self._decode = DecodeJson(
            time=time, time_unit=time_unit, max_future=max_future, max_age=max_age, columns=columns
        )

    def expand(self, begin: beam.pvalue.PBegin) -> Any:
        prevent_lost_rows(begin.pipeline)
        payloads = begin | "Read" >> self._read() | "Payloads" >> beam.Values()
        messages = payloads | "Json" >> self._decode
        if payloads.is_bounded or self._read.keywords["timestamp_policy"] != "CreateTime":
            return messages
        return messages._replace(rows=held(messages.rows, payloads))


class WriteJsonToKafka(beam.PTransform):
    """Writes each record to a topic as `to_json` gives it, at least once.

    A record's `key` is the Kafka key, so one key's records share a partition. A `(key, value)`
    pair, such as a model's snapshot, is written as an object with those two names, and an Arrow
    record batch as a message for each row. The result is an `Invalid` for each record that was not
    sent, since it is over the producer's `max.request.size`, 1 MB by default.

    Args:
        servers: The brokers, as `host:port,host:port`.
        topic: The topic to write.
        producer_config: Further Kafka producer settings.
        expansion_service: As for Beam's `WriteToKafka`.

    Example:
        >>> write = WriteJsonToKafka("localhost:9092", "outliers")
    """

    def __init__(
        self,
        servers: str,
        topic: str,
        *,
        producer_config: Mapping[str, str] | None = None,
        expansion_service: Any = None,
    ) -> None:
        super().__init__()
        self._config = _client_config(servers, topic, {"acks": "all", **(producer_config or {})})
        self._limit = int(self._config.get("max.request.size", 2**20)) - _ENVELOPE_BYTES
        self._topic, self._service = topic, expansion_service

    def expand(self, records: beam.PCollection) -> beam.PCollection:
        messages, unsent = encoded(records, self._limit, keyed=True)
        write = WriteToKafka(self._config, self._topic, expansion_service=self._service)
        _ = messages | "Write" >> write
        return unsent


def _client_config(servers: str, topic: str, settings: Mapping[str, str]) -> dict[str, str]:
    for name, value in [("servers", servers), ("topic", topic)]:
        if not value or not isinstance(value, str) or "@" in value:  # Never quote a password.
            raise ValueError(f"{name} must be text that is not empty, with no user or password")
    return {name: str(value) for name, value in {**settings, "bootstrap.servers": servers}.items()}
