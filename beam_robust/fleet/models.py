"""A key's model and monitor: as bytes in state, and as the snapshots that users keep."""

import copy
import functools
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import river_ext
from river_ext.loading import class_named, is_native
from river_ext.monitor import Monitor, Tracker
from river_ext.monitor.monitor import entry, from_entry

from ..blocks.block import is_dated
from ..blocks.parcels import pack, unpack
from ..keyed.machine import EARLIEST
from .foreign import Foreign
from .options import Options

# A model that is its own snapshot has the other entries in this attribute.
_ENTRIES = "fleet_entries"


class Keyed(NamedTuple):
    """A key's model, and its incidents and records if it is monitored."""

    model: Any  # A `river_ext.protocol.Model`, or a pool's shared one.
    tracker: Tracker | None = None

    def to_bytes(self) -> bytes:
        model, tracker = self
        return pack((type(model).__name__, model.to_bytes(), tracker and tracker.to_bytes()))

    @classmethod
    def from_bytes(cls, key: Any, data: bytes) -> "Keyed":
        kind, model, tracker = unpack(data)
        kind = Foreign if kind == Foreign.__name__ else class_named(kind)
        return cls(kind.from_bytes(model), tracker and Tracker.from_bytes(key, tracker))


def adapted(model: Any) -> Any:
    return model if is_native(model) else Foreign(model)


def name_of(model: Any) -> str:
    return type(model.model if isinstance(model, Foreign) else model).__name__


@functools.lru_cache(maxsize=16)
def template_of(data: bytes) -> Any:
    """For copying and comparing, never to change."""
    return Keyed.from_bytes(None, data).model


def snapshot_of(keyed: Keyed, learned_until: int, options: Options) -> Any:
    entries: dict[str, Any] = {}
    if keyed.tracker is not None:
        entries["monitor"] = entry(keyed.tracker, options.learn_until)
    if is_dated(learned_until / 1e6):
        entries["learned_until"] = learned_until / 1e6
    snapshot = keyed.model.to_dict()
    if type(snapshot) is dict:
        return snapshot | entries
    vars(snapshot)[_ENTRIES] = entries
    return snapshot


def restore(key: Any, snapshot: Any) -> tuple[Keyed, int]:
    """The reverse of `snapshot_of`. A `Monitor` will do too."""
    model, tracker, entries = snapshot, None, {}
    try:
        if isinstance(snapshot, Mapping):
            model, entries = river_ext.from_dict(snapshot), dict(snapshot)
        elif isinstance(snapshot, Monitor):
            model, tracker = copy.deepcopy(snapshot.model), snapshot._tracker
        else:
            entries = getattr(model := copy.deepcopy(snapshot), "__dict__", {}).pop(_ENTRIES, {})
        if entries.get("monitor") is not None:
            tracker, _ = from_entry(entries["monitor"])
        learned = entries.get("learned_until")
        seconds = float((tracker.latest if tracker else -math.inf) if learned is None else learned)
    except (ValueError, TypeError, KeyError) as error:
        raise ValueError(f"the warm_start snapshot of {key!r} cannot be read: {error}") from error
    return Keyed(adapted(model), tracker), round(seconds * 1e6) if is_dated(seconds) else EARLIEST
