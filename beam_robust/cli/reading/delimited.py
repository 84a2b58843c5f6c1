"""CSV and its relatives."""

import contextlib
import csv
import itertools
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.csv

from beam_robust.cli.reading.chunk import Broken, Chunk
from beam_robust.cli.reading.names import fold

_DELIMITERS = ",;\t|"
_MOST_TITLE_LINES = 200
_MOST_LINES_IN_A_ROW = 100


def read_delimited(blocks: Iterator[list[str]], wanted: Sequence[str]) -> Iterator[Chunk]:
    """Splits blocks of lines into cells, below the line that names the wanted columns."""
    first = next(blocks)
    position, delimiter, header = _find_header(first, wanted)
    start = position + 2
    lines = first[position + 1 :]
    for following in itertools.chain(blocks, [[]]):
        chunk, used = _split_regular(lines, start, header, delimiter), len(lines)
        if chunk is None:
            chunk, used = _split_irregular(lines, following, start, header, delimiter)
        yield chunk
        start += used
        lines = following[used - len(lines) :]


def _find_header(lines: list[str], wanted: Iterable[str]) -> tuple[int, str, list[str]]:
    """The line and the delimiter that give the most wanted names, and then the most cells."""
    names = {fold(name) for name in wanted}
    best, header = (-1, 0), (0, ",", [""])
    for position, line in enumerate(lines[:_MOST_TITLE_LINES]):
        for delimiter in _DELIMITERS:
            with contextlib.suppress(csv.Error):
                cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
                found = len(names.intersection(map(fold, cells)))
                if (rank := (found, len(cells))) > best:
                    best, header = rank, (position, delimiter, cells)
                if found == len(names):
                    return header
    return header


def _split_regular(lines: list[str], start: int, header: list[str], delimiter: str) -> Chunk | None:
    """The quick way, which gives up unless each line is one whole row."""
    text = "".join(lines)
    if '"' in text and (f'{delimiter} "' in text or lines[-1].count('"') % 2):
        return None
    names = [str(i) for i in range(len(header))]
    data = text.encode()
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
    return Chunk(cells.rename_columns(header), start + np.arange(len(lines)), (), delimiter)


def _split_irregular(
    lines: list[str], following: list[str], start: int, header: list[str], delimiter: str
) -> tuple[Chunk, int]:
    """Goes row by row, so that a bad line costs only itself. Also counts the lines it used."""
    named = max((i + 1 for i, name in enumerate(header) if name.strip()), default=0)
    end, lines = len(lines), lines + following[:_MOST_LINES_IN_A_ROW]
    rows, numbers, broken = [], [], []
    position = 0
    while position < end:
        try:
            cells, used = _next_row(lines, position, delimiter)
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
    columns = [pa.array([row[i] for row in rows], pa.string()) for i in range(len(header))]
    return Chunk(pa.table(columns, header), np.array(numbers, int), broken, delimiter), position


def _next_row(lines: list[str], position: int, delimiter: str) -> tuple[list[str], int]:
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
        return next(reader), reader.line_num
    except csv.Error as error:
        raise csv.Error("a quote is not closed, or a cell is over 128 kB") from error
