"""A shard's items that wait for the watermark."""

import heapq
import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..blocks.block import Block
from ..blocks.parcels import Opened, block_parcels
from .machine import EARLIEST, NEVER


class _Part(NamedTuple):
    earliest: int
    arrival: int
    times: np.ndarray
    size: int  # in bytes
    items: Opened | Block  # Once it is a block, it is sorted.

    def block(self) -> Block:
        return self.items if isinstance(self.items, Block) else self.items.block()


class Waiting:
    """A parcel is decoded only when some of it is ready, so a step costs what it takes."""

    def __init__(self) -> None:
        self._heap: list[_Part] = []
        self._arrivals = itertools.count()
        self.latest, self.count, self.size = EARLIEST, 0, 0

    @property
    def earliest(self) -> int:
        return self._heap[0].earliest if self._heap else NEVER

    def add(self, parcel: Opened) -> None:
        times = parcel.times
        self.latest = max(self.latest, int(times.max()))
        self._push(_Part(int(times.min()), next(self._arrivals), times, len(parcel.rest), parcel))

    def cut(self, until: int, most_bytes: int) -> int:
        """`until`, or an earlier time that has about this much before it. Ties stay together."""
        if self.size > most_bytes:
            times, piece = self.times(until), max(1, self.count * most_bytes // self.size)
            if len(times) > piece:
                return int(np.partition(times, piece - 1)[piece - 1]) + 1
        return until

    def take(self, until: int) -> list[Block]:
        """Remove the items before a time. Parcels keep the order in which they came."""
        taken = {}
        while self.earliest < until:
            part = heapq.heappop(self._heap)
            self.count, self.size = self.count - len(part.times), self.size - part.size
            block = part.block()
            if block.times.max() >= until:
                if block is not part.items:
                    block = block[block.times.argsort(kind="stable")]
                ready = int(block.times.searchsorted(until))
                block, rest = block[:ready], block[ready:]
                size = part.size * len(rest) // len(part.times)
                self._push(_Part(int(rest.times[0]), part.arrival, rest.times, size, rest))
            # A slice has all of its parcel's keys, and those with no row must get no place.
            is_whole = block is not part.items and len(block) == len(part.times)
            block.key = block.keys if is_whole else block.keys.compact()
            taken[part.arrival] = block
        self.latest = self.latest if self._heap else EARLIEST
        return [taken[arrival] for arrival in sorted(taken)]

    def times(self, until: int) -> np.ndarray:
        parts = [part.times for part in self._heap if part.earliest < until]
        times = np.concatenate([np.empty(0, np.int64), *parts])
        return times[times < until]

    def blocks(self, reaching: int) -> list[Block]:
        return [part.block() for part in self._heap] if self.latest >= reaching else []

    def parcels(self) -> Iterator[bytes]:
        for part in sorted(self._heap, key=lambda part: part.arrival):
            if isinstance(part.items, Block):
                yield from (parcel for _, parcel in block_parcels(part.items))
            else:
                yield part.items.parcel

    def _push(self, part: _Part) -> None:
        heapq.heappush(self._heap, part)
        self.count, self.size = self.count + len(part.times), self.size + part.size
