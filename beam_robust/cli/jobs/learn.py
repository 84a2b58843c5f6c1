"""`beam-robust learn`: one model for each key."""

import functools
import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, ClassVar

import apache_beam as beam
import pyarrow as pa
import pyarrow.compute as pc

import river_ext
from beam_robust.cli import notes
from beam_robust.cli.errors import UserError
from beam_robust.cli.jobs import channels, resume, rules, series
from beam_robust.cli.jobs.base import (
    AHEAD,
    ONLY_KEY,
    Past,
    Results,
    columns_of,
    count_late,
    count_values,
    known,
    with_columns,
    with_input_row,
)
from beam_robust.cli.jobs.history import Draft
from beam_robust.cli.jobs.incidents import together
from beam_robust.cli.reading.plan import Plan
from beam_robust.cli.reading.times import INSTANT
from beam_robust.cli.report import feature_column
from beam_robust.cli.writing.manifest import Manifest
from beam_robust.cli.writing.parts import Output
from beam_robust.cli.writing.tally import Tally
from beam_robust.fleet.models import restore
from beam_robust.fleet.records import Fleet, Late, Outlier
from beam_robust.fleet.transform import LearnPerKey
from beam_robust.keyed.machine import EARLIEST
from river_ext.channels.state import MAX_CHANNELS
from river_ext.peers import HALF_LIFE

_LONG_FROM_NOW = 2.0**36
_INTERVAL = ("lower", "upper")
_MODELS_A_BATCH = 256
_MODELS = pa.schema({"key": pa.string(), "snapshot": pa.string()})


@dataclass(frozen=True, kw_only=True)
class Learn:
    """Predicts each row's target, judges the row, and learns it.

    Attributes:
        forecaster: Whether the model is one, with this `circular`.
        horizon: Of its forecasts: rows, or seconds if it is a float.
        channels: As typed, if there is no target.
        expected: Whether the predictions have each channel's expected value.
        timezone: The clock that the seasons follow.
        pool: Whether keys borrow from a shared model: one for each value of `pool_by`, if given.
        peers: Whether keys are predicted from each other: within each value of any `peers_by`.
        rules: Each one's fields, and the `option` that gave it.
        rule_files: The files that this run read rules from, by option.
        resume: The output folder of an earlier run, whose models go on learning.
        reset: Keys whose earlier models are dropped.
        learn_until: See `LearnPerKey`. It is ISO 8601 with a zone, as is the next.
        as_of: The time at which this run judges silences.
    """

    forecaster: bool = False
    circular: float | None = None
    horizon: int | float | None = None
    channels: str | None = None
    expected: bool = False
    lags: int = 0
    curves: bool = True
    seasons: bool = True
    timezone: str = "UTC"
    pool: bool = False
    pool_by: str | None = None
    peers: bool = False
    peers_by: str | None = None
    rules: tuple[dict[str, Any], ...] = ()
    rule_files: Mapping[str, str] | None = None
    resume: str | None = None
    reset: tuple[str, ...] = ()
    sensitivity: float = 1.0
    learn_until: str | None = None
    as_of: str | None = None

    command: ClassVar[str] = "learn"
    judged: ClassVar[str] = "predictions"

    @property
    def outcomes(self) -> tuple[str, ...]:
        passed = ["passed"] * bool(self.learn_until or self.forecaster or self.peers)
        planned = ["planned"] * any("start" in each for each in self.rules)
        return "learned", *passed, *planned, "warming", "filtered", "unlabelled", "late", "invalid"

    def settings(self) -> dict[str, Any]:
        return asdict(self)

    def recall(self, earlier: Manifest | None) -> Past:
        if earlier is None:
            return Past()
        keys, forgotten = [], earlier.ledger.get("forgotten")
        for key, snapshot in resume.snapshots(earlier.state("models")):
            keys.append(key)
            if not earlier.ledger:
                forgotten = max(forgotten or EARLIEST, restore(key, snapshot)[1])
        resume.check_whole(earlier, len(keys))
        for key in sorted(set(self.reset).difference(keys)):
            raise UserError(f"--reset names {key!r}, which has no model in {earlier.folder}.")
        return Past(earlier, forgotten, self.reset)

    def expand(
        self, batches: beam.PCollection, ahead: Any, plan: Plan, past: Past, lateness: float | None
    ) -> Results:
        request = plan.request
        if self.pool and request.key is None:
            raise UserError("--pool lets keys borrow from each other, so it needs --key.")
        if self.peers and request.key is None:
            raise UserError("--peers compares keys with each other, so it needs --key.")
        if self.pool and request.classes:
            raise UserError("--pool takes two labels. Name one of them with --positive.")
        if self.channels and len(request.features) > MAX_CHANNELS:
            problem = f"--channels takes at most {MAX_CHANNELS:,}, not {len(request.features):,}"
            raise UserError(f"{problem}. Give each part of the machine its own run.")
        saved = None
        if self.resume is not None:
            saved = (
                batches.pipeline
                | "EarlierRun" >> beam.Create([past.earlier.state("models")])
                | "ReadModels" >> beam.FlatMap(self._read_models, request.key is not None)
            )
        new_after = None if ahead is None else past.forgotten or EARLIEST
        changes = None
        if lateness is not None and self.rule_files:
            changes = batches | "Rules" >> rules.watched(self.rules, self.rule_files, plan)
        fleet = batches | "Learn" >> self._transform(plan, saved, new_after, lateness, changes)
        if lateness is None:
            told = (fleet.incidents, fleet.open_alerts) | "Told" >> together()
            fleet = fleet._replace(incidents=told)
        if ahead is not None:
            fleet = self._with_ahead(fleet, ahead, plan)
        values = {
            "target": plan.schema.field(request.target).type if request.target else pa.float64(),
            "prediction": pa.string() if request.classes else pa.float64(),
        }
        judged, late = (columns_of(record, "row") | values for record in (Outlier, Late))
        carried = {"row": pa.struct(plan.carried)} if plan.carried else {}
        numbers = list(map(channels.expected_column, request.features)) * self.expected
        numbers += _INTERVAL
        whole = pa.schema(judged | dict.fromkeys(numbers, pa.float64()) | carried)
        outputs = [
            (Output("predictions", whole, _as_written, _count_statuses), fleet.predictions),
            (with_input_row("outliers", judged, plan), fleet.outliers),
            (with_input_row("late", late, plan, count=count_late), fleet.late),
            *[(series.FORECASTS, fleet.forecasts)] * bool(self.horizon),
        ]
        told = fleet.incidents
        if self.channels:
            told |= "Involved" >> beam.Map(channels.with_text)
        if request.key is None:
            told |= "Name/incidents" >> beam.Map(_with_only_key)
            outputs = [
                (output, records | f"Name/{output.name}" >> beam.Map(_with_only_key))
                for output, records in outputs
            ]
        snapshots = (
            fleet.models
            | "Snapshots" >> beam.MapTuple(_as_text)
            | "Snapshots/Batch" >> beam.BatchElements(_MODELS_A_BATCH, _MODELS_A_BATCH)
            | "Snapshots/Columns" >> beam.Map(_model_batch)
        )
        models = Output("models", _MODELS, count=_count_models), snapshots
        for_report = outputs[:1]
        if self.channels:
            for_report.append((channels.for_report(request.features), outputs[0][1]))
        has_effects = self.curves or self.seasons or self.forecaster
        if has_effects and not (self.pool or self.peers or request.classes):
            for_report.append(models)
            if self.curves and not request.classify and set(request.features) - {*plan.categories}:
                for_report.append((_inputs(plan), batches))
        alerts = fleet.incidents, fleet.open_alerts
        return Results([*outputs, models], fleet.invalid, told, for_report, alerts=alerts)

    def restate(self, draft: Draft, tables: Mapping[str, Sequence[str]]) -> None:
        # A key with no new row is forecast again, from the same time.
        draft.restate_repeated(series.FORECASTS, ["key", "made_at", "event_time"])

    def advice(self, tables: Mapping[str, Sequence[str]]) -> list[str]:
        may_pool = not (self.pool or self.peers or self.channels)
        short = notes.about_short_keys(tables["predictions"]) if may_pool else []
        return short + rules.about_unused(self.rules, tables["predictions"])

    def _read_models(self, paths: list[str], keyed: bool) -> Iterator[tuple[str | None, Any]]:
        for key, snapshot in resume.snapshots(paths):
            if key not in self.reset:
                yield key if keyed else None, snapshot

    def _transform(
        self,
        plan: Plan,
        saved: Any,
        new_after: int | None,
        lateness: float | None = None,
        rule_changes: beam.PCollection | None = None,
    ) -> LearnPerKey:
        request = plan.request
        carried = [field.name for field in plan.carried]
        carried += request.features if self.channels else ()  # For the report.
        transform = LearnPerKey(
            self._model(request.classify, bool(request.classes)),
            target=request.target,
            features=request.features,
            key=request.key,
            time=request.time[0],
            warm_start=saved,
            allowed_lateness=lateness or 0.0,
            with_interval=not (request.classify or self.channels),
            with_expected=bool(self.channels),
            horizon=series.horizon_of(self.horizon),
            sensitivity=self.sensitivity,
            learn_until=self.learn_until,
            pool=self.pool_by or self.pool,
            peers=self.peers_by or self.peers,
            rules=rules.resolved(self.rules, plan),
            rule_changes=rule_changes,
            carry=list(dict.fromkeys(carried)),
        )
        transform._options.new_after = new_after
        return transform

    def _with_ahead(self, fleet: Fleet, ahead: beam.PCollection, plan: Plan) -> Fleet:
        """These rows go to copies of their models for which every row is late."""
        key = plan.request.key
        keys = ahead | "Ahead/Keys" >> beam.FlatMap(
            lambda batch: [
                (each, 1) for each in (batch[key].unique().to_pylist() if key else [None])
            ]
        )
        copies = fleet.models | "Ahead/Models" >> beam.FlatMapTuple(
            _if_among, beam.pvalue.AsDict(keys)
        )
        judged = ahead | "Ahead/Judge" >> self._transform(plan, copies, EARLIEST)
        # A key with no other rows has no model to be late for.
        late = (judged.late, judged.predictions) | "Ahead/All" >> beam.Flatten()
        more = {
            "late": late | "Ahead/Late" >> beam.Map(_as_ahead),
            "incidents": judged.incidents | "Ahead/Dated" >> beam.Map(_raised_at_once),
            "outliers": judged.outliers,
            "invalid": judged.invalid,
        }
        both = {n: (getattr(fleet, n), more[n]) | f"Both/{n}" >> beam.Flatten() for n in more}
        return fleet._replace(**both)

    def _model(self, classify: bool, classes: bool) -> Any:
        if self.forecaster:
            return river_ext.RobustForecaster(circular=self.circular, timezone=self.timezone)
        if self.channels:
            return river_ext.RobustChannels()
        options: dict[str, Any] = {
            "curves": "auto" if self.curves else None,
            "seasons": "auto" if self.seasons else None,
            "timezone": self.timezone,
        }
        if classes:
            return river_ext.RobustMulticlassClassifier(**options)
        if classify:
            return river_ext.RobustLogisticRegression(**options)
        options |= {"half_life": HALF_LIFE} if self.peers else {}
        return river_ext.RobustLinearRegression(lags=self.lags, **options)


def _if_among(key: Any, snapshot: Any, keys: Any = None) -> Iterator[tuple[Any, Any]]:
    if key in keys or (keys and snapshot["model"] in ("SharedModel", "Peers")):
        yield key, snapshot | {"monitor": None, "learned_until": _LONG_FROM_NOW}


def _as_ahead(late: pa.RecordBatch) -> pa.RecordBatch:
    return with_columns(late, {"reason": pa.repeat(AHEAD, len(late))})


def _raised_at_once(told: pa.RecordBatch) -> pa.RecordBatch:
    is_alert = told["alert_at"].is_valid()
    return with_columns(told, {"alert_at": pc.if_else(is_alert, told["start"], None)})


def _inputs(plan: Plan) -> Output:
    """The numeric features, which predictions lack, for the report to draw around the curves."""
    request = plan.request
    sources = {"key": request.key, "event_time": request.time[0], "target": request.target}
    types = {"key": pa.string(), "event_time": INSTANT, "target": pa.float64()}
    for index, name in enumerate(request.features):
        if name not in plan.categories:
            sources[feature_column(index)], types[feature_column(index)] = name, pa.float64()
    return Output("inputs", pa.schema(types), functools.partial(_renamed, sources=sources))


def _renamed(table: pa.Table, sources: Mapping[str, str | None]) -> pa.Table:
    return pa.table(
        {new: pa.nulls(len(table)) if old is None else table[old] for new, old in sources.items()}
    )


def _as_written(predictions: pa.Table) -> pa.Table:
    """The ends are empty for a classifier, and for a key's first rows, where they are infinite."""
    columns = dict(zip(predictions.column_names, predictions.columns, strict=True))
    for name in _INTERVAL:
        columns[name] = known(columns.get(name, pa.nulls(len(predictions), pa.float64())))
    if "expected" in columns:
        columns |= {name: known(columns[name]) for name in ("target", "prediction")}
        columns |= channels.expected_columns(columns["expected"])
    if "carried" in columns:
        columns["row"] = columns.pop("carried")
    return pa.table(columns)


def _as_text(key: str | None, snapshot: dict[str, Any]) -> tuple[str, str]:
    return ONLY_KEY if key is None else key, json.dumps(snapshot, separators=(",", ":"))


def _model_batch(pairs: Sequence[tuple[str, str]]) -> pa.RecordBatch:
    return pa.record_batch(list(zip(*pairs, strict=True)), _MODELS)


def _with_only_key(batch: pa.RecordBatch) -> pa.RecordBatch:
    return with_columns(batch, {"key": pa.repeat(ONLY_KEY, len(batch))})


def _count_statuses(predictions: pa.Table) -> Tally:
    return Tally(rows=count_values(predictions["status"]))


def _count_models(models: pa.Table) -> Tally:
    remarks = notes.capped(models) + notes.few_peers(models)
    return Tally(rows=Counter(models=len(models)), notes=remarks)
