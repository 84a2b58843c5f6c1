"""What a forecaster expects: each charted key's next rows, and its cycles."""

from collections.abc import Sequence
from datetime import timedelta

import numpy as np

from river_ext import RobustForecaster
from river_ext.linear.effects import Effect
from river_ext.linear.times import DAY, WEEK, on_clocks

from .axes import rounded
from .database import Database, Record, records
from .series import within

_POINTS = 30_000  # For all keys together.
_POINTS_PER_CYCLE = 170


def add_forecasts(db: Database, series: Sequence[Record]) -> None:
    """Give each of the charts that has one its latest `forecast`. Reads `forecasts`."""
    query = """
        SELECT key, list((time, prediction, lower, upper) ORDER BY time) AS points
        FROM (FROM forecasts WHERE key IN $keys::TEXT[]
              QUALIFY made_at = max(made_at) OVER (PARTITION BY key))
        GROUP BY key
    """
    keys = [chart["key"] for chart in series]
    found = {row["key"]: row["points"] for row in records(db, query, keys=keys)}
    for chart in series:
        if points := found.get(chart["key"]):
            stride = -(-len(points) * len(found) // _POINTS)
            time, expected, *ends = np.array(points[::stride], float).T
            named = zip(
                ("expected", "lower", "upper"), (expected, *within(ends, chart)), strict=True
            )
            chart["forecast"] = {name: rounded(each, chart["limits"]) for name, each in named}
            chart["forecast"]["time"] = time.astype(int).tolist()


def cycles(model: RobustForecaster) -> dict[float, Effect]:
    """The shape of each useful period, like `effects.seasons`.

    It is the forecast for the period after the next, when the last rows no longer count, less the
    trend. A day's or a week's is on the model's clock, and any other's counts from the last row.
    """
    found = {}
    for period in model.periods:
        try:
            ahead = model.forecast_table(timedelta(seconds=2 * period))
        except ValueError:  # It is more rows than a forecast may have.
            continue
        if not (half := len(ahead["t"]) // 2):
            continue
        time, value = ahead["t"][-half:], ahead["prediction"][-half:]
        trend = (value[-1] - ahead["prediction"][-half - 1]) * model.wandering
        value = value - trend * np.arange(half) / half
        at = time - time[0]
        if period in (DAY, WEEK):  # Unix time began on a Thursday.
            at = (on_clocks(time, model.timezone) + 3 * DAY) % period
        order = at.argsort()[:: -(-half // _POINTS_PER_CYCLE)]
        found[period] = Effect(at[order], value[order] - value.mean(), True)
    return found
