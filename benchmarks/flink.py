"""Speed on a backlog in Kafka, and delay on a live topic, on Flink: `make benchmark-flink`.

A backlog is timed from the first row that reaches Python to the last that comes out of it.
"""

import argparse
import json
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import apache_beam as beam
import numpy as np
from apache_beam.ml.anomaly.detectors.zscore import ZScore
from apache_beam.ml.anomaly.transforms import AnomalyDetection
from apache_beam.options.pipeline_options import PipelineOptions

from beam_robust import LearnPerKey
from beam_robust.streams import ReadJsonFromKafka
from benchmarks.fleet import FEATURES, Load, PickledRiverFn, on_rows, warm_up
from river_ext import RobustLinearRegression
from tests.engine import topics
from tests.engine.flink import Flink
from tests.engine.services import KAFKA, kafka_broker, wait_for

BACKLOG_ROWS, LIVE_SECONDS = 1_200_000, 100
LIVE_RATES = {100: 100, 20_000: 8_000}  # Rows a second, by the number of keys.
# With many keys the peers would take up to an hour, so they are timed on this much.
PEER_ROWS = 40_000
TUNING = ["--checkpointing_interval=10000", "--max_cache_memory_usage_mb=200"]
BUNDLES = {
    "backlog": ["--max_bundle_size=100000", "--max_bundle_time_mills=1000"],
    "live": ["--max_bundle_size=20000", "--max_bundle_time_mills=100"],
}


def learn(rows: beam.PCollection) -> beam.PCollection:
    learner = LearnPerKey(RobustLinearRegression(), target="y", features=FEATURES)
    return (rows | learner).predictions


JOBS: dict[str, Callable[[beam.PCollection], beam.PCollection]] = {
    "Beam's `AnomalyDetection(ZScore)`": lambda r: r | AnomalyDetection(ZScore(features=["y"])),
    "A DoFn that pickles a river model for every row": lambda r: r | beam.ParDo(PickledRiverFn()),
    "`LearnPerKey`": learn,
    "The source of rows alone": lambda rows: rows,
}


class _TallyFn(beam.DoFn):
    """Logs when a bundle's first and last rows passed, their count, and the first one's time."""

    def __init__(self, log: str) -> None:
        self._log = log

    def start_bundle(self) -> None:
        self._times: list[float] = []

    def process(self, element: Any) -> Iterator[Any]:
        if not self._times:
            self._event_time = float(getattr(element, "event_time", 0))
        self._times.append(time.time())
        yield element

    def finish_bundle(self) -> None:
        if self._times:
            with Path(self._log).open("a") as log:
                print(self._times[0], self._times[-1], len(self._times), self._event_time, file=log)


def submit(job: int, topic: str, log: str, beam_args: list[str]) -> None:
    def keyed(row: dict[str, Any]) -> tuple[str, beam.Row]:
        return row["key"], beam.Row(a=row["a"], b=row["b"], c=row["c"], y=row["y"])

    with beam.Pipeline(options=PipelineOptions(beam_args, streaming=True)) as pipeline:
        rows = (pipeline | ReadJsonFromKafka(KAFKA, topic)).rows
        pairs = rows | "In" >> beam.ParDo(_TallyFn(f"{log}.in")) | beam.Map(keyed)
        _ = list(JOBS.values())[job](pairs) | "Out" >> beam.ParDo(_TallyFn(f"{log}.out"))


def send(topic: str, load: Load, first: float, rate: int) -> None:
    """Stamp the rows from `first` on, so many a second, and send each no sooner than its time."""
    producer, rows = topics.producer(), load.table().to_batches(10_000)
    for index, row in enumerate(row for batch in rows for row in batch.to_pylist()):
        stamp = first + index / rate
        if (wait := stamp - time.time()) > 0.01:
            time.sleep(wait)
        partition = index % topics.PARTITIONS
        producer.produce(topic, json.dumps(row), partition=partition, timestamp=int(1000 * stamp))
    producer.flush()


def run(
    flink: Flink, job: int, topic: str, rows: int, feed: Callable[[], None] | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The tallies of the bundles in and out, once so many rows are out."""
    log = flink.folder / f"{topic}-{job}"
    command = [sys.executable, "-m", __spec__.name, f"--job={job}", f"--topic={topic}"]
    bundles = BUNDLES["live" if feed else "backlog"]
    with flink.job(log.name, *command, f"--log={log}", *TUNING, *bundles) as running:

        def done() -> bool:
            running.check_never_failed()
            out = log.with_suffix(".out")
            written = out.exists() and out.stat().st_size > 0  # A worker creates it, then writes.
            return written and np.loadtxt(out, ndmin=2)[:, 2].sum() >= rows

        if feed:
            running.wait_for_checkpoint()
            feed()
        wait_for(done, "the rows", seconds=900)
    return np.loadtxt(f"{log}.in", ndmin=2), np.loadtxt(f"{log}.out", ndmin=2)


def backlog_speeds(flink: Flink, keys: int) -> Iterator[float]:
    """Each key has sent a row a second."""
    topics.create(topic := f"backlog{keys}")
    send(topic, Load(BACKLOG_ROWS, keys), time.time() - BACKLOG_ROWS / keys - 600, keys)
    for job in range(len(JOBS)):
        is_slow = keys > 100 and job < list(JOBS.values()).index(learn)
        taken, given = run(flink, job, topic, PEER_ROWS if is_slow else BACKLOG_ROWS)
        yield float(given[:, 2].sum() / (given[:, 1].max() - taken[:, 0].min()))


def live(flink: Flink, keys: int, rate: int) -> tuple[float, float, float]:
    """In the second half: rows out a second, and the median and most age of a bundle's first."""
    topics.create(topic := f"live{keys}")
    load, job = Load(rate * LIVE_SECONDS, keys), list(JOBS.values()).index(learn)
    _, given = run(flink, job, topic, load.rows, lambda: send(topic, load, time.time(), rate))
    since = given[:, 1] - given[:, 3].min()
    passed, _, counts, event_time = given[(since > LIVE_SECONDS / 2) & (since <= LIVE_SECONDS)].T
    ages = passed - event_time
    return counts.sum() / (LIVE_SECONDS / 2), float(np.median(ages)), ages.max()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--keys", type=int, nargs="+", choices=LIVE_RATES, default=LIVE_RATES)
    parser.add_argument("--cache", type=int, default=100, help="MB of state that a worker keeps")
    parser.add_argument("--job", type=int, help=argparse.SUPPRESS)
    parser.add_argument("--topic", help=argparse.SUPPRESS)
    parser.add_argument("--log", help=argparse.SUPPRESS)
    args, beam_args = parser.parse_known_args()
    if args.job is not None:
        submit(args.job, args.topic, args.log, beam_args)
        return
    os.environ["STATE_CACHE_MB"] = str(args.cache)
    warm_up(on_rows)
    with (
        tempfile.TemporaryDirectory() as name,
        kafka_broker(Path(name)),
        Flink(Path(name)) as flink,
    ):
        flink.start()
        print(
            "| Rows a second from a backlog | " + " | ".join(JOBS) + " |\n|---" + "|--:" * 4 + "|"
        )
        for keys in args.keys:
            *_, source = speeds = list(backlog_speeds(flink, keys))
            cells = (f"{speed:,.0f} ({speed / source:.0%})" for speed in speeds)
            print(f"| {keys:,} keys | {' | '.join(cells)} |", flush=True)
        print("\n| Live | Offered a second | Out | Median delay | Most |\n|---" + "|--:" * 4 + "|")
        for keys in args.keys:
            out, median, most = live(flink, keys, rate := LIVE_RATES[keys])
            print(f"| {keys:,} keys | {rate:,} | {out:,.0f} | {median:.1f} s | {most:.1f} s |")


if __name__ == "__main__":
    main()
