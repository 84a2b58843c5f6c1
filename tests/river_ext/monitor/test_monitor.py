"""The ways to call a monitor, and to save one."""

import base64
import json
import math
import pickle
import zlib
from datetime import datetime, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from river import linear_model

import river_ext
from river_ext import FilteredRegressor, Monitor, RobustLinearRegression, Status
from river_ext.monitor import Tracker
from river_ext.monitor.state import STATE
from tests.river_ext.monitor import golden
from tests.river_ext.monitor.sensor import STEP, readings

ROWS = 900


def troubled(seed=0):
    """Spikes, a shift, a broken feature, a gap, and rows with no target or a bad one."""
    rng = np.random.default_rng(seed)
    X, y = readings(explained=True, seed=seed, rows=ROWS)
    y[rng.integers(ROWS, size=12)] = rng.choice([-9999, 90, math.nan, math.inf], 12)
    y[450:650] += 25
    X["load"][700:706] = -999
    return X["load"], y, STEP * (np.arange(ROWS) + 100.0 * (np.arange(ROWS) >= 800))


def loop(monitor, load, y, t):
    results = [
        monitor.observe_one({"load": x}, target, t=when)
        for x, target, when in zip(load, y, t, strict=True)
    ]
    return [verdict for verdict, _ in results], [each for _, told in results for each in told]


def through_json(monitor):
    return Monitor.from_dict(json.loads(json.dumps(monitor.to_dict(), allow_nan=False)))


@given(
    seed=st.integers(0, 99),
    cuts=st.lists(st.integers(0, ROWS), max_size=5),
    learn_until=st.sampled_from([None, 400 * STEP]),
)
def test_batches_saving_and_the_clock_change_nothing(seed, cuts, learn_until):
    load, y, t = troubled(seed)
    whole = Monitor(RobustLinearRegression(), key="a", learn_until=learn_until)
    monitor, verdicts, told = whole.clone(), [], []
    expected = loop(whole, load, y, t)

    for start, stop in pairwise([0, *sorted(cuts), ROWS]):
        if 0 < start < stop:
            told += monitor.advance((t[start - 1] + t[start]) / 2)
        rows = slice(start, stop)
        found, news = monitor.observe_many({"load": load[rows]}, y[rows], t=t[rows])
        verdicts, told, monitor = verdicts + list(found), told + news, through_json(monitor)

    assert told == expected[1]
    assert repr(verdicts) == repr(expected[0])
    assert monitor.open_incidents == whole.open_incidents


def test_an_alert_goes_out_at_once_and_closes_under_its_id():
    load, y, t = troubled()
    monitor, records = Monitor(RobustLinearRegression()), {}
    for row in range(ROWS):
        for each in monitor.observe_one({"load": load[row]}, y[row], t=t[row])[1]:
            records.setdefault(each.id, []).append(each)
            if each.open and each.kind != "silence":
                assert each.alert_at == t[row]
    for each in monitor.open_incidents:
        records.setdefault(each.id, []).append(each._replace(open=False))
    shapes = {
        tuple((each.open, each.alert_at is None) for each in told) for told in records.values()
    }
    assert shapes == {((True, False), (False, False)), ((False, True),)}


def test_the_verdicts_are_the_models_own():
    load, y, t = troubled()
    model = RobustLinearRegression(seasons="auto")
    found, _ = loop(Monitor(model.clone()), load, y, t)
    assert repr(found) == repr(list(model.observe_many({"load": load}, y, t=t)))


@pytest.mark.parametrize(
    "model", [RobustLinearRegression(), FilteredRegressor(linear_model.LinearRegression())], ids=str
)
def test_nothing_is_learned_after_learn_until(model):
    load, y, t = troubled()
    monitor = Monitor(model, learn_until=t[399])
    monitor.observe_many({"load": load[:400]}, y[:400], t=t[:400])
    before = model.predict_one({"load": 1.0})
    verdicts, told = monitor.observe_many({"load": load[400:]}, y[400:], t=t[400:])
    assert model.predict_one({"load": 1.0}) == before
    assert {Status.PASSED, Status.FILTERED} <= set(verdicts.status)
    assert Status.LEARNED not in set(verdicts.status)
    assert [each.rows for each in told if each.kind == "level shift"] == [pytest.approx(200, abs=9)]


def test_a_wrapped_model_is_resumed_from_a_pickle():
    rows = troubled()
    whole, first = (Monitor(FilteredRegressor(linear_model.LinearRegression())) for _ in range(2))
    told = loop(first, *(column[:460] for column in rows))[1]
    told += loop(pickle.loads(pickle.dumps(first)), *(column[460:] for column in rows))[1]
    assert told == loop(whole, *rows)[1]
    with pytest.raises(TypeError, match="pickle the monitor"):
        first.to_dict()


@pytest.mark.parametrize("zone", [None, ZoneInfo("Asia/Tokyo")])
def test_times_come_back_as_they_were_given(zone):
    start = datetime(2024, 1, 1, tzinfo=zone)
    times = [start + timedelta(minutes=minute) for minute in range(20)]
    y = [-9999 if minute == 10 else 5 + minute % 3 for minute in range(20)]
    for t in (times, pd.Series(times)):
        monitor = Monitor(RobustLinearRegression())
        [alert] = monitor.observe_many(np.empty((20, 0)), y, t=t)[1]
        assert (alert.start, alert.alert_at.utcoffset()) == (times[10], start.utcoffset())
    assert Monitor(RobustLinearRegression()).observe_many([{}] * 20, y)[1][0].start == 10


def test_a_bad_row_changes_nothing():
    monitor = Monitor(RobustLinearRegression())
    loop(monitor, *(column[:100] for column in troubled()))
    before = monitor.to_dict()
    for x, y, t in [({"load": []}, 1, 1e9), ({}, "high", 1e9), ({}, 1, "noon"), ({}, 1, math.nan)]:
        verdict, told = monitor.observe_one(x, y, t=t)
        assert (verdict.status, told) == (Status.INVALID, [])
    assert monitor.to_dict() == before


def test_a_silence_needs_no_row():
    monitor = Monitor(RobustLinearRegression())
    monitor.observe_many(*readings(rows=100), t=60 * np.arange(100))
    assert monitor.advance(60 * 109) == []
    [alert] = monitor.advance(60 * 110)
    assert (alert.kind, alert.start, alert.alert_at) == ("silence", 60 * 99, 60 * 109)
    assert monitor.advance(60 * 200) == monitor.observe_one({}, None, t=60 * 201)[1] == []
    [closed] = monitor.observe_one({}, 50, t=60 * 300)[1]
    assert (closed.id, closed.end, closed.open) == (alert.id, 60 * 300, False)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Monitor(linear_model.LinearRegression()), "inside FilteredRegressor"),
        (lambda: Monitor(RobustLinearRegression(), sensitivity=0), "sensitivity must be from"),
        (lambda: Monitor(RobustLinearRegression(), learn_until="May"), "learn_until must be"),
        (lambda: Monitor(RobustLinearRegression(lags=1), learn_until=0), "no lags"),
    ],
)
def test_a_wrong_option_is_named(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()


def test_its_snapshot_is_also_the_models_and_the_other_way_round():
    monitor = Monitor(RobustLinearRegression())
    loop(monitor, *(column[:500] for column in troubled()))
    model = river_ext.from_dict(monitor.to_dict())
    assert model.to_dict() == monitor.model.to_dict()
    assert monitor.open_incidents
    assert Monitor.from_dict(model.to_dict()).open_incidents == []


@pytest.mark.parametrize("form", ["snapshot", "pickle"])
@pytest.mark.parametrize("version", [2, 3])
def test_a_saved_monitor_goes_on(form, version):
    saved = json.loads((golden.FOLDER / f"monitor_v{version}.json").read_text())
    read = {
        "snapshot": Monitor.from_dict,
        "pickle": lambda text: pickle.loads(base64.b64decode(text)),
    }
    monitor = read[form](saved[form])
    assert (monitor.key, monitor.sensitivity) == ("pump", 2)
    assert list(map(list, monitor.open_incidents)) == saved["open"]
    told = [
        each for row in golden.rows()[golden.SAVED_AT :] for each in monitor.observe_one(*row)[1]
    ]
    assert [(each.id, each.kind, each.feature) for each in told if not each.open][:2] == [
        (saved["open"][1][1], "stuck value", "load"),
        (saved["open"][0][1], "level shift", None),
    ]


def _edited(field, value):
    state = Tracker()._state
    (state["incidents"]["low"] if field == "position" else state)[field] = value
    return b"\x03" + zlib.compress(state.tobytes())


@pytest.mark.parametrize(
    "state",
    [
        b"",
        b"\x03",
        b"\x04",
        Tracker().to_bytes()[:-3],
        b"\x02" + zlib.compress(b"[]"),
        _edited("values", -1),
        _edited("position", 7),
        _edited("plan", 8),
    ],
    ids=range(8),
)
def test_a_damaged_snapshot_is_refused(state):
    snapshot = Monitor(RobustLinearRegression()).to_dict()
    snapshot["monitor"]["state"] = base64.b64encode(state).decode()
    with pytest.raises(ValueError, match="monitor's state"):
        Monitor.from_dict(snapshot)


def test_the_state_is_under_4_kb_whatever_it_holds():
    assert STATE.itemsize < 3900


def test_a_tracker_takes_windows():
    tracker, told = Tracker("site", calm=1, quiet=1), []
    for hour in range(1, 60):
        rows = 200 if hour in (40, 41) else 2 * (hour % 5 == 0)
        told += tracker.add(3600 * hour, 1.5 * bool(rows), duration=3600, rows=rows, feature="temp")
    [alert] = [each for each in told if each.alert_at and not each.open]
    assert alert[2:7] == ("burst", "temp", 3600 * 39, 3600 * 41, 400)
    assert (alert.alert_at, len(told)) == (3600 * 40, 12)
