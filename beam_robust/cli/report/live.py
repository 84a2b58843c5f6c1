"""A live job's folder has no summary. Its files tell what a page needs of one."""

import json
from collections import Counter
from collections.abc import Mapping

from .database import Database, Paths, Record, open_tables, records
from .tables import add_views


def guessed_job(tables: Mapping[str, Paths]) -> Record:
    """The `command` and the `job` of one that did not note them. Only its features have names."""
    job: Record = {"inputs": [], "features": [], "classes": True}
    with open_tables() as db:
        add_views(db, job, {name: tables.get(name, ())[:8] for name in ("predictions", "centers")})
        keyed = (
            "FROM (SELECT key FROM predictions UNION SELECT key FROM centers) WHERE key <> 'all'"
        )
        job["key"] = "key" if records(db, keyed) else None
        for window in records(db, "FROM centers ORDER BY len(ids) DESC LIMIT 1"):
            job["features"], job["clusters"] = json.loads(window["features"]), len(window["ids"])
            job["window_seconds"] = (window["window_end"] - window["window_start"]) / 1000
            return {"command": "cluster", "job": job}
        [kinds] = records(
            db,
            """SELECT bool_or(target IN ('true', 'false')) AS classify,
                bool_or(TRY_CAST(prediction AS DOUBLE) IS NULL AND prediction <> '') AS classes
            FROM predictions""",
        )
    return {"command": "learn", "job": job | kinds | {"target": "value"}}


def counted_rows(db: Database, command: str) -> Record:
    """A summary's `rows` and `invalid_reasons`, from the tables that a page has made."""

    def counts(query: str) -> Counter[str]:
        return Counter(dict(db.execute(query).fetchall()))

    judged = "SELECT status, count(*) FROM predictions GROUP BY 1 ORDER BY 2 DESC, 1"
    if command == "cluster":
        judged = """
            SELECT unnest(['clustered', 'outliers']),
                unnest([coalesce(sum(n_rows - n_outliers), 0), coalesce(sum(n_outliers), 0)])
            FROM windows WHERE NOT earlier
        """
    reasons = counts("SELECT reason, count(*) FROM invalid GROUP BY 1 ORDER BY 1")
    rows = {**counts(judged), **counts("SELECT 'late', count(*) FROM late")}
    rows["invalid"] = reasons.total()
    return {"rows": {"read": sum(rows.values()), **rows}, "invalid_reasons": reasons}
