"""A key of a fleet or a pool, from the cells of formats 1 and 2."""

import pickle
import struct
from collections.abc import Callable, Iterator
from typing import Any

from river_ext.linear import RobustLinearModel
from river_ext.monitor import Tracker
from river_ext.pooling import Deviation, SharedModel

from ..blocks.cells import bag, cell
from ..blocks.parcels import block_parcels, check_version, unseal
from ..fleet import models
from ..fleet.packing import seed_of
from ..keyed.machine import DRAINED, EARLIEST, NEVER

CLOCK, MODEL, WAITING, SPARE = cell("clock"), cell("model"), bag("waiting"), bag("spare")

# The version, then the times of the last row shown, of waiting rows and of the next snapshot, and
# a count. Format 2 adds the monitor's time, how far waiting rows are spent, and the filling bag.
_CLOCKS = {1: struct.Struct("<B4q"), 2: struct.Struct("<B6qB")}
_READERS: dict[int, Callable[[bytes], Any]] = {
    3: RobustLinearModel.from_bytes,
    4: pickle.loads,
    5: Deviation.from_bytes,
    6: SharedModel.from_bytes,
}


def parcels(clock: Any, model: Any, *bags: Any) -> Iterator[bytes]:
    """A seed, and the rows that wait. It clears the cells."""
    if not (data := clock.read()):
        return
    check_version(data)
    _, shown, _, snapshot, _, *added = _CLOCKS[data[0]].unpack(data)
    if stored := model.read():
        kind, key, _, size, rest, _ = unseal(stored)
        found = _READERS[kind](bytes(rest[size:]))
        tracker = Tracker.from_bytes(key, bytes(rest[:size])) if size else None
        # A key that is only handed over has nothing new for a snapshot.
        due = NEVER if snapshot == EARLIEST else min(snapshot, DRAINED)
        clocks = {"seen": NEVER, "shown": shown, "learned": shown, "snapshot": due}
        if isinstance(found, SharedModel):
            key, clocks["learned"] = found.group, EARLIEST
            clocks["shown"] = max(shown, EARLIEST if found.latest is None else found.latest)
        yield seed_of(key, models.Keyed(models.adapted(found), tracker), clocks)
    spent = added[1] if added else EARLIEST
    for block in (unseal(parcel).block() for waiting in bags for parcel in waiting.read()):
        yield from (parcel for _, parcel in block_parcels(block.where(block.times > spent)))
    for each in (clock, model, *bags):
        each.clear()
