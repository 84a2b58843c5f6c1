"""Rows a second through `LearnPerKey`, beside the alternatives: `python -m benchmarks.fleet`."""

import gc
import logging
import pickle
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa
from apache_beam.coders import BytesCoder
from apache_beam.ml.anomaly.detectors.zscore import ZScore
from apache_beam.ml.anomaly.transforms import AnomalyDetection
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.transforms.userstate import ReadModifyWriteStateSpec
from apache_beam.transforms.window import TimestampedValue
from river import linear_model, preprocessing

from beam_robust import LearnPerKey
from river_ext import RobustLinearRegression

START = 1_700_000_000
FEATURES = ["a", "b", "c"]
ROUNDS = 3

_MODEL = beam.DoFn.StateParam(ReadModifyWriteStateSpec("model", BytesCoder()))

Job = Callable[[beam.Pipeline, "Load"], beam.PCollection]


@dataclass(frozen=True)
class Load:
    """Each key sends one row a second, and one target in a hundred is a spike."""

    rows: int
    keys: int

    def table(self) -> pa.Table:
        rng = np.random.default_rng(0)
        second, key = np.divmod(np.arange(self.rows), self.keys)
        x = rng.normal(size=(len(FEATURES), self.rows))
        y = x.sum(axis=0) + rng.normal(0, 0.1, self.rows) + 1e3 * (rng.random(self.rows) < 0.01)
        names = pa.array([f"sensor {number}" for number in range(self.keys)])
        features = dict(zip(FEATURES, x, strict=True))
        return pa.table({"key": names.take(key), "time": START + second, **features, "y": y})

    def pairs(self) -> Iterator[TimestampedValue]:
        for batch in self.table().to_batches(10_000):
            for key, second, a, b, c, y in zip(*batch.to_pydict().values(), strict=True):
                yield TimestampedValue((key, beam.Row(a=a, b=b, c=c, y=y)), second)

    def batches(self) -> Iterator[pa.RecordBatch]:
        """Copies, as a file reader gives. Beam would pickle a slice with all of its table."""
        return (pa.concat_batches([part]) for part in self.table().to_batches(65_536))

    def source(self, pipeline: beam.Pipeline) -> beam.PCollection:
        pairs = beam.FlatMap(Load.pairs).with_output_types(tuple[str, beam.Row])
        return pipeline | beam.Create([self]) | pairs


class PickledRiverFn(beam.DoFn):
    """What one would write by hand: unprotected, in arrival order, and pickled for every row."""

    def process(self, element: Any, state: Any = _MODEL) -> Iterator[tuple[str, float]]:
        key, row = element
        if stored := state.read():
            model = pickle.loads(stored)
        else:
            model = preprocessing.StandardScaler() | linear_model.LinearRegression()
        x = {name: getattr(row, name) for name in FEATURES}
        yield key, model.predict_one(x)
        model.learn_one(x, row.y)
        state.write(pickle.dumps(model))


def source_alone(pipeline: beam.Pipeline, load: Load) -> beam.PCollection:
    return load.source(pipeline)


def z_score(pipeline: beam.Pipeline, load: Load) -> beam.PCollection:
    return load.source(pipeline) | AnomalyDetection(ZScore(features=["y"]))


def pickled_river(pipeline: beam.Pipeline, load: Load) -> beam.PCollection:
    return load.source(pipeline) | beam.ParDo(PickledRiverFn())


def on_rows(pipeline: beam.Pipeline, load: Load) -> beam.PCollection:
    return (load.source(pipeline) | _learn()).predictions


def on_batches(pipeline: beam.Pipeline, load: Load) -> beam.PCollection:
    batches = pipeline | beam.Create([load]) | beam.FlatMap(Load.batches)
    return (batches | _learn(key="key", time="time")).predictions


def _learn(**options: Any) -> LearnPerKey:
    return LearnPerKey(RobustLinearRegression(), target="y", features=FEATURES, **options)


class _CountFn(beam.DoFn):
    def start_bundle(self) -> None:
        self._rows = 0

    def process(self, element: Any) -> None:
        self._rows += len(element) if type(element) is pa.RecordBatch else 1

    def finish_bundle(self) -> None:
        beam.metrics.Metrics.counter("benchmark", "rows").inc(self._rows)


def cpu_seconds(job: Job, load: Load) -> float:
    """The time to build and run the whole pipeline, which must put out every row."""
    gc.collect()
    start = time.process_time()
    pipeline = beam.Pipeline("FnApiRunner", PipelineOptions([]))
    _ = job(pipeline, load) | "Count" >> beam.ParDo(_CountFn())
    result = pipeline.run()
    result.wait_until_finish()
    seconds = time.process_time() - start
    counters = result.metrics().query(beam.metrics.MetricsFilter().with_namespace("benchmark"))
    if (count := sum(counter.result for counter in counters["counters"])) != load.rows:
        raise RuntimeError(f"{job.__name__} put out {count:,} of {load.rows:,} rows")
    return seconds


def best_seconds(runs: list[tuple[Job, Load]]) -> np.ndarray:
    """The runs take turns, so that a busy spell of the machine falls on all of them."""
    return np.min([[cpu_seconds(*run) for run in runs] for _ in range(ROUNDS)], axis=0)


def warm_up(*jobs: Job) -> None:
    """Keep imports and compilation out of the timings."""
    logging.disable(logging.WARNING)
    for job in jobs:
        cpu_seconds(job, Load(rows=300, keys=1))


def main() -> None:
    jobs: dict[str, Job] = {
        "Beam's `AnomalyDetection(ZScore)`": z_score,
        "A DoFn that pickles a river model for every row": pickled_river,
        "`LearnPerKey`": on_rows,
        "`LearnPerKey` on Arrow batches": on_batches,
        "The source of rows alone": source_alone,
    }
    loads = [Load(100_000, keys=100), Load(100_000, keys=10_000)]
    warm_up(*jobs.values())
    columns = [best_seconds([(job, load) for job in jobs.values()]) for load in loads]
    print("| Rows a second | 100 keys | 10,000 keys |\n|---|---:|---:|")
    for index, name in enumerate(jobs):
        cells = [
            f"{load.rows / seconds[index]:,.0f} ({seconds[0] / seconds[index]:.1f}×)"
            for load, seconds in zip(loads, columns, strict=True)
        ]
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
