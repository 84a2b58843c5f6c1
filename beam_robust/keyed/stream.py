"""A machine on a stream. An arrival is only logged, and a timer has the shard take a step."""

import math
import struct
import time
import uuid
import zlib
from collections.abc import Iterable, Iterator
from typing import Any

import apache_beam as beam
import numpy as np
from apache_beam.metrics import Metrics
from apache_beam.transforms.userstate import on_timer
from apache_beam.utils.timestamp import MIN_TIMESTAMP, Timestamp

from ..blocks.cells import bag, cell, watermark_timer
from ..blocks.parcels import VERSION, Kind, unseal
from . import residents, shard
from .log import Log
from .machine import EARLIEST, NEVER, Machine, Step, wall_clock
from .residents import Resident

SHARDS, MEMORY = 32, 2_000_000_000
# A checkpoint is due when state is a few times the size that it would have, or slow to replay.
LOG_RATIO, LEAST_LOG_BYTES, REPLAY_SECONDS = 3.5, 16 << 10, 10.0

HEAD, CHECKPOINT = cell("head"), bag("checkpoint")
OLDER, EVEN, ODD = bag("older"), bag("even"), bag("odd")
_TIMER = watermark_timer("timer")
# The version, the kind, the time before which items were taken, the horizon and the clock.
_STEP = struct.Struct("<BB3q")


class Driver(beam.DoFn):
    """What the DoFns that drive a machine share. Each names its own cells.

    Args:
        shards: How many addresses the keys are spread over, or 0 if each has its own.
        memory: A cap on the bytes of all the shards in a process.
        seeded: Whether seeds come. Only the watermark can tell that they all have.
    """

    def __init__(
        self, machine: Machine, shards: int = 0, memory: int = MEMORY, *, seeded: bool = False
    ) -> None:
        self._machine, self._rules = machine, machine.rules()
        self._shards, self._memory, self._seeded = shards, memory, seeded
        self._name = uuid.uuid4().hex

    def display_data(self) -> dict[str, Any]:
        return self._machine.options.display_data()

    def _arrive(
        self, address: str, parcels: Iterable[bytes], stamp: int, log: Log, timer: Any
    ) -> Iterator[Any]:
        machine, head, step = self._machine, log.head, Step(stamp, wall_clock())
        if head.token and head.shards != self._shards:
            raise ValueError(
                f"this job's state has shards={head.shards}, not {self._shards}; to change that, "
                "drain the job, and give its models to a new one as warm_start"
            )
        head.shards, resident = self._shards, residents.RESIDENTS.take(self._name + address)
        for parcel in parcels:
            is_current = resident is not None and resident.token == head.token
            log.append(parcel)
            if resident is not None and is_current:
                resident.shard.add(parcel)
                resident.token, resident.logged = head.token, resident.logged + len(parcel)
            opened = unseal(parcel)
            times = np.array([stamp]) if opened.kind == Kind.SEED else opened.times
            earliest, latest = int(times.min()), int(times.max())
            if earliest < machine.at_once and (head.has_fired or not self._seeded):
                resident = self._step(address, resident, machine.at_once, step, log, timer)
                continue
            # An element may be stamped later than its rows, and no timer is set behind it.
            first = machine.firing(earliest if machine.firing(earliest) >= stamp else stamp)
            if first < head.due:
                head.due = _arm(timer, first)
            if machine.firing(latest) > head.due:
                _arm(timer, machine.firing(latest))
        return self._leave(address, resident, step, log)

    def _upgrade(self, address: str, parcels: Iterable[bytes], log: Log, timer: Any) -> Any:
        """Take what an earlier format's cells hold. They are read only if the shard has nothing."""
        parcels = [] if log.head.token else list(parcels)
        return self._arrive(address, parcels, MIN_TIMESTAMP.micros, log, timer) if parcels else ()

    def _fire(self, address: str, now: int, log: Log, timer: Any) -> Iterator[Any]:
        head, machine = log.head, self._machine
        if now < head.due:  # Another timer has done this one's work, or put it off.
            return iter(())
        # If this timer is ahead of its turn, that of `due` still holds the watermark.
        step = Step(head.due, wall_clock(), machine.horizon(now))
        head.has_fired, head.due = True, NEVER
        resident = residents.RESIDENTS.take(self._name + address)
        until = max(step.horizon, machine.at_once)
        resident = self._step(address, resident, until, step, log, timer, now)
        return self._leave(address, resident, step, log)

    def _step(
        self,
        address: str,
        resident: Resident | None,
        until: int,
        step: Step,
        log: Log,
        timer: Any,
        now: int = EARLIEST,
    ) -> Resident:
        resident, head = self._caught_up(resident, log, step), log.head
        waiting = resident.shard.waiting
        if until == step.horizon < NEVER:
            until = step.horizon = waiting.cut(until, shard.PIECE_BYTES)
        if 0 < waiting.earliest < until:
            delay = max(0, step.clock - waiting.earliest) // 1000
            Metrics.distribution(self._machine.namespace, "delay_ms").update(delay)
        self._run(resident, until, step)

        stagger = 1 + zlib.crc32(address.encode()) % 64 / 128
        most_bytes = stagger * max(LOG_RATIO * resident.shard.size, LEAST_LOG_BYTES)
        is_long = resident.logged > most_bytes or resident.seconds > stagger * REPLAY_SECONDS
        if resident.shard.is_empty:
            log.clear()
            head.token, head.number, head.filled = b"", 0, 0
            resident = Resident(resident.shard)
        elif is_long or resident.rules is None:
            log.restart(checkpoint := resident.shard.to_bytes(self._rules))
            resident.rules, resident.logged, resident.seconds = self._rules, len(checkpoint), 0.0
            step.counts["checkpoints"] += 1
        else:
            log.append(_STEP.pack(VERSION, Kind.STEP, until, step.horizon, step.clock))
        resident.token = head.token

        due, *ladder = [*resident.shard.firings(step.clock)] or [NEVER]
        if due != head.due and due < NEVER:
            # A timer that is firing may not be set again under its own tag.
            _arm(timer, due, f" {head.token.hex()}" if due <= now else "")
        head.due, armed = due, resident.armed
        resident.armed = {firing for firing in armed if firing > now}.union(ladder)
        for firing in resident.armed - armed - {due}:
            _arm(timer, firing)
        if self._shards:
            table = resident.shard.table
            for name, level in {"resident_keys": len(table), **self._machine.levels(table)}.items():
                Metrics.gauge(self._machine.namespace, f"{name}.{address}").set(level)
        return resident

    def _caught_up(self, resident: Resident | None, log: Log, step: Step) -> Resident:
        """The shard as the log has it. Replayed steps put nothing out."""
        room = residents.RESIDENTS.room(self._memory)
        if resident is None or resident.token != log.head.token:
            was_absent = resident is None
            is_behind, entries = log.entries_after(resident.token if resident else None)
            if resident is None or not is_behind:
                resident = Resident(shard.Shard(self._machine))
                if entries and entries[0].number == 0:
                    data = entries.pop(0).data
                    resident.shard, resident.rules = shard.Shard.from_bytes(self._machine, data)
                    resident.logged = len(data)
                    step.counts["replays"] += 1
            resident.shard.table.room, resident.armed = room, set()
            for data in filter(None, (entry.data for entry in entries)):
                if data[1] == Kind.STEP:
                    until, horizon, clock = _STEP.unpack(data)[2:]
                    self._run(resident, until, Step(EARLIEST, clock, horizon, replayed=True))
                else:
                    resident.shard.add(data)
                    resident.logged += len(data)
            if was_absent and resident.seconds:  # It may be dropped again, so spare it the replay.
                resident.seconds = math.inf
        table = resident.shard.table
        if resident.rules not in (None, self._rules):  # The job was updated.
            table.pack(np.flatnonzero(table["used"]))
            resident.rules = None
        table.machine, table.room = self._machine, room
        return resident

    def _run(self, resident: Resident, until: int, step: Step) -> None:
        start = time.thread_time()
        resident.shard.take(until, step)
        if step.horizon > EARLIEST:
            resident.shard.wake(step)
        resident.shard.table.trim()
        resident.logged += _STEP.size
        resident.seconds += time.thread_time() - start

    def _leave(
        self, address: str, resident: Resident | None, step: Step, log: Log
    ) -> Iterator[Any]:
        if log.head.token:
            log.save()
            if resident is not None:
                residents.RESIDENTS.put(self._name + address, resident, self._memory)
        return step.outputs(self._machine.namespace)


class ShardFn(Driver):
    """Takes `(address, parcel)` pairs."""

    # fmt: off
    def process(
        self, element: tuple[str, bytes], stamp: Any = beam.DoFn.TimestampParam,
        head: Any = HEAD, checkpoint: Any = CHECKPOINT, older: Any = OLDER, even: Any = EVEN,
        odd: Any = ODD, timer: Any = _TIMER,
    ) -> Iterator[Any]:
        log = Log(head, checkpoint, older, even, odd)
        yield from self._arrive(element[0], element[1:], stamp.micros, log, timer)

    @on_timer(_TIMER.timer_spec)
    def on_timer(
        self, address: Any = beam.DoFn.KeyParam, now: Any = beam.DoFn.TimestampParam,
        head: Any = HEAD, checkpoint: Any = CHECKPOINT, older: Any = OLDER, even: Any = EVEN,
        odd: Any = ODD, timer: Any = _TIMER,
    ) -> Iterator[Any]:
        yield from self._fire(address, now.micros, Log(head, checkpoint, older, even, odd), timer)
    # fmt: on


def _arm(timer: Any, firing: int, suffix: str = "") -> int:
    timer.set(Timestamp(micros=firing), dynamic_timer_tag=f"{firing}{suffix}")
    return firing
