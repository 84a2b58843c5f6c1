"""The rows to draw for each key, thinned evenly except around its listed incidents."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from .axes import axis_limits, rounded
from .database import Database, Record, records

MAX_CHARTS = 500
MAX_DETAILED = 120  # charts, beside those with a listed incident
_DETAILED_POINTS, _OTHER_POINTS, _POINTS_PER_KEY = 45_000, 25_000, 10_000
CONTEXT = 40  # rows drawn in full on each side of an incident's start and end
_LATEST = 400  # rows at most, drawn in full at a key's end
_CHANCES = 30  # rows whose band was below zero, after which one of them would have been


def key_series(db: Database, rows: str, summary: Mapping[str, Any]) -> list[Record]:
    """By health. Reads `health`, `listed`, and the view `rows`, which is like `timeline`."""
    choose_rows(db, rows, "health", "listed")
    job = summary["job"]
    ranges = dict(summary.get("reading", {}).get("ranges", ()))
    # JSON has no infinity, so the summary wraps one as text.
    ends = (
        each["number"] if isinstance(each, dict) else each
        for each in ranges.get(job.get("target"), ("-inf", "inf"))
    )
    return charts(db, *map(float, ends))


def choose_rows(db: Database, rows: str, keys: str, spans: str) -> None:
    """Make the table `drawn`. `keys` has a `rank`, and `spans` a `start`, `stop` and `at`."""
    db.execute(f"""
        CREATE TABLE drawn AS
        WITH chosen AS (
            SELECT key, rank, rank <= {MAX_DETAILED} OR key IN (SELECT key FROM {spans}) AS detailed
            FROM {keys} WHERE detailed OR rank <= {MAX_CHARTS}
        ), strides AS (
            SELECT key, rank, min(position) AS first, max(position) AS last,
                least({_POINTS_PER_KEY}, if(detailed, {_DETAILED_POINTS}, {_OTHER_POINTS})
                                         / count(*) OVER (PARTITION BY detailed)) AS room,
                least(room / 4, {_LATEST}) AS whole,
                ceil(greatest(count(*) - whole, 1) / (room - whole))::BIGINT AS stride,
                ceil(count(*) FILTER (flagged) / room * 4)::UBIGINT AS flag_stride
            FROM {rows} JOIN chosen USING (key) GROUP BY key, rank, detailed
        ), close_up AS MATERIALIZED (
            SELECT position + step
            FROM (SELECT key, unnest([start, stop, "at"]) AS edge FROM {spans}) AS edges
            ASOF JOIN (SELECT key, time, position FROM {rows} SEMI JOIN {spans} USING (key))
                AS rows ON edges.key = rows.key AND edge >= time,
            generate_series(-{CONTEXT}, {CONTEXT}) AS steps(step)
        )
        SELECT key, stride > 1 AS thinned, rank, position, time, flagged, actual, expected,
            lower, upper
        FROM {rows} JOIN strides USING (key)
        WHERE if(if(flagged, hash(time) % flag_stride = 0, (position - first) % stride = 0), true,
                 position > last - whole OR position IN (FROM close_up))
    """)


def charts(db: Database, low: float = -math.inf, high: float = math.inf) -> list[Record]:
    """Those of the table `drawn`, for a value that is valid from `low` to `high`."""
    query = """
        SELECT key, bool_or(thinned) AS thinned,
            list((time, actual, expected, lower, upper, flagged) ORDER BY position) AS points
        FROM drawn GROUP BY key, rank ORDER BY rank
    """
    return [_chart(**each, low=low, high=high) for each in records(db, query)]


def within(band: Any, chart: Record) -> np.ndarray:
    """An end of a band, cut off at what is possible for the chart's key."""
    return np.clip(band, *chart["possible"])


def _chart(key: str, thinned: bool, points: list[Any], low: float, high: float) -> Record:
    time, actual, expected, lower, upper, flags = np.array(points, float).T
    flagged, sound = flags == 1, actual[flags == 0]
    limits = axis_limits(sound)
    edges = np.flatnonzero(np.diff(np.isnan(flags), prepend=False, append=False)).reshape(-1, 2)
    if sound.size and (least := sound.min()) >= 0 and (not least or sum(lower < 0) >= _CHANCES):
        low = max(low, 0.0)
    chart = {"possible": [max(low, -1e308), min(high, 1e308)]}
    return chart | {
        "key": key,
        "thinned": thinned,
        "limits": limits,
        "time": time.astype(int).tolist(),
        "actual": rounded(actual, limits, flagged),
        "expected": rounded(expected, limits),
        "lower": rounded(within(lower, chart), limits),
        "upper": rounded(within(upper, chart), limits),
        "planned": time[edges - [0, 1]].astype(int).tolist(),
        "flagged": np.flatnonzero(flagged).tolist(),
    }
