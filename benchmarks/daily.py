"""What a daily run costs on day 365, beside day 10.

    python -m benchmarks.daily [--days 365] [--keys 20]

The folder is made by one run for most of the days, and a run for each of the last two. It then gets
a copy of a daily run's files and manifest entries for each earlier day, so it has as many as a
daily job would have left. The two days take turns, each as a process on a copy of its folder.
"""

import argparse
import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

JOBS = {
    "learn": "learn --target y --features x",
    "cluster": "cluster --features x,y --window 1d --clusters 2",
}
EARLY, TURNS = 10, 2


def run(job: str, first: int, last: int, keys: int, folder: str) -> tuple[float, float]:
    """Processor seconds and peak megabytes, for a row every ten minutes with a few spikes."""
    random = np.random.default_rng(first)
    step, key = np.divmod(np.arange(144 * keys * first, 144 * keys * (last + 1)), keys)
    x = random.uniform(5, 15, len(key))
    y = 40 * x + random.normal(0, 3, len(key)) + 5000 * (random.random(len(key)) < 0.001)
    time = pa.array(1_672_531_200 + 600 * step, pa.timestamp("s", "UTC"))
    pq.write_table(pa.table({"key": key, "time": time, "x": x, "y": y}), "day.parquet")
    line = f"{JOBS[job]} day.parquet --key key --time time --output {folder}"
    line += f" --resume {folder}" * (first > 1)
    program = str(Path(sys.executable).with_name("beam-robust"))
    process = subprocess.Popen([program, *line.split()], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit("The command failed.")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e3


def make_folder(job: str, day: int, keys: int) -> None:
    """As it is on the morning of that day."""
    folder = Path(f"before{day}")
    for first, last in ((1, day - 3), (day - 2, day - 2), (day - 1, day - 1)):
        run(job, first, last, keys, folder.name)
    manifest = json.loads((folder / "manifest.json").read_text())
    for entries in (manifest["runs"], manifest["ledger"]["seen"]):
        daily = entries[-2]
        for back in range(1, day - 3):
            copy = daily | {"files": [name.replace(".", f"-{back}.") for name in daily["files"]]}
            if "spans" in daily:
                copy["spans"] = (np.array(daily["spans"]) - 1440 * back).tolist()
            for source, target in zip(daily["files"], copy["files"], strict=True):
                shutil.copy(folder / source, folder / target)
            entries.insert(0, copy)
    (folder / "manifest.json").write_text(json.dumps(manifest))


def cost(job: str, day: int, keys: int) -> tuple[float, float]:
    """That of the day's run."""
    shutil.rmtree("copy", ignore_errors=True)
    shutil.copytree(f"before{day}", "copy")
    return run(job, day, day, keys, "copy")


def main() -> None:
    """Prints the table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=365)
    parser.add_argument("--keys", type=int, default=20)
    options = parser.parse_args()
    days = EARLY, options.days
    print(f"| | Day {EARLY} | Day {options.days} | Time | Memory |\n|---|--:|--:|--:|--:|")
    for job in JOBS:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            for day in days:
                make_folder(job, day, options.keys)
            costs = [[cost(job, day, options.keys) for day in days] for _ in range(TURNS)]
        early, late = np.min(costs, axis=0)
        cells = [f"{seconds:.1f} s, {peak:.0f} MB" for seconds, peak in (early, late)]
        cells += [f"{ratio:.2f}×" for ratio in late / early]
        print(f"| `{job}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
