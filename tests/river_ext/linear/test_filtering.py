"""What is filtered, what is not, and what the verdict says about it."""

import math

import numpy as np
import pytest

from river_ext import (
    GradientQuantileFilter,
    RobustLinearRegression,
    RobustLogisticRegression,
    TopKFilter,
)
from tests.river_ext.streams import NOISE, WEIGHTS, labelled, log_loss, mae, plane, some, spikes

BEST = 0.8 * NOISE  # The mean absolute value of the noise.


def filtered(verdicts):
    return verdicts.status == "filtered"


@pytest.mark.parametrize("width", [1, 10, 50])
@pytest.mark.parametrize("rows", [200, 20_000])
def test_at_most_three_in_a_thousand_clean_rows_are_filtered(width, rows):
    random, shares = np.random.default_rng(0), []
    for _ in range(20_000 // rows):
        X = random.normal(size=(rows, width))
        y = X.sum(axis=1) + random.normal(size=rows)
        shares.append(filtered(RobustLinearRegression().observe_many(X, y)).mean())
        assert filtered(RobustLogisticRegression().observe_many(X, y > 0)).mean() <= 0.01
    assert np.mean(shares) <= 0.003


@pytest.mark.parametrize("share", [0.002, 0.01, 0.05])
@pytest.mark.parametrize("signs", [[1], [-1, 1]])
def test_99_in_100_errors_of_twenty_noise_widths_are_filtered(share, signs):
    X, y = plane(50_000)
    bad = some(len(y), share, start=32)
    y[bad] += 20 * NOISE * np.random.default_rng(0).choice(signs, bad.sum())
    verdicts = RobustLinearRegression().observe_many(X, y)
    assert filtered(verdicts)[bad].mean() >= 0.99
    assert filtered(verdicts)[~bad].mean() <= 0.003
    assert (filtered(verdicts) == (verdicts.score > 1)).all()


@pytest.mark.parametrize("kind", [RobustLinearRegression, RobustLogisticRegression])
def test_a_spike_is_blamed_on_its_feature(kind):
    X, y = plane(3000) if kind is RobustLinearRegression else labelled(3000)[:2]
    bad = np.flatnonzero(some(len(y), 0.02, start=40))
    X[bad, bad % 3] += spikes(len(bad))
    verdicts = kind().observe_many(dict(zip("abc", X.T, strict=True)), y)
    assert filtered(verdicts)[bad].all()
    assert verdicts.feature[bad].tolist() == ["abc"[index % 3] for index in bad]
    assert set(verdicts.reason[bad]) == {"spike"}


@pytest.mark.parametrize("row", [0, 1, 2, 15, 31, 32])
@pytest.mark.parametrize("column", [None, 1])
@pytest.mark.parametrize("glitch", [-9999.0, 1e30])
def test_a_glitch_among_the_first_rows_leaves_no_mark(row, column, glitch):
    X, y = plane(200)
    (y if column is None else X[:, column])[row] = glitch
    verdicts = RobustLinearRegression().observe_many(X, y)
    assert mae(verdicts.prediction, y, slice(33, None)) < 1.2 * BEST


@pytest.mark.parametrize("column", [None, 1])
@pytest.mark.parametrize("start", [10, 500])
@pytest.mark.parametrize("sentinel", [-9999.0, 65535.0])
def test_a_run_of_sentinels_is_never_learned(column, start, sentinel):
    X, y = plane(start + 5500)
    end = start + 5000
    (y if column is None else X[:, column])[start:end] = sentinel
    verdicts = RobustLinearRegression().observe_many(X, y)
    run = slice(max(start + 1, 33), end)
    assert filtered(verdicts)[run].all()
    assert set(verdicts.reason[run]) == {"stuck value"} and set(verdicts.feature[run]) == {column}
    assert mae(verdicts.prediction, y, slice(end, None)) < 1.2 * BEST


@pytest.mark.parametrize("column", [None, 1])
def test_a_sensor_that_starts_with_sentinels_is_learned_once_it_works(column):
    X, y = plane(1000)
    (y if column is None else X[:, column])[:100] = -9999
    verdicts = RobustLinearRegression().observe_many(X, y)
    assert mae(verdicts.prediction, y, slice(300, None)) < 1.2 * BEST


def test_a_held_far_value_that_the_target_follows_is_no_sentinel():
    X, y = plane(1500)
    y[1000:] += (30 - X[1000:, 0]) * WEIGHTS[0]
    X[1000:, 0] = 30
    verdicts = RobustLinearRegression().observe_many(X, y)
    assert filtered(verdicts)[1000:].mean() < 0.02
    assert mae(verdicts.prediction, y, slice(1100, None)) < 1.2 * BEST


SHIFTS = {
    "small level": lambda X, y: (X, y + 5 * NOISE),
    "level": lambda X, y: (X, y + 100 * NOISE),
    "huge level": lambda X, y: (X, y + 1e6),
    "slope": lambda X, y: (X, y - 2 * X @ WEIGHTS),
    "feature's offset": lambda X, y: (X + np.array([500, 0, 0]), y),
    "feature's unit": lambda X, y: (X * [1, 1000, 1], y),
    "feature's smaller unit": lambda X, y: (X * [1e-3, 1, 1], y),
    "small slope": lambda X, y: (X, y + X[:, 0]),
}


@pytest.mark.parametrize("shift", SHIFTS)
def test_a_lasting_change_is_adopted(shift):
    X, y = plane(4000)
    X[2000:], y[2000:] = SHIFTS[shift](X[2000:], y[2000:])
    verdicts = RobustLinearRegression().observe_many(X, y)
    assert mae(verdicts.prediction, y, slice(2600, None)) < 1.2 * BEST
    assert filtered(verdicts)[2600:].mean() < 0.003


def test_the_verdicts_tell_the_story_of_a_shift_and_its_end():
    X, y = plane(3000)
    y[1000:2000] += 30
    verdicts = RobustLinearRegression().observe_many(X, y)
    reasons = [reason for reason in verdicts.reason[1000:2100] if reason not in (None, "spike")]
    assert list(dict.fromkeys(reasons)) == ["burst", "level shift", "recovered"]
    assert mae(verdicts.prediction, y, slice(1150, 2000)) < 1.15 * BEST
    assert mae(verdicts.prediction, y, slice(2020, 2220)) < 1.15 * BEST


@pytest.mark.parametrize("length", [10, 40, 400, 3000])
@pytest.mark.parametrize(("middle", "spread"), [(5e4, 1e4), (20, 1e3), (20, 30), (0, 1e-3)])
def test_the_old_model_is_back_within_twenty_rows_of_a_burst(length, middle, spread):
    X, y = plane(1320 + length)
    y[1000 : 1000 + length] = np.random.default_rng(1).normal(middle, spread, length)
    verdicts = RobustLinearRegression().observe_many(X, y)
    assert mae(verdicts.prediction, y, slice(1020 + length, None)) < 1.2 * BEST


def test_the_classifier_is_back_after_a_burst_in_a_feature():
    X, y, chance = labelled(4000)
    X[2000:2700, 0] = np.random.default_rng(1).normal(5e4, 1e4, 700)
    verdicts = RobustLogisticRegression().observe_many(X, y)
    after = slice(2720, 3200)
    assert log_loss(verdicts.prediction, y, after) < 1.03 * log_loss(chance, y, after)


def clipped_gradient_descent(X, y):
    """Progressive predictions of the plain remedy, given scaled features and a good start."""
    weights, predictions = np.array([20.0, 0, 0, 0]), []
    for row, target in zip(np.c_[np.ones(len(X)), X], y, strict=True):
        predictions.append(row @ weights)
        weights -= 0.01 * np.clip(predictions[-1] - target, -1, 1) * row
    return np.array(predictions)


ERRORS = {
    "any size": spikes,
    "one-sided": lambda count: abs(spikes(count)),
    "moderate": lambda count: np.random.default_rng(2).uniform(15, 30, count) * NOISE,
    "one offset": lambda count: np.full(count, 100.0),
}


@pytest.mark.parametrize("errors", ERRORS)
@pytest.mark.parametrize("share", [0.15, 0.25, 0.4])
@pytest.mark.parametrize("seed", range(3))
def test_past_the_budget_it_is_never_worse_than_clipped_gradients(errors, share, seed):
    X, y = plane(6000, seed)
    bad = some(len(y), share, seed + 10)
    y[bad] += ERRORS[errors](bad.sum())
    scored = ~bad & (np.arange(len(y)) > 1000)
    ours = mae(RobustLinearRegression().observe_many(X, y).prediction, y, scored)
    assert ours <= mae(clipped_gradient_descent(X, y), y, scored)


@pytest.mark.parametrize("share", [0.15, 0.3])
def test_past_the_budget_wild_features_do_little_harm(share):
    X, y = plane(6000)
    bad = some(len(y), share)
    X[bad, 0] += spikes(bad.sum())
    scored = ~bad & (np.arange(len(y)) > 1000)
    assert mae(RobustLinearRegression().observe_many(X, y).prediction, y, scored) < 1.2 * BEST


def sane_streams():
    X, y = plane(6000)
    noise, t = y - 20 - X @ WEIGHTS, np.arange(len(y))
    late = t >= 1000
    yield "exact, then noisy", X, y - noise * ~late
    yield "constant, then alive", X * late[:, None], np.where(late, y, 20)
    yield "a hundred times the noise", X, y + 100 * noise * late
    yield "a target that comes to rest", X, np.where(late, 0.0, y)
    yield "a feature that comes to rest", np.where(late[:, None], [0, 1, 1], 1) * (X + 50), y
    yield "a steep trend", X, y + 5.0 * t * late
    yield "growth", np.c_[X, 1.003**t], y + 1.003**t
    yield "a random walk", X, y + 10 * noise.cumsum()
    yield "a counter that wraps", np.c_[X, t % 1500], y
    yield "day and night", X, y + 30 * (t // 100 % 2)
    yield "whole numbers", X.round(), (X.round() @ WEIGHTS).round()
    yield "a coin", X, (noise > 0) * 1.0
    yield "a switch", np.c_[X, 400 * (t // 700 % 2)], y + 90 * (t // 700 % 2)


@pytest.mark.parametrize(
    ("name", "X", "y"), list(sane_streams()), ids=[s[0] for s in sane_streams()]
)
def test_no_sane_stream_leaves_the_model_filtering_for_good(name, X, y):
    assert filtered(RobustLinearRegression().observe_many(X, y))[-2000:].mean() < 0.1
    assert filtered(RobustLogisticRegression().observe_many(X, y > y.mean()))[-2000:].mean() < 0.1


def test_the_rows_of_a_rare_class_are_learned():
    X, y, chance = labelled(30_000, bias=-7)
    verdicts = RobustLogisticRegression().observe_many(X, y)
    assert not filtered(verdicts)[y].any()
    later = slice(5000, None)
    assert log_loss(verdicts.prediction, y, later) < 1.05 * log_loss(chance, y, later)


@pytest.mark.parametrize("filter", [TopKFilter(200, 500), GradientQuantileFilter(0.6)], ids=str)
def test_a_larger_budget_catches_more(filter):
    X, y = plane(5000)
    bad = some(len(y), 0.25, start=100)
    # Gross errors spend no budget, so these are within twice the threshold.
    y[bad] += np.random.default_rng(0).uniform(7, 9, bad.sum()) * NOISE
    usual, wider = (RobustLinearRegression(filter=f).observe_many(X, y) for f in (None, filter))
    assert filtered(usual)[bad].mean() < 0.99 <= filtered(wider)[bad].mean()


def autoregressive(rows):
    X, shocks = plane(rows)
    y = np.full(rows, 100.0)
    for t in range(2, rows):
        y[t] = 0.6 * y[t - 1] + 0.2 * y[t - 2] + shocks[t]
    return X, y


def test_lags_get_the_weights_of_the_process():
    model = RobustLinearRegression(lags=2)
    model.learn_many(*autoregressive(3000))
    assert [model.weights["y[t-1]"], model.weights["y[t-2]"]] == pytest.approx([0.6, 0.2], abs=0.02)


@pytest.mark.parametrize("glitch", [1e6, -9999.0, 115.0, math.nan])
@pytest.mark.parametrize("length", [1, 2, 20])
def test_a_bad_target_never_comes_back_as_a_lag(glitch, length):
    X, y = autoregressive(1100)
    spoiled = y.copy()
    spoiled[1000 : 1000 + length] = glitch
    verdicts = RobustLinearRegression(lags=2).observe_many(X, spoiled)
    assert "learned" not in verdicts.status[1000 : 1000 + length]
    assert abs(verdicts.prediction - y)[1000:].max() < 7 * NOISE


@pytest.mark.parametrize("length", [1, 2, 20])
def test_an_infinite_target_never_comes_back_as_a_lag(length):
    """Its row is invalid, and so leaves the model and its lags as if it had not come."""
    X, y = autoregressive(1100)
    kept = (np.arange(len(y)) < 1000) | (np.arange(len(y)) >= 1000 + length)
    verdicts = RobustLinearRegression(lags=2).observe_many(X, np.where(kept, y, math.inf))
    without = RobustLinearRegression(lags=2).observe_many(X[kept], y[kept])
    assert (verdicts.status[~kept] == "invalid").all()
    assert (verdicts.prediction[kept] == without.prediction).all()


def test_a_model_with_lags_follows_a_jump():
    X, y = autoregressive(2000)
    y[1000:] += 200
    verdicts = RobustLinearRegression(lags=2).observe_many(X, y)
    assert mae(verdicts.prediction, y, slice(1200, None)) < 1.2 * BEST
