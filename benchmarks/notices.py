"""What notices cost beside their fleet, and where they stop: `python -m benchmarks.notices`."""

import logging
import time
from collections.abc import Callable
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa
from apache_beam.options.pipeline_options import PipelineOptions

from beam_robust import LearnPerKey, ToNotices
from beam_robust.blocks.parcels import pack
from river_ext import Notice, Notices, RobustForecaster
from tests.river_ext.notices.fleets import DAY, HOUR, START, noisy, silence, trouble

KEYS, HOURS, ROUNDS = 2000, 60 * 24, 3
DAYS = 20


_given: list[Any] = []
_kept: list[Any] = []


def _source(_: None) -> list[Any]:
    """`Create` would pickle the input into the job, and that time would count."""
    return _given


def _sink(element: Any) -> None:
    _kept.append(element)


def batches(keys: int) -> list[pa.RecordBatch]:
    """Hourly rows with heavy tails. Half of the keys share an outage, and a tenth break."""
    rng = np.random.default_rng(0)
    hour, key = np.divmod(np.arange(keys * HOURS), keys)
    y = rng.standard_t(3, len(key)) + 15 * ((key % 10 == 0) & (hour > 400 + key % 1000))
    table = pa.table({"key": key, "time": START + 3600 * hour, "y": y})
    table = table.filter((key % 2 == 0) | (hour // 40 != 25))
    return [pa.concat_batches([part]) for part in table.to_batches(65_536)]


def fleet(rows: beam.PCollection) -> beam.PCollection:
    found = rows | LearnPerKey(RobustForecaster(), target="y", features=[], key="key", time="time")
    return (found.incidents, found.open_alerts) | beam.Flatten()


def notices(incidents: beam.PCollection) -> beam.PCollection:
    return (incidents | ToNotices(target="y")).notices


def timed(job: Callable[[Any], Any], elements: list[Any]) -> tuple[float, list[Any]]:
    """The CPU time of a whole pipeline, with its start, and what it put out."""
    _given[:], _kept[:], start = elements, [], time.process_time()
    with beam.Pipeline("FnApiRunner", PipelineOptions([])) as pipeline:
        _ = job(pipeline | beam.Create([None]) | beam.FlatMap(_source)) | beam.Map(_sink)
    return time.process_time() - start, list(_kept)


def share() -> None:
    timed(notices, timed(fleet, batches(2))[1])  # Imports and compilation.
    rows, seconds = batches(KEYS), []
    for _ in range(ROUNDS):
        learning, incidents = timed(fleet, rows)
        telling, told = timed(notices, incidents)
        seconds.append((learning, telling))
    learning, telling = np.min(seconds, axis=0)
    alerts = sum(len(each) - each["alert_at"].null_count for each in incidents)
    print(
        f"{sum(map(len, rows)):,} rows, {alerts:,} records of alerts, {len(told):,} messages: "
        f"fleet {learning:.2f} s, notices {telling:.2f} s ({telling / learning:.1%})\n"
    )


def weighed(records: list[Any]) -> tuple[list[Notice], str]:
    """What the first `DAYS` tell, and table cells for the speed and the state."""
    incidents = [each for given, each in records if given < START + DAYS * DAY]
    weigher, start = Notices(), time.process_time()
    told = weigher.add(incidents)
    speed = len(incidents) / (time.process_time() - start)
    return told, f"{speed:,.0f} | {len(pack(weigher.to_dict())) / 1e6:.1f} MB"


def limits() -> None:
    """Made-up alerts at any minute. From the second week, a fault begins every 13 hours."""
    onsets = {f"broken {n}": 7 * DAY + 13 * n * HOUR for n in range(15)}
    faults = [each for key, at in onsets.items() for each in trouble(key, at, [9] * 120, "spike")]
    print("| Load | Rows until a fault is named | Records a second | State |\n|---|--:|--:|--:|")
    for count in (20, 100, 500, 2000):
        told, cells = weighed(noisy(count, DAYS, step=60) + faults)
        ends = {key: [each.end for each in told if each.key == key] for key in onsets}
        hours = [(min(ends[key], default=np.inf) - START - at) / HOUR for key, at in onsets.items()]
        print(f"| {count:,} alerts a day | {1 + np.median(hours):.0f} | {cells} |")
    _, cells = weighed([each for key in range(100_000) for each in silence(key, key % 3600, 40)])
    print(f"| One outage of 100,000 keys | | {cells} |")


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    from benchmarks import notices as module  # A runner would copy the lists of `__main__`.

    module.share()
    module.limits()
