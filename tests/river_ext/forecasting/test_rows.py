"""The next row: how well it is predicted, and how it is judged."""

from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

from river_ext import RobustForecaster
from tests.river_ext.forecasting.series import (
    DAY,
    HOUR,
    MINUTE,
    MONDAY,
    alerts,
    daily,
    filtered,
    noise,
    observed,
    office,
    over_last_value,
    shapes,
    times,
)

ROWS = 4000
SHAPES = [(name, seed) for name in shapes(10, 0) for seed in (1, 2)]


@pytest.mark.parametrize(("name", "seed"), SHAPES)
def test_a_healthy_series_is_predicted_as_well_as_by_its_last_value_and_hardly_filtered(name, seed):
    y = shapes(ROWS, seed)[name]
    verdicts = observed(y)[1]
    assert over_last_value(y, verdicts) < (0.6 if name in ("pulses", "ramps") else 1.05)
    assert filtered(verdicts)[700:].mean() < 0.003
    assert ((verdicts.lower <= y) & (y <= verdicts.upper))[700:].mean() > 0.91


@pytest.mark.parametrize(("name", "seed"), SHAPES)
def test_a_glitch_is_the_alert_and_reaches_no_later_prediction(name, seed):
    y = shapes(ROWS, seed)[name]
    sound, size = observed(y)[1].prediction, 4 * np.ptp(y)
    y[3315] += size
    raised = alerts(y, after=700)
    assert 3315 in raised and len(raised) <= 2
    assert np.abs(observed(y)[1].prediction - sound)[3316:].max() < 0.3 * size


def test_it_beats_the_last_value_on_real_weather():
    weather = pd.read_csv("beam_robust/cli/data/nyc_weather.csv.gz").query("origin == 'JFK'")
    y, t = weather.temp.to_numpy(), pd.to_datetime(weather.time_hour).dt.tz_convert(None)
    verdicts = observed(y, t, timezone="America/New_York")[1]
    assert over_last_value(y, verdicts) < 0.88 and filtered(verdicts).mean() < 0.003


@pytest.mark.parametrize("period", [5, 37, 125.66, 480, 700])
@pytest.mark.parametrize("every", [None, 1.0, HOUR])
def test_it_finds_a_cycle_of_its_own(period, every):
    i = np.arange(6000)
    y = 10 * np.sin(2 * np.pi * i / period) ** 3 + 0.3 * noise(len(i))
    model = RobustForecaster()
    model.learn_many(y[:5000], every and times(5000, every))
    assert np.abs(model.forecast(1000) - y[5000:]).mean() < 0.6


@pytest.mark.parametrize("every", [MINUTE, 5 * MINUTE, HOUR])
def test_a_short_daily_job_is_expected_and_missed(every):
    t = times(int(20 * DAY / every), every)
    day, job = (t - MONDAY) // DAY, (t % DAY >= 3 * HOUR) & (t % DAY < 3.2 * HOUR)
    y = 10 + noise(len(t)) + 60 * (job & (day != 17))
    verdicts = observed(y, t)[1]
    assert verdicts.prediction[job & (day > 5) & (day < 17)].min() > 60
    assert (
        filtered(verdicts)[job & (day == 17)].all()
        and not filtered(verdicts)[job & (day > 17)].any()
    )
    assert 17 in day[alerts(y, t)]


def test_a_job_on_weekdays_is_not_missed_at_weekends():
    t = times(24 * 70)
    y = 10 + noise(len(t)) + 60 * ((t % DAY == 3 * HOUR) & ((t - MONDAY) // DAY % 7 < 5))
    verdicts = observed(y, t)[1]
    assert not filtered(verdicts)[24 * 42 :].any()
    assert np.abs(verdicts.prediction - y)[24 * 42 :].max() < 10


@pytest.mark.parametrize("every", [DAY, HOUR])
@pytest.mark.parametrize("day", ["first", "fifteenth", "last"])
def test_a_time_of_the_month_is_a_season(day, every):
    t = times(int(490 * DAY / every), every)
    dates = pd.to_datetime(t, unit="s")
    due = dates.is_month_end if day == "last" else dates.day == (1 if day == "first" else 15)
    due &= dates.hour == 0
    skipped = due & (dates.year == 2025) & (dates.month == 2)
    model, verdicts = observed(1000 + 30 * noise(len(t)) + 4000 * (due & ~skipped), t)
    late = dates > "2024-09"
    assert (
        filtered(verdicts)[skipped].all() and filtered(verdicts)[late].sum() <= 1 + len(t) // 5000
    )
    ahead = model.forecast_table(int(62 * DAY / every))
    high = pd.to_datetime(ahead["t"][ahead["prediction"] > 3000], unit="s")
    assert (
        len(high) == 2
        and (high.is_month_end if day == "last" else high.day == dates[due][0].day).all()
    )


@pytest.mark.parametrize("every", [MINUTE, 15 * MINUTE, HOUR])
def test_a_busy_day_at_half_its_load_is_seen_though_no_row_jumps(every):
    t = times(int(48 * DAY / every), every)
    day = (t - MONDAY) // DAY
    y = (office(t) - 50) * np.where(day == 44, 0.5, 1) + 50 + 4 * noise(len(t))
    refused = filtered(observed(y, t)[1])
    assert refused[(day == 44) & (office(t) > 200)].mean() > 0.9
    assert refused[(day > 21) & (day != 44)].mean() < 0.002
    hours = (t[alerts(y, t)] - MONDAY - 44 * DAY) / HOUR
    assert ((hours > 6) & (hours < 13)).sum() == 1


def test_a_fault_stays_filtered_while_the_prediction_follows_it_and_its_end_is_sound():
    t = times(3000)
    fault = np.isin(np.arange(3000) // 36, [30, 47, 71])
    y = daily(t) + 50 * fault
    verdicts = observed(y, t)[1]
    assert (filtered(verdicts) == fault)[100:].all()
    assert np.abs(verdicts.prediction - y)[30 * 36 + 2 : 31 * 36].max() < 4


@pytest.mark.parametrize("every", [240, 168, 100, 72, 24])
@pytest.mark.parametrize("growth", [1.2, 1.3])
def test_a_fault_that_is_worse_each_time_is_never_normal(growth, every):
    i = np.arange(-1200, 12 * every)
    hot = (i >= 0) & (i % every < 6)
    y = daily(times(len(i))) + hot * 10 * growth ** (i // every)
    assert filtered(observed(y)[1])[hot].all()


@pytest.mark.parametrize(
    "junk", [40 + noise(400, 1), 5e4 + 1e4 * noise(400, 1)], ids=["shift", "junk"]
)
def test_a_lasting_change_is_adopted_and_the_old_level_comes_back(junk):
    t = times(3000)
    y = daily(t)
    y[2000:2400] += junk
    model, verdicts = observed(y[:2420], t[:2420])
    assert verdicts.reason[2079] == "level shift" and not filtered(verdicts)[2100:].any()
    assert "recovered" in verdicts.reason[2400:2402]
    assert np.abs(model.forecast(48) - y[2420:2468]).mean() < 1
    assert np.abs(model.observe_many(y[2420:], t[2420:]).prediction - y[2420:]).mean() < 0.6


@pytest.mark.parametrize("sentinel", [-9999.0, -200.0, 0.0])
def test_a_held_sentinel_is_never_learned_or_predicted(sentinel):
    t = times(3000)
    y = daily(t)
    y[1500:2200] = sentinel
    verdicts = observed(y, t)[1]
    assert (
        set(verdicts.reason[1501:2200]) == {"stuck value"} and verdicts.prediction[1500:].min() > 30
    )
    assert not filtered(verdicts)[2200:].any()


@pytest.mark.parametrize("row", [0, 1, 7, 31, 32, 40])
def test_a_glitch_in_the_first_rows_does_no_harm(row):
    y = daily(times(400))
    spoiled = np.where(np.arange(400) == row, 1e9, y)
    model, verdicts = observed(spoiled)
    assert np.abs(verdicts.prediction - y)[max(row + 1, 4) :].max() < 15
    assert np.abs(np.subtract(model.forecast(24), observed(y)[0].forecast(24))).max() < 1


@pytest.mark.parametrize("share", [0.02, 0.2])
def test_spikes_however_many_are_filtered(share):
    t, random = times(3000), np.random.default_rng(1)
    y, bad = daily(t), (random.random(3000) < share) & (np.arange(3000) > 200)
    spoiled = y + bad * random.choice([-1, 1], 3000) * 10 ** random.uniform(1.5, 6, 3000)
    verdicts = observed(spoiled, t)[1]
    assert filtered(verdicts)[bad].mean() > 0.99 and filtered(verdicts)[~bad].mean() < 0.005
    assert np.median(np.abs(verdicts.prediction - y)[500:]) < 0.5


def test_a_counter_that_reads_zero_once_goes_on_as_before():
    y = 1e9 + np.cumsum(np.random.default_rng(0).gamma(4, 1, 1000))
    spoiled = np.where(np.arange(1000) == 800, 0, y)
    model, verdicts = observed(spoiled)
    assert np.abs(verdicts.prediction - y)[802:].max() < 20 and not filtered(verdicts)[801:].any()
    assert model.forecast(100)[-1] - y[-1] == pytest.approx(400, rel=0.15)


@pytest.mark.parametrize(
    "kind", ["jitter", "random", "lost rows", "outage", "nights off", "faster", "slower"]
)
def test_it_copes_with_gaps_and_uneven_times(kind):
    random, t = np.random.default_rng(0), times(6000, 30 * MINUTE)
    t = {
        "jitter": t + random.uniform(-300, 300, len(t)),
        "random": MONDAY + np.cumsum(random.exponential(30 * MINUTE, len(t))),
        "lost rows": t[random.random(len(t)) > 0.3],
        "outage": np.where(t > t[3000], t + 200.3 * DAY, t),
        "nights off": t[t % DAY > 10 * HOUR],
        "faster": np.r_[t[:1000], t[1000] + 5 * MINUTE * np.arange(5000)],
        "slower": np.r_[t[:1000], t[1000] + 3 * HOUR * np.arange(2000)],
    }[kind]
    model, verdicts = observed(daily(t), t)
    assert filtered(verdicts).mean() < 0.01
    assert np.abs(verdicts.prediction - daily(t))[-1000:].mean() < 0.7
    ahead = model.forecast_table(timedelta(days=2))
    error = np.abs(ahead["prediction"] - daily(ahead["t"]))
    assert error[ahead["t"] % DAY > 10 * HOUR].mean() < 0.9


def test_days_follow_the_local_clock():
    t = times(24 * 120)
    local = pd.to_datetime(t, unit="s", utc=True).tz_convert("Europe/Paris")
    y = 10 + noise(len(t)) + 60 * (local.hour == 8)
    assert not filtered(observed(y, t, timezone="Europe/Paris")[1])[200:].any()
    assert filtered(observed(y, t)[1])[200:].any()


def test_a_late_row_is_judged_and_changes_no_forecast():
    t = times(1000)
    y = daily(t)
    model = observed(y, t)[0]
    before = model.forecast(24)
    verdicts = model.observe_many([y[500], y[506] + 40], t[[500, 506]])
    assert verdicts.status.tolist() == ["passed", "filtered"] and model.forecast(24) == before


def test_one_row_with_a_wrong_year_does_not_stop_the_learning():
    t = times(2000)
    y = daily(t)
    t[1000] += 3650 * DAY
    model, verdicts = observed(y, t)
    assert (verdicts.status[1020:] == "learned").mean() > 0.99
    assert model.forecast_table(1)["t"] == t[-1] + HOUR


def test_counts_are_never_expected_below_zero_until_one_is():
    y = np.random.default_rng(0).poisson(0.1 + 5 * (np.arange(2000) % 24 > 17)).astype(float)
    model, verdicts = observed(y)
    assert verdicts.lower[1:].min() == 0 and model.forecast_table(48)["lower"].min() == 0
    assert model.observe_one(-1.0, times(2001)[-1]).status == "learned"
    assert model.forecast_table(48)["lower"].min() < 0


@pytest.mark.parametrize("turning", [0, 7])
def test_an_angle_passes_north(turning):
    i = np.arange(3000)
    y = (turning * i + 25 * np.sin(i / 40) + 4 * noise(3000)) % 360
    spoiled = np.where(i == 2000, -9999, y)
    model, verdicts = observed(spoiled[:2950], circular=360)
    predictions = np.r_[verdicts.prediction, model.forecast(50)]
    errors = np.abs((predictions - y + 180) % 360 - 180)
    assert predictions.min() >= 0 and predictions.max() <= 360
    assert errors[100:2950].mean() < 4.5 and errors[2950:].mean() < 12
    assert np.flatnonzero(filtered(verdicts)).tolist() == alerts(spoiled, circular=360) == [2000]


@pytest.mark.parametrize(("unit", "origin"), [(1e-12, 0), (1e12, 0), (1, 1e9)])
def test_the_unit_and_origin_do_not_matter(unit, origin):
    y = daily(times(1000))
    y[700] += 30
    (plain, before), (model, after) = observed(y), observed(y * unit + origin)
    assert (filtered(before) == filtered(after)).all()
    assert (np.array(model.forecast(24)) - origin) / unit == pytest.approx(
        plain.forecast(24), abs=0.2
    )


def test_office_hours_are_known_in_the_second_week_and_a_punctual_sentinel_never_is():
    hour = np.arange(24 * 43)
    y = 20 + 80 * ((hour // 24 % 7 < 5) & (hour % 24 >= 8) & (hour % 24 < 18)) + noise(len(hour))
    bad = hour[:-24] % 97 == 50
    model, verdicts = observed(np.where(bad, -9999, y[:-24]))
    assert filtered(verdicts)[bad].all() and filtered(verdicts)[~bad][240:].mean() < 0.015
    assert np.abs(model.forecast(24) - y[-24:]).max() < 4
