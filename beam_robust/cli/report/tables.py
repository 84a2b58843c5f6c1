"""A folder's tables as views that look the same whatever their format and release.

Times are milliseconds, a key is text, `point` has the job's features in order, and `place` counts
the rows as they are stored. A column that a file lacks is null, and a table with no file is empty.
"""

import csv
import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from beam_robust.cli.errors import UserError
from beam_robust.cli.writing.formats import format_of

from .database import Database, Paths, literal, patterns

_ROWS = "key TEXT, time TIME, status TEXT, score DOUBLE, feature TEXT"
_PREDICTED = f"{_ROWS}, reason TEXT, target LABEL, prediction LABEL, lower DOUBLE, upper DOUBLE"
_PLACED = f"{_ROWS}, window_start TIME, cluster BIGINT, outlier BOOL, point POINT"
_CENTERS = """key TEXT, window_start TIME, window_end TIME, revision BIGINT, centers DOUBLE[][],
    ids BIGINT[], sizes BIGINT[], new_ids BIGINT[], vanished_ids BIGINT[], n_rows BIGINT,
    n_outliers BIGINT, note TEXT, features JSON"""
_TOLD = "key TEXT, id TEXT, kind TEXT, severity DOUBLE, start TIME, end TIME"
_KEPT = """key TEXT, chart TEXT, channel TEXT, ms BIGINT, start BIGINT, flagged BOOL,
    cluster BIGINT, actual DOUBLE, expected DOUBLE, lower DOUBLE, upper DOUBLE, cells DOUBLE[]"""
_TABLES = {
    "predictions": _PREDICTED,
    "late": _PREDICTED,
    "forecasts": f"{_PREDICTED}, made_at TIME",
    "outliers": _PLACED,
    "centers": _CENTERS,
    "invalid": "reason TEXT, row TEXT",
    "models": "key TEXT, snapshot TEXT",
    "incidents": f"""{_TOLD}, feature TEXT, rows BIGINT, actual DOUBLE, expected DOUBLE,
        alert_at TIME, open BOOL, new_alert BOOL, channels TEXT""",
    "notices": f"{_TOLD}, at TIME, keys BIGINT, text TEXT, ended BOOL, incident TEXT, new BOOL",
    # The runs just before, to draw what led up to this one.
    "earlier_predictions": _PREDICTED,
    "earlier_centers": _CENTERS,
    # Only a run has these. It keeps the rows that its page draws, which come back as `kept`.
    "assignments": _PLACED,
    "inputs": "key TEXT, time TIME, target DOUBLE, point POINT",
    "channels": f"{_ROWS}, carried DOUBLE[], expected DOUBLE[]",
    "kept": _KEPT,
}
NAMES = tuple(_TABLES)
_SPARE = ("earlier_predictions", "earlier_centers", "kept")  # Damage to these fails no run.
_USUAL_RECORD, _LONGEST_RECORD = 4 << 20, 128 << 20  # bytes at most
_DISARMED = r"^'('*[=+\-@\t\r])"  # Text that a spreadsheet would have run.

Cell = Callable[[str], str | None]  # The SQL for a column, if the files have it.


def feature_column(index: int) -> str:
    """Where the table `inputs` has the job's feature of this index. Its name could be any text."""
    return f"feature_{index}"


def add_views(db: Database, job: Mapping[str, Any], tables: Mapping[str, Paths]) -> None:
    """Make a view for each of `NAMES`, and the empty table `keep` for the next `kept`."""
    for name, spec in _TABLES.items():
        columns = dict(map(str.split, spec.split(",")))
        try:
            _add_view(db, name, columns, sorted(map(str, tables.get(name, ()))), job)
            if name in _SPARE:  # A view would find the damage too late.
                db.execute(f"CREATE TEMP TABLE {name} AS FROM {name}")
        except (duckdb.Error, OSError, ValueError, csv.Error) as error:
            if name not in _SPARE:
                cause = str(error).partition("\n")[0]
                raise UserError(f"A file of {name} is lost or damaged: {cause}") from error
            db.execute(f"DROP VIEW IF EXISTS {name}")
            _add_view(db, name, columns, [], job)
    db.execute(f"CREATE TABLE keep ({_KEPT})")


def _add_view(
    db: Database, name: str, columns: Mapping[str, str], paths: list[str], job: Mapping[str, Any]
) -> None:
    if not paths:
        types = {"TIME": "BIGINT", "POINT": "DOUBLE[]", "LABEL": _label(job)}
        fields = (f'"{column}" {types.get(kind, kind)}' for column, kind in columns.items())
        db.execute(f"CREATE TABLE {name} ({', '.join(fields)}, place BIGINT)")
        return
    alike = defaultdict(list)
    for path in paths:
        alike[format_of(path), _header(path, columns)].append(path)

    def select(cell: Cell, feature: Cell, *, is_text: bool) -> str:
        def typed(column: str, kind: str) -> str:
            if kind == "POINT":
                found = (
                    cell(feature_column(index)) if name == "inputs" else feature(each)
                    for index, each in enumerate(job["features"])
                )
                return f"[{', '.join(_as(each, 'DOUBLE', job) for each in found)}]::DOUBLE[]"
            value = cell("event_time" if column == "time" else column)
            value = f"{value}::TIMESTAMP" if value and is_text and kind == "TIME" else value
            return (
                f"coalesce({_as(value, kind, job)}, 'all')"
                if column == "key"
                else _as(value, kind, job)
            )

        return ", ".join(f'{typed(*each)} AS "{each[0]}"' for each in columns.items())

    parts = []
    for (file_format, header), files in alike.items():
        source, cell, feature = _READERS[file_format](patterns(files), header)
        parts.append((select(cell, feature, is_text=file_format != "parquet"), source))
    if [file_format for file_format, _ in alike] == ["parquet"]:
        place = "(file_index::BIGINT << 40) + file_row_number AS place"
        db.execute(f"CREATE VIEW {name} AS SELECT {parts[0][0]}, {place} FROM {parts[0][1]}")
        return
    whole = " UNION ALL ".join(f"SELECT {what} FROM {source}" for what, source in parts)
    parse = f"""
        CREATE TABLE parsed_{name} AS {whole};
        CREATE VIEW {name} AS SELECT *, rowid AS place FROM parsed_{name}
    """
    try:
        db.execute(f"SET VARIABLE longest = {_USUAL_RECORD}; {parse}")
    except duckdb.InvalidInputException:  # A record holds its input row, which may be very long.
        db.execute(f"SET VARIABLE longest = {_LONGEST_RECORD}; {parse}")


def _as(value: str | None, kind: str, job: Mapping[str, Any]) -> str:
    if kind == "TIME":
        return f"epoch_us({value or 'NULL::TIMESTAMP'}) // 1000"
    if kind == "LABEL" and job.get("classify") and not job.get("classes") and value:
        return f"coalesce(TRY_CAST({value} AS DOUBLE), {value}::BOOL::DOUBLE)"
    return f"TRY_CAST({value or 'NULL'} AS {_label(job) if kind == 'LABEL' else kind})"


def _label(job: Mapping[str, Any]) -> str:
    return "TEXT" if job.get("classes") else "DOUBLE"


def _header(path: str, wanted: Mapping[str, str]) -> tuple[str, ...]:
    """A file's columns. The fields of a Parquet file's `row` come last, after an empty name."""
    if format_of(path) == "jsonl":
        return ("event_time", *wanted, *["row"] * ("row" not in wanted))
    if format_of(path) == "csv":
        with Path(path).open(newline="", encoding="utf-8-sig") as file:
            return tuple(re.sub(_DISARMED, r"\1", name) for name in next(csv.reader(file), ()))
    with Path(path).open("rb") as file:
        schema = pq.read_schema(file)
    row = schema.field("row").type if "row" in schema.names else None
    fields = [field.name for field in row] if row and pa.types.is_struct(row) else []
    return (*schema.names, "", *fields)


def _parquet(files: str, header: Sequence[str]) -> tuple[str, Cell, Cell]:
    split = header.index("")
    cells = {name: f"c{index}" for index, name in enumerate(header[:split])}
    fields = {
        name: f"struct_extract_at({cells['row']}, {index})"
        for index, name in enumerate(header[split + 1 :], 1)
    }
    source = f"read_parquet({files}, hive_partitioning = false) AS t({', '.join(cells.values())})"
    return source, cells.get, fields.get


def _csv(files: str, header: Sequence[str]) -> tuple[str, Cell, Cell]:
    """Columns go by their place, as DuckDB would rename those that differ only in case."""
    cells = {
        name: rf"if(c{at} ^@ '''', regexp_replace(c{at}, {literal(_DISARMED)}, '\1'), c{at})"
        for at, name in enumerate(header)
    }
    types = ", ".join(f"c{at}: 'TEXT'" for at in range(len(header) or 1))
    source = f"""read_csv({files}, columns = {{{types}}}, header = true, auto_detect = false,
        delim = ',', quote = '"', escape = '"', allow_quoted_nulls = false,
        max_line_size = getvariable('longest'), buffer_size = 2 * getvariable('longest'),
        new_line = '\\n', hive_partitioning = false)"""
    return source, cells.get, lambda name: cells.get(f"row.{name}", cells.get(name))


def _jsonl(files: str, header: Sequence[str]) -> tuple[str, Cell, Cell]:
    cells = {name: f't."{name}"' for name in header}
    types = ", ".join(f"\"{name}\": 'TEXT'" for name in header)
    source = f"""read_ndjson({files}, columns = {{{types}}}, hive_partitioning = false,
        maximum_object_size = getvariable('longest')) AS t"""
    row = "TRY_CAST(TRY_CAST(t.row AS JSON) AS MAP(TEXT, TEXT))"
    return source, cells.get, lambda name: f"{row}[{literal(name)}]"


_READERS = {"parquet": _parquet, "csv": _csv, "jsonl": _jsonl}
