"""Write the golden monitor of the present version: `python -m tests.river_ext.monitor.golden`.

The file of a version that was released never changes.
"""

import base64
import json
import pickle
from pathlib import Path

from river_ext import Monitor, RobustLinearRegression
from river_ext.monitor.tracker import VERSION
from tests.river_ext.monitor.sensor import STEP, readings

FOLDER = Path(__file__).parents[2] / "golden"
SAVED_AT = 705


def rows():
    """A level shift is open when the monitor is saved, and so is an incident with a feature."""
    X, y = readings(explained=True, rows=1000)
    y[500:800] += 20
    X["load"][700:710] = -999
    return [
        ({"load": x}, target, 1.0, STEP * i)
        for i, (x, target) in enumerate(zip(X["load"], y, strict=True))
    ]


if __name__ == "__main__":
    monitor = Monitor(RobustLinearRegression(), key="pump", sensitivity=2)
    for row in rows()[:SAVED_AT]:
        monitor.observe_one(*row)
    golden = {
        "snapshot": monitor.to_dict(),
        "pickle": base64.b64encode(pickle.dumps(monitor, protocol=4)).decode(),
        "open": monitor.open_incidents,
    }
    (FOLDER / f"monitor_v{VERSION}.json").write_text(json.dumps(golden, indent=1) + "\n")
