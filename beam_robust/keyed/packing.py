"""From a bundle's items to one parcel for each shard, since a shuffle costs by the element."""

import zlib
from collections.abc import Iterator
from typing import Any

import apache_beam as beam
import numpy as np

from ..blocks.block import Block
from ..blocks.keys import Keys
from ..blocks.parcels import Kind, block_parcels, pack, seal
from ..blocks.row_blocks import RowBlock, RowBlockBuilder
from ..rows import key_id, plain_key
from .machine import EARLIEST, NEVER, Step

_BUFFERED_ROWS = 100_000

Addressed = tuple[tuple[str, bytes], int]  # An address and a parcel, and its earliest time.


def shard_of(name: str, shards: int) -> int:
    """Of a key's id. Stored state is found by this, so it must never change."""
    return zlib.crc32(name.encode()) % shards


def addressed(block: Block, shards: int) -> Iterator[Addressed]:
    keys = block.keys
    numbers = np.array([shard_of(key_id(key), shards) for key in keys.distinct], np.int32)
    for shard, part in block.grouped_by(Keys(range(shards), numbers[keys.codes])):
        yield from (((str(shard), parcel), time) for time, parcel in block_parcels(part))


def item(key: Any, time: int, value: Any) -> bytes:
    """A parcel of one."""
    return next(block_parcels(RowBlock(key, np.array([time]), [value])))[1]


def seed(key: Any, state: bytes, clocks: dict[str, int]) -> bytes:
    """A parcel that a key goes on from. Its time is the clock `reached`."""
    reached = np.array([clocks.get("reached", EARLIEST)], "<i8")
    return seal(Kind.SEED, key, 1, reached.tobytes(), pack((state, clocks)))


class PackFn(beam.DoFn):
    """`(key, item)` pairs to `(address, parcel)`. An item's time is its timestamp."""

    namespace = ""

    def __init__(self, shards: int) -> None:
        self._shards = shards

    def start_bundle(self) -> None:
        self._by_type: dict[type, RowBlockBuilder] = {}
        self._codes: dict[str, int] = {}
        self._keys: list[Any] = []
        self._count = 0

    # TimestampParam would build an object for every row.
    def process(self, element: Any, stamped: Any = beam.DoFn.WindowedValueParam) -> Any:
        return self._add(element[0], element[1], stamped.timestamp_micros)

    def _add(self, key: Any, item: Any, time: int) -> Any:
        code = self._codes.setdefault(key_id(key), len(self._keys))
        if code == len(self._keys):
            self._keys.append(plain_key(key))
        if (builder := self._by_type.get(type(item))) is None:
            builder = self._by_type[type(item)] = RowBlockBuilder([], item)
        builder.key.append(code)
        builder.times.append(time)
        builder.rows.append(builder.stored_form(item))
        self._count += 1
        return self.finish_bundle() if self._count >= _BUFFERED_ROWS else ()

    def finish_bundle(self) -> Iterator[Any]:
        builders, keys = list(self._by_type.values()), self._keys
        self.start_bundle()
        step = Step(min((min(each.times) for each in builders), default=NEVER))
        for each in builders:
            codes, times = np.array(each.key, np.int32), np.array(each.times)
            self._send(RowBlock(Keys(keys, codes), times, each.rows, example=each.example), step)
        return step.outputs(self.namespace)

    def _send(self, block: Block, step: Step) -> None:
        step.emit(None, addressed(block, self._shards))
