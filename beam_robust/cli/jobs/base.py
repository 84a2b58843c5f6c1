"""What the jobs have in common."""

import functools
from collections import Counter
from collections.abc import Mapping, Sequence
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

if TYPE_CHECKING:
    from beam_robust.cli.jobs.history import Draft

Outputs = list[tuple[Output, beam.PCollection]]

ONLY_KEY = "all"
GROSS = 10.0  # The score above which a row is an outlier and an alert, even out of its turn.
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


def with_input_row(
    name: str, fields: Mapping[str, pa.DataType], plan: Plan, **options: Any
) -> Output:
    """An output whose records end with where their input row came from, and the row itself."""
    row = pa.struct(list(plan.schema)[:-2])
    schema = pa.schema({**fields, "file": pa.string(), "line": pa.int64(), "row": row})
    return Output(name, schema, functools.partial(_locate, plan=plan), **options)


def _locate(table: pa.Table, plan: Plan) -> pa.Table:
    columns = dict(zip(table.column_names, table.columns, strict=True))
    return pa.table(columns | plan.locate(table["row"].combine_chunks()))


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
