"""The charts of a run with `--channels`: one for each channel that an incident involves."""

import json
from collections.abc import Sequence

import pyarrow as pa

from .database import Database, Record, records
from .series import MAX_CHARTS, key_series

INVOLVED = """
    SELECT rank, channels FROM listed JOIN told USING (key, severity)
    WHERE listed.start = epoch_us(told.start) // 1000 AND channels IS NOT NULL
"""
_PAIR = {"name": pa.string(), "key": pa.string(), "channel": pa.string(), "place": pa.int64()}


def channel_series(
    db: Database, listed: list[Record], channels: Sequence[str], keyed: bool
) -> list[Record]:
    """Gives each incident the names of its `charts`. A key with none shows its worst fit.

    Each chart passes for a key, so this replaces `timeline`, `listed` and `health`.
    """
    pairs: dict[tuple[str, str], str] = {}

    def chart(key: str, channel: str) -> str:
        return pairs.setdefault((key, channel), f"{key} · {channel}" if keyed else channel)

    query = """
        SELECT key, mode(feature) AS channel FROM channels JOIN health USING (key)
        WHERE rank <= $most GROUP BY key, rank ORDER BY rank
    """
    usual = {each["key"]: each["channel"] for each in records(db, query, most=MAX_CHARTS)}
    spans = []
    for incident in listed:
        involved = [each["channel"] for each in json.loads(incident.get("channels", "[]"))]
        involved = involved or [incident["feature"] or usual.get(incident["key"]) or channels[0]]
        incident["charts"] = [chart(incident["key"], name) for name in involved]
        spans += [(incident["rank"], name) for name in incident["charts"]]
    for key in usual.keys() - {key for key, _ in pairs}:
        chart(key, usual[key] or channels[0])
    places = {name: place for place, name in enumerate(channels, 1)}
    found = [(name, *pair, places.get(pair[1])) for pair, name in pairs.items()]
    db.register(
        "pairs", pa.table([[row[at] for row in found] for at in range(4)], pa.schema(_PAIR))
    )
    db.execute(
        """CREATE OR REPLACE TABLE listed AS SELECT name AS key, start, stop, "at"
        FROM listed JOIN (SELECT unnest($ranks::BIGINT[]) AS rank, unnest($names::TEXT[]) AS name)
        USING (rank)""",
        {"ranks": [rank for rank, _ in spans], "names": [name for _, name in spans]},
    )
    db.execute("""
        CREATE TABLE cells AS
        SELECT name AS key, epoch_us(event_time) // 1000 AS time, carried[pairs.place] AS actual,
            channels.expected[pairs.place] AS expected, NULL::DOUBLE AS lower, lower AS upper,
            status = 'filtered' AND (feature = channel OR EXISTS (
                FROM listed WHERE listed.key = name
                AND epoch_us(event_time) // 1000 BETWEEN start AND stop)) AS flagged
        FROM channels JOIN pairs USING (key) ORDER BY name, time, channels.place;

        CREATE OR REPLACE VIEW timeline AS SELECT *, rowid AS position FROM cells;

        CREATE OR REPLACE TABLE health AS
        SELECT name AS key, n_rows, n_flagged, row_number() OVER (ORDER BY rank, place) AS rank
        FROM health JOIN pairs USING (key)
    """)
    whose = {name: {"owner": key, "channel": channel} for (key, channel), name in pairs.items()}
    return [each | whose[each["key"]] for each in key_series(db)]
