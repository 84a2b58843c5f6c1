"""How to read the input, once nothing about it is in doubt."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Self

import pyarrow as pa

from beam_robust.cli.parameters import readable
from beam_robust.cli.reading.names import matches, unused
from beam_robust.cli.reading.request import Request
from beam_robust.cli.reading.times import INSTANT


@dataclass(frozen=True)
class Source:
    """A file or a stream, and how it writes numbers and times.

    Attributes:
        decimals: The decimal mark of each column. A point, where none is given.
        units: The unit of each column that has one.
        clock: How the hour's column is written, if not as a clock or whole hours.
        in_order: Whether its times depend on the order of its rows, when the clocks go back.
    """

    path: str
    decimals: Mapping[str, str] = field(default_factory=dict)
    date_order: str | None = None
    time_format: str | None = None
    units: Mapping[str, str] = field(default_factory=dict)
    clock: str | None = None
    in_order: bool = False

    @property
    def name(self) -> str:
        """The path, as text that can be written out."""
        return readable(self.path)


@dataclass(frozen=True)
class Plan:
    """The sources, and the one schema that all their rows are given.

    Attributes:
        schema: The request's columns, then the input's other columns, then two that say where a
            row came from: the position of its source in `sources`, and its line.
        notes: What the user should know about how the input is read.
    """

    request: Request
    sources: tuple[Source, ...]
    schema: pa.Schema
    notes: tuple[str, ...] = ()

    @classmethod
    def build(
        cls,
        request: Request,
        sources: tuple[Source, ...],
        categories: Collection[str],
        others: Mapping[str, pa.DataType],
        notes: tuple[str, ...] = (),
    ) -> Self:
        """A plan whose features are numbers, but for `categories`."""
        categories = {*categories, *request.categories}
        types = dict.fromkeys(request.columns, pa.string())
        types |= {name: pa.float64() for name in request.features if name not in categories}
        types[request.time[0]] = INSTANT
        if request.target is not None:
            label = pa.string() if request.classes else pa.bool_()
            types[request.target] = label if request.classify else pa.float64()
        types |= others
        types |= {name: pa.string() for name in request.carry if not matches(name, list(types))}
        types[unused("_source", types)] = pa.int32()
        types[unused("_line", types)] = pa.int64()
        return cls(request, sources, pa.schema(types), notes)

    @property
    def categories(self) -> list[str]:
        """The features that are read as text."""
        return [n for n in self.request.features if self.schema.field(n).type == pa.string()]

    @property
    def other_columns(self) -> list[pa.Field]:
        """The columns that the job only carries along."""
        return list(self.schema)[len(self.request.columns) : -2]

    @property
    def carried(self) -> list[pa.Field]:
        """The columns that the request asks to carry."""
        found = (matches(name, self.schema.names)[0] for name in self.request.carry)
        return [self.schema.field(position) for position in dict.fromkeys(found)]

    def locate(self, rows: pa.StructArray) -> dict[str, pa.Array]:
        """Splits rows of this schema into `file`, `line`, and `row` with the user's columns."""
        *columns, source, line = rows.flatten()
        return {
            "file": pa.array([source.name for source in self.sources]).take(source),
            "line": line,
            "row": pa.StructArray.from_arrays(columns, self.schema.names[:-2]),
        }
