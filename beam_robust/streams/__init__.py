"""Sources and sinks for streams of JSON messages, on Kafka and Pub/Sub."""

from .decoding import Messages
from .encoding import to_json
from .kafka import ReadJsonFromKafka, WriteJsonToKafka
from .pubsub import ReadJsonFromPubSub, WriteJsonToPubSub

__all__ = [
    "Messages",
    "ReadJsonFromKafka",
    "ReadJsonFromPubSub",
    "WriteJsonToKafka",
    "WriteJsonToPubSub",
    "to_json",
]
