"""Many steps ahead, with their times and bands."""

from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from river import datasets, evaluate, metrics, time_series

from river_ext import RobustForecaster
from tests.river_ext.forecasting.series import (
    DAY,
    HOUR,
    MINUTE,
    daily,
    noise,
    observed,
    office,
    times,
)

KINDS = {
    "noise": lambda t, seed: noise(len(t), seed),
    "walk": lambda t, seed: np.cumsum(noise(len(t), seed)),
    "trend": lambda t, seed: noise(len(t), seed) + 0.1 * np.arange(len(t)),
    "daily": daily,
    "weekly": lambda t, seed: office(t) + 4 * noise(len(t), seed),
}
# The mean error, 48 steps ahead, of one who knows how the series is made.
BEST = {"noise": 0.8, "walk": 3.74, "trend": 0.8, "daily": 0.4, "weekly": 3.2}


@pytest.mark.parametrize("kind", KINDS)
def test_forecasts_are_near_the_best_possible_and_their_bands_hold(kind):
    errors, inside = [], []
    for seed in range(40):
        y = KINDS[kind](times(1200 + 7 * seed), seed)
        ahead = observed(y[:-48])[0].forecast_table(48)
        errors.append(np.abs(ahead["prediction"] - y[-48:]))
        inside.append((ahead["lower"] <= y[-48:]) & (y[-48:] <= ahead["upper"]))
    assert np.mean(errors) < 1.25 * BEST[kind]
    assert 0.91 < np.mean(inside) < 0.99


@pytest.mark.parametrize("every", [10.0, MINUTE, 5 * MINUTE])
def test_a_fast_series_knows_that_tomorrow_is_saturday(every):
    t = times(int(32.9 * DAY / every), every)
    model = observed(office(t) + 4 * noise(len(t)), t)[0]
    ahead = model.forecast_table(timedelta(days=3))
    assert len(ahead["t"]) == 3 * DAY / every
    assert np.abs(ahead["prediction"] - office(ahead["t"])).mean() < 4


def test_it_is_near_rivers_holt_winters_on_rivers_airline_passengers():
    """The peer is told the period and the kind of season."""
    peer = time_series.HoltWinters(0.3, 0.1, 0.6, seasonality=12, multiplicative=True)
    y, models, errors = [y for _, y in datasets.AirlinePassengers()], [RobustForecaster(), peer], []
    for row, value in enumerate(y[:-12]):
        for model in models:
            model.learn_one(value)
        if row >= 72:
            errors.append([np.subtract(m.forecast(12), y[row + 1 : row + 13]) for m in models])
    ours, theirs = np.abs(errors).mean(axis=(0, 2))
    assert ours < 1.25 * theirs, (ours, theirs)


def test_rivers_evaluation_takes_it():
    model, metric = RobustForecaster(), metrics.MAE()
    assert evaluate.evaluate(datasets.AirlinePassengers(), model, metric, horizon=3).get()[0] < 30


def test_a_forecast_begins_with_the_next_prediction_and_as_a_shorter_one_does():
    t = times(1001)
    model = observed(daily(t)[:-1], t[:-1])[0]
    state, long = model.to_bytes(), model.forecast_table(500)
    for name, column in model.forecast_table(20).items():
        assert column == pytest.approx(long[name][:20], rel=1e-9)
    assert model.forecast(0) == [] and model.to_bytes() == state
    interval = model.forecast(1, with_interval=True)[0]
    verdicts = model.observe_many([50.0], t[-1:], with_interval=True)
    assert (long["prediction"][0], interval.lower) == (verdicts.prediction[0], verdicts.lower[0])


@pytest.mark.parametrize("every", ["5s", "1h", "1D", "7D", "MS", "ME", "QS", "YE"])
@pytest.mark.parametrize("rows", [3, 40])
def test_the_times_go_on_by_the_calendar_and_the_local_clock(every, rows):
    dates = pd.date_range("2024-02-15", periods=rows + 60, freq=every, tz="Europe/Paris")
    model = RobustForecaster(timezone="Europe/Paris")
    model.learn_many(noise(rows), list(dates[:rows].to_pydatetime()))
    assert model.forecast_table(60)["t"].tolist() == [each.timestamp() for each in dates[rows:]]


@pytest.mark.parametrize("rows", range(0, 40))
def test_there_is_a_forecast_from_the_first_row_on(rows):
    model = observed(7 + 2.0 * np.arange(rows))[0]
    ahead = model.forecast_table(5)
    assert np.isnan(ahead["t"]).all() == (rows < 2) and np.isfinite(ahead["prediction"]).all()
    assert (ahead["lower"] <= ahead["prediction"]).all() and (
        ahead["prediction"] <= ahead["upper"]
    ).all()
    assert rows < 16 or ahead["prediction"][-1] == pytest.approx(15 + 2 * rows, abs=1)


def test_a_missing_value_with_no_time_keeps_the_cycle_in_step():
    y = np.tile([1.0, 5, 2, 9, 3, 3, 7], 60) + 0.01 * noise(420)
    model = RobustForecaster()
    model.learn_many(np.where(np.isin(np.arange(420), [300, 301, 400, 419]), np.nan, y))
    assert model.forecast(7) == pytest.approx(y[:7], abs=0.2)


@pytest.mark.parametrize("horizon", [-1, 100_001, timedelta(days=5000), 2.5, "1d"])
def test_a_bad_horizon_is_refused(horizon):
    with pytest.raises((ValueError, TypeError), match="horizon"):
        observed(noise(50))[0].forecast(horizon)


def test_the_longest_horizon_is_finite():
    model = observed(np.arange(3000) % 2 + 0.1 * noise(3000), times(3000, HOUR))[0]
    assert all(np.isfinite(column).all() for column in model.forecast_table(100_000).values())
