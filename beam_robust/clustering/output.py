"""From results to the records, or record batches, that users see."""

from collections.abc import Iterator
from itertools import repeat
from typing import Any, NamedTuple

import apache_beam as beam
import numpy as np
import pyarrow as pa
from apache_beam.utils.timestamp import Timestamp

from ..rows import EVENT_TIME, arrow_types
from .blocks import unpack_rows
from .in_memory import place_blocks
from .records import Assignment, Centers
from .results import Placed, Result
from .settings import COUNTERS, Settings

_CENTERS_TYPES, _ROW_TYPES = arrow_types(Centers), arrow_types(Assignment)
_BATCH_ROWS = 65_536

FINDINGS, UNFINISHED = "findings", "unfinished"


class Clustered(NamedTuple):
    """The outputs of either way to cluster.

    Attributes:
        windows: Has the tags `centers` and `findings`.
        rows: Has the tags `outliers`, `assignments` and `unfinished`.
        refused: Valid rows that could not be clustered, if that can happen.
        saved: Each key's history, if a later run is to go on with it.
    """

    windows: Any
    rows: Any
    refused: beam.PCollection | None
    saved: beam.PCollection | None
    fitted: beam.PCollection  # The results, before they are put in order.
    grouped: beam.PCollection  # Has the blocks that came in time.


class ReportFn(beam.DoFn):
    """`(key id, result)` to its centers, and its rows and findings under their tags."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def process(self, element: tuple[str, bytes]) -> Iterator[Any]:
        name, data = element
        result = Result.from_bytes(data)
        if result.blocks:
            result = place_blocks(result, self._settings)
        yield centers_of(result, self._settings)
        yield from rows_of(result, self._settings)
        if self._settings.monitor:
            yield beam.TaggedOutput(FINDINGS, (name, findings_of(result)))


def findings_of(result: Result) -> bytes:
    """The little of a result that incidents are made from."""
    model = result.model._replace(balls=None, judge=None)
    return result._replace(model=model, placed=()).to_bytes()


def centers_of(result: Result, settings: Settings) -> Centers | pa.RecordBatch:
    """The window's record. Its rows are counted in the metrics, unless this is a revision."""
    model, extents, names = result.model, result.extents, result.names
    order, sizes = np.argsort(names.ids), extents.sizes.astype(np.int64)
    with np.errstate(over="ignore"):
        units = 1.0 if model.scales is None else model.scales
        costs = (extents.offsets / units / units).sum(axis=1)
    n_outliers = result.n_rows - int(sizes.sum())
    COUNTERS["revisions" if result.pane.revision else "windows"].inc()
    if result.pane.timing == "on_time":
        COUNTERS["clustered"].inc(result.n_rows - n_outliers)
        COUNTERS["outliers"].inc(n_outliers)
    record = Centers(
        *_pane_fields(result, settings),
        features=list(settings.features),
        centers=model.centers[order].tolist(),
        ids=sorted(names.ids),
        sizes=sizes[order].tolist(),
        radii=np.sqrt(costs / np.maximum(sizes, 1))[order].tolist(),
        new_ids=names.new,
        vanished_ids=names.vanished,
        n_rows=result.n_rows,
        n_outliers=n_outliers,
        cost=float(costs.sum()),
        note=result.note,
    )
    if not settings.columnar:
        return record
    fields = record._asdict().items()
    return pa.record_batch({name: pa.array([it], _CENTERS_TYPES[name]) for name, it in fields})


def rows_of(result: Result, settings: Settings) -> Iterator[beam.TaggedOutput]:
    """The result's rows, tagged `outliers` and `assignments`, and as they came if unfinished."""
    for placed in result.placed:
        if result.unfinished:
            yield beam.TaggedOutput(UNFINISHED, unpack_rows(placed.rows))
        outputs = _batches if settings.columnar else _records
        for tag, output in outputs(result, placed, settings):
            if tag == "outliers" or settings.assignments:
                yield beam.TaggedOutput(tag, output)


def _records(result: Result, placed: Placed, settings: Settings) -> Iterator[tuple[str, Any]]:
    pane, ids, centers = _pane_fields(result, settings), result.names.ids, result.model.centers
    columns = (column.tolist() for column in placed[1:])
    for row, *values in zip(unpack_rows(placed.rows), *columns, strict=True):
        micros, blamed, label, distance, score, outlier = values
        place = Timestamp(micros=micros), ids[label], centers[label].tolist(), distance, score
        feature = settings.features[blamed] if outlier else None
        record = Assignment._make((*pane, *place, outlier, feature, row))
        yield from zip(("assignments", "outliers")[: 1 + outlier], repeat(record))


def _batches(result: Result, placed: Placed, settings: Settings) -> Iterator[tuple[str, Any]]:
    rows: Any = unpack_rows(placed.rows)
    pane = zip(_pane_fields(result, settings), _ROW_TYPES.values(), strict=False)
    columns = [
        *(pa.repeat(pa.scalar(value, kind), len(rows)) for value, kind in pane),
        pa.array(placed.times, EVENT_TIME),
        np.array(result.names.ids, np.int64)[placed.labels],
        pa.array(result.model.centers.tolist(), _ROW_TYPES["center"]).take(placed.labels),
        placed.distances,
        placed.scores,
        placed.flagged,
        pa.array(settings.features).take(pa.array(placed.blamed, mask=~placed.flagged)),
        rows.to_struct_array(),
    ]
    whole = pa.record_batch(columns, names=Assignment._fields)
    for start in range(0, len(whole), _BATCH_ROWS):
        # A slice would be pickled with all of its parent.
        batch = whole.take(np.arange(start, min(start + _BATCH_ROWS, len(whole))))
        yield "assignments", batch
        if len(outliers := batch.filter(batch["outlier"])):
            yield "outliers", outliers


def _pane_fields(result: Result, settings: Settings) -> tuple[Any, Any, Any, str, int]:
    start, end, timing, revision = result.pane
    if start is None or settings.columnar:
        return result.key, start, end, timing, revision
    return result.key, Timestamp(micros=start), Timestamp(micros=end), timing, revision
