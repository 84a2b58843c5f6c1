"""The one way from tables to a page."""

from collections.abc import Mapping, Sequence
from typing import Any

from .cluster import cluster_page
from .database import Paths, Record, open_tables
from .learn import learn_page
from .live import counted_rows, guessed_job
from .page import Report, render
from .tables import add_views


def make_report(
    summary: Mapping[str, Any], tables: Mapping[str, Paths], runs: Sequence[Record] = ()
) -> Report:
    """Make the page of a run, or of a live job so far.

    Args:
        summary: The run's. If it lacks the `job` or the `rows`, the tables tell them.
        tables: Local files in any of the command's formats, by `tables.NAMES`.
        runs: The earlier ones to link to, as `earlier.links` gives them.
    """
    summary = {**summary, **({} if "job" in summary else guessed_job(tables))}
    with open_tables() as db:
        add_views(db, summary["job"], tables)
        make = cluster_page if summary["command"] == "cluster" else learn_page
        page = make(db, summary, tables.keys()) | {"runs": runs}
        if "rows" not in summary:
            summary |= counted_rows(db, summary["command"])
        return render(summary, page, db.table("keep").to_arrow_table())
