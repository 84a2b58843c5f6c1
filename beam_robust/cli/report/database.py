"""A scratch DuckDB database over a run's files, in bounded memory."""

import contextlib
import glob
import os
import tempfile
from collections.abc import Iterator, Sequence
from typing import Any

import duckdb

from beam_robust.cli import sql
from beam_robust.cli.parameters import readable

Database = duckdb.DuckDBPyConnection
Paths = Sequence[str | os.PathLike[str]]
Record = dict[str, Any]

_MEMORY_LIMIT = "1GB"


@contextlib.contextmanager
def open_tables(**tables: Paths) -> Iterator[Database]:
    """Give each list of Parquet files as a view, with the key as text."""
    with (
        tempfile.TemporaryDirectory(prefix="beam-robust-report-") as spill,
        sql.connect(memory_limit=_MEMORY_LIMIT, temp_directory=spill) as db,
    ):
        db.execute("SET enable_progress_bar = false")
        for name, paths in tables.items():
            if not paths:
                continue
            db.execute(f"""
                CREATE VIEW {name} AS SELECT * REPLACE (coalesce(key::VARCHAR, 'all') AS key)
                FROM read_parquet({patterns(paths)}, hive_partitioning = false)
            """)
        yield db


def records(db: Database, query: str, **parameters: Any) -> list[Record]:
    """Run a query with `$named` parameters, and return its rows."""
    result = db.execute(query, parameters)
    names = [column[0] for column in result.description]
    return [dict(zip(names, row, strict=True)) for row in result.fetchall()]


def literal(text: str) -> str:
    """Quote a user's text for SQL, where a parameter cannot stand."""
    return "('" + text.replace("'", "''").replace("\0", "' || chr(0) || '") + "')"


def patterns(paths: Paths) -> str:
    """A SQL list that matches just these files. DuckDB takes them as UTF-8, whatever the locale."""
    escaped = sorted(glob.escape(readable(os.fspath(path))) for path in paths)
    return f"[{', '.join(map(literal, escaped))}]"
