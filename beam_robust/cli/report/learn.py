"""The report of `beam-robust learn`: alerts, then the keys by health, then routine incidents."""

import json
from collections.abc import Mapping
from typing import Any

from . import health
from .alerts import add_sentences, rank_incidents
from .channels import INVOLVED, channel_series
from .database import Database, Paths, Record, open_tables, records
from .effects import has_one_input, learned_effects
from .forecasts import add_forecasts
from .heat import heat_map
from .page import MAX_LISTED_KEYS, Report, render
from .series import MAX_CHARTS, MAX_DETAILED, key_series

_GAP = 10  # in a key's usual steps


def learn_report(
    summary: Mapping[str, Any],
    predictions: Paths,
    outliers: Paths = (),
    incidents: Paths = (),
    invalid: Paths = (),
    models: Paths = (),
    inputs: Paths = (),
    forecasts: Paths = (),
    channels: Paths = (),
    notices: Paths = (),
) -> Report:
    """Make the page for a `learn` run.

    Args:
        summary: The run's `summary.json`.
        predictions: Local Parquet files with the columnar predictions of `LearnPerKey`.
        outliers: The same for its outliers, whose rows hold the values of the features to blame.
        incidents: The same for its incidents, one row for each.
        invalid: The same for the rows that could not be used.
        models: The same for its snapshots, if they have curves or seasons to draw.
        inputs: The same for each row's `key`, `event_time`, `target` and `feature_column`s.
        forecasts: The same for its forecasts.
        channels: With no target, the same for every channel's value and expected value.
    """
    job, classify = summary["job"], bool(summary["job"].get("classify"))
    if not predictions and not incidents:
        return render("empty.html", summary)
    tables = {"outliers": outliers, "invalid": invalid, "models": models, "inputs": inputs}
    tables |= {"forecasts": forecasts, "channels": channels}
    with open_tables(predictions=predictions, told=incidents, **tables) as db:
        health.choose_distance(db, job)
        if job.get("classes"):  # They are drawn as numbers, and scored as right or wrong.
            labels, classify = health.number_classes(db) if predictions else [], False
            summary = {**summary, "job": {**job, "classify": False, "labels": labels}}
        _make_timeline(db, classify=classify, has_rows=bool(predictions))
        found = rank_incidents(db, has_any=bool(incidents))
        _note_gaps(db, found["listed"])
        if not job.get("channels"):
            _note_held_values(db, found["listed"])
        elif incidents:
            _note(db, found["listed"], INVOLVED)
        if outliers:
            _note_blamed_values(db, found["listed"])
        add_sentences(found, job)
        health.rank_keys(db, job, has_invalid=bool(invalid))
        overall = health.overall(db, classify=classify)
        ranked = records(db, "FROM health WHERE rank <= $n ORDER BY rank", n=MAX_LISTED_KEYS)
        series = key_series(db)
        if forecasts:
            add_forecasts(db, series)
        charts: Record = {"series": series}
        if series:
            charts["heat"] = heat_map(db)
        if series and channels:
            series = channel_series(db, found["listed"], job["features"], bool(job["key"]))
            charts["series"] = series
        if series and models:
            keys = [each["key"] for each in series[:MAX_DETAILED]]
            db.execute("DELETE FROM charted WHERE NOT list_contains($keys, key)", {"keys": keys})
            charts["effects"] = learned_effects(db, job, keys, with_rows=bool(inputs))
        return render(
            "learn.html",
            summary,
            incidents=found,
            overall=overall,
            keys=ranked,
            charted={each["key"]: index for index, each in enumerate(series)},
            owners={each.get("owner", each["key"]): at for at, each in [*enumerate(series)][::-1]},
            has_one_input=has_one_input(job),
            most_charts=MAX_CHARTS,
            **({"charts": charts} if series else {}),
        )


def _make_timeline(db: Database, *, classify: bool, has_rows: bool) -> None:
    """The view `stored` has every row, and `timeline` those with a target, by key and time."""
    if not has_rows:  # A resumed run with no input may still have silences to tell.
        db.execute("""
            CREATE TABLE predictions (key TEXT, place BIGINT, event_time TIMESTAMP, status TEXT,
                score DOUBLE, target DOUBLE, prediction DOUBLE, lower DOUBLE, upper DOUBLE)
        """)
    db.execute("""
        CREATE VIEW stored AS
        SELECT key, place AS position, epoch_us(event_time) // 1000 AS time, status, score,
            target::DOUBLE AS actual, prediction::DOUBLE AS expected,
            lower::DOUBLE AS lower, upper::DOUBLE AS upper, status = 'filtered' AS flagged
        FROM predictions;

        CREATE VIEW timeline AS FROM stored WHERE status <> 'unlabelled'
    """)
    health.sum_up_keys(db, classify=classify)
    # A batch run writes each key's rows together and in time order, which saves a sort that would
    # take longer than the rest of the report. A stream's output has to be sorted.
    if records(db, "FROM keys WHERE n_pieces > 1 LIMIT 1"):
        db.execute("""
            CREATE TABLE sorted AS FROM stored ORDER BY key, time, position;
            CREATE OR REPLACE VIEW stored AS SELECT * REPLACE (rowid AS position) FROM sorted
        """)
        health.sum_up_keys(db, classify=classify)


def _note(db: Database, incidents: list[Record], query: str) -> None:
    """Add a query's columns to the incidents of the same `rank`."""
    found = {row["rank"]: row for row in records(db, query)}
    for incident in incidents:
        incident |= found.get(incident["rank"], {})


def _note_gaps(db: Database, incidents: list[Record]) -> None:
    query = f"""
        WITH steps AS (
            SELECT key, time, if(lag(key) OVER () = key, time - lag(time) OVER (), NULL) AS step
            FROM timeline
        ), gaps AS MATERIALIZED (
            SELECT key, time, step FROM steps JOIN keys USING (key) WHERE step > {_GAP} * usual_step
        )
        SELECT rank, sum(step) AS gap FROM listed JOIN gaps USING (key)
        WHERE time - step >= start AND time <= stop GROUP BY rank
    """
    _note(db, incidents, query)


def _note_held_values(db: Database, incidents: list[Record]) -> None:
    """The worst row of a stuck value may be one from before it stuck."""
    query = """
        WITH counted AS (
            SELECT rank, timeline.actual, count(*) AS n
            FROM (FROM listed WHERE kind = 'stuck value') JOIN timeline USING (key)
            WHERE time BETWEEN start AND stop GROUP BY ALL HAVING n > 1
        )
        SELECT rank, arg_max(actual, (n, actual)) AS actual FROM counted GROUP BY rank
    """
    _note(db, incidents, query)


def _note_blamed_values(db: Database, incidents: list[Record]) -> None:
    """Give each incident that blames a feature the value that it had in the worst such row."""
    query = """
        SELECT rank, arg_max(to_json(row)::VARCHAR, (score, event_time)) AS row
        FROM listed JOIN outliers ON listed.key = outliers.key
            AND listed.feature = outliers.feature::VARCHAR
            AND epoch_us(event_time) // 1000 BETWEEN start AND stop
        GROUP BY rank
    """
    _note(db, incidents, query)
    for incident in incidents:
        value = json.loads(incident.pop("row", "{}")).get(incident["feature"])
        if isinstance(value, int | float):
            incident["blamed_value"] = value
