"""Where the flagged rows are: in incidents, and over keys and time.

Both kinds of report first make three tables, which the queries here read:

- `timeline(key, time, flagged)`: every row, with its time in milliseconds.
- `keys(key, start, stop, n_times)`: each key's first and last time, and about how many it has.
- `flagged(key, run, position, time, actual, expected, score, feature, reason)`: the flagged rows.
  `position` grows along a key's rows in time order, and neighbours share a `run`.
"""

import numpy as np

from .database import Database, Record, records

MAX_INCIDENTS = 100
_HEAT_MAP_KEYS = 30
_HEAT_MAP_BINS = 120


def find_incidents(db: Database) -> Record:
    """Make the table `incidents`. Return the worst of them, and the number of each kind.

    An incident's severity is the sum of its rows' log scores, so that one absurd reading and a
    long run of bad ones both outrank a few rows just over the threshold.
    """
    db.execute("""
        CREATE TABLE incidents AS
        WITH summed AS (
            SELECT key, min(time) AS start, max(time) AS stop, count(*) AS n_rows,
                min(position) AS first_position, max(position) AS last_position,
                sum(ln(least(greatest(score, 1), 1e6))) AS severity,
                arg_max({actual: actual, expected: expected, feature: feature, time: time,
                         score: score}, (score, -position)) AS peak,
                CASE WHEN 2 * count_if(reason = 'stuck value') > count(*) THEN 'stuck value'
                     WHEN bool_or(reason = 'level shift') THEN 'level shift'
                     WHEN count(*) > 2 OR bool_or(reason = 'burst') THEN 'burst'
                     ELSE 'spike' END AS kind
            FROM flagged GROUP BY key, run
        )
        SELECT *, row_number() OVER (ORDER BY severity DESC, start, key) AS rank FROM summed
    """)
    kinds = records(db, "SELECT kind, count(*) AS count FROM incidents GROUP BY kind ORDER BY kind")
    return {
        "worst": records(db, "FROM incidents WHERE rank <= $n ORDER BY rank", n=MAX_INCIDENTS),
        "kinds": kinds,
        "count": sum(kind["count"] for kind in kinds),
    }


def heat_map(db: Database) -> Record:
    """Rows and flagged rows by key and time: the worst keys each, and the rest taken together."""
    [span] = records(
        db, "SELECT min(start) AS start, max(stop) AS stop, max(n_times) AS n FROM keys"
    )
    bins = min(_HEAT_MAP_BINS, span.pop("n"))
    width = (span["stop"] - span["start"]) // bins + 1
    db.execute(
        """
        CREATE TABLE lanes AS
        SELECT key, least(row_number() OVER (ORDER BY severity DESC, key) - 1, $n) AS lane
        FROM (SELECT key FROM keys)
        LEFT JOIN (SELECT key, sum(severity) AS severity FROM incidents GROUP BY key) USING (key)
        """,
        {"n": _HEAT_MAP_KEYS},
    )
    lanes = records(
        db, "SELECT min(key) AS key, count(*) AS n_keys FROM lanes GROUP BY lane ORDER BY lane"
    )
    cells = db.execute(
        """
        SELECT lane, (time - $start) // $width AS bin,
            count(*) AS n_rows, count(*) FILTER (flagged) AS flagged
        FROM timeline JOIN lanes USING (key) GROUP BY lane, bin
        """,
        {"start": span["start"], "width": width},
    ).fetchnumpy()
    n_rows, flagged = np.zeros((2, len(lanes), bins), int)
    n_rows[cells["lane"], cells["bin"]] = cells["n_rows"]
    flagged[cells["lane"], cells["bin"]] = cells["flagged"]
    return span | {
        "width": width,
        "lanes": lanes,
        "n_rows": n_rows.tolist(),
        "flagged": flagged.tolist(),
    }
