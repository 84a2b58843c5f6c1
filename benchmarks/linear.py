"""The linear model's speed, size and start-up, beside its peers: `python -m benchmarks.linear`."""

import os
import pickle
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from river import linear_model, preprocessing
from sklearn.linear_model import SGDRegressor

from river_ext import RobustLinearRegression

ROOT, FIRST_RELEASE, ROUNDS = Path(__file__).parents[1], "bef21e7", 7
Rows = list[tuple[dict[str, float], float]]


def plane(rows: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    random = np.random.default_rng(0)
    X = random.normal(size=(rows, width))
    return X, X @ random.normal(size=width) + random.normal(0, 0.3, rows)


def dict_rows(count: int, width: int) -> Rows:
    X, y = plane(count, width)
    names = [f"x{i}" for i in range(width)]
    return list(
        zip((dict(zip(names, x, strict=True)) for x in X.tolist()), y.tolist(), strict=True)
    )


def scaled_river() -> Any:
    return preprocessing.StandardScaler() | linear_model.LinearRegression()


def river_loop(model: Any, rows: Rows) -> Any:
    for x, y in rows:
        model.predict_one(x)
        model.learn_one(x, y)
    return model


def wabbit_loop(rows: Rows) -> Any:
    """From the same dicts, so a row's text is part of its cost. `learn` also predicts."""
    import vowpalwabbit  # The other benchmarks borrow from this one, and do without it.

    workspace = vowpalwabbit.Workspace(quiet=True)
    for x, y in rows:
        workspace.learn(f"{y} | " + " ".join([f"{name}:{value}" for name, value in x.items()]))
    return workspace


def best_seconds(*jobs: Callable[[], Any]) -> list[float]:
    """The jobs take turns, so that a busy spell of the machine falls on all of them."""
    best = [np.inf] * len(jobs)
    for _ in range(ROUNDS):
        for index, job in enumerate(jobs):
            start = time.process_time()
            job()
            best[index] = min(best[index], time.process_time() - start)
    return best


def one_by_one(width: int) -> list[str]:
    rows = dict_rows(20_000, width)
    ours, river, wabbit = best_seconds(
        lambda: river_loop(RobustLinearRegression(), rows),
        lambda: river_loop(scaled_river(), rows),
        lambda: wabbit_loop(rows),
    )
    micros = 1e6 / len(rows)
    return [
        f"`predict_one` + `learn_one`, {width} features",
        f"{ours * micros:.1f} µs ({river / ours:.1f}×)",
        f"river: {river * micros:.1f} µs",
        f"{wabbit * micros:.1f} µs ({river / wabbit:.1f}×)",
    ]


def with_profiles() -> list[str]:
    rows = dict_rows(20_000, 10)

    def timed_loop() -> None:
        model = RobustLinearRegression(curves="auto", seasons="auto")
        for row, (x, y) in enumerate(rows):
            model.predict_one(x, t=300.0 * row)
            model.learn_one(x, y, t=300.0 * row)

    ours, river = best_seconds(timed_loop, lambda: river_loop(scaled_river(), rows))
    micros = 1e6 / len(rows)
    return [
        "The same with curves and seasons, 10 features",
        f"{ours * micros:.1f} µs ({river / ours:.1f}×)",
        f"river: {river * micros:.1f} µs",
        "",
    ]


def beside_the_first_release() -> list[str]:
    """Each side runs in processes of its own, in turns."""
    code = (
        "from benchmarks.linear import *; rows = dict_rows(20_000, 10); "
        "print(*best_seconds(lambda: river_loop(RobustLinearRegression(), rows)))"
    )
    with tempfile.TemporaryDirectory() as released:
        archive = subprocess.check_output(["git", "archive", FIRST_RELEASE], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", released], input=archive, check=True)
        seconds = [
            float(subprocess.check_output([sys.executable, "-c", code], cwd=folder))
            for folder in (ROOT, released) * 3
        ]
    ours, peer = 50 * min(seconds[::2]), 50 * min(seconds[1::2])
    return [
        "The same, linear, 10 features",
        f"{ours:.1f} µs ({peer / ours:.2f}×)",
        f"{FIRST_RELEASE}: {peer:.1f} µs",
        "",
    ]


def many() -> list[str]:
    X, y = plane(1_000_000, 10)
    ours, peer = best_seconds(
        lambda: RobustLinearRegression().observe_many(X, y),
        lambda: SGDRegressor(loss="huber", shuffle=False).partial_fit(X, y),
    )
    return [
        "`observe_many`, 1M × 10",
        f"{ours:.2f} s ({peer / ours:.2f}×)",
        f"scikit-learn: {peer:.2f} s",
        "",
    ]


def sizes_along_a_stream(**options: Any) -> str:
    """The median and the largest, over 300,000 rows with spikes and two level shifts."""
    X, y = plane(300_000, 10)
    rows = np.arange(len(y))
    y += 50 * (rows // 100_000 % 2) + 1e3 * (rows % 97 == 0)
    model, sizes = RobustLinearRegression(**options), []
    for part in np.split(rows, 300):
        model.learn_many(X[part], y[part], t=300.0 * part)
        sizes.append(len(model.to_bytes()))
    return f"{np.median(sizes):,.0f} B; {max(sizes):,} B after a shift"


def size_with_profiles() -> list[str]:
    sizes = sizes_along_a_stream(curves="auto", seasons="auto")
    return ["The same with curves and seasons", sizes, "", ""]


def stored_size() -> list[str]:
    rows = dict_rows(1_000, 10)
    with tempfile.TemporaryDirectory() as folder:
        wabbit_loop(rows).save(path := Path(folder, "model"))
        wabbit = path.stat().st_size
    return [
        "Stored state, 10 features",
        sizes_along_a_stream(),
        f"river, pickled: {len(pickle.dumps(river_loop(scaled_river(), rows))):,} B",
        f"{wabbit:,} B",
    ]


def start_up() -> list[str]:
    """From the start of a new process to its first prediction, after one row is learned."""
    use = "m.learn_one({'a': 1.0}, 2.0); m.predict_one({'a': 1.0})"
    ours = f"import river_ext; m = river_ext.RobustLinearRegression(); {use}"
    river = (
        "from river import linear_model as l, preprocessing as p; "
        f"m = p.StandardScaler() | l.LinearRegression(); {use}"
    )
    wabbit = (
        "import vowpalwabbit as v; m = v.Workspace(quiet=True); m.learn('2 | a'); m.predict('| a')"
    )
    with tempfile.TemporaryDirectory() as cache:

        def seconds(code: str, rounds: int = 3) -> float:
            times = []
            for _ in range(rounds):
                start = time.perf_counter()
                environment = os.environ | {"NUMBA_CACHE_DIR": cache}
                subprocess.run([sys.executable, "-c", code], env=environment, check=True)
                times.append(time.perf_counter() - start)
            return min(times)

        return [
            "First prediction in a new process",
            f"{seconds(ours, rounds=1):.1f} s cold; {seconds(ours):.1f} s cached",
            f"river: {seconds(river):.1f} s",
            f"{seconds(wabbit):.1f} s",
        ]


def main() -> None:
    print("| | `RobustLinearRegression` | Peer | Vowpal Wabbit |\n|---|--:|--:|--:|")
    speeds = [one_by_one(10), one_by_one(50), with_profiles(), beside_the_first_release(), many()]
    for cells in (*speeds, stored_size(), size_with_profiles(), start_up()):
        print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
