"""The bytes in shuffles and in state. A running job must be able to read them after an update.

Each value starts with a version byte. A parcel goes on with its kind, the lengths of its parts, and
the parts: a pickled label, such as the key, then any event times, and the payload.
"""

import pickle
import struct
from collections.abc import Iterator
from enum import IntEnum
from typing import Any, NamedTuple

import apache_beam as beam
import cloudpickle
import numpy as np

from .arrow_blocks import ArrowBlock
from .block import Block
from .keys import Keys
from .row_blocks import RowBlock

VERSION = 3
PARCEL_ROWS = 16_384
PARCEL_BYTES = 4 << 20

PARCEL = tuple[str, bytes]  # Where it goes, such as a key's id, and what it holds.

# The version, the kind, whether the label is more than a key, the label's bytes, and a count.
_HEADER = struct.Struct("<BB?xII")


class Kind(IntEnum):
    ROWS = 1
    ARROW = 2
    SEED = 7  # 3 to 6 were a key's model, until format 2.
    STEP = 8


_BLOCKS: dict[int, type[Block]] = {Kind.ROWS: RowBlock, Kind.ARROW: ArrowBlock}


class Opened(NamedTuple):
    """A parcel's parts. `size` is the number of its times."""

    kind: int
    key: Any
    notes: np.ndarray | None
    size: int
    rest: memoryview
    parcel: bytes

    @property
    def times(self) -> np.ndarray:
        return np.frombuffer(self.rest, "<i8", self.size)

    def block(self) -> Block:
        block = _BLOCKS[self.kind].decode(self.key, self.times, self.rest[8 * self.size :])
        block.notes = self.notes
        return block


def as_parcels(output: Any) -> beam.PCollection:
    """Type one output. A hint on the step would be held against tags and timestamps too."""
    output.element_type = beam.typehints.Tuple[str, bytes]
    return output


def block_parcels(block: Block, rows: int = PARCEL_ROWS) -> Iterator[tuple[int, bytes]]:
    """A block as parcels of bounded size, each with its earliest event time."""
    kind = Kind.ARROW if isinstance(block, ArrowBlock) else Kind.ROWS
    for chunk in block.chunks(rows):
        payload = chunk.encode_rows()
        if len(payload) > PARCEL_BYTES and len(chunk) > 1:
            yield from block_parcels(chunk, max(1, len(chunk) * PARCEL_BYTES // len(payload) // 2))
        else:
            times = chunk.times.astype("<i8", copy=False)
            parts = times.tobytes(), payload
            yield int(times.min()), seal(kind, chunk.key, len(times), *parts, notes=chunk.notes)


def seal(kind: Kind, key: Any, size: int, *parts: bytes, notes: np.ndarray | None = None) -> bytes:
    label = key
    # A label names no class of this package, so that a later release is free to move them.
    if isinstance(key, Keys):
        key = key.compact()
        label = key = key.distinct[0] if len(key.distinct) == 1 else key
    if isinstance(key, Keys):
        label = key.distinct, key.codes.astype("<i4").tobytes(), notes
    elif notes is not None:
        label = key, None, notes
    pickled = pickle.dumps(label, 5) if type(label) in (str, int) else cloudpickle.dumps(label)
    # Padding keeps the arrays that follow aligned, so that they are read in place.
    pickled += bytes(-(_HEADER.size + len(pickled)) % 8)
    header = _HEADER.pack(VERSION, kind, label is not key, len(pickled), size)
    return b"".join((header, pickled, *parts))


def unseal(parcel: bytes) -> Opened:
    check_version(parcel)
    _, kind, is_more, label_size, size = _HEADER.unpack_from(parcel)
    key, notes = pickle.loads(parcel[_HEADER.size : _HEADER.size + label_size]), None
    if is_more:
        key, codes, notes = key
        key = key if codes is None else Keys(key, np.frombuffer(codes, "<i4"))
    return Opened(kind, key, notes, size, memoryview(parcel)[_HEADER.size + label_size :], parcel)


def pack(value: Any) -> bytes:
    """A value of built-in types around the user's own, which names no class of this package."""
    return bytes([VERSION]) + cloudpickle.dumps(value, protocol=5)


def unpack(data: bytes | memoryview) -> Any:
    check_version(data)
    return pickle.loads(memoryview(data)[1:])


def check_version(data: bytes | memoryview) -> None:
    if not 1 <= data[0] <= VERSION:
        raise ValueError(
            f"this state has format {data[0]}, and this release of beam-robust reads only "
            f"formats 1 to {VERSION}; install the release that wrote it, or a later one"
        )
