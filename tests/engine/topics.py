"""Writing to and reading from the test broker."""

import json
from typing import Any

from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewPartitions, NewTopic

from tests.engine.services import KAFKA

PARTITIONS = 2
_CLIENT = {"bootstrap.servers": KAFKA, "log_level": 2}


def create(*names: str, timestamps: str = "CreateTime") -> None:
    admin = AdminClient(_CLIENT)
    config = {"message.timestamp.type": timestamps}
    new = [NewTopic(name, PARTITIONS, config=config) for name in names]
    for created in admin.create_topics(new).values():
        created.result()


def add_partition(name: str) -> None:
    admin = AdminClient(_CLIENT)
    admin.create_partitions([NewPartitions(name, PARTITIONS + 1)])[name].result()


def producer(settings: dict[str, str] | None = None) -> Producer:
    """Without idempotence, a retry on a new topic puts the first records after later ones."""
    in_order = {"queue.buffering.max.messages": 0, "enable.idempotence": True}
    return Producer(_CLIENT | in_order | (settings or {}))


class Reader:
    """Everything that has been written to a topic so far."""

    def __init__(self, topic: str) -> None:
        self._consumer = Consumer(_CLIENT | {"group.id": "tests", "enable.auto.commit": False})
        self._consumer.assign(
            [TopicPartition(topic, number, OFFSET_BEGINNING) for number in range(PARTITIONS)]
        )
        self._records: list[Any] = []

    def records(self) -> list[Any]:
        while messages := self._consumer.consume(10_000, timeout=0.2):
            self._records += [json.loads(message.value()) for message in messages]
        return self._records
