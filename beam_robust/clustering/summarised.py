"""Clustering a window that no worker holds, in parallel passes over its blocks.

1. A uniform sample gives rough centers.
2. A sample by distance from those gives the centers.
3. With a stated number of outliers, a histogram of distances gives their limit.
4. Each block is flagged where it lies, and the clusters' sizes are added up.

Each pass ends in a CombineFn, and the next is given its result.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import apache_beam as beam
import numpy as np
from apache_beam.utils.windowed_value import WindowedValue

from river_ext.cluster.mergeable import Histogram, Sample
from river_ext.cluster.tracking import Extents

from .blocks import Block
from .formats import pack, unpack
from .joining import join_results
from .naming import PARCEL, with_names
from .output import centers_of, rows_of
from .results import Pane, Result, placed_rows
from .settings import Settings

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
    def gather(self, block: Block, known: Result) -> Iterator[Any]:
        model, points = known.model, block.points
        placement = model.place(points)
        yield Extents.of(points, placement.labels, model.centers, ~placement.flagged)
        placed = placed_rows([block], points, model, placement, self.settings.assignments)
        yield from rows_of(known._replace(placed=placed), self.settings)

    def merge(self, parts: list[tuple[np.ndarray, ...]]) -> tuple[np.ndarray, ...]:
        return tuple(np.sum(arrays, axis=0) for arrays in zip(*parts, strict=True))

    def conclude(self, known: Any, arrays: tuple[np.ndarray, ...], pane: Pane) -> Result:
        return Result.from_bytes(known[1])._replace(extents=Extents(*arrays))


class _GatherFn(beam.DoFn):
    def __init__(self, step: _Pass) -> None:
        self._step = step

    def display_data(self) -> dict[str, Any]:
        return self._step.settings.display_data()

    def process(self, element: Any, window: Any = beam.DoFn.WindowParam) -> Iterator[Any]:
        name, data, *joined = element
        packed = joined[0] if joined else None  # The first pass has no result to go by.
        block = Block.from_bytes(data, len(self._step.settings.features))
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


def _conclude(element: PARCEL, step: _Pass, window: Any = beam.DoFn.WindowParam) -> PARCEL:
    name, data = element
    known, arrays = unpack(data)
    return name, step.conclude(known, arrays, Pane.of(window, None)).to_bytes()


def _centers(element: PARCEL, settings: Settings) -> Any:
    return centers_of(Result.from_bytes(element[1]), settings)


# The labels below are how a runner matches steps after an update. Never change them.
def cluster_by_summary(
    blocks: beam.PCollection, settings: Settings, *, streaming: bool
) -> tuple[beam.PCollection, beam.PCollection, beam.PCollection]:
    """The centers, outliers and assignments of `(key id, block)` pairs, still in their windows."""

    def run(label: str, step: _Pass, known: beam.PCollection | None) -> tuple[Any, Any]:
        joined = (
            blocks if known is None else join_results(label, blocks, known, streaming=streaming)
        )
        gather = beam.ParDo(_GatherFn(step)).with_output_types(PARCEL)
        tags = ("outliers", "assignments") if isinstance(step, _Flagging) else ()
        gathered = joined | label >> gather.with_outputs(*tags, main="parts")
        return gathered, (
            gathered.parts
            | f"{label}Merge" >> beam.CombinePerKey(SummariseFn(step)).with_output_types(PARCEL)
            | f"{label}Conclude" >> beam.Map(_conclude, step).with_output_types(PARCEL)
        )

    _, results = run("Sample", _Sampling(settings), None)
    _, results = run("Summarise", _Sampling(settings), results)
    if settings.options.n_outliers not in ("auto", 0):
        _, results = run("Limit", _Limiting(settings), results)
    rows, results = run("Flag", _Flagging(settings), with_names(results, streaming=streaming))
    return results | "Report" >> beam.Map(_centers, settings), rows.outliers, rows.assignments
