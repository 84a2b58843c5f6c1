"""River's conventions, bad input, batches, many models at once, and what is stored."""

import base64
import copy
import json
import math
import pickle
import zlib
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from river import checks, time_series

import river_ext
from river_ext import Monitor, RobustForecaster
from river_ext.loading import is_native
from river_ext.protocol import Rows
from tests.river_ext.forecasting import golden
from tests.river_ext.forecasting.series import (
    DAY,
    HOUR,
    MONDAY,
    daily,
    noise,
    observed,
    shapes,
    times,
)


def eventful(rows=2600, seed=0):
    y = shapes(rows, seed)["ramps"]
    y[[5, 900]], y[1200:1400], y[1700:1720], y[2000:2004] = 1e9, y[1200:1400] + 900, -9999, math.nan
    return y


def test_rivers_checks_pass():
    assert isinstance(RobustForecaster(), time_series.base.Forecaster) and is_native(
        RobustForecaster()
    )
    checks.check_estimator(RobustForecaster(circular=360))


@pytest.mark.parametrize(
    "options", [{"circular": 0}, {"timezone": "Mars"}, {"confidence_level": 1}, {"filter": 3}]
)
def test_a_bad_option_is_named(options):
    with pytest.raises((ValueError, TypeError), match=next(iter(options))):
        RobustForecaster(**options)


@pytest.mark.parametrize("rows", [5, 100])
@pytest.mark.parametrize(
    ("y", "t", "why"),
    [
        ("high", MONDAY, "must be a number"),
        (math.inf, MONDAY, "not between"),
        (1.0, "noon", "t must be"),
    ],
)
def test_a_bad_row_is_invalid_and_changes_nothing(y, t, why, rows):
    model = observed(noise(rows))[0]
    state = model.to_bytes()
    for verdict in (model.observe_one(y, t), model.observe_many([y], [t])[0]):
        assert verdict.status == "invalid" and why in verdict.reason
    assert model.observe_one(None, MONDAY + DAY * 9).status == "unlabelled"
    assert model.score_one(1e6, MONDAY + DAY * 9) > 1 or rows < 32
    assert model.to_bytes() == state and model.n_seen == rows


@pytest.mark.parametrize("every", [None, 20.0, HOUR])
def test_rows_one_at_a_time_through_snapshots_are_as_all_at_once(every):
    y, whole, model = (
        eventful(),
        RobustForecaster(timezone="Europe/Paris"),
        RobustForecaster(timezone="Europe/Paris"),
    )
    t = [None] * len(y) if every is None else times(len(y), every).tolist()
    ways = [
        copy.deepcopy,
        lambda each: pickle.loads(pickle.dumps(each)),
        lambda each: river_ext.from_dict(json.loads(json.dumps(each.to_dict()))),
    ]
    for row, verdict in enumerate(whole.observe_many(y, t)):
        model = ways[row % 3](model) if row < 40 or row % 7 == 0 else model
        assert model.observe_one(y[row], t[row]) == verdict
    assert model.to_bytes() == whole.to_bytes()


@pytest.mark.parametrize("learn", [True, False])
def test_many_models_together_are_as_each_alone(learn):
    zones, lengths = ["UTC", "+05:00", "UTC", "UTC"], [0, 20, 250, 1020]
    alone = [
        observed(daily(times(n)), timezone=zone)[0] for zone, n in zip(zones, lengths, strict=True)
    ]
    together, t = copy.deepcopy(alone), np.concatenate([times(n + 30)[n:] for n in lengths])
    y = daily(t, 1)
    found = RobustForecaster.observe_together(
        together, [30, 60, 90, 120], Rows(None, "y", [], y, t, True), learn
    )
    for place, (model, other) in enumerate(zip(alone, together, strict=True)):
        run = slice(30 * place, 30 * place + 30)
        if learn:
            assert (
                model.observe_many(y[run], t[run], True).upper.tolist() == found.upper[run].tolist()
            )
        else:
            assert list(map(model.score_one, y[run], t[run])) == found.score[run].tolist()
        assert model.to_bytes() == other.to_bytes()
    assert found.status[-1] == ("learned" if learn else "passed")


def test_threads_may_share_a_model_for_forecasts():
    model = observed(daily(times(1000)))[0]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(model.forecast, [24] * 40)) == [model.forecast(24)] * 40


def test_a_monitor_gives_the_same_by_rows_and_goes_on_from_its_snapshot():
    y, t = eventful(), times(2600)
    whole = Monitor(RobustForecaster()).observe_many(np.empty((len(y), 0)), y, t=t)[1]
    monitor, told = Monitor(RobustForecaster()), []
    for row in range(len(y)):
        monitor = Monitor.from_dict(monitor.to_dict()) if row % 250 == 0 else monitor
        told += monitor.observe_one({}, y[row], t=t[row])[1]
    assert told == whole and {"stuck value", "level shift"} <= {each.kind for each in told}
    with pytest.raises(ValueError, match="forecaster"):
        Monitor(RobustForecaster(), learn_until=datetime(2024, 1, 1))


def test_the_state_grows_with_the_rows_and_stays_under_24_kb_for_hours():
    sizes = [len(observed(noise(rows))[0].to_bytes()) for rows in (1, 100, 3000, 20_000)]
    assert sizes[0] < 400 and sizes[1] < 6000 and sizes[2] == sizes[3] < 24_000


VALUES = st.one_of(st.floats(), st.sampled_from([0.0, 1.0, 1e100, -1e100, 5e-324]))
GAPS = st.sampled_from([0.0, 1e-6, 1.0, HOUR, 31 * DAY, -HOUR, -400 * DAY, 9000 * DAY])


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    st.lists(st.tuples(VALUES, VALUES, GAPS, st.integers(1, 400)), max_size=8),
    st.sampled_from([None, 360]),
)
def test_any_junk_leaves_a_model_that_predicts_numbers_and_recovers(spells, circular):
    model, now = RobustForecaster(circular=circular), MONDAY
    for level, size, gap, rows in spells:
        with np.errstate(all="ignore"):
            y = level + size * noise(rows)
        verdicts = model.observe_many(y, now + gap * np.arange(rows))
        now = min(max(now + gap * rows, 0), 2 * MONDAY)
        assert np.isfinite(verdicts.prediction[verdicts.status != "invalid"]).all()
        assert np.isfinite(verdicts.score).all()
        model = RobustForecaster.from_bytes(model.to_bytes())
        assert np.isfinite(model.forecast(3)).all()
    t = times(3000) + 2 * MONDAY
    assert np.abs(model.observe_many(daily(t), t).prediction - daily(t))[-200:].mean() < 2


@pytest.mark.parametrize("name", golden.MODELS)
def test_the_golden_snapshots_open_and_go_on(name):
    saved, (_, y, t) = json.loads(golden.PATH.read_text())[name], golden.trained(name)
    for model in (
        river_ext.from_dict(saved["snapshot"]),
        pickle.loads(base64.b64decode(saved["pickle"])),
    ):
        assert model.forecast(3) == pytest.approx(saved["forecast"], rel=1e-6)
        assert model.observe_many(y, t).prediction[-1] == pytest.approx(
            saved["last_prediction"], rel=1e-6
        )


@pytest.mark.parametrize("name", golden.MODELS)
def test_a_damaged_snapshot_is_refused_or_harmless(name):
    model, y, t = golden.trained(name)
    snapshot, random, refused = model.to_dict(), np.random.default_rng(0), 0
    state = zlib.decompress(base64.b64decode(snapshot["state"]))
    for trial in range(300):
        damaged = bytearray(state[: len(state) - (trial % 50 == 0)])
        damaged[random.integers(min(len(damaged), 2500))] = random.choice([0, 127, 128, 255])
        try:
            model = river_ext.from_dict(
                snapshot | {"state": base64.b64encode(zlib.compress(damaged)).decode()}
            )
        except ValueError:
            refused += 1
        else:
            assert len(model.observe_many(y, t)) == len(y)
    assert 6 <= refused < 300
    with pytest.raises(ValueError, match="upgrade"):
        river_ext.from_dict(snapshot | {"version": 4})
