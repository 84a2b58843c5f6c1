"""Rows a second on Flink, catching up on a Kafka topic: `make benchmark-flink`.

Each job is timed from the first row that reaches Python to the last that comes out of it.
"""

import argparse
import json
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import apache_beam as beam
from apache_beam.ml.anomaly.detectors.zscore import ZScore
from apache_beam.ml.anomaly.transforms import AnomalyDetection
from apache_beam.options.pipeline_options import PipelineOptions

from beam_robust import LearnPerKey
from beam_robust.streams import ReadJsonFromKafka
from benchmarks.fleet import FEATURES, START, Load, PickledRiverFn, on_rows, warm_up
from river_ext import RobustLinearRegression
from tests.engine import topics
from tests.engine.flink import Flink
from tests.engine.services import KAFKA, kafka_broker, wait_for

LOAD, TOPIC = Load(200_000, keys=100), "readings"


def learn(rows: beam.PCollection) -> beam.PCollection:
    learner = LearnPerKey(RobustLinearRegression(), target="y", features=FEATURES, max_delay=10)
    return (rows | learner).predictions


JOBS: dict[str, Callable[[beam.PCollection], beam.PCollection]] = {
    "Beam's `AnomalyDetection(ZScore)`": lambda r: r | AnomalyDetection(ZScore(features=["y"])),
    "A DoFn that pickles a river model for every row": lambda r: r | beam.ParDo(PickledRiverFn()),
    "`LearnPerKey`": learn,
    "The source of rows alone": lambda rows: rows,
}


class _TallyFn(beam.DoFn):
    """Logs when each bundle's first and last rows passed, and their count."""

    def __init__(self, log: str) -> None:
        self._log = log

    def start_bundle(self) -> None:
        self._times: list[float] = []

    def process(self, element: Any) -> Iterator[Any]:
        self._times.append(time.time())
        yield element

    def finish_bundle(self) -> None:
        if self._times:
            with Path(self._log).open("a") as log:
                log.write(json.dumps([self._times[0], self._times[-1], len(self._times)]) + "\n")


def submit(job: int, log: str, beam_args: list[str]) -> None:
    def keyed(row: dict[str, Any]) -> tuple[str, beam.Row]:
        return row["key"], beam.Row(a=row["a"], b=row["b"], c=row["c"], y=row["y"])

    with beam.Pipeline(options=PipelineOptions(beam_args, streaming=True)) as pipeline:
        rows = (pipeline | ReadJsonFromKafka(KAFKA, TOPIC)).rows
        pairs = rows | "In" >> beam.ParDo(_TallyFn(f"{log}.in")) | beam.Map(keyed)
        _ = list(JOBS.values())[job](pairs) | "Out" >> beam.ParDo(_TallyFn(f"{log}.out"))


def fill_topic() -> None:
    topics.create(TOPIC)
    producer, first = topics.producer(), time.time() - LOAD.rows / LOAD.keys - 60
    for index, row in enumerate(LOAD.table().to_pylist()):
        partition, stamp = index % topics.PARTITIONS, int(1000 * (first + row["time"] - START))
        producer.produce(TOPIC, json.dumps(row), partition=partition, timestamp=stamp)
    producer.flush()


def seconds(flink: Flink, job: int) -> float:
    log = flink.folder / f"tally-{job}"

    def bundles(side: str) -> list[list[float]]:
        path = log.with_suffix(side)
        return list(map(json.loads, path.read_text().splitlines())) if path.exists() else []

    command = [sys.executable, "-m", __spec__.name, f"--job={job}", f"--log={log}"]
    options = ["--checkpointing_interval=10000", "--max_bundle_size=20000"]
    with flink.job(f"job-{job}", *command, *options) as running:

        def done() -> bool:
            running.check_never_failed()
            return sum(count for _, _, count in bundles(".out")) >= LOAD.rows

        wait_for(done, "every row", seconds=900)
    return max(last for _, last, _ in bundles(".out")) - min(bundles(".in"))[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--job", type=int, help=argparse.SUPPRESS)
    parser.add_argument("--log", help=argparse.SUPPRESS)
    args, beam_args = parser.parse_known_args()
    if args.job is not None:
        submit(args.job, args.log, beam_args)
        return
    warm_up(on_rows)
    with (
        tempfile.TemporaryDirectory() as name,
        kafka_broker(Path(name)),
        Flink(Path(name)) as flink,
    ):
        flink.start()
        fill_topic()
        times = [seconds(flink, job) for job in range(len(JOBS))]
    print("| On Flink | Rows a second |\n|---|---:|")
    for title, taken in zip(JOBS, times, strict=True):
        print(f"| {title} | {LOAD.rows / taken:,.0f} ({times[0] / taken:.1f}×) |")


if __name__ == "__main__":
    main()
