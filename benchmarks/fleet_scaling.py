"""What ten times the rows, keys or backlog cost: `python -m benchmarks.fleet_scaling`."""

import math
import time

from benchmarks.fleet import FEATURES, ROUNDS, Job, Load, best_seconds, on_batches, on_rows, warm_up
from tests.beam_robust.fleet.worker import FleetWorker

CASES: dict[str, tuple[Job, Load]] = {
    "Rows, over 100 keys": (on_rows, Load(50_000, 100)),
    "Rows in Arrow batches, over 100 keys": (on_batches, Load(500_000, 100)),
    "Keys, with 10 rows each": (on_rows, Load(10_000, 1_000)),
}
BACKLOG_ROWS = 50_000


def backlog_seconds(rows: int) -> float:
    """The DoFns are called directly: no local runner has a quick stream."""
    events = [
        (each.value[0], float(each.timestamp), each.value[1]) for each in Load(rows, 1).pairs()
    ]
    worker, start = FleetWorker(features=FEATURES), time.process_time()
    for first in range(0, rows, 10_000):
        worker.send(events[first : first + 10_000])
    worker.advance(math.inf)
    return time.process_time() - start


def show(name: str, rows: int, small: float, large: float) -> None:
    print(f"| {name} | {rows:,} rows | {small:.1f} | {large:.1f} | {large / small:.1f} |")


def main() -> None:
    warm_up(on_rows, on_batches)
    print("| Ten times the | From | Seconds | Then | Ratio |\n|---|---:|---:|---:|---:|")
    for name, (job, load) in CASES.items():
        keys = load.keys * 10 if name.startswith("Keys") else load.keys
        show(name, load.rows, *best_seconds([(job, load), (job, Load(load.rows * 10, keys))]))
    sizes = BACKLOG_ROWS, 10 * BACKLOG_ROWS
    seconds = (min(backlog_seconds(rows) for _ in range(ROUNDS)) for rows in sizes)
    show("One key's backlog on a stream", BACKLOG_ROWS, *seconds)


if __name__ == "__main__":
    main()
