"""A coder for record batches that knows their size."""

import pickle

import apache_beam as beam
import pyarrow as pa


class BatchCoder(beam.coders.Coder):
    """Beam measures elements for its metrics, and would pickle a whole batch to do so."""

    def encode(self, batch: pa.RecordBatch) -> bytes:
        return pickle.dumps(batch, protocol=5)

    def decode(self, data: bytes) -> pa.RecordBatch:
        return pickle.loads(data)

    def estimate_size(self, batch: pa.RecordBatch) -> int:
        return batch.get_total_buffer_size()
