"""The old steps, back in the graph for one restore, where they only hand over what they hold.

Each is sent every key of the savepoint, stamped before all rows as a warm start is. So the
watermark stands still until the shards have everything.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import apache_beam as beam
from apache_beam.transforms.userstate import on_timer

from ..blocks.cells import cell, watermark_timer
from ..blocks.parcels import as_parcels, pack, unpack
from ..keyed.layout import Layout
from ..keyed.machine import NEVER
from ..keyed.packing import item, seed, shard_of
from ..rows import key_id
from . import fleet, savepoints

_LEDGER, _HALVES = cell("ledger"), cell("halves")
_FLEET_TIMER, _JOIN_TIMER = watermark_timer("timer"), watermark_timer("timer")
_PACKED = ["Pack/ParDo(PackRowsFn).None", "Pack/ParDo(PackBatchesFn).None"]


class _OldFn(beam.DoFn):
    def __init__(self, shards: int, wait: int) -> None:
        self._shards, self._wait = shards, wait

    def _addressed(self, name: str, parcels: Iterable[bytes]) -> Iterator[tuple[str, bytes]]:
        return ((str(shard_of(name, self._shards)), parcel) for parcel in parcels)


# The classes' names are part of the steps' labels, by which their timers are known.
class LearnParcelsFn(_OldFn):
    def process(
        self,
        element: Any,
        clock: Any = fleet.CLOCK,
        model: Any = fleet.MODEL,
        waiting: Any = fleet.WAITING,
        spare: Any = fleet.SPARE,
        timer: Any = _FLEET_TIMER,
    ) -> Iterator[Any]:
        yield from self._addressed(element[0], fleet.parcels(clock, model, waiting, spare))

    @on_timer(_FLEET_TIMER.timer_spec)
    def on_timer(self) -> None:
        """The key has gone by then."""


class JoinFn(_OldFn):
    def process(self, element: Any, stored: Any = _LEDGER, timer: Any = _JOIN_TIMER) -> Any:
        if data := stored.read():
            stored.clear()
            name, (pending, first, closed) = element[0], unpack(data)
            parcels = [item(name, time, tuple(event)) for time, *event in pending]
            if since := first or closed:
                due = min(since[0] + self._wait, NEVER - 1)
                parcels.append(seed(name, pack((first, closed)), {"due": due}))
            yield from self._addressed(key_id(name), parcels)

    @on_timer(_JOIN_TIMER.timer_spec)
    def on_timer(self) -> None:
        """The id has gone by then."""


class PairFn(_OldFn):
    def process(self, element: Any, stored: Any = _HALVES) -> Any:
        if data := stored.read():
            stored.clear()
            yield from self._addressed(key_id(element[0]), [seed(element[0], data, {})])


def seeds(
    pipeline: beam.Pipeline, step: str, layout: Layout, *, pooled: bool = False, wait: int = 0
) -> list[beam.PCollection]:
    """What an old step holds, if this job is an upgrade."""
    savepoints.keep_timer_ids(pipeline)
    if layout.bounded or not savepoints.is_upgrade(pipeline):
        return []
    cued = ["Pool/ParDo(LearnParcelsFn).cued"]
    kind, inputs = {
        "Learn": (LearnParcelsFn, [*(cued if pooled else _PACKED), "AddSnapshots.None"]),
        "Pool": (LearnParcelsFn, [*_PACKED, "AddSharedSnapshots.None"]),
        "Join": (JoinFn, ["Events.None"]),
        "Pair": (PairFn, ["Halves.None"]),
    }[step]
    scope = pipeline._current_transform().full_label
    names = [f"{len(scope) + 1 + name.rindex('.')}{scope}/{name}" for name in inputs]
    name = savepoints.operator_among(pipeline, names)
    pairs = [(key, b"") for key in savepoints.keys(pipeline)]
    keys = as_parcels(pipeline | f"Old{step}Keys" >> beam.Create(pairs, reshuffle=False))
    vars(keys)["_unique_name"] = lambda: name
    return [(keys | step >> beam.ParDo(kind(layout.shards, wait)).with_outputs(main="main")).main]
