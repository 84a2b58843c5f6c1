"""A key's state and timer over time."""

import math
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from beam_robust.blocks.parcels import PARCEL_BYTES
from beam_robust.keyed import shard
from beam_robust.keyed.residents import Residents
from tests.beam_robust.fleet.streams import START, bare, by_key, plain_loop, readings, shuffled
from tests.beam_robust.fleet.worker import BAGS, OneShard


@given(
    delays=st.lists(st.floats(0, 30), min_size=1, max_size=50),
    max_delay=st.sampled_from([0.001, 1, 7]),
    lateness=st.sampled_from([0, 2.5, 30]),
)
def test_rows_come_out_in_order_within_the_stated_delay(delays, max_delay, lateness):
    events = readings(["x"], count=len(delays), step=0.75)
    arrivals = sorted(
        (event[1] + delay, event) for event, delay in zip(events, delays, strict=True)
    )
    key = OneShard(max_delay=max_delay, allowed_lateness=lateness)

    sent, promised = [], []
    for now, event in arrivals:
        watermark = now - 10
        key.advance(watermark)
        key.send([event])
        key.advance(watermark)
        sent.append(event[1])
        if event[1] + lateness >= watermark + 0.001:
            promised.append(event[1])
        out = {float(record.event_time) for record in key.out["predictions"] + key.out["late"]}
        assert out >= {moment for moment in sent if moment + lateness + max_delay <= watermark}
    key.advance(math.inf)

    learned = [float(record.event_time) for record in key.out["predictions"]]
    late = [float(record.event_time) for record in key.out["late"]]
    assert sorted(learned + late) == sorted(sent)
    assert set(promised) <= set(learned)
    on_time = [event for event in events if event[1] in learned]
    assert by_key(key.out["predictions"]) == plain_loop(on_time)[0]


def test_no_output_is_stamped_behind_the_watermark():
    key = OneShard()
    key.send(readings(["x"], count=300))
    for watermark in range(START, START + 4000, 13):
        before = {name: len(stamps) for name, stamps in key.stamps.items()}
        key.advance(watermark + 13)
        for name, stamps in key.stamps.items():
            assert all(stamp >= watermark for stamp in stamps[before.get(name, 0) :])
    assert set(key.stamps) == {"predictions", "outliers", "models", "incidents", "open_alerts"}


def test_live_rows_keep_the_stated_delay_however_many_wait():
    start = int(time.time()) - 100
    key = OneShard()
    key.send(readings(["x"], count=1024, start=start, step=1 / 16))
    for second in range(1, 10):
        key.advance(start + second)
        assert len(key.out["predictions"]) == 16 * second


@pytest.mark.parametrize("lateness", [0, 60])
def test_a_live_key_keeps_up_when_a_bundle_lasts_longer_than_max_delay(lateness):
    start = int(time.time())
    events = readings(["x"], count=600, start=start)
    key = OneShard(allowed_lateness=lateness)
    key.send([("x", start + 50_000, events[0][2])])  # A row far ahead must not hide the others.
    for second in range(0, 600, 3):
        key.send(events[second : second + 3])
        key.fire(key.timer.in_one_bundle(start + second))
        assert len(key.out["predictions"]) >= second - lateness - 10


def test_a_backlog_takes_a_few_bundles():
    key = OneShard()
    key.send(readings(["x"], count=5000))
    for _ in range(2):
        key.fire(key.timer.in_one_bundle(math.inf))
    assert len(key.out["predictions"]) == 5000


@given(
    watermarks=st.lists(st.integers(0, 130), max_size=8), order=st.randoms(use_true_random=False)
)
def test_timers_that_fire_together_in_any_order_leave_each_row_in_its_window(watermarks, order):
    events = readings(["x"], count=100)
    key = OneShard(expire_after=20)
    key.send(events)
    for watermark in [*sorted(watermarks), *[math.inf] * 4]:
        times = key.timer.in_one_bundle(START + watermark)
        before = len(key.stamps["predictions"])
        key.fire(order.sample(times, len(times)))
        assert all(stamp >= float(times[0]) for stamp in key.stamps["predictions"][before:])

    verdicts, models = plain_loop(events)
    assert by_key(key.out["predictions"]) == verdicts
    assert list(map(math.floor, key.stamps["predictions"])) == [moment for _, moment, _ in events]
    assert bare(key.out["models"])[-1] == ("x", models["x"].to_dict())
    assert (key.stored_bytes(), key.timer.due) == (0, None)


def test_an_idle_key_emits_its_snapshot_and_leaves_nothing():
    events = readings(["x"], count=40)
    key = OneShard(expire_after=100, snapshot_every=10**7)
    key.send(events)

    key.advance(START + 139)
    assert key.stored_bytes() > 0
    assert key.out["models"] == []
    key.advance(START + 141)

    assert bare(key.out["models"]) == [("x", plain_loop(events)[1]["x"].to_dict())]
    assert (key.stored_bytes(), key.timer.due) == (0, None)


@pytest.mark.parametrize("order", ["event_time", "arrival"])
def test_a_key_with_only_bad_rows_leaves_nothing(order):
    key = OneShard(expire_after=100, order=order)
    key.send([("x", START, "junk"), ("x", START, {"a": [], "y": 1.0})])
    key.advance(START + 102)
    assert len(key.out["invalid"]) == 2
    assert (key.stored_bytes(), key.timer.due) == (0, None)


def test_a_quiet_key_sets_no_timer_once_its_snapshot_is_out():
    key = OneShard(snapshot_every=60)
    key.send(readings(["x"], count=5))
    key.advance(START + 120)
    assert (len(key.out["models"]), key.timer.due) == (1, None)


def test_state_does_not_grow_with_the_rows_seen():
    key, sizes = OneShard(max_delay=100), []
    for round_ in range(20):
        start = START + 1000 * round_
        key.send(readings(["x"], count=1000, start=start, seed=round_))
        key.advance(start + 1000)
        sizes.append(key.stored_bytes())
    assert len(key.out["predictions"]) == 20_000
    assert max(sizes[10:]) < 1.1 * max(sizes[:3])


def test_a_row_that_only_waits_reads_nothing_but_the_head():
    events = readings(["x"], count=10)
    key = OneShard()
    key.send(events[:5])
    key.advance(START + 5)
    key.process, before = Residents(), key.read(*BAGS)
    for event in events[5:]:
        key.send([event])
    assert key.read(*BAGS) == before


def test_a_backlog_is_read_a_few_times_and_written_a_few_times():
    events = readings(["x"], count=50_000)
    key = OneShard()
    key.send(shuffled(events))
    backlog = key.stored_bytes()

    for watermark in range(START, START + 50_100, 50):
        key.advance(watermark)

    assert [float(record.event_time) for record in key.out["predictions"]] == [
        moment for _, moment, _ in events
    ]
    assert key.firings < shard.BACKLOG_PERIODS + 30
    assert key.read(*BAGS) < 4 * backlog
    assert key.written() < 4 * backlog


def test_a_backlog_that_keeps_being_fed_is_read_a_few_times():
    events = readings(["x"], count=20_000)
    key = OneShard()
    key.send(events[:10_000])
    backlog = key.stored_bytes()

    for start in range(0, 10_000, 20):
        key.send(events[10_000 + start : 10_020 + start])
        key.advance(START + start)
    key.advance(math.inf)

    assert len(key.out["predictions"]) == 20_000
    assert key.read(*BAGS) < 10 * backlog


def test_wide_rows_are_written_in_bounded_pieces():
    events = readings(["x"], count=40)
    key = OneShard(max_delay=100)
    key.send([(k, t, row | {"note": str(t) * 50_000}) for k, t, row in events])
    key.advance(math.inf)
    assert (
        max(size for cell in key.state["0"].values() for size in cell.writes) <= PARCEL_BYTES + 14
    )
    assert by_key(key.out["predictions"]) == plain_loop(events)[0]
