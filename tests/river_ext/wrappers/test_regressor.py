import copy
import datetime
import math
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from river import (
    base,
    checks,
    compose,
    feature_extraction,
    linear_model,
    neighbors,
    optim,
    preprocessing,
    stats,
    tree,
)

from river_ext import FilteredRegressor, TopKFilter
from tests.river_ext.streams import NOISE, comparable, dicts, mae, plane, progressive, some, spikes


def a_tree():
    return tree.HoeffdingTreeRegressor(grace_period=100, leaf_prediction="mean")


def a_pipeline():
    return preprocessing.StandardScaler() | linear_model.LinearRegression(optim.Adam(0.05))


class Recorder(base.Regressor):
    """Predicts zero, and keeps what it is taught."""

    def __init__(self):
        self.rows = []

    def learn_one(self, x, y, w=1.0):
        self.rows.append((x, y, w))

    def predict_one(self, x):
        return 0.0

    @property
    def targets(self):
        return [y for _, y, _ in self.rows]


def trained(regressor, rows=200):
    model = FilteredRegressor(regressor)
    model.observe_many(*plane(rows))
    return model


@pytest.mark.parametrize("make", [a_tree, a_pipeline])
def test_rivers_checks_pass_with_no_skips(make):
    model = FilteredRegressor(make())
    assert not model._unit_test_skips()
    checks.check_estimator(model)


@pytest.mark.parametrize("make", [a_tree, a_pipeline])
@pytest.mark.parametrize("spoiled", ["target", "feature"])
def test_with_spikes_it_does_as_well_as_the_bare_model_on_the_sane_rows_alone(make, spoiled):
    X, y = plane(2500)
    bad = some(len(y), 0.05)
    bad[[0, 7]] = True
    (y if spoiled == "target" else X[:, 1])[bad] += spikes(bad.sum())
    later = slice(500, None)
    told = mae(progressive(make(), X[~bad], y[~bad]), y[~bad], later)
    assert mae(progressive(FilteredRegressor(make()), X, y)[~bad], y[~bad], later) < 1.1 * told
    if make is a_pipeline or spoiled == "target":
        assert mae(progressive(make(), X, y)[~bad], y[~bad], later) > 2 * told


CURVES = {
    "square": lambda a, b: 3 * a * a + b,
    "exponential": lambda a, b: np.exp(1.5 * a),
    "product": lambda a, b: 4 * a * b,
    "rare step": lambda a, b: b + 20 * (a > 2),
}


@pytest.mark.parametrize("curve", CURVES)
def test_a_curved_target_is_not_mistaken_for_outliers(curve):
    X, y = plane(2500)
    y = CURVES[curve](X[:, 0], X[:, 1]) + NOISE * np.random.default_rng(5).normal(size=len(y))
    bad = some(len(y), 0.03, start=40)
    y[bad] += 10 * spikes(bad.sum())
    filtered = FilteredRegressor(a_tree()).observe_many(X, y).status == "filtered"
    assert filtered[bad].all()
    assert filtered[~bad][500:].mean() < 0.012


def test_a_spike_within_the_curves_range_is_caught_once_the_model_knows_the_curve():
    X, y = plane(3000)
    y = 10 * X[:, 0] ** 2 + NOISE * np.random.default_rng(5).normal(size=len(y))
    exact = feature_extraction.PolynomialExtender(2) | linear_model.BayesianLinearRegression()
    bad = some(len(y), 0.02, start=1000)
    y[bad] += 20 * NOISE
    filtered = FilteredRegressor(exact).observe_many(X, y).status == "filtered"
    assert filtered[bad].mean() > 0.8
    assert filtered[~bad][1000:].mean() < 0.003


def test_a_sentinel_is_not_learned_even_if_a_feature_announces_it():
    X, y = plane(1500)
    y[X[:, 0] > 1.8] = -40
    model = FilteredRegressor(Recorder())
    model.observe_many(X, y)
    assert min(model.regressor.targets) > 0


def test_warm_up_rows_are_learned_in_order_without_their_glitches():
    X, y = plane(40)
    y[0], X[3, 1], y[20] = 1e9, 1e12, -9999
    model = FilteredRegressor(Recorder())
    verdicts = model.observe_many(X, y)
    assert list(verdicts.status) == ["warming"] * 32 + ["learned"] * 8
    assert model.regressor.targets == np.delete(y, [0, 3, 20]).tolist()
    assert mae(verdicts.prediction, y, slice(21, 32)) < 2 * NOISE


def test_a_model_that_was_trained_before_keeps_predicting_while_the_judge_warms_up():
    X, y = plane(2020)
    regressor = a_pipeline()
    progressive(regressor, X[20:], y[20:])
    expected = [regressor.predict_one(x) for x in dicts(X[:5])]
    assert progressive(FilteredRegressor(regressor), X[:5], y[:5]).tolist() == expected


def test_a_run_of_sentinels_never_reaches_the_model():
    X, y = plane(2500)
    y[300:1000], X[1300:2000, 0] = -9999, -9999
    model = FilteredRegressor(Recorder())
    verdicts = model.observe_many(X, y)
    assert all(y > 0 and x[0] > -10 for x, y, _ in model.regressor.rows)
    assert verdicts[900].reason == verdicts[1900].reason == "stuck value"
    assert (verdicts[900].feature, verdicts[1900].feature) == (None, 0)


def test_a_level_shift_is_adopted_with_the_rows_that_were_filtered_meanwhile():
    X, y = plane(1000)
    y[500:] += 30
    y[510] = 1e6
    model = FilteredRegressor(Recorder())
    verdicts = model.observe_many(X, y)
    assert list(verdicts.reason).count("level shift") == 1
    assert (verdicts.status[650:] == "learned").mean() > 0.99
    learned = set(model.regressor.targets)
    assert 1e6 not in learned
    assert np.mean([target in learned for target in y[500:560]]) > 0.9


@pytest.mark.parametrize("make", [a_tree, a_pipeline])
def test_the_old_model_comes_back_after_a_burst_that_was_taken_for_a_shift(make):
    X, y = plane(2000)
    y[1000:1400] += 500
    verdicts = FilteredRegressor(make()).observe_many(X, y)
    assert "level shift" in verdicts.reason[1000:1150]
    assert "recovered" in verdicts.reason[1400:1420]
    before = mae(verdicts.prediction, y, slice(800, 1000))
    assert mae(verdicts.prediction, y, slice(1420, 1620)) < 1.2 * before


def test_missing_values_are_left_out_and_the_rest_of_the_row_is_learned():
    model = trained(Recorder())
    assert model.observe_one({0: 0.0, 1: None, 2: math.nan, 3: pd.NA}, 20.0).status == "learned"
    assert model.regressor.rows[-1] == ({0: 0.0}, 20.0, 1.0)
    assert math.isfinite(trained(a_pipeline()).predict_one({0: math.inf, 1: None, 2: math.nan}))


def test_a_pipeline_with_an_imputer_gets_none_for_a_missing_value():
    model = trained(preprocessing.StatImputer((1, stats.Mean())) | a_pipeline())
    assert model.observe_one({0: 0.0, 1: math.nan, 2: 0.0}, 20.0).status == "learned"


BAD_ROWS = [
    ({0: "red"}, 20.0, 0),
    ({0: [1.0]}, 20.0, 0),
    ({0: 0.0, "new": "red"}, 20.0, "new"),
    ({1: math.inf}, 20.0, 1),
    ({0: 0.0}, "high", None),
    ({0: 0.0}, -math.inf, None),
    (None, 20.0, None),
]


@pytest.mark.parametrize("rows", [0, 10, 100])
@pytest.mark.parametrize(("x", "y", "feature"), BAD_ROWS)
def test_a_bad_row_is_invalid_and_changes_nothing(rows, x, y, feature):
    model = trained(a_pipeline(), rows)
    twin = copy.deepcopy(model)
    verdict = model.observe_one(x, y)
    assert (verdict.status, verdict.feature) == ("invalid", feature)
    assert verdict.reason
    later = plane(60, seed=1)
    assert comparable(model.observe_many(*later)) == comparable(twin.observe_many(*later))


def test_learn_one_raises_for_a_bad_type_and_names_the_feature():
    with pytest.raises(TypeError, match="feature 'colour'"):
        trained(a_pipeline()).learn_one({0: 1.0, "colour": "red"}, 20.0)


def test_a_value_that_overflows_in_the_wrapped_model_is_filtered():
    model = trained(compose.FuncTransformer(lambda x: {"e": math.exp(x[0])} | x) | a_pipeline())
    assert model.observe_one({0: 1e6, 1: 0.0, 2: 0.0}, 20.0).status == "filtered"


def test_a_row_with_no_target_is_only_predicted():
    model = trained(a_pipeline())
    x = {0: 1.0, 1: 0.0, 2: 0.0}
    before = model.predict_one(x)
    assert model.observe_one(x, None)[:2] == (before, "unlabelled")
    assert model.predict_one(x) == before


def test_sample_weights_reach_a_model_that_takes_them_and_are_refused_by_one_that_does_not():
    X, y = plane(50)
    model = FilteredRegressor(Recorder())
    model.observe_many(X, y, np.arange(1.0, 51))
    assert [w for _, _, w in model.regressor.rows] == list(range(1, 51))
    verdict = trained(neighbors.KNNRegressor()).observe_one(dicts(X)[0], y[0], 2.0)
    assert verdict.status == "invalid" and "'w'" in verdict.reason


@pytest.mark.filterwarnings("error")
def test_dates_and_free_text_pass_through_to_the_pipeline():
    hour = compose.FuncTransformer(lambda x: {"hour": x["at"].hour, "length": len(x["note"])})
    start = datetime.datetime(2024, 1, 1)
    rows = [{"at": start + datetime.timedelta(hours=i), "note": f"no. {i}"} for i in range(1500)]
    y = np.array([10.0 * (row["at"].hour >= 12) for row in rows]) + plane(1500)[0][:, 0] * NOISE
    assert mae(progressive(FilteredRegressor(hour | a_tree()), rows, y), y, slice(1000, None)) < 1


@settings(max_examples=15)
@given(
    seed=st.integers(0, 1000),
    cut=st.integers(0, 120),
    table=st.sampled_from([pd.DataFrame, pl.DataFrame, dict]),
)
def test_a_table_equals_the_loop_and_a_pickled_model_goes_on_as_the_original(seed, cut, table):
    X, y = plane(120, seed)
    y[some(120, 0.05, seed)] = 1e5
    y[60:] += 40 * (seed % 2)
    X[some(120, 0.05, seed + 1), 0] = math.nan
    rows = [dict(zip("abc", row, strict=True)) for row in X.tolist()]
    looped, model = FilteredRegressor(a_pipeline()), FilteredRegressor(a_pipeline())
    expected = list(map(looped.observe_one, rows, y.tolist()))
    first = model.observe_many(table(dict(zip("abc", X[:cut].T, strict=True))), y[:cut])
    rest = pickle.loads(pickle.dumps(model)).observe_many(rows[cut:], y[cut:])
    assert comparable([*first, *rest]) == comparable(expected)


def test_options_are_checked_and_survive_a_clone():
    with pytest.raises(TypeError, match="river regressor"):
        FilteredRegressor(tree.HoeffdingTreeClassifier())
    with pytest.raises(TypeError, match="river regressor"):
        FilteredRegressor(tree.HoeffdingTreeRegressor)
    assert FilteredRegressor(a_tree(), filter=TopKFilter(7, 70)).clone().filter.k == 7
