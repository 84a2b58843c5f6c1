"""Kafka topics and Pub/Sub subscriptions, read as if they were JSON Lines."""

import dataclasses
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import apache_beam as beam
import pyarrow as pa
from apache_beam.transforms.window import GlobalWindows
from apache_beam.utils.timestamp import Timestamp

from beam_robust import streams
from beam_robust.cli.errors import UserError
from beam_robust.cli.reading import roles, times
from beam_robust.cli.reading.convert import INVALID, convert
from beam_robust.cli.reading.jsonlines import split_objects
from beam_robust.cli.reading.nested import open_nested
from beam_robust.cli.reading.plan import Plan, Source
from beam_robust.cli.reading.request import Request
from beam_robust.cli.reading.transform import Rows, tagged
from beam_robust.rows import Invalid
from beam_robust.streams.decoding import DecodeJson

_BATCH_ROWS = 10_000


@dataclass(frozen=True, kw_only=True)
class Stream:
    """A topic or a subscription.

    Attributes:
        url: `kafka://HOST:PORT/TOPIC` or `pubsub://projects/P/subscriptions/S`.
        stop_after: Seconds after which reading ends. None for a live run.
        lateness: In a live run, how many seconds after its time a row may be sent.
        flush_every: In a live run, the seconds between output files.
        kafka_config: Settings for Kafka's consumer.
    """

    url: str
    stop_after: float | None = None
    lateness: float = 60.0
    flush_every: float = 60.0
    log_append_time: bool = False
    kafka_config: Mapping[str, str] = field(default_factory=dict, repr=False)

    def plan(self, request: Request) -> Plan:
        """With no file to look at, the options alone say how to read."""
        request = roles.with_limits(roles.assign_unseen(request))
        decimals = dict.fromkeys(request.measures, request.decimal or ".")
        source = Source(self.url, decimals, request.date_order, request.time_format)
        return Plan.build(request, (source,), request.categories, {})

    def read(self, pipeline: beam.Pipeline, plan: Plan) -> Rows:
        """The messages as record batches."""
        source = self._source()
        source._decode = DecodeJson(parse=_as_text)  # `_ConvertFn` parses a bundle at once.
        messages = pipeline | "Messages" >> source
        outputs = (
            (messages.rows, messages.invalid)
            | "AllMessages" >> beam.Flatten()
            | "Read" >> beam.ParDo(_ConvertFn(plan)).with_outputs(*Rows._fields)
        )
        return Rows(*(outputs[tag] for tag in Rows._fields))

    def _source(self) -> streams.ReadJsonFromKafka | streams.ReadJsonFromPubSub:
        scheme, _, address = self.url.partition("://")
        if scheme == "pubsub":
            if self.stop_after is not None:
                raise UserError("--stop-after is for Kafka. A Pub/Sub subscription has no end.")
            return streams.ReadJsonFromPubSub(address)
        return streams.ReadJsonFromKafka(
            *address.rstrip("/").split("/"),
            log_append_time=self.log_append_time,
            stop_after=self.stop_after,
            consumer_config=dict(self.kafka_config),
        )


def is_stream(source: str) -> bool:
    """Whether an input names a topic or a subscription."""
    return source.startswith(("kafka://", "pubsub://"))


def _as_text(payload: bytes) -> str:
    text = payload.decode()
    return text if text.strip() else repr(text)  # A blank line would be skipped, and not counted.


class _ConvertFn(beam.DoFn):
    """Converts the messages of a bundle together, stamped with the earliest one's time."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan

    def start_bundle(self) -> None:
        self._messages: list[str | Invalid] = []
        self._stamps: list[Timestamp] = []

    def process(self, message: Any, stamp: Any = beam.DoFn.TimestampParam) -> Iterator[Any]:
        self._messages.append(message)
        self._stamps.append(stamp)
        if len(self._messages) >= _BATCH_ROWS:
            yield from self.finish_bundle()

    def finish_bundle(self) -> Iterator[Any]:
        if self._messages:
            for output in tagged(*self._convert()):
                stamped = GlobalWindows.windowed_value(output.value, min(self._stamps))
                yield beam.pvalue.TaggedOutput(output.tag, stamped)
            self.start_bundle()

    def _convert(self) -> tuple[pa.RecordBatch, pa.RecordBatch]:
        request, (source,) = self._plan.request, self._plan.sources
        chunk = split_objects([m for m in self._messages if isinstance(m, str)])
        chunk = chunk._replace(cells=open_nested(chunk.cells, request.wanted))
        if source.time_format is None and len(request.time) == 1:
            numeric = times.numeric_format(chunk.column(request.time[0]))
            source = dataclasses.replace(source, time_format=numeric and "epoch")
        valid, invalid, _ = convert(chunk, self._plan, source, 0)
        letters = invalid.select(["reason", "row"]).to_pylist() + [
            {"reason": m.reason, "row": m.row} for m in self._messages if isinstance(m, Invalid)
        ]
        # A message has no line number.
        valid = valid.set_column(
            valid.num_columns - 1, valid.schema[-1], pa.nulls(len(valid), "int64")
        )
        return valid, pa.RecordBatch.from_pylist(
            [{"file": source.path} | r for r in letters], INVALID
        )
