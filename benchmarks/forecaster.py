"""The forecaster's error, speed and size, beside river's forecasters and a regression on lags.

`python -m benchmarks.forecaster`. Each peer is told the period, and gets the best of a few settings
for each series, chosen in hindsight.
"""

import copy
import functools
import itertools
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from river import linear_model, optim, preprocessing, time_series

import beam_robust
from river_ext import RobustForecaster, RobustLinearRegression
from river_ext.protocol import Rows

WEATHER = Path(beam_robust.__file__).parent / "cli" / "data" / "nyc_weather.csv.gz"
DAY, ROWS, SKIPPED = 24, 4000, 500


def snarimax(rate: float, difference: int) -> Any:
    regressor = preprocessing.StandardScaler() | linear_model.LinearRegression(optim.SGD(rate))
    return time_series.SNARIMAX(p=3, d=difference, q=1, m=DAY, sp=2, regressor=regressor)


MODELS: dict[str, list[Callable[[], Any]]] = {
    "RobustForecaster": [RobustForecaster],
    "HoltWinters": [
        functools.partial(time_series.HoltWinters, alpha, 0.001, gamma, DAY)
        for alpha, gamma in itertools.product((0.3, 0.8), (0.05, 0.2))
    ],
    "SNARIMAX": [
        functools.partial(snarimax, *each) for each in itertools.product((0.001, 0.01), (0, 1))
    ],
}


def series() -> list[np.ndarray]:
    """JFK's hourly weather, with the few missing hours filled in."""
    table = pd.read_csv(WEATHER, parse_dates=["time_hour"]).query("origin == 'JFK'")
    hourly = table.set_index("time_hour")[["temp", "humid", "wind_speed", "pressure"]]
    return list(hourly.asfreq("1h").interpolate().to_numpy()[:ROWS].T)


def errors(model: Any, y: np.ndarray, shown: np.ndarray) -> np.ndarray:
    """One row and up to a day ahead, each over the error of repeating the last value."""
    own, last = [], []
    for row, value in enumerate(shown[:-DAY].tolist()):
        model.learn_one(value, **({"t": 3600 * row} if type(model) is RobustForecaster else {}))
        if row >= SKIPPED and row % 7 == 0 and value == y[row]:
            own.append(np.abs(model.forecast(DAY) - y[row + 1 : row + 1 + DAY]))
            last.append(np.abs(value - y[row + 1 : row + 1 + DAY]))
    ours, theirs = np.mean(own, axis=0), np.mean(last, axis=0)
    return np.array([ours[0] / theirs[0], ours.mean() / theirs.mean()])


def accuracy() -> None:
    print("Error over the last value's: next row, next day; the same with 1% of -9999")
    bad = np.random.default_rng(0).random(ROWS) < 0.01
    for name, makers in MODELS.items():
        found = [
            [
                np.nanmin([errors(make(), y, shown) for make in makers], axis=0)
                for y in series()
                for shown in [np.where(bad & spoiled, -9999, y)]
            ]
            for spoiled in (False, True)
        ]
        print(f"  {name:18}", np.exp(np.log(found).mean(axis=1)).ravel().round(2))


def microseconds(count: int, *tasks: Callable[[], Any]) -> list[float]:
    """The least CPU time of each, for each of `count` items. They take turns."""
    best = np.full(len(tasks), np.inf)
    for _, (index, task) in itertools.product(range(7), enumerate(tasks)):
        start = time.process_time()
        task()
        best[index] = min(best[index], time.process_time() - start)
    return (best * 1e6 / count).round(2).tolist()


def regression() -> RobustLinearRegression:
    return RobustLinearRegression(lags=3, curves="auto", seasons="auto")


def speed() -> None:
    y = np.tile(series()[0][: 7 * DAY * 20], 30)
    t, none, few = 3600.0 * np.arange(len(y)), np.empty((len(y), 0)), y[:5000].tolist()

    def by_rows(model: Any, step: Callable[[Any, float, int], Any]) -> None:
        for row, value in enumerate(few):
            step(model, value, row)

    def peer_step(model: Any, value: float, row: int) -> None:
        _ = row > 2 * DAY and model.forecast(1)
        model.learn_one(value)

    tasks = (
        lambda: RobustForecaster().observe_many(y, t),
        lambda: regression().observe_many(none, y, t=t),
    )
    print("µs a row in a batch: forecaster, regression", microseconds(len(y), *tasks))
    found = microseconds(
        len(few),
        lambda: by_rows(
            RobustForecaster(), lambda m, value, row: m.observe_one(value, 3600.0 * row)
        ),
        lambda: by_rows(
            regression(), lambda m, value, row: m.observe_one({}, value, t=3600.0 * row)
        ),
        lambda: by_rows(MODELS["HoltWinters"][0](), peer_step),
        lambda: by_rows(MODELS["SNARIMAX"][0](), peer_step),
    )
    print("µs a row alone: forecaster, regression, HoltWinters, SNARIMAX", found)


def many_keys(keys: int = 20_000) -> None:
    y, template = series()[0], RobustForecaster()
    print(
        "µs for a new key",
        microseconds(keys, lambda: [copy.deepcopy(template) for _ in range(keys)]),
    )
    template.learn_many(y[:3000], 3600.0 * np.arange(3000))
    fleet, stops, hours = (
        [copy.deepcopy(template) for _ in range(keys)],
        range(1, keys + 1),
        itertools.count(3000),
    )

    def one_row_each() -> None:
        hour = next(hours)
        rows: Any = Rows(fleet, "y", (), np.full(keys, y[hour]), np.full(keys, 3600.0 * hour))  # type: ignore[arg-type]
        RobustForecaster.observe_together(fleet, stops, rows, True)

    print(f"µs a key, one row for each of {keys:,}", microseconds(keys, one_row_each))
    tasks = template.to_bytes, template.to_dict, functools.partial(template.forecast, 48)
    print("µs for to_bytes, to_dict, forecast(48)", microseconds(1, *tasks))
    print("Bytes of an hourly key", len(template.to_bytes()))


if __name__ == "__main__":
    speed()
    many_keys()
    accuracy()
