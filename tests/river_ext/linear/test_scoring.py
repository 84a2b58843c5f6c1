"""Scores, intervals and explanations agree with what learning then does, and change nothing."""

import math
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from river import base, checks, linear_model, preprocessing

from river_ext import (
    FilteredClassifier,
    FilteredRegressor,
    RobustLinearRegression,
    RobustLogisticRegression,
)
from tests.river_ext.linear.test_rows import ROWS, eventful, rows_of, seeds
from tests.river_ext.linear.test_time import KINDS, SEASONAL, trained
from tests.river_ext.streams import HOUR, NOISE, dicts, office, plane, some

REGRESSORS = [
    RobustLinearRegression(),
    RobustLinearRegression(lags=2, **SEASONAL),
    RobustLinearRegression(solver="adagrad"),
]
regressors = st.sampled_from(REGRESSORS).map(lambda model: model.clone())
models = regressors | st.builds(lambda: RobustLogisticRegression(**SEASONAL))
TIMES = HOUR * np.arange(ROWS)


def with_news(model, seed):
    """An eventful stream in which a category and a feature first come late."""
    columns, y = eventful(model, seed)
    columns["mode"][80::40] = ["new", "newer", "new", "newest", "new"]
    return columns | {"late": [None] * 210 + [1.5, 2.5] * 25}, y


def as_given(score, verdict):
    """The row at which the fit changes is learned after all, so its score is at most 1."""
    return min(score, 1.0) if verdict.status == "learned" and verdict.reason else score


@given(models, seeds)
def test_score_one_is_the_score_that_observe_one_then_gives(model, seed):
    columns, y = with_news(model, seed)
    twin = model.clone()
    for x, target, t in zip(rows_of(columns), y.tolist(), TIMES.tolist(), strict=True):
        verdict = twin.observe_one(x, target, t=t)
        if verdict.status == "invalid":
            with pytest.raises(TypeError, match=repr(verdict.feature)):
                model.score_one(x, target, t=t)
        else:
            assert as_given(model.score_one(x, target, t=t), verdict) == verdict.score
        model.learn_one(x, target, t=t)
    assert model.to_dict() == twin.to_dict()


@given(models, seeds, st.integers(0, ROWS), st.sampled_from([dict, pd.DataFrame, rows_of]))
def test_many_scores_and_intervals_equal_one_and_change_nothing(model, seed, cut, table):
    columns, y = with_news(model, seed)
    columns = {name: [None if v == math.inf else v for v in c] for name, c in columns.items()}
    rows = rows_of(columns)
    model.learn_many(rows[:cut], y[:cut], t=TIMES[:cut])
    before = model.to_dict()
    scores = model.score_many(table(columns), y, t=TIMES)
    assert list(scores) == list(map(model.score_one, rows, y, TIMES))
    if isinstance(model, RobustLinearRegression):
        bounds = np.asarray(model.predict_many(table(columns), TIMES, with_interval=True))
        intervals = map(model.predict_one, rows, TIMES, [True] * ROWS)
        assert bounds.tolist() == [[interval.lower, interval.upper] for interval in intervals]
    assert model.to_dict() == before


@pytest.mark.parametrize(
    ("name", "value"),
    [("load", math.inf), ("load", "high"), ("new", math.inf)],
)
def test_score_many_names_a_bad_feature(name, value):
    with pytest.raises(TypeError, match=repr(name)):
        trained(RobustLinearRegression).score_many({name: [1.0, value]}, [20.0, 20.0])


@pytest.mark.parametrize(
    "wrapper",
    [
        FilteredRegressor(preprocessing.StandardScaler() | linear_model.LinearRegression()),
        FilteredClassifier(preprocessing.StandardScaler() | linear_model.LogisticRegression()),
    ],
    ids=["regressor", "classifier"],
)
@given(seed=seeds)
@settings(max_examples=5)
def test_a_wrapper_scores_as_it_then_observes(wrapper, seed):
    X, y = plane(400, seed)
    y = y > 20 if isinstance(wrapper, base.Classifier) else y + 40 * (np.arange(400) // 150 == 1)
    X[some(len(y), 0.03, seed + 1, start=40), 0] = 1e6
    model, twin, scores = wrapper.clone(), wrapper.clone(), []
    for x, target in zip(dicts(X), y.tolist(), strict=True):
        scores.append(model.score_one(x, target))
        verdict = model.observe_one(x, target)
        assert verdict == twin.observe_one(x, target)
        assert as_given(scores[-1], verdict) == verdict.score
    before = pickle.dumps(model)
    assert model.score_one(x | {0: 1e9}, target) > 1
    assert pickle.dumps(model) == before
    # river's scaler notes a new name even when it predicts, so only the behaviour can be compared.
    model.score_one(x | {"new": 1.0}, target)
    rows = [x | {"new": x[1] ** 2} for x in dicts(X[:50])]
    assert list(model.observe_many(rows, y[:50])) == list(twin.observe_many(rows, y[:50]))


@pytest.mark.parametrize("target", [20.0, 1e6, math.nan])
def test_a_new_feature_widens_the_interval_whatever_the_target(target):
    model, x = trained(RobustLinearRegression), {"load": 1.0, "site": "new"}
    interval = model.predict_one(x, with_interval=True)
    assert interval.width > model.predict_one(x | {"site": "a"}, with_interval=True).width
    found = model.observe_many([x], [target], with_interval=True)
    assert (found.lower[0], found.upper[0]) == (interval.lower, interval.upper)


@pytest.mark.parametrize("gaps", [False, True])
@given(regressors, seeds, st.sampled_from([dict, rows_of]))
@settings(phases=[Phase.generate])
def test_observed_intervals_are_those_predicted_beforehand(gaps, model, seed, table):
    columns, y = with_news(model, seed)
    y = y if gaps else np.nan_to_num(y, nan=20.0)
    found = model.clone().observe_many(table(columns), y, t=TIMES, with_interval=True)
    for index, x in enumerate(rows_of(columns)):
        interval = model.predict_one(x, TIMES[index], with_interval=True)
        if model.observe_one(x, y[index], t=TIMES[index]).status != "invalid":
            assert (interval.lower, interval.upper) == (found.lower[index], found.upper[index])
            assert interval.lower <= found.prediction[index] <= interval.upper


@pytest.mark.parametrize("level", [0.8, 0.95])
@pytest.mark.parametrize("freedom", [3, 1e6], ids=["heavy tails", "gaussian"])
@pytest.mark.parametrize("options", [{}, SEASONAL], ids=["linear", "seasonal"])
def test_intervals_cover_their_confidence_level(options, freedom, level):
    random = np.random.default_rng(0)
    X = random.normal(size=(8000, 2))
    y = X @ [2, -1] + NOISE * random.standard_t(freedom, len(X))
    model = RobustLinearRegression(confidence_level=level, **options)
    found = model.observe_many(X, y, t=HOUR * np.arange(len(y)), with_interval=True)
    covered = (found.lower <= y) & (y <= found.upper)
    assert covered[1000:].mean() == pytest.approx(level, abs=0.015)


def test_threads_may_share_a_model_for_predictions():
    model, (columns, y, t) = trained(RobustLinearRegression, lags=2), office(200, seed=1)
    rows = rows_of(columns)
    tasks = [
        lambda: list(map(model.predict_one, rows, t)),
        lambda: list(map(model.predict_one, rows, t, [True] * len(t))),
        lambda: list(map(model.score_one, rows, y, t)),
        lambda: model.predict_many(columns, t).tolist(),
        lambda: model.predict_many(columns, t, with_interval=True).tolist(),
        lambda: model.score_many(columns, y, t).tolist(),
    ]
    expected, usual = [task() for task in tasks], sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(lambda task: task(), tasks * 20)) == expected * 20
    finally:
        sys.setswitchinterval(usual)


@pytest.mark.parametrize("kind", KINDS)
def test_rivers_checks_and_clone_pass_with_curves_and_seasons(kind):
    checks.check_estimator(kind(**SEASONAL))
    options = {"curves": ["load"], "seasons": [HOUR, 24 * HOUR], "timezone": "+02:00"}
    assert trained(kind, **options).clone().to_dict() == kind(**options).to_dict()


def contributions(model, x, t):
    lines = [line.split() for line in model.debug_one(x, t=t).splitlines()[1:]]
    return {name: float(amount.replace(",", "")) for name, *_, amount in lines}


@pytest.mark.parametrize(
    "x",
    [{"load": 2.0, "site": "a"}, {"site": "b", "load": -1.0}, {"load": None}, {"load": 1e9}, {}],
    ids=repr,
)
def test_debug_one_lists_lags_and_seasons_and_adds_up_from_one_baseline(x):
    model, (_, y, t) = trained(RobustLinearRegression, 1000, lags=2), office(1001)
    terms = contributions(model, x, t[-1])
    assert {"y[t-1]", "y[t-2]", "season=day"} < terms.keys()
    assert sum(terms.values()) == pytest.approx(model.predict_one(x, t[-1]), abs=1e-3)
    usual = contributions(model, {"load": 0.5, "site": "a"}, t[-7])["Baseline"]
    assert terms["Baseline"] == pytest.approx(usual, abs=1e-3)
    assert abs(usual - y.mean()) < y.std()


def test_debug_one_adds_up_to_a_classifiers_log_odds():
    model, x, t = trained(RobustLogisticRegression, 1000), {"load": 0.5, "site": "a"}, 2e9
    chance, terms = model.predict_proba_one(x, t), contributions(model, x, t)
    assert "season=day" in terms
    assert sum(terms.values()) == pytest.approx(math.log(chance[True] / chance[False]), abs=1e-3)
