"""The page of `learn` and `predict`."""

from collections.abc import Collection, Mapping
from typing import Any

from . import errors, health
from .alerts import add_sentences, note, rank_incidents
from .channels import channel_series
from .close_ups import close_ups
from .database import Database, Record, records
from .effects import has_one_input, learned_effects
from .forecasts import add_forecasts
from .heat import heat_map
from .series import CONTEXT, MAX_CHARTS, MAX_DETAILED, key_series

_GAP = 10  # in a key's usual steps
_KEYS_WITH_PAST = 20  # The others get a few earlier rows, since the folder keeps each day's page.

_GAPS = f"""
    WITH steps AS (
        SELECT key, time, if(lag(key) OVER () = key, time - lag(time) OVER (), NULL) AS step
        FROM timeline
    ), gaps AS MATERIALIZED (
        SELECT key, time, step FROM steps JOIN keys USING (key) WHERE step > {_GAP} * usual_step
    )
    SELECT rank, sum(step) AS gap FROM listed JOIN gaps USING (key)
    WHERE time - step >= start AND time <= stop GROUP BY rank
"""
_BLAMED_VALUES = """
    SELECT rank, arg_max(point[list_position($features::TEXT[], feature)], (score, time))
        AS blamed_value
    FROM listed JOIN outliers USING (key, feature) WHERE time BETWEEN start AND stop GROUP BY rank
"""
# Each feature's values: all of this run's, or else those that a page has drawn, and the outliers.
_POINTS = """
    CREATE VIEW points AS
    SELECT key, time, point, NULL::BOOL AS flagged FROM inputs
    UNION ALL SELECT DISTINCT key, ms, cells, NULL FROM kept ANTI JOIN fresh
        ON kept.key = fresh.key AND ms >= fresh.start WHERE chart = 'close-up'
    UNION ALL SELECT key, time, point, NULL FROM outliers ANTI JOIN fresh USING (key)
        WHERE (key, time) NOT IN (SELECT (key, ms) FROM kept WHERE chart = 'close-up')
"""


def learn_page(db: Database, summary: Mapping[str, Any], tables: Collection[str]) -> Record:
    """What `learn.html` needs, from the views of these `tables`."""
    job = summary["job"]
    labels = _make_timeline(db, job)
    health.find_unusable(db, job)
    found = rank_incidents(db, has_notices="notices" in tables, is_live="live" in summary)
    note(db, found, _GAPS)
    if not job.get("channels"):
        note(db, found, _BLAMED_VALUES, features=list(job["features"]))
    add_sentences(db, found, job)
    keys = health.rank_keys(db, summary)
    charts: Record = {"series": [], "close_ups": {}}
    if keys["start"] is not None:
        charts = _charts(db, summary, found["listed"])
    series = charts["series"]
    return {
        "template": "learn.html",
        "incidents": found,
        "keys": keys,
        "overall": errors.overall(db),
        "labels": labels,
        "charted": {each["key"]: index for index, each in enumerate(series)},
        "owners": {each.get("owner", each["key"]): at for at, each in [*enumerate(series)][::-1]},
        "has_one_input": has_one_input(job),
        "most_charts": MAX_CHARTS,
        "charts": charts,
    }


def _charts(db: Database, summary: Mapping[str, Any], listed: list[Record]) -> Record:
    job = summary["job"]
    [[step]] = db.execute("""
        SELECT coalesce(min(usual_step) FILTER (n_rows = (SELECT max(n_rows) FROM keys)), 1)
        FROM keys
    """).fetchall()
    counts = "SELECT key, time, 1 AS n_rows, (flagged IS true)::INT AS n_flagged FROM timeline"
    charts: Record = {"heat": heat_map(db, counts, step), "close_ups": {}}
    if job.get("channels"):
        return charts | {"series": channel_series(db, listed, job)}
    charts["series"] = series = key_series(db, _with_context(db), summary)
    add_forecasts(db, series)
    db.execute("CREATE TABLE fresh AS SELECT key, min(time) AS start FROM inputs GROUP BY key")
    db.execute(_POINTS)
    charts["close_ups"] = close_ups(db, job["features"], "feature IS NOT NULL", CONTEXT * step)
    has_effects = job.get("curves") or job.get("seasons") or job.get("forecaster")
    if has_effects and not (job.get("pool") or job.get("classes") or job.get("peers")):
        charts["effects"] = learned_effects(db, job, series[:MAX_DETAILED])
    return charts


def _make_timeline(db: Database, job: Mapping[str, Any]) -> list[str]:
    """The view `timeline` has the rows with a target, by key and time. Returns any classes.

    A planned row was not judged, so its `flagged` is null.
    """
    labels = errors.number_classes(db) if job.get("classes") else []
    if not job.get("classes"):
        db.execute("CREATE MACRO number(a) AS a")
    db.execute("""
        CREATE MACRO judged(name) AS TABLE
        SELECT key, place AS position, time, status, score, number(target) AS actual,
            number(prediction) AS expected, lower, upper,
            nullif(status, 'planned') = 'filtered' AS flagged
        FROM query_table(name) WHERE status <> 'unlabelled';

        CREATE VIEW timeline AS FROM judged(predictions)
    """)
    errors.sum_up_keys(db, job)
    # A batch run writes each key's rows together and in time order, which saves a sort that would
    # take longer than the rest of the report. A stream's output has to be sorted.
    if records(db, "FROM keys WHERE n_pieces > 1 LIMIT 1"):
        _sort(db, "timeline", "FROM timeline")
        errors.sum_up_keys(db, job)
    return labels


def _with_context(db: Database) -> str:
    """The name of a view like `timeline`, with the earlier runs' rows and the late outliers."""
    more = f"""
        (SELECT earlier.* FROM judged(earlier_predictions) AS earlier JOIN health USING (key)
         QUALIFY rank <= {_KEYS_WITH_PAST} OR key IN (SELECT key FROM listed)
             OR row_number() OVER (PARTITION BY key ORDER BY time DESC, position) <= {CONTEXT})
        UNION ALL FROM judged(late) WHERE flagged
    """
    any_more = "FROM earlier_predictions UNION ALL FROM late WHERE status = 'filtered' LIMIT 1"
    if not records(db, any_more):
        return "timeline"
    _sort(db, "with_context", f"FROM timeline UNION ALL {more}")
    return "with_context"


def _sort(db: Database, view: str, query: str) -> None:
    db.execute(f"""
        CREATE TABLE sorted_{view} AS FROM ({query}) ORDER BY key, time, position;
        CREATE OR REPLACE VIEW {view} AS SELECT * REPLACE (rowid AS position) FROM sorted_{view}
    """)
