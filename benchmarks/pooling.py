"""What pooling costs beside separate models: `python -m benchmarks.pooling`."""

from typing import Any

import apache_beam as beam

from beam_robust import LearnPerKey
from beam_robust.fleet.models import Keyed
from benchmarks.fleet import FEATURES, Job, Load, best_seconds, warm_up
from river_ext import PooledRegressor, RobustLinearRegression

LOADS = {
    "Rows, 10,000 keys of 10": (Load(100_000, keys=10_000), False),
    "Rows, 100 keys of 1,000": (Load(100_000, keys=100), False),
    "Arrow batches, 10,000 keys of 100": (Load(1_000_000, keys=10_000), True),
    "Arrow batches, 100 keys of 10,000": (Load(1_000_000, keys=100), True),
}


def fleet(*, pool: bool, batches: bool) -> Job:
    def job(pipeline: beam.Pipeline, load: Load) -> beam.PCollection:
        options: dict[str, Any] = {"target": "y", "features": FEATURES, "pool": pool}
        if batches:
            rows = pipeline | beam.Create([load]) | beam.FlatMap(Load.batches)
            options |= {"key": "key", "time": "time"}
        else:
            rows = load.source(pipeline)
        return (rows | LearnPerKey(RobustLinearRegression(), **options)).predictions

    return job


def stored_bytes(rows: int) -> tuple[int, int]:
    """Of one key's model after so many rows, separate and pooled."""
    separate, pooled = RobustLinearRegression(), PooledRegressor()
    for row in Load(rows * 20, keys=20).table().to_pylist():
        x = {name: row[name] for name in FEATURES}
        pooled.learn_one(x | {"key": row["key"]}, row["y"])
        if row["key"] == "sensor 0":
            separate.learn_one(x, row["y"])
    deviation = pooled._deviations["sensor 0"]
    return len(Keyed(separate).to_bytes()), len(Keyed(deviation).to_bytes())


def main() -> None:
    warm_up(fleet(pool=False, batches=True), fleet(pool=True, batches=True))
    print("| Rows a second | Separate | Pooled | Time over separate |\n|---|--:|--:|--:|")
    for name, (load, batches) in LOADS.items():
        jobs = [(fleet(pool=pool, batches=batches), load) for pool in (False, True)]
        apart, pooled = best_seconds(jobs)
        speeds = f"{load.rows / apart:,.0f} | {load.rows / pooled:,.0f}"
        print(f"| {name} | {speeds} | {pooled / apart:.2f} |")
    print("\n| Bytes of a key's model | Separate | Pooled |\n|---|--:|--:|")
    for rows in (1, 10, 1000):
        print("| After {:,} | {:,} | {:,} |".format(rows, *stored_bytes(rows)))


if __name__ == "__main__":
    main()
