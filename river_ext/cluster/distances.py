"""Squared distances from points to centers.

Differences are taken directly, in float64: the dot-product form loses every digit to a far origin.
"""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from river_ext._jit import kernel

# Points are transposed a tile at a time, so that the inner loops vectorise and stay in the cache.
TILE = 240
_MIN_POINTS_PER_THREAD = 20_000


@kernel
def load_tile(points: np.ndarray, start: int, tile: np.ndarray) -> int:
    """Transpose the points from `start` on into `tile`, and return how many there were."""
    rows = points[start : start + TILE]
    for j in range(rows.shape[1]):
        for i in range(len(rows)):
            tile[j, i] = rows[i, j]
    return len(rows)


@kernel(fastmath={"contract"})
def tile_distances(tile: np.ndarray, center: np.ndarray, out: np.ndarray) -> None:
    """Write the squared distance from each point of a tile to one center."""
    n_features = len(center)
    for i in range(len(out)):
        out[i] = 0.0
    # Three features at a time, to save loads and stores of `out`.
    for j in range(0, n_features - 2, 3):
        x, y, z = center[j], center[j + 1], center[j + 2]
        for i in range(len(out)):
            dx, dy, dz = tile[j, i] - x, tile[j + 1, i] - y, tile[j + 2, i] - z
            out[i] = out[i] + dx * dx + dy * dy + dz * dz
    for j in range(n_features - n_features % 3, n_features):
        x = center[j]
        for i in range(len(out)):
            dx = tile[j, i] - x
            out[i] += dx * dx


@kernel
def assign(
    points: np.ndarray,
    centers: np.ndarray,
    labels: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
) -> None:
    """Write each point's nearest center and the squared distance to it.

    Unless `second` is empty, it gets the squared distance to the second-nearest center.
    """
    tile, scratch = np.empty((points.shape[1], TILE)), np.empty(TILE)
    for start in range(0, len(points), TILE):
        stop = start + load_tile(points, start, tile)
        label, best, runner_up = labels[start:stop], first[start:stop], second[start:stop]
        distance = scratch[: len(best)]
        for i in range(len(best)):
            label[i], best[i] = 0, np.inf
        for i in range(len(runner_up)):
            runner_up[i] = np.inf
        for c in range(len(centers)):
            tile_distances(tile, centers[c], distance)
            for i in range(len(runner_up)):
                runner_up[i] = min(runner_up[i], max(best[i], distance[i]))
            for i in range(len(best)):
                # Arithmetic in place of a branch, which would compile to slow masked stores.
                label[i] = max(label[i], np.int32(c * (distance[i] < best[i])))
                best[i] = min(best[i], distance[i])


@kernel
def distance_table(points: np.ndarray, centers: np.ndarray) -> np.ndarray:
    """Return the squared distances to a few centers, one row a center."""
    table = np.empty((len(centers), len(points)))
    tile = np.empty((points.shape[1], TILE))
    for start in range(0, len(points), TILE):
        stop = start + load_tile(points, start, tile)
        for c in range(len(centers)):
            tile_distances(tile, centers[c], table[c][start:stop])
    return table


def nearest(
    points: np.ndarray, centers: np.ndarray, n_threads: int = 1
) -> tuple[np.ndarray, np.ndarray]:
    """Return each point's nearest center and the squared distance to it."""
    labels, distances = np.empty(len(points), np.int32), np.empty(len(points))

    def assign_part(part: slice) -> None:
        assign(points[part], centers, labels[part], distances[part], np.empty(0))

    step = max(-(-len(points) // n_threads), _MIN_POINTS_PER_THREAD)
    if step >= len(points):
        assign_part(slice(None))
    else:
        with ThreadPoolExecutor(n_threads) as pool:
            list(pool.map(assign_part, [slice(i, i + step) for i in range(0, len(points), step)]))
    return labels, distances


def two_nearest(
    points: np.ndarray, centers: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """As `nearest`, with the squared distance to the second-nearest center too."""
    labels = np.empty(len(points), np.int32)
    first, second = np.empty(len(points)), np.empty(len(points))
    assign(points, centers, labels, first, second)
    return labels, first, second
