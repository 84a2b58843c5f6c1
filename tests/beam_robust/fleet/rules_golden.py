"""Writes the golden state of rules and peers: `python -m tests.beam_robust.fleet.rules_golden`.

The file of a released format is never written again.
"""

import json
from unittest import mock

from beam_robust.blocks.parcels import VERSION
from beam_robust.keyed import log
from river_ext import Monitor, Peers, RobustLinearRegression, Rule
from tests.beam_robust.fleet.golden import FOLDER, stored
from tests.beam_robust.fleet.streams import START
from tests.beam_robust.fleet.worker import PeersWorker

RULES = [Rule(key="*", least_size=0.5), Rule(key="a", start=START + 60, end=START + 70)]
LIMIT, LATER = Rule(key="b", high=100), Rule(key="b", high=1000)
LEARNED = 50
# Three keys follow one saw. From second 48 to 57, one of them is past its limit.
EVENTS = [
    (
        key,
        START + at,
        {"y": gain * (at % 7) + at * gain % 3 + 500.0 * (key == "b" and 48 <= at < 58)},
    )
    for at in range(80)
    for key, gain in {"a": 2, "b": 5, "c": 7}.items()
]


def job():
    return PeersWorker(features=[], rules=RULES, peers=True, shards=1, max_delay=10)


def half_way():
    """It has taken one change of rules, and another waits with some rows."""
    fleet = job()
    with mock.patch.object(log, "TAIL_BYTES", 0):
        fleet.change({START + 5: [*RULES, LIMIT], START + 55: LATER})
        fleet.send(EVENTS[: 3 * 53])
        fleet.advance(START + LEARNED)
    return fleet


def loop(first, stop, peers, monitor):
    """What the monitor of b tells."""
    told = []
    for second in range(first, stop):
        readings = {key: row["y"] for key, _, row in EVENTS[3 * second : 3 * second + 3]}
        x = peers.observe(readings, START + second)["b"]
        told += monitor.observe_one(x, readings["b"], t=START + second)[1]
    return told


def unbroken():
    peers, monitor = Peers(), Monitor(RobustLinearRegression(), key="b", rules=[*RULES, LIMIT])
    loop(0, LEARNED, peers, monitor)
    return peers, monitor


if __name__ == "__main__":
    fleet, (peers, monitor) = half_way(), unbroken()
    golden = {"peers": peers.to_dict(), "monitor": monitor.to_dict()}
    golden |= {"groups": stored(fleet.groups), "keys": stored(fleet)}
    (FOLDER / f"rules_v{VERSION}.json").write_text(json.dumps(golden, indent=1) + "\n")
