"""Reading in the pipeline."""

import pickle
from collections.abc import Iterator
from typing import Any, NamedTuple

import apache_beam as beam
import pyarrow as pa

from beam_robust.cli import progress
from beam_robust.cli.reading.formats import pieces
from beam_robust.cli.reading.piece import read_piece
from beam_robust.cli.reading.plan import Plan


class Rows(NamedTuple):
    """What reading gives.

    Attributes:
        valid: Record batches in the plan's schema.
        invalid: Record batches of the rows that could not be read.
        read: Numbers that add up to the rows in both.
        notes: Counters of what was guessed on the way.
    """

    valid: beam.PCollection
    invalid: beam.PCollection
    read: beam.PCollection
    notes: beam.PCollection


class _BatchCoder(beam.coders.Coder):
    """Beam measures elements for its metrics, and would pickle a whole batch to do so."""

    def encode(self, batch: pa.RecordBatch) -> bytes:
        return pickle.dumps(batch, protocol=5)

    def decode(self, data: bytes) -> pa.RecordBatch:
        return pickle.loads(data)

    def estimate_size(self, batch: pa.RecordBatch) -> int:
        return batch.get_total_buffer_size()


def tagged(valid: pa.RecordBatch, invalid: pa.RecordBatch) -> Iterator[Any]:
    """A converted chunk as the outputs of `Rows`."""
    for tag, batch in (("valid", valid), ("invalid", invalid)):
        if len(batch):
            yield beam.pvalue.TaggedOutput(tag, batch)
    yield beam.pvalue.TaggedOutput("read", len(valid) + len(invalid))
    progress.advance("read", len(valid) + len(invalid))


def read_files(pipeline: beam.Pipeline, plan: Plan) -> Rows:
    """Reads the plan's files: each file, or each part of a Parquet file, on any worker."""
    outputs = (
        pipeline
        | "Files" >> beam.Create(range(len(plan.sources)), reshuffle=False)
        | "Split" >> beam.FlatMap(_split, plan)
        | "Spread" >> beam.Reshuffle()
        | "Read" >> beam.FlatMap(_read, plan).with_outputs(*Rows._fields)
    )
    beam.coders.registry.register_coder(pa.RecordBatch, _BatchCoder)
    outputs.valid.element_type = pa.RecordBatch
    return Rows(*(outputs[tag] for tag in Rows._fields))


def _split(position: int, plan: Plan) -> Iterator[Any]:
    source = plan.sources[position]
    for piece in pieces(source.path, source.in_order):
        yield position, piece


def _read(element: Any, plan: Plan) -> Iterator[Any]:
    for valid, invalid, notes in read_piece(plan, *element):
        yield from tagged(valid, invalid)
        if notes:
            yield beam.pvalue.TaggedOutput("notes", notes)
