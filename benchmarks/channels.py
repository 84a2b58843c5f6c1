"""`RobustChannels` beside half-space trees and PCA: `python -m benchmarks.channels`.

Each method learns a made-up machine's healthy rows, and then judges rows with planted faults. With
`RIG.parquet PLANT.parquet`, it scores SKAB's runs and the Tennessee Eastman plant's instead. Both
have the column `run`. The rig has `anomaly` too, and the plant's run -1 is its training set.
"""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from river import anomaly
from sklearn.decomposition import PCA
from sklearn.metrics import f1_score, roc_auc_score
from threadpoolctl import threadpool_limits

from benchmarks.linear import best_seconds
from river_ext import RobustChannels
from tests.river_ext.channels.machines import NOISE, machine

HEALTHY, FAULTS, SPAN, FAULT_ROWS, LOADS, TIMED_ROWS = 3000, 18, 200, 50, 3, 1000
Rows = list[dict[str, float]]


def faulty(width: int) -> tuple[pd.DataFrame, np.ndarray]:
    """In turn an offset, more noise and a frozen value, each in one channel and within its range.

    Also gives the place of the channel at fault in each row after the healthy ones, or -1.
    """
    random, table = np.random.default_rng(width), machine(HEALTHY + FAULTS * SPAN, width, 0, LOADS)
    values, culprits = table.to_numpy(copy=True), np.full(len(table), -1)
    for fault, channel in enumerate(random.integers(width, size=FAULTS)):
        start = HEALTHY + fault * SPAN + SPAN // 2
        rows = slice(start, start + FAULT_ROWS)
        errors = 1, random.normal(size=FAULT_ROWS)
        cells = values[rows, channel]
        cells[:] = cells[0] if fault % 3 == 2 else cells + 4 * NOISE * errors[fault % 3]
        culprits[rows] = channel
    low, high = values[:HEALTHY].min(axis=0), values[:HEALTHY].max(axis=0)  # The trees need it.
    return pd.DataFrame((values - low) / (high - low), columns=table.columns), culprits[HEALTHY:]


def ours(table: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    detector = RobustChannels()
    detector.observe_many(table[:HEALTHY])
    verdicts = detector.observe_many(table[HEALTHY:], learn=False)
    return verdicts.score, table.columns.get_indexer(verdicts.feature)


def pca(table: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """The squared prediction error, with the true number of components."""
    values = table.to_numpy()
    fit, later = PCA(LOADS).fit(values[:HEALTHY]), values[HEALTHY:]
    errors = (later - fit.inverse_transform(fit.transform(later))) ** 2
    return errors.sum(axis=1), errors.argmax(axis=1)


def trees(table: pd.DataFrame) -> tuple[np.ndarray, None]:
    model, rows = anomaly.HalfSpaceTrees(seed=0), table.to_dict("records")
    for x in rows[:HEALTHY]:
        model.learn_one(x)
    return np.array([model.score_one(x) for x in rows[HEALTHY:]]), None


def result(method: Callable[..., Any], table: pd.DataFrame, culprits: np.ndarray) -> str:
    """The area under the ROC curve, and the share of faulty rows whose blame is right."""
    (scores, blamed), bad = method(table), culprits >= 0
    spans = (1,) if method is ours else (1, 3, 5, 10, 20)  # A peer's best, in hindsight.
    area = max(roc_auc_score(bad, pd.Series(scores).ewm(span=span).mean()) for span in spans)
    return f"{area:.3f}" + ("" if blamed is None else f"; {(blamed == culprits)[bad].mean():.0%}")


def loop(model: Any, rows: Rows) -> None:
    for x in rows:
        model.score_one(x)
        model.learn_one(x)


def speeds(table: pd.DataFrame) -> dict[str, str]:
    rows, gappy = table[:TIMED_ROWS].to_dict("records"), table[:TIMED_ROWS]
    gappy = gappy.mask(np.random.default_rng(0).random(gappy.shape) < 0.2)
    detector, forest = RobustChannels(), anomaly.HalfSpaceTrees(seed=0)
    for model in (detector, forest):  # Past the warm-up of either.
        loop(model, rows)
    one, theirs, gaps, many, batch = best_seconds(
        lambda: loop(detector, rows),
        lambda: loop(forest, rows),
        lambda: detector.observe_many(gappy),
        lambda: RobustChannels().observe_many(table),
        lambda: pca(table),
    )
    row, cell = 1e6 / TIMED_ROWS, 1e6 / len(table)
    return {
        "`score_one` + `learn_one`": f"{one * row:,.1f} µs ({theirs / one:.1f}×)",
        "The same for `HalfSpaceTrees`": f"{theirs * row:,.1f} µs",
        "`observe_many`, a row": f"{many * cell:,.1f} µs ({batch / many:.2f}×)",
        "PCA, one fit and one batch, a row": f"{batch * cell:,.1f} µs",
        "`observe_many` with a fifth of the cells empty": f"{gaps * row:,.1f} µs",
        "Stored state": f"{len(detector.to_bytes()) / 1000:,.1f} kB",
    }


def flags(table: pd.DataFrame, healthy: int) -> np.ndarray:
    detector = RobustChannels()
    detector.observe_many(table[:healthy])
    return detector.observe_many(table[healthy:], learn=False).score > 1


def public_sets(rig_path: str, plant_path: str) -> None:
    runs = [run.select_dtypes("number") for _, run in pd.read_parquet(rig_path).groupby("run")]
    said = np.concatenate([flags(run.drop(columns="anomaly"), 400) for run in runs])
    bad = np.concatenate([run.anomaly[400:] > 0 for run in runs])
    print(f"Rig: F1 {f1_score(bad, said):.2f}; {said[~bad].mean():.0%} of sound rows")
    plant = pd.read_parquet(plant_path).set_index("run")
    healthy, *faults = (flags(plant.loc[[-1, run]], len(plant.loc[-1])) for run in range(22))
    found = np.mean([each[160:].mean() for each in faults])
    print(f"Plant: {found:.0%} of faulty rows; {healthy.mean():.1%} of the healthy run")


def main() -> None:
    methods = {"`RobustChannels`": ours, "PCA": pca, "`HalfSpaceTrees`": trees}
    columns = []
    for width in (8, 50, 500):
        table, culprits = faulty(width)
        found = {name: result(way, table, culprits) for name, way in methods.items()}
        columns.append(speeds(table) | found)
    print("| Channels | 8 | 50 | 500 |\n|---|--:|--:|--:|")
    for name in columns[0]:
        print("|", " | ".join([name, *(column[name] for column in columns)]), "|")


if __name__ == "__main__":
    with threadpool_limits(1):
        public_sets(*sys.argv[1:]) if sys.argv[1:] else main()
