"""JSON documents: an array of rows, or an object with a table somewhere in it."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from beam_robust.cli.errors import UserError
from beam_robust.cli.reading.chunk import Chunk
from beam_robust.cli.reading.jsonlines import split_objects
from beam_robust.cli.reading.names import by_place, fold
from beam_robust.cli.reading.request import Request

_MOST_CHARACTERS = 200_000_000
_CHUNK_ROWS = 50_000
_NOT_SPACE = re.compile(r"\S")


def read_document(blocks: Iterable[list[str]], path: str, request: Request) -> Iterator[Chunk]:
    """The rows of the table that has the most wanted names, and then the most rows."""
    finder = _Finder(request)
    try:
        values = list(_values(_whole(blocks, path)))
        tables = dict(finder.tables(values[0] if len(values) == 1 else values, ""))
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not valid JSON: {error}") from error
    found = {place: finder.count_wanted(rows) for place, rows in tables.items()}
    if not found:
        return
    place = max(found, key=lambda place: (found[place], len(tables[place])))
    rows = tables.pop(place)
    if place in finder.mixed:
        raise UserError(
            f"{path} holds several series for the same times, in {place!r}. Name the field that "
            f"tells them apart, as in --key {finder.mixed[place]}."
        )
    notes = [f"the rows are taken from {place!r}"] if place else []
    # The object around a table has the same names, as one row.
    rivals = [repr(p) for p in tables if found[p] == found[place] and len(tables[p]) > 1]
    if rivals:
        notes.append(f"left out the rows in {', '.join(rivals[:5])}{', ...' * (len(rivals) > 5)}")
    for first in range(0, len(rows), _CHUNK_ROWS):
        lines = [json.dumps(row) for row in rows[first : first + _CHUNK_ROWS]]
        chunk = split_objects(lines, first + 1)
        yield chunk._replace(notes=[*notes, *chunk.notes])


def _whole(blocks: Iterable[list[str]], path: str) -> str:
    parts, size = [], 0
    for block in blocks:
        parts.append("".join(block))
        if (size := size + len(parts[-1])) > _MOST_CHARACTERS:
            raise UserError(
                f"{path} is one JSON document of over {_MOST_CHARACTERS // 10**6} MB. Save it as "
                "JSON Lines, with one object a line, which may have any size."
            )
    return "".join(parts)


def _values(text: str) -> Iterator[Any]:
    """There may be several in a row, as jq writes them."""
    decoder, end = json.JSONDecoder(), 0
    while start := _NOT_SPACE.search(text, end):
        value, end = decoder.raw_decode(text, start.start())
        yield value


class _Finder:
    """Finds the tables in a value.

    Attributes:
        mixed: The places where one model would get several series, and a field that names them.
    """

    def __init__(self, request: Request) -> None:
        self._header = list(request.header)
        self._wanted = {fold(n) for name in request.wanted for n in (name, name.partition(".")[0])}
        self._time = set(map(fold, request.time)) if request.target and not request.key else set()
        self.mixed: dict[str, str] = {}

    def count_wanted(self, rows: list[Any]) -> int:
        """How many wanted names the first rows have."""
        names = {fold(name) for row in rows[:100] if isinstance(row, dict) for name in row}
        return len(self._wanted & names)

    def tables(self, value: Any, place: str) -> Iterator[tuple[str, list[Any]]]:
        """Each way to see a table in a value, with where it is."""
        if isinstance(value, dict):
            yield place, self._rows_of(value)
            yield from self._within([value], place, (list, dict))
        elif isinstance(value, list) and value and isinstance(value[0], list):
            if all(isinstance(cell, str) for cell in value[0]) and not self._header:
                yield place, _under(value[0], value[1:])
            else:
                yield place, _under(self._header or [*map(by_place, range(len(value[0])))], value)
        elif isinstance(value, list) and (rows := [row for row in value if isinstance(row, dict)]):
            yield place, value
            # An object within a row is just more fields.
            if any(isinstance(field, list) for row in rows[:100] for field in row.values()):
                yield from self._within(rows, place, (list,))

    def _within(
        self, owners: list[dict[str, Any]], place: str, kinds: tuple[type, ...]
    ) -> Iterator[tuple[str, list[Any]]]:
        """The tables in the fields of some objects, such as each sensor's readings, end to end."""
        tables: dict[str, list[Any]] = defaultdict(list)
        earlier: dict[str, tuple[set[str], dict[str, Any]]] = {}
        for owner in owners:
            inner = {name: field for name, field in owner.items() if isinstance(field, kinds)}
            beside = {name: field for name, field in owner.items() if name not in inner}
            for name, field in inner.items():
                for where, rows in self.tables(field, f"{place}.{name}" if place else name):
                    # What stands beside a table, such as the sensor's name, holds for its rows.
                    if self.count_wanted(rows):
                        shared = {n: cell for n, cell in beside.items() if fold(n) in self._wanted}
                        tables[where] += [shared | r if isinstance(r, dict) else r for r in rows]
                        times = self._times(rows) if len(owners) > 1 else set()
                        known, other = earlier.setdefault(where, (set(), beside))
                        # Pages of one series may share the row at their border.
                        if len(times & known) > 1 and (label := _difference(beside, other)):
                            self.mixed[where] = label
                        known |= times
        yield from tables.items()

    def _times(self, rows: list[Any]) -> set[str]:
        objects = (row for row in rows if isinstance(row, dict))
        return {repr([cell for n, cell in row.items() if fold(n) in self._time]) for row in objects}

    def _rows_of(self, table: dict[str, Any]) -> list[Any]:
        """An object as names and rows, or as columns, or as rows by their ids, or as one row."""
        if isinstance(table.get("columns"), list) and isinstance(table.get("data"), list):
            return _under(table["columns"], table["data"])
        columns = {name: field for name, field in table.items() if isinstance(field, list)}
        if len(lengths := {len(columns[n]) for n in columns if fold(n) in self._wanted}) == 1:
            columns = {name: cells for name, cells in columns.items() if len(cells) in lengths}
            beside = {name: field for name, field in table.items() if fold(name) in self._wanted}
            rows = _under(list(columns), list(map(list, zip(*columns.values(), strict=True))))
            return [beside | row for row in rows]
        if len(table) < 2 or not all(isinstance(field, dict) for field in table.values()):
            return [table]
        ids = dict.fromkeys(name for field in table.values() for name in field)
        if self.count_wanted([table]) > self.count_wanted([ids]):
            return [{"": i} | {name: column.get(i) for name, column in table.items()} for i in ids]
        return [{"": i} | row for i, row in table.items()]


def _difference(one: Any, other: Any) -> str:
    """The name of the first field in which two objects differ, as in metric.host."""
    if not (isinstance(one, dict) and isinstance(other, dict)):
        return ""
    names = (name for name in one if one[name] != other.get(name))
    return next((f"{n}.{_difference(one[n], other.get(n))}".rstrip(".") for n in names), "")


def _under(names: list[Any], rows: list[Any]) -> list[Any]:
    """Rows as objects. One of another length stays as it is, and will be invalid."""
    return [
        dict(zip(map(str, names), row, strict=True))
        if isinstance(row, list) and len(row) == len(names)
        else row
        for row in rows
    ]
