"""What a key's past costs: time beside the first release, and the size of its state.

    python -m benchmarks.cluster_past [FOLDER]

FOLDER holds the first release, if it is unpacked already. Each side has a process of its own, which
runs this file, and they take turns.
"""

import logging
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa
from apache_beam.transforms.window import FixedWindows

from beam_robust import ClusterWithOutliers

ROOT, FIRST_RELEASE, ROUNDS = Path(__file__).parents[1], "bef21e7", 4
# Windows, rows in each, features, clusters, and `summary_size`.
CASES = [
    (200, 120, 2, 2, 0),
    (100, 1440, 3, 3, 0),
    (20, 20_000, 10, 8, 0),
    (3, 500_000, 5, 5, 0),
    (5, 200_000, 5, 5, 20_000),
]


def windows(count: int, rows: int, width: int, clusters: int, drift: float = 0.0) -> np.ndarray:
    """Blobs with 0.2% of noise, which move by `drift` of their spread in each window."""
    random = np.random.default_rng(0)
    centers = random.uniform(-50, 50, (clusters, width))
    points = centers[random.integers(clusters, size=(count, rows))]
    points += random.normal(size=points.shape)
    points += random.normal(0, drift, (count, 1, width)).cumsum(axis=0)
    noise = random.random((count, rows)) < 0.002
    points[noise] = random.uniform(-500, 500, (noise.sum(), width))
    return points


def seconds(count: int, rows: int, width: int, clusters: int, summary_size: int) -> float:
    """The processor time of one pipeline, with the default options."""
    names = [f"x{i}" for i in range(width)]
    times = np.arange(count * rows) / rows * 3600
    columns = windows(count, rows, width, clusters).reshape(-1, width).T
    table = pa.table([times, *columns], ["time", *names])
    options: dict[str, Any] = {"scale": True, "summary_size": summary_size or None}
    hourly = FixedWindows(3600)
    cluster = ClusterWithOutliers(clusters, features=names, time="time", window=hourly, **options)
    with tempfile.NamedTemporaryFile() as file:
        with pa.ipc.new_stream(file.name, table.schema) as writer:
            writer.write_table(table, 65_536)
        start = time.process_time()
        with beam.Pipeline("FnApiRunner") as pipeline:
            _ = pipeline | beam.Create([file.name]) | beam.FlatMap(read_batches) | cluster
        return time.process_time() - start


def read_batches(path: str) -> list[pa.RecordBatch]:
    return list(pa.ipc.open_stream(path))


def serve() -> None:
    """Time each case that is named on standard input."""
    logging.disable(logging.WARNING)
    for summary_size in (0, 1000):
        seconds(5, 5000, 2, 2, summary_size)  # Compiles the kernels.
    for line in sys.stdin:
        print(seconds(*CASES[int(line)]), flush=True)


def compare_times(released: str) -> None:
    def start(folder: Path | str) -> subprocess.Popen:
        environment = os.environ | {"PYTHONPATH": str(folder), "OPENBLAS_NUM_THREADS": "1"}
        line, pipe = [sys.executable, "-P", __file__, "--serve"], subprocess.PIPE
        return subprocess.Popen(line, stdin=pipe, stdout=pipe, text=True, env=environment)

    def ask(side: Any, case: int) -> float:
        print(case, file=side.stdin, flush=True)
        return float(side.stdout.readline())

    print(f"| Windows × rows × features, k | `summary_size` | Seconds | Over {FIRST_RELEASE} |")
    print("|---|--:|--:|--:|")
    with start(ROOT) as today, start(released) as then:
        for case, (count, rows, width, clusters, summary_size) in enumerate(CASES):
            ours, theirs = np.min([(ask(today, case), ask(then, case)) for _ in range(ROUNDS)], 0)
            shape = f"{count} × {rows:,} × {width}, {clusters}"
            size = f"{summary_size:,}" if summary_size else ""
            print(f"| {shape} | {size} | {ours:.2f} | {ours / theirs:.2f}× |", flush=True)


def state_sizes(width: int, clusters: int, drift: float) -> list[int]:
    """The bytes of a key's history and monitor, after 100 windows and after 1,000."""
    # The first release runs this file too, and has none of these.
    from beam_robust.blocks.parcels import pack
    from beam_robust.clustering.blocks import Block, pack_rows
    from beam_robust.clustering.history import History
    from beam_robust.clustering.in_memory import place_blocks, sketch_blocks
    from beam_robust.clustering.monitoring import Watch
    from beam_robust.clustering.results import Pane

    names, rows = [f"x{i}" for i in range(width)], 500
    settings = ClusterWithOutliers(clusters, features=names, scale=True).settings
    history, watch, sizes = History(), Watch(settings, None), []
    for at, points in enumerate(windows(1000, rows, width, clusters, drift)):
        block = Block(None, (at * rows + np.arange(rows)) * 10**6, points, pack_rows([0] * rows))
        pane = Pane(at * rows * 10**6, (at + 1) * rows * 10**6, "on_time", 0)
        result = history.take(sketch_blocks(settings, [block], pane), settings)
        watch.take(place_blocks(result, settings))
        sizes.append(len(history.to_bytes()) + len(pack(watch.to_plain())))
    return [sizes[99], sizes[999], max(sizes)]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        if not sys.argv[1:]:
            archive = subprocess.check_output(["git", "archive", FIRST_RELEASE], cwd=ROOT)
            subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        compare_times(sys.argv[1] if sys.argv[1:] else folder)
    print("\n| Features, k | Blobs | 100 windows | 1,000 | At most |\n|---|---|--:|--:|--:|")
    for width, clusters, drift in [(3, 3, 0.0), (3, 3, 1.0), (10, 8, 1.0)]:
        sizes = " | ".join(f"{size / 1000:.1f} kB" for size in state_sizes(width, clusters, drift))
        print(f"| {width}, {clusters} | {'wander' if drift else 'stay'} | {sizes} |", flush=True)


if __name__ == "__main__":
    serve() if sys.argv[1:] == ["--serve"] else main()
