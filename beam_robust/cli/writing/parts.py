"""Writing in the pipeline: one file for each bundle of an output."""

import time
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import IO

import apache_beam as beam
import pyarrow as pa
from apache_beam.io.filesystems import FileSystems
from apache_beam.transforms.window import GlobalWindows
from apache_beam.utils.windowed_value import WindowedValue

from beam_robust.cli import progress
from beam_robust.cli.writing.formats import open_writer
from beam_robust.cli.writing.tally import Tally

_BUFFER_ROWS = 1 << 18
_BUFFER_BYTES = 32 << 20


@dataclass(frozen=True)
class Output:
    """One table that a job writes.

    Attributes:
        name: That of its folder.
        shape: Turns the job's batches, joined into a table, into one with the schema's columns.
        count: Says how many rows of each outcome such a table stands for.
        format: That of its files, if the next run reads them and the user's choice does not count.
    """

    name: str
    schema: pa.Schema
    shape: Callable[[pa.Table], pa.Table] | None = None
    count: Callable[[pa.Table], Tally] | None = None
    format: str | None = None


class PartFile:
    """A new file of an output. It is hidden until it is whole."""

    def __init__(self, folder: str, output: Output, file_format: str) -> None:
        file_format = output.format or file_format
        stamp = time.strftime("%Y%m%dT%H%M%S", time.gmtime())
        name = f"part-{stamp}-{uuid.uuid4().hex[:12]}.{file_format}"
        self._path = FileSystems.join(folder, output.name, name)
        self._hidden = FileSystems.join(folder, output.name, f".{name}")
        self._file: IO[bytes] = FileSystems.create(self._hidden)
        self.writer = open_writer(self._file, output.schema, file_format)

    def close(self) -> str:
        """Finishes the file, and returns its path."""
        self.writer.finish()
        self._file.close()
        FileSystems.rename([self._hidden], [self._path])
        return self._path


class WritePartsFn(beam.DoFn):
    """Writes record batches under `folder`, and gives a `Tally` for each file."""

    def __init__(self, folder: str, output: Output, file_format: str) -> None:
        self._folder = folder
        self._output = output
        self._format = file_format

    def start_bundle(self) -> None:
        self._part: PartFile | None = None
        self._tally = Tally()
        self._buffer: list[pa.RecordBatch] = []
        self._rows = self._bytes = 0

    def process(self, batch: pa.RecordBatch) -> None:
        self._buffer.append(batch)
        self._rows += len(batch)
        self._bytes += batch.nbytes
        if self._rows >= _BUFFER_ROWS or self._bytes >= _BUFFER_BYTES:
            self._flush()

    def finish_bundle(self) -> Iterator[WindowedValue]:
        if self._rows:
            self._flush()
        if self._part is not None:
            self._tally.files.append((self._output.name, self._part.close()))
            yield GlobalWindows.windowed_value(self._tally)

    def _flush(self) -> None:
        output = self._output
        table = pa.concat_tables(map(pa.table, self._buffer), promote_options="default")
        self._buffer, self._rows, self._bytes = [], 0, 0
        if output.shape is not None:
            table = output.shape(table)
        table = table.select(output.schema.names).cast(output.schema)
        self._part = self._part or PartFile(self._folder, output, self._format)
        self._part.writer.write(table)
        if output.count is not None:
            counted = output.count(table)
            self._tally = Tally.total([self._tally, counted])
            progress.advance("done", counted.rows.total())
