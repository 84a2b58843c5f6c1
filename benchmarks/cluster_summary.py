"""One window of 10M × 10 points through `summary_size`: `make benchmark-summary`.

This process is the worker. Prism, a process of its own, keeps between stages what a cluster would
keep in its shuffle. FnApiRunner would not do: it hands a worker all of a stage's input at once.
"""

import argparse
import json
import logging
import resource
import tempfile
import time
from pathlib import Path
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa
from apache_beam.options.pipeline_options import PipelineOptions

from beam_robust import ClusterWithOutliers
from river_ext import KMeansWithOutliers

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


def by_summary(parts: int, prism: str) -> tuple[dict[str, Any], float, int]:
    """The window's report, the seconds taken, and the most bytes that the worker has yet held."""
    options = PipelineOptions([], prism_location=prism, environment_type="LOOPBACK")
    start = time.perf_counter()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "centers.json")
        with beam.Pipeline("PrismRunner", options) as pipeline:
            report = (
                pipeline
                | beam.Create(range(parts))
                | beam.Map(batch)
                | ClusterWithOutliers(
                    CLUSTERS, NOISE, features=FEATURES, time="time", summary_size=20_000
                )
            )
            _ = report.centers | beam.Map(save, path)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
        return json.loads(path.read_text()), time.perf_counter() - start, peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prism", help="the Prism binary")
    prism = parser.parse_args().prism
    logging.disable(logging.WARNING)
    by_summary(1, prism)  # Compiling is not timed.
    # All of these come before the fits in memory, which would raise the peak.
    runs = {parts: by_summary(parts, prism) for parts in (2, 20, 200)}
    print("| Points | Input | A worker's peak | Seconds | Flagged | Cost over that in memory |")
    print("|--:|--:|--:|--:|--:|--:|")
    for parts, (report, seconds, peak) in runs.items():
        X = np.concatenate([points(part) for part in range(parts)])
        ratio = report["cost"] / KMeansWithOutliers(CLUSTERS, NOISE).fit(X).inertia_
        cells = [
            f"{len(X):,}",
            f"{X.nbytes / 1e6:,.0f} MB",
            f"{peak / 1e6:,.0f} MB",
            f"{seconds:.0f}",
        ]
        print(f"| {' | '.join(cells)} | {report['n_outliers']:,} | {ratio:.4f} |", flush=True)


if __name__ == "__main__":
    main()
