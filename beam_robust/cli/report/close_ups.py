"""The values of a notice's feature, around its incident."""

from collections.abc import Sequence

import numpy as np

from .axes import axis_limits, significant
from .database import Database, Record, records

_ROWS = 150  # that are in the incident or flagged, and as many others
_BUCKETS = 1000  # of time, so that a row meets only the spans near it


def close_ups(db: Database, features: Sequence[str], which: str, margin: float) -> Record:
    """By the incident's rank. Reads `listed` and `points`, and adds to `keep`.

    Args:
        which: SQL that picks the incidents.
        margin: The least milliseconds to show on each side.
    """
    db.execute(
        f"""
        CREATE TABLE spans AS
        SELECT rank, key, "at", start, stop, actual, expected, kind,
            if(kind = 'silence', least(stop - start, {round(margin)}), stop - start) AS length,
            greatest(length // 2, {round(margin)}) AS margin,
            start - margin AS "from", start + length + margin AS "to",
            list_position($features::TEXT[], coalesce(feature, $features[1]::TEXT)) AS place
        FROM listed WHERE part = 'card' AND place IS NOT NULL AND {which}
        """,
        {"features": list(features)},
    )
    query = f'SELECT (max("to") - min("from")) // {_BUCKETS} + 1 FROM spans'
    if not (width := db.execute(query).fetchall()[0][0]):
        return {}
    db.execute(f"""
        CREATE TABLE near AS
        WITH buckets AS (
            SELECT *, unnest(generate_series("from" // {width}, "to" // {width})) AS bucket
            FROM spans
        )
        SELECT rank, key, place, unnest(min_by(
            {{time: time, flagged: flagged, point: point}},
            if(time = "at" OR point[place] = actual AND kind = 'limit', 0, hash(time, point)),
            {_ROWS}
        ), max_depth := 2)
        FROM (SELECT key, time, flagged, point, time // {width} AS bucket FROM points)
        JOIN buckets USING (key, bucket)
        WHERE time BETWEEN "from" AND "to" AND isfinite(point[place])
        GROUP BY rank, key, place, coalesce(flagged, time BETWEEN start AND stop);

        INSERT INTO keep BY NAME
        SELECT DISTINCT key, 'close-up' AS chart, time AS ms, flagged, point AS cells FROM near
    """)
    found = records(
        db,
        """
        SELECT rank, "from", "to", spans.place, list((time, point[spans.place],
            coalesce(flagged, time BETWEEN start AND stop AND (kind <> 'limit'
                OR sign(point[spans.place] - expected) = sign(actual - expected)))
        ) ORDER BY time, point) AS rows
        FROM spans JOIN near USING (rank) GROUP BY ALL ORDER BY rank
        """,
    )
    return {each.pop("rank"): _chart(each, features) for each in found}


def _chart(span: Record, features: Sequence[str]) -> Record:
    times, values, flags = np.array(span.pop("rows"), float).T
    flagged = flags.astype(bool)
    limits = axis_limits(values if flagged.all() else values[~flagged])
    return span | {
        "feature": features[span["place"] - 1],
        "times": times.astype(int).tolist(),
        "values": significant(values, limits, flagged),
        "flagged": flagged.astype(int).tolist(),
        "limits": limits,
    }
