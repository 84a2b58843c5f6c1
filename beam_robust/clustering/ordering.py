"""Taking a key's windows in the order of their ends. Each key is a shard of its own."""

from collections.abc import Iterator
from typing import Any

import apache_beam as beam
from apache_beam.transforms.userstate import on_timer
from apache_beam.utils.timestamp import MIN_TIMESTAMP

from ..blocks.block import Block
from ..blocks.cells import bag, cell, watermark_timer
from ..blocks.parcels import PARCEL
from ..keyed.log import Log
from ..keyed.machine import Machine
from ..keyed.packing import item, seed
from ..keyed.stream import CHECKPOINT, EVEN, HEAD, ODD, OLDER, Driver
from ..upgrade import clustering as old
from . import pieces
from .results import Result
from .settings import NAMESPACE, Settings

AT_ONCE = MIN_TIMESTAMP.micros
_PIECES, _COUNTS, _TIMER = bag("pieces"), cell("counts"), watermark_timer("timer")


class WindowMachine(Machine):
    """A result waits until the watermark has passed its window, so that none can overtake it.

    Args:
        saving: Whether a later run goes on from this bounded input.
    """

    namespace, live_bytes, at_once = NAMESPACE, 10_000, AT_ONCE + 1
    options: Settings

    def __init__(self, settings: Settings, *, bounded: bool = False, saving: bool = False) -> None:
        super().__init__(settings)
        self._bounded, self._saving = bounded, saving

    def parcel(self, address: str, value: bytes) -> bytes:
        """Of a result, or of the JSON that an earlier run saved."""
        if value.startswith(b"{"):
            return seed(address, value, {})
        pane = Result.from_bytes(value).pane
        time = AT_ONCE if pane.timing == "early" or pane.end is None else pane.timestamp.micros
        return item(address, time, value)


def in_order(blocks: list[Block]) -> list[Result]:
    results = (Result.from_bytes(r) for block in blocks for r in block.rows if isinstance(r, bytes))
    return sorted(results, key=lambda result: result.pane.rank)


class InOrderFn(Driver):
    """Takes `(key id, result)` pairs on a stream. A large result comes in pieces."""

    # fmt: off
    def process(
        self, element: PARCEL, stamp: Any = beam.DoFn.TimestampParam,
        head: Any = HEAD, checkpoint: Any = CHECKPOINT, older: Any = OLDER, even: Any = EVEN,
        odd: Any = ODD, timer: Any = _TIMER, history: Any = old.HISTORY, due: Any = old.DUE,
        soon: Any = old.SOON, later: Any = old.LATER, last: Any = old.LAST,
        incomplete: Any = _PIECES, counts: Any = _COUNTS,
    ) -> Iterator[Any]:
        (name, value), log = element, Log(head, checkpoint, older, even, odd)
        stored = old.parcels(self._machine, name, history, due, soon, later, last)
        yield from self._upgrade(name, stored, log, timer)
        if (data := pieces.gather(value, incomplete, counts)) is not None:
            parcel = self._machine.parcel(name, data)
            yield from self._arrive(name, [parcel], stamp.micros, log, timer)

    @on_timer(_TIMER.timer_spec)
    def on_timer(
        self, name: Any = beam.DoFn.KeyParam, now: Any = beam.DoFn.TimestampParam,
        head: Any = HEAD, checkpoint: Any = CHECKPOINT, older: Any = OLDER, even: Any = EVEN,
        odd: Any = ODD, timer: Any = _TIMER, history: Any = old.HISTORY, due: Any = old.DUE,
        soon: Any = old.SOON, later: Any = old.LATER, last: Any = old.LAST,
    ) -> Iterator[Any]:
        log = Log(head, checkpoint, older, even, odd)
        stored = old.parcels(self._machine, name, history, due, soon, later, last)
        yield from self._upgrade(name, stored, log, timer)
        yield from self._fire(name, now.micros, log, timer)
    # fmt: on
