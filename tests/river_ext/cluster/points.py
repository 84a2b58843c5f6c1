"""Made-up points, and the cost as its definition has it."""

import numpy as np
from scipy.spatial.distance import cdist


def blobs(n, d=3, k=4, seed=0, shares=None):
    """Unit Gaussians at least 20 apart: the points, their blobs, and the true centers."""
    random = np.random.default_rng(seed)
    centers = random.uniform(-50, 50, (k, d))
    centers[:, 0] = 20 * random.permutation(k) - 10 * k
    members = random.choice(k, n, p=shares)
    return centers[members] + random.normal(size=(n, d)), members, centers


def with_noise(X, count, reach=1000, seed=1):
    return np.vstack([X, np.random.default_rng(seed).uniform(-reach, reach, (count, X.shape[1]))])


def trimmed_cost(X, centers, z):
    return np.sort(cdist(X, centers, "sqeuclidean").min(axis=1))[: len(X) - z].sum()


def worst_miss(found, true):
    """How far the true center that was found least well is from a found one."""
    return cdist(true, found).min(axis=1).max()
