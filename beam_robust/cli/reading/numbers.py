"""Cells as numbers, whatever their decimal mark, sign and unit."""

import contextlib

import pyarrow as pa
import pyarrow.compute as pc

from beam_robust.cli import sql

# Each cell is read both ways. Only the likes of 1,234 and 1.234 then depend on the decimal mark.
_BOTH_WAYS = r"""
    SELECT
        text,
        coalesce(
            -- DuckDB would take 1_2 for twelve.
            if(contains(text, '_'), NULL, try_cast(text AS DOUBLE)),
            CASE
                WHEN regexp_full_match(text, '[+-]?[1-9]\d{0,2}([,_''’\pZ]\d{3})+(\.\d*)?')
                THEN try_cast(regexp_replace(text, '[,_''’\pZ]', '', 'g') AS DOUBLE)
                WHEN lower(text) IN ('true', 'false') THEN (lower(text) = 'true')::DOUBLE
            END
        ) AS point,
        CASE
            WHEN regexp_full_match(
                text, '[+-]?([1-9]\d{0,2}([.''’\pZ]\d{3})+|\d*)(,\d+)?([eE][+-]?\d+)?'
            )
            THEN try_cast(replace(regexp_replace(text, '[.''’\pZ]', '', 'g'), ',', '.') AS DOUBLE)
        END AS comma
    FROM (SELECT cell AS text FROM cells)
"""  # noqa: RUF001
_KINDS = f"""
    SELECT CASE
        WHEN point = comma THEN 'whole'
        WHEN point <> comma THEN 'either ' || CASE WHEN text LIKE '%,%' THEN ',' ELSE '.' END
        WHEN comma IS NOT NULL THEN ','
        WHEN point IS NOT NULL THEN CASE WHEN text LIKE '%.%' THEN '.' ELSE 'whole' END
        ELSE 'text'
    END
    FROM ({_BOTH_WAYS})
"""

_LOOK_ALIKES = "０１２３４５６７８９．，％＋－−–‒‑"  # noqa: RUF001
_PLAIN = "0123456789.,%+-----"
_CURRENCY = r"[A-Z]{0,2}\p{Sc}|USD|EUR|GBP|CHF|JPY"
_DIGITS = r"[.,]?\d(?:[\d.,''’ ]*\d)?\.?(?:[eE][+-]?\d+)?"  # noqa: RUF001
_LETTER = r"A-Za-z$%\x{A1}-\x{FFFF}"
_UNIT = rf"(?:° |deg )?[{_LETTER}][{_LETTER}/^.23]{{0,11}}"
# Accounts write a negative number in brackets, or with its sign at the end.
_DRESSED = rf"(\(?) ?([+-]?) ?({_CURRENCY})? ?([+-]?)({_DIGITS})(-?) ?({_UNIT})? ?(\)?)"
_UNDRESSED = rf"""
    SELECT
        CASE WHEN is_number THEN if(sign IN ('', '+'), '', '-') || part.digits ELSE cell END,
        CASE WHEN is_number THEN replace(part.before || part.after, ' ', '') ELSE '' END
    FROM (
        SELECT
            *,
            part.open || part.lead || part.inner || part.trail || part.close AS sign,
            part.digits <> '' AND sign IN ('', '+', '-', '()') AS is_number
        FROM (
            SELECT cell, regexp_extract(
                regexp_replace(translate(cell, '{_LOOK_ALIKES}', '{_PLAIN}'), '\pZ+', ' ', 'g'),
                '^(?:''|=")?{_DRESSED}["'']?$',
                ['open', 'lead', 'before', 'inner', 'digits', 'trail', 'after', 'close']
            ) AS part FROM cells
        )
    )
"""


def split_units(text: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Each number with no more than a minus beside its digits, and its unit, which may be empty.

    >>> [part.to_pylist() for part in split_units(pa.array(["1,5 °C", "($20)", "7", "off"]))]
    [['1,5', '-20', '7', 'off'], ['°C', '$', '', '']]
    """
    dressed = pc.match_substring_regex(text, r"[^\d.,+-]|-$").fill_null(False)
    units = pa.repeat("", len(text))
    if not dressed.true_count:
        return text, units
    bare, named = sql.query(_UNDRESSED, text.filter(dressed))
    return pc.replace_with_mask(text, dressed, bare), pc.replace_with_mask(units, dressed, named)


def read_numbers(text: pa.Array, decimal: str) -> pa.Array:
    """Floats, with null for what is not a bare number."""
    if decimal == ".":
        with contextlib.suppress(pa.ArrowInvalid):
            return text.cast(pa.float64())
    order = "point, comma" if decimal == "." else "comma, point"
    return sql.query(f"SELECT coalesce({order}) FROM ({_BOTH_WAYS})", text)[0]


def read_quantities(text: pa.Array, decimal: str) -> tuple[pa.Array, pa.Array | None]:
    """Floats and their units, or None if it is plain that there are no units."""
    if decimal == ".":
        with contextlib.suppress(pa.ArrowInvalid):
            return text.cast(pa.float64()), None
    bare, units = split_units(text)
    return read_numbers(bare, decimal), units


def describe(text: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Each cell's kind, and its unit: null for text and for a bare zero, which suits any unit.

    The kinds are "." and "," (a number with that decimal mark), "either ." and "either ," (the
    mark might set off thousands), "whole" and "text".
    """
    bare, units = split_units(text)
    [kinds] = sql.query(_KINDS, bare)
    is_zero = pc.match_substring_regex(text, r"^[+-]?[0.,]+$")
    return kinds, pc.if_else(pc.or_(is_zero, pc.equal(kinds, "text")), None, units)
