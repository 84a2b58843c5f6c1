"""Trouble becomes a habit only if it is frequent or keeps a schedule. The rows are hourly."""

import numpy as np
import pandas as pd
import pytest

from river_ext import Monitor, RobustForecaster, RobustLinearRegression
from river_ext.rules import Rule
from tests.river_ext.monitor.sensor import ROW, ROWS, STEP, alerts, during

HOURS = 3600 // STEP
NO_FEATURES = np.empty((ROWS, 0))
FAULTS = {
    "overheat": lambda y: y + 30,
    "small dip": lambda y: y - 9,
    "sentinel": lambda y: -999,
    "zero": lambda y: 0,
    "outage": lambda y: np.nan,
}


def oven(seed=0):
    return 80 + 4 * np.sin(2 * np.pi * ROW / 24) + np.random.default_rng(seed).normal(0, 0.6, ROWS)


def raised(y, after=600, model=RobustForecaster):
    found = alerts(NO_FEATURES, y, HOURS * ROW, model=model(), after=HOURS * after)
    return [each.with_times(lambda time: time / HOURS) for each in found]


def told(fault, onsets, rows=30):
    """For each onset, the number of alerts until the next."""
    inside = np.any([during(at, at + rows) for at in onsets], axis=0)
    found = raised(np.where(inside, FAULTS[fault](oven()), oven()))
    return np.histogram([each.alert_at for each in found], [*onsets, ROWS])[0].tolist()


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_that_returns_at_no_fixed_time_is_told_each_time(fault):
    assert told(fault, [900, 1410, 2230, 2800, 3790, 4300, 5150]) == [1] * 7


@pytest.mark.parametrize("fault", ["overheat", "outage"])
def test_trouble_that_keeps_a_schedule_is_told_twice(fault):
    assert told(fault, range(900, ROWS - 50, 24 * 28)) == [1, 1] + [0] * 6


@pytest.mark.parametrize("fault", ["overheat", "outage"])
def test_trouble_that_comes_about_weekly_is_soon_routine(fault):
    onsets = 900 + np.random.default_rng(1).integers(90, 170, 30).cumsum()
    counts = told(fault, onsets, rows=14)
    assert counts[0] == 1 and sum(counts[4:]) == 0


@pytest.mark.parametrize("every", [100, 168, 672])
def test_a_sentinel_is_never_a_habit(every):
    assert set(told("sentinel", range(900, ROWS - 50, every), rows=5)) == {1}


def test_a_nightly_peak_at_exactly_100_is_no_sentinel():
    assert raised(np.where(ROW % 24 == 3, 100, oven() / 40), after=1200) == []


def test_a_habit_of_peaks_excuses_no_dip():
    peaks = np.random.default_rng(2).random(ROWS) < 0.02
    found = raised(oven() + 40 * peaks - 20 * during(5000, 5003), after=4900)
    assert [each.start for each in found] == [pytest.approx(5000, abs=10)]


@pytest.mark.parametrize("stop", ["2024-02-14 11:00", "2024-02-19 07:00"])
def test_a_silence_is_counted_in_working_hours(stop):
    times = pd.date_range("2024-01-01", stop, freq="5min")
    times = times[(times.day_of_week < 5) & (times.hour >= 7) & (times.hour < 16)]
    monitor = Monitor(RobustLinearRegression())
    _, found = monitor.observe_many(NO_FEATURES[: len(times)], oven()[: len(times)], t=times.values)
    found += monitor.advance(pd.Timestamp("2024-03-01").to_datetime64())
    [late] = {each.alert_at for each in found if each.alert_at and each.alert_at.month == 2}
    assert pd.Timedelta(0) < late - pd.Timestamp(stop) <= pd.Timedelta("2h")


def test_a_period_that_was_planned_after_all_is_no_precedent():
    def repeats_are_told(excused):
        onsets, monitor = [900, 1000, 1130, 1290], Monitor(RobustLinearRegression())
        y = oven() + 30 * np.any([during(at, at + 6) for at in onsets], axis=0)
        monitor.observe_many(NO_FEATURES[:1200], y[:1200], t=3600 * ROW[:1200])
        monitor.rules = [Rule(start=3600 * at, end=3600 * (at + 6)) for at in onsets[:excused]]
        _, found = monitor.observe_many(NO_FEATURES[:200], y[1200:1400], t=3600 * ROW[1200:1400])
        return [each.start / 3600 for each in found if each.open]

    assert (repeats_are_told(0), repeats_are_told(3)) == ([], [1290])


def test_resting_at_the_lowest_reading_is_usual_if_the_key_often_does():
    dust = np.maximum(oven() - 76 + 5 * np.sin(ROW / 11), 3).round(1)
    assert raised(np.where(during(3000, 3200), 3, dust)) == []
    [stuck] = raised(np.where(during(3000, 3200), 6.05, dust))
    assert (stuck.kind, stuck.start, stuck.rows) == ("stuck value", 3000, 200)


@pytest.mark.parametrize("model", [RobustForecaster, lambda: RobustLinearRegression(lags=2)])
def test_a_sensor_that_is_dead_for_long_is_one_alert(model):
    [dead] = raised(np.where(during(700, 5700), 0, oven()), model=model)
    assert (dead.kind, dead.start, dead.end, dead.rows) == ("stuck value", 700, 5699, 5000)


@pytest.mark.parametrize("model", [RobustForecaster, lambda: RobustLinearRegression(lags=2)])
@pytest.mark.parametrize("later", [15, 30, 48])
def test_a_spike_does_not_hide_the_shift_that_follows(model, later):
    y = oven() + 40 * during(3000, 3001) + 15 * during(3000 + later, 3500)
    spike, shift = raised(y, model=model)
    assert (spike.start, shift.start, shift.kind) == (3000, 3000 + later, "level shift")
    assert shift.alert_at <= shift.start + 15


@pytest.fixture(scope="module")
def airports():
    weather = pd.read_csv("beam_robust/cli/data/nyc_weather.csv.gz").dropna(subset="temp")
    hours = (pd.to_datetime(weather.time_hour) - pd.Timestamp(0, tz="UTC")) / pd.Timedelta("1h")
    return [rows for _, rows in weather.assign(t=HOURS * hours).groupby("origin")]


def test_spring_is_no_drift_and_a_dry_week_no_stuck_gauge(airports):
    kinds = {
        each.kind
        for rows in airports
        for y in (rows.temp, rows.precip)
        for each in alerts(np.empty((len(y), 0)), y, rows.t.values, model=RobustForecaster())
    }
    assert not kinds & {"slow drift", "stuck value", "level shift"}


def test_a_target_that_its_features_fix_is_quiet(airports):
    for rows in airports:
        X = {"temp": rows.temp, "humid": rows.humid}
        model = RobustLinearRegression(curves="auto", seasons="auto")  # As in the command.
        found = alerts(X, rows.dewp, rows.t.values, model=model)
        assert [each for each in found if each.kind != "silence"] == []
