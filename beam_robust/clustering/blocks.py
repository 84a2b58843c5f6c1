"""Rows of one key and window, with their features as a matrix.

Blocks and results cross a shuffle and rest in a runner's state as a version byte, then a pickle of
built-in values, numpy arrays and the user's own keys and rows. It names no class of this package,
so that a later release can open it. Never read it from a file.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
from apache_beam.pvalue import TaggedOutput
from apache_beam.utils.timestamp import Timestamp

from ..blocks.arrow_blocks import batch_from_bytes, batch_to_bytes
from ..blocks.parcels import pack, unpack
from ..rows import EVENT_TIME, Invalid, invalid_batch

Rows: TypeAlias = list[Any] | pa.RecordBatch


class Block(NamedTuple):
    """Valid rows, with times in microseconds. Few `rows` come out again, so they stay packed."""

    key: Any
    times: np.ndarray
    points: np.ndarray
    rows: bytes

    def to_bytes(self) -> bytes:
        return pack((self.key, self.times.tobytes(), self.points.tobytes(), self.rows))

    @classmethod
    def from_bytes(cls, data: bytes | memoryview, n_features: int) -> "Block":
        key, times, points, rows = unpack(data)
        # numba would compile each kernel a second time for a read-only array.
        matrix = np.frombuffer(points).reshape(-1, n_features).copy()
        return cls(key, np.frombuffer(times, np.int64), matrix, rows)


def pack_rows(rows: Rows) -> bytes:
    return pack(rows if isinstance(rows, list) else batch_to_bytes(rows).to_pybytes())


def unpack_rows(data: bytes) -> Rows:
    rows = unpack(data)
    return rows if isinstance(rows, list) else batch_from_bytes(rows)


def select_rows(blocks: Sequence[Block], chosen: np.ndarray) -> Iterator[tuple[np.ndarray, Rows]]:
    """The rows that a mask over all the blocks chooses, with their positions in that mask.

    Batches of different schemas come out apart.
    """
    by_schema: dict[pa.Schema | None, list[tuple[np.ndarray, Rows]]] = defaultdict(list)
    bounds = np.cumsum([0, *(len(block.times) for block in blocks)])
    positions = np.flatnonzero(chosen)
    cuts = np.searchsorted(positions, bounds)
    for at in np.flatnonzero(np.diff(cuts)).tolist():
        wanted, rows = positions[cuts[at] : cuts[at + 1]], unpack_rows(blocks[at].rows)
        schema = None if isinstance(rows, list) else rows.schema
        by_schema[schema].append((wanted, take(rows, wanted - bounds[at])))
    for schema, parts in by_schema.items():
        places, pieces = zip(*parts, strict=True)
        joined = list(chain(*pieces)) if schema is None else pa.concat_batches(pieces)
        yield np.concatenate(places), joined


def set_aside(block: Block, reason: str) -> Iterator[TaggedOutput]:
    """All of a block's rows, tagged `invalid`."""
    rows = unpack_rows(block.rows) if len(block.times) else []
    if isinstance(rows, list):
        for micros, row in zip(block.times.tolist(), rows, strict=True):
            yield TaggedOutput("invalid", Invalid(block.key, Timestamp(micros=micros), reason, row))
    else:
        keys, times = pa.repeat(block.key, len(rows)), pa.array(block.times, EVENT_TIME)
        yield TaggedOutput("invalid", invalid_batch(rows, reason, keys=keys, times=times))


def take(rows: Rows, positions: np.ndarray) -> Rows:
    if isinstance(rows, list):
        return [rows[position] for position in positions.tolist()]
    return rows.take(positions)
