"""What the jobs have in common."""

import functools
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol

import apache_beam as beam
import pyarrow as pa
import pyarrow.compute as pc

from beam_robust.cli import sql
from beam_robust.cli.reading.convert import INVALID
from beam_robust.cli.reading.plan import Plan
from beam_robust.cli.writing.manifest import Manifest
from beam_robust.cli.writing.parts import Output
from beam_robust.cli.writing.tally import Tally
from beam_robust.rows import arrow_types, invalid_batch

if TYPE_CHECKING:
    from beam_robust.cli.jobs.history import Draft

Outputs = list[tuple[Output, beam.PCollection]]

ONLY_KEY = "all"
AHEAD = "the time is far ahead of the other rows"


class Past(NamedTuple):
    """What a run goes on from.

    Attributes:
        earlier: The resumed folder's, or else an empty one.
        forgotten: The time up to which a row may have been read, though the ledger lacks it.
        reset: The keys that start afresh.
    """

    earlier: Manifest = Manifest("")
    forgotten: int | None = None
    reset: tuple[str, ...] = ()


class Results(NamedTuple):
    """What a job makes of the valid rows.

    Attributes:
        outputs: For the user.
        invalid: The transform's batches of rows that it could not use.
        told: Its batches of incidents.
        report_tables: What the command reads afterwards, as Parquet. Some are among the outputs.
        alerts: The transform's own `incidents` and `open_alerts`, for a live run's notices.
    """

    outputs: Outputs
    invalid: beam.PCollection
    told: beam.PCollection
    report_tables: Outputs
    tallies: Sequence[beam.PCollection] = ()
    alerts: Sequence[beam.PCollection] = ()


class Job(Protocol):
    """`learn` or `cluster`, with its options."""

    command: ClassVar[str]
    judged: ClassVar[str]  # The report's table that has a score for each row.

    @property
    def outcomes(self) -> tuple[str, ...]:
        """What may become of a row."""

    def settings(self) -> dict[str, Any]:
        """Its options, for the summary."""

    def recall(self, earlier: Manifest | None) -> Past:
        """Checks that the resumed folder is whole."""

    def expand(
        self, batches: beam.PCollection, ahead: Any, plan: Plan, past: Past, lateness: float | None
    ) -> Results:
        """Adds the job to a pipeline. It only judges the batches that are `ahead`, if any can be.

        `lateness` is None unless the input is a live stream.
        """

    def restate(self, draft: "Draft", tables: Mapping[str, Sequence[str]]) -> None:
        """Takes back the earlier run's results that this one gives anew."""

    def advice(self, tables: Mapping[str, Sequence[str]]) -> list[str]:
        """What might serve the user better, from the report's tables."""


def columns_of(record: type, *left_out: str) -> dict[str, pa.DataType]:
    """Those of a transform's records. The command's keys are text."""
    types = arrow_types(record) | {"key": pa.string()}
    return {name: kind for name, kind in types.items() if name not in left_out}


def with_columns(rows: Any, columns: Mapping[str, Any]) -> Any:
    """A table or a batch, with these in the place of any columns of the same names."""
    return rows.from_pydict(dict(zip(rows.column_names, rows.columns, strict=True)) | {**columns})


def known(numbers: pa.ChunkedArray) -> pa.ChunkedArray:
    """With null for NaN and infinity."""
    return pc.if_else(pc.is_finite(numbers), numbers, None)


def split_off(rows: pa.RecordBatch, chosen: Any, tag: str, reason: str = "") -> Iterator[Any]:
    """Tags the chosen rows, as invalid ones if there is a reason, and gives the others."""
    if chosen.any():
        apart = rows.filter(chosen)
        yield beam.TaggedOutput(tag, invalid_batch(apart, reason) if reason else apart)
    if not chosen.all():
        yield rows.filter(~chosen) if chosen.any() else rows


def with_input_row(
    name: str, fields: Mapping[str, pa.DataType], plan: Plan, **options: Any
) -> Output:
    """An output whose records end with where their input row came from, and the row itself."""
    row = pa.struct(list(plan.schema)[:-2])
    schema = pa.schema({**fields, "file": pa.string(), "line": pa.int64(), "row": row})
    return Output(name, schema, functools.partial(_locate, plan=plan), **options)


def _locate(table: pa.Table, plan: Plan) -> pa.Table:
    return with_columns(table, plan.locate(table["row"].combine_chunks()))


def as_invalid(batch: pa.RecordBatch, plan: Plan) -> pa.RecordBatch:
    """A transform's invalid rows in the form of the reader's."""
    found = plan.locate(batch["row"])
    text = sql.as_json(pa.Table.from_struct_array(found["row"]))
    return pa.record_batch(
        [found["file"], found["line"], batch["reason"], text], INVALID_OUTPUT.schema
    )


def count_values(column: pa.ChunkedArray) -> Counter[str]:
    """How often each value occurs."""
    values, counts = pc.value_counts(column).flatten()
    return Counter(dict(zip(values.to_pylist(), counts.to_pylist(), strict=True)))


def count_late(late: pa.Table) -> Tally:
    """For the output `late`."""
    return Tally(rows=Counter(late=len(late)))


def _count_invalid(table: pa.Table) -> Tally:
    return Tally(rows=Counter(invalid=len(table)), reasons=count_values(table["reason"]))


INVALID_OUTPUT = Output("invalid", pa.schema(list(INVALID)[:4]), count=_count_invalid)
