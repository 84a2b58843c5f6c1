"""Cost, recall of injected noise and time of k-means with outliers, beside its peers.

    python -m benchmarks.cluster [--images docs/img] [--shuttle FILE]

Every method's cost and outliers are computed here from its centers, with exactly z points dropped.
"""

import argparse
import time
import tracemalloc
from collections.abc import Callable, Iterator
from importlib import resources
from pathlib import Path

import faiss
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits
from threadpoolctl import threadpool_limits

from river_ext import KMeansWithOutliers

SEEDS = range(5)
# The best mean costs on Shuttle in Deshpande, Kacham and Pratap (UAI 2020), by k and z.
PUBLISHED = {(5, 21): 20.2e7, (10, 34): 8.31e7, (15, 51): 4.56e7}

Method = Callable[[np.ndarray, int, int, int], np.ndarray]


def ours(algorithm: str) -> Method:
    def centers(X: np.ndarray, k: int, z: int, seed: int) -> np.ndarray:
        return KMeansWithOutliers(k, z, algorithm=algorithm, seed=seed).fit(X).cluster_centers_

    return centers


def scikit_learn(X: np.ndarray, k: int, z: int, seed: int) -> np.ndarray:
    return KMeans(k, n_init=1, random_state=seed).fit(X).cluster_centers_


def faiss_k_means(X: np.ndarray, k: int, z: int, seed: int) -> np.ndarray:
    model = faiss.Kmeans(X.shape[1], k, seed=seed, min_points_per_centroid=1)
    model.train(X.astype(np.float32))
    return np.asarray(model.centroids)


def thresholded_seeding(X: np.ndarray, k: int, z: int, seed: int) -> np.ndarray:
    """T-k-means++: D² sampling capped at a guess of opt / z. The best guess is then polished."""
    random, guesses = np.random.default_rng(seed), []
    for cap in X.var(axis=0).sum() * 10.0 ** np.arange(-3, 3):
        picks, distances = [], np.full(len(X), np.inf)
        for _ in range(k):
            odds = np.minimum(distances, cap)
            picks.append(random.choice(len(X), p=odds / odds.sum()))
            distances = np.minimum(distances, cdist(X[picks[-1:]], X, "sqeuclidean")[0])
        guesses.append((np.partition(distances, -z)[:-z].sum(), picks))
    start = X[min(guesses)[1]]
    return KMeansWithOutliers(k, z, algorithm="kmeans--", init=start).fit(X).cluster_centers_


METHODS: dict[str, Method] = {
    "scikit-learn": scikit_learn,
    '`"auto"`': ours("auto"),
    '`"rls"`': ours("rls"),
    "k-means--": ours("kmeans--"),
    "T-k-means++": thresholded_seeding,
    "faiss": faiss_k_means,
}


def with_noise(X: np.ndarray, reach: float) -> np.ndarray:
    """Add 1% of uniform noise, at the end."""
    noise = np.random.default_rng(1).uniform(-reach, reach, (len(X) // 100, X.shape[1]))
    return np.vstack([X, noise])


def blobs(n: int, d: int, k: int, skew: float = 0) -> np.ndarray:
    random, shares = np.random.default_rng(0), np.logspace(0, -skew, k)
    centers = random.uniform(-50, 50, (k, d))
    X = centers[random.choice(k, n, p=shares / shares.sum())] + random.normal(size=(n, d))
    return with_noise(X, 500)


def instances() -> Iterator[tuple[str, np.ndarray, int]]:
    weather = pd.read_csv(str(resources.files("beam_robust.cli") / "data/nyc_weather.csv.gz"))
    weather = weather[["temp", "humid", "wind_speed", "pressure"]].dropna().query("wind_speed < 99")
    yield "Weather", with_noise(((weather - weather.mean()) / weather.std()).to_numpy(), 20), 10
    yield "Digits", with_noise(load_digits().data, 100), 10
    yield "Small window", blobs(2_000, 5, 8), 8
    yield "Uneven blobs", blobs(200_000, 8, 12, skew=3), 12
    yield "A million points", blobs(1_000_000, 10, 20), 20


def judge(X: np.ndarray, centers: np.ndarray, z: int) -> tuple[float, np.ndarray]:
    """The trimmed cost, and the indices of the z farthest points."""
    distances = cdist(X, centers, "sqeuclidean").min(axis=1)
    order = np.argpartition(distances, -z)
    return distances[order[:-z]].sum(), order[-z:]


def measure(method: Method, X: np.ndarray, k: int, z: int) -> np.ndarray:
    """The mean cost, recall of the last z points, and CPU seconds."""
    figures = []
    method(X[:: max(1, len(X) // 10_000)].copy(), k, 5, 0)  # Compiling is not timed.
    for seed in SEEDS:
        start = time.process_time()
        centers = method(X, k, z, seed)
        seconds = time.process_time() - start
        cost, dropped = judge(X, centers, z)
        figures.append((cost, np.mean(dropped >= len(X) - z), seconds))
    return np.array(figures).mean(axis=0)


def compare() -> None:
    print(f"| Points × features, k | | {' | '.join(METHODS)} |\n|---|---|{'--:|' * len(METHODS)}")
    for name, X, k in instances():
        figures = [measure(method, X, k, len(X) // 101) for method in METHODS.values()]
        costs, recalls, seconds = np.transpose(figures)
        lines = [
            [name, "cost", *(f"{cost:,.3f}" for cost in costs / costs.min())],
            [f"{len(X):,} × {X.shape[1]}, {k}", "recall", *(f"{share:.1%}" for share in recalls)],
            ["", "time", *(f"{ratio:.2f}×" for ratio in seconds / seconds[0])],
        ]
        for cells in lines:
            print(f"| {' | '.join(cells)} |", flush=True)


def growth() -> None:
    print("\n| Points | Seconds | Extra memory over the input's |\n|--:|--:|--:|")
    for n in (100_000, 1_000_000, 10_000_000):
        X = blobs(n, 10, 20)
        seconds = []
        for seed in SEEDS:
            start = time.process_time()
            ours("auto")(X, 20, n // 100, seed)
            seconds.append(time.process_time() - start)
        tracemalloc.start()
        ours("auto")(X, 20, n // 100, 0)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        print(f"| {len(X):,} | {np.median(seconds):.3f} | {peak / X.nbytes:.2f}× |")


def shuttle(path: Path) -> None:
    X = pd.read_parquet(path).iloc[:, :9].to_numpy(float)
    print('\n| k, z | Best published | `"rls"` | `"auto"` |\n|---|--:|--:|--:|')
    for (k, z), best in PUBLISHED.items():
        costs = [measure(ours(algorithm), X, k, z)[0] for algorithm in ("rls", "auto")]
        cells = [f"{cost / 1e7:.2f} ({1 - cost / best:.0%} lower)" for cost in costs]
        print(f"| {k}, {z} | {best / 1e7:.2f} | {' | '.join(cells)} |")


def draw(path: Path) -> None:
    random = np.random.default_rng(0)
    centers = np.array([[-60, -40], [-35, -50], [0, 30], [25, 45], [60, -20], [55, -50]])
    X = with_noise(np.repeat(centers, 500, axis=0) + random.normal(0, 4, (3000, 2)), 1000)
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    methods = {"scikit-learn's KMeans": scikit_learn, "KMeansWithOutliers": ours("auto")}
    for axes, (name, method) in zip(figure.subplots(1, 2), methods.items(), strict=True):
        found = method(X, 6, 30, 0)
        axes.scatter(*X.T, c=cdist(X, found).argmin(axis=1), s=3, cmap="Dark2", vmin=0, vmax=7)
        axes.scatter(*found.T, marker="X", s=90, color="black", edgecolors="white")
        lost = (np.abs(found).max(axis=1) > 100).sum()
        axes.set(xlim=(-100, 100), ylim=(-80, 80), title=f"{name}: {lost} of 6 centers on noise")
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=Path, help="a folder to draw the picture in")
    parser.add_argument("--shuttle", type=Path, help="Statlog Shuttle's training set, as Parquet")
    options = parser.parse_args()
    with threadpool_limits(1):
        if options.images:
            draw(options.images / "clusters.png")
        compare()
        growth()
        if options.shuttle:
            shuttle(options.shuttle)


if __name__ == "__main__":
    main()
