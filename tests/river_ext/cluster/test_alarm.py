"""`n_outliers="auto"`: quiet on clean data, and loud on noise and sentinels."""

import numpy as np
import pytest

from river_ext import KMeansWithOutliers
from tests.river_ext.cluster.points import blobs, with_noise, worst_miss

SEEDS = range(8)


def precision_and_recall(model, first_bad):
    flagged = model.labels_ == -1
    return flagged[first_bad:].sum() / flagged.sum(), flagged[first_bad:].mean()


CLEAN = {
    "blobs": lambda n, d, seed: blobs(n, d, seed=seed)[0],
    "rounded": lambda n, d, seed: blobs(n, d, seed=seed)[0].round(),
    "more blobs than centers": lambda n, d, seed: blobs(n, d, k=9, seed=seed)[0],
    "one blob": lambda n, d, seed: blobs(n, d, k=1, seed=seed)[0],
    "uniform": lambda n, d, seed: np.random.default_rng(seed).random((n, d)),
    "stretched": lambda n, d, seed: blobs(n, d, seed=seed)[0] * np.geomspace(1, 30, d),
}


@pytest.mark.parametrize("kind", CLEAN)
@pytest.mark.parametrize(("n", "d"), [(300, 2), (2000, 3), (20_000, 10)])
def test_a_clean_window_flags_at_most_one_point_in_a_thousand(kind, n, d):
    models = [KMeansWithOutliers(4).fit(CLEAN[kind](n, d, seed)) for seed in range(4 + 20_000 // n)]
    assert np.mean([model.labels_ == -1 for model in models]) <= 0.001


@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize("share", [0.01, 0.05, 0.1])
@pytest.mark.parametrize(("n", "d", "reach"), [(1000, 3, 1000), (5000, 3, 150), (20_000, 10, 100)])
def test_scattered_noise_is_flagged_and_takes_no_center(n, d, reach, share, scale):
    figures = []
    for seed in SEEDS:
        X, _, centers = blobs(round(n * (1 - share)), d, seed=seed)
        model = KMeansWithOutliers(4, scale=scale).fit(with_noise(X, n - len(X), reach, seed + 100))
        figures.append(precision_and_recall(model, len(X)))
        assert worst_miss(model.cluster_centers_, centers) < 0.5
    assert np.mean(figures, axis=0).min() >= 0.99


@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize("share", [0.005, 0.05, 0.2])
@pytest.mark.parametrize("columns", [[1], [0, 1, 2]])
@pytest.mark.parametrize("sentinel", [-99999.992, -200])
def test_a_run_of_sentinels_is_flagged_and_takes_no_center(sentinel, columns, share, scale):
    figures = []
    for seed in SEEDS:
        X, _, centers = blobs(2000, seed=seed)
        first_bad = round(len(X) * (1 - share))
        X[first_bad:, columns] = sentinel
        model = KMeansWithOutliers(4, scale=scale).fit(X)
        figures.append(precision_and_recall(model, first_bad))
        assert worst_miss(model.cluster_centers_, centers) < 0.5
    assert np.mean(figures, axis=0).min() >= 0.99


@pytest.mark.parametrize("distance", [0, 1000])
@pytest.mark.parametrize("noise", [0, 100])
def test_a_real_cluster_with_a_twentieth_of_the_points_keeps_its_center(distance, noise):
    for seed in SEEDS:
        X, members, centers = blobs(2000, seed=seed, shares=[0.05, 0.25, 0.3, 0.4])
        X[members == 0] += distance
        centers[0] += distance
        model = KMeansWithOutliers(4).fit(with_noise(X, noise))
        assert worst_miss(model.cluster_centers_, centers) < 0.5
        assert (model.labels_[:2000][members == 0] >= 0).mean() >= 0.99
