"""Any row, in any container, gives the same result, and a bad one changes nothing."""

import copy
import json
import math
import pickle
import warnings
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from river import base
from river.linear_model import LinearRegression
from river.preprocessing import StandardScaler

import river_ext
from river_ext import (
    FilteredRegressor,
    RobustLinearRegression,
    RobustLogisticRegression,
    TopKFilter,
)
from tests.river_ext.streams import NOISE, comparable, dicts, mae, plane, progressive, some

MODELS = [
    RobustLinearRegression(),
    RobustLinearRegression(lags=2),
    RobustLinearRegression(solver="adagrad"),
    RobustLinearRegression(solver="gradient_descent"),
    RobustLogisticRegression(),
]
models = st.sampled_from(MODELS).map(lambda model: model.clone())
seeds = st.integers(0, 10**6)
ROWS = 260


def eventful(model, seed):
    """Columns and targets with gaps, spikes, a category, a sentinel run, a shift and its end."""
    random = np.random.default_rng(seed)
    X, y = plane(ROWS, seed)
    labels = (y > 20) * 1.0
    y[some(ROWS, 0.03, seed + 1)] = 1e5
    y[60:70] = -9999
    y[100:190] += 40
    X[100:190, 2] += 300
    X[random.random(X.shape) < 0.02] = math.nan
    X[random.random(X.shape) < 0.01] = 1e7
    X[random.random(X.shape) < 0.004] = math.inf
    X[: random.choice([0, 5, 50]), 1] = math.nan
    y = labels if isinstance(model, RobustLogisticRegression) else y
    y[some(ROWS, 0.03, seed + 2)] = math.nan
    columns = dict(zip("abc", X.T.tolist(), strict=True))
    return columns | {
        "mode": random.choice(["on", "off", None], ROWS, p=[0.8, 0.15, 0.05]).tolist()
    }, y


def rows_of(columns):
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def loop(model, rows, y):
    return comparable(map(model.observe_one, rows, y.tolist()))


@given(
    models,
    seeds,
    st.lists(st.integers(0, ROWS), max_size=3),
    st.sampled_from([dict, pd.DataFrame, pl.DataFrame, pa.table, rows_of]),
)
def test_tables_of_any_kind_and_length_equal_the_loop(model, seed, cuts, table):
    columns, y = eventful(model, seed)
    looped, found = model.clone(), []
    for start, stop in zip([0, *sorted(cuts)], [*sorted(cuts), ROWS], strict=True):
        part = table({name: column[start:stop] for name, column in columns.items()})
        found += model.observe_many(part, y[start:stop])
    assert comparable(found) == loop(looped, rows_of(columns), y)
    assert model.weights == looped.weights


@pytest.mark.parametrize("form", [np.asfortranarray, np.float32, np.int16, np.ndarray.tolist])
def test_arrays_of_any_layout_and_type_equal_the_loop(form):
    X, y = plane(100)
    X = (10 * X).round()
    expected = loop(RobustLinearRegression(), dicts(X), y)
    assert comparable(RobustLinearRegression().observe_many(form(X), y)) == expected


@given(models, seeds)
def test_rivers_methods_equal_observe_one(model, seed):
    columns, y = eventful(model, seed)
    observer = model.clone()
    for x, target in zip(rows_of(columns), y.tolist(), strict=True):
        binary = isinstance(model, RobustLogisticRegression)
        prediction = model.predict_proba_one(x)[True] if binary else model.predict_one(x)
        model.learn_one(x, target)
        assert observer.observe_one(x, target).prediction == pytest.approx(prediction, rel=1e-12)


def through_json(model):
    return river_ext.from_dict(json.loads(json.dumps(model.to_dict(), allow_nan=False)))


@given(
    models,
    seeds,
    st.integers(0, ROWS),
    st.sampled_from([through_json, copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))]),
)
def test_a_restored_model_continues_exactly(model, seed, cut, restore):
    columns, y = eventful(model, seed)
    rows = rows_of(columns)
    model.observe_many(rows[:cut], y[:cut])
    restored = restore(model)
    assert loop(restored, rows[cut:], y[cut:]) == loop(model, rows[cut:], y[cut:])


@pytest.mark.parametrize("model", MODELS, ids=range(len(MODELS)))
def test_a_model_that_is_restored_after_every_row_equals_an_unbroken_one(model):
    columns, y = eventful(model, 0)
    rows, restored, found = rows_of(columns), model.clone(), []
    for x, target in zip(rows, y.tolist(), strict=True):
        found.append(restored.observe_one(x, target))
        restored = through_json(restored)
    assert comparable(found) == loop(model.clone(), rows, y)


BAD_ROWS = [
    ({"a": [1.0]}, 1.0, 1.0, "a"),
    ({"new": 1.0, "a": {"b": 1}}, 1.0, 1.0, "a"),
    ({"mode": "fresh", "a": "n/a"}, 1.0, 1.0, "a"),
    ({"new": 1.0, "a": math.inf}, 1.0, 1.0, "a"),
    ({"a": 1.0, "new": -1e300}, 1.0, 1.0, "new"),
    ({"a": 10**400}, 1.0, 1.0, "a"),
    ({"a": 1j}, 1.0, 1.0, "a"),
    ({"new": 1.0}, "high", 1.0, None),
    ({"new": 1.0}, math.inf, 1.0, None),
    ({"new": 1.0}, 1.0, -1.0, None),
    ({"new": 1.0}, 1.0, math.nan, None),
    ({"new": 1.0}, 1.0, "heavy", None),
]


@pytest.mark.parametrize(("x", "target", "w", "feature"), BAD_ROWS)
@pytest.mark.parametrize("cut", [10, 50, 120])
@pytest.mark.parametrize("kind", [RobustLinearRegression, RobustLogisticRegression])
def test_a_bad_row_is_invalid_and_changes_nothing(kind, cut, x, target, w, feature):
    model = kind()
    columns, y = eventful(model, 0)
    rows = rows_of(columns)
    model.observe_many(rows[:cut], y[:cut])
    before, twin = model.to_dict(), copy.deepcopy(model)
    verdict = model.observe_one(x, target, w)
    assert (verdict.status, verdict.feature) == ("invalid", feature)
    assert feature is None or repr(feature) in verdict.reason
    assert model.to_dict() == before
    assert loop(model, rows[cut:], y[cut:]) == loop(twin, rows[cut:], y[cut:])


anything = st.floats() | st.sampled_from([None, 0.0, 1.0, True, 1e100, -1e100, 1e-100, 5e-324])


@pytest.mark.filterwarnings("error")
@given(
    models,
    st.lists(st.tuples(anything, anything, anything, st.integers(1, 40)), max_size=12),
    st.sampled_from([0, 100]),
)
def test_no_values_give_a_prediction_that_is_not_finite_or_stop_later_learning(model, junk, start):
    X, y = plane(3000)
    binary = isinstance(model, RobustLogisticRegression)
    y = y > 20 if binary else y
    model.learn_many(X[:start], y[:start])
    for a, b, target, repeats in junk:
        for _ in range(repeats):
            model.learn_one({0: a, 1: b}, bool(target) if binary else target)
    verdicts = model.observe_many(X, y)
    assert np.isfinite(verdicts.prediction).all()
    assert (verdicts.status[-500:] == "learned").mean() > 0.9
    assert abs(verdicts.prediction - y)[-500:].mean() < (0.2 if binary else 2 * NOISE)


@pytest.mark.parametrize(
    ("value", "status"), [(Decimal("sNaN"), "warming"), (np.timedelta64(1, "s"), "invalid")]
)
def test_a_number_that_has_no_float_raises_nothing(value, status):
    assert RobustLinearRegression().observe_one({"a": value}, 1.0).status == status
    assert RobustLinearRegression().observe_many({"a": [value]}, [1.0])[0].status == status


@pytest.mark.parametrize("number", [int, np.float32, np.int64, Decimal])
def test_numbers_of_any_type_are_numbers(number):
    X, y = plane(60)
    X, y = (10 * X).round(), y.round()
    rows = [{name: number(value) for name, value in x.items()} for x in dicts(X)]
    found = map(RobustLinearRegression().observe_one, rows, map(number, y.tolist()))
    assert comparable(found) == loop(RobustLinearRegression(), dicts(X), y)


@pytest.mark.parametrize(("target", "w"), [(None, 1.0), (math.nan, 1.0), (pd.NA, 1.0), (25.0, 0.0)])
def test_a_row_with_no_target_or_no_weight_is_only_predicted(target, w):
    model = RobustLinearRegression()
    model.learn_many(*plane(100))
    before, x = model.to_dict(), {0: 1.0, "new": 2.0}
    assert model.observe_one(x, target, w)[:2] == (model.predict_one(x), "unlabelled")
    assert model.to_dict() == before


@pytest.mark.parametrize("x", [None, 3.0, [1.0, 2.0, 3.0], "abc"])
def test_a_row_that_is_no_mapping_is_invalid(x):
    model = RobustLinearRegression()
    model.learn_many(*plane(50))
    assert model.observe_one(x, 20.0).status == "invalid"


def test_predictions_come_back_in_the_frames_library_and_with_its_index():
    X, y = plane(100)
    frame = pd.DataFrame(X, columns=list("abc"), index=range(500, 600))
    regressor, classifier = RobustLinearRegression(), RobustLogisticRegression()
    regressor.learn_many(frame, pd.Series(y, index=frame.index))
    classifier.learn_many(frame, pd.Series(y > 20, index=frame.index))
    expected = [regressor.predict_one(x) for x in frame.to_dict("records")]
    assert regressor.predict_many(frame[list("cab")]).to_dict() == pytest.approx(
        dict(enumerate(expected, 500))
    )
    assert regressor.predict_many(pl.from_pandas(frame)).to_list() == pytest.approx(expected)
    chances = classifier.predict_proba_many(frame)
    assert (chances.index == frame.index).all()
    assert ((chances[True] > 0.5) == classifier.predict_many(frame)).all()


def test_targets_of_another_length_are_refused_before_any_row_is_learned():
    X, y = plane(50)
    model = RobustLinearRegression()
    with pytest.raises(ValueError, match="one value for each row"):
        model.learn_many(X, y[:-1])
    assert model.to_dict() == RobustLinearRegression().to_dict()


@pytest.mark.parametrize("offset", [1000, 1.7e9, 1.7e18])
def test_a_clock_does_not_disturb_a_steady_target(offset):
    y = 10 + 0.1 * np.random.default_rng(0).normal(size=5000)
    clock = offset + max(1, offset / 1.7e9) * np.arange(len(y))[:, None]
    assert abs(progressive(RobustLinearRegression(), clock, y)[1:] - 10).max() < 0.5


@pytest.mark.parametrize("effect", [0, 5])
def test_a_feature_that_wakes_after_ten_thousand_rows_is_learned(effect):
    X, y = plane(10_200)
    awake = np.arange(len(y)) >= 10_000
    verdicts = RobustLinearRegression().observe_many(np.c_[X, awake], y + effect * awake)
    assert (verdicts.status[awake] == "learned").all()
    errors = abs(verdicts.prediction - y - effect * awake)[awake]
    assert errors.max() < effect + 5 * NOISE and errors[5:].max() < 5 * NOISE


@pytest.mark.parametrize("value", [[1.0], "red"])
def test_learn_one_names_the_feature_with_a_bad_type(value):
    model = RobustLinearRegression()
    model.learn_one({"size": 1.0, "colour": "red"}, 1.0)
    before = model.to_dict()
    with pytest.raises(TypeError, match="'size'"):
        model.learn_one({"colour": "blue", "size": value}, 2.0)
    assert model.to_dict() == before


@pytest.mark.parametrize("gap", [None, math.nan])
def test_a_feature_that_is_always_missing_is_as_good_as_absent(gap):
    X, y = plane(200)
    rows = [x | {"unplugged": gap} for x in dicts(X)]
    assert loop(RobustLinearRegression(), rows, y) == loop(RobustLinearRegression(), dicts(X), y)


def test_an_unknown_feature_adds_nothing_and_predicting_changes_nothing():
    X, y = plane(100)
    model = RobustLinearRegression(lags=1)
    model.learn_many({"a": X[:, 0]}, y)
    before = model.to_dict()
    assert model.predict_one({"a": 1.0, "b": 5.0, "c": "red"}) == model.predict_one({"a": 1.0})
    assert model.predict_many({"a": [1.0], "b": [5.0]})[0] == model.predict_one({"a": 1.0})
    assert model.to_dict() == before


def test_a_new_category_in_every_row_stops_at_the_cap_with_one_warning():
    X, y = plane(40_000)
    columns = {**dict(enumerate(X.T)), "id": np.arange(len(y)).astype(str)}
    model, sizes = RobustLinearRegression(), []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for rows in (slice(1000), slice(1000, None)):
            verdicts = model.observe_many({name: c[rows] for name, c in columns.items()}, y[rows])
            model.learn_one({"id": f"after {rows}"}, 20.0)
            sizes.append(len(pickle.dumps(model)))
    assert len(caught) == 1 and "max_categories" in str(caught[0].message)
    assert len(model.weights) == 3 + model.max_categories and sizes[1] < 1.1 * sizes[0]
    assert abs(verdicts.prediction - y[rows]).mean() < NOISE


def with_a_heavy_row(model, row, weight):
    """The verdicts, and the error from 1,000 rows after one wrong row of this weight."""
    X, y = plane(2000)
    y[row] += 3 * NOISE  # Not enough to be filtered.
    chosen = np.arange(len(y)) == row
    y = (y > 20) != chosen if isinstance(model, base.Classifier) else y
    verdicts = model.clone().observe_many(X, y, np.where(chosen, weight, 1.0))
    return verdicts, mae(verdicts.prediction, y, slice(row + 1000, None))


WEIGHED = [*MODELS, FilteredRegressor(StandardScaler() | LinearRegression())]


@pytest.mark.parametrize("row", [0, 10, 31, 500])
@pytest.mark.parametrize("model", WEIGHED, ids=range(len(WEIGHED)))
def test_one_row_of_huge_weight_does_no_lasting_harm(model, row):
    verdicts, error = with_a_heavy_row(model, row, 1e12)
    assert (verdicts.status[row + 1000 :] == "learned").mean() > 0.99
    assert error < 1.15 * with_a_heavy_row(model, row, 1.0)[1]


@pytest.mark.parametrize("row", [0, 10, 31, 500])
@pytest.mark.parametrize("model", WEIGHED, ids=range(len(WEIGHED)))
def test_the_influence_of_one_weight_is_bounded(model, row):
    errors = [with_a_heavy_row(model, row, weight)[1] for weight in (1e3, 1e12)]
    assert errors[1] == pytest.approx(errors[0], rel=0.02)


def test_the_order_of_two_thousand_features_does_not_matter():
    X = np.random.default_rng(0).normal(size=(100, 2000))
    y, model = X[:, :5].sum(axis=1), RobustLinearRegression()
    model.learn_many(X[:1], y[:1])
    expected = comparable(copy.deepcopy(model).observe_many(X, y))
    backwards = dict(reversed(list(enumerate(X.T))))
    for table in (backwards, rows_of(backwards)):
        assert comparable(copy.deepcopy(model).observe_many(table, y)) == expected


@pytest.mark.parametrize("restore", [through_json, copy.deepcopy])
@pytest.mark.parametrize("kind", [RobustLinearRegression, RobustLogisticRegression])
def test_a_new_half_life_takes_effect_and_holds_through_a_save(kind, restore):
    model = kind(filter=TopKFilter(9, 90))
    columns, y = eventful(model, 0)
    model.learn_many(columns, y)
    unchanged, mutated = copy.deepcopy(model), copy.deepcopy(model)
    model.half_life = 20
    mutated.mutate({"half_life": 20})
    restored, rows = restore(model), rows_of(columns)
    assert restored.half_life == restored.clone().half_life == 20
    expected = loop(model, rows, y)
    assert loop(restored, rows, y) == loop(mutated, rows, y) == expected != loop(unchanged, rows, y)


@pytest.mark.parametrize(
    ("option", "value"),
    [
        *[("filter", TopKFilter(9)), ("solver", "adagrad"), ("lags", 1), ("max_categories", 5)],
        *[("curves", "auto"), ("seasons", "auto"), ("timezone", "+02:00")],
        *[("confidence_level", 0.5), ("half_life", 0)],
    ],
)
def test_any_other_change_of_an_option_is_refused(option, value):
    model = RobustLinearRegression()
    model.learn_many(*plane(50))
    before = model.to_dict()
    error = ValueError if option == "half_life" else AttributeError
    with pytest.raises(error, match=f"^{option} "):
        setattr(model, option, value)
    assert model.to_dict() == before
