"""Read the trackers that version 2 stored. Nothing else knows that layout.

Open incidents, the clocks, the rhythm and the charts' ranges carry over. The largest weights, gaps
and runs become precedents, dated by their block. Working hours are learned afresh.
"""

import json
import math
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from river_ext.filters.judging import WARM_UP, record
from river_ext.monitor import tuning
from river_ext.monitor.state import (
    BRIEF,
    EARLIER,
    LEVEL,
    STUCK_VALUE,
    VALUES,
    Record,
    blank,
)

_BLOCKS, _BLOCK_ROWS = 16, 256


def _all(kind: Any, names: str) -> dict[str, Any]:
    return dict.fromkeys(names.split(), kind)


_INCIDENT = record(
    **_all("i8", "number kind"),
    **_all("f8", "noticed start end alert_at actual expected peak"),
    **_all("i8", "worst rows flagged repeated"),
    **_all("f8", "weight missed"),
    counted="i8",
    **_all("f8", "floor ceiling offset error"),
    away="i8",
    **_all("?", "adopted open"),
)
_LARGEST = record(sizes=("f8", (8,)), blocks=("i4", (8,)), seen="i8")
_CHART = record(
    **_all("f8", "now low high waiting_low waiting_high latest_low latest_high mean variance"),
    **_all(("f8", (_BLOCKS,)), "lows highs"),
)
_STATE = record(
    sensitivity="f8",
    **_all("i8", "calm quiet count"),
    **_all("f8", "clock latest now"),
    **_all("i8", "block block_count"),
    block_time="f8",
    numbered="i8",
    old_incidents=(_INCIDENT, (2,)),
    old_weights=_LARGEST,
    alarmed="i8",
    excess="f8",
    told="i8",
    old_gaps=_LARGEST,
    interval="f8",
    old_runs=_LARGEST,
    held="i8",
    **_all("f8", "held_value held_since"),
    **_all("i8", "watched values"),
    old_charts=(_CHART, (5,)),
    old_first=("f8", (2, WARM_UP)),
    old_rhythm=("f8", (48,)),
    visits=("f4", (48,)),
    **_all("f8", "residual step floor ceiling sentinel level_low level_high"),
)


def from_bytes(body: bytes) -> bytes:
    """An inflated state and its blame, as the present version stores them."""
    blamed = sided(dict(json.loads(body[_STATE.itemsize :] or b"[]")))
    rest = json.dumps([[*blamed.items()], []]).encode()
    return upgrade(np.frombuffer(body, _STATE, 1)).tobytes() + rest


def sided(blamed: Mapping[int, Hashable]) -> dict[int, Hashable]:
    """An incident had one worst row, and now has one on either side."""
    return {sign * number: name for number, name in blamed.items() for sign in (-1, 1)}


def upgrade(saved: np.ndarray) -> np.ndarray:
    old, states = np.frombuffer(saved.tobytes(), _STATE, 1)[0], blank()
    state = states[0]
    _copy(old, state)
    state["alarm"] = old["alarmed"], old["now"], old["excess"], tuning.LASTING
    state["intervals"], state["changes"] = old["old_gaps"]["seen"], old["old_runs"]["seen"]
    state["moves"] = min((state["changes"] + 1) / max(old["count"], 1), 1)
    known = old["old_rhythm"] if old["values"] >= WARM_UP else old["old_first"][0]
    state["rhythm"][: len(known)] = known
    state["first_times"] = old["old_first"][1, : tuning.FEWEST_ROWS]
    pace = max(tuning.DAY, _BLOCK_ROWS * old["interval"])  # Of the blocks.
    if old["block"] > 0:  # A young key's are shorter.
        pace = min(pace, old["count"] * old["interval"] / old["block"])
    for name in ("weights", "gaps", "runs"):
        largest = old[f"old_{name}"]
        state[name]["size"] = largest["sizes"]
        state[name]["start"] = old["now"] - pace * (old["block"] - largest["blocks"] + 0.5)
    state["weights"] = state["weights"][: tuning.PRECEDENTS // 2].repeat(2)  # On either side.
    state["weights"]["size"][::2] *= -1
    for before, incident in zip(old["old_incidents"], state["incidents"], strict=True):
        _upgrade_incident(before, incident)
    brief = state["incidents"][BRIEF]
    if brief["number"] and brief["kind"] == STUCK_VALUE and old["watched"] >= VALUES:
        state["stuck"] = old["held"] > 1 and brief["counted"] == old["count"]
    if old["values"] >= WARM_UP:
        _upgrade_charts(old, state, pace)
    return states


def _copy(old: Record, new: Record) -> None:
    for name in set(old.dtype.names) & set(new.dtype.names):
        new[name] = old[name]


def _upgrade_incident(old: Record, new: Record) -> None:
    _copy(old, new)
    new["weight"] += old["rows"] - old["flagged"] + old["missed"]
    new["alarmed"] = not math.isnan(old["alert_at"])
    new["mark"] = 2 ** (math.frexp(max(new["weight"], 1))[1]) if new["alarmed"] else math.inf
    error = float(old["actual"]) - float(old["expected"])
    new["balance"] = error * old["rows"] if math.isfinite(error) else 0
    new["low"] = new["high"] = -1, math.nan, math.nan, EARLIER
    new["low" if error < 0 else "high"] = old["peak"], old["actual"], old["expected"], EARLIER
    if not old["floor"] < old["ceiling"]:
        new["floor"] = new["ceiling"] = 0


def _upgrade_charts(old: Record, state: Record, pace: float) -> None:
    """Each pair of blocks becomes one."""
    before, charts, pairs = old["old_charts"], state["charts"], _BLOCKS // 2
    newest_first = (old["block"] - np.arange(_BLOCKS)) % _BLOCKS
    for name in ("now", "mean", "variance"):
        charts[name] = before[name]
    for side, extreme, nothing in (("low", np.min, math.inf), ("high", np.max, -math.inf)):
        charts["blocks"][side], charts["provisional"][side] = nothing, nothing
        ranges = before[f"{side}s"][:, newest_first].reshape(-1, pairs, 2)
        charts["blocks"][side][:, :pairs] = extreme(ranges, axis=2)
        for lot in ("waiting", "latest"):
            charts[lot][side] = before[f"{lot}_{side}"]
            charts[lot][side][LEVEL] = nothing
    used = min(max(int(old["block"]), 0) // 2 + 1, pairs)
    rows = min(int(old["values"]) // used, 2 * _BLOCK_ROWS)
    state["block_rows"][:used], state["block_size"] = rows, max(rows, tuning.LOT)
    state["block_starts"] = old["now"] - 2 * pace * np.arange(1, tuning.BLOCKS + 1)
    state["bounds"] = old["floor"], old["ceiling"]
    state["steady"], state["remembered"] = old["values"], -1
