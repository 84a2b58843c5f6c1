"""JSON Lines: one object a line."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_robust.cli import sql
from beam_robust.cli.reading.chunk import Broken, Chunk

_MOST_FIELDS = 2000
_FIELDS = f"""
    SELECT name FROM (
        SELECT unnest(names) AS name, generate_subscripts(names, 1) AS place
        FROM (SELECT json_keys(cell) AS names FROM cells)
    ) GROUP BY name ORDER BY count(*) DESC, min(place), name LIMIT {_MOST_FIELDS + 1}
"""
_IS_OBJECT = "coalesce(try(json_type(cell)) = 'OBJECT', false)"


def read_json_lines(blocks: Iterable[list[str]]) -> Iterator[Chunk]:
    """Splits blocks of lines into cells."""
    start = 1
    for lines in blocks:
        yield split_objects(lines, start)
        start += len(lines)


def split_objects(lines: Sequence[str], start: int = 1) -> Chunk:
    """One column of text for each field that any of the objects has."""
    text = pa.array(lines, pa.string())
    is_object = sql.compute(_IS_OBJECT, text)
    good = is_object.to_numpy(zero_copy_only=False)
    broken = [
        Broken(start + i, "the line is not a JSON object", lines[i].rstrip("\n"))
        for i in np.flatnonzero(~good).tolist()
        if lines[i].strip()
    ]
    fields = _split(text.filter(is_object))
    notes = [f"only the {_MOST_FIELDS:,} commonest fields are read"] * (len(fields) > _MOST_FIELDS)
    cells = pa.table(dict(list(fields.items())[:_MOST_FIELDS]))
    return Chunk(cells, start + np.flatnonzero(good), broken, notes=notes)


def fields_of(text: pa.Array) -> dict[str, pa.Array]:
    """The fields of the cells that hold an object. They are null in the other rows."""
    return _split(pc.if_else(sql.compute(_IS_OBJECT, text), text, None))


def _split(objects: pa.Array) -> dict[str, pa.Array]:
    names = sql.query(_FIELDS, objects)[0].to_pylist()
    if not names:
        return {}
    pointers = ["/" + name.replace("~", "~0").replace("/", "~1") for name in names]
    values = sql.compute("json_extract_string(cell, $pointers)", objects, pointers=pointers)
    return {name: pc.list_element(values, i) for i, name in enumerate(names)}
