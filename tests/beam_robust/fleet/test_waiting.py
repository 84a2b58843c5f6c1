"""A hot key's backlog, with pieces made small."""

import math
import random
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from beam_robust.keyed import shard
from tests.beam_robust.fleet.streams import START, by_key, plain_loop, readings, shuffled
from tests.beam_robust.fleet.worker import OneShard

PIECE = 4_000


@pytest.fixture(autouse=True, scope="module")
def small_pieces():
    with mock.patch.object(shard, "PIECE_BYTES", PIECE):
        yield


def test_no_firing_puts_out_more_than_a_piece():
    events = readings(["x"], count=2_000)
    key = OneShard(max_delay=10_000)
    key.send(shuffled(events))
    backlog = key.stored_bytes()
    piece = PIECE / backlog * len(events)

    for due in key.timer.in_turn(math.inf):
        rows = len(key.out["predictions"])
        key.fire([due])
        assert len(key.out["predictions"]) - rows <= 2.1 * piece

    assert by_key(key.out["predictions"]) == plain_loop(events)[0]
    assert key.written() < 2.5 * backlog  # Once in the log, and once in a checkpoint.


def test_a_key_that_always_has_a_backlog_keeps_only_a_few_times_that():
    events = readings(["x"], count=12_000)
    key, sizes = OneShard(allowed_lateness=1_000, max_delay=20), []
    for start in range(0, len(events), 50):
        key.send(events[start : start + 50])
        key.advance(START + start)
        sizes.append(key.stored_bytes())
    assert max(sizes) < 5 * sizes[20]  # The log runs to some four times what it would pack to.
    assert len(key.out["predictions"]) > 10_000


def test_a_backlog_is_read_a_bounded_number_of_times():
    key = OneShard(max_delay=100_000)
    key.send(readings(["x"], count=20_000))
    backlog = key.stored_bytes()
    key.advance(math.inf)
    assert len(key.out["predictions"]) == 20_000
    assert key.read() < 2 * backlog


def test_a_row_from_an_unset_clock_is_told_though_it_is_a_piece_alone():
    events = readings(["x"], count=500)
    key = OneShard()
    key.send([("x", 5, events[0][2]), *events])
    key.advance(math.inf)
    assert [float(record.event_time) for record in key.out["invalid"]] == [5]


@settings(max_examples=30, deadline=None)
@given(
    seed=st.integers(0, 1000),
    max_delay=st.sampled_from([1, 30, 5_000]),
    expire_after=st.sampled_from([None, 200]),
    tied=st.sampled_from([1, 7, 400]),
)
def test_pieces_change_no_result(seed, max_delay, expire_after, tied):
    rng = random.Random(seed)
    events = [
        (name, START + index // tied + index // 300 * 500, row)
        for index, (name, _, row) in enumerate(readings(["x"], count=800))
    ]
    events.sort(key=lambda event: event[1] + rng.uniform(0, 300))
    bundle = rng.choice([30, 200, 800])

    def run():
        key = OneShard(max_delay=max_delay, expire_after=expire_after)
        for start in range(0, len(events), bundle):
            key.advance(min(moment for _, moment, _ in events[start:]))
            key.send(events[start : start + bundle])
        key.advance(math.inf)
        assert key.stored_bytes() == 0 or expire_after is None
        return key.out["predictions"], key.out["late"], key.out["models"][-1]

    in_pieces = run()
    with mock.patch.object(shard, "PIECE_BYTES", math.inf):
        assert in_pieces == run()
    assert len(in_pieces[0]) == len(events)
