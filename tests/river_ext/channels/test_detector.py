"""The detector's ways in, its bad input and its snapshots."""

import base64
import copy
import json
import math
import pickle
import zlib

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from river import anomaly, checks

import river_ext
from river_ext import Monitor, RobustChannels
from tests.river_ext.channels import golden
from tests.river_ext.channels.machines import machine, messy, same, shifted

TABLE = messy()
ROWS = TABLE.to_dict("records")
COPIES = {
    "json": lambda model: river_ext.from_dict(json.loads(json.dumps(model.to_dict()))),
    "bytes": lambda model: RobustChannels.from_bytes(model.to_bytes()),
    "pickle": lambda model: pickle.loads(pickle.dumps(model)),
    "deepcopy": copy.deepcopy,
}


def trained():
    detector = RobustChannels()
    detector.observe_many(machine(500, 3))
    return detector


def test_rivers_checks_pass_with_no_skips(monkeypatch):
    def labelled(model, scale=1):  # River would download its data.
        table = shifted(machine(1000 * scale, 4), "c1", 700, 720, 2)
        yield [(x, 700 <= row < 720) for row, x in enumerate(table.to_dict("records"))]

    monkeypatch.setattr(checks, "_yield_datasets", labelled)
    assert not RobustChannels()._unit_test_skips()
    checks.check_estimator(RobustChannels())


def test_it_works_in_rivers_filter():
    gate = anomaly.ThresholdFilter(trained(), threshold=1)
    row = machine(501, 3).iloc[500].to_dict()
    assert gate.classify(gate.score_one(row | {"c0": row["c0"] + 5}))


@pytest.mark.parametrize("form", [TABLE, ROWS, pa.table(TABLE), TABLE.to_dict("list")], ids=type)
def test_a_table_equals_its_rows_in_turn(form):
    one, many = RobustChannels(), RobustChannels()
    # Neither the order of a row's fields nor how it marks a gap may show.
    singly = [one.observe_one({n: v for n, v in reversed(x.items()) if v == v}) for x in ROWS]
    verdicts = many.observe_many(form)
    assert same(verdicts, singly) and one.to_bytes() == many.to_bytes()
    assert verdicts.channels.tolist() == [each.channels for each in singly]
    assert {"warming", "learned", "filtered"} == set(verdicts.status)


def test_asking_changes_nothing_and_foretells_the_verdict():
    detector = RobustChannels()
    table = RobustChannels().observe_many(TABLE, with_expected=True)
    for x, verdict, row in zip(ROWS, table, table.expected, strict=True):
        score, expected = detector.score_one(x), detector.expected_one(x)
        detector.learn_one(x)
        assert score == verdict.score
        np.testing.assert_array_equal([expected.get(name, np.nan) for name in TABLE], row)


@pytest.mark.parametrize("way", COPIES)
def test_a_restored_detector_goes_on_exactly(way):
    detector, verdicts = RobustChannels(math.inf), []
    for start in range(0, len(TABLE), 7):
        detector = COPIES[way](detector)
        verdicts += detector.observe_many(TABLE[start : start + 7])
    assert same(verdicts, RobustChannels(math.inf).observe_many(TABLE))


@pytest.mark.parametrize("until", [None, 500.5])
def test_a_monitor_is_the_same_by_rows_by_tables_and_resumed(until):
    whole, resumed = (Monitor(RobustChannels(), learn_until=until) for _ in "ab")
    verdicts, told = whole.observe_many(TABLE, t=np.arange(len(TABLE)))
    results = []
    for time, x in enumerate(ROWS):
        if time % 50 == 0:
            resumed = Monitor.from_dict(json.loads(json.dumps(resumed.to_dict())))
        results.append(resumed.observe_one(x, t=time))
    assert same(verdicts, [verdict for verdict, _ in results])
    assert told == [each for _, news in results for each in news] != []
    assert whole.to_dict() == resumed.to_dict()
    assert ("passed" in verdicts.status) == (until is not None)


def test_a_silence_names_no_channel():
    monitor = Monitor(RobustChannels())
    monitor.observe_many(machine(500), t=np.arange(500))
    (silence,) = monitor.advance(5000)
    assert (silence.kind, silence.feature, silence.channels) == ("silence", None, ())


def test_judging_leaves_the_fit_alone():
    detector, row = trained(), {"c1": 11.0, "c2": 11.0}
    before = detector.expected_one(row)["c0"]
    detector.observe_many(shifted(machine(2000, 3), "c0", 0, 2000, 3).assign(new=1), learn=False)
    assert detector.expected_one(row)["c0"] == pytest.approx(before, abs=1e-9)
    assert detector.channels == ["c0", "c1", "c2"]


@pytest.mark.parametrize("cell", ["high", math.inf, 1e101, [1.0]])
def test_a_bad_row_names_its_channel_and_changes_nothing(cell):
    detector, row = trained(), {"new": 1.0, "c1": cell}
    before = detector.to_bytes()
    for verdict in detector.observe_one(row), detector.observe_many([row])[0]:
        assert (verdict.status, verdict.feature) == ("invalid", "c1") and "'c1'" in verdict.reason
    with pytest.raises(TypeError, match="channel 'c1'"):
        detector.learn_one(row)
    assert detector.observe_one({"c0": None}).status == "unlabelled"
    assert detector.to_bytes() == before


def test_too_many_channels_are_refused():
    with pytest.raises(ValueError, match="at most 1,000 channels, not 1,001"):
        RobustChannels().observe_many(np.zeros((1, 1001)))
    detector = trained()
    verdicts = detector.observe_many([dict.fromkeys(range(998), 1.0), {"c0": 10.0}])
    assert verdicts.status.tolist() == ["invalid", "learned"] and "1,001" in verdicts.reason[0]
    assert len(detector.channels) == 3


def test_the_state_is_quadratic_in_the_channels_and_does_not_grow_with_the_rows():
    for width, rows in (8, 5000), (100, 300):
        detector = RobustChannels()
        detector.observe_many(machine(rows, width))
        assert len(detector.to_bytes()) < 8 * width**2 + 400 * width


NUMBERS = st.sampled_from([0.0, 1.0, -9999.0, 1e100, -1e100, 1e-300, math.nan]) | st.floats(-9, 9)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 900), st.integers(1, 400), NUMBERS)))
def test_no_values_break_the_arithmetic(spells):
    values = machine(1000, 4).to_numpy(copy=True)
    for number, (channel, start, rows, value) in enumerate(spells):
        spell = values[start : start + rows, channel]
        spell[:] = value * (np.cos(np.arange(len(spell))) if number % 2 else 1)
    detector = RobustChannels(100)
    verdicts = detector.observe_many(values)
    assert np.isfinite(verdicts.score).all()
    assert ((verdicts.score > 1) == (verdicts.status == "filtered")).all()
    assert np.isfinite(verdicts.prediction[verdicts.score > 1]).all()
    assert np.isfinite(detector._driver.state.precision).all()


def test_the_golden_snapshots_open_and_go_on():
    saved = json.loads(golden.PATH.read_text())
    monitor = Monitor.from_dict(saved["snapshot"])
    assert json.loads(json.dumps(monitor.open_incidents)) == saved["open"]
    assert len(monitor.open_incidents[0].channels) == 2
    for detector in (
        monitor.model,
        RobustChannels.from_bytes(base64.b64decode(saved["bytes"])),
        pickle.loads(base64.b64decode(saved["pickle"])),
    ):
        assert detector.half_life == 2000
        verdicts = detector.observe_many(TABLE[golden.SAVED_AT :][: golden.NEXT])
        assert verdicts.prediction == pytest.approx(saved["next"])


def test_a_damaged_or_later_snapshot_is_refused():
    snapshot = trained().to_dict()
    state = zlib.decompress(base64.b64decode(snapshot["state"]))
    # The second has a negative count for the first channel.
    for damaged in state[:-8], state[:32] + b"\xff" * 8 + state[40:]:
        with pytest.raises(ValueError, match="damaged"):
            river_ext.from_dict(snapshot | {"state": base64.b64encode(zlib.compress(damaged))})
    with pytest.raises(ValueError, match="damaged"):
        river_ext.from_dict(snapshot | {"channels": ["c0"]})
    with pytest.raises(ValueError, match="upgrade"):
        river_ext.from_dict(snapshot | {"version": 4})
