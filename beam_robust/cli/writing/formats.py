"""Writing tables as CSV, JSON Lines or Parquet, and reading them back."""

import io
import itertools
import re
import sys
from collections.abc import Callable
from typing import IO, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.json
import pyarrow.parquet as pq
from apache_beam.io.filesystems import FileSystems

from beam_robust.cli import sql
from beam_robust.cli.errors import UserError
from beam_robust.cli.reading.files import read_bytes
from beam_robust.cli.reading.names import unused
from beam_robust.cli.reading.times import INSTANT

# Text that is already escaped is escaped again, so that a reader can always undo it.
_FORMULA = r"^'*[=+\-@\t\r]"
_RECORD = {"csv": rb'(?:[^"\n]++|"[^"]*+")*+\n', "jsonl": rb".*\n"}
_NUMBER = r"^[+-]?(\d[\d.,]*|[.,]\d+)([eE][+-]?\d+)?$"


class Writer(NamedTuple):
    """Appends tables of one schema to a file, which its caller closes."""

    write: Callable[[pa.Table], object]
    finish: Callable[[], None] = lambda: None


def open_writer(file: IO[bytes], schema: pa.Schema, file_format: str) -> Writer:
    """For "csv", "jsonl" or "parquet", in which each table is a row group."""
    if file_format == "jsonl":
        return Writer(lambda table: file.write(_json_lines(table)))
    if file_format == "csv":
        csv = pyarrow.csv.CSVWriter(file, _for_csv(schema.empty_table()).schema)
        return Writer(lambda table: csv.write(_for_csv(table)), csv.close)
    # Measurements seldom repeat, and trying a dictionary on them doubles the time.
    text = [field.name for field in schema if field.type == pa.string()]
    parquet = pq.ParquetWriter(file, schema, use_dictionary=text)
    return Writer(parquet.write_table, parquet.close)


def format_of(path: str) -> str:
    """That of one of the command's files."""
    return path.rpartition(".")[2]


def encode(table: pa.Table, file_format: str) -> bytes:
    """A whole file."""
    writer = open_writer(file := io.BytesIO(), table.schema, file_format)
    if len(table):
        writer.write(table)
    writer.finish()
    return file.getvalue()


def read_table(path: str, schema: pa.Schema | None = None) -> pa.Table:
    """A file that the command wrote. Unless it is Parquet, plain columns that `schema` names."""
    try:
        # Arrow's threads abort the process if they let go of Python's memory as it exits.
        data = pa.array([read_bytes(path)], pa.large_binary()).buffers()[-1]
        if schema is None or format_of(path) == "parquet":
            return pq.ParquetFile(data).read(schema and schema.names)
        if format_of(path) == "jsonl":
            named = pyarrow.json.ParseOptions(schema, unexpected_field_behavior="ignore")
            blocks = pyarrow.json.ReadOptions(block_size=len(data) + 1)
            return (
                pyarrow.json.read_json(pa.BufferReader(data), blocks, named)
                if data
                else schema.empty_table()
            )
        table = pyarrow.csv.read_csv(
            data,
            pyarrow.csv.ReadOptions(block_size=len(data) + 1),
            pyarrow.csv.ParseOptions(newlines_in_values=True),
            pyarrow.csv.ConvertOptions(
                column_types=schema,
                include_columns=schema.names,
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
    except (OSError, ValueError, KeyError) as error:
        raise UserError(f"Cannot resume from {path}: {error}") from error
    return pa.table(list(map(_rearm, table.columns)), schema)


def without_windows(path: str, starts: pa.Array) -> bytes | None:
    """A file less its rows for these windows, but for late ones. None if that leaves none."""
    if not FileSystems.exists(path):
        return None
    rows = read_table(path, pa.schema({"window_start": INSTANT, "pane": pa.string()}))
    kept = pc.or_(pc.invert(pc.is_in(rows["window_start"], starts)), pc.equal(rows["pane"], "late"))
    if not pc.any(kept).as_py():
        return None
    if (file_format := format_of(path)) == "parquet":
        return encode(read_table(path).filter(kept), file_format)
    records = re.findall(_RECORD[file_format], read_bytes(path))
    return b"".join(itertools.compress(records, [True] * (file_format == "csv") + kept.to_pylist()))


def _rearm(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if column.type != pa.string():
        return column
    return pc.replace_substring_regex(column, f"^'({_FORMULA[1:]})", r"\1")


def _for_csv(table: pa.Table) -> pa.Table:
    """The fields of the input row become columns, and lists become JSON."""
    columns: dict[str, pa.Array] = {}
    for name, chunks in zip(table.column_names, table.columns, strict=True):
        column = chunks.combine_chunks()
        if pa.types.is_struct(column.type):
            for field, values in zip(column.type, column.flatten(), strict=True):
                clashes = field.name in table.column_names
                label = f"{name}.{field.name}" if clashes else field.name
                columns[unused(label, columns)] = values
        else:
            columns[name] = column
    header = _disarm(pa.array(list(columns))).to_pylist()
    return pa.table([_csv_column(column) for column in columns.values()], header)


def _csv_column(column: pa.Array) -> pa.Array:
    if pa.types.is_timestamp(column.type):
        return _iso(column)
    if pa.types.is_list(column.type):
        return sql.compute("to_json(cell)::VARCHAR", column)
    if pa.types.is_floating(column.type):
        return pc.if_else(pc.is_nan(column), None, column)
    return _disarm(column) if column.type == pa.string() else column


def _disarm(text: pa.Array) -> pa.Array:
    """Puts an apostrophe before text that a spreadsheet would run as a formula."""
    coded = pc.dictionary_encode(text)
    values = coded.dictionary
    formula = pc.and_not(
        pc.match_substring_regex(values, _FORMULA), pc.match_substring_regex(values, _NUMBER)
    )
    if not formula.true_count:
        return text
    return pc.if_else(formula, pc.utf8_replace_slice(values, 0, 0, "'"), values).take(coded.indices)


def _json_lines(table: pa.Table) -> bytes:
    """One object a line, in strict JSON."""
    columns = [_for_json(column.combine_chunks()) for column in table.columns]
    lines = sql.as_json(pa.table(columns, table.column_names), nested=["snapshot"])
    return "\n".join([*lines.to_pylist(), ""]).encode()


def _for_json(column: pa.Array) -> pa.Array:
    if pa.types.is_timestamp(column.type):
        return _iso(column)
    if pa.types.is_struct(column.type):
        fields = [_for_json(field) for field in column.flatten()]
        return pa.StructArray.from_arrays(fields, [field.name for field in column.type])
    if pa.types.is_floating(column.type):  # JSON has no NaN and no infinity.
        largest = pc.multiply(pc.sign(column.cast(pa.float64())), sys.float_info.max)
        finite = pc.if_else(pc.is_inf(column), largest, column)
        return pc.if_else(pc.is_nan(column), None, finite)
    return column


def _iso(times: pa.Array) -> pa.Array:
    """As in 2013-02-12T08:00:00Z. Either all the times have a fraction, or none."""
    clock = times.cast(pa.timestamp(times.type.unit))
    seconds = clock.cast(pa.timestamp("s"), safe=False)
    if seconds.cast(clock.type).equals(clock):
        clock = seconds
    text = pc.utf8_replace_slice(clock.cast(pa.string()), 10, 11, "T")
    return pc.binary_join_element_wise(text, "Z" if times.type.tz else "", "")
