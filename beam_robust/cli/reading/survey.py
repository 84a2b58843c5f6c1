"""A look at each file before the pipeline starts, so that mistakes and doubts come up at once.

Only the start of a file is read, unless it leaves the order of dates or a decimal mark open.
"""

import contextlib
import dataclasses
import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import pyarrow as pa

from beam_robust.cli.errors import NoRowsError, UserError
from beam_robust.cli.parameters import readable
from beam_robust.cli.reading import cells, names, roles
from beam_robust.cli.reading.chunk import Chunk
from beam_robust.cli.reading.formats import read_chunks
from beam_robust.cli.reading.nested import open_nested
from beam_robust.cli.reading.number_survey import NumberSurvey, is_category, total, unit_of
from beam_robust.cli.reading.plan import Plan, Source
from beam_robust.cli.reading.request import Request
from beam_robust.cli.reading.time_survey import TimeSurvey
from beam_robust.cli.wording import counted
from beam_robust.rows import is_number


def survey(paths: Sequence[str], request: Request) -> Plan:
    """Works out how to read the files, or says which option would settle it."""
    looked = {path: _look_at(path, request) for path in paths}
    files = [file for file in looked.values() if file]
    if not files:
        raise NoRowsError(f"{paths[0] if len(paths) == 1 else 'The input'} has no rows.")
    sensors = tuple(dict.fromkeys(name for file in files for name in file.request.sensors))
    request = dataclasses.replace(files[0].request, sensors=sensors)
    if request.channels:  # A pattern may find others in a later file.
        found = {names.fold(name): name for file in files for name in file.request.features}
        features = [
            *request.features,
            *(n for n in found.values() if not names.matches(n, request.features)),
        ]
        request = dataclasses.replace(request, features=tuple(features))
    request = roles.with_limits(request)
    if request.classify and request.classes is None:
        request = dataclasses.replace(request, classes=files[0].has_classes)

    numbers = [file.numbers for file in files]
    categories = [name for name in request.measures if is_category(name, numbers, request)]
    units = {n: unit_of(n, numbers, request) for n in request.measures if n not in categories}
    units = {name: unit for name, unit in units.items() if unit}
    every_kind = total(kinds for each in numbers for kinds in each.kinds.values())
    every_order = total(file.times.orders for file in files)
    sources = tuple(
        Source(
            file.path,
            decimals=file.numbers.decimals(every_kind),
            date_order=file.times.date_order(every_order),
            time_format=file.times.time_format,
            units=units,
            clock=file.times.clock,
            in_order=file.times.may_repeat,
        )
        for file in files
    )
    notes = (
        *_by_file(
            (path, file.notes if file else ["there are no rows"]) for path, file in looked.items()
        ),
        *_about_columns(request, categories, units),
    )
    # To carry them along with every sensor would take memory by the square of a file's width.
    others = {} if sensors else _other_columns(files)
    return Plan.build(request, sources, categories, others, notes)


def plan_no_rows(request: Request, sensors: Sequence[str], note: str) -> Plan:
    """For a day with no rows, on which the models of these `sensors`, if any, only carry on."""
    return Plan.build(roles.assign_unseen(request, sensors), (), (), {}, (note,))


class _File:
    """The evidence in one file, from its first chunk with rows."""

    def __init__(self, path: str, request: Request, chunk: Chunk) -> None:
        self.path, self.request = path, request
        others = chunk.other_columns(request.columns)
        self.others = {name: _portable(column.type) for name, column in others.items()}
        self.numbers = NumberSurvey(path, request, chunk.delimiter)
        self.times = TimeSurvey(path, request, chunk)
        self._layout_notes = chunk.notes
        self.has_classes = _has_classes(request, chunk)

    @property
    def notes(self) -> list[str]:
        return [*self._layout_notes, *self.times.notes, *self.numbers.notes]


def _has_classes(request: Request, chunk: Chunk) -> bool:
    """Whether too many labels are neither yes nor no for them to be slips."""
    if not request.classify or request.classes is not None or request.sensors:
        return False
    assert request.target is not None
    text = cells.read_names(chunk.column(request.target), request.missing).dictionary_decode()
    others = cells.read_labels(text, None).null_count - text.null_count
    return others > max((len(text) - text.null_count) / 10, 5)


def _look_at(path: str, request: Request) -> _File | None:
    file = None
    with contextlib.closing(read_chunks(path, request)) as chunks:
        for chunk in chunks:
            if file is None:
                assigned = _assign(request, chunk, path)
                if not (len(chunk.lines) or chunk.broken):
                    continue
                file = _File(path, assigned, chunk)
            file.numbers.see(chunk)
            file.times.see(chunk)
            if file.numbers.is_settled and file.times.is_settled:
                break
    return file


def _assign(request: Request, chunk: Chunk, path: str) -> Request:
    try:
        return roles.assign(request, chunk.cells.column_names, path)
    except UserError:
        # The message is more use if it knows the nested fields too.
        roles.assign(request, open_nested(chunk.cells[:100]).column_names, path)
        raise


def _by_file(notes: Iterable[tuple[str, Sequence[str]]]) -> Iterator[str]:
    """Each note once, with the files that it is about."""
    paths = defaultdict(list)
    for path, own in notes:
        for note in dict.fromkeys(own):
            paths[note].append(readable(path))
    for note, (first, *more) in paths.items():
        others = f" and {counted(len(more), 'other file')}" if more else ""
        yield f"In {first}{others}, {note}."


def _about_columns(request: Request, categories: list[str], units: dict[str, str]) -> Iterator[str]:
    if request.sensors:
        yield (
            f"The target is in {counted(len(request.sensors), 'column')}. Each is a key, and each "
            "of their cells counts as a row."
        )
    if request.classes:
        yield f"Each value of {request.target!r} is a class."
    for name in categories:
        yield f"{name!r} holds text, so each of its values is a category."
    for unit, group in itertools.groupby(sorted(units, key=units.__getitem__), units.__getitem__):
        first, *more = group
        others = f" and {counted(len(more), 'other column')}" if more else ""
        yield f"The numbers of {first!r}{others} are read without their unit, {unit!r}."


def _portable(kind: pa.DataType) -> pa.DataType:
    """The type of a column that is only carried along: its own if every format can write that."""
    keep = is_number(kind) or pa.types.is_timestamp(kind) or pa.types.is_date(kind)
    return kind if keep and not pa.types.is_float16(kind) else pa.string()


def _other_columns(files: list[_File]) -> dict[str, pa.DataType]:
    """Those of all files. A column is text if they disagree about its type."""
    others: dict[str, pa.DataType] = {}
    for file in files:
        earlier = {names.fold(name): name for name in others}
        for name, kind in file.others.items():
            known = name if name in others else earlier.get(names.fold(name), name)
            others[known] = kind if others.get(known, kind) == kind else pa.string()
    return others
