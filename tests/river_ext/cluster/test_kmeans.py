"""The estimator with a stated number of outliers."""

import itertools
import math
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

from river_ext import KMeansWithOutliers
from tests.river_ext.cluster.points import blobs, trimmed_cost, with_noise, worst_miss

ALGORITHMS = ["auto", "rls", "kmeans--"]
seeds = st.integers(0, 2**32 - 1)


def optimum(X, k, z):
    """The least cost over every way to share the points among k clusters and z outliers."""
    labels = np.array(list(itertools.product(range(-1, k), repeat=len(X))))
    labels = labels[(labels == -1).sum(axis=1) == z]
    costs = np.zeros(len(labels))
    for cluster in range(k):
        inside = (labels == cluster).astype(float)
        sums, sizes = inside @ X, np.maximum(inside.sum(axis=1), 1)
        costs += inside @ (X**2).sum(axis=1) - (sums**2).sum(axis=1) / sizes
    return costs.min()


@pytest.mark.parametrize(("algorithm", "share"), [("auto", 0.9), ("rls", 0.8)])
def test_tiny_inputs_mostly_get_the_brute_force_optimum(algorithm, share):
    ratios = []
    for seed in range(100):
        random = np.random.default_rng(seed)
        X, k, z = random.standard_t(2, (7, 2)), random.integers(1, 4), random.integers(3)
        model = KMeansWithOutliers(k, z, algorithm=algorithm).fit(X)
        ratios.append(model.inertia_ / optimum(X, k, z))
    assert min(ratios) > 1 - 1e-9
    assert np.mean(np.array(ratios) < 1 + 1e-9) >= share
    assert np.mean(ratios) < 1.05


@given(seeds, st.sampled_from(ALGORITHMS), st.integers(1, 6), st.integers(0, 20), st.booleans())
def test_labels_and_cost_are_those_of_the_centers(seed, algorithm, k, z, rounded):
    X = np.random.default_rng(seed).standard_t(3, (150, 3))
    X = X.round() if rounded else X
    model = KMeansWithOutliers(k, z, algorithm=algorithm, seed=seed).fit(X)
    table, kept = cdist(X, model.cluster_centers_), model.labels_ >= 0
    assert (~kept).sum() == z
    assert table[kept, model.labels_[kept]] == pytest.approx(table.min(axis=1)[kept])
    assert model.inertia_ == pytest.approx(trimmed_cost(X, model.cluster_centers_, z))
    assert model.inertia_ == pytest.approx((table.min(axis=1)[kept] ** 2).sum())


@pytest.mark.parametrize("algorithm", ["auto", "rls"])
@pytest.mark.parametrize("n", [500, 60_000])
def test_it_matches_the_true_centers_and_flags_the_noise(algorithm, n):
    X, _, centers = blobs(n, k=6)
    X = with_noise(X, n // 50)
    model = KMeansWithOutliers(6, n // 50, algorithm=algorithm).fit(X)
    assert model.inertia_ <= 1.001 * trimmed_cost(X, centers, n // 50)
    assert (model.labels_[n:] == -1).all()


def test_a_small_far_cluster_among_many_points_keeps_its_center():
    X, _, centers = blobs(100_000, shares=[0.5, 0.3, 0.1995, 0.0005])
    model = KMeansWithOutliers(4, 20).fit(with_noise(X, 20))
    assert worst_miss(model.cluster_centers_, centers) < 1


@pytest.mark.parametrize("far", [1e12, 1e308])
def test_a_far_origin_and_one_far_point_lose_no_label(far):
    X, members, _ = blobs(600)
    model = KMeansWithOutliers(4, 1).fit(np.vstack([X + 1.7e9, [far] * 3]))
    assert model.labels_[-1] == -1
    assert len(set(zip(members, model.labels_[:-1], strict=True))) == 4


def test_float32_points_are_summed_in_float64():
    X = (1e4 + np.random.default_rng(0).normal(size=(2_000_000, 1))).astype(np.float32)
    model = KMeansWithOutliers(1, 0).fit(X)
    assert model.cluster_centers_[0, 0] == pytest.approx(X.mean(dtype=float), abs=0.03)
    assert model.inertia_ == pytest.approx(X.var(dtype=float) * len(X), rel=1e-3)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("n_outliers", [0, "auto"])
def test_three_distinct_points_give_three_centers_of_four(algorithm, n_outliers):
    X = np.repeat([[0.0, 0], [1, 5], [9, 2]], 4, axis=0)
    with pytest.warns(UserWarning, match="only 3 of the 4 centers"):
        model = KMeansWithOutliers(4, n_outliers, algorithm=algorithm).fit(X)
    assert sorted(model.cluster_centers_.tolist()) == [[0, 0], [1, 5], [9, 2]]


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize(
    ("k", "z", "note"), [(5, 0, "only 3 of"), (2, 3, "too few"), (5, 9, "too few")]
)
def test_too_few_points_give_what_they_can_and_say_so(algorithm, k, z, note):
    with pytest.warns(UserWarning, match=note):
        model = KMeansWithOutliers(k, z, algorithm=algorithm).fit([[0, 0], [1, 5], [9, 2]])
    assert (len(model.cluster_centers_), model.inertia_) == (min(k, 3), 0)


@given(seeds)
def test_a_weight_is_worth_as_many_copies(seed):
    X, _, _ = blobs(200, seed=seed)
    X = with_noise(X, 3)
    weights = np.r_[np.random.default_rng(seed).integers(0, 5, 200), 1, 2, 3]
    weighted = KMeansWithOutliers(4, 6).fit(X, sample_weight=weights)
    copied = KMeansWithOutliers(4, 6).fit(np.repeat(X, weights, axis=0))
    assert worst_miss(weighted.cluster_centers_, copied.cluster_centers_) < 1e-6
    assert weighted.inertia_ == pytest.approx(copied.inertia_)
    assert weighted.labels_[-3:].tolist() == [-1] * 3


def test_scaling_finds_clusters_in_a_small_unit_and_keeps_the_users_units():
    random = np.random.default_rng(0)
    side = random.integers(2, size=1000)
    X = np.c_[1e-3 * (side + random.normal(0, 0.02, 1000)), random.normal(5e4, 1e3, 1000)]
    X = np.c_[X, 2 * X[:, 0]]
    X[0] = 1e9
    centers = KMeansWithOutliers(2, 1, scale=True).fit(X).cluster_centers_
    assert np.sort(centers[:, 0]) == pytest.approx([0, 1e-3], abs=2e-5)
    assert centers[:, 1] == pytest.approx(5e4, rel=0.01)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_warm_start_keeps_the_order_of_its_centers(algorithm):
    X, _, centers = blobs(1000)
    model = KMeansWithOutliers(4, 5, algorithm=algorithm, init=centers + 2).fit(with_noise(X, 5))
    assert model.cluster_centers_ == pytest.approx(centers, abs=0.3)


def test_the_bicriteria_answer_is_every_point_beyond_the_penalty():
    X = np.random.default_rng(0).standard_t(2, (2000, 2))
    model = KMeansWithOutliers(3, 200, algorithm="rls", bicriteria=True).fit(X)
    penalty = trimmed_cost(X, model.cluster_centers_, 200) / 200
    beyond = cdist(X, model.cluster_centers_, "sqeuclidean").min(axis=1) > penalty
    assert np.array_equal(model.labels_ == -1, beyond) and 0 < beyond.sum() <= 400


@pytest.mark.parametrize("n_outliers", [0.01, "auto"])
def test_threads_and_a_second_run_change_nothing(n_outliers):
    X = with_noise(blobs(70_000)[0], 700)
    one, three = (KMeansWithOutliers(4, n_outliers, n_threads=n).fit(X) for n in (1, 3))
    assert np.array_equal(one.cluster_centers_, three.cluster_centers_)
    assert np.array_equal(one.labels_, three.labels_)


@pytest.mark.parametrize("n_outliers", [10, "auto"])
def test_new_points_are_labelled_and_scored(n_outliers):
    X, _, centers = blobs(1000)
    X = with_noise(X, 10)
    model = pickle.loads(pickle.dumps(KMeansWithOutliers(4, n_outliers).fit(X)))
    assert np.array_equal(model.predict(X), model.labels_)
    scores = model.outlier_score(centers[0] + [[0, 0, 0], [0, 0, 30], [0, 0, 300]])
    assert scores[0] < 1 < scores[1] < scores[2]


@pytest.mark.parametrize("form", [pd.DataFrame, pl.DataFrame, np.asfortranarray, np.ndarray.tolist])
def test_any_table_gives_the_arrays_answer_in_a_scikit_learn_pipeline(form):
    X = with_noise(blobs(300)[0], 3)
    model = KMeansWithOutliers(4, 3, seed=7)
    assert np.array_equal(make_pipeline(clone(model)).fit_predict(form(X)), model.fit(X).labels_)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ([1, math.nan], "row 2 of X has NaN in column 1"),
        ([-math.inf, 1], "row 2 of X has infinity in column 0"),
        ([1], "row 2 of X has 1 values"),
        ([1, "warm"], "row 2 of X holds something that is not a number"),
    ],
)
def test_a_bad_row_is_named(row, message):
    with pytest.raises(ValueError, match=message):
        KMeansWithOutliers(1).fit([[0, 0], [1, 1], row])


@pytest.mark.parametrize(
    "options",
    [
        {"n_clusters": 0},
        {"n_outliers": 1.5},
        {"n_outliers": "some"},
        {"algorithm": "best"},
        {"n_threads": 0},
        {"init": [[0, 0]]},
        {"bicriteria": True},
    ],
)
def test_a_bad_option_is_named_at_construction(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        KMeansWithOutliers(**{"n_clusters": 2} | options)
