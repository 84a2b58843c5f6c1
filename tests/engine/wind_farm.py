"""Readings of many turbines, sent to Kafka as they happen and out of order, and their verdicts."""

import json
import random
import time
from collections import defaultdict
from datetime import datetime

from apache_beam.utils.timestamp import Timestamp

import river_ext
from beam_robust.streams import to_json
from tests.engine import loops, topics

# A wave covers the last SPAN seconds before it is sent.
SPAN = 4


class WindFarm:
    """Keeps what it sends in `rows`. Past the `talkative`, a wave has one row a turbine."""

    def __init__(self, topic: str, turbines: int, talkative: int | None = None) -> None:
        self.rows: list[dict] = []
        self._topic = topic
        self._turbines, self._talkative = turbines, talkative or turbines
        self._random = random.Random(0)
        self._producer = topics.producer()
        self._sent_until = 0.0

    def send_wave(self, rows_each: int, *, pause: float = 2, share: float = 1) -> None:
        """Shuffled, and in two halves, so that a turbine's rows are out of order across bundles."""
        time.sleep(max(0, self._sent_until + SPAN - time.time()))
        self._sent_until = time.time()
        first = round((self._sent_until - SPAN) * 1000) + 1
        wave = [
            self._reading(turbine, millisecond / 1000)
            for turbine in range(round(share * self._turbines))
            for millisecond in self._random.sample(
                range(first, first + SPAN * 1000 - 1), rows_each if turbine < self._talkative else 1
            )
        ]
        self._random.shuffle(wave)
        self.rows += wave
        messages = [json.dumps(row).encode() for row in wave]
        self.send(messages[::2])
        time.sleep(pause)
        self.send(messages[1::2])

    def send(self, messages: list[bytes | None]) -> None:
        """Spread over the partitions, so that no partition holds a turbine's rows in order."""
        for index, message in enumerate(messages):
            self._producer.produce(self._topic, message, partition=index % topics.PARTITIONS)
        assert self._producer.flush(60) == 0

    def _reading(self, turbine: int, moment: float) -> dict:
        gauss, chance = self._random.gauss, self._random.random()
        wind, temp = self._random.choice([(3, 20), (9, 10), (15, 0)])
        wind, temp = gauss(wind, 0.5), gauss(temp, 1)
        power = (50 + turbine % 7) * wind - temp + gauss(0, 1)
        if chance < 0.01:
            power = -9999.0
        elif chance < 0.012:
            temp = gauss(900, 100)
        return {"turbine": f"T{turbine}", "at": moment, "wind": wind, "temp": temp, "power": power}


def seconds(text):
    return datetime.fromisoformat(text).timestamp()


def identity(record):
    return record["key"], round(seconds(record["event_time"]), 3)


def monitored_loop(rows, saved=None):
    """The incidents that the rows give, and those that only the clock can add after the last."""
    return [as_json(part) for part in _monitored(rows, saved)]


def noticed_loop(rows):
    """The notices up to the last row, and those that only the clock can add after it."""
    (told, later), last = _monitored(rows, updates=True), max(row["at"] for row in rows)
    parts = (told, last), (told + later, time.time() + 1e6)
    return [as_json(river_ext.Notices(target="power").add(*part)) for part in parts]


def _monitored(rows, saved=None, **options):
    monitors = {key: river_ext.Monitor.from_dict(each) for key, each in (saved or {}).items()}
    _, told = loops.monitored(sorted(rows, key=lambda row: row["at"]), monitors, **options)
    return told, [each for m in monitors.values() for each in m.advance(time.time() + 1e6)]


def as_json(records):
    return {to_json(each.with_times(_stamp)) for each in records}


def _stamp(moment):
    return Timestamp(micros=round(moment * 1e6))


def plain_loop(rows, saved=None, **options):
    """Each row's verdict, and each turbine's last model."""
    verdicts, models = {}, defaultdict(lambda: river_ext.RobustLinearRegression(**options))
    models |= {key: river_ext.from_dict(each) for key, each in (saved or {}).items()}
    for row in sorted(rows, key=lambda row: row["at"]):
        features = {"wind": row["wind"], "temp": row["temp"]}
        verdict = models[row["turbine"]].observe_one(features, row["power"], t=row["at"])
        verdicts[row["turbine"], row["at"]] = verdict
    return verdicts, {key: json.loads(to_json(model.to_dict())) for key, model in models.items()}
