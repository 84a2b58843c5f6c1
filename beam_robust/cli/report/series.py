"""The rows to draw for each key, thinned evenly except around its listed incidents."""

from typing import Any

import numpy as np

from .axes import axis_limits, rounded
from .database import Database, Record, records

MAX_CHARTS = 500
MAX_DETAILED = 120  # charts, beside those with a listed incident
_DETAILED_POINTS, _OTHER_POINTS, _POINTS_PER_KEY = 50_000, 25_000, 10_000
_CONTEXT = 40  # rows drawn in full on each side of an incident's start and end


def key_series(db: Database) -> list[Record]:
    """By health. Reads `timeline`, `health` and `listed`, and makes the table `charted`."""
    db.execute(f"""
        CREATE OR REPLACE TABLE charted AS
        WITH chosen AS (
            SELECT key, rank, n_rows, n_flagged,
                rank <= {MAX_DETAILED} OR key IN (SELECT key FROM listed) AS detailed
            FROM health WHERE n_rows > 0 AND (detailed OR rank <= {MAX_CHARTS})
        )
        SELECT key, rank, detailed,
            least({_POINTS_PER_KEY}, if(detailed, {_DETAILED_POINTS}, {_OTHER_POINTS})
                                     / count(*) OVER (PARTITION BY detailed)) AS room,
            ceil(n_rows / room)::BIGINT AS stride, ceil(n_flagged / room * 4)::BIGINT AS flag_stride
        FROM chosen
    """)
    keys = records(
        db,
        """
        WITH close_up AS MATERIALIZED (
            SELECT position + step
            FROM (SELECT key, unnest([start, stop, "at"]) AS edge FROM listed) AS edges
            ASOF JOIN (SELECT key, time, position FROM timeline SEMI JOIN listed USING (key))
                AS rows ON edges.key = rows.key AND edge >= time,
            generate_series(-$context::BIGINT, $context) AS steps(step)
        ), drawn AS MATERIALIZED (
            SELECT key, stride, rank, position, time, flagged, actual, expected, lower, upper,
                if(flagged, hash(position) % flag_stride = 0, position % stride = 0) AS sampled
            FROM timeline JOIN charted USING (key)
            WHERE if(sampled, true, position IN (FROM close_up))
        )
        SELECT key, stride,
            list((time, actual, expected, lower, upper, flagged) ORDER BY position) AS points
        FROM drawn GROUP BY key, stride, rank ORDER BY rank
        """,
        context=_CONTEXT,
    )
    return [_chart(**key) for key in keys]


def _chart(key: str, stride: int, points: list[tuple[Any, ...]]) -> Record:
    time, actual, expected, lower, upper, flagged = np.array(points, float).T
    limits = axis_limits(actual[flagged == 0])
    return {
        "key": key,
        "stride": stride,
        "limits": limits,
        "time": time.astype(int).tolist(),
        "actual": rounded(actual, limits),
        "expected": rounded(expected, limits),
        "lower": rounded(lower, limits),
        "upper": rounded(upper, limits),
        "flagged": np.flatnonzero(flagged).tolist(),
    }
