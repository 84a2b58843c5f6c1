"""On clean data the models are as right as river's: honest probabilities, means and bounds."""

import numpy as np
import pytest
from river import linear_model, preprocessing

from river_ext import (
    FilteredRegressor,
    PooledRegressor,
    RobustLinearRegression,
    RobustLogisticRegression,
)
from tests.river_ext.streams import plane


@pytest.mark.parametrize(("width", "rows", "size"), [(4, 25, 0.2), (60, 600, 0.2), (300, 500, 0.1)])
def test_probabilities_are_as_honest_as_rivers_from_the_first_row(width, rows, size):
    random, ours, theirs = np.random.default_rng(0), [], []
    for _ in range(max(1500 // rows // (1 + width // 50), 1)):
        X = random.normal(size=(rows, width))
        y = random.random(rows) < 1 / (1 + np.exp(1 - X @ random.normal(0, size, width)))
        chance = RobustLogisticRegression().observe_many(X, y).prediction
        ours += np.where(y, chance, 1 - chance).tolist()
        peer = preprocessing.StandardScaler() | linear_model.LogisticRegression()
        for row, label in zip(X.tolist(), y.tolist(), strict=True):
            theirs.append(peer.predict_proba_one(dict(enumerate(row)))[label])
            peer.learn_one(dict(enumerate(row)), label)
    assert np.log(ours).mean() / np.log(theirs).mean() < 1.05


LOPSIDED = {
    "purchases": lambda random, x: (
        (random.random(len(x)) < 0.1 + 0.2 * x) * random.gamma(2, 9, len(x))
    ),
    "rare purchases": lambda random, x: (
        (random.random(len(x)) < 0.05 * x) * random.gamma(2, 9, len(x))
    ),
    "waits": lambda random, x: random.exponential(1 + x),
    "sizes": lambda random, x: (1 + x) * random.lognormal(0, 1, len(x)),
}


@pytest.mark.parametrize("kind", LOPSIDED)
def test_predictions_add_up_to_the_total_of_a_lopsided_target(kind):
    random = np.random.default_rng(0)
    x = random.random(20_000)
    y, bad = LOPSIDED[kind](random, x), random.random(len(x)) < 0.003
    verdicts = RobustLinearRegression().observe_many(x[:, None], np.where(bad, 1e7, y))
    assert 0.9 < verdicts.prediction[2000:].sum() / y[2000:].sum() < 1.05
    assert (verdicts.status[bad][1:] == "filtered").all()


@pytest.mark.parametrize(
    "model",
    [
        RobustLinearRegression(),
        PooledRegressor(),
        FilteredRegressor(linear_model.BayesianLinearRegression()),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_target_that_was_never_negative_is_not_expected_to_be_until_it_is(model):
    random, model = np.random.default_rng(0), model.clone()
    for x in random.normal(size=600).tolist():
        model.learn_one({"x": x}, max(x + random.normal(0, 0.5), 0.0))
    model.learn_one({"x": 0.0}, -9999.0)
    model.learn_one({"x": 0.0}, 0.3)
    assert model.predict_one({"x": -2.5}) == 0
    if not isinstance(model, FilteredRegressor):
        interval = model.predict_one({"x": 0.0}, with_interval=True)
        assert interval.lower == 0 < interval.upper
    assert model.observe_one({"x": -2.0}, -0.2).status == "learned"
    assert model.predict_one({"x": -2.5}) < 0


def test_the_band_allows_for_a_far_value_being_wrong():
    X, y = plane(1000)
    model = RobustLinearRegression()
    model.learn_many(X, y)
    verdicts = model.observe_many(np.array([[-30.0, 0, 0]]), [20.0], with_interval=True)
    assert verdicts.feature[0] == 0 and verdicts.lower[0] < 20 < verdicts.upper[0]


@pytest.mark.parametrize("climb", [[3, 5, 6, 7], [2, 4, 6, 8, 10], [6, 6.5, 5.5]])
def test_a_sensor_that_sticks_after_a_climb_is_filtered_though_its_lags_explain_it(climb):
    y = 20 + 2 * np.sin(np.arange(1500) / 30) + np.random.default_rng(0).normal(0, 0.5, 1500)
    y[1000 : 1000 + len(climb)] += climb
    y[1000 + len(climb) : 1200] = y[999 + len(climb)]
    status = RobustLinearRegression(lags=2).observe_many(np.empty((1500, 0)), y).status
    assert (status[1010:1200] == "filtered").all() and (status[1210:] == "learned").mean() > 0.99


def test_the_rows_of_a_smooth_gross_fault_do_not_vouch_for_each_other():
    y = 45 + np.cumsum(np.random.default_rng(0).normal(0, 0.03, 2000))
    y[1500:1560] += 40
    status = RobustLinearRegression(lags=2).observe_many(np.empty((2000, 0)), y).status
    assert (status[1500:1560] == "filtered").all() and (status[1565:] == "learned").all()


def test_a_setting_with_one_far_value_is_learned():
    random = np.random.default_rng(0)
    miles = random.choice([190.0, 200, 210, 2500], 3000, p=[0.22, 0.5, 0.25, 0.03])
    miles[:100] = miles[:100].clip(max=210)
    y = 30 + miles / 8 + random.normal(0, 2, 3000)
    verdicts = RobustLinearRegression().observe_many(miles[:, None], y)
    assert (verdicts.status[1000:] == "learned").mean() > 0.998
    assert np.abs(verdicts.prediction - y)[1000:].max() < 12
