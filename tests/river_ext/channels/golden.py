"""Write the golden detector of the present version: `python -m tests.river_ext.channels.golden`.

The file of a version that was released never changes.
"""

import base64
import json
import pickle
from pathlib import Path

from river_ext import Monitor, RobustChannels
from river_ext.channels.state import VERSION
from tests.river_ext.channels.machines import messy

PATH = Path(__file__).parents[2] / "golden" / f"channels_v{VERSION}.json"
SAVED_AT, NEXT = 650, 20  # An incident of two channels is open.

if __name__ == "__main__":
    monitor, table = Monitor(RobustChannels(2000), key="pump"), messy()
    monitor.observe_many(table[:SAVED_AT])
    golden = {
        "snapshot": monitor.to_dict(),
        "bytes": base64.b64encode(monitor.model.to_bytes()).decode(),
        "pickle": base64.b64encode(pickle.dumps(monitor.model, protocol=4)).decode(),
        "open": monitor.open_incidents,
        "next": monitor.model.observe_many(table[SAVED_AT:][:NEXT]).prediction.tolist(),
    }
    PATH.write_text(json.dumps(golden, indent=1) + "\n")
