"""Cells as text, labels and numbers."""

import contextlib
from collections import Counter
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from beam_robust.cli import sql

_YES = ("true", "t", "yes", "y", "on", "1", "1.0", "1,0")
_NO = ("false", "f", "no", "n", "off", "0", "0.0", "0,0")

# Each cell is read both ways. Only the likes of 1,234 and 1.234 then depend on the decimal mark.
_BOTH_WAYS = r"""
    SELECT
        text,
        coalesce(
            try_cast(text AS DOUBLE),
            CASE
                WHEN regexp_full_match(text, '[+-]?[1-9]\d{0,2}([,''’\pZ]\d{3})+(\.\d*)?')
                THEN try_cast(regexp_replace(text, '[,''’\pZ]', '', 'g') AS DOUBLE)
                WHEN lower(text) IN ('true', 'false') THEN (lower(text) = 'true')::DOUBLE
            END
        ) AS point,
        CASE
            WHEN regexp_full_match(
                text, '[+-]?([1-9]\d{0,2}([.''’\pZ]\d{3})+|\d*)(,\d+)?([eE][+-]?\d+)?'
            )
            THEN try_cast(replace(regexp_replace(text, '[.''’\pZ]', '', 'g'), ',', '.') AS DOUBLE)
        END AS comma
    FROM (SELECT replace(cell, '−', '-') AS text FROM cells)
"""  # noqa: RUF001
_KINDS = rf"""
    SELECT CASE
        WHEN point = comma THEN 'whole'
        WHEN point <> comma THEN 'either ' || CASE WHEN text LIKE '%,%' THEN ',' ELSE '.' END
        WHEN comma IS NOT NULL THEN ','
        WHEN point IS NOT NULL THEN CASE WHEN text LIKE '%.%' THEN '.' ELSE 'whole' END
        WHEN regexp_full_match(text, '[-+(]?[\pS]?\s?\d[\d.,]*\s?[^\d]{{0,6}}') THEN 'unit'
        ELSE 'text'
    END AS kind, count(*)
    FROM ({_BOTH_WAYS}) GROUP BY kind
"""


def is_number(kind: pa.DataType) -> bool:
    """Whether a column's type already makes it numeric."""
    checks = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean)
    return any(check(kind) for check in checks)


def as_text(cells: pa.Array) -> pa.Array:
    """A column of any type as text."""
    with contextlib.suppress(pa.ArrowException):
        return cells.cast(pa.string())
    return sql.compute("cell::VARCHAR", cells)


def read_text(cells: pa.Array, missing: Sequence[str]) -> pa.Array:
    """Trimmed text, with null for an empty cell or a word that means missing."""
    text = pc.utf8_trim_whitespace(as_text(cells))
    absent = pc.is_in(pc.utf8_lower(text), pa.array(["", *missing]))
    return pc.if_else(absent, None, text)


def read_names(cells: pa.Array, missing: Sequence[str]) -> pa.DictionaryArray:
    """Keys and categories: text in which an accent or a space is always stored the same way."""
    coded = pc.dictionary_encode(as_text(cells))
    names = read_text(coded.dictionary, missing)
    if pc.string_is_ascii(names).false_count:
        names = sql.compute(r"regexp_replace(nfc_normalize(cell), '\pZ', ' ', 'g')", names)
    return pa.DictionaryArray.from_arrays(coded.indices, names)


def read_labels(text: pa.Array, positive: str | None) -> pa.Array:
    """True or False, with null for what is neither."""
    word = pc.utf8_lower(text)
    if positive is not None:
        return pc.equal(word, positive.strip().lower())
    yes, no = pc.is_in(word, pa.array(_YES)), pc.is_in(word, pa.array(_NO))
    return pc.if_else(pc.or_(yes, no), yes, None)


def read_numbers(text: pa.Array, decimal: str) -> pa.Array:
    """Floats, with null for what is not a number."""
    if decimal == ".":
        with contextlib.suppress(pa.ArrowInvalid):
            return text.cast(pa.float64())
    order = "point, comma" if decimal == "." else "comma, point"
    numbers = f"SELECT coalesce({order}) FROM ({_BOTH_WAYS})"
    return sql.query(numbers, pa.table({"cell": text})).column(0).combine_chunks()


def count_kinds(text: pa.Array) -> Counter[str]:
    """How many cells there are of each kind.

    The kinds are "." and "," (a number with that decimal mark), "either ." and "either ," (the
    mark might set off thousands), "whole", "unit" (such as 12 kW) and "text".
    """
    kinds = sql.query(_KINDS, pa.table({"cell": text.drop_null()}))
    return Counter(dict(zip(*kinds.to_pydict().values(), strict=True)))
