"""The Beam graph: read, run the job, write."""

import dataclasses
import math
from collections import Counter

import apache_beam as beam
from apache_beam.transforms import trigger
from apache_beam.transforms.window import GlobalWindows

from beam_robust.cli.jobs import incidents, ledger, notices
from beam_robust.cli.jobs.base import INVALID_OUTPUT, Job, Outputs, Past, Results, as_invalid
from beam_robust.cli.reading.plan import Plan
from beam_robust.cli.reading.streams import Stream
from beam_robust.cli.reading.transform import Rows
from beam_robust.cli.writing.parts import Output, WritePartsFn
from beam_robust.cli.writing.tally import Tally
from beam_robust.clustering.transform import is_streaming


def add_batch_job(
    rows: Rows, job: Job, plan: Plan, past: Past, folder: str, file_format: str, shards: int
) -> tuple[list[Output], dict[str, str]]:
    """Writes everything under `folder`, and at last the `Tally`.

    Returns the user's outputs, and for each table that the command reads afterwards, the output
    that holds it as Parquet.
    """
    tallies = [
        rows.read | "CountRead" >> beam.Map(lambda count: Tally(rows=Counter(read=count))),
        rows.notes | "CountNotes" >> beam.Map(lambda notes: Tally(notes=notes)),
    ]
    ahead = None
    tables: Outputs = []
    if job.command != "predict" and not is_streaming(rows.valid):
        rows, ahead, tables, counted = ledger.sift(rows, plan.request, past, shards)
        tallies += [*counted, _write(*tables.pop(), folder, "parquet")]
    results = job.expand(rows.valid, ahead, plan, past, None)
    outputs = _with_invalid(results, rows, plan)
    tallies += [*results.tallies, *(_write(*each, folder, file_format) for each in outputs)]
    tables += [
        (incidents.suited(incidents.TOLD, plan.request), results.told),
        *results.report_tables,
    ]
    copies = {}
    for table, batches in tables:
        copy = table
        if file_format != "parquet" or all(table is not output for output, _ in outputs):
            copy = dataclasses.replace(table, name=f"report-{table.name}", count=None)
            tallies.append(_write(copy, batches, folder, "parquet"))
        copies[table.name] = copy.name
    _ = (
        tallies
        | "Tallies" >> beam.Flatten()
        | "AddUp" >> beam.CombineGlobally(lambda each: Tally.total(each))
        | "SaveTally" >> beam.Map(lambda tally: tally.save(folder))
    )
    return [
        *(output for output, _ in outputs),
        incidents.suited(incidents.OUTPUT, plan.request),
        notices.OUTPUT,
    ], copies


def add_live_job(
    rows: Rows, results: Results, plan: Plan, folder: str, file_format: str, stream: Stream
) -> None:
    """Adds a file to each output that has news, every `stream.flush_every` seconds."""
    seconds = math.ceil(stream.flush_every)  # The trigger takes no fractions.
    told = incidents.suited(incidents.OUTPUT, plan.request), results.told
    for output, batches in [*_with_invalid(results, rows, plan), told]:
        _ = (
            batches
            | f"Flush/{output.name}"
            >> beam.WindowInto(
                GlobalWindows(),
                trigger=trigger.Repeatedly(trigger.AfterProcessingTime(seconds)),
                accumulation_mode=trigger.AccumulationMode.DISCARDING,
            )
            | f"Key/{output.name}" >> beam.WithKeys(output.name)
            | f"Gather/{output.name}" >> beam.GroupByKey()
            | f"Unkey/{output.name}" >> beam.FlatMapTuple(lambda _, batches: batches)
            | f"Write/{output.name}" >> beam.ParDo(WritePartsFn(folder, output, file_format))
        )


def _with_invalid(results: Results, rows: Rows, plan: Plan) -> Outputs:
    rejected = results.invalid | "Rejected" >> beam.Map(as_invalid, plan)
    return [
        *results.outputs,
        (INVALID_OUTPUT, (rows.invalid, rejected) | "Invalid" >> beam.Flatten()),
    ]


def _write(
    output: Output, batches: beam.PCollection, folder: str, file_format: str
) -> beam.PCollection:
    return (
        batches
        | f"Unwindow/{output.name}" >> beam.WindowInto(GlobalWindows())
        | f"Write/{output.name}" >> beam.ParDo(WritePartsFn(folder, output, file_format))
    )
