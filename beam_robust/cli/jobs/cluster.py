"""`beam-robust cluster`: centers, outliers and incidents for each window."""

import functools
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import apache_beam as beam
import pyarrow as pa
import pyarrow.compute as pc
from apache_beam.transforms.window import FixedWindows
from apache_beam.utils.timestamp import Duration

from beam_robust import Assignment, Centers, ClusterWithOutliers, ClusterWithOutliersPerKey
from beam_robust.blocks.parcels import as_parcels
from beam_robust.cli.errors import UserError
from beam_robust.cli.jobs import cluster_late, cluster_state
from beam_robust.cli.jobs.base import (
    AHEAD,
    Past,
    Results,
    columns_of,
    count_late,
    with_columns,
    with_input_row,
)
from beam_robust.cli.jobs.cluster_state import Earlier
from beam_robust.cli.jobs.history import Draft
from beam_robust.cli.jobs.incidents import together
from beam_robust.cli.reading.plan import Plan
from beam_robust.cli.reading.request import Request
from beam_robust.cli.reading.times import micros
from beam_robust.cli.writing.formats import read_table
from beam_robust.cli.writing.manifest import Manifest
from beam_robust.cli.writing.parts import Output
from beam_robust.cli.writing.tally import Tally
from beam_robust.clustering.resuming import Resume
from beam_robust.clustering.transform import ClusterWindows, is_streaming

_CENTERS = columns_of(Centers)
_PLACED = columns_of(Assignment, "center", "outlier", "row")
_OUTLIERS = _PLACED | {"center": pa.list_(pa.float64())}
_CLOSED = "an earlier run has finished its window"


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
    judged: ClassVar[str] = "assignments"
    outcomes: ClassVar[tuple[str, ...]] = ("clustered", "outliers", "late", "invalid")

    def settings(self) -> dict[str, Any]:
        return dict(vars(self))

    def recall(self, earlier: Manifest | None) -> Past:
        if earlier is None:
            return Past()
        return Past(earlier, earlier.ledger.get("forgotten", cluster_state.latest_time(earlier)))

    def expand(
        self, batches: beam.PCollection, ahead: Any, plan: Plan, past: Past, lateness: float | None
    ) -> Results:
        request, cluster = plan.request, self._transform(plan.request, lateness)
        outputs, tallies = [], []
        if is_streaming(batches):
            if self.resume is not None:
                raise UserError("--resume is for files. A streaming job keeps its own state.")
            found = (batches | "Cluster" >> cluster)._asdict()
        else:
            earlier = cluster_state.read_earlier(batches.pipeline, past.earlier, plan)
            found, plan = self._resumed(batches, ahead, earlier, cluster, past), earlier.plan
            outputs = cluster_state.outputs(found["state"], found["unfinished"], plan)
            late = with_input_row("late", cluster_late.FIELDS, plan, count=count_late)
            outputs.append((late, found["late"]))
            reread = beam.Map(lambda batch: Tally(rows=Counter(reread=len(batch))))
            tallies.append(earlier.rows | "Reread" >> reread)

        centers = Output("centers", pa.schema(_CENTERS), count=_count), found["centers"]
        outliers = with_input_row("outliers", _OUTLIERS, plan), found["outliers"]
        point = pa.struct(dict.fromkeys(request.features, pa.float64()))
        assignments = Output(
            "assignments",
            pa.schema(_PLACED | {"outlier": pa.bool_(), "row": point}),
            functools.partial(_only_features, features=request.features),
        )
        return Results(
            [centers, outliers, *outputs],
            found["invalid"],
            found["incidents"],
            [centers, (assignments, found["assignments"])],
            tallies=tallies,
            alerts=(found["incidents"], found["open_alerts"]),
        )

    def restate(self, draft: Draft, tables: Mapping[str, Sequence[str]]) -> None:
        for centers in map(read_table, tables["centers"]):
            if len(starts := centers.filter(pc.field("revision") > 0)["window_start"].unique()):
                draft.restate_windows("centers", starts)
                draft.restate_windows("outliers", starts)
                return

    def advice(self, tables: Mapping[str, Sequence[str]]) -> list[str]:
        return []

    def _resumed(
        self, batches: Any, ahead: Any, earlier: Earlier, cluster: ClusterWindows, past: Past
    ) -> dict[str, beam.PCollection]:
        """The outputs of `Resume`, and those of the rows that can join no window."""
        apart, settings = [ahead | "Ahead" >> beam.WithKeys(AHEAD)], cluster.settings
        if self.resume is not None:
            split = cluster_late.set_apart(batches, earlier.state, settings, past.forgotten)
            batches = (split.in_time, earlier.rows) | "WithUnfinished" >> beam.Flatten()
            apart.append(split.late | "TooLate" >> beam.WithKeys(_CLOSED))
        found = (batches, earlier.state) | "Cluster" >> Resume(cluster)
        found["incidents"] = (found["incidents"], found["open_alerts"]) | "Told" >> together()
        states = beam.pvalue.AsMultiMap(as_parcels(found["state"]))
        judge = beam.FlatMap(cluster_late.judge, settings, past.forgotten, states)
        tags = "invalid", "incidents", "outliers"
        judged = (
            apart | "Apart" >> beam.Flatten() | "Judge" >> judge.with_outputs(*tags, main="late")
        )
        placed = judged.outliers | "Placed" >> beam.Map(_placed, self.window_seconds)
        for tag, more in zip(tags, (judged.invalid, judged.incidents, placed), strict=True):
            found[tag] = (found[tag], more) | f"Both/{tag}" >> beam.Flatten()
        return found | {"late": judged.late}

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


def _placed(late: pa.RecordBatch, window: float) -> pa.RecordBatch:
    """Late rows as outliers, which are in a window and in no cluster."""
    width = Duration(window).micros
    start = micros(late["event_time"]) // width * width
    known = {"window_start": start, "window_end": start + width, "pane": ["late"] * len(late)}
    blank, absent = [None] * len(late), _OUTLIERS.keys() - set(late.schema.names)
    return with_columns(late, {n: pa.array(known.get(n, blank), _OUTLIERS[n]) for n in absent})


def _only_features(table: pa.Table, features: Sequence[str]) -> pa.Table:
    rows = table["row"].combine_chunks()
    point = pa.StructArray.from_arrays([rows.field(name) for name in features], features)
    return with_columns(table, {"row": point})


def _count(centers: pa.Table) -> Tally:
    clustered = pc.sum(pc.list_flatten(centers["sizes"]), min_count=0).as_py()
    return Tally(rows=Counter(clustered=clustered, outliers=pc.sum(centers["n_outliers"]).as_py()))
