"""Clustering a window that no worker holds, in parallel passes over its blocks.

1. A uniform sample gives rough centers.
2. A sample by distance from those gives the centers.
3. With a stated number of outliers, a histogram of distances gives their limit.
4. Each block is flagged where it lies, and the clusters' sizes are added up.

With a past, one uniform sample is the window's sketch, and takes the place of the first three.
Each pass ends in a CombineFn, and the next is given its result.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import apache_beam as beam
import numpy as np
from apache_beam.utils.windowed_value import WindowedValue

from river_ext.cluster.mergeable import Histogram, Sample
from river_ext.cluster.series import Sketch
from river_ext.cluster.tracking import Extents

from ..blocks.parcels import PARCEL, as_parcels, pack, unpack
from .blocks import Block, set_aside
from .joining import join_results
from .naming import with_names
from .output import FINDINGS, UNFINISHED, Clustered, ReportFn, rows_of
from .overdue import REASON, first_pane
from .results import Pane, Result, with_rows
from .settings import Settings
from .slots import Slots

_PARTS_PER_MERGE = 64


class _Pass:
    """What to gather from a block, how to merge that, and what to conclude from it."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.size = settings.summary_size or 0

    def gather(self, block: Block, known: Result) -> Iterator[Any]:
        """Yield a tuple of arrays, and any tagged outputs."""
        raise NotImplementedError

    def merge(self, parts: list[tuple[np.ndarray, ...]]) -> tuple[np.ndarray, ...]:
        raise NotImplementedError

    def conclude(self, known: Any, arrays: tuple[np.ndarray, ...], pane: Pane) -> Result:
        raise NotImplementedError


class _Sampling(_Pass):
    def gather(self, block: Block, known: Result | None) -> Iterator[Any]:
        yield Sample.merge([Sample.of(block.points, block.times, known and known.model)], self.size)

    def merge(self, parts: list[tuple[np.ndarray, ...]]) -> tuple[np.ndarray, ...]:
        return Sample.merge([Sample(*part) for part in parts], self.size)

    def conclude(self, known: Any, arrays: tuple[np.ndarray, ...], pane: Pane) -> Result:
        sample = Sample(*arrays)
        model, labels, flagged, _, note = sample.fit(self.settings.options)
        extents = Extents.of(sample.points, labels, model.centers, sample.weights() * ~flagged)
        return Result(known[0], pane, model, extents, int(sample.totals.sum()), note)


class _Sketching(_Sampling):
    """Each point has its time as one more coordinate, to be put in order by."""

    def gather(self, block: Block, known: Result | None) -> Iterator[Any]:
        timed = np.column_stack([block.points, block.times])
        yield Sample.merge([Sample.of(timed, block.times, None)], self.size)

    def conclude(self, known: Any, arrays: tuple[np.ndarray, ...], pane: Pane) -> Result:
        sample = Sample(*arrays)
        copies = np.ceil(sample.copies * min(1, self.size / sample.copies.sum())).astype(int)
        timed = np.repeat(sample.points, copies, axis=0)
        timed = timed[np.argsort(timed[:, -1], kind="stable")]
        sketch = Sketch.of(self.settings.options, timed[:, :-1].copy(), timed[:, -1].copy())
        return Result.sketched(known[0], pane, int(sample.totals.sum()), sketch)


class _Limiting(_Pass):
    def gather(self, block: Block, known: Result) -> Iterator[Any]:
        yield Histogram.of(block.points, known.model)

    def merge(self, parts: list[tuple[np.ndarray, ...]]) -> tuple[np.ndarray, ...]:
        return Histogram.merge([Histogram(*part) for part in parts])

    def conclude(self, known: Any, arrays: tuple[np.ndarray, ...], pane: Pane) -> Result:
        result = Result.from_bytes(known[1])
        n_outliers: Any = self.settings.options.n_outliers
        if n_outliers >= result.n_rows:
            return result
        limit = Histogram(*arrays).limit(n_outliers)
        return result._replace(model=result.model._replace(limit=limit))


class _Flagging(_Pass):
    """A part is the clusters' extents, the number of rows, and the slots if there is a monitor."""

    def gather(self, block: Block, known: Result) -> Iterator[Any]:
        model, points = known.model, block.points
        placement = model.place(points)
        extents = Extents.of(points, placement.labels, model.centers, ~placement.flagged)
        placed = with_rows(known, [block], points, placement, self.settings)
        yield (*extents, len(points), *(placed.slots or ()))
        yield from rows_of(placed, self.settings)

    def merge(self, parts: list[tuple[np.ndarray, ...]]) -> tuple[np.ndarray, ...]:
        # A part of format 1 has the extents alone, and so has any sum that it is in.
        columns = list(zip(*parts, strict=False))
        slots = [Slots(*pair) for pair in zip(*columns[3:], strict=True)]
        sums = (np.sum(column, axis=0) for column in columns[:3])
        return *sums, *(Slots.merge(slots) if slots else ())

    def conclude(self, known: Any, arrays: tuple[np.ndarray, ...], pane: Pane) -> Result:
        result = Result.from_bytes(known[1])
        return result._replace(
            extents=Extents(*arrays[:2]),
            n_rows=int(arrays[2]) if arrays[2:] else result.n_rows,
            slots=Slots(*arrays[3:]) if arrays[3:] else None,
        )


class _GatherFn(beam.DoFn):
    def __init__(self, step: _Pass) -> None:
        self._step = step

    def display_data(self) -> dict[str, Any]:
        return self._step.settings.display_data()

    def process(self, element: Any, window: Any = beam.DoFn.WindowParam) -> Iterator[Any]:
        name, data, *joined = element
        packed = joined[0] if joined else None  # The first pass has no result to go by.
        block = Block.from_bytes(data, len(self._step.settings.features))
        if packed == b"":
            yield from set_aside(block, REASON) if isinstance(self._step, _Flagging) else ()
            return
        known: Any = packed and Result.from_bytes(packed)
        for output in self._step.gather(block, known):
            if isinstance(output, beam.TaggedOutput):
                stamped = WindowedValue(output.value, known.pane.timestamp, (window,))
                yield beam.TaggedOutput(output.tag, stamped)
            else:
                yield name, pack(((block.key, packed), tuple(output)))


class SummariseFn(beam.CombineFn):
    """Merges packed parts. An accumulator is a short list of them, a few summaries large."""

    def __init__(self, step: _Pass) -> None:
        self._step = step
        self._capacity = 4 * step.size * 8 * (len(step.settings.features) + 3)

    def create_accumulator(self) -> list[bytes]:
        return []

    def add_input(self, accumulator: list[bytes], element: bytes) -> list[bytes]:
        accumulator.append(element)
        full = len(accumulator) >= _PARTS_PER_MERGE or sum(map(len, accumulator)) > self._capacity
        return self.compact(accumulator) if full else accumulator

    def merge_accumulators(self, accumulators: Iterable[list[bytes]]) -> list[bytes]:
        merged: list[bytes] = []
        for accumulator in accumulators:
            for element in accumulator:
                merged = self.add_input(merged, element)
        return merged

    def compact(self, accumulator: list[bytes]) -> list[bytes]:
        if len(accumulator) < 2:
            return accumulator
        known, parts = zip(*map(unpack, accumulator), strict=True)
        return [pack((known[0], tuple(self._step.merge(list(parts)))))]

    def extract_output(self, accumulator: list[bytes]) -> bytes:
        return self.compact(accumulator)[0]


def _conclude(
    element: PARCEL,
    step: _Pass,
    window: Any = beam.DoFn.WindowParam,
    pane: Any = beam.DoFn.PaneInfoParam,
) -> Iterator[PARCEL]:
    for name, data in first_pane(element, pane):
        known, arrays = unpack(data)
        yield name, step.conclude(known, arrays, Pane.of(window, None)).to_bytes()


# The labels below are how a runner matches steps after an update. Never change them.
def cluster_by_summary(
    blocks: beam.PCollection, settings: Settings, *, streaming: bool, saved: beam.PCollection | None
) -> Clustered:
    """What comes of `(key id, block)` pairs, still in their windows."""

    def with_results(label: str, results: beam.PCollection) -> beam.PCollection:
        return join_results(label, blocks, results, streaming=streaming)

    def run(label: str, step: _Pass, joined: beam.PCollection) -> tuple[Any, Any]:
        gather = beam.ParDo(_GatherFn(step))
        is_last = isinstance(step, _Flagging)
        tags = ("outliers", "assignments", "invalid", UNFINISHED) if is_last else ()
        gathered = joined | label >> gather.with_outputs(*tags, main="parts")
        return gathered, (
            as_parcels(gathered.parts)
            | f"{label}Merge" >> beam.CombinePerKey(SummariseFn(step)).with_output_types(PARCEL)
            | f"{label}Conclude" >> beam.FlatMap(_conclude, step).with_output_types(PARCEL)
        )

    if settings.uses_past:
        _, results = run("Sketch", _Sketching(settings), blocks)
    else:
        _, results = run("Sample", _Sampling(settings), blocks)
        _, results = run("Summarise", _Sampling(settings), with_results("Summarise", results))
    if settings.options.n_outliers not in ("auto", 0):
        _, results = run("Limit", _Limiting(settings), with_results("Limit", results))
    fitted = results
    results, saved = with_names(fitted, settings, streaming=streaming, saved=saved)
    joined = with_results("Flag", results)
    rows, results = run("Flag", _Flagging(settings), joined)
    report = beam.ParDo(ReportFn(settings))
    report.label = "FlatMap(_report)"
    windows = results | "Report" >> report.with_outputs(FINDINGS, main="centers")
    return Clustered(windows, rows, rows.invalid if streaming else None, saved, fitted, joined)
