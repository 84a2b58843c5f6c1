"""Reading a table of rules, as `--planned` and `--rules` name. Any fault in it stops the run."""

import dataclasses
import difflib
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from beam_robust.cli import parameters
from beam_robust.cli.errors import UserError
from beam_robust.cli.reading import cells, names, times
from beam_robust.cli.reading.chunk import Chunk
from beam_robust.cli.reading.formats import read_chunks
from beam_robust.cli.reading.number_survey import NumberSurvey, total
from beam_robust.cli.reading.numbers import read_numbers, split_units
from beam_robust.cli.reading.request import Request
from beam_robust.cli.reading.time_survey import TimeSurvey
from beam_robust.rows import is_number
from river_ext import Rule

PERIOD = ("start", "end")
_LONGER = {f"{name}{word}": name for name in PERIOD for word in ("time", "date")}
_NUMBERS = ("low", "high", "sensitivity", "least_size")
ALL = (*PERIOD, "column", *_NUMBERS, "least_length")
_MOST_RULES = 100_000
_AS_THE_INPUT = ("missing", "date_order", "time_format", "timezone", "decimal", "encoding")
_REMARK = re.compile(r"(note|comment|remark|reason|description|why|what|work|ticket)s?|unnamed.*")


def read_rules(path: str, fields: tuple[str, ...], job: Request, notes: list[str]) -> list[Rule]:
    """The rules in these `fields` and in `key`, which may also be called as the job's keys are."""
    keys = job.keys if job.keys or job.sensors else parameters.columns(job.key or "")
    how = {name: getattr(job, name) for name in _AS_THE_INPUT}
    request = Request(key="key", time=(), features=(*fields, *keys, *_LONGER), **how)
    rules: list[Rule] = []
    chunk = None
    for chunk in read_chunks(path, request):
        for line, reason, text in chunk.broken:
            if not text.startswith(("#", "//", "```")):
                raise UserError(f"{path}, line {line}: {reason}.")
        if len(rules) + len(chunk.lines) > _MOST_RULES:
            raise UserError(f"{path} has over {_MOST_RULES:,} rules. A key may be a pattern: pump*")
        rules += _Table(path, _renamed(chunk), request, notes).rules(fields, keys)
    if chunk is None:  # As after an export that failed, which must not lift every limit.
        raise UserError(f"{path} is empty. For no rules, keep its header.")
    return rules


def _renamed(chunk: Chunk) -> Chunk:
    """The likes of "Start time" are `start`. A date and a time apart are then two of one name."""
    header = [_LONGER.get(names.fold(name), name) for name in chunk.cells.column_names]
    return chunk._replace(cells=chunk.cells.rename_columns(header))


@dataclasses.dataclass
class _Table:
    path: str
    chunk: Chunk
    request: Request
    notes: list[str]

    def rules(self, fields: tuple[str, ...], keys: tuple[str, ...]) -> Iterator[Rule]:
        header = self.chunk.cells.column_names
        present = [name for name in fields if names.matches(name, header)]
        for name in PERIOD if fields == PERIOD or {*present} & {*PERIOD} else present or ["high"]:
            names.find(name, header, self.path)
        keys = ("key",) if names.matches("key", header) else keys
        keys = keys if any(names.matches(name, header) for name in keys) else ()
        self._check_others([*keys, *present], fields, has_key=bool(keys))
        columns = {"key": self._keys(keys), "column": self._text("column").to_pylist()}
        columns |= self._times() if "start" in present else {}
        columns |= {name: self._numbers(name) for name in _NUMBERS if name in present}
        columns["least_length"] = self._text("least_length").to_pylist()
        for row, line in enumerate(self.chunk.lines.tolist()):
            given = {name: columns[name][row] for name in ("key", *present)}
            try:
                if length := given.get("least_length"):
                    given["least_length"] = parameters.least_length(length)
                if given.get("start") is not None and given["start"] == given["end"]:
                    raise ValueError("work ends as it starts. For a whole day, end on the next")
                if any(value is not None for value in given.values()):
                    yield Rule(**given)
            except (TypeError, ValueError) as error:
                raise UserError(f"{self.path}, line {line}: {str(error).rstrip('.')}.") from None

    def _check_others(self, read: list[str], fields: tuple[str, ...], has_key: bool) -> None:
        """A column that is passed over must not lose a limit, or make a rule one for all keys."""
        for name, column in self.chunk.other_columns(read).items():
            if not len(cells.read_text(column, ()).drop_null()):
                continue
            if meant := difflib.get_close_matches(name.lower(), {*ALL} - {*read}, 1, 0.75):
                fix = f"Is it {meant[0]}?" if meant[0] in fields else "Give that to --rules."
                raise UserError(f"{self.path} has a column {name!r}. {fix}")
            if not (has_key or _REMARK.fullmatch(names.fold(name))):
                raise UserError(
                    f"{self.path} has no column key. If {name!r} holds the keys, call it key. "
                    "If each row is for all keys, add an empty column of that name."
                )

    def _note(self, note: str) -> None:
        self.notes.append(f"In {self.path}, {note}.")

    def _text(self, name: str) -> pa.Array:
        return cells.read_text(self.chunk.column(name), self.request.missing)

    def _keys(self, keys: tuple[str, ...]) -> list[str | None]:
        """Only an empty cell is any key: a word such as NA must not widen a rule."""
        parts = [cells.read_names(self.chunk.column(n), ()).dictionary_decode() for n in keys]
        if len(parts) > 1:
            parts = [cells.join_names([part.fill_null("*") for part in parts])]
        found = parts[0].to_pylist() if parts else [None] * len(self.chunk.lines)
        if None in found and all(re.fullmatch(r"\d+\.0", key) for key in filter(None, found)):
            return [key and key[:-2] for key in found]  # As pandas writes integers beside a blank.
        return found

    def _numbers(self, name: str) -> list[Any]:
        """What cannot be read stays text, for `Rule` to refuse."""
        if is_number((column := self.chunk.column(name)).type):
            return [
                None if cell != cell else cell for cell in column.cast(pa.float64()).to_pylist()
            ]
        request = dataclasses.replace(self.request, features=_NUMBERS)
        survey, text = NumberSurvey(self.path, request, self.chunk.delimiter), self._text(name)
        survey.see(self.chunk)
        bare, units = split_units(text)  # A unit might not be that of the column.
        read = read_numbers(bare, survey.decimals(total(survey.kinds.values()))[name])
        found = zip(read.to_pylist(), units.to_pylist(), text.to_pylist(), strict=True)
        return [cell if unit or it is None else it for it, unit, cell in found]

    def _times(self) -> dict[str, list[Any]]:
        """They are written as the input's are, or else in any way that needs no option."""
        raw = [self.chunk.column(name) for name in PERIOD]
        if not (pa.types.is_timestamp(raw[0].type) and raw[0].type == raw[1].type):
            raw = [self._text(name) for name in PERIOD]
        both, count = pa.concat_arrays(raw), len(self.chunk.lines)
        stacked = Chunk(pa.table({"start": both}), self.chunk.lines.repeat(2))
        own = "excel" if times.numeric_format(both) == "excel or epoch" else None
        for time_format in dict.fromkeys([self.request.time_format or own, own]):
            request = dataclasses.replace(self.request, time=("start",), time_format=time_format)
            survey = TimeSurvey(self.path, request, stacked)
            survey.see(stacked)
            how = {"order": survey.date_order(Counter()), "time_format": survey.time_format}
            read = times.read_times(both, **how, timezone=request.timezone).instants
            if read.null_count == both.null_count:
                break
        if times.is_date(raw[1]):
            survey.notes.append("'end' has no time of day, so work ends as that day begins")
        for note in survey.notes:
            self._note(note)
        found = [it or cell for it, cell in zip(read.to_pylist(), both.to_pylist(), strict=True)]
        return {"start": found[:count], "end": found[count:]}
