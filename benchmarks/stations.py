"""Faults planted at real stations, as their peers see them: `python -m benchmarks.stations FILE`.

FILE is Parquet with hourly rows, in the columns station, time, temp, pressure, pm25 and rain.
"""

import sys
from typing import Any

import numpy as np
import pandas as pd

from river_ext import Monitor, Peers, RobustForecaster, RobustLinearRegression
from river_ext.peers import HALF_LIFE

DAY, FAULTS = 86_400, 21
CASES: dict[str, dict[str, Any]] = {
    "Temperature, 5°, with no peers": {"peers": False},
    "Temperature, 5°": {},
    "The same, at different moments and on scales up to 1,000 times apart": {"unlike": True},
    "The same, with four stations": {"count": 4},
    "The same, with three": {"count": 3},
    "Temperature, 3°": {"size": 3},
    "Pressure, 4.6 hPa": {"column": "pressure", "size": 4.6},
    "PM2.5, 35 µg/m³": {"column": "pm25", "size": 35},
    "Rain, 0.3 mm": {"column": "rain", "size": 0.3},
}


def score(
    table: pd.DataFrame,
    column: str = "temp",
    size: float = 5,
    count: int = 7,
    *,
    unlike: bool = False,
    peers: bool = True,
) -> tuple[int, int]:
    """How many faults were told while they lasted, and how many alerts were of none."""
    rows = table.dropna(subset=column).sort_values("time")
    keys = pd.factorize(rows["station"], sort=True)[0]
    rows, keys = rows[keys < count], keys[keys < count]
    t, y = rows["time"].to_numpy("datetime64[s]").astype(float), rows[column].to_numpy(copy=True)
    starts, owners = t[0] + DAY * (90 + 30 * np.arange(FAULTS)), np.arange(FAULTS) % count
    for number, (start, owner) in enumerate(zip(starts, owners, strict=True)):
        along = (t - start) / (14 * DAY)
        y += size * ((keys == owner) & (along >= 0) & (along <= 1)) * (2 * along) ** (number % 2)
    if unlike:
        t, y = t + 480 * keys, y * 10.0 ** (keys % 4) + 100 * keys

    X, met, others = Peers().observe_many(keys, y, t), 0, 0
    for key in range(count):
        model = RobustLinearRegression(curves="auto", seasons="auto", half_life=HALF_LIFE)
        monitor, own = Monitor(model if peers else RobustForecaster()), keys == key
        _, told = monitor.observe_many({n: x[own] for n, x in X.items()}, y[own], t=t[own])
        raised = {it.id: it.alert_at for it in told if it.alert_at and it.kind != "silence"}
        days = np.subtract.outer([*raised.values()], starts[owners == key]) / DAY
        met += ((days >= 0) & (days <= 14)).any(axis=0).sum()
        others += (~((days >= 0) & (days <= 17)).any(axis=1)).sum()
    return met, others


if __name__ == "__main__":
    stations = pd.read_parquet(sys.argv[1])
    print(f"| Column and size | Faults told while they last, of {FAULTS} | Other alerts |")
    print("|---|--:|--:|")
    for name, case in CASES.items():
        print("| {} | {} | {} |".format(name, *score(stations, **case)))
