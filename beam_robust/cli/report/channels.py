"""The charts of a run with `--channels`: one for each channel that an incident involves."""

import json
from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from .database import Database, Record, records
from .series import MAX_CHARTS, charts, choose_rows

_PAIR = {"name": pa.string(), "key": pa.string(), "channel": pa.string(), "column": pa.int64()}
_SPAN = {"key": pa.string()} | dict.fromkeys(("start", "stop", "at"), pa.int64())
_CELLS = """
    CREATE TABLE cells AS
    SELECT name AS key, time, carried["column"] AS actual, expected["column"] AS expected,
        NULL::DOUBLE AS lower, lower AS upper,
        if(status = 'planned', NULL, status = 'filtered' AND (feature IS NOT DISTINCT FROM channel
            OR EXISTS (FROM spans WHERE spans.key = name AND time BETWEEN start AND stop)))
            AS flagged
    FROM channels JOIN pairs USING (key) ORDER BY name, time, place;

    CREATE VIEW placed AS SELECT *, rowid AS position FROM cells
"""
_KEEP = """
    INSERT INTO keep BY NAME
    SELECT pairs.key, if(thinned, 'thinned', 'whole') AS chart, channel, time AS ms,
        position AS start, flagged, actual, expected
    FROM drawn JOIN pairs ON drawn.key = name
"""
_KEPT = """
    CREATE TABLE drawn AS
    SELECT name AS key, chart = 'thinned' AS thinned, rank, start AS position, ms AS time, flagged,
        actual, expected, lower, upper
    FROM kept JOIN pairs USING (key, channel) JOIN ranked ON ranked.key = name
"""


def channel_series(db: Database, listed: list[Record], job: Mapping[str, Any]) -> list[Record]:
    """Gives each incident the names of its `charts`. A key with none shows its worst fit.

    A folder that has no channel's values, as a live job's, gets a chart of each key's score.
    """
    is_fresh = bool(records(db, "FROM channels LIMIT 1"))
    if not (is_fresh or records(db, "FROM kept LIMIT 1")):
        db.execute("""
            CREATE VIEW scores AS SELECT * REPLACE (score AS actual, NULL::DOUBLE AS expected)
            FROM timeline
        """)
        choose_rows(db, "scores", "health", "listed")
        return [each | {"channel": "score"} for each in charts(db)]
    pairs = _pair_up(db, listed, job)
    if is_fresh:
        db.execute(_CELLS)
        choose_rows(db, "placed", "ranked", "spans")
    db.execute(_KEEP if is_fresh else _KEPT)
    whose = {name: {"owner": key, "channel": channel} for (key, channel), name in pairs.items()}
    return [each | whose[each["key"]] for each in charts(db)]


def _pair_up(
    db: Database, listed: list[Record], job: Mapping[str, Any]
) -> dict[tuple[str, str], str]:
    """Name each key and channel to draw. In the tables that it makes, a name passes for a key."""
    pairs: dict[tuple[str, str], str] = {}
    columns = {name: place for place, name in enumerate(job["features"], 1)}

    def chart(key: str, channel: str | None) -> str:
        channel = channel or usual.get(key) or job["features"][0]
        return pairs.setdefault((key, channel), f"{key} · {channel}" if job["key"] else channel)

    query = f"""
        SELECT key, mode(feature ORDER BY feature) FROM predictions JOIN health USING (key)
        WHERE rank <= {MAX_CHARTS} GROUP BY key
    """
    usual = dict(db.execute(query).fetchall())
    spans = []
    for each in listed:
        involved = [part["channel"] for part in json.loads(each["channels"] or "[]")]
        each["charts"] = [chart(each["key"], name) for name in involved or [each["feature"]]]
        spans += [each | {"key": name} for name in each["charts"]]
    for key in usual.keys() - {key for key, _ in pairs}:
        chart(key, None)
    named = [(name, *pair, columns.get(pair[1])) for pair, name in pairs.items()]
    rows = [dict(zip(_PAIR, each, strict=True)) for each in named]
    db.register("pairs", pa.Table.from_pylist(rows, pa.schema(_PAIR)))
    db.register("spans", pa.Table.from_pylist(spans, pa.schema(_SPAN)))
    db.execute("""
        CREATE TABLE ranked AS
        SELECT name AS key, row_number() OVER (ORDER BY health.rank, "column") AS rank
        FROM health JOIN pairs USING (key)
    """)
    return pairs
