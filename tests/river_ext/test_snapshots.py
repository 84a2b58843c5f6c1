import base64
import contextlib
import copy
import json
import math
import pickle
import zlib
from pathlib import Path

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from river_ext import (
    GradientQuantileFilter,
    RobustLinearRegression,
    RobustLogisticRegression,
    TopKFilter,
    from_dict,
)
from river_ext.filters.judging import WARM_UP
from river_ext.linear import RobustLinearModel, effects, storage
from tests.river_ext.streams import mae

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
IN_VERSION_1 = list(MODELS)
SEASONAL = {"curves": "auto", "seasons": "auto", "timezone": "Europe/Paris"}
MODELS |= {
    "seasonal": (lambda: RobustLinearRegression(**SEASONAL, confidence_level=0.8), 250),
    "seasonal_labels": (lambda: RobustLogisticRegression(**SEASONAL), 250),
    "in_a_contest": (
        lambda: RobustLinearRegression(curves=["wind"], seasons=[86_400], lags=1),
        360,
    ),
}


def copy_odds(reference, model, version):
    """0.2.0 took a fault of days for a change of the season, so its knots have other odds."""
    if version == 2 and getattr(model, "seasons", None):
        for fit, own in zip(*(m._learner.memory.fits for m in (reference, model)), strict=True):
            own.knots["odds"] = fit.knots["odds"]
            own.shapes[["owed", "swept"]] = fit.shapes[["owed", "swept"]]


def assert_alike(name, found, expected, version):
    """In version 2, classifiers began from a wider prior, and seasons learned by other odds."""
    name = name if version == 2 else None
    assert [each[1::2] for each in found] == [each[1::2] for each in expected]
    found, expected = (np.array([each.prediction for each in v]) for v in (found, expected))
    if name in ("labels", "seasonal_labels", "in_a_contest"):
        assert np.abs(found - expected).mean() < 0.03
    else:
        assert found == pytest.approx(expected, rel=1e-6, abs=1e-4 if name == "seasonal" else 1e-6)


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


def timed_stream(binary, count=600):
    """The arguments of `learn_one` for an hourly stream with a bend and a daily season."""
    for index, (x, y) in enumerate(stream(False, count)):
        y += 0 if y == 1e6 else 2 * abs(x["wind"] - 8) + 2 * math.sin(index * math.pi / 12)
        yield (
            x,
            (y - 40 * (300 <= index < 500) > 1.5) if binary else y,
            1.0,
            1_711_000_800 + 3600 * index,
        )


def trained(name, count=None):
    build, usual = MODELS[name]
    model, count = build(), usual if count is None else count
    source = timed_stream if model.seasons else stream
    rows = list(source(isinstance(model, RobustLogisticRegression)))
    for row in rows[:count]:
        model.learn_one(*row)
    return model, rows[count:]


def predict(model, x, t=None):
    binary = isinstance(model, RobustLogisticRegression)
    return model.predict_proba_one(x, t)[True] if binary else model.predict_one(x, t)


COPIES = {
    "json": lambda model: from_dict(json.loads(json.dumps(model.to_dict(), allow_nan=False))),
    "bytes": lambda model: RobustLinearModel.from_bytes(model.to_bytes()),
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


def test_the_newer_models_are_saved_with_what_they_are_named_for():
    model = trained("seasonal")[0]
    assert effects.curves(model)["wind"].in_use and effects.seasons(model)[86_400].in_use
    assert effects.seasons(trained("seasonal_labels")[0])[86_400].in_use
    assert trained("in_a_contest")[0]._learner.memory.history["trial"][0] > WARM_UP


def golden_file(version):
    return json.loads((GOLDEN / f"snapshots_v{version}.json").read_text())


def opened(version, name):
    """The model from each of its two forms, checked against what it said when it was saved."""
    golden = golden_file(version)[name]
    from_bytes = RobustLinearModel.from_bytes(base64.b64decode(golden["bytes"]))
    for model in (from_dict(golden["snapshot"]), from_bytes):
        assert model.n_seen == golden["n_seen"]
        assert model.weights == golden["weights"]
        assert model.intercept == pytest.approx(golden["intercept"], rel=1e-12)
        prediction = predict(model, golden["row"], golden.get("t"))
        assert prediction == pytest.approx(golden["prediction"], rel=1e-12)
        yield model


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("name", MODELS)
def test_golden_snapshots_open_whole(name, version):
    unbroken, rest = trained(name)
    for model in opened(version, name):
        # What only learning reads, such as the filter and the parked model, must be there too.
        assert model.to_bytes()[1:] == base64.b64decode(golden_file(version)[name]["bytes"])[1:]
        reference = copy.deepcopy(unbroken)
        copy_odds(reference, model, version)
        verdicts = ([each.observe_one(*row) for row in rest] for each in (model, reference))
        assert_alike(name, *verdicts, version)


@pytest.mark.parametrize("name", IN_VERSION_1)
def test_snapshots_of_version_1_open_and_keep_close_to_an_unbroken_model(name):
    """Another estimator wrote them, so they cannot agree with this one row by row."""
    unbroken, rest = trained(name)
    X, y = (list(column) for column in zip(*rest, strict=True))
    expected, y = unbroken.observe_many(X, y), np.array(y, float)
    for model in opened(1, name):
        found = model.observe_many(X, y)
        assert (model.curves, model.seasons) == (None, None)
        assert model.to_dict()["options"] == unbroken.to_dict()["options"]
        assert (found.status[y == 1e6] == "filtered").all()
        assert name == "labels" or "recovered" in found.reason[-100:-90]
        # A contest that was under way starts afresh.
        rows = np.arange(len(y)) >= (len(y) - 150 if name == "in_a_run" else 0)
        assert (found.status == expected.status)[rows].mean() > 0.97
        rows &= (found.status == "learned") & (expected.status == "learned")
        assert mae(found.prediction, y, rows) < 1.1 * mae(expected.prediction, y, rows)


def test_the_present_version_has_a_golden_file():
    assert (GOLDEN / f"snapshots_v{storage.VERSION}.json").exists()


def test_feature_names_keep_their_types():
    model, x = RobustLinearRegression(), {1: 1.0, "1": 2.0, ("a", 2): 3.0, "é\n": 4.0}
    model.learn_one(x, 1.0)
    assert list(COPIES["json"](model).weights) == list(x)


def test_a_name_that_json_cannot_hold_is_named():
    model = RobustLinearRegression()
    model.learn_one({b"raw": 1.0}, 1.0)
    with pytest.raises(TypeError, match="b'raw'"):
        model.to_dict()


def test_a_snapshot_that_names_a_knot_outside_its_season_is_refused():
    model, _ = trained("seasonal")
    model._learner.memory.fits[0].shapes["visited"][1] = 60_000
    with pytest.raises(ValueError, match="damaged"):
        from_dict(model.to_dict())


def test_state_does_not_grow_with_the_stream():
    rng, model = np.random.default_rng(0), RobustLinearRegression()
    for _ in range(20):
        X = rng.normal(size=(10_000, 10))
        model.observe_many(X, X.sum(axis=1) + rng.standard_cauchy(len(X)))
        assert len(json.dumps(model.to_dict())) < 4000


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": storage.VERSION + 1}, "upgrade"),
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
    with contextlib.suppress(zlib.error):  # A run of zeros can be copied from several places.
        assume(state_of({"state": changed}) != state_of(snapshot))
    with pytest.raises(ValueError, match="damaged"):
        from_dict(snapshot | {"state": changed})


def state_of(snapshot):
    return bytearray(zlib.decompress(base64.b64decode(snapshot["state"])))


def with_state(snapshot, state):
    return snapshot | {"state": base64.b64encode(zlib.compress(state)).decode()}


@pytest.mark.parametrize("name", ["warming", "settled", "parked"])
@pytest.mark.parametrize("version", [1, 2, 3])
def test_a_row_count_that_would_overflow_is_refused(version, name):
    golden = golden_file(version)[name]
    state = state_of(golden["snapshot"])
    at = state.index(golden["n_seen"].to_bytes(8, "little"))
    state[at : at + 8] = (2**63 - 1).to_bytes(8, "little")
    with pytest.raises(ValueError, match="damaged"):
        from_dict(with_state(golden["snapshot"], state))


SAVED = [(1, name) for name in IN_VERSION_1] + [(v, name) for v in (2, 3) for name in MODELS]
TIMED = {binary: list(timed_stream(binary))[250:] for binary in (False, True)}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@given(st.sampled_from(SAVED), st.integers(0, 300) | st.integers(0, 10**5), st.integers(1, 255))
@settings(max_examples=300)
def test_a_changed_byte_of_the_state_is_refused_or_leaves_a_model_that_runs(saved, at, flip):
    snapshot = golden_file(saved[0])[saved[1]]["snapshot"]
    state = state_of(snapshot)
    state[at % len(state)] ^= flip
    try:
        model = from_dict(with_state(snapshot, state))
    except ValueError as error:
        assert "damaged" in str(error)
        return
    before, rows = model.n_seen, TIMED[isinstance(model, RobustLogisticRegression)]
    counted = sum(model.observe_one(*row).status != "invalid" for row in rows)
    assert model.n_seen - before == counted > 0
