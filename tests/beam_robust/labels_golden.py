"""Writes the golden state of the steps that labels and pooling add to a fleet.

    python -m tests.beam_robust.labels_golden

The file of a released format is never written again.
"""

import json

import numpy as np
from apache_beam.utils.timestamp import Timestamp

from beam_robust import LearnFromLabels, LearnPerKey
from beam_robust.blocks.keys import Keys
from beam_robust.blocks.parcels import VERSION
from beam_robust.blocks.row_blocks import RowBlock
from beam_robust.fleet import groups, pooling
from beam_robust.keyed.stream import ShardFn
from beam_robust.labels import joining, outcomes
from river_ext import RobustLinearRegression
from tests.beam_robust.fleet.golden import FOLDER, stored
from tests.beam_robust.fleet.streams import FEATURES, START, readings
from tests.beam_robust.fleet.worker import OneShard, Worker

LEARN = LearnFromLabels(RobustLinearRegression(), target="y", features=["a"], wait=100)
EVENTS = [(key, time + 0.5 * (key == "y"), row) for key, time, row in readings(count=46)]
LEARNED = 40


def steps():
    """The stateful steps of a pool and of labels, each with one shard."""
    options = {"pool": True, "max_delay": 10}
    pooled = LearnPerKey(RobustLinearRegression(), target="y", features=FEATURES, **options)
    machines = {
        "group": pooling.Pool(pooled._options, pooled._shared_template, 1),
        "ledger": joining.Join(LEARN._terms),
        "halves": outcomes.Pair(LEARN._terms),
    }
    workers = {name: Worker(ShardFn(machine, 1)) for name, machine in machines.items()}
    return workers | {"key": OneShard(**options)}


def advance(group, key, group_until, key_until):
    group.advance(group_until)
    cued = zip(group.out.pop(groups.CUED, ()), group.stamps.pop(groups.CUED, ()), strict=True)
    for element, stamp in cued:
        key.deliver(element, Timestamp(stamp))
    key.advance(key_until)


def send(worker, pair, second):
    worker.send_block(RowBlock(pair[0], np.array([second * 10**6]), [pair[1]]))


def main():
    found = steps()
    names, times, rows = zip(*EVENTS, strict=True)
    block = RowBlock.of(Keys.of(names), (np.array(times) * 1e6).astype(np.int64), list(rows))
    found["group"].send_block(block)
    advance(found["group"], found["key"], START + LEARNED, START + LEARNED - 10)

    row, event = joining.read_request(("u", {"id": 7, "a": 2.0}), LEARN._terms, Timestamp(START))
    send(found["ledger"], event, START)
    found["ledger"].advance(START + 2)
    half = outcomes._half("u", row.value[1], 1.5, None, "unlabelled", LEARN._terms)
    send(found["halves"], half, START)
    found["halves"].timers["0"].set(Timestamp(START))  # It needs none.

    golden = {name: stored(step) for name, step in found.items()}
    golden["addresses"] = [event[0], half[0]]
    (FOLDER / f"labels_state_v{VERSION}.json").write_text(json.dumps(golden, indent=1) + "\n")


if __name__ == "__main__":
    main()
