"""Taking a key's windows in order, to judge them by the past and to give lasting ids."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import apache_beam as beam
import numpy as np
from apache_beam.transforms.window import GlobalWindows, TimestampedValue

from ..blocks.block import Block
from ..blocks.parcels import PARCEL, as_parcels, pack, unpack
from ..keyed.layout import Layout
from ..keyed.machine import EARLIEST, NEVER, Step
from ..keyed.table import Table
from .history import History
from .ordering import InOrderFn, WindowMachine, in_order
from .results import Pane, Result
from .saved import SAVED, from_json, to_json
from .settings import Settings


# The labels below are how a runner matches steps after an update. Never change them.
def with_names(
    results: beam.PCollection,
    settings: Settings,
    *,
    streaming: bool,
    saved: beam.PCollection | None = None,
) -> tuple[beam.PCollection, beam.PCollection | None]:
    """Pass each result through its key's `History`.

    Gives `(key id, result)` in the global window, stamped at the window's end; and what to save.
    With `saved`, keys go on from an earlier run, and the latest window of all is unfinished.
    """
    results |= "Rewindow" >> beam.WindowInto(GlobalWindows())
    machine = Namer(settings, bounded=not streaming, saving=saved is not None)
    if streaming:
        return as_parcels(results | "NameInOrder" >> beam.ParDo(InOrderFn(machine))), None
    # Only centers and sketches go to the key's one worker. The rows stay where they are.
    heads = results | "DropRows" >> beam.MapTuple(_without_rows).with_output_types(PARCEL)
    clock: Any = NEVER
    seeds = []
    if saved is not None:
        ends = heads | "Ends" >> beam.MapTuple(_end) | "LastEnd" >> beam.CombineGlobally(latest)
        clock, seeds = beam.pvalue.AsSingleton(ends), [saved]
    named = Layout(True, 0).run("Name", machine, [heads], SAVED, clock=clock, seeds=seeds)
    add = beam.MapTuple(_add_names, beam.pvalue.AsMultiMap(as_parcels(named.main)))
    return as_parcels(results | "AddNames" >> add), named[SAVED]


@dataclass
class _Past:
    """A key's state.

    Attributes:
        reported: The end and the revision of the window that the run before left unfinished.
        kept: What to save, once this run has come to its own unfinished window.
    """

    history: History = field(default_factory=History)
    reported: tuple[int | None, int] = None, 0
    kept: bytes | None = None


class Namer(WindowMachine):
    """Gives `(key id, result)`, through the key's `History`.

    On bounded input it gives the window's slot for the key id, and its clock is the last end.
    """

    def new(self, key: Any) -> _Past:
        return _Past()

    def pack(self, state: _Past) -> bytes:
        return pack({"past": state.history.to_bytes(), "rest": (state.reported, state.kept)})

    def unpack(self, key: Any, data: bytes) -> _Past:
        if data.startswith(b"{"):
            saved = from_json(data)
            return _Past(History().restore(saved["history"]), saved["unfinished"])
        fields = unpack(data)
        return _Past(History(fields["past"]), *fields.get("rest", ()))

    def take(self, table: Table, blocks: list[Block], step: Step) -> None:
        name, (past,) = blocks[0].keys.distinct[0], table.live(table.find(blocks[0].keys[:1]))
        for result in in_order(blocks):
            pane, address = result.pane, _slot(name, result.pane) if self._bounded else name
            if pane.end == past.reported[0] is not None:
                pane = pane._replace(revision=past.reported[1] + 1)
            if unfinished := self._saving and pane.end == step.clock:
                past.kept = _saved(past.history, pane.end, pane.revision)
            result = past.history.take(
                result._replace(pane=pane, unfinished=unfinished), self.options
            )
            step.emit(None, [((address, result.to_bytes()), pane.timestamp.micros)], EARLIEST)

    def wake(self, table: Table, places: np.ndarray, step: Step) -> None:
        table["due"][places] = NEVER
        if self._saving:
            (past,) = table.live(places)
            pair = table.keys[places[0]], past.kept or _saved(past.history, None, 0)
            step.emit(SAVED, [(pair, step.now)])


def _saved(history: History, *unfinished: int | None) -> bytes:
    return to_json(history=history.to_plain(), unfinished=unfinished)


def latest(times: Iterable[int | None]) -> int | None:
    return max((time for time in times if time is not None), default=None)


def _end(_name: str, data: bytes) -> int | None:
    return Result.from_bytes(data).pane.end


def _without_rows(name: str, data: bytes) -> PARCEL:
    return name, Result.from_bytes(data)._replace(placed=(), blocks=()).to_bytes()


def _add_names(name: str, data: bytes, names: Any = None) -> Any:
    whole = Result.from_bytes(data)
    head = Result.from_bytes(next(iter(names[_slot(name, whole.pane)])))
    named = head._replace(placed=whole.placed, blocks=whole.blocks)
    return TimestampedValue((name, named.to_bytes()), named.pane.timestamp)


def _slot(name: str, pane: Pane) -> str:
    return f"{name} {pane.start} {pane.end} {pane.revision}"
