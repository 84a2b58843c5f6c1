"""One window of 10M × 10 points through `summary_size`, on Flink: `make benchmark-summary`.

The local runners would not do: they hand a worker all of a stage's input at once.
"""

import contextlib
import json
import logging
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import apache_beam as beam
import numpy as np
import psutil
import pyarrow as pa
from apache_beam.options.pipeline_options import PipelineOptions

from beam_robust import ClusterWithOutliers
from river_ext import KMeansWithOutliers
from tests.engine.flink import Flink

CLUSTERS, NOISE, PART_ROWS = 20, 0.01, 50_000
FEATURES = [f"x{i}" for i in range(10)]


def points(part: int) -> np.ndarray:
    centers = np.random.default_rng(0).uniform(-50, 50, (CLUSTERS, len(FEATURES)))
    random = np.random.default_rng([1, part])
    X = centers[random.integers(CLUSTERS, size=PART_ROWS)]
    X += random.normal(size=X.shape)
    noise = X[: round(NOISE * PART_ROWS)]
    noise[:] = random.uniform(-500, 500, noise.shape)
    return X


def batch(part: int) -> pa.RecordBatch:
    return pa.record_batch([np.zeros(PART_ROWS), *points(part).T], ["time", *FEATURES])


def save(centers: pa.RecordBatch, path: Path) -> None:
    path.write_text(json.dumps(centers.select(["cost", "n_outliers", "centers"]).to_pylist()[0]))


def by_summary(flink: Flink, parts: int) -> tuple[dict[str, Any], int]:
    """The window's report, and the most bytes that a worker held."""
    path, peak = flink.folder / f"centers-{parts}.json", 0
    pipeline = beam.Pipeline(options=PipelineOptions(flink.options()))
    report = (
        pipeline
        | beam.Create(range(parts))
        | beam.Map(batch)
        | ClusterWithOutliers(CLUSTERS, NOISE, features=FEATURES, time="time", summary_size=20_000)
    )
    _ = report.centers | beam.Map(save, path)
    with ThreadPoolExecutor() as pool:
        job = pool.submit(lambda: pipeline.run().wait_until_finish())
        while not job.done():
            for worker in flink.python_workers():
                with contextlib.suppress(psutil.NoSuchProcess):
                    peak = max(peak, worker.memory_info().rss)
            time.sleep(0.05)
        job.result()
    return json.loads(path.read_text()), peak


def compare(flink: Flink) -> None:
    by_summary(flink, 1)  # Compiling takes memory too.
    print("| Points | Input | A worker's peak | Seconds | Flagged | Cost over that in memory |")
    print("|--:|--:|--:|--:|--:|--:|")
    for parts in (2, 20, 200):
        start = time.perf_counter()
        report, peak = by_summary(flink, parts)
        seconds = time.perf_counter() - start
        X = np.concatenate([points(part) for part in range(parts)])
        ratio = report["cost"] / KMeansWithOutliers(CLUSTERS, NOISE).fit(X).inertia_
        cells = [
            f"{len(X):,}",
            f"{X.nbytes / 1e6:,.0f} MB",
            f"{peak / 1e6:,.0f} MB",
            f"{seconds:.0f}",
        ]
        print(f"| {' | '.join(cells)} | {report['n_outliers']:,} | {ratio:.4f} |", flush=True)


def main() -> None:
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as folder, Flink(Path(folder)) as flink:
        flink.start()
        compare(flink)


if __name__ == "__main__":
    main()
