"""CSV and its relatives."""

import csv
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.csv

from beam_robust.cli.reading import spaced
from beam_robust.cli.reading.chunk import Broken, Chunk, text_table
from beam_robust.cli.reading.header import OPENING_ROWS, Header, find_header
from beam_robust.cli.reading.request import Request

# The comma is last, as it may also be a decimal mark in every row.
_DELIMITERS = "\t;|,"
_MOST_LINES_IN_A_ROW = 100

# Gives the cells of the row that starts at a position, and the number of its lines.
_NextRow = Callable[[list[str], int], tuple[list[str], int]]
_Layout = tuple[str, Header]


def read_delimited(blocks: Iterator[list[str]], request: Request) -> Iterator[Chunk]:
    """Splits blocks of lines into cells, below the line that names the wanted columns."""
    first = next(blocks)
    delimiter, header = _find_layout(first[:OPENING_ROWS], request)
    next_row: _NextRow = functools.partial(_next_row, delimiter=delimiter, width=len(header.names))
    if delimiter in spaced.CELLS:
        next_row = spaced.Splitter(delimiter, first[:OPENING_ROWS], header).next_row
    start = header.start + 1
    lines = first[header.start :]
    for following in itertools.chain(blocks, [[]]):
        chunk, used = None, len(lines)
        if delimiter not in spaced.CELLS:
            chunk = _split_regular(lines, start, header.names, delimiter)
        if chunk is None:
            chunk, used = _split_irregular(lines, following, start, header.names, next_row)
        yield chunk._replace(delimiter=delimiter, notes=header.notes)
        start += used
        lines = following[used - len(lines) :]


def _find_layout(lines: list[str], request: Request) -> _Layout:
    """The delimiter, or else the use of spaces, that gives the best header."""

    def best(delimiters: Iterable[str], split: Callable[[str, str], list[str]]) -> _Layout:
        found = {d: find_header([split(line, d) for line in lines], request) for d in delimiters}
        return max(found.items(), key=lambda layout: layout[1].rank)

    delimited = best(_DELIMITERS, _cells)
    if delimited[1].is_complete and delimited[1].fit > 0.5:
        return delimited
    # Text and times hold spaces too, so a delimiter that most rows bear out comes first.
    by_spaces = best(spaced.CELLS, spaced.opening_cells)
    return max(delimited, by_spaces, key=lambda layout: (layout[1].found, layout[1].fit > 0.5))


def _cells(line: str, delimiter: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    except csv.Error:
        return []


def _split_regular(lines: list[str], start: int, header: list[str], delimiter: str) -> Chunk | None:
    """The quick way, which gives up unless each line is one whole row."""
    text = "".join(lines)
    if '"' in text and (f'{delimiter} "' in text or lines[-1].count('"') % 2):
        return None
    names = [str(i) for i in range(len(header))]
    # Arrow's threads abort the process if they let go of Python's memory as it exits.
    data = pa.array([text]).buffers()[-1]
    try:
        cells = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(
                column_names=names, use_threads=False, block_size=len(data) + 1
            ),
            pyarrow.csv.ParseOptions(delimiter=delimiter, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid:
        return None
    if len(cells) != len(lines):
        return None
    return Chunk(cells.rename_columns(header), start + np.arange(len(lines)))


def _split_irregular(
    lines: list[str], following: list[str], start: int, header: list[str], next_row: _NextRow
) -> tuple[Chunk, int]:
    """Goes row by row, so that a bad line costs only itself. Also counts the lines it used.

    DuckDB's `store_rejects` would lose all the rows that follow a stray quote.
    """
    named = max((i + 1 for i, name in enumerate(header) if name.strip()), default=0)
    end, lines = len(lines), lines + following[:_MOST_LINES_IN_A_ROW]
    rows, numbers, broken = [], [], []
    position = 0
    while position < end:
        try:
            cells, used = next_row(lines, position)
            if not "".join(cells).strip():
                pass
            elif len(cells) < named or "".join(cells[len(header) :]).strip():
                raise csv.Error(f"it has {len(cells)} cells and the header has {named}")
            else:
                rows.append(cells + [""] * (len(header) - len(cells)))
                numbers.append(start + position)
        except csv.Error as error:
            reason = f"the line is malformed: {error}"
            broken.append(Broken(start + position, reason, lines[position].rstrip("\n")))
            used = 1
        position += used
    return Chunk(text_table(rows, header), np.array(numbers, int), broken), position


def _next_row(lines: list[str], position: int, delimiter: str, width: int) -> tuple[list[str], int]:
    line = lines[position]
    if '"' not in line:
        return line.rstrip("\n").split(delimiter), 1
    # A row that spans lines must be strictly quoted, or a stray quote would swallow good rows.
    spans = line.count('"') % 2 == 1
    reader = csv.reader(
        lines[position : position + (_MOST_LINES_IN_A_ROW if spans else 1)],
        delimiter=delimiter,
        skipinitialspace=True,
        strict=spans,
    )
    try:
        cells = next(reader)
    except csv.Error as error:
        raise csv.Error("a quote is not closed, or a cell is over 128 kB") from error
    # So would two stray quotes, but then their lines and those between are rows in themselves.
    below = lines[position + 1 : position + reader.line_num]
    rows = sum(width in (len(_cells(each, delimiter)), each.count(delimiter) + 1) for each in below)
    if line.count(delimiter) + 1 >= width and 2 * rows > sum(1 for each in below if each.strip()):
        raise csv.Error("a quote is not closed")
    return cells, reader.line_num
