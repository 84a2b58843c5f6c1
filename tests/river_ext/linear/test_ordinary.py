"""Ordinary data that is not a line with Gaussian noise. Each test bounds both kinds of mistake."""

import numpy as np
import pytest
from scipy.signal import lfilter

from river_ext import RobustLinearRegression, RobustLogisticRegression, TopKFilter
from river_ext.linear import effects
from tests.river_ext.streams import NOISE, log_loss, mae, plane, some

ROWS = 6000
BEST = 0.8 * NOISE
LATER = np.arange(ROWS) >= 1000
NO_FEATURES = np.empty((ROWS, 0))
MONDAY = 1_704_067_200.0


def refused(y, X=NO_FEATURES, t=None, **options):
    return RobustLinearRegression(**options).observe_many(X, y, t=t).status == "filtered"


def noise(seed=0, rows=ROWS):
    return NOISE * np.random.default_rng(seed).normal(size=rows)


def drifting(memory, seed=0):
    """Standard normal values, each this much like the one before."""
    return lfilter([np.sqrt(1 - memory**2)], [1, -memory], noise(seed + 100) / NOISE)


RESTING = {
    "thermometer": lambda r: np.round(20 + 2 * np.sin(np.arange(ROWS) / 40) + noise(r) / 3),
    "counts": lambda r: np.random.default_rng(r).poisson(0.1, ROWS),
    "rain": lambda r: some(ROWS, 0.1, r) * np.random.default_rng(r + 1).exponential(size=ROWS),
}


@pytest.mark.parametrize("kind", RESTING)
@pytest.mark.parametrize("unit", [0.1, 1, 500])
@pytest.mark.parametrize("seed", range(2))
def test_a_target_that_mostly_rests_may_move(kind, unit, seed):
    bad = some(ROWS, 0.005, 9, start=40)
    found = refused(unit * (RESTING[kind](seed) + 300 * bad), lags=2)
    assert found[LATER & ~bad].mean() < 0.01 and found[LATER & bad].all()


def test_a_sentinel_on_a_rounded_target_is_never_adopted():
    y = RESTING["thermometer"](0)
    y[1000:5000] = -9999
    found = refused(y, lags=2)
    assert found[1000:5000].all() and found[5010:].mean() < 0.005


def test_a_constant_that_moves_to_another_is_adopted():
    verdicts = RobustLinearRegression().observe_many(NO_FEATURES, np.where(LATER, 75.0, 20.0))
    assert (verdicts.status[1150:] == "learned").all() and verdicts.prediction[-1] == pytest.approx(
        75
    )


def test_the_filter_raises_the_threshold_for_heavy_tails_and_not_for_gross_errors():
    X, y = plane(ROWS)
    bad = some(ROWS, 0.2, start=300)
    y += np.random.default_rng(3).standard_t(2.5, ROWS) + 500 * bad
    found = refused(y, X)
    assert found[LATER & ~bad].mean() < 0.008 and found[bad].all()
    assert refused(y, X, filter=TopKFilter(200, 500))[LATER & ~bad].mean() > 0.012


def test_noise_is_judged_by_the_level():
    load = np.random.default_rng(1).uniform(1, 10, ROWS) ** 2
    bad = some(ROWS, 0.04, 2) & (load < 10)
    found = refused(load * (1 + noise() / 6) * (1 + bad), load[:, None])
    assert found[LATER & ~bad].mean() < 0.003 and found[LATER & bad].mean() > 0.9


@pytest.mark.parametrize("options", [{}, {"curves": "auto", "seasons": "auto"}], ids=str)
def test_faults_that_keep_coming_stay_faults(options):
    X, y = plane(ROWS)
    t = MONDAY + 600 * np.arange(ROWS)
    for bad in (some(ROWS, 0.25, start=300), LATER & (np.arange(ROWS) % 610 < 60)):
        found = refused(
            y + bad * np.random.default_rng(2).uniform(15, 30, ROWS) * NOISE, X, t, **options
        )
        assert found[bad].mean() > 0.97 and found[~bad].mean() < 0.003


def test_a_run_of_misfits_is_one_event():
    X, y = plane(ROWS)
    bad = LATER & (np.arange(ROWS) % 400 < 40)
    verdicts = RobustLinearRegression().observe_many(X, y + 7 * NOISE * bad)
    assert (verdicts.status[bad] == "filtered").mean() > 0.9
    verdicts = RobustLinearRegression().observe_many(X, y + 3.8 * NOISE * bad)
    assert abs((verdicts.prediction - y)[LATER & ~bad].mean()) < 0.15 * NOISE


def test_misfits_that_pass_count_less():
    X, y = plane(ROWS)
    bad = some(ROWS, 0.06, start=300)
    verdicts = RobustLinearRegression().observe_many(X, y + 7 * NOISE * bad)
    assert (verdicts.status[bad] == "learned").mean() > 0.8
    assert abs((verdicts.prediction - y)[LATER & ~bad].mean()) < 0.2 * NOISE


def test_a_fault_that_was_once_adopted_is_a_fault_again():
    X, y = plane(ROWS)
    y[2000:2300] += 30
    y[3000:3060] += 30
    verdicts = RobustLinearRegression().observe_many(X, y)
    assert "level shift" in verdicts.reason[2000:2150] and "recovered" in verdicts.reason[2300:2310]
    assert (verdicts.status[3000:3060] == "filtered").all()


def test_adopting_a_fault_does_not_excuse_a_stuck_value():
    X, y = plane(ROWS)
    y[3000:3200], y[3200:3500] = 1 + noise(1, 200) / NOISE, 0.0
    verdicts = RobustLinearRegression().observe_many(X, y)
    assert "level shift" in verdicts.reason[3000:3200]
    assert set(verdicts.reason[3210:3500]) == {"stuck value"}


def test_a_stuck_value_is_refused_where_heavy_tails_have_raised_the_threshold():
    X, y = plane(ROWS)
    y = 20 + np.random.default_rng(3).standard_t(2, ROWS)
    y[3000:3100] = 28.0
    assert refused(y, X)[3002:3100].all()


def test_the_rest_of_a_row_with_a_dead_feature_is_learned():
    X, y = plane(ROWS)
    y += np.linspace(0, 2, ROWS) * X[:, 0]
    healthy, dead = np.c_[X, noise(5)], np.c_[X, np.where(LATER, -9999, noise(5))]
    errors = [
        mae(RobustLinearRegression().observe_many(Z, y).prediction, y, LATER)
        for Z in (healthy, dead)
    ]
    assert errors[1] < 1.03 * errors[0]


@pytest.mark.parametrize("effect", [15, 500])
def test_a_rare_flag_is_learned_but_not_from_any_target(effect):
    X, y = plane(ROWS)
    flag = some(ROWS, 0.01, start=500)
    first = np.flatnonzero(flag)[0]
    y += effect * flag
    y[first] = 1e6
    verdicts = RobustLinearRegression().observe_many(np.c_[X, flag], y)
    assert verdicts.status[first] == "filtered"
    assert abs(verdicts.prediction - y)[flag][8:].max() < 5 * NOISE


def test_a_jump_is_trusted_once_the_next_target_carries_on_from_it():
    y = noise().cumsum() + 10 * (np.arange(ROWS) >= 3000)
    assert np.flatnonzero(refused(y, lags=2)[2900:3200]).tolist() == [100]


def test_a_jump_that_is_barely_refused_still_moves_the_next_prediction():
    y = lfilter([1], [1, -0.95], np.random.default_rng(0).normal(size=2000))
    model = RobustLinearRegression(lags=1)
    model.learn_many(np.empty((len(y), 0)), y)
    before = model.predict_one({})
    jump = 1.1 * 10 / model.score_one({}, before + 10)
    assert model.observe_one({}, before + jump).status == "filtered"
    assert model.predict_one({}) > before + jump / 2


def test_an_interval_widens_while_the_lags_are_guesses():
    model, widths = RobustLinearRegression(lags=1), []
    model.learn_many(NO_FEATURES, noise().cumsum())
    for _ in range(9):
        widths.append(model.predict_one({}, with_interval=True).width)
        model.learn_one({}, None)
    assert widths[-1] / widths[0] == pytest.approx(3, rel=0.1)


def test_the_first_predictions_stay_near_the_targets():
    model = RobustLinearRegression()
    model.learn_many([{"a": 1.0, "b": 5.0}, {"a": 1.1, "b": 5.1}], [10.0, 20.0])
    assert 0 <= model.predict_one({"a": 2.5, "b": 6.5}) <= 30


BENDS = {
    "kink": (lambda x: 10 * abs(x), 1.08),
    "saturation": (lambda x: 10 * np.minimum(x, 0.5), 1.05),
    "wave": (lambda x: 5 * np.sin(3 * x), 1.3),
    "step": (lambda x: 10.0 * (x > 0.5), 1.6),
}


@pytest.mark.parametrize("bend", BENDS)
@pytest.mark.parametrize("memory", [0, 0.99])
def test_a_curve_is_learned_whether_or_not_its_input_drifts(bend, memory):
    response, limit = BENDS[bend]
    x = drifting(memory)
    y = response(x) + noise()
    verdicts = RobustLinearRegression(curves=["x"]).observe_many({"x": x}, y)
    assert mae(verdicts.prediction, y, slice(3000, None)) < limit * BEST
    assert (verdicts.status[3000:] == "filtered").mean() < 0.005


def test_curves_and_seasons_cost_little_on_a_line():
    X, y = plane(ROWS)
    t = MONDAY + 3600 * np.arange(ROWS)
    models = RobustLinearRegression(), RobustLinearRegression(curves="auto", seasons="auto")
    line, bent = (
        mae(model.observe_many(X, y, t=t).prediction, y, slice(40, None)) for model in models
    )
    assert bent < 1.005 * line


@pytest.mark.parametrize("step", [1800, 3600])
def test_office_hours_are_learned_however_sharp(step):
    t = MONDAY + step * np.arange(ROWS)
    hour, day = t % 86400 / 3600, (t - MONDAY) // 86400 % 7
    y = 10.0 * ((hour >= 9) & (hour < 17) & (day < 5)) + noise()
    verdicts = RobustLinearRegression(seasons="auto").observe_many(NO_FEATURES, y, t=t)
    assert mae(verdicts.prediction, y, slice(-1000, None)) < 1.25 * BEST
    assert (verdicts.status[-1000:] == "filtered").mean() < 0.003


@pytest.mark.parametrize(
    ("step", "every", "rows"), [(3600, 240, 6), (3600, 72, 6), (3600, 400, 48), (1800, 480, 12)]
)
def test_a_fault_that_is_worse_each_time_is_no_season(step, every, rows):
    X, y = plane(1200 + 12 * every)
    i = np.arange(len(y)) - 1200
    hot, t = (i >= 0) & (i % every < rows), MONDAY + step * i
    y += np.sin(2 * np.pi * t / 86400) + hot * 20 * NOISE * 1.3 ** (i // every)
    found = refused(y, X, t, curves="auto", seasons="auto")
    assert found[hot].mean() > 0.98 and found[~hot].mean() < 0.002


def test_on_the_day_after_days_of_lost_power_the_curve_is_back():
    """The wind takes the fault along the curve, and the hours round the day."""
    ratios, t = [], MONDAY + 600 * np.arange(ROWS)
    for seed in range(12):
        wind = 9 + 2 * drifting(0.9, seed)
        curve = 3600 / (1 + np.exp(6 - wind / 1.5))
        power = curve + np.sqrt(curve * (3600 - curve)) * noise(seed) / 2
        power[5000:5600] *= 0.3
        model = RobustLinearRegression(curves="auto", seasons="auto")
        after = model.observe_many({"wind": wind}, power, t=t).prediction[5620:5760]
        ratios.append(after.sum() / curve[5620:5760].sum())
    assert min(ratios) > 0.85 and np.mean(ratios) > 0.96


def test_a_level_that_wanders_is_no_season():
    rng = np.random.default_rng(0)
    y = lfilter([1], [1, -0.97], rng.normal(size=20_000))
    model, used = RobustLinearRegression(seasons=[7 * 86_400]), []
    for rows in np.split(np.arange(len(y)), 40):
        model.learn_many(np.empty((len(rows), 0)), y[rows], t=600.0 * rows)
        used += [season.in_use for season in effects.seasons(model).values()]
    assert np.mean(used) < 0.3


def test_a_row_that_lacks_a_feature_is_no_outlier_and_gets_a_wider_interval():
    X, y = plane(3000)
    lacking = some(len(y), 0.02, 1, start=100)
    X[lacking, :] = np.nan
    verdicts = RobustLinearRegression().observe_many(X, y, with_interval=True)
    assert (verdicts.status[lacking] == "learned").all()
    assert ((verdicts.lower < y) & (y < verdicts.upper))[lacking].mean() > 0.85


def test_twin_features_may_part_after_any_length_of_time():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60_000, 1)).repeat(2, axis=1)
    X[-500:, 1] += rng.normal(0, 0.01, 500)
    y = X.sum(axis=1) + rng.normal(0, NOISE, len(X))
    model = RobustLinearRegression()
    model.learn_many(X[:-497], y[:-497])
    assert model.predict_one({0: 1.0, 1: 0.0}) == pytest.approx(1, abs=3)


def test_a_challenger_inherits_the_season():
    t = MONDAY + 1800 * np.arange(ROWS)
    y = 5 * np.sin(2 * np.pi * t / 86400) + 50 * (np.arange(ROWS) >= 4000) + noise()
    verdicts = RobustLinearRegression(seasons="auto").observe_many(NO_FEATURES, y, t=t)
    assert mae(verdicts.prediction, y, slice(4120, 4400)) < 1.2 * BEST


def test_the_classifier_learns_a_curve_and_a_season():
    random, t = np.random.default_rng(0), MONDAY + 600 * np.arange(20_000)
    x = random.normal(size=len(t))
    chance = 1 / (1 + np.exp(2 - 2.5 * abs(x) - 2 * np.sin(2 * np.pi * t / 86400)))
    y, later = random.random(len(t)) < chance, slice(10_000, None)
    model = RobustLogisticRegression(curves="auto", seasons="auto")
    found = model.observe_many({"x": x}, y, t=t).prediction
    assert log_loss(found, y, later) < 1.05 * log_loss(chance, y, later)


def test_far_values_that_keep_coming_with_one_label_are_real():
    X, _ = plane(ROWS)
    fraud = some(ROWS, 0.03, start=200)
    X[fraud, 0] += 30
    verdicts = RobustLogisticRegression().observe_many(X, fraud)
    assert (verdicts.status[fraud][20:] == "learned").all()
    assert (verdicts.prediction[fraud][40:] > 0.5).all()
