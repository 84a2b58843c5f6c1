"""DuckDB, as a calculator for Arrow columns."""

import functools
from collections.abc import Collection
from typing import Any

import duckdb
import pyarrow as pa


def connect(**config: Any) -> duckdb.DuckDBPyConnection:
    """A database in memory, which fetches nothing from the network."""
    return duckdb.connect(config={"autoinstall_known_extensions": False, **config})


@functools.cache
def _database() -> duckdb.DuckDBPyConnection:
    return connect(threads=1)  # Beam owns the threads.


def query(sql: str, table: pa.Table, **parameters: Any) -> pa.Table:
    """Runs `sql`, in which the table is called `cells` and each parameter `$name`."""
    with _database().cursor() as cursor:
        cursor.execute("SET TimeZone = 'UTC'")
        cursor.register("cells", table)
        return cursor.sql(sql, params=parameters).to_arrow_table()


def compute(expression: str, cell: pa.Array, **parameters: Any) -> pa.Array:
    """Evaluates a SQL expression of `cell` for each value of an array."""
    result = query(f"SELECT {expression} FROM cells", pa.table({"cell": cell}), **parameters)
    return result.column(0).combine_chunks()


def as_json(rows: pa.Table, *, nested: Collection[str] = ()) -> pa.Array:
    """Each row as the text of a JSON object. The `nested` columns hold JSON already."""
    # Field names are given as parameters: DuckDB would rename those that differ only in case.
    names = {f"name{i}": name for i, name in enumerate(rows.column_names)}
    pairs = ", ".join(
        f"${alias}, {alias}{'::JSON' * (name in nested)}" for alias, name in names.items()
    )
    result = query(
        f"SELECT json_object({pairs})::VARCHAR FROM cells",
        rows.rename_columns(list(names)),
        **names,
    )
    return result.column(0).combine_chunks()
