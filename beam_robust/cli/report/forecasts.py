"""Each charted key's forecast, to draw after its rows."""

from collections.abc import Sequence

import numpy as np

from .axes import rounded
from .database import Database, Record, records

_POINTS = 60_000  # For all keys together.


def add_forecasts(db: Database, series: Sequence[Record]) -> None:
    """Give each of the charts that has one a `forecast`. Reads `forecasts` and `charted`."""
    query = """
        SELECT key, list((epoch_ms(event_time), prediction, lower, upper) ORDER BY event_time)
            AS points
        FROM forecasts SEMI JOIN charted USING (key) GROUP BY key
    """
    found = {row["key"]: row["points"] for row in records(db, query)}
    for chart in series:
        if points := found.get(chart["key"]):
            stride = -(-len(points) * len(found) // _POINTS)
            time, *figures = np.array(points[::stride], float).T
            named = zip(("expected", "lower", "upper"), figures, strict=True)
            chart["forecast"] = {name: rounded(each, chart["limits"]) for name, each in named}
            chart["forecast"]["time"] = time.astype(int).tolist()
