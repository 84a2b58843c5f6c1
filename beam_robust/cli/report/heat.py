"""Where the flagged rows are, over keys and time."""

import math

import numpy as np

from .database import Database, Record, records

_KEYS = 30
_CELLS = 120


def heat_map(db: Database, counts: str, unit: float) -> Record:
    """Rows and flagged rows by key and time: the first keys of `health` each, the rest together.

    Args:
        counts: A query for `key`, `time`, `n_rows` and `n_flagged`.
        unit: A cell holds a whole number of these milliseconds.
    """
    [span] = records(db, f"SELECT min(time) AS start, max(time) AS stop FROM ({counts})")
    unit = max(round(unit), 1)
    width = unit * math.ceil(((span["stop"] - span["start"]) // unit + 1) / _CELLS)
    db.execute(f"""
        CREATE TABLE lanes AS
        SELECT key, least(row_number() OVER (ORDER BY rank) - 1, {_KEYS}) AS lane
        FROM health WHERE n_rows > 0 OR absence IS NOT NULL
    """)
    lanes = records(
        db, "SELECT min(key) AS key, count(*) AS n_keys FROM lanes GROUP BY lane ORDER BY lane"
    )
    cells = db.execute(
        f"""
        SELECT lane, (time - $start) // $width AS cell,
            sum(n_rows)::BIGINT AS n_rows, sum(n_flagged)::BIGINT AS flagged
        FROM ({counts}) JOIN lanes USING (key) GROUP BY lane, cell
        """,
        {"start": span["start"], "width": width},
    ).fetchnumpy()
    n_rows, flagged = np.zeros((2, len(lanes), cells["cell"].max() + 1), int)
    n_rows[cells["lane"], cells["cell"]] = cells["n_rows"]
    flagged[cells["lane"], cells["cell"]] = cells["flagged"]
    return {
        "start": span["start"],
        "width": width,
        "lanes": lanes,
        "n_rows": n_rows.tolist(),
        "flagged": flagged.tolist(),
    }
