"""`beam-robust predict`: `learn` with nothing learned, and no models saved."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

import apache_beam as beam
import numpy as np
import pyarrow as pa

from beam_robust.cli.jobs.base import Past, Results, split_off
from beam_robust.cli.jobs.learn import Learn
from beam_robust.cli.jobs.resume import snapshots
from beam_robust.cli.reading.plan import Plan
from beam_robust.cli.writing.manifest import Manifest
from beam_robust.fleet.pooling import shared_key
from beam_robust.rows import distinct_keys
from river_ext import Peers

NEVER = "0001-01-02T00:00:00+00:00"


@dataclasses.dataclass(frozen=True, kw_only=True)
class Predict(Learn):
    """Its `resume` is the folder of the models. Their monitors start afresh, so no row is late."""

    command: ClassVar[str] = "predict"

    def recall(self, earlier: Manifest | None) -> Past:
        """Of the folder, only its models count."""
        whole = super().recall(earlier).earlier
        models = whole.last("models")
        return Past(dataclasses.replace(whole, runs=[], latest=models, untold=False, owed=[]))

    def expand(
        self, batches: beam.PCollection, ahead: Any, plan: Plan, past: Past, lateness: float | None
    ) -> Results:
        keys = (
            batches.pipeline
            | "Folder" >> beam.Create([past.earlier.state("models")])
            | "Keys" >> beam.Map(lambda paths: {key for key, _ in snapshots(paths)})
        )
        column = self.pool_by if self.pool else plan.request.key
        split = beam.FlatMap(_split, column, self.pool, beam.pvalue.AsSingleton(keys))
        rows = batches | "Known" >> split.with_outputs("unknown", main="known")
        results = super().expand(rows.known, ahead, plan, past, lateness)
        return results._replace(
            outputs=[each for each in results.outputs if each[0].name != "models"],
            invalid=(results.invalid, rows.unknown) | "Unusable" >> beam.Flatten(),
            report_tables=[
                (dataclasses.replace(table, count=None) if table.name == "models" else table, each)
                for table, each in results.report_tables
            ],
        )

    def advice(self, tables: Mapping[str, Sequence[str]]) -> list[str]:
        return []

    def _read_models(self, paths: list[str], keyed: bool) -> Iterator[tuple[str | None, Any]]:
        for key, snapshot in super()._read_models(paths, keyed):
            if snapshot["model"] == "Peers":
                (peers := Peers.from_dict(snapshot)).rewind()
                snapshot = peers.to_dict()
            yield key, snapshot | {"monitor": None, "learned_until": None}


def _split(batch: pa.RecordBatch, column: str | None, pool: bool, saved: set[str]) -> Iterator[Any]:
    """Sets aside the rows whose key, or in a pool whose group, has no saved model."""
    unknown = np.zeros(len(batch), bool)
    if column is not None:
        values, codes = distinct_keys(batch[column])
        unknown = np.array([(shared_key(it) if pool else it) not in saved for it in values])[codes]
    reason = f"no model was saved for this {'group' if pool else 'key'}"
    yield from split_off(batch, unknown, "unknown", reason)
