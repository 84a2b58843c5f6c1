"""The shards that this process has in memory. State stays the only source of truth."""

import threading
import time
from collections import OrderedDict
from dataclasses import dataclass, field

from .shard import Shard

_LIVE_SHARE = 0.75  # Of the cap: from here keys are packed, so that shards need seldom be dropped.
_IDLE_SECONDS = 600


@dataclass
class Resident:
    """A shard as it was after the log's entry with this token.

    Attributes:
        rules: Those of the checkpoint, if there is one.
        logged: The bytes of the checkpoint and of the entries since,
        seconds: and how long the steps among those took.
        armed: Firings that are known to have a timer.
    """

    shard: Shard
    token: bytes = b""
    rules: bytes | None = None
    logged: int = 0
    seconds: float = 0.0
    armed: set[int] = field(default_factory=set)


class Residents:
    """A shard is taken out while it changes, so a call that fails half-way leaves no trace."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._shards: OrderedDict[str, tuple[Resident, int, float]] = OrderedDict()
        self.weight = 0

    def take(self, name: str) -> Resident | None:
        with self._lock:
            resident, weight, _ = self._shards.pop(name, (None, 0, 0))
            self.weight -= weight
        return resident

    def room(self, cap: int) -> float:
        """For a shard that was taken out."""
        return _LIVE_SHARE * cap - self.weight

    def put(self, name: str, resident: Resident, cap: int) -> None:
        """Others make room: the least recently used, and in good time those that have moved."""
        weight, now = resident.shard.weight, time.monotonic()
        with self._lock:
            self.weight += weight - self._shards.pop(name, (None, 0, 0))[1]
            self._shards[name] = resident, weight, now
            while self.weight > cap / 2:
                oldest, (_, weight, used) = next(iter(self._shards.items()))
                if self.weight <= cap and now - used < _IDLE_SECONDS:
                    break
                del self._shards[oldest]
                self.weight -= weight


RESIDENTS = Residents()
