"""More than two classes. `python -m tests.river_ext.test_multiclass` writes the golden file."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from river import checks, datasets, evaluate, linear_model, metrics, preprocessing

import river_ext
from river_ext import Monitor, RobustMulticlassClassifier

GOLDEN = Path(__file__).parents[1] / "golden" / "multiclass_v3.json"


def compass(rows=900, seed=0):
    """The label is the nearest of three points, and from row 300 of four."""
    X = np.random.default_rng(seed).normal(size=(rows, 2))
    X[:300, 1] = abs(X[:300, 1])
    return X, np.array(["east", "west", "north", "south"], object)[
        np.c_[X[:, 0], -X[:, 0], X[:, 1], -X[:, 1]].argmax(axis=1)
    ]


def trained():
    model = RobustMulticlassClassifier(half_life=900)
    model.observe_many(*compass(400))
    return model


def test_rivers_checks_pass():
    checks.check_estimator(RobustMulticlassClassifier())


def test_it_beats_rivers_softmax_regression_on_rivers_data():
    peer = preprocessing.StandardScaler() | linear_model.SoftmaxRegression()
    ours, theirs = (
        evaluate.progressive_val_score(
            datasets.ImageSegments().take(800), model, metrics.Accuracy()
        )
        for model in (RobustMulticlassClassifier(), peer)
    )
    assert ours.get() > theirs.get()


def test_a_batch_is_as_its_rows_with_a_late_class_and_bad_rows():
    X, y = compass()
    X[[500, 600], 0], y[[100, 200, 700]] = [1e9, np.inf], [None, 2.5, [1]]
    whole, model = RobustMulticlassClassifier(), RobustMulticlassClassifier()
    verdicts = whole.observe_many(X, y)
    for row, verdict in enumerate(verdicts):
        model = pickle.loads(pickle.dumps(model)) if row % 100 == 0 else model
        assert model.observe_one(dict(enumerate(X[row])), y[row]) == verdict
    assert model.to_dict() == whole.to_dict() and model.n_seen == 896
    assert verdicts.status[[100, 200, 500, 600]].tolist() == [
        "unlabelled",
        "invalid",
        "filtered",
        "invalid",
    ]
    assert (verdicts.prediction == y)[701:].mean() > 0.9
    assert sum(model.predict_proba_one({0: 1.0, 1: 0.0}).values()) == pytest.approx(1)


def test_past_the_limit_a_new_label_is_invalid():
    verdicts = RobustMulticlassClassifier().observe_many(np.zeros((102, 1)), [*range(101), 7])
    assert (
        verdicts.status[100:].tolist() == ["invalid", "learned"]
        and "100 classes" in verdicts.reason[100]
    )


def test_a_monitor_tells_of_a_dead_feature_and_goes_on_from_its_snapshot():
    (X, y), monitor = (
        compass(),
        Monitor(RobustMulticlassClassifier(seasons="auto"), learn_until=700),
    )
    X[800:830, 1] = -9999
    monitor.observe_many(X[:500], y[:500], t=np.arange(500))
    monitor = Monitor.from_dict(json.loads(json.dumps(monitor.to_dict())))
    verdicts, told = monitor.observe_many(X[500:], y[500:], t=np.arange(500, 900))
    assert {(each.feature, each.alert_at) for each in told} == {(1, 800.0)}
    assert verdicts.status[-1] == "passed"


def test_the_golden_snapshot_opens():
    saved = json.loads(GOLDEN.read_text())
    model = river_ext.from_dict(saved["snapshot"])
    assert model.predict_proba_one({0: 1.0, 1: 0.5}) == pytest.approx(saved["chances"])
    assert (model.half_life, model.n_seen) == (900, 400)


if __name__ == "__main__":
    chances = trained().predict_proba_one({0: 1.0, 1: 0.5})
    GOLDEN.write_text(json.dumps({"snapshot": trained().to_dict(), "chances": chances}) + "\n")
