"""Running a job, from its inputs to a published output folder."""

import contextlib
import dataclasses
import json
import math
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import apache_beam as beam
import pyarrow as pa
from apache_beam.io.filesystems import FileSystems
from apache_beam.options.pipeline_options import PipelineOptions, StandardOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

from beam_robust.cli import console, notes, progress
from beam_robust.cli.errors import NoRowsError, UserError
from beam_robust.cli.jobs import incidents, lapses, ledger, notices, resume, rules
from beam_robust.cli.jobs.base import Job, Past
from beam_robust.cli.jobs.history import Draft
from beam_robust.cli.jobs.pipeline import add_batch_job, add_live_job
from beam_robust.cli.jobs.spill import GroupOnDisk
from beam_robust.cli.reading import files
from beam_robust.cli.reading.plan import Plan
from beam_robust.cli.reading.request import Request
from beam_robust.cli.reading.streams import Stream
from beam_robust.cli.reading.survey import plan_no_rows, survey
from beam_robust.cli.reading.transform import read_files
from beam_robust.cli.report.folder import add_page, has_news
from beam_robust.cli.writing.folder import taking_turn
from beam_robust.cli.writing.formats import encode
from beam_robust.cli.writing.manifest import LAPSES, LIVE_JOB, SUMMARY, VERSION, Manifest
from beam_robust.cli.writing.tally import Tally
from river_ext.rules import Rulebook

_MOST_REASONS = 20
_SHARD_BYTES, _STREAM_SHARDS = 64 << 20, 16


class Finished(NamedTuple):
    """A run that succeeded.

    Attributes:
        summary: The content of `summary.json`.
        notices: This run's rows of that table.
        tables: The report's tables, as local Parquet files.
    """

    summary: dict[str, Any]
    notices: list[incidents.Record]
    tables: dict[str, list[str]]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Run:
    """A job, and where it reads, runs and writes.

    Attributes:
        earlier: The folder that it goes on from.
        keep: For how many seconds of the input's time the folder keeps results.
        paging: The budget of notices, and where they are sent.
        given: The command's options, and its `notes` on them.
    """

    job: Job
    request: Request
    output: str
    file_format: str
    options: PipelineOptions
    earlier: Manifest | None = None
    overwrite: bool = False
    keep: float | None = None
    paging: notices.Paging = dataclasses.field(default_factory=notices.Paging)
    given: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    @contextlib.contextmanager
    def batch(self, inputs: Sequence[str] | Stream) -> Iterator[Finished]:
        """Runs on input that ends. The outputs are published when the block ends well."""
        with progress.showing("Looking at the input"):
            plan = inputs.plan(self.request) if isinstance(inputs, Stream) else self._survey(inputs)
        console.show_notes(plan.notes)
        with (
            taking_turn(self.output, self.earlier, self.overwrite) as folder,
            tempfile.TemporaryDirectory() as scratch,
        ):
            past, paths = self.job.recall(self.earlier), [source.path for source in plan.sources]
            with self._pipeline() as pipeline:
                if isinstance(inputs, Stream):
                    rows, shards = inputs.read(pipeline, plan), _STREAM_SHARDS
                else:
                    rows, shards = read_files(pipeline, plan), 1 + files.size(paths) // _SHARD_BYTES
                outputs, copies = add_batch_job(
                    rows, self.job, plan, past, folder.staging, self.file_format, shards
                )
                folder.check([output.name for output in outputs], paths)
            tally, draft = Tally.load(folder.staging), Draft(folder, past.earlier)
            for output in outputs:
                draft.add(output.name, tally.paths(output.name))
            with progress.showing("Writing the report"):
                tables = {
                    table: [files.local(path, scratch) for path in tally.paths(name)]
                    for table, name in copies.items()
                }
                found, steps = self._incidents(plan, past, tally, tables, draft)
                job = self._described(plan)
                news = notices.follow(self.paging, job, past, found, steps, tally.outlook, draft)
                for name, records, schema in (
                    ("incidents", found, self._incident_schema),
                    ("notices", news.rows, notices.OUTPUT.schema),
                ):
                    if len(table := pa.Table.from_pylist(records, schema)):
                        staged = folder.stage(encode(table, self.file_format), self.file_format)
                        draft.add(name, [staged])
                summary = self._summary(plan, tally, found, self.job.advice(tables)) | news.counts
                self.job.restate(draft, tables)
                draft.put(SUMMARY, _as_json(summary))
                if tally.outlook:
                    prints = tally.paths(ledger.PRINTS.name)
                    draft.note(tally.outlook, prints, past.forgotten, self.keep)
                is_retry = 0 < tally.rows["repeated"] == tally.rows["read"]
                add_page(draft, folder, past.earlier, summary, tables, is_retry=is_retry)
            yield Finished(summary, news.rows, tables)
            schemas = {
                each.name: (each.schema, each.format or self.file_format) for each in outputs
            }
            draft.publish(schemas, untold=has_news(summary), owed=news.owed)
            console.show_notes(self.paging.deliver(self.output))

    def live(self, stream: Stream) -> None:
        """Runs on a stream until it is stopped, adding files to the outputs as it goes."""
        self.options.view_as(StandardOptions).streaming = True
        plan = stream.plan(self.request)
        with taking_turn(self.output, self.earlier, overwrite=True) as folder:  # It only adds.
            if folder.held.summary:
                raise UserError(f"{self.output} holds a finished run. Name another --output.")
            folder.held.check_free(LIVE_JOB)
            noted = {"version": VERSION, "command": self.job.command, "job": self._described(plan)}
            FileSystems.rename([folder.stage(_as_json(noted))], [folder.held.place(LIVE_JOB)])
        with self._pipeline() as pipeline:
            rows, past = stream.read(pipeline, plan), self.job.recall(self.earlier)
            results = self.job.expand(rows.valid, None, plan, past, stream.lateness)
            told = self.paging.live(results.alerts, self._described(plan), past, stream.lateness)
            results.outputs.append((notices.OUTPUT, told))
            add_live_job(rows, results, plan, self.output, self.file_format, stream)

    @property
    def _incident_schema(self) -> pa.Schema:
        return incidents.suited(incidents.OUTPUT, self.request).schema

    def _survey(self, inputs: Sequence[str]) -> Plan:
        try:
            plan = survey(files.expand(inputs), self.request)
        except NoRowsError as error:
            if self.earlier is None:
                raise
            sensors = self.earlier.summary.get("job", {}).get("sensors", ())
            return plan_no_rows(self.request, sensors, error.message)
        changes = resume.check_units(plan, self.earlier) if self.earlier else ()
        return dataclasses.replace(plan, notes=(*plan.notes, *changes))

    @contextlib.contextmanager
    def _pipeline(self) -> Iterator[beam.Pipeline]:
        # Beam's own default would first try to download Prism.
        runner = self.options.view_as(StandardOptions).runner or FnApiRunner()
        with (
            progress.showing("Running"),
            tempfile.TemporaryDirectory() as scratch,
            beam.Pipeline(runner, self.options) as pipeline,
        ):
            yield pipeline
            if isinstance(pipeline.runner, FnApiRunner):
                pipeline.replace_all([GroupOnDisk(scratch)])

    def _incidents(
        self, plan: Plan, past: Past, tally: Tally, tables: dict[str, list[str]], draft: Draft
    ) -> tuple[list[incidents.Record], list[incidents.Record]]:
        """This run's, and all their records on the way. The draft gets the earlier run's."""
        earlier, schema = past.earlier, incidents.suited(incidents.TOLD, self.request).schema
        steps = incidents.read(tables.pop("told"), schema)
        told = incidents.latest(steps)
        if as_of := self.job.settings().get("as_of"):
            later = list(incidents.as_of(tally.paths("models"), as_of))
            told, steps = told + later, steps + later
        moved: dict[str, float] = dict.fromkeys(past.reset, math.inf)
        if tally.outlook:
            book = Rulebook.of(rules.resolved(getattr(self.job, "rules", ()), plan))
            followed = lapses.Lapses(earlier, past.reset, book)
            followed.follow(tables[self.job.judged], tables.pop(lapses.FAULTS.name))
            told, moved = followed.unexplained(told) + followed.alerts, moved | followed.first
            steps += followed.steps
            draft.put(LAPSES, json.dumps(followed.state).encode())
        before = incidents.read(earlier.written("incidents"), self._incident_schema)
        found, left = incidents.reconcile(told, incidents.latest(before), moved, earlier.untold)
        draft.restate("incidents", pa.Table.from_pylist(left, self._incident_schema))
        return found, steps

    def _described(self, plan: Plan) -> dict[str, Any]:
        """The summary's `job`."""
        request = plan.request
        job: dict[str, Any] = {
            "inputs": [source.name for source in plan.sources],
            "key": request.key,
            "time": list(request.time),
            "features": list(request.features),
        }
        if request.target is not None:
            job |= {
                "target": request.target,
                "classify": request.classify,
                "positive": request.positive,
                "classes": bool(request.classes),
                "categories": plan.categories,
            }
        if request.sensors:
            job |= {"keys": list(request.keys), "sensors": list(request.sensors)}
        return job | self.job.settings()

    def _summary(
        self, plan: Plan, tally: Tally, found: list[incidents.Record], advice: list[str]
    ) -> dict[str, Any]:
        new = tally.rows["read"]
        rows = {name: tally.rows[name] for name in self.job.outcomes}
        reasons = dict(tally.reasons.most_common(_MOST_REASONS))
        if (read := new + tally.rows["reread"]) != sum(rows.values()):
            raise UserError(
                f"{read:,} rows were read, but {sum(rows.values()):,} came out. "
                "The runner lost or repeated rows, so nothing was saved."
            )
        if new == 0 and self.earlier is None:
            raise UserError("The input has no rows.")
        is_told = any(each["kind"] in lapses.KINDS and each["open"] for each in found)
        if new == rows["invalid"] > 0 and not is_told:
            causes = "".join(f"\n  {n:,}: {reason}" for reason, n in list(reasons.items())[:5])
            raise UserError(f"None of the {new:,} rows can be used.{causes}")
        remarks = [*notes.with_counts(tally.notes), *advice, *["No row came."] * (new == 0)]
        console.show_notes(remarks)
        return {
            "version": VERSION,
            "command": self.job.command,
            "format": self.file_format,
            "job": self._described(plan),
            "reading": resume.to_remember(self.given, plan, self.earlier),
            "rows": {"read": read, **rows},
            "repeated": tally.rows["repeated"],
            "empty": new == 0,
            "models": tally.rows["models"],
            "invalid_reasons": reasons,
            "warnings": [
                *self.given.get("notes", ()),
                *plan.notes,
                *remarks,
                *notes.about_invalid(reasons),
            ],
            **incidents.counts(found),
        }


def _as_json(summary: Mapping[str, Any]) -> bytes:
    return (json.dumps(summary, indent=2) + "\n").encode()
