"""Clustering a window that one worker can hold."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

import apache_beam as beam
import numpy as np

from river_ext.cluster.fitting import fit
from river_ext.cluster.lloyd import means
from river_ext.cluster.mergeable import fingerprints
from river_ext.cluster.series import Sketch, sketch_size
from river_ext.cluster.tracking import Extents

from .blocks import Block, select_rows, set_aside
from .pieces import cut
from .results import Pane, Result, with_rows
from .settings import Settings

MAX_ROWS, MAX_VALUES = 10_000_000, 100_000_000

_LOG = logging.getLogger(__name__)


class FitWindowFn(beam.DoFn):
    """`(key id, blocks)` to `(key id, result)`."""

    def __init__(self, settings: Settings, *, streaming: bool) -> None:
        self._settings = settings
        self._streaming = streaming
        self._max_rows = min(MAX_ROWS, MAX_VALUES // len(settings.features))

    def display_data(self) -> dict[str, Any]:
        return self._settings.display_data()

    def process(
        self,
        element: tuple[str, Iterable[bytes]],
        window: Any = beam.DoFn.WindowParam,
        pane: Any = beam.DoFn.PaneInfoParam,
    ) -> Iterator[Any]:
        name, parcels = element
        arriving = (Block.from_bytes(data, len(self._settings.features)) for data in parcels)
        blocks, count = [], 0
        for block in arriving:
            blocks.append(block)
            count += len(block.times)
            if count > self._max_rows:
                yield from self._refuse(chain(blocks, arriving), window)
                return
        if count:
            begin = sketch_blocks if self._settings.uses_past else fit_blocks
            data = begin(self._settings, blocks, Pane.of(window, pane)).to_bytes()
            # Only on a stream do the rows cross another shuffle.
            yield from ((name, piece) for piece in (cut(data) if self._streaming else [data]))

    def _refuse(self, blocks: Iterable[Block], window: Any) -> Iterator[Any]:
        """Fail a batch job. A stream would retry for ever, so there the rows are set aside."""
        reason = (
            f"the window {window} has more than {self._max_rows:,} rows, too many for one worker; "
            "set summary_size=20_000 to cluster it in parallel, or use shorter windows"
        )
        if not self._streaming:
            raise ValueError(reason)
        _LOG.error(reason)
        for block in blocks:
            yield from set_aside(block, reason)


def fit_blocks(settings: Settings, blocks: Sequence[Block], pane: Pane) -> Result:
    """Cluster the rows in the order of their hashes, so that their arrival order cannot matter."""
    points = np.concatenate([block.points for block in blocks])
    hashes = fingerprints(points, np.concatenate([block.times for block in blocks]))
    order = np.argsort(hashes)
    ordered = points[order]
    model, labels, flagged, _, note = fit(settings.options, ordered)
    extents = Extents.of(ordered, labels, model.centers, ~flagged)
    del ordered

    placement = model.place(points)
    placement.labels[order], placement.flagged[order] = labels, flagged
    _settle_ties(blocks, hashes, placement.flagged)
    result = Result(blocks[0].key, pane, model, extents, len(points), note)
    return with_rows(result, blocks, points, placement, settings)


def sketch_blocks(settings: Settings, blocks: Sequence[Block], pane: Pane) -> Result:
    """What can be done before the past is known. The sample is the rows of lowest hash."""
    points = np.concatenate([block.points for block in blocks])
    times = np.concatenate([block.times for block in blocks])
    hashes, size = fingerprints(points, times), min(len(points), sketch_size(settings.options))
    sample = np.argpartition(hashes, size - 1)[:size]
    sample = sample[np.lexsort((hashes[sample], times[sample]))]
    sketch = Sketch.of(settings.options, points[sample], times[sample])
    waiting = [block.to_bytes() for block in blocks]
    return Result.sketched(blocks[0].key, pane, len(points), sketch)._replace(blocks=waiting)


def place_blocks(result: Result, settings: Settings) -> Result:
    """Flag the rows that waited for their model, and move each center to the mean of its rows."""
    blocks = [Block.from_bytes(data, len(settings.features)) for data in result.blocks]
    points, model = np.concatenate([block.points for block in blocks]), result.model
    placement = model.place(points)
    # Sums are taken in the order of the hashes, so that the arrival order cannot show in them.
    order = np.argsort(fingerprints(points, np.concatenate([block.times for block in blocks])))
    sound = order[~placement.flagged[order]]
    ordered = points.take(sound, axis=0)
    # Each is taken from one of its own points, so that an earlier, partial pane cannot show either.
    origins = model.centers.copy()
    origins[placement.labels[sound]] = ordered
    model = model._replace(centers=means(ordered, placement.labels[sound], origins))
    labels, distances = model.assign(points)
    placement = placement._replace(labels=labels, distances=distances)
    extents = Extents.of(ordered, placement.labels[sound], model.centers, np.ones(len(sound)))
    result = result._replace(model=model, extents=extents, blocks=())
    return with_rows(result, blocks, points, placement, settings)


def _settle_ties(blocks: Sequence[Block], hashes: np.ndarray, flagged: np.ndarray) -> None:
    """Where only some of the rows with one point and time are flagged, their text decides which."""
    flagged_hashes = hashes[flagged]
    for shared in np.unique(flagged_hashes[np.isin(flagged_hashes, hashes[~flagged])]):
        tied = hashes == shared
        texts: dict[int, str] = {}
        for positions, rows in select_rows(blocks, tied):
            listed = rows if isinstance(rows, list) else rows.to_pylist()
            texts.update(zip(positions.tolist(), map(repr, listed), strict=True))
        flagged[sorted(texts, key=texts.__getitem__)] = np.sort(flagged[tied])
