"""The bytes that cross a shuffle and rest in a runner's state.

A version byte, then a pickle of built-in values, numpy arrays and the user's own keys and rows.
It names no class of this package, so that a later release can open it. Never read it from a file.

Format 2 has more fields at the end of a result, its waiting blocks after the pickle,
and a key's past in its history.
"""

from typing import Any, TypeAlias

import pyarrow as pa

from ..blocks.arrow_blocks import batch_from_bytes, batch_to_bytes
from ..blocks.parcels import pack, unpack

Rows: TypeAlias = list[Any] | pa.RecordBatch


def pack_rows(rows: Rows) -> bytes:
    return pack(rows if isinstance(rows, list) else batch_to_bytes(rows).to_pybytes())


def unpack_rows(data: bytes) -> Rows:
    rows = unpack(data)
    return rows if isinstance(rows, list) else batch_from_bytes(rows)
