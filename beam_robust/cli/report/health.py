"""Each key's health: what ails it now, and how much of its data was of no use."""

from collections.abc import Mapping
from typing import Any

from .database import Database, Record, literal, records

MAX_LISTED_KEYS = 5_000
BROKEN = 0.05  # the share of a key's rows, invalid or in its alerts, at which it stands out

# An invalid row is JSON under the file's own headings, unless it could not be split into cells.
_UNUSABLE = """
    CREATE TABLE unusable AS
    SELECT {key} AS key, epoch_us(TRY_CAST({time} AS TIMESTAMP)) // 1000 AS time, reason,
        true AS invalid
    FROM (SELECT reason, map_entries(TRY_CAST(TRY_CAST(row AS JSON) AS MAP(TEXT, TEXT))) AS cells
          FROM invalid)
    WHERE key <> ''
    UNION ALL
    SELECT key, time, 'the target is blank', false FROM predictions WHERE status = 'unlabelled'
"""
_HEALTH = f"""
    CREATE TABLE health AS
    WITH trouble AS (
        SELECT key, count(*) FILTER (alert) AS n_alerts,
            list(DISTINCT kind ORDER BY kind) FILTER (alert) AS kinds,
            min(rank) FILTER (alert) AS worst_alert,
            arg_min(kind, rank) FILTER (alert AND open) AS open_kind,
            min(start) FILTER (open AND kind = 'silence') AS silent_since,
            arg_min(kind, rank) FILTER (open AND kind IN ('missing value', 'invalid value'))
                AS lapse
        FROM told GROUP BY key
    ), useless AS (
        SELECT key, count(*) FILTER (invalid) AS n_invalid,
            count(*) FILTER (NOT invalid) AS n_blank, max(time) AS last_unusable,
            max(time) FILTER (NOT invalid) AS last_blank
        FROM unusable GROUP BY key
    ), joined AS (
        SELECT * REPLACE (coalesce(n_rows, 0) AS n_rows, coalesce(n_flagged, 0) AS n_flagged,
            coalesce(n_alerts, 0) AS n_alerts, coalesce(n_invalid, 0) AS n_invalid,
            coalesce(n_blank, 0) AS n_blank, coalesce(kinds, []) AS kinds)
        FROM keys FULL JOIN trouble USING (key) FULL JOIN useless USING (key)
    )
    SELECT *, n_rows + n_invalid + n_blank AS n_read,
        greatest(last_time, silent_since, last_unusable) AS last_seen,
        (n_flagged + n_invalid) / nullif(n_read, 0) AS spoiled,
        CASE WHEN lapse = 'invalid value' OR n_invalid > 2 * {BROKEN} * n_read THEN 'unreadable'
             WHEN lapse IS NOT NULL OR (n_rows = 0 AND n_blank > 0 AND $needs_target) THEN 'blank'
             WHEN last_blank > silent_since THEN 'blank'
             WHEN last_unusable > silent_since THEN 'unreadable'
             WHEN silent_since IS NOT NULL THEN 'silent' END AS absence,
        coalesce(spoiled > {BROKEN}, false) AS is_broken,
        row_number() OVER (ORDER BY NOT is_broken, if(is_broken, -spoiled, 0),
            coalesce(open_kind, 'silence') = 'silence', absence IS NULL, worst_alert NULLS LAST,
            constant IS NULL, ratio DESC NULLS LAST, spoiled DESC, key) AS rank
    FROM joined
"""


def find_unusable(db: Database, job: Mapping[str, Any]) -> None:
    """Make the table `unusable`, of invalid and blank rows. A time is known if it is ISO's."""

    def cell(name: str) -> str:
        is_named = f"lower(trim(c.key)) = lower({literal(name)})"
        return f"trim([c.value FOR c IN cells IF {is_named}][1])"

    columns = job["keys"] if "sensors" in job else [job["key"]] if job["key"] else []
    parts = list(map(cell, columns))
    if job.get("sensors") and job["key"]:  # The row has its own sensor's cell, and no other's.
        sensors = ", ".join(map(literal, job["sensors"]))
        parts.append(f"[trim(c.key) FOR c IN cells IF trim(c.key) IN ({sensors})][1]")
    if len(parts) > 1:
        parts = [rf"regexp_replace({part}, '[/\\]', '\\\0', 'g')" for part in parts]
    time = cell(job["time"][0]) if len(job.get("time", ())) == 1 else "NULL"
    db.execute(_UNUSABLE.format(key=" || '/' || ".join(parts) or "'all'", time=time))


def rank_keys(db: Database, summary: Mapping[str, Any]) -> Record:
    """Make the table `health`, which also has the keys with no row in `keys`.

    Returns the `listed` keys, those that are `absent`, and the counts.
    """
    db.execute(_HEALTH, {"needs_target": summary["command"] == "learn"})
    [counts] = records(
        db,
        """SELECT count(*) AS count, count(absence) AS n_absent, count(flaw) AS n_flawed,
            count(*) FILTER (n_invalid > 0) AS n_with_invalid, min(start) AS start,
            max(last_time) AS stop FROM health""",
    )
    absent = """
        FROM health WHERE absence IS NOT NULL
        ORDER BY row_number() OVER (PARTITION BY absence ORDER BY rank), rank LIMIT 3
    """
    listed = f"FROM health ORDER BY rank LIMIT {MAX_LISTED_KEYS}"
    return counts | {"listed": records(db, listed), "absent": records(db, absent)}
