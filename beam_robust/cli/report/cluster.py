"""The report of `beam-robust cluster`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .axes import axis_limits, rounded
from .database import Database, Paths, Record, identifier, open_tables, records
from .incidents import MAX_INCIDENTS, find_incidents, heat_map
from .page import MAX_LISTED_KEYS, Report, render

_MAX_FEATURES = 12  # drawn; the most blamed ones, if there are more
_MAX_WINDOWS = 600  # whose points are drawn
_POINTS_PER_WINDOW = 3_000
_POINT_VALUES = 250_000  # numbers in the page for points, and for centers
_CENTER_VALUES = 100_000
_MAX_CHANGES = 200


def cluster_report(summary: Mapping[str, Any], centers: Paths, assignments: Paths) -> Report:
    """Make the page for a `cluster` run.

    Args:
        summary: The run's `summary.json`.
        centers: Local Parquet files with the columnar centers of `ClusterWithOutliers`.
        assignments: The same for its assignments.
    """
    if not any(summary["rows"].get(outcome) for outcome in ("clustered", "outliers")):
        return render("empty.html", summary)
    features = list(summary["job"]["features"])
    with open_tables(centers=centers, assignments=assignments) as db:
        _make_tables(db, features)
        incidents = find_incidents(db)
        [overall] = records(
            db, "SELECT count(*) AS n_keys, sum(n_windows)::BIGINT AS n_windows FROM keys"
        )
        drawn = _features_to_draw(db, features)
        return render(
            "cluster.html",
            summary,
            incidents=incidents,
            overall=overall,
            keys=records(db, "FROM keys WHERE rank <= $n ORDER BY rank", n=MAX_LISTED_KEYS),
            changes=_changes(db),
            charts={
                "heat": heat_map(db),
                "features": [features[index] for index in drawn],
                "series": _series(db, drawn),
            },
        )


def _make_tables(db: Database, features: Sequence[str]) -> None:
    coordinates = ", ".join(f"row.{identifier(name)}::DOUBLE" for name in features)
    db.execute(f"""
        CREATE TABLE windows AS
        SELECT *, epoch_ms(window_start) AS start, epoch_ms(window_end) AS stop FROM centers;

        CREATE VIEW points AS
        SELECT key, epoch_us(window_start) // 1000 AS start, epoch_us(event_time) // 1000 AS time,
            outlier AS flagged, cluster, score, feature, [{coordinates}] AS point
        FROM assignments;

        -- Rows with one time share a position: sensors that report together do not break a run.
        CREATE TABLE timeline AS
        SELECT key, dense_rank() OVER (PARTITION BY key ORDER BY time) AS position, time, flagged
        FROM points;

        CREATE TABLE flagged AS
        SELECT key, position, time, score, feature,
            position - dense_rank() OVER (PARTITION BY key ORDER BY position) AS run,
            point[list_position(features, feature)] AS actual,
            centers[list_position(ids, cluster)][list_position(features, feature)] AS expected,
            if(position - lag(position) OVER (PARTITION BY key, feature, actual ORDER BY position)
               = 1, 'stuck value', 'spike') AS reason
        FROM (FROM points WHERE flagged)
        JOIN (SELECT DISTINCT key, time, position FROM timeline WHERE flagged) USING (key, time)
        JOIN windows USING (key, start);

        CREATE TABLE keys AS
        SELECT key, min(time) AS start, max(time) AS stop, max(position) AS n_times,
            count(*) AS n_rows, count_if(flagged)::BIGINT AS n_flagged, n_windows,
            row_number() OVER (ORDER BY n_flagged DESC, key) AS rank
        FROM timeline JOIN (SELECT key, count(*) AS n_windows FROM windows GROUP BY key) USING (key)
        GROUP BY key, n_windows
    """)


def _features_to_draw(db: Database, features: Sequence[str]) -> list[int]:
    """Their indices, the most blamed first."""
    blame = db.execute("SELECT peak.feature, sum(severity) FROM incidents GROUP BY ALL").fetchall()
    severity = dict(blame)
    ranked = sorted(range(len(features)), key=lambda index: -severity.get(features[index], 0))
    return ranked[:_MAX_FEATURES]


def _changes(db: Database) -> list[Record]:
    """The latest windows where a cluster appeared or vanished, or that carry a note."""
    return records(
        db,
        """
        SELECT key, start, stop, vanished_ids, note, count(*) OVER () AS total,
            if(is_first, [], new_ids) AS new_ids
        FROM (SELECT *, start = min(start) OVER (PARTITION BY key) AS is_first FROM windows)
        WHERE note IS NOT NULL OR (NOT is_first AND len(new_ids || vanished_ids) > 0)
        ORDER BY start DESC, key LIMIT $n
        """,
        n=_MAX_CHANGES,
    )


def _series(db: Database, drawn: list[int]) -> list[Record]:
    """For the keys with the worst incidents: the windows to draw, with centers and points."""
    _choose_windows(db, len(drawn))
    windows = records(
        db,
        """
        WITH sample AS (
            SELECT key, start, time, flagged, cluster, list_select(point, $columns) AS point
            FROM points JOIN shown USING (key, start)
            WHERE quota > 0 AND if(flagged, true, hash(time, point[1]) % n_rows < 2 * quota)
            QUALIFY row_number() OVER (
                PARTITION BY key, start, flagged
                ORDER BY if(flagged, score, 0) DESC, hash(time, point)
            ) <= if(flagged, ceil(quota / 4), quota)
        )
        SELECT key, start, stop, n_rows, n_outliers, ids, sizes, points, clusters, times,
            [list_select(center, $columns) FOR center IN centers] AS centers
        FROM shown LEFT JOIN (
            SELECT key, start, list(point ORDER BY time, point) AS points,
                list(if(flagged, -1, cluster) ORDER BY time, point) AS clusters,
                list(time ORDER BY time, point) FILTER (flagged) AS times
            FROM sample GROUP BY key, start
        ) USING (key, start)
        ORDER BY key_rank, start
        """,
        columns=[index + 1 for index in drawn],
    )
    by_key: dict[str, list[Record]] = {}
    for window in windows:
        by_key.setdefault(window.pop("key"), []).append(window)
    return [_chart(key, windows, len(drawn)) for key, windows in by_key.items()]


def _choose_windows(db: Database, n_features: int) -> None:
    """Make the table `shown`: the windows whose centers are drawn, each with its quota of points.

    Windows with a listed incident come first, then the other windows of the worst keys.
    """
    db.execute(
        """
        CREATE TABLE shown AS
        WITH key_order AS (
            SELECT key, row_number() OVER (ORDER BY worst NULLS LAST, rank) AS key_rank
            FROM keys LEFT JOIN (SELECT key, min(rank) AS worst FROM incidents GROUP BY key)
            USING (key)
        ), ordered AS (
            SELECT *, row_number() OVER (ORDER BY EXISTS (
                FROM incidents WHERE rank <= $incidents AND incidents.key = windows.key
                AND peak.time >= windows.start AND peak.time < windows.stop
            ) DESC, key_rank, hash(start)) AS priority
            FROM windows JOIN key_order USING (key) WHERE key_rank <= $incidents
            QUALIFY priority <= $centers / max(len(ids) + 2) OVER ()
        )
        SELECT *, if(priority > $windows, 0,
                     least($per_window, $points // least(count(*) OVER (), $windows))) AS quota
        FROM ordered
        """,
        {
            "incidents": MAX_INCIDENTS,
            "centers": _CENTER_VALUES // (n_features + 4),
            "windows": _MAX_WINDOWS,
            "per_window": _POINTS_PER_WINDOW,
            "points": _POINT_VALUES // (n_features + 1),
        },
    )


def _chart(key: str, windows: list[Record], n_features: int) -> Record:
    """One key's windows, with centers and points as a column for each feature, on shared axes."""
    for window in windows:
        for name in ("centers", "points"):
            window[name] = np.array(window[name] or [], float).reshape(-1, n_features).T
        window["clusters"] = window["clusters"] or []
    inliers = [window["points"][:, np.array(window["clusters"]) >= 0] for window in windows]
    limits = [axis_limits(column) for column in np.hstack(inliers)]
    centers = np.hstack([window["centers"] for window in windows])
    for window in windows:
        for name in ("centers", "points"):
            window[name] = list(map(rounded, window[name], limits))
    return {
        "key": key,
        "windows": windows,
        "limits": limits,
        "center_limits": [axis_limits(column) for column in centers],
    }
