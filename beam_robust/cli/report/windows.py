"""What the `cluster` report draws: windows with their centers and points.

Reads the tables `windows`, `points`, `health` and `listed`, and adds to `keep`.
"""

from collections.abc import Sequence
from itertools import repeat

import numpy as np

from .axes import axis_limits, significant
from .database import Database, Record, records

MAX_WINDOWS = 600  # whose points are drawn
_MAX_KEYS = 200
_POINTS_PER_WINDOW = 3_000
_POINT_VALUES = 250_000  # numbers in the page for points, and for centers
_CENTER_VALUES = 100_000


def key_windows(db: Database, columns: Sequence[int]) -> list[Record]:
    """For the keys with the worst incidents: the windows to draw, with centers and points.

    Each cluster has its share of its window's quota, and a small one more, so that it is drawn.
    """
    _choose_windows(db, len(columns))
    db.execute("""
        INSERT INTO keep BY NAME
        SELECT key, 'window' AS chart, start, time AS ms, flagged, cluster, point AS cells
        FROM (
            SELECT *, if(flagged, n_outliers, sizes[list_position(ids, cluster)]) AS size,
                ceil(quota * greatest(size / n_rows, 0.25 / if(flagged, 1, len(ids)))) AS room
            FROM points JOIN shown USING (key, start)
        )
        WHERE quota > 0 AND (flagged OR hash(time, point[1]) % greatest(size, 1) < 4 * room)
        QUALIFY row_number() OVER (
            PARTITION BY key, start, if(flagged, -1, cluster)
            ORDER BY flagged AND list_contains(worst_rows, time) DESC, hash(time, point)
        ) <= room
    """)
    windows = records(
        db,
        """
        SELECT key, start, stop, n_rows, n_outliers, ids, sizes, new_ids, earlier, points,
            clusters, times, [list_select(center, $columns) FOR center IN centers] AS centers
        FROM shown LEFT JOIN (
            SELECT key, start, list(list_select(cells, $columns) ORDER BY ms, cells) AS points,
                list(if(flagged, -1, cluster) ORDER BY ms, cells) AS clusters,
                list(ms ORDER BY ms, cells) FILTER (flagged OR len(cells) = 1) AS times
            FROM keep WHERE chart = 'window' GROUP BY key, start
        ) USING (key, start)
        ORDER BY key_rank, start
        """,
        columns=[index + 1 for index in columns],
    )
    by_key: dict[str, list[Record]] = {}
    for window in windows:
        by_key.setdefault(window.pop("key"), []).append(window)
    return [_chart(key, windows, len(columns)) for key, windows in by_key.items()]


def _choose_windows(db: Database, n_features: int) -> None:
    """Make the table `shown`: the windows whose centers are drawn, each with its quota of points.

    First come the windows of listed incidents and the ones just before, which show what was usual.
    Then come the other windows of the worst keys.
    """
    db.execute(
        """
        CREATE TABLE shown AS
        WITH key_order AS (
            SELECT key, row_number() OVER (ORDER BY worst NULLS LAST, rank) AS key_rank
            FROM health LEFT JOIN (SELECT key, min(rank) AS worst FROM listed GROUP BY key)
            USING (key)
        ), marked AS (
            SELECT *, (
                SELECT list("at") FROM listed
                WHERE listed.key = windows.key AND "at" >= windows.start AND "at" < windows.stop
            ) AS worst_rows, EXISTS (
                FROM listed WHERE listed.key = windows.key AND listed.start >= windows.stop
                AND listed.start < 2 * windows.stop - windows.start
            ) AS is_before
            FROM windows JOIN key_order USING (key) WHERE key_rank <= $keys
        ), ordered AS (
            SELECT *, row_number() OVER (
                ORDER BY worst_rows IS NULL, NOT is_before, earlier, key_rank, n_outliers = 0,
                    hash(start)
            ) AS priority
            FROM marked QUALIFY priority <= $centers / max(len(ids) + 2) OVER ()
        )
        SELECT *, if(priority > $windows, 0,
                     least($per_window, $points // least(count(*) OVER (), $windows))) AS quota
        FROM ordered
        """,
        {
            "keys": _MAX_KEYS,
            "centers": _CENTER_VALUES // (n_features + 4),
            "windows": MAX_WINDOWS,
            "per_window": _POINTS_PER_WINDOW,
            "points": _POINT_VALUES // max(n_features + 1, 4 * (n_features == 1)),
        },
    )


def _chart(key: str, windows: list[Record], n_features: int) -> Record:
    """One key's windows, with centers and points as a column for each feature.

    `limits` hold the bulk of its sound points and centers.
    """
    for window in windows:
        for name in ("centers", "points"):
            window[name] = np.array(window[name] or [], float).reshape(-1, n_features).T
        window["clusters"] = window["clusters"] or []
    inliers = [window["points"][:, np.array(window["clusters"]) >= 0] for window in windows]
    limits = list(map(axis_limits, np.hstack(inliers + [window["centers"] for window in windows])))
    for window in windows:
        flagged = np.array(window["clusters"]) < 0
        window["centers"] = list(map(significant, window["centers"], limits))
        window["points"] = list(map(significant, window["points"], limits, repeat(flagged)))
    return {"key": key, "windows": windows, "limits": limits}
