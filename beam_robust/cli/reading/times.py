"""Cells as instants."""

import contextlib
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_robust.cli import sql
from beam_robust.cli.reading import zones
from beam_robust.cli.reading.cells import read_text
from beam_robust.cli.reading.dates import read_dates
from beam_robust.cli.reading.numbers import read_numbers
from beam_robust.rows import EVENT_TIME, is_number

INSTANT = EVENT_TIME
_CLOCK = pa.timestamp("us")

# The microseconds in each unit of Unix time. "epoch" takes the unit from the number's size:
# seconds up to the year 5138, and each finer unit from 1973 on.
_TICKS = {"s": 1e6, "ms": 1e3, "us": 1.0, "ns": 1e-3}
_MICROSECONDS = {unit: f"{ticks:e}" for unit, ticks in _TICKS.items()} | {
    "epoch": """CASE WHEN abs(cell) < 1e11 THEN 1e6 WHEN abs(cell) < 1e14 THEN 1e3
        WHEN abs(cell) < 1e17 THEN 1e0 ELSE 1e-3 END""",
}
# Spreadsheets count days on the local clock, too coarsely for microseconds.
_EXCEL = "try(epoch_ms(round((cell - 25569) * 864e5)::BIGINT))"
UNITS = (*_MICROSECONDS, "excel")

_COMPACT = {8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_ISO = r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d+)?)?)?"
_READ_ISO = rf"""
    SELECT
        if(regexp_full_match(cell, '{_ISO}'), try_cast(cell AS TIMESTAMP), NULL),
        if(regexp_full_match(cell, '{_ISO}(Z|[+-][\d:]+| \w+/\S+)'), try(cell::TIMESTAMPTZ), NULL)
    FROM cells
"""


class Times(NamedTuple):
    """A column of times.

    Attributes:
        instants: Null for what is not a time. Of two that a local time may mean, the earlier.
        repeats: The microseconds until a local time came again, as the clocks went back. It is
            zero for nearly all, and negative for a time that the clocks skipped.
    """

    instants: pa.Array
    repeats: np.ndarray


def read_times(
    cells: pa.Array, *, order: str | None, time_format: str | None, timezone: str
) -> Times:
    """Reads times. `timezone` is for those that name none."""
    if pa.types.is_timestamp(cells.type):
        return _placed(cells, timezone)
    if time_format in UNITS or (time_format is None and is_number(cells.type)):
        return _placed(_from_numbers(cells, time_format or "epoch"), timezone)
    if time_format is not None:
        parsed = sql.compute("try(try_strptime(cell::VARCHAR, $format))", cells, format=time_format)
        return _placed(parsed, timezone)
    coded = pc.dictionary_encode(cells)  # The keys of a fleet share their times.
    instants, repeats = _from_text(coded.dictionary, order, timezone)
    places = coded.indices.fill_null(len(repeats)).to_numpy()
    return Times(instants.take(coded.indices), np.append(repeats, 0)[places])


def _placed(times: pa.Array, timezone: str) -> Times:
    """Timestamps of any unit as instants. Those with no zone are on the clock of `timezone`."""
    # Python's datetime must hold a time and its windows: these are the years 1399 to 6536.
    size = pc.multiply(
        times.cast(pa.int64()).cast(pa.float64(), safe=False), _TICKS[times.type.unit]
    )
    sane = pc.and_(pc.greater(size, -(2.0**54)), pc.less(size, 2.0**57))
    instants = pc.if_else(sane, times, None).cast(INSTANT, safe=False)
    if times.type.tz or timezone == "UTC":
        return Times(instants, np.zeros(len(times), np.int64))
    utc, repeats = zones.to_utc(micros(instants.fill_null(0)), timezone)
    return Times(pc.if_else(sane, pa.array(utc, INSTANT), None), repeats)


def _from_numbers(cells: pa.Array, unit: str) -> pa.Array:
    numbers = _as_floats(cells)
    if unit == "excel":
        return sql.compute(_EXCEL, numbers)
    return sql.compute(f"try_cast(cell * {_MICROSECONDS[unit]} AS BIGINT)", numbers).cast(INSTANT)


def _as_floats(cells: pa.Array) -> pa.Array:
    if is_number(cells.type):
        return cells.cast(pa.float64(), safe=False)
    return read_numbers(pc.replace_substring_regex(cells, r"^(\d+),(\d+)$", r"\1.\2"), ".")


def _from_text(text: pa.Array, order: str | None, timezone: str) -> Times:
    for iso in (INSTANT, _CLOCK):
        with contextlib.suppress(pa.ArrowInvalid):
            return _placed(text.cast(iso), timezone)
    clock, zoned = sql.query(_READ_ISO, text)
    if (left := pc.and_(clock.is_null(), zoned.is_null())).true_count:
        other_clock, other_zoned = read_dates(text.filter(left), order, timezone)
        clock = pc.replace_with_mask(clock, left, other_clock)
        zoned = pc.replace_with_mask(zoned, left, other_zoned.cast(zoned.type))
    local = _placed(clock, timezone)
    return Times(pc.coalesce(_placed(zoned, timezone).instants, local.instants), local.repeats)


def micros(instants: pa.Array) -> np.ndarray:
    """Since 1970, of a column that has no nulls."""
    return instants.cast(pa.int64()).to_numpy()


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
        dates = read_times(cells, order=None, time_format=layout, timezone="UTC").instants
        if dates.null_count <= 0.1 * len(dates):
            return layout
    # These are the days from 1990 to 2050 in a spreadsheet, but might be seconds on a counter.
    return "excel or epoch" if low.as_py() >= 32874 and high.as_py() <= 54789 else "epoch"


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
