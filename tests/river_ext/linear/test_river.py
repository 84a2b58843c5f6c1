"""The models keep river's conventions, and work with its other parts."""

import numpy as np
import pandas as pd
import pytest
from river import (
    checks,
    compose,
    datasets,
    evaluate,
    feature_extraction,
    linear_model,
    metrics,
    multiclass,
    preprocessing,
)

from river_ext import RobustLinearRegression, RobustLogisticRegression, TopKFilter
from tests.river_ext.streams import NOISE, mae, plane, progressive, some, spikes


@pytest.mark.parametrize("kind", [RobustLinearRegression, RobustLogisticRegression])
def test_rivers_checks_pass_with_no_skips(kind):
    assert not kind()._unit_test_skips()
    checks.check_estimator(kind())


@pytest.mark.parametrize(
    ("ours", "theirs", "dataset", "metric"),
    [
        (
            RobustLinearRegression,
            linear_model.LinearRegression,
            datasets.TrumpApproval,
            metrics.MAE,
        ),
        (RobustLinearRegression, linear_model.LinearRegression, datasets.ChickWeights, metrics.MAE),
        (
            RobustLogisticRegression,
            linear_model.LogisticRegression,
            datasets.Phishing,
            metrics.LogLoss,
        ),
    ],
)
def test_it_beats_rivers_scaler_and_linear_model_on_rivers_data(ours, theirs, dataset, metric):
    peer = preprocessing.StandardScaler() | theirs()
    scores = [evaluate.progressive_val_score(dataset(), m, metric()).get() for m in (ours(), peer)]
    assert scores[0] < scores[1]


def test_it_ends_a_pipeline():
    X, y = plane(1000)
    y += X[:, 0] * X[:, 1]
    model = feature_extraction.PolynomialExtender(2) | RobustLinearRegression()
    rows = [dict(zip("abc", row, strict=True)) for row in X.tolist()]
    assert mae(progressive(model, rows, y), y, slice(200, None)) < NOISE
    assert "a*b" in model.debug_one(rows[0])


def test_it_ends_a_mini_batch_pipeline():
    X, y = plane(1000)
    frame = pd.DataFrame(X, columns=list("abc")).assign(leak=y)
    model = compose.Select("a", "b", "c") | RobustLinearRegression()
    model.learn_many(frame, pd.Series(y))
    assert 0.7 * NOISE < mae(model.predict_many(frame).to_numpy(), y) < NOISE


@pytest.mark.parametrize("batch", [False, True])
def test_one_vs_rest_learns_three_classes_among_spikes(batch):
    X = np.random.default_rng(0).normal(size=(3000, 3))
    y = np.array(["low", "middle", "high"])[X.argmax(axis=1)]
    frame, bad = pd.DataFrame(X.copy(), columns=list("abc")), some(len(y), 0.05)
    frame.loc[bad, "a"] += spikes(bad.sum())
    model = multiclass.OneVsRestClassifier(RobustLogisticRegression())
    if batch:
        model.learn_many(frame, pd.Series(y))
        predictions = model.predict_many(frame).to_numpy()
    else:
        predictions = progressive(model, frame.to_dict("records"), y)
    assert (predictions == y)[~bad][500:].mean() > 0.95


def test_a_clone_keeps_the_options_and_forgets_the_rows():
    model = RobustLinearRegression(filter=TopKFilter(9, 90), solver="adagrad", half_life=50, lags=3)
    fresh = model.to_dict()
    model.learn_many(*plane(50))
    assert model.clone().to_dict() == fresh


@pytest.mark.parametrize(
    "options",
    [{"solver": "sgd"}, {"half_life": 0}, {"lags": -1}, {"max_categories": 1.5}, {"filter": 50}],
)
def test_a_bad_option_is_named(options):
    with pytest.raises((TypeError, ValueError), match=f"^{next(iter(options))} must"):
        RobustLinearRegression(**options)
