"""`beam-robust cluster`: centers, outliers and incidents for each window."""

import functools
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import apache_beam as beam
import pyarrow as pa
import pyarrow.compute as pc
from apache_beam.transforms.window import FixedWindows
from apache_beam.utils.timestamp import Duration

from beam_robust import ClusterWithOutliers, ClusterWithOutliersPerKey
from beam_robust.cli.errors import UserError
from beam_robust.cli.jobs import cluster_resume
from beam_robust.cli.jobs.base import Results, with_input_row
from beam_robust.cli.jobs.incidents import incident_output
from beam_robust.cli.reading.plan import Plan
from beam_robust.cli.reading.request import Request
from beam_robust.cli.reading.times import INSTANT
from beam_robust.cli.report import Report, cluster_report
from beam_robust.cli.writing.parts import Output
from beam_robust.cli.writing.tally import Tally
from beam_robust.clustering.resuming import Resume
from beam_robust.clustering.transform import ClusterWindows, is_streaming
from beam_robust.rows import invalid_batch

_TIMESTAMP = beam.DoFn.TimestampParam
_MILLISECOND = 1000
_INTEGERS, _FLOATS = pa.list_(pa.int64()), pa.list_(pa.float64())
_WINDOW = {
    "key": pa.string(),
    "window_start": INSTANT,
    "window_end": INSTANT,
    "pane": pa.string(),
    "revision": pa.int64(),
}
_CENTERS = _WINDOW | {
    "features": pa.list_(pa.string()),
    "centers": pa.list_(_FLOATS),
    "ids": _INTEGERS,
    "sizes": _INTEGERS,
    "radii": _FLOATS,
    "new_ids": _INTEGERS,
    "vanished_ids": _INTEGERS,
    "n_rows": pa.int64(),
    "n_outliers": pa.int64(),
    "cost": pa.float64(),
    "note": pa.string(),
}
_PLACED = _WINDOW | {
    "event_time": INSTANT,
    "cluster": pa.int64(),
    "distance": pa.float64(),
    "score": pa.float64(),
    "feature": pa.string(),
}


@dataclass(frozen=True, kw_only=True)
class Cluster:
    """Clusters fixed windows. But for `resume`, the options are those of `ClusterWithOutliers`."""

    window_seconds: float
    clusters: int
    outliers: int | float | str = "auto"
    scale: bool = True
    summary_size: int | None = None
    past: bool = True
    sensitivity: float = 1.0
    resume: str | None = None

    command: ClassVar[str] = "cluster"
    outcomes: ClassVar[tuple[str, ...]] = ("clustered", "outliers", "invalid")

    def settings(self) -> dict[str, Any]:
        return dict(vars(self))

    def expand(self, batches: beam.PCollection, plan: Plan, lateness: float | None) -> Results:
        request, cluster = plan.request, self._transform(plan.request, lateness)
        refused, for_next_run, reread = [], [], None
        if lateness is not None:
            batches, dropped = batches | "Overdue" >> beam.FlatMap(
                _set_overdue_aside, request.time[0], self.window_seconds, lateness
            ).with_outputs("overdue", main="punctual")
            refused.append(dropped)
        if is_streaming(batches):
            if self.resume is not None:
                raise UserError("--resume is for files. A streaming job keeps its own state.")
            clustering = batches | "Cluster" >> cluster
            found = clustering._asdict() | {"incidents": clustering.incidents}
        else:
            earlier = cluster_resume.read_earlier(batches.pipeline, self.resume, plan)
            if self.resume is not None:
                batches, seen = cluster_resume.set_seen_aside(batches, earlier, cluster.settings)
                batches = (batches, earlier.rows) | "WithUnfinished" >> beam.Flatten()
                plan, reread = earlier.plan, earlier.rows | "Reread" >> beam.Map(len)
                refused.append(seen)
            found = (batches, earlier.state) | "Cluster" >> Resume(cluster)
            for_next_run = cluster_resume.outputs(found["state"], found["unfinished"], plan)

        centers = Output("centers", pa.schema(_CENTERS), count=_count), found["centers"]
        outliers = with_input_row("outliers", _PLACED | {"center": _FLOATS}, plan)
        incidents = incident_output(found["incidents"], live=lateness is not None)
        point = pa.struct(dict.fromkeys(request.features, pa.float64()))
        assignments = Output(
            "assignments",
            pa.schema(_PLACED | {"outlier": pa.bool_(), "row": point}),
            functools.partial(_only_features, features=request.features),
        )
        state = for_next_run[:1] if self.resume else []
        return Results(
            [centers, (outliers, found["outliers"]), incidents, *for_next_run],
            [found["invalid"], *refused] | "Refused" >> beam.Flatten(),
            [centers, (assignments, found["assignments"]), incidents, *state],
            reread=reread,
        )

    def advice(self, tables: Mapping[str, Sequence[str]]) -> list[str]:
        return []

    def report(self, summary: dict[str, Any], tables: Mapping[str, Sequence[str]]) -> Report:
        return cluster_report(summary, **tables)

    def _transform(self, request: Request, lateness: float | None) -> ClusterWindows:
        transform: Any = ClusterWithOutliers
        if request.key is not None:
            transform = functools.partial(ClusterWithOutliersPerKey, key=request.key)
        windows = FixedWindows(self.window_seconds)
        return transform(
            self.clusters,
            self.outliers,
            features=request.features,
            scale=self.scale,
            summary_size=self.summary_size,
            assignments=lateness is None,
            time=request.time[0],
            window=beam.WindowInto(windows, allowed_lateness=lateness or 0),
            past=self.past,
            monitor=True,
            sensitivity=self.sensitivity,
        )


def _set_overdue_aside(
    batch: pa.RecordBatch, time: str, window: float, lateness: float, sent: Any = _TIMESTAMP
) -> Iterator[Any]:
    """Keeps the rows of closed windows, which Beam would drop without a trace."""
    width = Duration(window).micros
    last = (batch[time].cast(pa.int64()).to_numpy() // width + 1) * width - _MILLISECOND
    overdue = last + Duration(lateness).micros < sent.micros
    if overdue.any():
        reason = "it was sent after its window had closed; see --lateness"
        yield beam.TaggedOutput("overdue", invalid_batch(batch.filter(overdue), reason))
    if not overdue.all():
        yield batch.filter(~overdue)


def _only_features(table: pa.Table, features: Sequence[str]) -> pa.Table:
    rows = table["row"].combine_chunks()
    point = pa.StructArray.from_arrays([rows.field(name) for name in features], features)
    return table.drop_columns("row").append_column("row", point)


def _count(centers: pa.Table) -> Tally:
    clustered = pc.sum(pc.list_flatten(centers["sizes"]), min_count=0).as_py()
    return Tally(rows=Counter(clustered=clustered, outliers=pc.sum(centers["n_outliers"]).as_py()))
