"""What the detector finds, whom it blames, and what it leaves alone."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from river_ext import RobustChannels
from tests.river_ext.channels.machines import NOISE, filtered, incidents, machine, shifted

RANDOM = np.random.default_rng(1)
ROW = np.arange(4000)
HEALTHY = {
    "plain": machine(),
    "smooth": machine(rough=0),
    "one channel": machine(width=1),
    "more channels than its first rows": machine(1000, 120),
    "rounded": machine().round(),
    "slow noise": machine() + lfilter([0.05], [1, -0.95], RANDOM.normal(size=(4000, 12)), axis=0),
    "random walks": pd.DataFrame(RANDOM.normal(size=(4000, 6)).cumsum(axis=0)),
    "counters": machine().assign(row=ROW, energy=RANDOM.random(4000).cumsum()),
    "constants": machine().assign(off=0.0, on=1.0, nothing=np.nan),
    "copies": machine().assign(copy=lambda t: t.c0, total=lambda t: t.c1 + t.c2),
    "a rare bit": machine().assign(bit=(ROW % 40 == 5) * 1.0),
    "gaps": machine().mask(RANDOM.random((4000, 12)) < 0.3),
    "a slow logger": machine().assign(c3=lambda t: t.c3.where(ROW % 10 == 0)),
}


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_machine_is_left_alone(name):
    assert filtered(HEALTHY[name]).mean() < 0.001


def test_expected_values_are_those_of_least_squares():
    table, detector = machine(3100), RobustChannels(half_life=np.inf)
    detector.observe_many(table[:3000])
    for absent in (["c3"], ["c3", "c4", "c9"]):
        known = table.drop(columns=absent).assign(one=1.0)
        weights = np.linalg.lstsq(known[:3000], table.c3[:3000])[0]
        found = [detector.expected_one(x)["c3"] for x in known[3000:].to_dict("records")]
        assert found == pytest.approx(known[3000:] @ weights, abs=NOISE / 2)


@pytest.mark.parametrize("unit", [1e-60, 1.0, 1e90])
def test_an_offset_within_the_range_is_one_incident_that_names_its_channel(unit):
    sound = machine()
    table = shifted(sound, "c5", 3000, 3100, 0.5) * unit
    (found,) = incidents(table)
    assert (found.feature, found.start) == ("c5", 3000) and found.alert_at < 3005
    assert 100 <= found.rows <= 110
    ((channel, actual, expected),) = found.channels
    assert (channel, actual, expected) == ("c5", found.actual, found.expected)
    row = table.c5.tolist().index(actual)
    assert expected / unit == pytest.approx(sound.c5[row], abs=5 * NOISE)


@pytest.mark.parametrize("by", [2.5 * NOISE, 3 * NOISE * RANDOM.normal(size=100)], ids=type)
def test_evidence_adds_up_where_no_row_is_far(by):
    verdicts = RobustChannels().observe_many(shifted(machine(), "c5", 3000, 3100, by))
    blamed = verdicts.feature[verdicts.status == "filtered"]
    assert len(blamed) > 60 and set(blamed) == {"c5"}


def test_a_fault_in_several_channels_is_one_incident_with_the_worst_first():
    table = shifted(machine(), ["c1", "c5", "c7", "c8"], 3000, 3100, [1, -4, 2, 0.5])
    (found,) = incidents(table)
    assert [each.channel for each in found.channels] == ["c5", "c7", "c1"]
    errors = [each.actual - each.expected for each in found.channels]
    assert errors == pytest.approx([-4, 2, 1], abs=5 * NOISE)


def test_a_spike_is_one_row():
    verdicts = RobustChannels().observe_many(shifted(machine(), "c5", 3000, 3001, 5))
    assert np.flatnonzero(verdicts.status == "filtered").tolist() == [3000]
    assert verdicts[3000][3:] == ("spike", "c5")


def test_a_jump_shows_in_a_channel_that_wanders():
    table = shifted(HEALTHY["random walks"], 2, 3000, 4000, 25)
    assert [(each.feature, each.start) for each in incidents(table)] == [(2, 3000)]


def test_a_drift_is_told_before_it_is_learned():
    found = incidents(shifted(machine(), "c5", 3000, 4000, np.arange(1000) * NOISE / 50))[0]
    assert found.feature == "c5" and found.alert_at < 3200


@pytest.mark.parametrize("value", [-9999.0, 0.0, 10.0])
def test_a_dead_sensor_has_a_stand_in_and_hides_no_later_fault(value):
    sound = machine(6000)
    table = shifted(sound, "c2", 5000, 5050, 0.5)
    table.loc[2000:, "c4"] = value
    dead, later = incidents(table)
    assert (dead.feature, dead.kind, later.feature) == ("c4", "stuck value", "c2")
    assert dead.alert_at < 2010 and later.alert_at < 5010
    expected = RobustChannels().observe_many(table, with_expected=True).expected[:, 4]
    assert (expected - sound.c4)[2000:].std() < 1.2 * NOISE


def test_a_channel_that_the_others_do_not_explain_can_still_freeze():
    table = machine().assign(alone=RANDOM.normal(size=4000))
    table.loc[3000:, "alone"] = 0.1
    assert [(each.feature, each.kind) for each in incidents(table)] == [("alone", "stuck value")]


def test_a_logger_that_freezes_is_one_incident_to_its_end():
    table = machine()
    table.loc[2000:2999] = table.loc[2000].to_numpy()
    (found,) = incidents(table)
    assert found.start < 2020 and found.end >= 2999


@pytest.mark.parametrize("wrong", [["c0"], ["copy"], ["c0", "copy"]])
def test_a_copy_neither_takes_the_blame_nor_vouches(wrong):
    table = shifted(machine().assign(copy=lambda t: t.c0), wrong, 3000, 3100, 1)
    assert {each.channel for each in incidents(table)[0].channels} == set(wrong)


def test_glitches_in_half_the_rows_from_the_first_spoil_nothing():
    sound, detector = machine(), RobustChannels()
    glitches = 30 * RANDOM.normal(size=sound.shape) * (RANDOM.random(sound.shape) < 0.05)
    detector.observe_many((sound + glitches)[:3000])
    later = detector.observe_many(shifted(sound, "c5", 3500, 4000, 0.5)[3000:], learn=False)
    assert (later.status[20:500] == "passed").all() and (later.feature[510:] == "c5").all()


@pytest.mark.parametrize("moved", [1, 3, 40])
def test_a_lasting_change_is_adopted_and_the_next_fault_is_found(moved):
    table = machine(5000, 40)
    table = shifted(table, table.columns[:moved], 2000, 5000, RANDOM.uniform(1, 3, moved))
    change, fault = incidents(shifted(table, "c39", 4500, 4550, 1))
    assert (change.start, change.open, fault.start, fault.feature) == (2000, False, 4500, "c39")
    assert 300 <= change.rows < 400


def test_after_learn_until_a_change_is_never_adopted():
    (found,) = incidents(shifted(machine(), "c5", 2000, 4000, 0.3), learn_until=1000)
    assert found.open and found.rows > 1990


@pytest.mark.parametrize("stops", [False, True], ids=["a switch", "the whole machine"])
def test_on_and_off_become_usual(stops):
    off = np.arange(6000) // 300 % 2
    table = machine(6000).mul(1 - off * stops, axis=0).assign(off=off)
    flags = filtered(shifted(table, "c5", 5500, 5600, 1))
    assert flags[1200:5500].mean() < 0.01 and flags[5500:5600].all()


def test_a_channel_may_come_and_go():
    sound = machine(8000)
    table = shifted(sound, "c4", 7500, 7550, 1)
    table.loc[:2000, "c4"] = table.loc[3000:, "c7"] = np.nan
    assert [(each.feature, each.start) for each in incidents(table)] == [("c4", 7500)]
    expected = RobustChannels().observe_many(table, with_expected=True).expected
    assert (expected - sound)[4000:].std().max() < 1.3 * NOISE


@pytest.mark.parametrize("junk", [-9999.0, 1e30 * RANDOM.normal(size=500)], ids=type)
def test_a_channel_that_began_as_junk_starts_again(junk):
    table = shifted(machine(5000), "c4", 4500, 4550, 1)
    table.loc[:499, "c4"] = junk
    flags = filtered(table)
    assert not flags[1000:4500].any() and flags[4500:4550].all()


def test_heavy_tails_raise_their_own_channels_threshold_alone():
    table = machine()
    table["c1"] += NOISE * 3 * RANDOM.standard_t(2, 4000)
    verdicts = RobustChannels().observe_many(shifted(table, "c5", 3000, 3001, 10 * NOISE))
    assert (verdicts.status == "filtered").mean() < 0.015
    assert verdicts[3000].status == "filtered" and verdicts[3000].feature == "c5"


def test_a_sentinel_that_is_absurd_in_one_channel_is_known_in_another():
    sound = machine().assign(c1=lambda t: 20 * t.c1)
    table = sound.copy()
    table.loc[ROW % 10 == 0, "c0"] = table.loc[(ROW % 10 == 5) & (ROW > 30), "c1"] = -200
    detector = RobustChannels()
    verdicts = detector.observe_many(table)
    assert set(verdicts.feature[105::10]) == {"c1"} and set(verdicts.score[105::10]) == {1.1}
    assert detector.widths["c1"] == pytest.approx(20 * NOISE, rel=0.2)
