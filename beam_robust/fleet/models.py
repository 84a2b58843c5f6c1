"""A key's model and monitor: as bytes in state, and as the snapshots that users keep."""

import copy
import functools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import river_ext
from river_ext.loading import class_named, is_native
from river_ext.monitor import Incident, Monitor, Tracker
from river_ext.monitor.monitor import entry, from_entry, limits_of
from river_ext.rules.limits import Limits

from ..blocks.block import is_dated
from ..blocks.parcels import pack, unpack
from ..keyed.machine import EARLIEST
from .foreign import Foreign
from .options import Options

# A model that is its own snapshot has the other entries in this attribute.
_ENTRIES = "fleet_entries"


@dataclass(slots=True)
class Keyed:
    """A key's model, its `Tracker` if it is monitored, and its `Limits` if it also has rules."""

    model: Any  # A `river_ext.protocol.Model`, or a group's.
    tracker: Any = None
    limits: Limits | None = None

    def open_incidents(self) -> list[Incident]:
        return self.tracker.open_incidents() + (self.limits.open_incidents() if self.limits else [])

    def close(self) -> list[Incident]:
        return self.tracker.close() + (self.limits.close() if self.limits else [])

    def to_bytes(self) -> bytes:
        model, tracker = self.model, self.tracker
        parts = type(model).__name__, model.to_bytes(), tracker and tracker.to_bytes()
        return pack((*parts, self.limits.to_plain()) if self.limits else parts)

    @classmethod
    def from_bytes(cls, key: Any, data: bytes) -> "Keyed":
        kind, model, tracker, *limits = unpack(data)
        kind = Foreign if kind == Foreign.__name__ else class_named(kind)
        tracker = tracker and Tracker.from_bytes(key, tracker)
        return cls(kind.from_bytes(model), tracker, *(Limits.from_plain(key, it) for it in limits))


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
        entries["monitor"] = entry(keyed.tracker, options.learn_until, keyed.limits)
    if is_dated(learned_until / 1e6):
        entries["learned_until"] = learned_until / 1e6
    snapshot = keyed.model.to_dict()
    if type(snapshot) is dict:
        return snapshot | entries
    vars(snapshot)[_ENTRIES] = entries
    return snapshot


def restore(key: Any, snapshot: Any) -> tuple[Keyed, int]:
    """The reverse of `snapshot_of`. A `Monitor` will do too."""
    model, tracker, limits, entries = snapshot, None, None, {}
    try:
        if isinstance(snapshot, Mapping):
            model, entries = river_ext.from_dict(snapshot), dict(snapshot)
        elif isinstance(snapshot, Monitor):
            model = copy.deepcopy(snapshot.model)
            tracker, limits = snapshot._tracker, snapshot._limits
        else:
            entries = getattr(model := copy.deepcopy(snapshot), "__dict__", {}).pop(_ENTRIES, {})
        if entries.get("monitor") is not None:
            tracker, limits = from_entry(entries["monitor"])[0], limits_of(entries["monitor"])
        learned = entries.get("learned_until")
        seconds = float((tracker.latest if tracker else -math.inf) if learned is None else learned)
    except (ValueError, TypeError, KeyError) as error:
        raise ValueError(f"the warm_start snapshot of {key!r} cannot be read: {error}") from error
    keyed = Keyed(adapted(model), tracker, limits)
    return keyed, round(seconds * 1e6) if is_dated(seconds) else EARLIEST
