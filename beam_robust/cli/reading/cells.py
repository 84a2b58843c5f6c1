"""Cells as text, names and labels."""

import contextlib
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from beam_robust.cli import sql

_YES = ("true", "t", "yes", "y", "on", "1", "1.0", "1,0")
_NO = ("false", "f", "no", "n", "off", "0", "0.0", "0,0")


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


def join_names(parts: Sequence[pa.Array]) -> pa.Array:
    """One key from several, as in north/7. A slash within a part is escaped, so no two merge."""
    if len(parts) == 1:
        return parts[0]
    escaped = [pc.replace_substring_regex(part, r"[/\\]", r"\\\0") for part in parts]
    return pc.binary_join_element_wise(*escaped, "/")


def read_labels(text: pa.Array, positive: str | None) -> pa.Array:
    """True or False, with null for what is neither."""
    word = pc.utf8_lower(text)
    if positive is not None:
        return pc.equal(word, positive.strip().lower())
    yes, no = pc.is_in(word, pa.array(_YES)), pc.is_in(word, pa.array(_NO))
    return pc.if_else(pc.or_(yes, no), yes, None)
