"""How a file writes its numbers."""

from collections import Counter
from collections.abc import Iterable, Sequence

import pyarrow as pa

from beam_robust.cli.errors import UserError
from beam_robust.cli.reading import cells, numbers
from beam_robust.cli.reading.chunk import Chunk
from beam_robust.cli.reading.request import Request
from beam_robust.rows import is_number

_SAMPLE_ROWS = 5000
# Evidence below this share of the cells in question may be no more than a few slips.
_SLIPS = 0.02


class NumberSurvey:
    """The evidence in one file.

    Attributes:
        kinds: For each column, its cells of each kind of `numbers.describe`.
        units: For each column, its numbers in each unit.
    """

    def __init__(self, path: str, request: Request, delimiter: str) -> None:
        self.path, self.request, self.delimiter = path, request, delimiter
        self.kinds: dict[str, Counter[str]] = {name: Counter() for name in request.measures}
        self.units: dict[str, Counter[str]] = {name: Counter() for name in request.measures}
        self.examples: dict[str, str] = {}
        self.notes: list[str] = []

    def see(self, chunk: Chunk) -> None:
        """Adds the evidence of some rows."""
        samples = {}
        for name, kinds in self.kinds.items():
            column = chunk.column(name)
            if is_number(column.type):
                kinds["typed"] += len(column) - column.null_count
            elif len(text := cells.read_text(column, self.request.missing).drop_null()):
                self.examples.setdefault(name, text[len(text) // 2].as_py())
                samples[name] = text[:: 1 + len(text) // _SAMPLE_ROWS]
        if not samples:
            return
        # One query for all the columns, of which there may be hundreds.
        cell_kinds, units = numbers.describe(pa.concat_arrays(samples.values()))
        start = 0
        for name, sample in samples.items():
            self.kinds[name] += _count(cell_kinds.slice(start, len(sample)))
            self.units[name] += _count(units.slice(start, len(sample)))
            start += len(sample)

    @property
    def is_settled(self) -> bool:
        """Whether every column's decimal mark is known."""
        in_file = total(self.kinds.values())
        return all(self._shown(name, in_file) or self._likely(name) for name in self.kinds)

    def decimals(self, every_kind: Counter[str]) -> dict[str, str]:
        """Each column's decimal mark, by its own cells, or its file's, or else all the files'."""
        marks, in_file = {}, total(self.kinds.values())
        for name, kinds in self.kinds.items():
            shown = self._shown(name, in_file, every_kind)
            if (mark := shown or self._likely(name)) is None:
                raise UserError(
                    f"{name!r} in {self.path} has numbers such as 1,234 or 1.234, where the mark "
                    "may set off decimals or thousands. Add --decimal point or --decimal comma."
                )
            marks[name] = mark
            if not shown and self.delimiter != "," and kinds[f"either {mark}"]:
                self.notes.append(f"{mark!r} is taken for the decimal mark; see --decimal")
        return marks

    def _shown(self, name: str, *wider: Counter[str]) -> str | None:
        if self.request.decimal:
            return self.request.decimal
        kinds = self.kinds[name]
        for evidence in (kinds, *wider):
            mark = max(".,", key=evidence.__getitem__)
            if evidence[mark] > _SLIPS * (kinds["either ."] + kinds["either ,"]):
                return mark
        return None

    def _likely(self, name: str) -> str | None:
        kinds = self.kinds[name]
        points, commas = kinds["either ."], kinds["either ,"]
        if not (points or commas):
            return "," if self.delimiter == ";" else "."
        if self.delimiter == ",":
            return None if commas else "."
        # If every number has three digits after its mark, they are a fixed number of decimals.
        if kinds["whole"] <= _SLIPS * (points + commas) and not (points and commas):
            return "." if points else ","
        return None


def _count(values: pa.Array) -> Counter[str]:
    return Counter(values.drop_null().to_pylist())


def total(counters: Iterable[Counter]) -> Counter:
    """The sum of some counters."""
    return sum(counters, Counter())


def is_category(name: str, files: Sequence[NumberSurvey], request: Request) -> bool:
    """Whether a column holds text. That is an error, unless it is a feature to learn from."""
    kinds = total(file.kinds.get(name, Counter()) for file in files)
    units = total(file.units.get(name, Counter()) for file in files)
    with_unit = units.total() - units[""]
    if 2 * (kinds["text"] + with_unit) <= kinds.total() or with_unit > kinds["text"]:
        return False
    file = next(file for file in files if name in file.examples)
    problem = f"{name!r} in {file.path} holds text such as {file.examples[name][:60]!r}"
    if name in request.targets:
        raise UserError(
            f"{problem}, not numbers. To predict a label, add --classify, or --positive LABEL."
        )
    if not request.allow_categories:
        job = "--channels" if request.channels else "clustering"
        raise UserError(f"{problem}, and {job} needs numbers.")
    return True


def unit_of(name: str, files: Sequence[NumberSurvey], request: Request) -> str:
    """The unit of a column's numbers, which is empty if most have none."""
    units = total(file.units.get(name, Counter()) for file in files)
    if 2 * units[""] > units.total() or not units:
        return ""
    [(unit, count)] = units.most_common(1)
    if units.total() - count <= _SLIPS * units.total():
        return unit
    where = {unit: file.path for file in reversed(files) for unit in file.units.get(name, ())}
    seen = [f"{repr(u) if u else 'none'} in {where[u]}" for u, _ in units.most_common(2)]
    may_be_codes = request.allow_categories and name not in request.targets
    advice = f", or add --categories {name} if they are codes" if may_be_codes else ""
    raise UserError(
        f"The unit of {name!r} changes: it is {', and '.join(seen)}. Save the column in one "
        f"unit{advice}."
    )
