"""What a row costs when each bundle holds only one: `python -m benchmarks.fleet_bundles`.

The DoFns are called directly, with their state in memory. The one local runner that makes such
bundles spends ten times as long on each as the DoFns do, which would hide them.
"""

import time
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from benchmarks.fleet import FEATURES, Load, PickledRiverFn
from tests.beam_robust.fleet.worker import Cell, FleetWorker

LOAD, MANY = Load(rows=6_000, keys=10), Load(rows=100_000, keys=500)

Events = list[tuple[str, float, Any]]


def pickled_river(events: Events) -> int:
    dofn, cells = PickledRiverFn(), defaultdict[str, Any](Cell)
    for key, _, row in events:
        list(dofn.process((key, row), cells[key]))
    return sum(sum(cell.writes) for cell in cells.values())


def learn_per_key(**options: Any) -> Callable[[Events], int]:
    def run(events: Events) -> int:
        worker, watermark = FleetWorker(features=FEATURES, **options), 0.0
        for event in events:
            if event[1] > watermark:
                worker.advance(watermark := event[1])
                worker.out.clear()
            worker.send([event])
        return int(worker.written())

    return run


def main() -> None:
    contenders = {
        "A DoFn that pickles a river model for every row": (pickled_river, LOAD),
        "`LearnPerKey`, 10 keys": (learn_per_key(), LOAD),
        "`LearnPerKey`, 500 keys": (learn_per_key(), MANY),
        "10 keys, `max_delay=10`": (learn_per_key(max_delay=10), LOAD),
        '10 keys, `order="arrival"`': (learn_per_key(order="arrival"), LOAD),
    }
    print("| One row a bundle | µs a row | Bytes written a row |\n|---|---:|---:|")
    for name, (run, load) in contenders.items():
        events = [(each.value[0], float(each.timestamp), each.value[1]) for each in load.pairs()]
        run(events[:500])  # Only to warm up.
        start = time.process_time()
        written = run(events)
        micros = (time.process_time() - start) / len(events) * 1e6
        print(f"| {name} | {micros:,.0f} | {written / len(events):,.0f} |")


if __name__ == "__main__":
    main()
