"""The pooled estimators, against separate models, one model, and the best possible prediction."""

import base64
import copy
import json
import math
import pickle
from collections import defaultdict

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from river import checks, datasets, evaluate, linear_model, metrics

import river_ext
from river_ext import (
    PooledClassifier,
    PooledRegressor,
    RobustLinearRegression,
    RobustLogisticRegression,
    tables,
)
from river_ext.linear import storage
from river_ext.pooling import SharedModel
from river_ext.pooling.shared import key_code
from tests.river_ext.pooling import golden
from tests.river_ext.pooling.fleets import fleet, observed, predicted


def apart_and_together(rows, model):
    own, one = defaultdict(model.clone), model.clone()
    apart = [own[x["key"]].observe_one({"a": x["a"]}, y).prediction for x, y in rows]
    return np.array(apart), np.array([one.observe_one({"a": x["a"]}, y)[0] for x, y in rows])


def error(predictions, rows):
    return np.abs(predictions - [y for _, y in rows])[1000:].mean()


@pytest.mark.parametrize(
    ("keys", "offsets", "slopes"),
    [(1, 0, 0), (3, 50, 5), (40, 100, 0), (40, 1, 10), (800, 0, 0), (800, 1, 0), (800, 1, 2)],
)
def test_it_is_as_good_as_the_better_of_separate_models_and_one(keys, offsets, slopes):
    rows, _ = fleet(keys, 8000, offsets=offsets, slopes=slopes)
    rivals = [error(each, rows) for each in apart_and_together(rows, RobustLinearRegression())]
    assert error(predicted(PooledRegressor(), rows), rows) <= 1.02 * min(rivals)


@pytest.mark.parametrize("offsets", [0.5, 2])
def test_it_is_near_the_prediction_that_knows_how_much_keys_differ(offsets):
    rows, _ = fleet(1500, 9000, offsets=offsets)
    sums, best = defaultdict(lambda: [0.0, 0]), []
    for x, y in rows:
        total, count = own = sums[x["key"]]
        best.append(3 * x["a"] + total / (count + 1 / offsets**2))
        own[:] = total + y - 3 * x["a"], count + 1
    assert error(predicted(PooledRegressor(), rows), rows) <= 1.03 * error(np.array(best), rows)


def test_the_classifier_beats_separate_models_and_one():
    rows, mean = fleet(200, 10_000, offsets=1.5)
    labels = np.random.default_rng(1).logistic(size=len(rows)) < mean - 15
    rows = [(x, label) for (x, _), label in zip(rows, labels.tolist(), strict=True)]
    rivals = apart_and_together(rows, RobustLogisticRegression())
    # The best there is: Bayes' rule on a grid of offsets, given the true slope and spread.
    offsets, best = np.linspace(-6, 6, 121), []
    beliefs = defaultdict(lambda: np.exp(-((offsets / 1.5) ** 2) / 2))
    for x, label in rows:
        chances = 1 / (1 + np.exp(15 - 3 * x["a"] - offsets))
        best.append(np.average(chances, weights=beliefs[x["key"]]))
        beliefs[x["key"]] *= chances if label else 1 - chances
    pooled, best, *others = (
        -np.log(np.where(labels, p, 1 - p).clip(1e-6))[1000:].mean()
        for p in (predicted(PooledClassifier(), rows), np.array(best), *rivals)
    )
    assert pooled < 1.03 * best < min(others)


def test_confident_misses_do_not_make_a_deviation_run_away():
    pooled, alone = (
        evaluate.progressive_val_score(datasets.Phishing(), model, metrics.LogLoss()).get()
        for model in (PooledClassifier(), RobustLogisticRegression())
    )
    assert pooled < 1.1 * alone


def trained(keys=50, rows=3000, **options):
    model = PooledRegressor()
    observed(model, fleet(keys, rows, **options)[0])
    return model


def test_a_new_keys_first_row_is_judged():
    model = trained()
    assert model.observe_one({"key": "sane", "a": 5.0}, 16.0).status == "learned"
    assert model.observe_one({"key": "broken", "a": 5.0}, 40.0).status == "filtered"
    verdict = model.observe_one({"key": "glitch", "a": 1e6}, 15.0)
    assert (verdict.status, verdict.feature) == ("filtered", "a")


def test_intervals_hold_their_share_of_rows():
    model, inside = PooledRegressor(), []
    for x, y in fleet(500, 6000, offsets=3)[0]:
        interval = model.predict_one(x, with_interval=True)
        inside.append(interval.lower <= y <= interval.upper)
        model.learn_one(x, y)
    assert np.mean(inside[1000:]) == pytest.approx(0.95, abs=0.015)


FAULTS = {
    "offset": lambda a, noise: 3 * a + 6 + noise,
    "other law": lambda a, noise: -20 * a + noise,
    "sentinel": lambda a, noise: -9999.0,
    "garbage": lambda a, noise: 1000 * noise,
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_broken_key_with_nine_rows_in_ten_does_not_spoil_the_rest(fault):
    rows, mean = fleet(400, 3000, offsets=0.5)
    model, rng = PooledRegressor(), np.random.default_rng(2)
    observed(model, rows[:1500])
    spared = predicted(copy.deepcopy(model), rows[1500:])
    found = []
    for x, y in rows[1500:]:
        for a, noise in rng.normal([5, 0], 1, (9, 2)).tolist():
            model.learn_one({"key": "broken", "a": a}, FAULTS[fault](a, noise))
        found.append(model.observe_one(x, y).prediction)
    assert np.abs(found - mean[1500:]).mean() <= np.abs(spared - mean[1500:]).mean() + 0.1


def test_a_sentinel_in_every_key_at_once_is_never_learned():
    model = trained(offsets=20)
    before = model.predict_one({"key": 0, "a": 5.0})
    outage = observed(model, [(x, -9999.0) for x, _ in fleet(50, 2000)[0]])
    assert {verdict.status for verdict in outage} == {"filtered"}
    assert model.predict_one({"key": 0, "a": 5.0}) == pytest.approx(before, abs=0.5)


def test_a_keys_lasting_change_is_adopted_and_undone():
    rows, _ = fleet(10, 6000)
    model = PooledRegressor()
    changed = [
        (x, y + 30 * (x["key"] == 0 and 2000 <= index < 4000)) for index, (x, y) in enumerate(rows)
    ]
    own = [v for (x, _), v in zip(rows, observed(model, changed), strict=True) if x["key"] == 0]
    assert [v.reason for v in own if v.status == "learned" and v.reason] == [
        "level shift",
        "recovered",
    ]
    assert sum(v.status == "filtered" for v in own) < 90


def test_groups_share_nothing():
    first, _ = fleet(30, 600)
    second = [({"key": -1 - x["key"], "a": x["a"]}, -y) for x, y in fleet(30, 600, seed=1)[0]]
    mixed = [
        (x | {"type": name}, y)
        for pair in zip(first, second, strict=True)
        for name, (x, y) in zip("pq", pair, strict=True)
    ]
    found = predicted(PooledRegressor(group="type"), mixed)
    assert found[::2].tolist() == predicted(PooledRegressor(), first).tolist()
    assert found[1::2].tolist() == predicted(PooledRegressor(), second).tolist()


@pytest.mark.parametrize(
    ("x", "y", "cause"),
    [
        ({"key": 1, "a": math.inf}, 1.0, "feature 'a' is inf"),
        ({"key": "new", "a": "high"}, 1.0, "holds the text"),
        ({"key": 1, "a": 5.0}, "n/a", "must be a number"),
        ({"key": [1], "a": 5.0}, 1.0, "plain values"),
    ],
)
def test_a_bad_row_and_a_prediction_change_nothing(x, y, cause):
    model = trained(5, 200)
    before = model.to_dict()
    verdict = model.observe_one(x, y)
    model.predict_one({"key": "unseen", "a": 4.0, "b": 1.0})
    assert verdict.status == "invalid"
    assert cause in verdict.reason
    assert model.to_dict() == before


@settings(max_examples=15)
@given(cuts=st.sets(st.integers(1, 399), max_size=8), seed=st.integers(0, 5))
def test_batches_give_what_single_rows_do(cuts, seed):
    rng, (rows, _) = np.random.default_rng(seed), fleet(30, 400, offsets=5, seed=seed)
    keys = np.array([key_code(x["key"] * (x["key"] < 8)) for x, _ in rows])  # 0 is too busy.
    columns = {
        "a": np.array([x["a"] for x, _ in rows]),
        "late": np.where(np.arange(400) < 150, np.nan, rng.normal(size=400)),
        "kind": rng.choice(["p", "q"], 400).astype(object),
    }
    y = np.array([y for _, y in rows])
    for column, odd in [(columns["a"], [np.nan, 1e5, np.inf]), (y, [np.nan, -9999, np.inf])]:
        column[rng.integers(400, size=12)] = odd * 4
    one, many = SharedModel(RobustLinearRegression()), SharedModel(RobustLinearRegression())
    edges = [0, *sorted(cuts), 400]
    for run in map(slice, edges, edges[1:]):
        table = tables.read_table({name: column[run] for name, column in columns.items()})
        t, teach = np.full(len(table), None), np.ones(len(table), bool)
        cues, invalid = many.observe_many(table, keys[run], y[run], t, teach)
        for index, (key, target) in enumerate(zip(keys[run], y[run], strict=True)):
            if index not in invalid:
                [cue] = one.observe_one(table[index], key, target, None)
                np.testing.assert_array_equal(np.trim_zeros(cue), np.trim_zeros(cues[index]))
    assert many.to_dict() == one.to_dict()


@pytest.mark.parametrize("path", sorted(golden.FOLDER.glob("pooled_v*")), ids=lambda p: p.stem)
def test_stored_models_go_on(path):
    saved = json.loads(path.read_text())
    unpickled = pickle.loads(base64.b64decode(saved["pickle"]))
    for model in (river_ext.from_dict(saved["snapshot"]), unpickled):
        assert predicted(model, golden.ROWS[200:]) == pytest.approx(saved["next"])


@pytest.mark.parametrize("rows", [0, 20, 500])
def test_a_snapshot_goes_on_exactly(rows):
    assert (golden.FOLDER / f"pooled_v{storage.VERSION}.json").exists()
    model, more = trained(20, rows), fleet(20, 300, seed=1)[0]
    restored = river_ext.from_dict(json.loads(json.dumps(model.to_dict())))
    assert observed(restored, more) == observed(model, more)


@pytest.mark.parametrize("part", [0, -1])
@pytest.mark.parametrize("state", ["", "AgA=", "eJwDAAAAAAE="])
def test_a_damaged_snapshot_is_refused(part, state):
    snapshot = trained(3, 100).to_dict()
    snapshot["parts"][part][1]["state"] = state
    with pytest.raises(ValueError, match="damaged"):
        river_ext.from_dict(snapshot)


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (RobustLinearRegression(lags=1), "no lags"),
        (linear_model.LinearRegression(), "not LinearRegression"),
        (RobustLogisticRegression(), "needs a RobustLinearRegression"),
    ],
    ids=str,
)
def test_a_model_that_cannot_be_pooled_is_refused(model, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        PooledRegressor(model)


@pytest.mark.parametrize("kind", [PooledRegressor, PooledClassifier])
def test_rivers_checks(kind):
    checks.check_estimator(kind())
