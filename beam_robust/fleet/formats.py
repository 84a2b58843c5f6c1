"""A key's clock and model as bytes.

Version 2 adds fields to the clock, and a model's tracker in place of the event times. `river_ext`
migrates the models of version 1, be they snapshots or pickles, and their trackers start afresh.
"""

import json
import pickle
import struct
from collections.abc import Callable
from typing import Any, NamedTuple

import cloudpickle

from river_ext import snapshots
from river_ext.monitor import Tracker
from river_ext.pooling import Deviation, SharedModel

from ..blocks.parcels import BLOCKS, VERSION, Kind, check_version, seal, unseal
from .abilities import is_ours
from .schedule import Clock

_CLOCKS = {1: struct.Struct("<B4q"), 2: struct.Struct("<B6qB")}
_NEVER = -(2**63)
_READERS: dict[int, Callable[[bytes], Any]] = {
    Kind.LINEAR_MODEL: snapshots.from_bytes,
    Kind.PICKLED_MODEL: pickle.loads,
    Kind.DEVIATION: Deviation.from_bytes,
    Kind.SHARED_MODEL: lambda data: SharedModel.from_dict(json.loads(data)),
}


class KeyedModel(NamedTuple):
    """A key, its model, and its incidents and records if it is monitored."""

    key: Any
    model: Any
    tracker: Tracker | None = None


def clock_to_bytes(clock: Clock) -> bytes:
    fields = (clock.learned_until, clock.rows_due, clock.snapshot_due, clock.backlog)
    added = (clock.monitor_due, clock.spent_until, clock.filling)
    stored = (_NEVER if field is None else field for field in (*fields, *added))
    return _CLOCKS[VERSION].pack(VERSION, *stored)


def clock_from_bytes(data: bytes) -> Clock:
    """The reverse of `clock_to_bytes`."""
    check_version(data)
    stored = _CLOCKS[data[0]].unpack(data)[1:]
    fields: list[Any] = [None if field == _NEVER else field for field in stored]
    return Clock(*fields)


def model_parcel(key: Any, model: Any, tracker: Tracker | None = None) -> bytes:
    """A model as bytes: our own versioned ones where it has them, else a pickle."""
    if is_ours(model):
        kind, data = Kind.LINEAR_MODEL, model.to_bytes()
    elif isinstance(model, Deviation):
        kind, data = Kind.DEVIATION, model.to_bytes()
    elif isinstance(model, SharedModel):
        kind, data = Kind.SHARED_MODEL, json.dumps(model.to_dict()).encode()
    else:
        kind, data = Kind.PICKLED_MODEL, cloudpickle.dumps(model)
    tracked = b"" if tracker is None else tracker.to_bytes()
    return seal(kind, key, len(tracked), tracked, data)


def open_parcel(parcel: bytes) -> Any:
    """The `Block` or the `KeyedModel` in a parcel."""
    kind, key, _, size, rest = opened = unseal(parcel)
    if kind in BLOCKS:
        return opened.block()
    tracker = Tracker.from_bytes(key, bytes(rest[:size])) if size else None
    return KeyedModel(key, _READERS[kind](bytes(rest[size:])), tracker)
