"""Excel and OpenDocument workbooks."""

import datetime
import functools
import itertools
from collections.abc import Iterator
from typing import IO, Any

import numpy as np
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum

from beam_robust.cli.errors import UserError
from beam_robust.cli.reading.chunk import Chunk, text_table
from beam_robust.cli.reading.header import OPENING_ROWS, find_header
from beam_robust.cli.reading.names import fold
from beam_robust.cli.reading.request import Request

_CHUNK_CELLS = 1 << 20


def read_workbook(file: IO[bytes], path: str, request: Request) -> Iterator[Chunk]:
    """The rows of the sheet that was asked for, or else of the first with the wanted columns."""
    try:
        book = CalamineWorkbook.from_filelike(file)
        sheet_named = functools.partial(book.get_sheet_by_name, load_merged_cells=False)
        headers = {
            name: find_header(list(itertools.islice(_rows(sheet), OPENING_ROWS)), request)
            for name in _sheet_names(book, path, request.sheet)
            if (sheet := sheet_named(name)).height
        }
    except CalamineError as error:
        raise UserError(f"Cannot read {path} as a spreadsheet: {error}") from error
    if not headers:
        return
    name, header = max(headers.items(), key=lambda item: item[1].found)
    notes = list(header.notes)
    if others := [repr(other) for other in headers if other != name]:
        notes.append(f"the sheet {name!r} is read, and not {', '.join(others)}; see --sheet")
    rows = itertools.islice(_rows(sheet_named(name)), header.start, None)
    start, width = header.start + 1, len(header.names)
    while block := list(itertools.islice(rows, 1 + _CHUNK_CELLS // width)):
        cells = text_table([row + [""] * (width - len(row)) for row in block], header.names)
        yield Chunk(cells, start + np.arange(len(block)), notes=notes)
        start += len(block)


def _sheet_names(book: CalamineWorkbook, path: str, asked: str | None) -> list[str]:
    names = [each.name for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
    if asked is None:
        return names
    if found := [name for name in names if fold(name) == fold(asked)]:
        return [asked] if asked in found else found
    raise UserError(f"{path} has no sheet {asked!r}. It has {', '.join(map(repr, names))}.")


def _rows(sheet: CalamineSheet) -> Iterator[list[str]]:
    return (list(map(_text, row)) for row in sheet.iter_rows())


def _text(cell: Any) -> str:
    """Cells of one column may differ in type, so they are all read as a CSV file's would be."""
    if isinstance(cell, float):
        text = repr(cell).removesuffix(".0")
        # With a fourth decimal, nobody can take the point for a mark of thousands.
        return text + "0" if text[-4:-3] == "." else text
    if isinstance(cell, datetime.timedelta):
        minutes, seconds = divmod(round(cell.total_seconds()), 60)
        return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    return str(cell)
