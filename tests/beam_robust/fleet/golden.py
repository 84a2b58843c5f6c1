"""Writes the golden file of a new state format: `python -m tests.beam_robust.fleet.golden`.

The file of a released format is never written again.
"""

import base64
import json
from pathlib import Path
from unittest import mock

import apache_beam as beam
import numpy as np
from apache_beam.utils.timestamp import Timestamp

from beam_robust.blocks.arrow_blocks import ArrowBlock
from beam_robust.blocks.parcels import VERSION
from beam_robust.keyed import log
from river_ext import RobustLinearRegression
from tests.beam_robust.fleet.streams import START, batch_of, plain_loop, readings
from tests.beam_robust.fleet.worker import OneShard

FOLDER = Path(__file__).parents[2] / "golden"
OPTIONS = {"max_delay": 10, "expire_after": 1000}
LEARNED, SENT = 40, 46
MODEL = RobustLinearRegression(curves="auto", seasons="auto", lags=1)


def stored(worker, address="0"):
    cells = worker.state[address].items()
    values = {
        name: [base64.b64encode(each).decode() for each in cell.values] for name, cell in cells
    }
    return {"timer": worker.timers[address].due.micros, "cells": values}


def restore(worker, state, address="0"):
    for name, values in state["cells"].items():
        worker.state[address][name].values = list(map(base64.b64decode, values))
    worker.timers[address].set(Timestamp(micros=state["timer"]))


def state_of(kind, events):
    """A key that has learned some rows, while others wait. Each of its bags has something."""
    key = OneShard(MODEL, **OPTIONS)
    with mock.patch.object(log, "TAIL_BYTES", 0):
        for part, watermark in ((events[:35], 30), (events[35:42], LEARNED), (events[42:], 0)):
            if kind == "arrow":
                times = np.array([time * 10**6 for _, time, _ in part])
                key.send_block(ArrowBlock("x", times, batch_of(part)))
            else:
                row_type = {"dicts": dict, "beam_rows": beam.Row}[kind]
                key.send([(name, time, row_type(**row)) for name, time, row in part])
            key.advance(START + watermark)
    return stored(key)


def main():
    events = readings(["x"], count=SENT)
    golden = {
        "snapshot": plain_loop(events[:LEARNED], MODEL)[1]["x"].to_dict(),
        "waiting": events[LEARNED:],
        "states": {kind: state_of(kind, events) for kind in ("dicts", "beam_rows", "arrow")},
    }
    (FOLDER / f"fleet_state_v{VERSION}.json").write_text(json.dumps(golden, indent=1) + "\n")


if __name__ == "__main__":
    main()
