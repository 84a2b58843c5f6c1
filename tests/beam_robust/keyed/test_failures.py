"""What keeping shards in memory could get wrong: retries, moves, evictions and updates."""

import math
import random
import time
from unittest import mock

import pytest

from beam_robust.keyed import log, shard, stream
from beam_robust.keyed.residents import Residents
from beam_robust.keyed.table import Table
from river_ext import RobustLinearRegression, RobustLogisticRegression
from tests.beam_robust.fleet.streams import START, bare, by_key, plain_loop, readings
from tests.beam_robust.fleet.test_incidents import loop, plain
from tests.beam_robust.fleet.worker import BAGS, FleetWorker, OneShard

KEYS = [f"k{number}" for number in range(7)]


def assert_equals_the_plain_loop(worker, events, model=None):
    verdicts, models = plain_loop(events, model)
    assert by_key(worker.out["predictions"]) == verdicts
    assert dict(bare(worker.out["models"])) == {key: each.to_dict() for key, each in models.items()}
    assert plain(worker.out["incidents"]) == plain(loop(events, time.time(), model)[0])


@pytest.mark.parametrize("seed", range(25))
def test_retries_moves_and_evictions_change_nothing(seed):
    rng = random.Random(seed)
    events = [
        (key, moment, row)
        for key, moment, row in readings(KEYS, count=130, seed=seed)
        if not (key == "k1" and 50 < moment - START < 90)
    ]
    arrivals = sorted(events, key=lambda event: event[1] + rng.uniform(0, 15))
    options = {"shards": rng.choice([1, 2, 5]), "max_delay": rng.choice([1, 4, 30])}
    worker = FleetWorker(**options, memory=rng.choice([0, 40_000, 120_000, 10**9]))
    processes = [Residents() for _ in range(rng.choice([1, 2, 3]))]

    def bundle(call, *arguments):
        """It runs somewhere, and until it is committed."""
        saved = worker.saved()
        while True:
            worker.process = rng.choice(processes) if rng.random() < 0.95 else Residents()
            call(*arguments)
            if rng.random() < 0.8:
                return
            worker.roll_back(saved)
            saved = worker.saved()

    def fire(watermark):
        for address, timer in list(worker.timers.items()):
            worker.fire(rng.choice([timer.in_turn, timer.in_one_bundle])(watermark), address)

    with (
        mock.patch.object(log, "TAIL_BYTES", rng.choice([0, 1_000, 10**6])),
        mock.patch.object(log, "PARCEL_BYTES", rng.choice([300, 10**6])),
        mock.patch.object(shard, "PIECE_BYTES", rng.choice([8_000, 10**7])),
        mock.patch.object(stream, "LOG_RATIO", rng.choice([0.1, 2.5, 1_000])),
    ):
        while arrivals:
            count = rng.choice([3, 20, 100])
            bundle(worker.send, arrivals[:count])
            del arrivals[:count]
            bundle(fire, min((moment for _, moment, _ in arrivals), default=START))
        bundle(worker.advance, math.inf)
    assert_equals_the_plain_loop(worker, events)


def test_a_bundle_that_fails_half_way_through_a_step_leaves_no_trace():
    events, worker = readings(KEYS), OneShard()
    worker.send(events)
    worker.advance(START + 50)
    saved = worker.saved()
    with mock.patch.object(Table, "trim", side_effect=MemoryError), pytest.raises(MemoryError):
        worker.advance(START + 60)
    worker.roll_back(saved)
    worker.advance(math.inf)
    assert_equals_the_plain_loop(worker, events)


def test_a_shard_that_alternates_between_two_processes_reads_only_the_tails():
    keys = [f"k{number}" for number in range(100)]
    events, worker, processes = readings(keys, count=110), OneShard(), [Residents(), Residents()]
    with mock.patch.object(log, "TAIL_BYTES", 10_000):
        for second in range(110):
            worker.process = processes[second % 2]
            worker.send(events[100 * second : 100 * second + 100])
            worker.advance(START + second + 1)
    # Each checkpoint is read once, by the process that did not write it.
    assert worker.read("checkpoint") <= worker.written("checkpoint")
    assert worker.read("older") == 0 < worker.written("older")
    assert worker.read(*BAGS) < 4 * worker.written(*BAGS)
    worker.advance(math.inf)
    assert_equals_the_plain_loop(worker, events)


@pytest.mark.parametrize(
    ("memory", "dropped"), [(10**9, False), (1_000_000, False), (50_000, True)]
)
def test_memory_stays_under_its_cap(memory, dropped):
    keys = [f"k{number}" for number in range(100)]
    events, worker = readings(keys, count=20), FleetWorker(memory=memory, shards=4)
    for second in range(20):
        worker.send(events[100 * second : 100 * second + 100])
        worker.advance(START + second + 1)
        assert worker.process.weight <= memory
    assert (worker.process.weight > 1_000_000) == (memory == 10**9)
    assert (worker.read("checkpoint") > 0) == dropped
    assert by_key(worker.out["predictions"]) == plain_loop(events)[0]


@pytest.mark.parametrize("keys", [1, 40])
def test_a_lone_row_writes_at_most_400_bytes(keys):
    worker = OneShard()
    events = readings([f"sensor {number}" for number in range(keys)], count=1200 // keys)
    for second, (key, _, row) in enumerate(events):
        if second == 400:
            before = worker.written()
        worker.advance(START + second)
        worker.send([(key, START + second, row | {"c": 0.5})])
    assert (worker.written() - before) / 800 <= 400


def test_after_an_update_the_log_is_replayed_under_the_options_of_before():
    events, worker = readings(["x"], count=60), OneShard()
    worker.send(events)
    worker.advance(START + 40)
    worker.update(RobustLinearRegression(half_life=20), features=["a"], shards=1)
    worker.process = Residents()
    worker.advance(math.inf)

    model = plain_loop(events[:40])[1]["x"]
    model.half_life = 20
    expected = [model.observe_one({"a": row["a"]}, row["y"], t=t) for _, t, row in events[40:]]
    found = worker.out["predictions"][40:]
    assert [each.prediction for each in found] == [each.prediction for each in expected]


@pytest.mark.parametrize(
    ("model", "shards", "message"),
    [(None, 2, "has shards=1, not 2"), (RobustLogisticRegression(), 1, "now has a RobustLogistic")],
)
def test_an_update_that_state_cannot_follow_is_refused(model, shards, message):
    events, worker = readings(KEYS, count=20), OneShard()
    worker.send(events[:70])
    worker.advance(START + 10)
    worker.update(model, shards=shards)
    with pytest.raises(ValueError, match=message):
        worker.send(events[70:])
        worker.advance(math.inf)


def test_a_drain_spreads_its_snapshots_over_firings():
    worker = OneShard(monitor=False)
    worker.send(readings([f"k{number}" for number in range(50)], count=2))
    with mock.patch.object(shard, "PIECE_BYTES", 40_000):  # Ten keys.
        for due in worker.timer.in_turn(math.inf):
            before = len(worker.out["models"])
            worker.fire([due])
            assert len(worker.out["models"]) - before <= 10
    assert len(worker.out["models"]) == len(dict(worker.out["models"])) == 50
