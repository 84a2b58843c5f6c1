"""A machine on bounded input: a shard comes whole, so nothing waits and nothing is stored."""

from collections.abc import Iterable, Iterator
from typing import Any

import apache_beam as beam
from apache_beam.transforms.window import GlobalWindows, TimestampCombiner

from .machine import NEVER, Machine, Step
from .shard import Shard
from .stream import MEMORY

SHARDS = 1024


class WholeShardFn(beam.DoFn):
    """Takes `(address, parcels)`, and the time at which the clock stops."""

    def __init__(self, machine: Machine, memory: int = MEMORY) -> None:
        self._machine, self._memory = machine, memory

    def display_data(self) -> dict[str, Any]:
        return self._machine.options.display_data()

    def process(
        self, element: Any, clock: Any, stamp: Any = beam.DoFn.TimestampParam
    ) -> Iterator[Any]:
        (address, values), machine = element, self._machine
        shard, step = Shard(machine), Step(stamp.micros, clock, NEVER)
        shard.table.room = self._memory
        for value in values:
            shard.add(machine.parcel(address, value))
        shard.take(NEVER, step)
        yield from step.outputs(machine.namespace)
        for places in shard.table.chunks():
            machine.finish(shard.table, places, step)
            yield from step.outputs(machine.namespace)


@beam.ptransform_fn
def gathered(parcels: Any) -> Any:
    """All of an address at once. The watermark is held at its first row, as a timer cannot do."""
    earliest = TimestampCombiner.OUTPUT_AT_EARLIEST
    return (
        parcels
        | "HoldWatermark" >> beam.WindowInto(GlobalWindows(), timestamp_combiner=earliest)
        | "Gather" >> beam.GroupByKey()
        | "ResetWindowing"
        >> beam.WindowInto(GlobalWindows()).with_output_types(tuple[str, Iterable[bytes]])
    )
