"""What a run guessed, left out or capped, for the console and the summary."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from beam_robust.cli.report.database import open_tables
from beam_robust.cli.wording import counted

_FEW_ROWS = 100
_A_FLEET = 10  # keys


def capped(models: pa.Table) -> Counter[str]:
    """How many of these models had no room for some values of each feature."""
    snapshots = models["snapshot"]
    notes: Counter[str] = Counter()
    for text in snapshots.filter(pc.match_substring(snapshots, '"capped":true')).to_pylist():
        snapshot = json.loads(text)
        snapshot = snapshot.get("shared", snapshot)
        most = snapshot["options"]["max_categories"]
        values = Counter(name for name, category in snapshot["features"] if category is not None)
        notes.update(
            [
                f"Models that know only the first {most} values of {name!r}, and ignore the rest"
                for name, count in values.items()
                if count >= most
            ]
            or ["Models that have no room for more features, and ignore new ones"]
        )
    return notes


def few_peers(models: pa.Table) -> Counter[str]:
    """How many of these are groups of peers that are too small to tell which key is wrong."""
    snapshots = models["snapshot"]
    groups = snapshots.filter(pc.match_substring(snapshots, '"model":"Peers"')).to_pylist()
    few = sum(json.loads(text).get("seats", 3) < 3 for text in groups)
    return +Counter({"Groups of peers with under three keys, too few to tell which is wrong": few})


def about_short_keys(predictions: Sequence[str]) -> list[str]:
    """Suggests pooling if most keys in these Parquet files are new and have few rows."""
    if not predictions:
        return []
    with open_tables(predictions=predictions) as db:
        [(keys, short)] = db.execute(f"""
            SELECT count(*), count(*) FILTER (short)
            FROM (SELECT bool_or(status = 'warming') AND count(*) < {_FEW_ROWS} AS short
                FROM predictions GROUP BY key)
        """).fetchall()
    if keys < _A_FLEET or 2 * short <= keys:
        return []
    return [
        f"{short:,} of the {keys:,} keys have under {_FEW_ROWS} rows, too few for a good model "
        "of their own. With --pool, they borrow from each other."
    ]


def with_counts(notes: Mapping[str, int]) -> list[str]:
    """Notes that were counted during the run, as sentences."""
    return [f"{note}: {count:,}." for note, count in sorted(notes.items())]


def about_invalid(reasons: Mapping[str, int]) -> list[str]:
    """The reasons for invalid rows, as sentences."""
    return [f"Left out {counted(count, 'row')}: {reason}." for reason, count in reasons.items()]
