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


def query(sql: str, cells: pa.Table | pa.Array, **parameters: Any) -> list[pa.Array]:
    """The columns that `sql` selects from `cells`, in which a lone array is called `cell`."""
    table = cells if isinstance(cells, pa.Table) else pa.table({"cell": cells})
    with _database().cursor() as cursor:
        cursor.execute("SET TimeZone = 'UTC'")
        cursor.register("cells", table)
        found = cursor.sql(sql, params=parameters).to_arrow_table()
    return [column.combine_chunks() for column in found.columns]


def compute(expression: str, cells: pa.Table | pa.Array, **parameters: Any) -> pa.Array:
    """Evaluates a SQL expression for each row. A parameter is `$name` in it."""
    return query(f"SELECT {expression} FROM cells", cells, **parameters)[0]


def as_json(rows: pa.Table, *, nested: Collection[str] = ()) -> pa.Array:
    """Each row as the text of a JSON object. The `nested` columns hold JSON already."""
    # Field names are given as parameters: DuckDB would rename those that differ only in case.
    names = {f"name{i}": name for i, name in enumerate(rows.column_names)}
    pairs = ", ".join(
        f"${alias}, {alias}{'::JSON' * (name in nested)}" for alias, name in names.items()
    )
    return compute(f"json_object({pairs})::VARCHAR", rows.rename_columns(list(names)), **names)
