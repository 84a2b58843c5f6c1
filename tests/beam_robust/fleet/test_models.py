"""Any river regressor or classifier as the model."""

import copy
import math

import pandas as pd
import pytest
from river import base, compose, linear_model, naive_bayes, preprocessing, tree

from river_ext import (
    FilteredClassifier,
    FilteredRegressor,
    RobustLinearRegression,
    RobustLogisticRegression,
)
from tests.beam_robust.fleet.streams import (
    FEATURES,
    START,
    bare,
    bounded,
    by_key,
    learn,
    out_of_order,
    plain_loop,
    readings,
    stream,
)


class Doubling(RobustLinearRegression):
    def observe_one(self, x, y, w=1.0):
        return super().observe_one(x, 2 * y, w)


class Mean(base.Regressor):
    """Fails half-way through an update, as river's models do."""

    def __init__(self):
        self.count = self.total = 0

    def learn_one(self, x, y):
        self.count += 1
        self.total += y

    def predict_one(self, x):
        return self.total / max(self.count, 1)


def scaled(model):
    return preprocessing.StandardScaler() | model


def labelled(events, label):
    return [(key, time, row | {"y": label(row)}) for key, time, row in events]


def number(row):
    return row["y"]


def truth(row):
    return row["a"] > 0


def one_of_three(row):
    return ("low", "middle", "high")[(row["a"] > -0.5) + (row["a"] > 0.5)]


def river_loop(events, template, predict):
    """What `plain_loop` is for a model that has no `observe_one`."""
    verdicts, models = {}, {}
    for key, time, row in events:
        model = models.setdefault(key, copy.deepcopy(template))
        x = {name: row[name] for name in FEATURES if row[name] is not None}
        verdicts.setdefault(key, []).append((time, predict(model, x), "learned"))
        model.learn_one(x, row["y"])
    return verdicts


@pytest.fixture(params=["bounded", "stream"])
def piecemeal(request):
    """A source whose stream stores and restores the model many times."""
    if request.param == "bounded":
        return lambda events: bounded(events[::-1])
    return lambda events: stream(*out_of_order(events, bundle=60))


@pytest.mark.parametrize(
    ("model", "label"),
    [
        (RobustLogisticRegression(), truth),
        (Doubling(), number),
        (FilteredRegressor(scaled(linear_model.LinearRegression())), number),
        (FilteredRegressor(tree.HoeffdingTreeRegressor(grace_period=20)), number),
        (FilteredClassifier(scaled(linear_model.LogisticRegression())), truth),
        (FilteredClassifier(naive_bayes.GaussianNB()), one_of_three),
    ],
    ids=lambda value: getattr(value, "__name__", str(value)),
)
def test_a_filtering_model_equals_its_own_loop(piecemeal, model, label):
    events = labelled(readings(), label)
    events[180][2]["b"] = 1e9

    out = learn(piecemeal(events), model, max_delay=20)

    assert by_key(out.predictions) == plain_loop(events, model)[0]
    assert events[180][2] in [record.row for record in out.outliers]


@pytest.mark.parametrize(
    ("model", "label", "predict"),
    [
        (scaled(linear_model.LinearRegression()), number, compose.Pipeline.predict_one),
        (
            scaled(linear_model.LogisticRegression()),
            truth,
            lambda model, x: model.predict_proba_one(x)[True],
        ),
        (naive_bayes.GaussianNB(), one_of_three, naive_bayes.GaussianNB.predict_one),
        (
            compose.FuncTransformer(lambda x: {"square": x["a"] ** 2}) | linear_model.PARegressor(),
            number,
            compose.Pipeline.predict_one,
        ),
    ],
    ids=["regression", "two classes", "three classes", "with a lambda"],
)
def test_a_plain_river_model_equals_its_own_loop(piecemeal, model, label, predict):
    events = labelled(readings(count=60), label)
    events[50][2]["b"] = None
    out = learn(piecemeal(events), model, max_delay=20)
    assert by_key(out.predictions) == river_loop(events, model, predict)
    assert out.outliers == out.invalid == []


@pytest.mark.parametrize(("y", "cause"), [("high", "TypeError"), (math.inf, "target is infinite")])
def test_a_row_that_a_plain_model_cannot_take_leaves_it_unchanged(source, y, cause):
    events = readings(["x"], count=20)

    out = learn(source([*events, ("x", START + 12.5, {"a": 1.0, "y": y})]), Mean())

    assert by_key(out.predictions) == river_loop(events, Mean(), Mean.predict_one)
    assert [cause in record.reason for record in out.invalid] == [True]


def test_a_plain_model_predicts_late_and_unlabelled_rows_without_learning():
    events = readings(["x"], count=10)
    late, unlabelled = ("x", START + 0.5, {"y": 1e6}), ("x", START + 20, {"a": 1.0})

    out = learn(stream(events, START + 15, [late, unlabelled]), Mean())

    mean = pytest.approx(sum(row["y"] for _, _, row in events) / 10)
    assert [record.prediction for record in out.late] == [mean]
    assert by_key(out.predictions)["x"][-1] == (START + 20, mean, "unlabelled")
    assert out.models[-1][1].count == 10


def test_a_pickled_model_is_its_own_snapshot_and_resumes(source):
    model = FilteredRegressor(scaled(linear_model.LinearRegression()))
    events = readings(["x"], count=80)

    stopped = learn(source(events[:50]), model)
    resumed = learn(source(events[50:]), model, snapshots=stopped.models)

    assert [type(snapshot) for _, snapshot in stopped.models] == [FilteredRegressor]
    assert by_key(stopped.predictions + resumed.predictions) == plain_loop(events, model)[0]


def test_a_snapshot_of_another_kind_of_model_is_refused():
    snapshots = [("x", RobustLogisticRegression().to_dict())]
    with pytest.raises(Exception, match="has a RobustLogisticRegression for 'x'"):
        learn(bounded(readings(count=1)), snapshots=snapshots)


@pytest.mark.parametrize("max_delay", [3, 100], ids=["few rows a firing", "many"])
def test_text_is_a_category_in_blocks_of_any_size(max_delay):
    events = readings(["x"], count=60)
    for _, _, row in events:
        row["b"] = None if row["b"] > 7 else "red" if row["b"] > 5 else "blue"
    out = learn(stream(events), max_delay=max_delay)
    expected, models = plain_loop(events)
    assert by_key(out.predictions) == expected
    assert bare(out.models) == [("x", models["x"].to_dict())]


def test_another_model_is_not_shown_pandas_missing_value():
    def predictions(blank):
        events = readings(["x"], count=20)
        events[5][2]["a"] = events[6][2]["y"] = blank
        out = learn(bounded(events), scaled(linear_model.LinearRegression()))
        return sorted((each.event_time, each.prediction, each.status) for each in out.predictions)

    assert predictions(pd.NA) == predictions(None) and len(predictions(None)) == 20
