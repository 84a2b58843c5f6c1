"""What an incident says can be checked against its rows."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from river_ext import Monitor, RobustForecaster, RobustLinearRegression
from river_ext.monitor.incident import Update, grade
from tests.river_ext.monitor.sensor import ROW, ROWS, STEP, alerts, during, incidents, readings

MODELS = {
    "forecaster": RobustForecaster,
    "lags": lambda: RobustLinearRegression(lags=2),
    "features": RobustLinearRegression,
}
FAULTS = st.lists(
    st.tuples(
        st.sampled_from(["high", "low", "noisy", "frozen", "sentinel", "flickering", "gap"]),
        st.integers(0, 2900),
        st.sampled_from([1, 2, 5, 30, 300]),
    ),
    max_size=5,
)


def spoiled(model, faults, rows=3000):
    X, y = readings(model == "features", rows=rows)
    t, noise = np.arange(rows), readings(seed=1, rows=rows)[1] - 50
    for kind, first, length in faults:
        inside = during(first, first + length)[:rows]
        wrong = {"high": y + 20, "low": y - 20, "noisy": y + 9 * noise, "frozen": y[first]}
        wrong |= {"sentinel": -9999, "flickering": np.where(t % 3, y, -9999), "gap": y}
        y = np.where(inside, wrong[kind], y)
        t = t + (kind == "gap") * length * (t > t[first])
    return X, y, t


@given(model=st.sampled_from(list(MODELS)), faults=FAULTS)
def test_the_start_length_value_and_count_are_those_of_its_rows(model, faults):
    X, y, t = spoiled(model, faults)
    for each in incidents(X, y, t, model=MODELS[model]()):
        values = y[(each.start <= t) & (t <= each.end)]
        assert each.start in t and each.end in t
        if each.kind == "silence":
            assert len(values) == 2
            continue
        assert 0 < each.rows <= len(values) and each.actual in values
        assert (each.kind == "spike") <= (each.rows <= 2)
        if each.kind == "stuck value":
            assert values.tolist() == [each.actual] * each.rows
        if each.kind == "level shift":
            assert each.rows == len(values) and (each.rows >= 80 or each.open)


@given(model=st.sampled_from(list(MODELS)), faults=FAULTS, cuts=st.sets(st.integers(1, 2999)))
def test_updates_come_at_each_doubling_however_the_rows_are_cut(model, faults, cuts):
    X, y, t = spoiled(model, faults)

    def records(stops):
        monitor, told = Monitor(MODELS[model](), updates=True), []
        for rows in map(slice, *zip(*pairwise([0, *stops, len(y)]), strict=True)):
            part = {"load": X["load"][rows]} if model == "features" else X[rows]
            told += monitor.advance(STEP * (t[rows.start] - 0.5))
            told += monitor.observe_many(part, y[rows], t=STEP * t[rows])[1]
            monitor = Monitor.from_dict(monitor.to_dict())
        return told + monitor.open_incidents

    whole, grades = records([]), {}
    assert records(sorted(cuts)[:6]) == whole
    for each in whole:
        if isinstance(each, Update):
            assert grade(each.severity) > grades[each.id]
        grades[each.id] = grade(each.severity)


@pytest.mark.parametrize(("day", "load"), [(47, 0.4), (44, -0.5)])
def test_the_direction_is_against_what_that_day_of_the_week_should_be(day, load):
    """No row is far from the one before. A Saturday's extra load is less than an average day's."""
    days, hour = ROW // 96, ROW % 96 / 4
    share = (days % 7 < 5) + load * (days == day)
    y = readings()[1] + 100 * share * np.exp(-(((hour - 13) / 3) ** 2))
    [found] = alerts(np.empty((ROWS, 0)), y, 3 * ROW, model=RobustForecaster(), after=3 * 96 * 30)
    assert found.start // (3 * 96) == day
    assert found.actual - found.expected == pytest.approx(100 * load, abs=8)


@pytest.mark.parametrize("seed", range(3))
def test_a_model_with_lags_that_takes_to_new_dynamics_tells_of_no_level_shift(seed):
    """The steps from row to row begin to persist, and the level wanders to either side."""
    rng, y, step = np.random.default_rng(seed), [50.0], 0.0
    for row in range(1, ROWS):
        step = 0.95 * (row >= 3000) * step + rng.normal(0, 0.025)
        y.append(y[-1] + step - 0.002 * (y[-1] - 50))
    X, model = {"load": rng.normal(size=ROWS)}, RobustLinearRegression(lags=2)
    assert "level shift" in model.clone().observe_many(X, y).reason.tolist()
    assert "level shift" not in {each.kind for each in incidents(X, np.array(y), model=model)}


def test_one_low_row_does_not_turn_a_high_burst():
    X, y = readings()
    [burst] = alerts(X, y + 15 * during(3000, 3030) - 45 * during(3010, 3011), after=2000)
    assert burst.actual - burst.expected == pytest.approx(16, abs=3)


def test_rows_that_swing_both_ways_have_no_direction():
    X, y = readings()
    found, *_ = alerts(X, np.where(during(3000, 3060), 50 + 12 * (y - 50), y), after=2000)
    assert found.kind == "noise change"


@pytest.mark.parametrize("seed", range(4))
def test_a_missing_feature_is_no_fault_of_the_target(seed):
    X, y = readings(explained=True, seed=seed)
    X["load"][3000:3500], y = np.nan, y + 50 * X["load"]
    assert alerts(X, y, after=2000) == []


def test_a_stuck_value_goes_on_through_a_short_silence():
    X, y = readings()
    found = alerts(X, np.where(during(3000, 3600), 50.1, y), ROW + 40 * (ROW >= 3300), after=2000)
    assert [(each.kind, each.start, each.end) for each in found] == [
        ("stuck value", 3000, 3639),
        ("silence", 3299, 3340),
    ]
