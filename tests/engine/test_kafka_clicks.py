"""pipelines/kafka_clicks.py on Kafka and Flink, through a crash.

Its topics have LogAppendTime, and one partition of the clicks stays empty.
"""

import json
import random
import sys
import time
from types import SimpleNamespace

import pytest

from beam_robust import LabelledFleet
from tests.engine import loops, topics
from tests.engine.services import KAFKA, wait_for

WAIT, SPAN, USERS = 8, 3, 40
JOB = [
    *(sys.executable, "-m", "pipelines.kafka_clicks"),
    *(f"--servers={KAFKA}", "--shown=shown", "--clicks=clicks", "--log-append-time"),
    *(f"--wait={WAIT}", "--lateness=10", "--max-delay=2", "--checkpointing_interval=5000"),
]


class Shop:
    def __init__(self, offers="shown", clicks="clicks"):
        self._topics = offers, clicks
        self.shown, self.clicks = [], {}
        self._random, self._producer = random.Random(0), topics.producer()

    def send_wave(self, count=200):
        """The last SPAN seconds, out of order. The clicks are sent before their offers."""
        time.sleep(SPAN)
        rng, first = self._random, round((time.time() - SPAN) * 1000)
        offers = []
        for millisecond in rng.sample(range(first + 1, first + SPAN * 1000 - 1000), count):
            user, price, at = rng.randrange(USERS), rng.uniform(1, 50), millisecond / 1000
            offer = {"id": f"o{millisecond}", "user": f"u{user}", "at": at, "price": price}
            offers.append(offer | {"rank": rng.randrange(5)})
            if rng.random() < 0.9 - price / 100 - user % 2 * 0.3:
                # Whole microseconds that no other event has.
                self.clicks[offer["id"]] = round(
                    at + rng.randrange(900) / 1e3 + len(offers) / 1e6, 6
                )
                self.send(self._topics[1], {"id": offer["id"], "at": self.clicks[offer["id"]]}, 0)
        for index, offer in enumerate(offers):
            self.send(self._topics[0], offer, index % topics.PARTITIONS)
        self.shown += offers
        assert self._producer.flush(60) == 0

    def send(self, topic, message, partition):
        self._producer.produce(topic, json.dumps(message).encode(), partition=partition)


def in_order(shop):
    """Each offer's id and features, first with None and then with whether it was clicked."""
    steps = [(offer["at"], offer["at"], None, offer) for offer in shop.shown]
    for offer in shop.shown:
        settled = shop.clicks.get(offer["id"], round(offer["at"] + WAIT, 6))
        steps.append((settled, offer["at"], offer["id"] in shop.clicks, offer))
    return [
        (offer["id"], {name: offer[name] for name in ("user", "price", "rank")}, clicked)
        for *_, clicked, offer in sorted(steps, key=lambda step: step[:2])
    ]


@pytest.fixture(scope="module")
def run(flink):
    topics.create("shown", "clicks", timestamps="LogAppendTime")
    topics.create(*(f"shown.{name}" for name in LabelledFleet._fields))
    read = {name: topics.Reader(f"shown.{name}").records for name in LabelledFleet._fields}
    shop = Shop()

    def settled():
        job.client.check_alive()
        return len({outcome["id"] for outcome in read["outcomes"]()})

    with flink.job("clicks", *JOB) as job:
        shop.send("clicks", {"id": "stray", "at": time.time()}, 0)
        shop.send_wave()
        wait_for(lambda: settled() == len(shop.shown), "the first outcomes")
        shop.send_wave()
        job.wait_for_checkpoint()
        shop.send_wave()
        flink.kill_and_replace_task_manager()
        shop.send_wave()
        wait_for(lambda: job.checkpoints()["restored"], "a restore")
        wait_for(lambda: settled() == len(shop.shown), "the job to catch up")
        job.wait_for_checkpoint()
        outputs = {name: records() for name, records in read.items()}
    expected = loops.pool(in_order(shop))
    return SimpleNamespace(shop=shop, expected=expected, **outputs)


def test_every_prediction_is_the_plain_loops(run):
    found = {(each["carried"]["id"], each["prediction"]) for each in run.predictions}
    assert found == run.expected.items()


def test_every_offer_is_settled_with_the_error_of_its_own_prediction(run):
    for each in run.outcomes:
        clicked, predicted = each["id"] in run.shop.clicks, run.expected[each["id"]]
        assert (each["target"], each["defaulted"]) == (clicked, not clicked)
        assert (each["prediction"], each["error"]) == (predicted, clicked - predicted)
    assert {each["id"] for each in run.outcomes} == run.expected.keys()


def test_only_the_stray_click_is_set_aside(run):
    assert {(each["id"], each["reason"]) for each in run.unmatched} == {("stray", "no request")}
    assert run.late == run.invalid == []
