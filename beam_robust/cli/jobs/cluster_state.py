"""What a `cluster` run leaves for the next: each key's state, and the rows of the last window."""

import dataclasses
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import apache_beam as beam
import pyarrow as pa
import pyarrow.compute as pc

from beam_robust.cli.errors import UserError
from beam_robust.cli.jobs import resume
from beam_robust.cli.jobs.base import Outputs, with_input_row
from beam_robust.cli.reading.plan import Plan, Source
from beam_robust.cli.writing.formats import read_table
from beam_robust.cli.writing.manifest import Manifest
from beam_robust.cli.writing.parts import Output
from beam_robust.cli.writing.tally import Tally

_STATE = Output(
    "state",
    pa.schema({"key": pa.string(), "state": pa.string()}),
    format="parquet",
    count=lambda states: Tally(rows=Counter(models=len(states))),
)
_UNFINISHED = "unfinished"


class Earlier(NamedTuple):
    """What an earlier run left.

    Attributes:
        state: `(key id, JSON)` pairs.
        rows: Those of its unfinished windows, in the schema of `plan`.
        plan: This run's, with the files of those rows added to its sources.
    """

    state: beam.PCollection
    rows: beam.PCollection
    plan: Plan


def outputs(state: beam.PCollection, unfinished: beam.PCollection, plan: Plan) -> Outputs:
    """What a run leaves for the next."""
    states = beam.MapTuple(
        lambda key, data: pa.record_batch([[key], [data.decode()]], _STATE.schema)
    )
    rows = beam.Map(lambda batch: pa.record_batch({"row": batch.to_struct_array()}))
    return [
        (_STATE, state | "StateBatches" >> states),
        (with_input_row(_UNFINISHED, {}, plan, format="parquet"), unfinished | "Kept" >> rows),
    ]


def latest_time(earlier: Manifest) -> int | None:
    """That of any row that a folder has had, once it is clear that the folder is whole."""
    resume.check_whole(earlier, sum(len(read_table(path)) for path in earlier.state(_STATE.name)))
    # The first release saved neither, so its keys start afresh.
    if not (paths := earlier.state(_UNFINISHED)) and earlier.summary["version"] > 1:
        raise UserError(f"{earlier.folder} has lost {_UNFINISHED}/. Restore it.")
    name = earlier.summary["job"]["time"][0]
    times = (pc.max(pc.struct_field(read_table(path)["row"], name)).value for path in paths)
    return max((time for time in times if time is not None), default=None)


def read_earlier(pipeline: beam.Pipeline, earlier: Manifest, plan: Plan) -> Earlier:
    """With no folder, there is no state and there are no rows."""
    states, unfinished = (
        earlier.state(n) if earlier.folder else [] for n in (_STATE.name, _UNFINISHED)
    )
    files = {name for path in unfinished for name in read_table(path)["file"].unique().to_pylist()}
    whole = dataclasses.replace(plan, sources=(*plan.sources, *map(Source, sorted(files))))
    read_rows = beam.FlatMap(_read_rows, whole, earlier.summary["job"] if unfinished else {})
    return Earlier(
        pipeline | "States" >> beam.Create(states) | "ReadStates" >> beam.FlatMap(_read_states),
        pipeline
        | "Unfinished" >> beam.Create(unfinished)
        | "ReadUnfinished" >> read_rows.with_output_types(pa.RecordBatch),
        whole,
    )


def _read_states(path: str) -> Iterator[tuple[str, bytes]]:
    for batch in read_table(path, _STATE.schema).to_batches(256):
        yield from ((row["key"], row["state"].encode()) for row in batch.to_pylist())


def _read_rows(path: str, plan: Plan, earlier: Mapping[str, Any]) -> Iterator[pa.RecordBatch]:
    """The key and the time may have had other names. Any other column is kept if it still fits."""
    request, sources = plan.request, pa.array([source.path for source in plan.sources])
    old_names = {request.key: earlier["key"], request.time[0]: earlier["time"][0]}
    for batch in read_table(path).to_batches(1 << 16):
        rows, columns = pa.RecordBatch.from_struct_array(batch["row"]), []
        for field in list(plan.schema)[:-2]:
            name = old_names.get(field.name, field.name)
            fits = name in rows.schema.names and rows[name].type == field.type
            columns.append(rows[name] if fits else pa.nulls(len(rows), field.type))
        yield pa.record_batch(
            [*columns, pc.index_in(batch["file"], sources), batch["line"]], plan.schema
        )
