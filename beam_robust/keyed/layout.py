"""Putting a machine in a pipeline, under the driver that suits its input."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import apache_beam as beam

from ..blocks.parcels import as_parcels
from . import batch, stream
from .machine import NEVER, Machine


class Layout(NamedTuple):
    """How many shards the keys are spread over, and the bytes that a process may keep of them."""

    bounded: bool
    shards: int
    memory: int = stream.MEMORY

    def suited(self, *inputs: beam.PCollection) -> "Layout":
        bounded = all(each.is_bounded for each in inputs)
        return Layout(bounded, batch.SHARDS if bounded else self.shards, self.memory)

    def run(
        self,
        name: str,
        machine: Machine,
        parcels: Sequence[beam.PCollection],
        *tags: str,
        clock: Any = NEVER,
        seeds: Sequence[beam.PCollection] = (),
    ) -> Any:
        """The outputs by tag, and the untagged one as `main`.

        Args:
            name: How a runner matches the steps after an update. Never change one.
            clock: On bounded input, the time at which it stops, or a side input of that.
        """
        # Flink names an operator after its input, which must be the same with and without seeds.
        merged = as_parcels(
            [*map(as_parcels, (*parcels, *seeds))] | f"{name}Parcels" >> beam.Flatten()
        )
        if self.bounded:
            merged |= f"{name}Shards" >> batch.gathered()
            step = beam.ParDo(batch.WholeShardFn(machine, self.memory), clock)
        else:
            step = beam.ParDo(stream.ShardFn(machine, self.shards, self.memory, seeded=bool(seeds)))
        return merged | f"{name}Keys" >> step.with_outputs(*tags, main="main")
