import base64
import copy
import json
import math
import pickle
import zlib
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from river_ext import (
    GradientQuantileFilter,
    RobustLinearRegression,
    RobustLogisticRegression,
    TopKFilter,
    from_dict,
    snapshots,
)

GOLDEN = Path(__file__).parents[1] / "golden"

# A model, and the row at which it is saved. The stream shifts its level at row 300.
MODELS = {
    "empty": (RobustLinearRegression, 0),
    "warming": (RobustLinearRegression, 9),
    "settled": (lambda: RobustLinearRegression(lags=2, half_life=math.inf), 250),
    "in_a_run": (lambda: RobustLinearRegression(filter=TopKFilter(40)), 340),
    "parked": (lambda: RobustLinearRegression(filter=GradientQuantileFilter(0.9)), 420),
    "adagrad": (lambda: RobustLinearRegression(solver="adagrad"), 250),
    "descent": (lambda: RobustLinearRegression(solver="gradient_descent"), 250),
    "labels": (lambda: RobustLogisticRegression(max_categories=5), 250),
}


def stream(binary, count=600):
    rng = np.random.default_rng(0)
    for index in range(count):
        wind, temp, noise = rng.normal(size=3).tolist()
        x = {"wind": 8 + wind, "temp": 1e3 * temp, "site": "ab"[index % 3 == 0]}
        y = 2 * wind - temp + 0.2 * noise
        if binary:
            yield x, y + noise > 0
        else:
            yield x, 1e6 if index % 97 == 50 else y + 40 * (300 <= index < 500)


def trained(name, count=None):
    build, usual = MODELS[name]
    model, count = build(), usual if count is None else count
    rows = list(stream(isinstance(model, RobustLogisticRegression)))
    for x, y in rows[:count]:
        model.learn_one(x, y)
    return model, rows[count:]


def predict(model, x):
    binary = isinstance(model, RobustLogisticRegression)
    return model.predict_proba_one(x)[True] if binary else model.predict_one(x)


COPIES = {
    "json": lambda model: from_dict(json.loads(json.dumps(model.to_dict(), allow_nan=False))),
    "bytes": lambda model: snapshots.from_bytes(snapshots.to_bytes(model)),
    "pickle": lambda model: pickle.loads(pickle.dumps(model)),
    "deepcopy": copy.deepcopy,
}


@given(st.sampled_from(list(MODELS)), st.sampled_from(list(COPIES)), st.integers(0, 599))
@settings(max_examples=80)
def test_a_restored_model_continues_exactly(name, way, count):
    model, rest = trained(name, count)
    restored = COPIES[way](model)
    assert [restored.observe_one(*row) for row in rest] == [model.observe_one(*row) for row in rest]
    assert restored.to_dict() == model.to_dict()


@pytest.mark.parametrize("path", sorted(GOLDEN.glob("snapshots_v*.json")), ids=lambda p: p.stem)
@pytest.mark.parametrize("name", MODELS)
def test_golden_snapshots_open_whole(path, name):
    golden = json.loads(path.read_text())[name]
    unbroken, rest = trained(name)
    from_bytes = snapshots.from_bytes(base64.b64decode(golden["bytes"]))
    for model in (from_dict(golden["snapshot"]), from_bytes):
        assert model.n_seen == golden["n_seen"]
        assert model.weights == golden["weights"]
        assert model.intercept == pytest.approx(golden["intercept"], rel=1e-12)
        assert predict(model, golden["row"]) == pytest.approx(golden["prediction"], rel=1e-12)
        # What only learning reads, such as the filter and the parked model, must be there too.
        reference = copy.deepcopy(unbroken)
        for row in rest:
            found, expected = model.observe_one(*row), reference.observe_one(*row)
            assert (found.status, found.reason) == (expected.status, expected.reason)
            assert found.prediction == pytest.approx(expected.prediction, rel=1e-6, abs=1e-6)


def test_the_present_version_has_a_golden_file():
    assert (GOLDEN / f"snapshots_v{snapshots.VERSION}.json").exists()


def test_feature_names_keep_their_types():
    model, x = RobustLinearRegression(), {1: 1.0, "1": 2.0, ("a", 2): 3.0, "é\n": 4.0}
    model.learn_one(x, 1.0)
    assert list(COPIES["json"](model).weights) == list(x)


def test_a_name_that_json_cannot_hold_is_named():
    model = RobustLinearRegression()
    model.learn_one({b"raw": 1.0}, 1.0)
    with pytest.raises(TypeError, match="b'raw'"):
        model.to_dict()


def test_state_does_not_grow_with_the_stream():
    rng, model = np.random.default_rng(0), RobustLinearRegression()
    for _ in range(20):
        X = rng.normal(size=(10_000, 10))
        model.observe_many(X, X.sum(axis=1) + rng.standard_cauchy(len(X)))
        assert len(json.dumps(model.to_dict())) < 4000


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": snapshots.VERSION + 1}, "upgrade"),
        ({"model": "os.system"}, "damaged"),
        ({"state": "not base64!"}, "damaged"),
        ({"state": base64.b64encode(zlib.compress(b"short")).decode()}, "damaged"),
        ({"features": [["wind", None]]}, "damaged"),
        ({"options": {}}, "damaged"),
    ],
)
def test_a_snapshot_that_cannot_be_read_says_why(change, message):
    with pytest.raises(ValueError, match=message):
        from_dict(trained("settled")[0].to_dict() | change)


@pytest.mark.parametrize("other", [None, "{}", [], {"weights": [1.0]}])
def test_something_else_is_no_snapshot(other):
    with pytest.raises(ValueError, match="not a model snapshot"):
        from_dict(other)


@given(st.sampled_from(["warming", "in_a_run", "parked"]), st.data())
def test_a_changed_character_of_the_state_is_noticed(name, data):
    snapshot = trained(name)[0].to_dict()
    state = snapshot["state"]
    at = data.draw(st.integers(4, len(state) - 12))
    changed = state[:at] + ("B" if state[at] == "A" else "A") + state[at + 1 :]
    with pytest.raises(ValueError, match="damaged"):
        from_dict(snapshot | {"state": changed})
