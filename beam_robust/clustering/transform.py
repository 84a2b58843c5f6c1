"""The `ClusterWithOutliers` transforms."""

import dataclasses
from typing import Any

import apache_beam as beam
import pyarrow as pa
from apache_beam.options.pipeline_options import StandardOptions
from apache_beam.transforms.core import Windowing
from apache_beam.transforms.trigger import AccumulationMode, DefaultTrigger
from apache_beam.transforms.window import FixedWindows, GlobalWindows, SlidingWindows, WindowFn

from river_ext.monitor import Incident

from .. import incidents
from ..blocks.parcels import as_parcels
from ..rows import Invalid
from ..runners import prevent_lost_rows
from ..upgrade import savepoints
from ..windows import in_global_window, one_copy
from .in_memory import FitWindowFn
from .monitoring import find_incidents
from .naming import with_names
from .output import FINDINGS, UNFINISHED, Clustered, ReportFn
from .overdue import Overdue, first_pane
from .packing import PackBatchesFn, PackRowsFn
from .records import Assignment, Centers, Clustering
from .settings import COUNTERS, Arguments, Settings
from .summarised import cluster_by_summary


@dataclasses.dataclass(eq=False, repr=False, kw_only=True)
class ClusterWindows(Arguments, beam.PTransform):
    """What the transforms with and without keys share."""

    summary_size: int | None = None
    time: str | None = None
    window: WindowFn | beam.WindowInto | None = None
    past: bool = True
    monitor: bool | None = None
    sensitivity: float = 1.0

    def _settle(self, **keys: Any) -> None:
        beam.PTransform.__init__(self)
        super()._settle(
            summary_size=self.summary_size,
            time_column=self.time,
            past=self.past,
            monitor=self.past if self.monitor is None else self.monitor,
            sensitivity=self.sensitivity,
            **keys,
        )
        if not isinstance(self.window, WindowFn | beam.WindowInto | None):
            raise TypeError(
                "window must be a WindowFn, such as FixedWindows(3600), or a beam.WindowInto, "
                f"not {self.window!r}"
            )
        window = beam.WindowInto(self.window) if isinstance(self.window, WindowFn) else self.window
        self._windowing = None if window is None else window.windowing

    def expand(self, rows: Any) -> Any:
        return self.build(rows)[0]

    # The labels below are how a runner matches steps after an update. Never change them.
    def build(
        self, rows: Any, histories: Any = None, watches: Any = None
    ) -> tuple[Clustering, Clustered, Any]:
        """The public outputs, all those of the clustering, and all those of the monitor.

        The two steps that take windows in order go on from any `(key id, JSON)` pairs given.
        """
        prevent_lost_rows(rows.pipeline)
        savepoints.keep_timer_ids(rows.pipeline)
        windowing = _accumulating(self._windowing or rows.windowing)
        settings = _suited(self.settings, windowing)
        streaming = is_streaming(rows)
        _check_windowing(windowing, rows.is_bounded, streaming, settings)
        blocks, unreadable = self._pack(rows, windowing)
        cluster = _cluster_in_memory if settings.summary_size is None else cluster_by_summary
        found = cluster(blocks, settings, streaming=streaming, saved=histories)

        invalid = [self._typed(unreadable, Invalid)]
        if found.refused is not None:
            refused = self._typed(found.refused, Invalid)
            invalid.append(in_global_window(refused, "Refused"))
        if _may_drop_rows(rows, windowing):
            overdue = (blocks, found.grouped) | "Overdue" >> Overdue(settings, windowing)
            invalid.append(self._typed(overdue, Invalid))
        counted = invalid | "Invalid" >> beam.Flatten() | "CountInvalid" >> beam.Map(_counted)
        assignments = self._typed(found.rows.assignments, Assignment)
        clustering = Clustering(
            centers=in_global_window(self._typed(found.windows.centers, Centers), "Centers"),
            outliers=in_global_window(self._typed(found.rows.outliers, Assignment), "Outliers"),
            assignments=in_global_window(assignments, "Assignments"),
            invalid=self._typed(counted, Invalid),
        )
        watched = None
        if settings.monitor:
            findings = as_parcels(found.windows[FINDINGS])
            watched = find_incidents(
                findings, found.fitted, settings, streaming=streaming, saved=watches
            )
            told = {tag: self._typed(watched[tag], Incident) for tag in incidents.TAGS}
            clustering = clustering._replace(**told)
        return clustering, found, watched

    def _pack(self, rows: beam.PCollection, windowing: Windowing) -> tuple[Any, Any]:
        """`(key id, block)` pairs in their windows, and unreadable rows in the global window."""
        if self.settings.columnar or self._windowing is not None:
            rows = one_copy(rows, "Rows")
        pack: beam.ParDo
        if self.settings.columnar:
            rows = in_global_window(rows, "Rows")
            pack = beam.ParDo(PackBatchesFn(self.settings, windowing))
        else:
            if self._windowing is not None:
                rows |= "Window" >> _window_into(windowing)
            pack = _ParDoWithWindowing(PackRowsFn(self.settings, windowing), windowing)
        packed = rows | "Pack" >> pack.with_outputs("invalid", main="blocks")
        blocks = as_parcels(packed.blocks)
        if self.settings.columnar:
            blocks |= "Window" >> _window_into(windowing)
        invalid = self._typed(packed.invalid, Invalid)
        if isinstance(invalid.windowing.windowfn, SlidingWindows):  # Another might read the row.
            invalid = one_copy(invalid, "Invalid")
        return blocks, in_global_window(invalid, "Invalid")

    def _typed(self, output: beam.PCollection, record: type) -> beam.PCollection:
        output.element_type = pa.RecordBatch if self.settings.columnar else record
        return output


@dataclasses.dataclass(eq=False, repr=False)
class ClusterWithOutliers(ClusterWindows):
    """Finds the clusters of each window, and flags the rows that are far from all of them.

    A row is a dict, `beam.Row` or NamedTuple, and its event time is the element's timestamp. The
    result is a `Clustering` of PCollections in the global window. Records name their window,
    and are stamped with its last millisecond.

    The answer does not depend on the arrival order or the bundles. A cluster keeps its id from
    window to window. Each early or late pane restates its whole window, whatever the accumulation
    mode. A row goes to `invalid` if its features are not all finite numbers, or if it comes later
    than its windows allow.

    Args:
        n_clusters: How many centers to find. A window with fewer distinct rows gives fewer.
        n_outliers: How many rows to flag in a window: a count, a share in [0, 1), or `"auto"`,
            which flags next to none in a clean window.
        features: The numeric fields to cluster by.
        scale: Measure each feature in units of its usual spread. Centers stay in your units.
        algorithm: As in `river_ext.KMeansWithOutliers`.
        seed: As in `river_ext.KMeansWithOutliers`.
        assignments: Also put out every row with its cluster.
        summary_size: Cluster each window in parallel, on a summary of this many rows; 20,000 is
            plenty for 20 clusters. Without it, one worker holds a window, of at most 10 million
            rows and 100 million values.
        time: The column of event times. Naming it selects the columnar path, where the input and
            the outputs are Arrow record batches.
        window: A `WindowFn`, or a `beam.WindowInto` with its trigger and allowed lateness. The
            default is the input's windowing.
        past: With `n_outliers="auto"`, judge each window by a bounded summary of the earlier ones
            as well as by itself. A fault that fills a window is then flagged, and a job that keeps
            a schedule is not. False judges each window alone.
        monitor: Whether to put out `incidents`. By default, if `past` is true.
        sensitivity: From 0.1 to 10. Above 1 makes alerts more frequent, and below 1 rarer.

    Example:
        >>> def reading(i):
        ...     temp = 900 if i == 7 else (20 if i % 2 else 60) + i % 5
        ...     return beam.window.TimestampedValue({"temp": temp}, i)
        >>> with beam.Pipeline("FnApiRunner") as pipeline:
        ...     rows = pipeline | beam.Create(range(200)) | beam.Map(reading)
        ...     hourly = rows | beam.WindowInto(beam.window.FixedWindows(3600))
        ...     report = hourly | ClusterWithOutliers(2, features=["temp"])
        ...     _ = report.outliers | beam.Map(lambda outlier: print(outlier.row))
        {'temp': 900}
    """

    def __post_init__(self) -> None:
        self._settle(keyed=False)


@dataclasses.dataclass(eq=False, repr=False, kw_only=True)
class ClusterWithOutliersPerKey(ClusterWindows):
    """`ClusterWithOutliers` for each key on its own, with its own past and cluster ids.

    The input is `(key, row)` pairs, or record batches if `key` and `time` name their columns.
    """

    key: str | None = None

    def __post_init__(self) -> None:
        self._settle(keyed=True, key_column=self.key)


class _ParDoWithWindowing(beam.ParDo):
    """Changes how panes accumulate. `WindowInto` would also assign the windows a second time."""

    def __init__(self, fn: beam.DoFn, windowing: Windowing) -> None:
        super().__init__(fn)
        self._output_windowing = windowing

    def get_windowing(self, inputs: Any) -> Windowing:
        return self._output_windowing


def is_streaming(rows: beam.PCollection) -> bool:
    return not rows.is_bounded or bool(rows.pipeline.options.view_as(StandardOptions).streaming)


# The labels below are how a runner matches steps after an update. Never change them.
def _cluster_in_memory(
    blocks: beam.PCollection, settings: Settings, *, streaming: bool, saved: beam.PCollection | None
) -> Clustered:
    fit = beam.ParDo(FitWindowFn(settings, streaming=streaming))
    grouped = blocks | "Group" >> beam.GroupByKey()
    if not blocks.is_bounded and _fires_once(blocks.windowing):
        grouped |= "FirstPane" >> beam.FlatMap(first_pane)
    fitted = grouped | "Fit" >> fit.with_outputs("invalid", main="results")
    results, saved = with_names(
        as_parcels(fitted.results), settings, streaming=streaming, saved=saved
    )
    outputs = results | "Report" >> beam.ParDo(ReportFn(settings)).with_outputs(
        "outliers", "assignments", FINDINGS, UNFINISHED, main="centers"
    )
    return Clustered(outputs, outputs, fitted.invalid, saved, fitted.results, grouped)


def _suited(settings: Settings, windowing: Windowing) -> Settings:
    """The global window has none before it, and a sliding one is only partly new."""
    windowfn = windowing.windowfn
    if isinstance(windowfn, GlobalWindows):
        return dataclasses.replace(settings, past=False)
    settings = dataclasses.replace(settings, takes_late_rows=windowing.allowed_lateness > 0)
    if not isinstance(windowfn, FixedWindows | SlidingWindows):
        return settings
    period = windowfn.period.micros if isinstance(windowfn, SlidingWindows) else None
    size, lateness = windowfn.size.micros, windowing.allowed_lateness.micros
    ends = period or size, windowfn.offset.micros + size, lateness
    return dataclasses.replace(settings, period=period, ends=ends)


def _accumulating(windowing: Windowing) -> Windowing:
    """A late row clustered alone would be its own center, so a pane holds all its window's rows.

    The global window has no end, and keeps its mode.
    """
    if isinstance(windowing.windowfn, GlobalWindows):
        return windowing
    # The timestamp combiner is left out too: a result is due at the end of its window.
    if _fires_once(windowing):
        return Windowing(windowing.windowfn)
    return Windowing(
        windowing.windowfn,
        windowing.triggerfn,
        AccumulationMode.ACCUMULATING,
        allowed_lateness=float(windowing.allowed_lateness),
    )


def _may_drop_rows(rows: beam.PCollection, windowing: Windowing) -> bool:
    return not (rows.is_bounded or isinstance(windowing.windowfn, GlobalWindows))


def _fires_once(windowing: Windowing) -> bool:
    return windowing.triggerfn == DefaultTrigger() and windowing.allowed_lateness == 0


def _check_windowing(
    windowing: Windowing, bounded: bool, streaming: bool, settings: Settings
) -> None:
    endless = not bounded and isinstance(windowing.windowfn, GlobalWindows)
    if endless and windowing.triggerfn == DefaultTrigger():
        raise ValueError(
            "a stream's global window never ends, so nothing would come out; "
            "give ClusterWithOutliers a window, such as window=FixedWindows(3600)"
        )
    if settings.summary_size is None:
        return
    if not _fires_once(windowing):
        raise ValueError(
            "summary_size reads each window several times, so it needs the default trigger "
            "and no allowed lateness"
        )
    if streaming and windowing.windowfn.is_merging():
        raise ValueError("on a stream, summary_size needs fixed or sliding windows, not sessions")


def _window_into(windowing: Windowing) -> beam.WindowInto:
    return beam.WindowInto(windowing, allowed_lateness=windowing.allowed_lateness)


def _counted(invalid: Any) -> Any:
    COUNTERS["invalid"].inc(invalid.num_rows if isinstance(invalid, pa.RecordBatch) else 1)
    return invalid
