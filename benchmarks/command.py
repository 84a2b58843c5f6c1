"""`beam-robust learn`, Parquet to Parquet, beside a bare river loop over the same rows.

    python -m benchmarks.command [--rows 5000000] [--river-rows 500000]

The command is a process of its own, timed from start to exit. river is timed on the first rows of
the same file, already in memory as dicts, and writes nothing.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from river import linear_model, preprocessing

KEYS = 1_000
FEATURES = [f"x{i}" for i in range(10)]
SPIKES = 0.001
GROUP_ROWS = 250_000


class Cost(NamedTuple):
    """What a run took."""

    rows: int
    seconds: float
    cpu_seconds: float
    peak_bytes: int | None = None


def write_readings(path: Path, rows: int) -> None:
    """Every sensor reports once a minute, and has its own linear law and a few spikes."""
    random = np.random.default_rng(0)
    weights = random.normal(size=(KEYS, len(FEATURES)))
    names = pa.array([f"sensor-{key:04}" for key in range(KEYS)])
    schema = pa.schema(
        {"sensor": pa.string(), "time": pa.timestamp("s", "UTC")}
        | dict.fromkeys(["y", *FEATURES], pa.float64())
    )
    with pq.ParquetWriter(path, schema) as writer:
        for start in range(0, rows, GROUP_ROWS):
            minute, key = np.divmod(np.arange(start, min(rows, start + GROUP_ROWS)), KEYS)
            x = random.normal(size=(len(key), len(FEATURES)))
            y = (x * weights[key]).sum(axis=1) + random.normal(0, 0.1, len(key))
            y += 50 * (random.random(len(key)) < SPIKES)
            writer.write(pa.table([names.take(key), 1_700_000_000 + 60 * minute, y, *x.T], schema))


def run_command(path: Path, output: Path, *options: str) -> Cost:
    """One run of the command, which must account for every row."""
    command = [
        *(Path(sys.executable).with_name("beam-robust"), "learn", path, "--output", output),
        *("--key", "sensor", "--time", "time", "--target", "y", "--features", ",".join(FEATURES)),
        *("--format", "parquet", "--overwrite", *options),
    ]
    start = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    if status:
        raise SystemExit("The command failed.")
    rows = pq.read_metadata(path).num_rows
    counts = json.loads((output / "summary.json").read_text())["rows"]
    if counts["warming"] + counts["learned"] + counts["filtered"] != rows:
        raise SystemExit(f"Not all {rows} rows were predicted: {counts}")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Cost(rows, seconds, usage.ru_utime + usage.ru_stime, peak)


def run_river(path: Path, rows: int) -> Cost:
    """`StandardScaler | LinearRegression` for each key. Only the loop is timed."""
    models: dict[str, Any] = defaultdict(
        lambda: preprocessing.StandardScaler() | linear_model.LinearRegression()
    )
    done, seconds, cpu_seconds = 0, 0.0, 0.0
    for batch in pq.ParquetFile(path).iter_batches(50_000):
        keys, targets = batch["sensor"].to_pylist(), batch["y"].to_pylist()
        features = batch.select(FEATURES).to_pylist()
        start, cpu_start = time.perf_counter(), time.process_time()
        for key, x, y in zip(keys, features, targets, strict=True):
            model = models[key]
            model.predict_one(x)
            model.learn_one(x, y)
        seconds += time.perf_counter() - start
        cpu_seconds += time.process_time() - cpu_start
        done += len(batch)
        if done >= rows:
            break
    return Cost(done, seconds, cpu_seconds)


def table_row(name: str, cost: Cost, river: Cost) -> str:
    """A line of the table, with speeds as multiples of river's."""
    share = cost.rows / river.rows
    cells = [
        name,
        f"{cost.rows:,}",
        f"{cost.seconds:.1f}",
        f"{cost.rows / cost.seconds:,.0f}",
        f"{share * river.seconds / cost.seconds:.1f}×",
        f"{share * river.cpu_seconds / cost.cpu_seconds:.1f}×",
        f"{cost.peak_bytes / 1e9:.1f} GB" if cost.peak_bytes else "",
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    """Prints the table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--river-rows", type=int, default=500_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path, output = Path(folder, "readings.parquet"), Path(folder, "output")
        write_readings(path, 50 * KEYS)
        run_command(path, output)  # It may have to compile.
        write_readings(path, options.rows)
        default = run_command(path, output)
        linear = run_command(path, output, "--no-curves", "--no-seasons")
        river = run_river(path, options.river_rows)
    print("| | Rows | Seconds | Rows a second | Speed | Speed by CPU time | Peak memory |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    print(table_row("river loop", river, river))
    print(table_row("`beam-robust learn`", default, river))
    print(table_row("With `--no-curves --no-seasons`", linear, river))


if __name__ == "__main__":
    main()
