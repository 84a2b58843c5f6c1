"""Alerts on the Numenta Anomaly Benchmark and on healthy keys, and what monitoring costs.

    python -m benchmarks.alerts [NAB.parquet]

The file has the columns `series`, `time`, `value` and `window`, which numbers each series' labelled
anomalies from 1 and is 0 elsewhere. The data and the score are those of Lavin and Ahmad, 2015
(https://github.com/numenta/NAB, MIT licence). Without a file, only the other tables are printed.
"""

import functools
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import apache_beam as beam
import numpy as np
import pandas as pd
from apache_beam.ml.anomaly.detectors.zscore import ZScore
from river import anomaly, preprocessing
from scipy import signal

from beam_robust import LearnPerKey
from beam_robust.fleet.models import Keyed
from benchmarks import fleet
from river_ext import Monitor, RobustForecaster, RobustLinearRegression

SENSITIVITIES = (0.5, 1.0, 2.0)
SETTINGS = "Sensitivity " + " | ".join(f"{s:g}" for s in SENSITIVITIES)
FALSE_ALARM = 0.11
KEYS, DAYS, FIRST_DAYS = 50, 365, 60
HOURS = np.arange(24 * DAYS)


class Series(NamedTuple):
    """One labelled stream, in time order."""

    seconds: np.ndarray
    values: np.ndarray
    windows: np.ndarray


def read(path: str) -> list[Series]:
    table = pd.read_parquet(path).sort_values(["series", "time"], kind="stable")
    table["seconds"] = (table["time"] - pd.Timestamp(0)).dt.total_seconds()
    names = ("seconds", "value", "window")
    return [Series(*(rows[n].to_numpy() for n in names)) for _, rows in table.groupby("series")]


def nab_score(labelled: Iterable[tuple[Series, np.ndarray]]) -> float:
    """The standard profile, from each series' alarms as row numbers: 0 for none, 100 at best."""
    earned, possible = 0.0, 0
    for series, alarms in labelled:
        alarms = alarms[alarms >= min(0.15 * len(series.values) // 1, 750)]
        outside = alarms[series.windows[alarms] == 0]
        penalties = np.ones(len(outside))
        for number in range(1, series.windows.max() + 1):
            first, last = np.flatnonzero(series.windows == number)[[0, -1]]
            possible += 2
            if len(hits := alarms[series.windows[alarms] == number]):
                earliness = (last + 1 - hits[0]) / (last + 1 - first)
                earned += 1 + np.tanh(2.5 * earliness) / np.tanh(2.5)
            after = outside > last
            penalties[after] = np.tanh(2.5 * (outside[after] - last) / (last - first))
        earned -= FALSE_ALARM * penalties.sum()
    return 100 * earned / possible


def monitor(seconds: np.ndarray, values: np.ndarray, sensitivity: float) -> np.ndarray:
    """With the command's model. Silences are left out, as the labels know none."""
    watch = Monitor(RobustForecaster(), sensitivity=sensitivity)
    _, told = watch.observe_many(np.empty((len(values), 0)), values, t=seconds)
    raised = [each.alert_at for each in told if each.open and each.kind != "silence"]
    return np.unique(seconds.searchsorted(raised))


def half_space_trees(values: np.ndarray) -> Iterator[float]:
    model: Any = preprocessing.MinMaxScaler() | anomaly.HalfSpaceTrees(seed=0)
    for value in values.tolist():
        yield model.score_one({"value": value})
        model.learn_one({"value": value})


def z_score(values: np.ndarray) -> Iterator[float]:
    detector = ZScore()
    for value in values.tolist():
        yield detector.score_one(beam.Row(value=value)) or 0.0
        detector.learn_one(beam.Row(value=value))


def over(scores: np.ndarray, threshold: float, pause: int) -> np.ndarray:
    """The rows over a threshold that follow `pause` rows under it, as a monitor's alerts do."""
    rows = np.flatnonzero(scores > threshold)
    return rows[np.diff(rows, prepend=-pause - 1) > pause]


def best_alarms(data: list[Series], peer: Callable[[np.ndarray], Iterator[float]]) -> list[Any]:
    """At the one threshold and pause that score best on all the series, in hindsight."""
    scores = [np.nan_to_num(np.fromiter(peer(series.values), float)) for series in data]
    thresholds = np.unique(np.quantile(np.concatenate(scores), 1 - np.geomspace(1e-5, 0.2, 200)))
    trials = (
        [over(each, threshold, pause) for each in scores]
        for threshold in thresholds
        for pause in (0, 10, 50, 200)
    )
    return max(trials, key=lambda alarms: nab_score(zip(data, alarms, strict=True)))


def print_scores(data: list[Series]) -> None:
    alarms = {
        f"`Monitor`, sensitivity {s:g}": [monitor(each.seconds, each.values, s) for each in data]
        for s in SENSITIVITIES
    }
    alarms["river's `HalfSpaceTrees`"] = best_alarms(data, half_space_trees)
    alarms["Beam's `ZScore`"] = best_alarms(data, z_score)
    print("| | Score |\n|---|--:|")
    for name, rows in alarms.items():
        print(f"| {name} | {nab_score(zip(data, rows, strict=True)):.1f} |")


def print_healthy_keys() -> None:
    """Each key has a year of hourly rows."""
    rng, shape = np.random.default_rng(0), (KEYS, len(HOURS))
    day, noise = np.sin(2 * np.pi * HOURS / 24), rng.normal(size=shape)
    keys = {
        "Gaussian noise on a daily swing": 10 * day + noise,
        "A level that wanders (autocorrelation 0.95)": signal.lfilter([1], [1, -0.95], noise),
        "Small counts (Poisson, mean 0.3)": rng.poisson(0.3 + 0.25 * day, shape),
        "Heavy tails (Student's t, 3 degrees)": rng.standard_t(3, shape),
    }
    print(f"\n| Alerts in a year | {SETTINGS} | 1,000 keys: a day at first | Later |")
    print("|---|" + "--:|" * (len(SENSITIVITIES) + 2))
    for name, values in keys.items():
        days = {
            s: np.concatenate([monitor(3600.0 * HOURS, y, s) for y in values]) / 24
            for s in SENSITIVITIES
        }
        daily = np.histogram(days[1], [0, FIRST_DAYS, DAYS])[0] / [FIRST_DAYS, DAYS - FIRST_DAYS]
        cells = [len(each) / KEYS for each in days.values()] + list(daily * 1000 / KEYS)
        print(f"| {name} |", *(f"{cell:.1f} |" for cell in cells))


def print_faults() -> None:
    """Each comes in the key's 100th day, on the first kind of healthy key."""
    onset, hours = 2400, HOURS[:2500]
    noise, since = np.random.default_rng(1).normal(size=(KEYS, len(hours))), hours >= onset
    faults = {
        "One row, 12 deviations out": 12 * (hours == onset),
        "A shift of 2 deviations": 2 * since,
        "A shift of 4 deviations": 4 * since,
        "Noise that doubles": noise * since,
    }
    print(f"\n| Told within 100 rows | {SETTINGS} |\n|---|" + "--:|" * len(SENSITIVITIES))
    for name, fault in faults.items():
        values = 10 * np.sin(2 * np.pi * hours / 24) + noise + fault
        told = (
            [(monitor(3600.0 * hours, y, s) >= onset).any() for y in values] for s in SENSITIVITIES
        )
        print(f"| {name} |", *(f"{np.mean(each):.0%} |" for each in told))


def learn(pipeline: beam.Pipeline, load: fleet.Load, columnar: bool, monitored: bool) -> Any:
    options: dict[str, Any] = {"target": "y", "features": fleet.FEATURES, "monitor": monitored}
    if columnar:
        rows = pipeline | beam.Create([load]) | beam.FlatMap(fleet.Load.batches)
        options |= {"key": "key", "time": "time"}
    else:
        rows = load.source(pipeline)
    outputs = rows | LearnPerKey(RobustLinearRegression(), **options)
    _ = outputs.incidents | beam.Map(bool)
    return outputs.predictions


def print_costs() -> None:
    loads = {
        "Rows, 100 keys": (fleet.Load(100_000, 100), False),
        "Rows, 2,000 keys of 10 rows": (fleet.Load(20_000, 2000), False),
        "Arrow batches, 100 keys": (fleet.Load(2_000_000, 100), True),
    }
    print("\n| CPU time through `LearnPerKey` | Monitored over not |\n|---|--:|")
    for name, (load, columnar) in loads.items():
        jobs = [functools.partial(learn, columnar=columnar, monitored=on) for on in (True, False)]
        fleet.warm_up(*jobs)
        monitored, bare = fleet.best_seconds([(job, load) for job in jobs])
        print(f"| {name} | {monitored / bare:.2f} |")

    print("\n| Rows seen | Bytes added to a key's state |\n|--:|--:|")
    for rows in (100, 10_000, 1_000_000):
        watch, noise = Monitor(RobustLinearRegression()), np.random.default_rng(0).normal(size=rows)
        watch.observe_many(np.empty((rows, 0)), noise, t=300 * np.arange(rows))
        sizes = [len(Keyed(watch.model, each).to_bytes()) for each in (watch._tracker, None)]
        print(f"| {rows:,} | {sizes[0] - sizes[1]:,} |")


if __name__ == "__main__":
    if sys.argv[1:]:
        print_scores(read(sys.argv[1]))
    print_healthy_keys()
    print_faults()
    print_costs()
