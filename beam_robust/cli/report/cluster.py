"""The report of `beam-robust cluster`: alerts, then each window's points over the usual ones."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from .alerts import add_sentences, rank_incidents
from .database import Database, Paths, Record, identifier, open_tables, records
from .heat import heat_map
from .page import MAX_LISTED_KEYS, Report, render
from .windows import MAX_WINDOWS, close_ups, key_windows, saved_modes

_MAX_FEATURES = 12  # drawn, beyond which only those that a listed incident blames are
_MAX_CHANGES = 200
_HEAT_MAP_CELLS = 120


def cluster_report(
    summary: Mapping[str, Any],
    centers: Paths,
    assignments: Paths,
    incidents: Paths = (),
    state: Paths = (),
    notices: Paths = (),
) -> Report:
    """Make the page for a `cluster` run.

    Args:
        summary: The run's `summary.json`.
        centers: Local Parquet files with the columnar centers of `ClusterWithOutliers`.
        assignments: The same for its assignments.
        incidents: The same for its incidents, one row for each.
        state: The same for the state of a resumed run, which knows what was usual before it.
    """
    if not any(summary["rows"].get(outcome) for outcome in ("clustered", "outliers")):
        return render("empty.html", summary)
    job, features = summary["job"], list(summary["job"]["features"])
    tables = {"centers": centers, "assignments": assignments, "told": incidents, "state": state}
    with open_tables(**tables) as db:
        _make_tables(db, features)
        found = rank_incidents(db, has_any=bool(incidents))
        add_sentences(found, job)
        [overall] = records(
            db, "SELECT count(*) AS n_keys, sum(n_windows)::BIGINT AS n_windows FROM keys"
        )
        drawn = _features_to_draw(found["listed"], features)
        columns = [features.index(name) for name in drawn]
        series = key_windows(db, columns)
        for each in series if state else ():
            each["modes"] = saved_modes(db, each["key"] if job["key"] else None, columns)
        charted = {each["key"]: index for index, each in enumerate(series)}
        blamed = {
            f"{charted[each['key']]},{each['start']}": drawn.index(each["feature"])
            for each in found["listed"]
            if each["key"] in charted and each["feature"]
        }
        return render(
            "cluster.html",
            summary,
            incidents=found,
            overall=overall,
            keys=records(db, "FROM keys WHERE rank <= $n ORDER BY rank", n=MAX_LISTED_KEYS),
            changes=_changes(db, resumed=bool(job.get("resume"))),
            charted=charted,
            charts={
                "heat": _heat_map(db),
                "features": drawn,
                "series": series,
                "blamed": blamed,
                "close_ups": close_ups(db, features),
                "most_windows": MAX_WINDOWS,
            },
        )


def _make_tables(db: Database, features: Sequence[str]) -> None:
    coordinates = ", ".join(f"row.{identifier(name)}::DOUBLE" for name in features)
    db.execute(f"""
        CREATE TABLE windows AS
        SELECT *, epoch_us(window_start) // 1000 AS start, epoch_us(window_end) // 1000 AS stop
        FROM centers;

        CREATE VIEW timeline AS
        SELECT key, epoch_us(window_start) // 1000 AS start, epoch_us(event_time) // 1000 AS time,
            outlier AS flagged, cluster, score, [{coordinates}] AS point
        FROM assignments;

        CREATE TABLE keys AS
        SELECT key, count(*) AS n_windows, sum(n_rows)::BIGINT AS n_rows,
            sum(n_outliers)::BIGINT AS n_flagged,
            row_number() OVER (ORDER BY n_flagged DESC, key) AS rank
        FROM windows GROUP BY key
    """)


def _features_to_draw(incidents: list[Record], features: Sequence[str]) -> list[str]:
    """Those that are blamed, in the order of their incidents, and then the others."""
    blamed = list(dict.fromkeys(each["feature"] for each in incidents if each["feature"]))
    return list(dict.fromkeys([*blamed, *features]))[: max(_MAX_FEATURES, len(blamed))]


def _heat_map(db: Database) -> Record:
    """One whose cells hold whole windows. It spreads `n_times` cells from `start` to `stop`."""
    [span] = records(
        db, "SELECT min(start) AS start, max(stop) AS stop, max(stop - start) AS width FROM windows"
    )
    length, window = span["stop"] - span["start"], max(span["width"], 1)
    width = window * max(math.ceil(length / window / _HEAT_MAP_CELLS), 1)
    cells = max(math.ceil(length / width), 1)
    db.execute(
        """
        CREATE OR REPLACE TABLE keys AS
        SELECT *, $start::BIGINT AS start, $stop::BIGINT AS stop, $cells AS n_times FROM keys
        """,
        {"start": span["start"], "stop": span["start"] + cells * width - 1, "cells": cells},
    )
    return heat_map(db) | {"stop": span["stop"]}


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
            FROM windows
        )
        WHERE note IS NOT NULL OR (NOT is_first AND len(new_ids || vanished_ids) > 0)
        ORDER BY start DESC, key LIMIT $n
        """,
        n=_MAX_CHANGES,
        resumed=resumed,
    )
