"""A shard in memory: its keys, its waiting items, and when it next has something to do."""

from collections.abc import Iterator
from typing import Self

import numpy as np

from ..blocks.parcels import Kind, pack, unpack, unseal
from ..rows import key_id
from .machine import DRAINED, LIVE, NEVER, Machine, Step, last_of
from .table import Table
from .waiting import Waiting

# A runner commits a firing's outputs and writes at once, and Dataflow limits their size.
PIECE_BYTES = 16 << 20
# A firing costs much more than a row, so past this many old periods they are taken together.
BACKLOG_PERIODS = 128


class Shard:
    """The same parcels and steps always leave it the same."""

    def __init__(self, machine: Machine) -> None:
        self.table, self.waiting = Table(machine), Waiting()

    @property
    def is_empty(self) -> bool:
        return not (len(self.table) or self.waiting.count or self.table.common)

    @property
    def size(self) -> int:
        """About that of a checkpoint."""
        table = self.table
        return int(table["size"].sum()) + 100 * len(table) + len(table.common) + self.waiting.size

    @property
    def weight(self) -> int:
        return 4000 + int(self.table.weights().sum()) + self.waiting.size

    def add(self, parcel: bytes) -> None:
        if (opened := unseal(parcel)).kind == Kind.SEED:
            self.table.offer(opened.key, *unpack(opened.rest[8:]))
        else:
            self.waiting.add(opened)

    def take(self, until: int, step: Step) -> None:
        step.waiting = self.waiting.blocks
        if blocks := self.waiting.take(until):
            self.table.machine.take(self.table, blocks, step)

    def wake(self, step: Step) -> None:
        table, machine = self.table, self.table.machine
        dues, most = machine.dues(table), 4 * PIECE_BYTES // machine.live_bytes
        places = np.flatnonzero(dues < step.horizon)
        if len(places) > most and step.horizon < NEVER:  # Another process has other places.
            names = np.array([key_id(table.keys[place]) for place in places.tolist()])
            places = places[np.lexsort((names, dues[places]))[:most]]
        for chunk in table.chunks(places):
            machine.wake(table, chunk, step)

    def firings(self, clock: int) -> Iterator[int]:
        """When it is next due, and then a ladder of later times, each a few times as far.

        On Flink, a timer set by a timer waits for the next bundle. By that chain alone, a shard
        would advance one period a bundle, and fall ever further behind the watermark.
        """
        machine, waiting = self.table.machine, self.waiting
        dues = machine.dues(self.table)
        first, span = min(waiting.earliest, int(dues.min(initial=NEVER))), machine.period
        if first == NEVER:
            return
        old = min(waiting.latest, clock - LIVE)
        if machine.puts_off and old - waiting.earliest > BACKLOG_PERIODS * span:
            periods = np.unique(last_of(waiting.times(old), span))
            if len(periods) > BACKLOG_PERIODS:
                first = int(periods[(len(periods) - BACKLOG_PERIODS) // 2])
                span <<= ((first - waiting.earliest) // span // 2).bit_length()
        yield machine.firing(first)
        last = max(waiting.latest, int(dues[dues < DRAINED].max(initial=first)))
        while first + span <= last and waiting.count + len(self.table) > 1:
            # Round times are the same from step to step, so most are set already.
            yield machine.firing(min(last_of(first + span, span), last))
            span *= 4

    def to_bytes(self, rules: bytes) -> bytes:
        return pack((rules, self.table.to_plain(), list(self.waiting.parcels())))

    @classmethod
    def from_bytes(cls, machine: Machine, data: bytes) -> tuple[Self, bytes]:
        """The shard under the rules that it had, and those."""
        rules, table, parcels = unpack(data)
        shard = cls(machine.under(rules))
        shard.table.restore(*table)
        for parcel in parcels:
            shard.add(parcel)
        return shard, rules
