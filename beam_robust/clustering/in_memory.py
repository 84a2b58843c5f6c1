"""Clustering a window that one worker can hold."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa
from apache_beam.utils.timestamp import Timestamp

from river_ext.cluster.fitting import fit
from river_ext.cluster.mergeable import fingerprints
from river_ext.cluster.tracking import Extents

from ..rows import EVENT_TIME, Invalid, invalid_batch
from .blocks import Block, select_rows
from .formats import unpack_rows
from .results import Pane, Result, placed_rows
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
            yield name, fit_blocks(self._settings, blocks, Pane.of(window, pane)).to_bytes()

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
            rows = unpack_rows(block.rows) if len(block.times) else []
            if isinstance(rows, list):
                for micros, row in zip(block.times.tolist(), rows, strict=True):
                    record = Invalid(block.key, Timestamp(micros=micros), reason, row)
                    yield beam.TaggedOutput("invalid", record)
            else:
                keys, times = pa.repeat(block.key, len(rows)), pa.array(block.times, EVENT_TIME)
                batch = invalid_batch(rows, reason, keys=keys, times=times)
                yield beam.TaggedOutput("invalid", batch)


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
    placed = placed_rows(blocks, points, model, placement, settings.assignments)
    return Result(blocks[0].key, pane, model, extents, len(points), note, placed)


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
