"""A shard's keys. Each has a place, its clocks there, and a state that is live or packed."""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..blocks.block import Block
from ..blocks.keys import Keys
from ..rows import key_id
from .machine import EARLIEST, Machine

CHUNK_KEYS = 1024  # Machines ask for no more live states at once.
# `seen` and then `reached` rank a key's seeds. `used` is zero unless its state is live.
_OWN = {"seen": EARLIEST, "reached": EARLIEST, "size": 0, "used": 0}
_UNPACKED = 6  # times the packed size, on top of `Machine.live_bytes`


class Table:
    """`table[name]` is a clock's column. A free place has the clocks of a new key.

    Attributes:
        room: In bytes. Past it, the states that were used longest ago are packed.
        common: What the machine keeps for the whole shard.
    """

    def __init__(self, machine: Machine) -> None:
        self.machine, self.room, self.common = machine, math.inf, b""
        self.keys: list[Any] = []
        self._places: dict[str, int] = {}
        self._states: list[Any] = []  # None until it is asked for.
        self._free: list[int] = []
        self._blank = _OWN | machine.clocks
        self._clocks = {name: np.empty(0, np.int64) for name in self._blank}
        self._uses = 0

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, name: str) -> np.ndarray:
        return self._clocks[name]

    def find(self, keys: Keys) -> np.ndarray:
        """The place of each row's key. A new key gets one."""
        known = self._places.get
        places = [known(key_id(key)) for key in keys.distinct]
        if None in places:
            pairs = zip(keys.distinct, places, strict=True)
            places = [self._add(key) if place is None else place for key, place in pairs]
        return np.array(places, np.intp)[keys.codes]

    def chunks(self, places: np.ndarray | None = None) -> Iterator[np.ndarray]:
        """These places, or all that are taken, as many at a time as may be live."""
        places = np.fromiter(self._places.values(), np.intp) if places is None else places
        return (places[start : start + CHUNK_KEYS] for start in range(0, len(places), CHUNK_KEYS))

    def live(self, places: np.ndarray) -> list[Any]:
        """The states at distinct places, to read or change until the next call."""
        states = self._states
        if not self["used"][places].all():
            self.trim()
        for place in places[self["used"][places] == 0].tolist():
            key, data = self.keys[place], states[place]
            states[place] = self.machine.unpack(key, data) if data else self.machine.new(key)
        self._uses += 1
        self["used"][places] = self._uses
        return [states[place] for place in places.tolist()]

    def grouped(self, blocks: list[Block]) -> Iterator[tuple[int, Any, list[tuple[int, Any]]]]:
        """For blocks of Python values: each key's place, live state, and times and items."""
        items = defaultdict(list)
        for block in blocks:
            places = self.find(block.keys).tolist()
            for place, time, item in zip(places, block.times.tolist(), block.rows, strict=True):
                items[place].append((time, item))
        for chunk in self.chunks(np.fromiter(items, np.intp)):
            for place, state in zip(chunk.tolist(), self.live(chunk), strict=True):
                yield place, state, items[place]

    def offer(self, key: Any, state: bytes, clocks: dict[str, int]) -> None:
        """Start a key from a seed, unless it has come further."""
        places = self.find(Keys.of([key]))
        rank = [clocks.get(name, EARLIEST) for name in ("seen", "reached")]
        if rank >= [self[name][places[0]] for name in ("seen", "reached")]:
            self.reset(places)
            self._states[places[0]], self["size"][places] = state, len(state)
            for name, value in clocks.items():
                self[name][places] = value

    def reset(self, places: np.ndarray) -> None:
        """Make these keys new again."""
        for name, value in self._blank.items():
            self[name][places] = value
        for place in places.tolist():
            self._states[place] = None

    def drop(self, places: np.ndarray) -> None:
        self.reset(places)
        for place in places.tolist():
            del self._places[key_id(self.keys[place])]
            self._free.append(place)

    def weights(self) -> np.ndarray:
        """About how many bytes each place takes."""
        size, own = self["size"], 8 * len(self._blank) + 200
        return own + np.where(self["used"], self.machine.live_bytes + _UNPACKED * size, size)

    def trim(self) -> None:
        if self.room < math.inf and (excess := (weights := self.weights()).sum() - self.room) > 0:
            live = np.flatnonzero(self["used"])
            live = live[self["used"][live].argsort(kind="stable")]
            saved = (weights[live] - self["size"][live]).cumsum()
            self.pack(live[: saved.searchsorted(excess) + 1])

    def pack(self, places: np.ndarray) -> None:
        for place, state in zip(places.tolist(), self._packed(places), strict=True):
            self._states[place] = state
        self["used"][places] = 0

    def to_plain(self) -> tuple[Any, ...]:
        places = np.fromiter(self._places.values(), np.intp)
        keys, states = [self.keys[place] for place in places.tolist()], self._packed(places)
        stored = [name for name in self._blank if name != "used"]
        clocks = {name: self[name][places].astype("<i8").tobytes() for name in stored}
        return keys, states, clocks, self.common

    def restore(
        self, keys: list[Any], states: list[bytes], clocks: dict[str, bytes], common: bytes = b""
    ) -> None:
        """The reverse of `to_plain`, into an empty table."""
        self.keys, self._states, self.common = keys, states, common
        self._places = {key_id(key): place for place, key in enumerate(keys)}
        for name, value in self._blank.items():
            stored = np.frombuffer(clocks[name], "<i8") if name in clocks else value
            self._clocks[name] = np.full(len(keys), stored, np.int64)

    def _packed(self, places: np.ndarray) -> list[bytes]:
        states = [self._states[place] for place in places.tolist()]
        pairs = zip(states, self["used"][places].tolist(), strict=True)
        packed = [self.machine.pack(state) if used else state for state, used in pairs]
        self["size"][places] = [len(data or b"") for data in packed]
        return packed

    def _add(self, key: Any) -> int:
        if not self._free:
            count, more = len(self.keys), len(self.keys) // 2 + 1
            self._free = list(range(count + more - 1, count - 1, -1))
            self.keys += [None] * more
            self._states += [None] * more
            for name, value in self._blank.items():
                self._clocks[name] = np.append(self[name], np.full(more, value, np.int64))
        place = self._places[key_id(key)] = self._free.pop()
        self.keys[place] = key
        return place
