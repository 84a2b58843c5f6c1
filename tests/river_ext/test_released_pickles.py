"""Pickles that the first release wrote. `golden/pickles_v1.json` never changes."""

import base64
import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from river import base

from river_ext import Status
from tests.river_ext.test_snapshots import stream

GOLDEN = json.loads((Path(__file__).parents[1] / "golden" / "pickles_v1.json").read_text())
REGRESSORS = [name for name in GOLDEN if "Regress" in name and "Logistic" not in name]
CLASSIFIERS = [name for name in GOLDEN if name not in REGRESSORS]


def load(name):
    return pickle.loads(base64.b64decode(GOLDEN[name]["pickle"]))


def predict(model, x):
    if isinstance(model, base.Classifier):
        return model.predict_proba_one(x).get(True)
    return model.predict_one(x)


def go_on(model, name):
    """The number, the target and the verdict of each row that the release had not seen."""
    rows = list(enumerate(stream(name in CLASSIFIERS, count=1000)))[GOLDEN[name]["rows"] :]
    return [(index, y, model.observe_one(x, y)) for index, (x, y) in rows]


@pytest.mark.parametrize("name", GOLDEN)
def test_it_predicts_as_it_did(name):
    model, golden = load(name), GOLDEN[name]
    assert type(model).__name__ == name.partition("/")[0]
    if name == "RobustLogisticRegression/warming":  # So young a model now says how unsure it is.
        assert golden["prediction"] < predict(model, golden["row"]) < 0.5
        x = golden["row"]
        x = {
            n if isinstance(v, float) else f"{n}={v}": v if isinstance(v, float) else 1
            for n, v in x.items()
        }
        odds = model.intercept + sum(model.weights[n] * v for n, v in x.items())
        assert 1 / (1 + np.exp(-odds)) == pytest.approx(golden["prediction"], rel=1e-9)
    else:
        assert predict(model, golden["row"]) == pytest.approx(golden["prediction"], rel=1e-9)
    for option, value in golden["options"].items():
        assert repr(getattr(model, option)) == value


@pytest.mark.parametrize("name", REGRESSORS)
def test_a_regressor_goes_on_learning(name):
    seen = go_on(load(name), name)
    assert {v.status for index, y, v in seen if y == 1e6} == {Status.FILTERED}
    # The level shifts at row 300 and back at row 500. The noise alone gives an error of 0.16.
    settled = [(y, v) for index, y, v in seen if index >= 700 and y != 1e6]
    assert np.mean([abs(y - v.prediction) for y, v in settled]) < 0.25
    assert np.mean([v.status is Status.LEARNED for _, v in settled]) > 0.98


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_a_classifier_goes_on_learning(name):
    model = load(name)
    settled = [(y, v) for index, y, v in go_on(model, name) if index >= 700]
    assert np.mean([(v.prediction > 0.5) == y for y, v in settled]) > 0.8
    assert np.mean([v.status is Status.LEARNED for _, v in settled]) > 0.98
    wild = model.observe_one(GOLDEN[name]["row"] | {"wind": 1e6}, False)
    assert (wild.status, wild.feature) == (Status.FILTERED, "wind")


@pytest.mark.parametrize("name", GOLDEN)
def test_it_can_be_pickled_again(name):
    again = pickle.loads(pickle.dumps(load(name)))
    assert go_on(again, name) == go_on(load(name), name)
