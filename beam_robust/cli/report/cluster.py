"""The page of `cluster`: each window's points over the usual ones."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from . import health
from .alerts import add_sentences, rank_incidents
from .close_ups import close_ups
from .database import Database, Record, records
from .heat import heat_map
from .windows import key_windows

_MAX_FEATURES = 12  # drawn, beyond which only those that a listed incident blames are
_MAX_CHANGES = 200
_EARLIER_WINDOWS = 30

# A live job gives a window again whenever late rows come.
_WINDOWS = f"""
    CREATE TABLE windows AS
    SELECT * RENAME (window_start AS start, window_end AS stop) FROM (
        (SELECT *, false AS earlier FROM centers QUALIFY row_number() OVER (
            PARTITION BY key, window_start ORDER BY revision DESC, n_rows DESC) = 1)
        UNION ALL (
            SELECT *, true FROM earlier_centers ANTI JOIN centers USING (key, window_start)
            QUALIFY row_number() OVER (PARTITION BY key ORDER BY window_start DESC)
                <= {_EARLIER_WINDOWS}
        )
    );

    CREATE TABLE keys AS
    SELECT key, min(start) AS start, max(stop) AS stop, max(windows.start) AS last_time,
        count(*) AS n_windows, sum(n_rows)::BIGINT AS n_rows, sum(n_outliers)::BIGINT AS n_flagged,
        NULL::TEXT AS flaw, NULL::DOUBLE AS ratio, ratio AS constant
    FROM windows WHERE NOT earlier GROUP BY key
"""
# All of this run's points, or else those that a page has drawn, or else the outliers.
_POINTS = """
    CREATE TABLE fresh AS SELECT DISTINCT key, window_start AS start FROM assignments;

    CREATE TABLE saved AS
    SELECT key, start, ms AS time, flagged, cluster, cells AS point FROM kept
    WHERE chart = 'window' AND (key, start) NOT IN (SELECT (key, start) FROM fresh)
    UNION ALL
    SELECT DISTINCT key, window_start, time, true, cluster, point FROM outliers
    WHERE (key, window_start) NOT IN (SELECT (key, start) FROM fresh
        UNION SELECT (key, start) FROM kept WHERE chart = 'window');

    CREATE VIEW points AS
    SELECT key, window_start AS start, time, outlier AS flagged, cluster, point FROM assignments
    UNION ALL FROM saved
    UNION ALL
    SELECT DISTINCT key, NULL, ms, flagged, NULL, cells FROM kept
    ANTI JOIN (SELECT key, min(start) AS first FROM fresh GROUP BY key) AS firsts
        ON kept.key = firsts.key AND ms >= first
    WHERE chart = 'close-up' AND (key, ms, cells) NOT IN (SELECT (key, time, point) FROM saved)
"""


def cluster_page(db: Database, summary: Mapping[str, Any], tables: Collection[str]) -> Record:
    """What `cluster.html` needs, from the views of these `tables`."""
    job = summary["job"]
    db.execute(_WINDOWS)
    health.find_unusable(db, job)
    found = rank_incidents(db, has_notices="notices" in tables, is_live="live" in summary)
    add_sentences(db, found, job)
    keys = health.rank_keys(db, summary)
    [span] = records(db, "SELECT max(stop) AS stop, sum(n_windows)::BIGINT AS n_windows FROM keys")
    charts: Record = {"series": [], "close_ups": {}}
    if span["n_windows"]:
        charts = _charts(db, list(job["features"]), 1000 * job["window_seconds"], found["listed"])
    return {
        "template": "cluster.html",
        "incidents": found,
        "keys": keys | span,
        "changes": _changes(db, resumed=bool(job.get("resume"))),
        "charted": {each["key"]: index for index, each in enumerate(charts["series"])},
        "charts": charts,
    }


def _charts(db: Database, features: Sequence[str], window: float, listed: list[Record]) -> Record:
    db.execute(_POINTS)
    blamed = list(dict.fromkeys(each["feature"] for each in listed if each["feature"] in features))
    drawn = list(dict.fromkeys([*blamed, *features]))[: max(_MAX_FEATURES, len(blamed))]
    series = key_windows(db, [features.index(name) for name in drawn])
    charted = {each["key"]: index for index, each in enumerate(series)}
    counts = (
        "SELECT key, start AS time, n_rows, n_outliers AS n_flagged FROM windows WHERE NOT earlier"
    )
    return {
        "heat": heat_map(db, counts, window),
        "features": drawn,
        "series": series,
        "blamed": {
            f"{charted[each['key']]},{each['start']}": drawn.index(each["feature"])
            for each in listed
            if each["key"] in charted and each["feature"] in drawn
        },
        "close_ups": close_ups(db, features, "kind <> 'new cluster'", window),
    }


def _changes(db: Database, *, resumed: bool) -> list[Record]:
    """The latest windows where a cluster appeared or vanished, or that carry a note."""
    return records(
        db,
        """
        SELECT key, start, stop, vanished_ids, note, count(*) OVER () AS total,
            if(is_first, [], new_ids) AS new_ids
        FROM (
            SELECT *, start = min(start) OVER (PARTITION BY key)
                AND (NOT $resumed OR list_contains(new_ids, 0)) AS is_first
            FROM windows WHERE NOT earlier
        )
        WHERE note IS NOT NULL OR (NOT is_first AND len(new_ids || vanished_ids) > 0)
        ORDER BY start DESC, key LIMIT $n
        """,
        n=_MAX_CHANGES,
        resumed=resumed,
    )
