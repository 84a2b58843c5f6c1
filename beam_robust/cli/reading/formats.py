"""Telling a file's format by its content, and reading it in chunks."""

import io
import itertools
import re
from collections.abc import Generator, Iterator
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from beam_robust.cli.errors import UserError
from beam_robust.cli.reading.chunk import Chunk
from beam_robust.cli.reading.delimited import read_delimited
from beam_robust.cli.reading.documents import read_document
from beam_robust.cli.reading.files import is_workbook, open_file, peek
from beam_robust.cli.reading.jsonlines import read_json_lines
from beam_robust.cli.reading.nested import open_nested
from beam_robust.cli.reading.request import Request
from beam_robust.cli.reading.workbook import read_workbook

_PARQUET = b"PAR1"
_REMARKS = ("//", "``")  # They say nothing of the format.
_NOT_TABLES = {
    "InfluxDB's line protocol": r"(\w(\\ |\S)*+ [^\s,=]+=.+\n)+$",
    "a meter's NEM12 or NEM13 file": r"100,NEM1[23],",
}
_BLOCK_CHARACTERS = 8 << 20
# Large batches give each key fewer, fuller parcels to shuffle. A first look needs few rows.
_PIECE_CHUNK_BYTES = 128 << 20
_CHUNK_BYTES = 4 << 20
_PIECE_ROWS = 1 << 20


def pieces(path: str, in_order: bool = False) -> list[range | None]:
    """The parts that can be read in parallel: runs of Parquet row groups, or None for all.

    A file whose rows must be seen `in_order` is one part.
    """
    with open_file(path) as file:
        if peek(file) != _PARQUET:
            return [None]
        footer = pq.read_metadata(file)
    groups = range(footer.num_row_groups)
    if in_order:
        return [groups]
    step = max(1, _PIECE_ROWS * len(groups) // max(1, footer.num_rows))
    return [groups[first : first + step] for first in groups[::step]]


def read_chunks(path: str, request: Request, piece: range | None = None) -> Generator[Chunk]:
    """The rows of a file, or of one of its `pieces`. An empty file has no chunks."""
    with open_file(path) as file:
        if peek(file) == _PARQUET:
            chunks = _read_parquet(file, piece)
        elif is_workbook(file):
            chunks = read_workbook(file, path, request)
        else:
            chunks = _read_text(file, path, request)
        for chunk in chunks:
            yield chunk._replace(cells=open_nested(chunk.cells, request.wanted))


def _read_parquet(file: IO[bytes], piece: range | None) -> Iterator[Chunk]:
    footer = pq.read_metadata(file)
    groups = [footer.row_group(i) for i in range(footer.num_row_groups)]
    start = 1 + sum(group.num_rows for group in groups[: piece[0] if piece else 0])
    stored = sum(group.total_byte_size for group in groups) // max(1, footer.num_rows)
    row_bytes = max(stored, 8 * footer.num_columns, 1)
    rows = 1 + (_PIECE_CHUNK_BYTES if piece else _CHUNK_BYTES) // row_bytes
    # In nanoseconds, Spark's and Hive's times would wrap round outside the years 1677 to 2262.
    parquet = pq.ParquetFile(file, metadata=footer, coerce_int96_timestamp_unit="us")
    for batch in parquet.iter_batches(rows, row_groups=piece):
        yield Chunk(pa.table(batch), start + np.arange(len(batch)))
        start += len(batch)


def _read_text(file: IO[bytes], path: str, request: Request) -> Iterator[Chunk]:
    text = io.TextIOWrapper(file, request.encoding, errors="replace")
    blocks = iter(lambda: _lines(text), [])
    first = next(blocks, [])
    opening = [line.strip() for line in first[:20] if line.strip() and line[:2] not in _REMARKS]
    if not any(line.strip() for line in first):
        return
    if opening and "\0" in opening[0]:
        raise UserError(
            f"{path} is not Parquet, a workbook or {text.encoding.removesuffix('-sig')} text. "
            "If it is text in another encoding, name that, as in --encoding utf-16."
        )
    for name, pattern in _NOT_TABLES.items():
        if re.match(pattern, "".join(f"{line[:2000]}\n" for line in opening if line[0] != "#")):
            raise UserError(f"{path} is {name}, which is not a table. Export it as CSV.")
    blocks = itertools.chain([first], blocks)
    objects = sum(line.startswith("{") and line.endswith("}") for line in opening)
    if 2 * objects >= len(opening) > 1 and opening[0] not in ("[", "{"):
        yield from read_json_lines(blocks)
    elif re.match(r'(\[\s*)*\{\s*["}]|\[\s*[\[\]]', "".join(line[:20] for line in opening)):
        yield from read_document(blocks, path, request)
    else:
        yield from read_delimited(blocks, request)


def _lines(text: IO[str]) -> list[str]:
    """The next block. A logger that loses power leaves a run of zero bytes, which becomes one."""
    lines = text.readlines(_BLOCK_CHARACTERS)
    return [re.sub("\0+", "\0", line) if "\0" in line else line for line in lines]
