"""Telling a file's format by its content, and reading it in chunks."""

import io
import itertools
from collections.abc import Generator, Iterator
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from beam_robust.cli.errors import UserError
from beam_robust.cli.reading.chunk import Chunk
from beam_robust.cli.reading.delimited import read_delimited
from beam_robust.cli.reading.files import open_file, peek
from beam_robust.cli.reading.jsonlines import read_json_lines
from beam_robust.cli.reading.request import Request

_PARQUET = b"PAR1"
_BLOCK_CHARACTERS = 8 << 20
# Large batches give each key fewer, fuller parcels to shuffle. A first look needs few rows.
_PIECE_CHUNK_BYTES = 128 << 20
_CHUNK_BYTES = 4 << 20
_PIECE_ROWS = 1 << 20


def pieces(path: str) -> list[range | None]:
    """The parts that can be read in parallel: runs of Parquet row groups, or None for all."""
    with open_file(path) as file:
        if peek(file) != _PARQUET:
            return [None]
        footer = pq.read_metadata(file)
    groups = range(footer.num_row_groups)
    step = max(1, _PIECE_ROWS * len(groups) // max(1, footer.num_rows))
    return [groups[first : first + step] for first in groups[::step]]


def read_chunks(path: str, request: Request, piece: range | None = None) -> Generator[Chunk]:
    """The rows of a file, or of one of its `pieces`. An empty file has no chunks."""
    with open_file(path) as file:
        if peek(file) == _PARQUET:
            yield from _read_parquet(file, piece)
        else:
            yield from _read_text(file, path, request)


def _read_parquet(file: IO[bytes], piece: range | None) -> Iterator[Chunk]:
    footer = pq.read_metadata(file)
    groups = [footer.row_group(i) for i in range(footer.num_row_groups)]
    start = 1 + sum(group.num_rows for group in groups[: piece[0] if piece else 0])
    stored = sum(group.total_byte_size for group in groups) // max(1, footer.num_rows)
    row_bytes = max(stored, 8 * footer.num_columns, 1)
    rows = 1 + (_PIECE_CHUNK_BYTES if piece else _CHUNK_BYTES) // row_bytes
    parquet = pq.ParquetFile(file, metadata=footer)
    for batch in parquet.iter_batches(rows, row_groups=piece):
        yield Chunk(pa.table(batch), start + np.arange(len(batch)))
        start += len(batch)


def _read_text(file: IO[bytes], path: str, request: Request) -> Iterator[Chunk]:
    text = io.TextIOWrapper(file, request.encoding, errors="replace")
    blocks = iter(lambda: text.readlines(_BLOCK_CHARACTERS), [])
    first = next(blocks, [])
    opening = [line.strip() for line in first[:20] if line.strip()]
    if not first:
        return
    if opening and "\0" in opening[0]:
        raise UserError(
            f"{path} is neither Parquet nor {text.encoding.removesuffix('-sig')} text. If it is "
            "text in another encoding, name that, as in --encoding utf-16."
        )
    if opening and (opening[0] in ("[", "{") or opening[0].startswith("[{")):
        raise UserError(f"{path} is one JSON document. Save it as JSON Lines: one object a line.")
    blocks = itertools.chain([first], blocks)
    if 2 * sum(line.startswith("{") for line in opening) >= len(opening) > 0:
        yield from read_json_lines(blocks)
    else:
        yield from read_delimited(blocks, request.columns)
