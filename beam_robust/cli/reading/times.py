"""Cells as instants."""

import contextlib
from collections import Counter
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from beam_robust.cli import sql
from beam_robust.cli.reading.cells import is_number, read_numbers, read_text

INSTANT = pa.timestamp("us", "UTC")

# The microseconds in each unit of Unix time. "epoch" takes the unit from the number's size:
# seconds up to the year 5138, and each finer unit from 1973 on.
_MICROSECONDS = {
    "s": "1e6",
    "ms": "1e3",
    "us": "1e0",
    "ns": "1e-3",
    "epoch": """CASE WHEN abs(cell) < 1e11 THEN 1e6 WHEN abs(cell) < 1e14 THEN 1e3
        WHEN abs(cell) < 1e17 THEN 1e0 ELSE 1e-3 END""",
}
# Spreadsheets count days on the local clock, too coarsely for microseconds.
_EXCEL = "try(epoch_ms(round((cell - 25569) * 864e5)::BIGINT)::TIMESTAMPTZ)"
UNITS = (*_MICROSECONDS, "excel")

# Two-digit years come first, since %Y would take 24 for the year 24.
_CLEAR_DATES = [
    *(f"%d{s}{month}{s}{y}" for month in ("%b", "%B") for s in " -/" for y in ("%y", "%Y")),
    *("%b %d %Y", "%B %d %Y"),
]
DATE_ORDERS = {
    "dmy": [f"%d{s}%m{s}{year}" for s in "/-." for year in ("%y", "%Y")],
    "mdy": [f"%m{s}%d{s}{year}" for s in "/-." for year in ("%y", "%Y")],
    "ymd": [f"%y{s}%m{s}%d" for s in "-/."],
}
# Nobody means 24/03/01 year first unless they say so.
_LIKELY_ORDERS = DATE_ORDERS | {"ymd": ["%y-%m-%d"]}
_DOTTED = ["%d.%m.%y", "%d.%m.%Y"]
_COMPACT = {8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}

_CLOCK = r"(\d{1,2})[:.](\d\d)(?:[:.](\d\d)(?:[.,](\d+))?)?\s*([AaPp]\.?[Mm]\.?)?"
_ZONE = r"\s*(?:Z|UTC|GMT)?([+-]\d\d(?::?\d\d)?)?"
_DATE_AND_CLOCK = rf"^(?:[A-Za-z]+,\s)?(.*?)(?:(?:,?\s+|T){_CLOCK}(\s*(?:Z|UTC|GMT))?{_ZONE})?$"
_PARTS = "['date', 'hour', 'minute', 'second', 'fraction', 'half', 'utc', 'offset']"

# Whatever is not ISO 8601 is taken apart, and put together again as ISO 8601.
_REWRITTEN = rf"""
    SELECT try((
        strftime(
            CASE
                WHEN regexp_full_match(part.date, '\d{{4}}[-/.]\d\d?[-/.]\d\d?')
                THEN try_strptime(regexp_replace(part.date, '[/.]', '-', 'g'), '%Y-%m-%d')
                WHEN regexp_full_match(part.date, '(19|20)\d{{6}}')
                THEN try_strptime(part.date, '%Y%m%d')
                ELSE try_strptime(replace(part.date, ',', ''), $formats)
            END,
            '%Y-%m-%d '
        )
        || CASE lower(part.half[1])
            WHEN 'a' THEN if(part.hour::INT <= 12, part.hour::INT % 12, NULL)
            WHEN 'p' THEN if(part.hour::INT < 12, 12, 0) + part.hour::INT
            ELSE ('0' || part.hour)::INT
        END
        || ':' || lpad(part.minute, 2, '0') || ':' || lpad(part.second, 2, '0')
        || '.' || part.fraction || '0'
        || CASE WHEN part.offset = '' AND part.utc <> '' THEN '+00' ELSE part.offset END
    )::TIMESTAMPTZ)
    FROM (
        SELECT regexp_extract(
            regexp_replace(cell, '[T _](\d\d)(\d\d)(\d\d)', 'T\1:\2:\3'),
            '{_DATE_AND_CLOCK}',
            {_PARTS}
        ) AS part FROM cells
    )
"""
_ISO = r"CASE WHEN regexp_matches(cell, '^\d{4}-') THEN try(cell::TIMESTAMPTZ) END"


def join_columns(columns: Sequence[pa.Array], missing: Sequence[str]) -> pa.Array:
    """One column that tells the time: as it is if it has a type for that, or else as text."""
    first = columns[0]
    if len(columns) == 1 and (pa.types.is_timestamp(first.type) or is_number(first.type)):
        return first
    text = [read_text(column, missing) for column in columns]
    if len(text) == 1:
        return text[0]
    # A spreadsheet gives a date the time 00:00:00.
    date = pc.replace_substring_regex(text[0], r"[ T]00:00(:00(\.0*)?)?Z?$", "")
    return pc.binary_join_element_wise(date, text[1], " ")


def read_times(
    cells: pa.Array, *, order: str | None, time_format: str | None, timezone: str
) -> pa.Array:
    """Instants, with null for what is not a time. `timezone` is for those that name none."""
    if pa.types.is_timestamp(cells.type):
        if cells.type.tz or timezone == "UTC":
            return _in_range(cells.cast(INSTANT, safe=False))
        return _in_range(sql.compute("cell::TIMESTAMP::TIMESTAMPTZ", cells, timezone=timezone))
    if time_format in UNITS or (time_format is None and is_number(cells.type)):
        return _in_range(_from_numbers(cells, time_format or "epoch", timezone))
    if time_format is not None:
        parsed = "try(try_strptime(cell::VARCHAR, $format)::TIMESTAMPTZ)"
        return _in_range(sql.compute(parsed, cells, format=time_format, timezone=timezone))
    coded = pc.dictionary_encode(cells)  # The keys of a fleet share their times.
    return _in_range(_from_text(coded.dictionary, order, timezone)).take(coded.indices)


def _in_range(times: pa.Array) -> pa.Array:
    """Without the times that Python's datetime cannot hold, or whose windows it cannot."""
    micros = times.cast(pa.int64())
    sane = pc.and_(pc.greater(micros, -(2**54)), pc.less(micros, 2**57))  # 1399 to 6536
    return pc.if_else(sane, times.cast(INSTANT), None)


def _from_numbers(cells: pa.Array, unit: str, timezone: str) -> pa.Array:
    numbers = _as_floats(cells)
    if unit == "excel":
        return sql.compute(_EXCEL, numbers, timezone=timezone)
    return sql.compute(f"try_cast(cell * {_MICROSECONDS[unit]} AS BIGINT)", numbers).cast(INSTANT)


def _as_floats(cells: pa.Array) -> pa.Array:
    if is_number(cells.type):
        return cells.cast(pa.float64(), safe=False)
    return read_numbers(pc.replace_substring_regex(cells, r"^(\d+),(\d+)$", r"\1.\2"), ".")


def _from_text(text: pa.Array, order: str | None, timezone: str) -> pa.Array:
    with contextlib.suppress(pa.ArrowInvalid):
        return text.cast(INSTANT)
    times = sql.compute(_ISO, text, timezone=timezone).cast(INSTANT)
    left = pc.and_(times.is_null(), text.is_valid())
    if left.true_count:
        formats = [*DATE_ORDERS.get(order or "", _DOTTED), *_CLEAR_DATES]
        rest = pa.table({"cell": text.filter(left)})
        dates = sql.query(_REWRITTEN, rest, formats=formats, timezone=timezone).column(0)
        times = pc.replace_with_mask(times, left, dates.combine_chunks().cast(INSTANT))
    return times


def numeric_format(cells: pa.Array) -> str | None:
    """For a column of numbers: a format such as %Y%m%d, "epoch", or "excel or epoch"."""
    cells = cells.drop_null()
    if pa.types.is_timestamp(cells.type):
        return None
    numbers = _as_floats(cells).drop_null()
    if 2 * len(numbers) <= len(cells):
        return None
    low, median, high = pc.quantile(numbers, [0.05, 0.5, 0.95], interpolation="lower")
    if not pc.is_finite(median).as_py():
        return "epoch"
    digits = str(int(median.as_py()))
    if len(digits) in _COMPACT and digits.startswith(("19", "20")):
        layout = _COMPACT[len(digits)]
        dates = read_times(cells, order=None, time_format=layout, timezone="UTC")
        if dates.null_count <= 0.1 * len(dates):
            return layout
    # These are the days from 1990 to 2050 in a spreadsheet, but might be seconds on a counter.
    return "excel or epoch" if low.as_py() >= 32874 and high.as_py() <= 54789 else "epoch"


def count_orders(text: pa.Array) -> Counter[frozenset[str]]:
    """For the dates that depend on the order of their parts: how many fit each set of orders."""
    found = pc.extract_regex(text, r"^(?P<date>\d\d?[/.-]\d\d?[/.-]\d+)").drop_null()
    if not len(found):
        return Counter()
    dates, counts = pc.value_counts(found.field("date")).flatten()
    fits = {
        order: sql.compute("try_strptime(cell, $formats)", dates, formats=formats).is_valid()
        for order, formats in _LIKELY_ORDERS.items()
    }
    tally: Counter[frozenset[str]] = Counter()
    for i, count in enumerate(counts.to_pylist()):
        if orders := frozenset(order for order, fit in fits.items() if fit[i].as_py()):
            tally[orders] += count
    return tally


def is_clock(cells: pa.Array) -> bool:
    """Whether most of a column is times of day, with no date."""
    return _mostly(cells, r"^\d\d?:\d\d[\d:.,]*\s*\D{0,4}$|^\d\d?\.\d\d\.00$")


def is_date(cells: pa.Array) -> bool:
    """Whether most of a column is dates, with no time of day."""
    return _mostly(cells, r"^\w+[-/. ]\w+[-/., ]+\d+$")


def _mostly(cells: pa.Array, pattern: str) -> bool:
    if pa.types.is_timestamp(cells.type) or is_number(cells.type):
        return False
    found = pc.match_substring_regex(read_text(cells, ()), pattern)
    return found.true_count > found.false_count
