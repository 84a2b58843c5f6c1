"""What a group's keys tell of each other."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import river_ext
from river_ext import Peers
from river_ext.peers import FEATURE
from tests.river_ext.peers.stations import HOUR, columns, scale_of, stations, watch, weather


def levels(found):
    keys, y, t = columns(found)
    level = Peers().observe_many(keys, y, t)[FEATURE]
    return {key: level[keys == key] for key in found}


def misfit(level, truth):
    """The spread of the truth about the best line through the level."""
    return np.std(truth - np.polyval(np.polyfit(level, truth, 1), level))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("count", [3, 7, 100])
def test_the_level_is_the_weather_whatever_the_keys_scales(count, seed):
    level = levels(stations(count, seed=seed))["s0"]
    assert misfit(level[300:], weather(1500, seed)[300:-1]) < 0.35


def test_keys_that_join_leave_or_break_do_not_move_the_level():
    found = stations(9)
    found["s1"] = tuple(each[700:] for each in found["s1"])
    found["s2"] = tuple(each[:900] for each in found["s2"])
    found["s3"][1][1000:], found["s4"][1][1100:1200] = -9999, 1e300
    assert misfit(levels(found)["s0"][300:], weather(1500)[300:-1]) < 0.35


@pytest.mark.parametrize("staggered", [False, True])
@pytest.mark.parametrize(("count", "faulty"), [(3, 0), (6, 1), (6, 2), (40, 4)])
def test_a_key_that_departs_is_told_and_the_others_are_not(count, faulty, staggered):
    found = stations(count, seed=count + faulty, staggered=staggered)
    found[f"s{faulty}"][1][1000:1200] += 5 * scale_of(faulty)  # Well within its usual range.
    told = [each for each in watch(found) if 1000 <= each.alert_at < 1200]
    assert {each.key for each in told} == {f"s{faulty}"}
    assert min(each.alert_at for each in told) < 1012


@pytest.mark.parametrize("size", [15, 100])
def test_a_front_that_moves_them_all_is_no_fault(size):
    found = stations()
    for number, (_, values) in enumerate(found.values()):
        values[1000:1100] -= size * scale_of(number)
    assert [each for each in watch(found) if each.alert_at >= 1000] == []


def test_a_key_that_slowly_drifts_away_is_told():
    found = stations()
    found["s1"][1][1000:1400] += np.linspace(0, 4, 400)
    assert "s1" in {each.key for each in watch(found) if 1000 <= each.alert_at < 1400}


def test_showers_on_every_gauge_are_no_fault_of_each():
    rng = np.random.default_rng(0)
    rain = np.repeat(rng.lognormal(size=1000) * (rng.random(1000) < 0.04), 3)
    t = HOUR * np.arange(3000)
    found = {key: (t, np.round(rain * rng.lognormal(0, 0.5, 3000), 1)) for key in "abcde"}
    told = watch(found)
    assert {each.feature for each in told} <= {None}
    assert len(told) < 0.1 * len(found) * np.count_nonzero(rain[500:]) / 3


def test_a_key_whose_peers_all_fall_silent_is_not_blamed():
    found = stations()
    for key in list(found)[1:]:
        found[key][1][1000:1200] = np.nan
    assert np.isnan(levels(found)["s0"][1005:1200]).all()
    assert [each for each in watch(found) if each.key == "s0" and each.alert_at >= 1000] == []


def test_a_key_has_no_say_in_its_own_feature():
    found, changed = stations(2), stations(2)
    changed["s0"][1][1000] += 1e6
    assert levels(found)["s0"][1000] == levels(changed)["s0"][1000]
    assert np.isnan(levels(stations(1))["s0"]).all()


@given(
    seed=st.integers(0, 99),
    count=st.sampled_from([2, 5, 50]),
    cuts=st.sets(st.integers(1, 79), max_size=5),
)
def test_no_later_row_no_order_and_no_snapshot_changes_the_feature(seed, count, cuts):
    keys, y, t = columns(stations(count, 80, seed, staggered=seed % 2))
    rng = np.random.default_rng(seed)
    y[rng.random(len(y)) < 0.1] = np.nan
    peers, whole = Peers("north"), Peers().observe_many(keys, y, t)
    for start, stop in zip([0, *sorted(cuts)], [*sorted(cuts), 80], strict=True):
        rows = rng.permutation(np.flatnonzero((start * HOUR <= t) & (t < stop * HOUR)))
        for name, column in peers.observe_many(keys[rows], y[rows], t[rows]).items():
            np.testing.assert_array_equal(column, whole[name][rows])
        peers = river_ext.from_dict(json.loads(json.dumps(peers.to_dict(), allow_nan=False)))
    assert (peers.group, peers.n_seen) == ("north", len(y))


def test_a_late_row_gets_the_level_of_its_time_and_changes_nothing():
    keys, y, t = columns(stations(hours=200))
    peers = Peers()
    on_time = peers.observe_many([*keys, "new"], [*y, None], [*t, 150 * HOUR])[FEATURE][-1]
    before = peers.to_bytes()
    assert peers.observe({"new": 1e9}, t=150 * HOUR)["new"][FEATURE] == on_time
    assert peers.to_bytes() == before


def test_the_state_does_not_grow_with_the_keys():
    peers = Peers()
    peers.observe_many(*columns(stations(2000, 20, staggered=True)))
    assert len(peers.to_bytes()) < 25_000
