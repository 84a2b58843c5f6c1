"""A run's notices and incidents, in the order in which a person should look at them."""

from collections.abc import Mapping
from typing import Any

from beam_robust.cli.wording import counted

from .database import Database, Record, records
from .sentences import sentence

MAX_LISTED = {"new": 100, "open": 40, "ended": 20, "other": 40, "routine": 100}
_DAY = 86_400_000

_INCIDENTS = """
    CREATE TABLE told AS
    SELECT key, id, kind, feature, channels, rows AS n_rows, severity, open, start, "end" AS stop,
        alert_at, alert_at IS NOT NULL AS alert, alert AND coalesce(new_alert, true) AS new,
        if(isfinite(actual), actual, NULL) AS actual,
        if(isfinite(expected), expected, NULL) AS expected,
        row_number() OVER (ORDER BY alert DESC, severity DESC, start, key, id) AS rank
    FROM (FROM incidents
          QUALIFY row_number() OVER (PARTITION BY id ORDER BY open, "end" DESC, rows DESC) = 1)
"""
_NOTICES = """
    SELECT id, incident, key, keys, kind, severity, start, "end" AS stop, text, ended,
        min("at") OVER (PARTITION BY id) AS told_at, coalesce(new, true) AS new
    FROM notices
    QUALIFY row_number() OVER (PARTITION BY id ORDER BY ended DESC, keys DESC, "end" DESC) = 1
"""
_ALERTS_AS_NOTICES = """
    SELECT id, id AS incident, key, 1 AS keys, kind, severity, start, stop, NULL::TEXT AS text,
        NOT open AS ended, alert_at AS told_at, new
    FROM told WHERE alert
"""
# Keys that were retired long ago must not bury the faults of the others. They have their own tile.
_PARTED = """
    SELECT *, CASE WHEN new THEN 'new' WHEN ended THEN 'ended' ELSE 'open' END AS part,
        kind = 'silence' AND row_number() OVER (
            PARTITION BY kind, part ORDER BY ended, severity DESC, start DESC, id) > 2 AS waits
    FROM news
"""
_ORDER = "waits, ended, severity DESC, start, key, id"
_LAST_DAY = f"""
    SET VARIABLE since = (
        SELECT max(time) - {_DAY}
        FROM (SELECT stop AS time FROM keys UNION ALL SELECT alert_at FROM told)
    );
    UPDATE news SET new = told_at > getvariable('since');
    DELETE FROM news WHERE ended AND NOT new AND stop <= getvariable('since')
"""


def rank_incidents(db: Database, *, has_notices: bool, is_live: bool) -> Record:
    """Make the tables `told`, of all incidents, and `listed`. Reads `keys` and `outliers`.

    `rank` counts from the worst alert to the mildest routine incident. A listed one's `at` is the
    time of its worst row, or else its start. The `cards` are notices, each with its `worst`
    incident. In a folder that has no notices, each alert stands for one.
    A live job has no runs, so its news are those of its last day.
    """
    db.execute(_INCIDENTS)
    db.execute(f"CREATE TABLE news AS {_NOTICES if has_notices else _ALERTS_AS_NOTICES}")
    if is_live:
        db.execute(_LAST_DAY)
    db.execute(f"""
        CREATE TABLE cards AS
        FROM ({_PARTED})
        QUALIFY row_number() OVER (PARTITION BY part ORDER BY {_ORDER}) <= (MAP {MAX_LISTED})[part];

        CREATE TABLE listed AS
        WITH parted AS (
            SELECT *, CASE WHEN id IN (SELECT incident FROM cards) THEN 'card'
                           WHEN alert THEN 'other' ELSE 'routine' END AS part
            FROM told
        ), worst AS (
            FROM parted QUALIFY part = 'card' OR row_number() OVER (
                PARTITION BY part ORDER BY NOT open, rank) <= (MAP {MAX_LISTED})[part]
        )
        SELECT worst.*, coalesce(arg_max(time, (score, -time)), min(start)) AS "at"
        FROM worst LEFT JOIN outliers ON worst.key = outliers.key AND time BETWEEN start AND stop
            AND kind NOT IN ('silence', 'new cluster')
        GROUP BY ALL
    """)
    listed = records(db, "FROM listed ORDER BY rank")
    by_id = {each["id"]: each for each in listed}
    cards = records(db, f"FROM cards ORDER BY NOT new, {_ORDER}")
    [counts] = records(
        db,
        """
        FROM (SELECT count(*) AS count, count(*) FILTER (alert) AS n_alerts FROM told),
            (SELECT count(*) FILTER (new) AS n_new, count(*) FILTER (NOT ended) AS n_open,
                count(*) FILTER (ended) AS n_ended, count(*) AS n_notices FROM news)
        """,
    )
    kinds = "SELECT kind, count(*) AS count FROM told WHERE NOT alert GROUP BY 1 ORDER BY 1"
    return counts | {
        "listed": listed,
        "cards": [
            card | {"number": number, "worst": by_id.get(card["incident"])}
            for number, card in enumerate(cards, 1)
        ],
        "kinds": records(db, kinds),
        "noun": "notice" if has_notices else "alert",
    }


def note(db: Database, incidents: Record, query: str, **parameters: Any) -> None:
    """Add a query's columns to the listed incidents of the same `rank`."""
    found = {row["rank"]: row for row in records(db, query, **parameters)}
    for incident in incidents["listed"]:
        incident |= found.get(incident["rank"], {})


def add_sentences(db: Database, incidents: Record, job: Mapping[str, Any]) -> None:
    """Call this last, as a sentence uses what was noted of its incident. Reads `unusable`."""
    note(
        db,
        incidents,
        """
        SELECT rank, count(*) AS n_came, mode(reason ORDER BY reason) AS reason
        FROM listed JOIN unusable USING (key)
        WHERE kind = 'silence' AND time > start AND (time < stop OR open) GROUP BY rank
        """,
    )
    for incident in incidents["listed"]:
        told = sentence(incident, job)
        if "n_came" in incident:  # No model saw them, so a monitor alone takes them for nothing.
            came = counted(incident["n_came"], "row")
            told += f" {came} came that could not be used: {incident['reason']}."
        incident["sentence"] = told
