"""Each charted key's latest rows by feature, and the band that their intervals make."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .database import Database, records

_CELLS_IN_ALL = 400_000
_ROWS_PER_KEY = 1_000  # Two half-lives: a model has mostly forgotten the rows before.
_BAND_ROWS = 300  # The latest, since a model that is catching up has widened its intervals.
_ROWS_PER_BIN = 15

# A prediction finds its input by key, time and target. Rows that share those and differ in a
# feature are left out, and so are those from before the model last changed its fit.
_LATEST = """
    INSERT INTO keep BY NAME
    WITH latest AS (
        SELECT key, unnest(max_by(
            {ms: time, flagged: flagged, actual: actual, expected: expected, lower: lower,
             upper: upper}, position, $most), max_depth := 2)
        FROM timeline WHERE key IN $keys AND status NOT IN ('warming', 'planned') GROUP BY key
    ), found AS (
        SELECT key, ms, actual, min(point) AS cells
        FROM (SELECT key, time AS ms, target AS actual, point FROM inputs)
        SEMI JOIN latest USING (key, ms, actual)
        GROUP BY ALL HAVING cells IS NOT DISTINCT FROM max(point)
    )
    FROM (
        SELECT *, 'curve' AS chart FROM latest JOIN found USING (key, ms, actual)
        UNION ALL BY NAME
        SELECT kept.* EXCLUDE (place) FROM kept ANTI JOIN fresh
            ON kept.key = fresh.key AND (ms >= fresh.start OR kept.key IN $reset::TEXT[])
        WHERE chart = 'curve' AND kept.key IN $keys
    ) AS dots
    ANTI JOIN (
        SELECT key AS whose, max(time) AS changed FROM predictions
        WHERE reason IN ('level shift', 'recovered') GROUP BY key
    ) ON key = whose AND ms < changed
    QUALIFY row_number() OVER (PARTITION BY key ORDER BY ms DESC, actual, expected) <= $most
"""


class Rows(NamedTuple):
    """Rows in no order: any first few are a fair sample. `x` has their features, or one."""

    time: np.ndarray
    actual: np.ndarray
    expected: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    flagged: np.ndarray
    x: np.ndarray

    def having(self, feature: int) -> "Rows":
        """Those with a value of one feature."""
        known = np.isfinite(self.x[:, feature])
        return Rows._make(each[known] for each in self._replace(x=self.x[:, feature]))


def latest_rows(db: Database, job: Mapping[str, Any], keys: Sequence[str]) -> dict[str, Rows]:
    """By key. Reads `predictions`, `timeline`, `inputs` and `kept`, and adds to `keep`."""
    most = _CELLS_IN_ALL // len(keys) // (len(job["features"]) + 3)
    most = max(min(most, _ROWS_PER_KEY), 1)
    db.execute(_LATEST, {"most": most, "keys": keys, "reset": list(job.get("reset", ()))})
    query = """
        SELECT key, list([ms, actual, expected, lower, upper, flagged::INT]::DOUBLE[] || cells
                         ORDER BY hash(actual, ms), expected) AS rows
        FROM keep WHERE chart = 'curve' GROUP BY key
    """
    found = {each["key"]: np.array(each["rows"], float) for each in records(db, query)}
    return {
        key: Rows._make([*rows[:, :5].T, rows[:, 5] == 1, rows[:, 6:]])
        for key, rows in found.items()
    }


def band(rows: Rows, at: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How far the interval usually reached below and above the prediction, at each of `at`.

    These are medians over the latest learned rows near each value, and NaN if there are too few.
    """
    usable = ~rows.flagged & np.isfinite(rows.lower) & np.isfinite(rows.upper)
    reaches = np.c_[rows.x, rows.lower - rows.expected, rows.upper - rows.expected][usable]
    reaches = reaches[rows.time[usable].argsort(kind="stable")[-_BAND_ROWS:]]
    bins = len(reaches) // _ROWS_PER_BIN
    if not bins:
        return np.full(len(at), np.nan), np.full(len(at), np.nan)
    parts = np.array_split(reaches[reaches[:, 0].argsort(kind="stable")], bins)
    x, below, above = np.array([np.median(part, axis=0) for part in parts]).T
    return np.interp(at, x, below), np.interp(at, x, above)
