"""`beam-robust learn`: one model for each key."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import apache_beam as beam
import pyarrow as pa

import river_ext
from beam_robust.cli.jobs.base import Results, count_values, with_input_row
from beam_robust.cli.reading.plan import Plan
from beam_robust.cli.reading.times import INSTANT
from beam_robust.cli.report import Report, learn_report
from beam_robust.cli.writing.parts import Output
from beam_robust.cli.writing.tally import Tally
from beam_robust.fleet import LearnPerKey
from beam_robust.integrations.saved_models import read_snapshots

_ONLY_KEY = "all"
_MODELS = pa.schema({"key": pa.string(), "snapshot": pa.string()})


@dataclass(frozen=True, kw_only=True)
class Learn:
    """Predicts each row's target, judges the row, and learns it.

    Attributes:
        resume: The output folder of an earlier run, whose models go on learning.
    """

    lags: int = 0
    resume: str | None = None

    command: ClassVar[str] = "learn"
    outcomes: ClassVar[tuple[str, ...]] = (
        *("learned", "warming", "filtered", "unlabelled", "late", "invalid"),
    )

    def settings(self) -> dict[str, Any]:
        return {"lags": self.lags, "resume": self.resume}

    def expand(self, batches: beam.PCollection, plan: Plan, lateness: float | None) -> Results:
        request = plan.request
        assert request.target is not None
        model = (
            river_ext.RobustLogisticRegression()
            if request.classify
            else river_ext.RobustLinearRegression(lags=self.lags)
        )
        saved = None
        if self.resume is not None:
            saved = (
                batches.pipeline
                | "EarlierRun" >> beam.Create([self.resume])
                | "ReadModels" >> beam.FlatMap(_read_models, keyed=request.key is not None)
            )
        fleet = batches | "Learn" >> LearnPerKey(
            model,
            target=request.target,
            features=request.features,
            key=request.key,
            time=request.time[0],
            warm_start=saved,
            allowed_lateness=lateness or 0.0,
        )
        predicted = {
            "key": pa.string(),
            "event_time": INSTANT,
            "target": plan.schema.field(request.target).type,
            "prediction": pa.float64(),
        }
        judged = predicted | {
            "status": pa.string(),
            "score": pa.float64(),
            "reason": pa.string(),
            "feature": pa.string(),
        }
        late = predicted | {"reason": pa.string()}
        outputs = [
            (Output("predictions", pa.schema(judged), count=_count_statuses), fleet.predictions),
            (with_input_row("outliers", judged, plan), fleet.outliers),
            (with_input_row("late", late, plan, count=_count_late), fleet.late),
        ]
        if request.key is None:
            outputs = [
                (output, records | f"Name/{output.name}" >> beam.Map(_with_only_key))
                for output, records in outputs
            ]
        models = fleet.models | "Snapshots" >> beam.MapTuple(_model_batch)
        return Results([*outputs, (Output("models", _MODELS), models)], fleet.invalid, outputs[:2])

    def report(self, summary: dict[str, Any], tables: Mapping[str, Sequence[str]]) -> Report:
        return learn_report(summary, predictions=tables["predictions"], outliers=tables["outliers"])


def _read_models(folder: str, keyed: bool) -> Iterator[tuple[str | None, dict[str, Any]]]:
    for key, snapshot in read_snapshots(folder):
        yield key if keyed else None, snapshot


def _model_batch(key: str | None, snapshot: dict[str, Any]) -> pa.RecordBatch:
    text = json.dumps(snapshot, separators=(",", ":"))
    return pa.record_batch([[_ONLY_KEY if key is None else key], [text]], _MODELS)


def _with_only_key(batch: pa.RecordBatch) -> pa.RecordBatch:
    keys = pa.repeat(_ONLY_KEY, len(batch))
    return batch.set_column(batch.schema.get_field_index("key"), "key", keys)


def _count_statuses(predictions: pa.Table) -> Tally:
    return Tally(rows=count_values(predictions["status"]))


def _count_late(late: pa.Table) -> Tally:
    return Tally(rows=Counter(late=len(late)))
