"""Streams that could leave a model stuck, and do not."""

import math

import numpy as np
import pytest

from river_ext import RobustLinearRegression, RobustLogisticRegression
from tests.river_ext.streams import NOISE, labelled, log_loss, mae, plane

BEST = 0.8 * NOISE


@pytest.mark.parametrize("change", ["offset", "flip"])
def test_the_classifier_adopts_a_lasting_change(change):
    X, y, chance = labelled(6000)
    if change == "offset":
        X[2000:, 0] += 500
    else:
        X[2000:] *= -1
    verdicts = RobustLogisticRegression().observe_many(X, y)
    later = slice(3500, None)
    assert log_loss(verdicts.prediction, y, later) < 1.1 * log_loss(chance, y, later)


def test_a_trend_that_no_feature_explains_is_followed():
    X, y = plane(4000)
    y += 0.005 * np.arange(len(y))
    verdicts = RobustLinearRegression().observe_many(X, y)
    assert mae(verdicts.prediction, y, slice(1000, None)) < 1.5 * BEST


@pytest.mark.parametrize("size", [1e4, 1e12, 1e60])
def test_a_start_of_nothing_but_junk_is_forgotten(size):
    X, y = plane(3000)
    random = np.random.default_rng(1)
    X[:60], y[:60] = size * random.normal(size=(60, 3)), size * random.normal(size=60)
    y[2900] += 20 * NOISE
    verdicts = RobustLinearRegression().observe_many(X, y)
    assert mae(verdicts.prediction, y, slice(2000, 2900)) < 1.2 * BEST
    assert verdicts.status[2900] == "filtered"


def test_two_sentinels_that_take_turns_are_never_learned():
    X, y = plane(3500)
    y[1000:3000] = np.tile([-9999.0, 9999.0], 1000)
    verdicts = RobustLinearRegression().observe_many(X, y)
    assert (verdicts.status[1000:3000] == "filtered").all()
    assert mae(verdicts.prediction, y, slice(3000, None)) < 1.2 * BEST


@pytest.mark.parametrize(
    ("held", "status"), [(214, "learned"), (-200, "filtered"), (9999, "filtered")]
)
def test_a_plausible_setting_of_an_idle_feature_is_no_sentinel(held, status):
    X, y = plane(1500)
    distance = np.random.default_rng(1).normal(100, 8, len(y)).round()
    distance[1000:] = held
    verdicts = RobustLinearRegression().observe_many(np.c_[X, distance], y)
    assert (verdicts.status[1050:] == status).mean() > 0.95


def test_lags_stay_bounded_through_a_long_gap():
    y = np.r_[1.02 ** np.arange(200), np.full(50_000, math.nan), plane(6000)[1]]
    X = np.r_[np.zeros((len(y) - 6000, 3)), plane(6000)[0]]
    verdicts = RobustLinearRegression(lags=1).observe_many(X, y)
    assert abs(verdicts.prediction).max() < 1000
    assert mae(verdicts.prediction, y, slice(-1000, None)) < 1.2 * BEST


@pytest.mark.parametrize("lags", [0, 2])
def test_after_any_junk_the_sane_rows_are_fitted(lags):
    failed = []
    for seed in range(150):
        random = np.random.default_rng(seed)
        X, y = plane(6000, seed)
        row = random.choice([0, 100])
        for _ in range(random.integers(1, 12)):
            junk = random.choice([-1, 0, 1], 4) * 10 ** random.uniform(-30, 90, 4)
            rows = slice(row, row := row + random.integers(1, 40))
            X[rows], y[rows] = junk[:3], junk[3]
        verdicts = RobustLinearRegression(lags=lags).observe_many(X, y)
        if not mae(verdicts.prediction, y, slice(-500, None)) < 2 * NOISE:
            failed.append(seed)
    assert not failed
