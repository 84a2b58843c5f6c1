"""Writes the golden file of a new state format: `python -m tests.beam_robust.clustering.golden`.

The file of a released format is never written again.
"""

import dataclasses
from pathlib import Path

import numpy as np
from apache_beam.transforms.core import Windowing
from apache_beam.transforms.window import FixedWindows, IntervalWindow

from beam_robust import ClusterWithOutliers
from beam_robust.blocks.parcels import VERSION, pack
from beam_robust.clustering import overdue
from beam_robust.clustering.blocks import Block, pack_rows
from beam_robust.clustering.history import History
from beam_robust.clustering.in_memory import place_blocks, sketch_blocks
from beam_robust.clustering.monitoring import Watch, Watcher
from beam_robust.clustering.naming import Namer
from beam_robust.clustering.output import findings_of
from beam_robust.clustering.results import Pane, Result
from tests.beam_robust.clustering.blobs import BLOBS, FEATURES, readings
from tests.beam_robust.clustering.test_streaming import window_worker
from tests.beam_robust.fleet.golden import stored
from tests.beam_robust.fleet.worker import Bag, Timer

FOLDER = Path(__file__).parents[2] / "golden"
SETTINGS = ClusterWithOutliers(3, features=FEATURES).settings
WITH_LATENESS = dataclasses.replace(SETTINGS, takes_late_rows=True)
FAULTY = [(x, y + 500) for x, y in BLOBS]
WIDTH, SOUND, STORED = 60, 9, 11
OVERDUE = "spans", "copies", "receipts"


def sketched(window):
    """Windows are sound at first, and then all faulty."""
    seconds = range(window * WIDTH, (window + 1) * WIDTH)
    rows = readings(seconds, BLOBS if window < SOUND else FAULTY, seed=window)
    points = np.array([[row["x"], row["y"]] for row in rows])
    block = Block("a", np.array(seconds) * 10**6, points, pack_rows(rows))
    pane = Pane(seconds.start * 10**6, seconds.stop * 10**6, "on_time", 0)
    return sketch_blocks(SETTINGS, [block], pane)


def state_after(n_windows):
    """Both histories; the findings of the last window; and the next window, as it waits."""
    history, watch = History(), Watch(SETTINGS)
    for window in range(n_windows):
        result = place_blocks(history.take(sketched(window), SETTINGS), SETTINGS)
        watch.take(result)
    watched = pack(watch.to_plain())
    return history.to_bytes(), watched, findings_of(result), sketched(n_windows).to_bytes()


def misled_history(last):
    """Each window's first pane was faulty, and all but the last have had their sound one."""
    history = History()
    for window in range(last + 1):
        sound = sketched(window)
        for result in [sketched(SOUND)._replace(pane=sound.pane), sound][: 1 + (window < last)]:
            history.take(result, WITH_LATENESS)
    return history.to_bytes()


def run(namer, watcher, windows, watermark):
    """Send these windows through both steps."""
    for result in map(sketched, windows):
        namer.deliver(("a", result.to_bytes()), result.pane.timestamp)
    namer.advance(watermark)
    for _, data in namer.out.pop("predictions"):
        result = place_blocks(Result.from_bytes(data), SETTINGS)
        watcher.deliver(("a", findings_of(result)), result.pane.timestamp)
    watcher.advance(watermark)


def overdue_cells():
    """Of a window with a block that was grouped, and one that came too late."""
    step = overdue.Overdue(SETTINGS, Windowing(FixedWindows(WIDTH)))
    window, cells, timer = IntervalWindow(0, WIDTH), {name: Bag() for name in OVERDUE}, Timer()
    blocks = [
        Block("a", np.array([at * 10**6]), np.zeros((1, 2)), pack_rows(readings([at]))).to_bytes()
        for at in (3, 7)
    ]
    copies = [each for block in blocks for each in step._copy(("'a'", block), None, window)]
    for entry in (*copies, *step._receipts(("'a'", blocks[:1]), window)):
        overdue._CompareFn(SETTINGS).process(entry, **cells, timer=timer)
    return timer.due.micros, {name: bag.values for name, bag in cells.items()}


if __name__ == "__main__":
    steps = window_worker(Namer(SETTINGS)), window_worker(Watcher(SETTINGS))
    run(*steps, range(STORED + 1), STORED * WIDTH)
    path = FOLDER / f"clustering_state_{VERSION}.bin"
    path.write_bytes(pack([stored(step, "a") for step in steps]))
    (FOLDER / f"overdue_state_{VERSION}.bin").write_bytes(pack(overdue_cells()))
    (FOLDER / f"clustering_late_{VERSION}.bin").write_bytes(misled_history(3))
