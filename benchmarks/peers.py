"""What peers and rules cost beside a fleet with neither: `python -m benchmarks.peers`."""

import time
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa

from beam_robust import LearnPerKey
from benchmarks.fleet import FEATURES, START, Job, Load, best_seconds, warm_up
from river_ext import Peers, RobustLinearRegression, Rule

RULES = [Rule(high=1e6, least_size=0.1), Rule(start=START + 5, end=START + 7)]


class Staggered(Load):
    """Each key reports at a moment of its own, so the level changes with each of the panel's."""

    def table(self) -> pa.Table:
        moments = START + np.arange(self.rows) / self.keys
        return super().table().set_column(1, "time", pa.array(moments))


LOADS = {
    "Rows, 100 keys": (Load(100_000, keys=100), False),
    "Rows, 10,000 keys": (Load(100_000, keys=10_000), False),
    "Arrow batches, 100 keys": (Load(1_000_000, keys=100), True),
    "Arrow batches, 10,000 keys": (Load(1_000_000, keys=10_000), True),
    "Arrow batches, 16 keys at moments of their own": (Staggered(1_000_000, keys=16), True),
}


def fleet(*, batches: bool, **options: Any) -> Job:
    def job(pipeline: beam.Pipeline, load: Load) -> beam.PCollection:
        columns: dict[str, Any] = {"key": "key", "time": "time"} if batches else {}
        if batches:
            rows = pipeline | beam.Create([load]) | beam.FlatMap(Load.batches)
        else:
            rows = load.source(pipeline)
        model = RobustLinearRegression()
        learn = LearnPerKey(model, target="y", features=FEATURES, **columns, **options)
        return (rows | learn).predictions

    return job


def group_speed(load: Load) -> float:
    """Rows a second through one group's kernel, which no second thread can share."""
    table = load.table()
    codes = 1.0 + np.arange(load.rows) % load.keys
    y, seconds = (table[name].to_numpy().astype(float) for name in ("y", "time"))
    start = time.process_time()
    Peers().observe_coded(codes, y, seconds)
    return load.rows / (time.process_time() - start)


def main() -> None:
    kinds: list[dict[str, Any]] = [{}, {"peers": True}, {"rules": RULES}]
    warm_up(*(fleet(batches=True, **options) for options in kinds))
    print("| | Rows a second | Time with peers | With rules | A group's rows a second |")
    print("|---|--:|--:|--:|--:|")
    for name, (load, batches) in LOADS.items():
        plain, *others = best_seconds([(fleet(batches=batches, **each), load) for each in kinds])
        ratios = " | ".join(f"{seconds / plain:.2f}×" for seconds in others)
        print(f"| {name} | {load.rows / plain:,.0f} | {ratios} | {group_speed(load):,.0f} |")


if __name__ == "__main__":
    main()
