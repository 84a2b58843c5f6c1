import math

import pytest
from river import checks

from river_ext import RollingKMeansWithOutliers
from tests.river_ext.cluster.points import blobs
from tests.river_ext.streams import dicts


def learn(model, X):
    for x in dicts(X):
        model.learn_one(x)
    return model


def test_rivers_checks_pass():
    checks.check_estimator(RollingKMeansWithOutliers())


def test_ids_last_while_the_clusters_drift_and_old_rows_are_forgotten():
    X, _, centers = blobs(4000, k=3)
    model = learn(RollingKMeansWithOutliers(3, window_size=300), X[:1000])
    ids = list(map(model.predict_one, dicts(centers)))
    for step in range(1, 31):
        learn(model, X[900 + 100 * step :][:100] + step / 3)
    assert list(map(model.predict_one, dicts(centers + 10))) == ids
    assert sorted(ids) == sorted(model.centers)
    assert list(map(model.predict_one, dicts(centers - 10))) == [-1] * 3


def test_glitches_score_above_one_and_move_no_center():
    X, _, centers = blobs(1000, k=3)
    X[::50, 1] = -9999
    model = learn(RollingKMeansWithOutliers(3), X)
    assert model.score_one(dicts(X)[0]) > 1 > model.score_one(dicts(X)[1])
    for center in dicts(centers):
        assert model.centers[model.predict_one(center)] == pytest.approx(center, abs=0.3)


@pytest.mark.parametrize("value", [math.nan, math.inf, "warm"])
def test_a_bad_value_is_named_and_changes_nothing(value):
    X = blobs(200)[0]
    model = learn(RollingKMeansWithOutliers(4), X[:100])
    with pytest.raises(ValueError, match="feature 1 must be a finite number"):
        model.learn_one({0: 1.0, 1: value})
    assert learn(model, X[100:]).centers == learn(RollingKMeansWithOutliers(4), X).centers
