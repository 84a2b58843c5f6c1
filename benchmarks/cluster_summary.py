"""One window of 10M × 10 points through `summary_size`: `python -m benchmarks.cluster_summary`.

The workers are processes of their own, so their memory is seen apart from the local runner's, which
keeps between stages what a cluster would keep in its shuffle.
"""

import json
import logging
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


def note_memory(_: Any, folder: str) -> None:
    """Linux's high-water mark. `ru_maxrss` would start from that of the parent process."""
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    Path(folder, f"peak-{status['VmHWM'].split()[0]}").touch()


def by_summary(parts: int) -> tuple[dict[str, Any], int]:
    """The window's report, and the most bytes that a worker held."""
    options = PipelineOptions([], direct_num_workers=2, direct_running_mode="multi_processing")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "centers.json")
        with beam.Pipeline("FnApiRunner", options) as pipeline:
            report = (
                pipeline
                | beam.Create(range(parts))
                | beam.Map(batch)
                | ClusterWithOutliers(
                    CLUSTERS, NOISE, features=FEATURES, time="time", summary_size=20_000
                )
            )
            _ = report.centers | beam.Map(save, path)
            _ = (report.centers, report.outliers) | beam.Flatten() | beam.Map(note_memory, folder)
        peak = max(int(file.name.split("-")[1]) for file in Path(folder).glob("peak-*"))
        return json.loads(path.read_text()), peak * 1024


def main() -> None:
    logging.disable(logging.WARNING)
    by_summary(1)  # Compiling takes memory too.
    print("| Points | Input | A worker's peak | Seconds | Flagged | Cost over that in memory |")
    print("|--:|--:|--:|--:|--:|--:|")
    for parts in (2, 20, 200):
        start = time.perf_counter()
        report, peak = by_summary(parts)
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


if __name__ == "__main__":
    main()
