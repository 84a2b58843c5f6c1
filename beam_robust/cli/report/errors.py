"""How well each key of a `learn` run is predicted, beside a baseline on the same rows."""

from collections.abc import Mapping
from typing import Any

from .database import Database, Record, records

_SUMS = """
    CREATE OR REPLACE TABLE keys AS
    WITH pairs AS (
        SELECT *, lag(key) OVER () = key AND lag(time) OVER () <= time AS continues,
            time - lag(time) OVER () AS step,
            lag(if(NOT flagged, actual, NULL)) OVER () AS last_value
        FROM timeline
    ), scores AS (
        SELECT *, continues AND status IN ('learned', 'passed')
            AND isfinite(expected + last_value) AS scored
        FROM pairs
    )
    SELECT key, min(time) AS start, max(time) AS stop, stop AS last_time, count(*) AS n_rows,
        count(*) FILTER (flagged) AS n_flagged,
        count(*) FILTER (continues IS NOT true) AS n_pieces,
        exp(avg(ln(if(continues AND step > 0, step, NULL)))) AS usual_step,
        count(*) FILTER (scored) AS n_scored, {errors},
        CASE WHEN constant IS NOT NULL THEN 'never varies'
             WHEN bool_and(status = 'warming') THEN 'too few rows' END AS flaw,
        if(flaw IS NULL, error / nullif(baseline, 0), NULL) AS ratio
    FROM scores GROUP BY key
"""
_OF_NUMBERS = """
    if(min(actual) = max(actual) AND n_rows > 1, min(actual), NULL) AS constant,
    avg(if(scored, {distance}, NULL)) AS error,
    avg(if(scored, {distance_to_last}, NULL)) AS baseline
"""
# Brier scores. A label's variance is that of always giving the key's own base rate.
_OF_LABELS = """
    NULL::DOUBLE AS constant,
    count(*) FILTER (scored AND actual = 1) AS n_positive,
    count(*) FILTER (scored AND expected > 0.5) AS n_said,
    count(*) FILTER (scored AND expected > 0.5 AND actual = 1) AS n_found,
    avg(if(scored, (actual - expected) ** 2, NULL)) AS error,
    var_samp(if(scored, actual, NULL)) AS baseline
"""


def number_classes(db: Database) -> list[str]:
    """Make the macro `number`, which gives a label's place among those that this returns."""
    [labels] = db.execute("""
        SELECT coalesce(list(DISTINCT name ORDER BY name), []) FROM (
            SELECT unnest([target, prediction]) AS name
            FROM (FROM predictions UNION ALL FROM earlier_predictions)
        ) WHERE name IS NOT NULL
    """).fetchall()[0]
    db.execute("SET VARIABLE labels = $labels::TEXT[]", {"labels": labels})
    db.execute("CREATE MACRO number(a) AS (list_position(getvariable('labels'), a) - 1)::DOUBLE")
    return labels


def sum_up_keys(db: Database, job: Mapping[str, Any]) -> None:
    """Make the table `keys` in one pass, comparing each row with the one stored before it."""

    def distance(other: str) -> str:
        if job.get("classes"):
            return f"(actual <> {other})::INT"
        apart, turn = f"abs(actual - {other})", float(job.get("circular") or 0)
        return f"least({apart} % {turn}, {turn} - {apart} % {turn})" if turn else apart

    errors = _OF_NUMBERS.format(
        distance=distance("expected"), distance_to_last=distance("last_value")
    )
    db.execute(_SUMS.format(errors=_OF_LABELS if is_yes_or_no(job) else errors))


def is_yes_or_no(job: Mapping[str, Any]) -> bool:
    """Whether the predictions are probabilities."""
    return bool(job.get("classify")) and not job.get("classes")


def overall(db: Database) -> Record:
    """A key that never varies is left out of the errors, which it would only flatter."""
    [found] = records(
        db,
        """SELECT weighted_avg(error, n_scored) AS error,
               weighted_avg(baseline, n_scored) AS baseline
           FROM keys WHERE flaw IS NULL AND baseline IS NOT NULL""",
    )
    return found
