"""JSON in and out of Google Cloud Pub/Sub. Running these needs `beam-robust[gcp]`."""

from collections.abc import Mapping
from typing import Any

import apache_beam as beam
from apache_beam.io.gcp.pubsub import ReadFromPubSub, WriteToPubSub

from .decoding import DecodeJson, TimeUnit
from .encoding import encoded

_MAX_PUBLISHED_BYTES = 9_990_000  # A request takes 10 MB, with its envelope.


class ReadJsonFromPubSub(beam.PTransform):
    """Reads a subscription that holds one JSON object a message, and gives `Messages`.

    The watermark follows the messages' publish times. A row's own time field cannot move it.

    Args:
        subscription: As `projects/PROJECT/subscriptions/NAME`.
        id_label: An attribute that the publisher sets to a unique id. Dataflow then drops a
            message that is published again within ten minutes. Other runners do not support it.

    The other options are those of `ReadJsonFromKafka`, with the publish time as the record's.

    Example:
        >>> read = ReadJsonFromPubSub("projects/windfarm/subscriptions/readings", time="at")
    """

    def __init__(
        self,
        subscription: str,
        *,
        time: str | None = None,
        time_unit: TimeUnit = "s",
        max_future: float | None = 86400.0,
        max_age: float | None = None,
        columns: Mapping[str, type] | None = None,
        id_label: str | None = None,
    ) -> None:
        super().__init__()
        self._read = ReadFromPubSub(subscription=subscription, id_label=id_label)
        self._decode = DecodeJson(
            time=time, time_unit=time_unit, max_future=max_future, max_age=max_age, columns=columns
        )

    def expand(self, begin: beam.pvalue.PBegin) -> Any:
        return begin | "Read" >> self._read | "Json" >> self._decode


class WriteJsonToPubSub(beam.PTransform):
    """Publishes each record as `to_json` gives it, at least once.

    It takes and gives what `WriteJsonToKafka` does. The limit of a message is 10 MB.

    Args:
        topic: As `projects/PROJECT/topics/NAME`.

    Example:
        >>> write = WriteJsonToPubSub("projects/windfarm/topics/outliers")
    """

    def __init__(self, topic: str) -> None:
        super().__init__()
        self._write = WriteToPubSub(topic)

    def expand(self, records: beam.PCollection) -> beam.PCollection:
        messages, unsent = encoded(records, _MAX_PUBLISHED_BYTES, keyed=False)
        _ = messages | "Write" >> self._write
        return unsent
