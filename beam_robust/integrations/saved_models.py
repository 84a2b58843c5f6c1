"""Reading the model snapshots that `beam-robust learn` writes, in any of its formats."""

import glob
import json
import os
import re
from collections.abc import Callable, Container, Iterator
from typing import IO, Any, NamedTuple

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from apache_beam.io.filesystem import CompressionTypes
from apache_beam.io.filesystems import FileSystems

import river_ext

__all__ = ["read_snapshots"]

_COLUMNS = ["key", "snapshot"]
_LARGEST_CSV_ROW = 64 << 20
# The apostrophe that keeps a spreadsheet from running a key as a formula.
_ESCAPE = re.compile(r"^'(?='*[=+\-@\t\r])")

Pairs = Iterator[tuple[Any, Any]]


def read_snapshots(path: str | os.PathLike[str]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Give each saved `(key, snapshot)`, as `LearnPerKey` takes them for `warm_start`.

    Keys are text. A live run saves a key many times, and all its snapshots are given.

    Args:
        path: The command's output folder, its `models` folder, a file or a glob, on any file
            system that Beam knows. A file ends in `.csv`, `.jsonl` or `.parquet`, and has the
            columns `key` and `snapshot`.

    Raises:
        ValueError: There is no such file, or one cannot be read.
    """
    for name in _model_files(os.fspath(path)):
        try:
            with FileSystems.open(name, compression_type=CompressionTypes.UNCOMPRESSED) as file:
                for key, snapshot in _READERS[name.rpartition(".")[2]](file):
                    yield str(key), json.loads(snapshot) if isinstance(snapshot, str) else snapshot
        except (ValueError, KeyError, TypeError, OSError) as error:
            raise ValueError(
                f"{name} is not a file of models, with a key and a snapshot in each row: {error!r}"
            ) from error


class Saved(NamedTuple):
    model: Any
    snapshot: dict[str, Any]


def latest_models(path: str, keys: Container[str] | None = None) -> dict[str, Saved]:
    """For each of these keys, or of all, the model that has seen the most rows."""
    latest: dict[str, Saved] = {}
    for key, snapshot in read_snapshots(path):
        if keys is not None and key not in keys:
            continue
        try:
            model = river_ext.from_dict(snapshot)
        except ValueError as error:
            raise ValueError(f"the model of {key!r} in {path}: {error}") from error
        if key not in latest or model.n_seen >= latest[key].model.n_seen:
            latest[key] = Saved(model, snapshot)
    return latest


def _model_files(path: str) -> list[str]:
    is_local = FileSystems.get_scheme(path) is None
    literal = glob.escape(path) if is_local else path
    # On a local disk, Beam's own matching would walk every folder below.
    match = glob.glob if is_local else _match_remote
    folders = FileSystems.join(literal, "models", "*"), FileSystems.join(literal, "*")
    for pattern in (*folders, literal, path):
        if names := sorted(filter(_is_table, match(pattern))):
            return names
    raise ValueError(f"{path} has no saved models: found no .csv, .jsonl or .parquet file")


def _match_remote(pattern: str) -> list[str]:
    return [file.path for file in FileSystems.match([pattern])[0].metadata_list]


def _is_table(path: str) -> bool:
    name = FileSystems.split(path)[1]
    # A file that is still being written is hidden.
    return not name.startswith(".") and name.rpartition(".")[2] in _READERS


def _from_csv(file: IO[bytes]) -> Pairs:
    # Arrow's threads abort the process if they let go of a Python file as it exits.
    copy = pa.BufferOutputStream()
    copy.upload(file)
    table = pyarrow.csv.read_csv(
        pa.BufferReader(copy.getvalue()),
        pyarrow.csv.ReadOptions(block_size=_LARGEST_CSV_ROW),
        pyarrow.csv.ParseOptions(newlines_in_values=True),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(_COLUMNS, pa.string())),
    )
    for batch in table.to_batches(256):
        yield from ((_ESCAPE.sub("", row["key"]), row["snapshot"]) for row in batch.to_pylist())


def _from_json_lines(file: IO[bytes]) -> Pairs:
    for row in map(json.loads, filter(bytes.strip, file)):
        yield row["key"], row["snapshot"]


def _from_parquet(file: IO[bytes]) -> Pairs:
    for batch in pyarrow.parquet.ParquetFile(file).iter_batches(256):
        yield from ((row["key"], row["snapshot"]) for row in batch.to_pylist())


_READERS: dict[str, Callable[[IO[bytes]], Pairs]] = {
    "csv": _from_csv,
    "jsonl": _from_json_lines,
    "parquet": _from_parquet,
}
