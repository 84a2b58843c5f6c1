"""A time that is split over several columns."""

import re
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from beam_robust.cli import sql
from beam_robust.cli.reading.cells import read_text
from beam_robust.cli.reading.chunk import Chunk
from beam_robust.cli.reading.names import fold
from beam_robust.cli.reading.numbers import read_numbers
from beam_robust.cli.reading.request import Request
from beam_robust.rows import is_number

# From the largest part to the smallest, which is also the order of columns with other names.
_PARTS = {
    "year": r"y|yr|yy|yyyy|year",
    "month": r"mo|mon|mnth|month",
    "day": r"d|dd|dy|day|date|dayofmonth|doy|dayofyear|[jy]day|julian(day)?",
    "hour": r"h|hh|hr|hour|time",
    "minute": r"min|minute",
    "second": r"s|ss|sec|second",
}
# How to make a clock of a cell that is neither one nor a whole hour.
CLOCKS = {
    "HHMM": "lpad(cell, greatest(4, length(cell))::INT, '0')",
    "HHMMSS": "lpad(cell, greatest(6, length(cell))::INT, '0')",
    "the start of a period": r"regexp_replace(cell, '\s*[-–].*', '')",
    "decimal hours": """coalesce(
        try(to_minutes(round(replace(cell, ',', '.')::DOUBLE * 60)::INT)::VARCHAR), cell
    )""",
}
_PERIOD = r"^(?P<start>\d\d?)(?::\d\d)? ?[-–] ?(?P<end>\d\d?)(?::\d\d)?$"
_DAY_OF_YEAR = """
    CASE WHEN year IS NOT NULL AND day IS NOT NULL THEN coalesce(
        strftime(try_strptime(year || ' ' || day, ['%y %j', '%Y %j']), '%Y-%m-%d'), '?'
    ) END
"""


def join_columns(chunk: Chunk, request: Request, clock: str | None = None) -> pa.Array:
    """One column that tells the time: as it is if it has a type for that, or else as text."""
    if len(request.time) == 1:
        column = chunk.column(request.time[0])
        typed = pa.types.is_timestamp(column.type) or is_number(column.type)
        return column if typed else read_text(column, request.missing)
    if request.time_format:
        date, *rest = (read_text(chunk.column(name), request.missing) for name in request.time)
    else:
        date, rest = _date_and_rest(chunk, request)
    if clock:
        rest[0] = sql.compute(CLOCKS[clock], rest[0])
    # A spreadsheet gives a date the time 00:00:00.
    date = pc.replace_substring_regex(date, r"[ T]00?:00(:00(\.0*)?)?Z?$| 12:00(:00)? AM$", "")
    return pc.binary_join_element_wise(date, *rest, " ")


def find_clock(chunk: Chunk, request: Request) -> str | None:
    """Which of `CLOCKS` the column after the date holds, if any, or else "unknown"."""
    _, rest = _date_and_rest(chunk, request)
    if not rest:
        return None
    # 13:00-14:00 could be a time and its offset, but an offset does not follow the clock.
    start, end = (h.cast(pa.int8()) for h in pc.extract_regex(rest[0], _PERIOD).flatten())
    if 2 * pc.is_in(pc.subtract(end, start), pa.array([0, 1, -23])).true_count > len(start):
        return "the start of a period"
    hours = read_numbers(rest[0], ".").drop_null().to_numpy()
    if 2 * len(hours) <= len(rest[0]) - rest[0].null_count:
        return None
    # A few slips must not change how all the others are read.
    if (hours > 24).mean() < 0.02:
        fractions = hours % 1
        only_halves = (fractions == 0.5).any() and (fractions % 0.5 == 0).all()
        return "decimal hours" if only_halves or (fractions > 0.595).mean() > 0.02 else None
    if (hours >= 100).mean() < 0.02 or (hours % 100 >= 60).mean() > 0.02:
        return "unknown"
    return "HHMMSS" if (hours > 2400).mean() > 0.02 else "HHMM"


def _date_and_rest(chunk: Chunk, request: Request) -> tuple[pa.Array, list[pa.Array]]:
    names = _largest_first(request.time)
    parts = [part_named(name) for name in names]
    # A column with a gap is saved with 7.0 for 7, and a spreadsheet gives a clock a day of its own.
    first, *rest = (
        pc.replace_substring_regex(
            read_text(chunk.column(name), request.missing),
            r"^(\d+)\.0$|^1899-12-3[01][ T]",
            r"\1",
        )
        for name in names
    )
    short = pc.match_substring_regex(first, r"^(\d{1,4}|\pL+)$")
    if short.true_count <= short.false_count:
        return first, rest
    if None not in parts and "year" not in parts:
        return pa.repeat("no year", len(first)), rest
    if parts[:2] == ["year", "day"]:
        return sql.compute(_DAY_OF_YEAR, pa.table({"year": first, "day": rest[0]})), rest[1:]
    if parts == ["year", "month"]:
        rest.append(pa.repeat("1", len(first)))
    date = pc.binary_join_element_wise(first, *rest[:2], " ")
    # Unless the last of the three is plainly the year, the first is.
    for short_year, century in {r"69|[7-9]\d": "19", r"\d\d": "20", r"\d": "200"}.items():
        date = pc.replace_substring_regex(date, rf"^({short_year}) \w+ \d\d?$", rf"{century}\0")
    return date, rest[2:]


def _largest_first(names: Sequence[str]) -> Sequence[str]:
    by_part = {part_named(name): name for name in names}
    if None in by_part or len(by_part) < len(names):
        return names
    return [by_part[part] for part in _PARTS if part in by_part]


def part_named(name: str) -> str | None:
    """The part of a time that a column's name speaks of."""
    return next((part for part, known in _PARTS.items() if re.fullmatch(known, fold(name))), None)
