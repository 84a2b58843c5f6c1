"""The DoFn for pipelines that group their rows themselves."""

import dataclasses
from collections.abc import Iterable, Iterator
from typing import Any

import apache_beam as beam
import numpy as np

from ..rows import Invalid, RowError
from .blocks import Block, pack_rows
from .features import bounded, point_of
from .history import History
from .in_memory import fit_blocks
from .output import centers_of, rows_of
from .results import Pane
from .settings import COUNTERS, Arguments


@dataclasses.dataclass(eq=False, repr=False)
class ClusterWithOutliersFn(Arguments, beam.DoFn):
    """Clusters each `(key, rows)` of a `GroupByKey`, with the options of `ClusterWithOutliers`.

    `Centers` are its main output; the others are tagged `outliers`, `assignments` and `invalid`.
    All stay in the group's window. Each group is judged alone, its ids start from 0, and a row's
    event time is the group's timestamp: the transform sees to all three.

    Example:
        >>> cluster = ClusterWithOutliersFn(3, features=["temp", "wind"])
        >>> step = beam.ParDo(cluster).with_outputs("outliers", "invalid", main="centers")
    """

    def __post_init__(self) -> None:
        self._settle(keyed=True)

    def process(
        self,
        element: tuple[Any, Iterable[Any]],
        timestamp: Any = beam.DoFn.TimestampParam,
        window: Any = beam.DoFn.WindowParam,
        pane: Any = beam.DoFn.PaneInfoParam,
    ) -> Iterator[Any]:
        key, group = element
        points, rows = [], []
        for row in group:
            try:
                points.append(point_of(row, self.settings.features))
                rows.append(row)
            except RowError as error:
                COUNTERS["invalid"].inc()
                yield beam.TaggedOutput("invalid", Invalid(key, timestamp, str(error), row))
        if rows:
            times = np.full(len(rows), timestamp.micros, np.int64)
            block = Block(key, times, bounded(points), pack_rows(rows))
            result = fit_blocks(self.settings, [block], Pane.of(window, pane))
            result = result._replace(names=History().name(result))
            yield centers_of(result, self.settings)
            yield from rows_of(result, self.settings)
