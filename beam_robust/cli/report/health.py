"""Each key's health: its alerts, whether its rows could be judged, and how well it is predicted."""

from collections.abc import Mapping
from typing import Any

from .database import Database, Record, records

_SUMS = """
    CREATE OR REPLACE TABLE keys AS
    WITH pairs AS (
        SELECT *, lag(key) OVER () = key AND lag(time) OVER () <= time AS continues,
            time - lag(time) OVER () AS step,
            lag(if(status = 'filtered', NULL, actual)) OVER () AS last_value
        FROM timeline
    ), scores AS (
        SELECT *, continues AND status IN ('learned', 'passed')
            AND isfinite(expected + last_value) AS scored
        FROM pairs
    )
    SELECT key, min(time) AS start, max(time) AS stop, count(*) AS n_rows, n_rows AS n_times,
        count(*) FILTER (flagged) AS n_flagged, count(*) FILTER (status = 'warming') AS n_warming,
        count(*) FILTER (continues IS NOT true) AS n_pieces,
        exp(avg(ln(if(continues AND step > 0, step, NULL)))) AS usual_step,
        if(min(actual) = max(actual) AND n_rows > 1, min(actual), NULL) AS constant,
        count(*) FILTER (scored) AS n_scored, {errors}
    FROM scores GROUP BY key
"""
_OF_NUMBERS = """
    avg(if(scored, distance(actual, expected), NULL)) AS error,
    avg(if(scored, distance(actual, last_value), NULL)) AS baseline
"""
# The baseline always guesses the commoner label.
_OF_LABELS = """
    count(*) FILTER (scored AND actual = 1) AS n_positive,
    count(*) FILTER (scored AND expected > 0.5) AS n_said,
    count(*) FILTER (scored AND expected > 0.5 AND actual = 1) AS n_found,
    (n_positive + n_said - 2 * n_found) / nullif(n_scored, 0) AS error,
    least(n_positive, n_scored - n_positive) / nullif(n_scored, 0) AS baseline
"""
# An invalid row is JSON under the file's own headings, unless it could not be split into cells.
_UNREADABLE = """
    SELECT trim(cell.value) AS key, count(*) AS n_invalid
    FROM (SELECT unnest(map_entries(TRY_CAST(TRY_CAST(row AS JSON) AS MAP(TEXT, TEXT)))) AS cell
          FROM invalid)
    WHERE lower(trim(cell.key)) = lower($column) AND trim(cell.value) <> '' GROUP BY ALL
"""


def choose_distance(db: Database, job: Mapping[str, Any]) -> None:
    """Make the macro `distance`: between numbers, angles or classes."""
    turn = job.get("circular") and float(job["circular"])
    apart = f"least(abs(a - b) % {turn}, {turn} - abs(a - b) % {turn})" if turn else "abs(a - b)"
    db.execute(f"CREATE MACRO distance(a, b) AS {'(a <> b)::INT' if job.get('classes') else apart}")


def number_classes(db: Database) -> list[str]:
    """Put a number in place of each label in `predictions`. Returns the labels, in that order."""
    db.execute("""
        CREATE TABLE labelled AS FROM predictions;
        CREATE TYPE label AS ENUM (
            SELECT DISTINCT unnest([target, prediction]) AS name FROM labelled
            WHERE target IS NOT NULL AND prediction IS NOT NULL ORDER BY name
        );
        CREATE OR REPLACE VIEW predictions AS
        SELECT * REPLACE (enum_code(TRY_CAST(target AS label)) AS target,
                          enum_code(TRY_CAST(prediction AS label)) AS prediction)
        FROM labelled
    """)
    return records(db, "SELECT enum_range(NULL::label) AS names")[0]["names"]


def sum_up_keys(db: Database, *, classify: bool) -> None:
    """Make the table `keys` in one pass, comparing each row with the one stored before it."""
    db.execute(_SUMS.format(errors=_OF_LABELS if classify else _OF_NUMBERS))


def rank_keys(db: Database, job: Mapping[str, Any], *, has_invalid: bool) -> None:
    """Make the table `health`, which also has the keys with no row in `keys`."""
    if has_invalid and job.get("key"):
        db.execute(f"CREATE TABLE unreadable AS {_UNREADABLE}", {"column": job["key"]})
    else:
        db.execute("CREATE TABLE unreadable (key TEXT, n_invalid BIGINT)")
    db.execute("""
        CREATE TABLE health AS
        WITH trouble AS (
            SELECT key, count(*) FILTER (alert) AS n_alerts, count(*) AS n_incidents,
                min(rank) FILTER (alert) AS worst_alert
            FROM incidents GROUP BY key
        ), untargeted AS (SELECT DISTINCT key, true AS came FROM stored WHERE status = 'unlabelled')
        SELECT * REPLACE (coalesce(n_rows, 0) AS n_rows, coalesce(n_alerts, 0) AS n_alerts,
                          coalesce(n_incidents, 0) AS n_incidents),
            CASE WHEN n_rows IS NULL AND came THEN 'no target'
                 WHEN n_rows IS NULL AND n_invalid > 0 THEN 'unreadable'
                 WHEN n_rows IS NULL THEN 'no rows'
                 WHEN constant IS NOT NULL THEN 'never varies'
                 WHEN n_warming = n_rows THEN 'too few rows' END AS flaw,
            row_number() OVER (ORDER BY worst_alert NULLS LAST, flaw DESC NULLS LAST,
                               error / nullif(baseline, 0) DESC NULLS LAST, key) AS rank
        FROM keys FULL JOIN trouble USING (key) FULL JOIN unreadable USING (key)
        FULL JOIN untargeted USING (key)
    """)


def overall(db: Database, *, classify: bool) -> Record:
    """A key that never varies is left out of the errors, which it would only flatter."""
    labels = "sum(n_positive) AS n_positive, sum(n_said) AS n_said, sum(n_found) AS n_found,"
    [found] = records(
        db,
        f"""SELECT count(*) AS n_keys, count(*) FILTER (n_alerts > 0) AS n_alerted,
               count(*) FILTER (flaw IS NOT NULL) AS n_flawed, {labels if classify else ""}
               sum(n_scored) AS n_scored,
               weighted_avg(error, weight) AS error, weighted_avg(baseline, weight) AS baseline
            FROM (SELECT *, if(flaw IS NULL, nullif(n_scored, 0), NULL) AS weight FROM health)""",
    )
    return found
