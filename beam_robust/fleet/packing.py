"""The way into a fleet: rows are checked and packed, and snapshots become seeds."""

import logging
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa
from apache_beam.metrics import Metrics
from apache_beam.transforms.window import TimestampedValue
from apache_beam.utils.timestamp import MIN_TIMESTAMP

from river_ext.peers import Peers
from river_ext.pooling import SharedModel

from .. import incidents
from ..blocks.batches import keyed_block, record_batches
from ..blocks.block import Block, is_dated
from ..blocks.keys import Keys
from ..blocks.parcels import block_parcels
from ..keyed import packing
from ..keyed.machine import DRAINED, EARLIEST, NEVER, Step, wall_clock
from ..rows import Invalid, RowError, fields_of, key_id, plain_key, split_pair
from . import models, outlet
from .groups import group_of
from .options import Options

_BUFFERED_BYTES = 64 << 20
_LOG = logging.getLogger("beam_robust")


def admitted(block: Block, step: Step, options: Options) -> Block:
    """Set aside the rows that are wrong whatever came before, and return the others."""
    reasons = block.unreadable(options.fields)
    if options.max_future is not None:
        ahead = np.flatnonzero(block.times > wall_clock() + options.max_future).tolist()
        reason = f"the time is more than {options.max_future / 1e6:g} s in the future"
        reasons |= dict.fromkeys(ahead, reason)
    # Stamped in the future, they would stay in a window downstream for as long.
    return outlet.without(block, reasons, replace(step, now=min(step.now, wall_clock())), options)


class _Admitting(packing.PackFn):
    namespace = outlet.NAMESPACE

    def __init__(self, options: Options, shards: int, pooled: bool) -> None:
        super().__init__(shards)
        self._options, self._pooled = options, pooled

    def _send(self, block: Block, step: Step) -> None:
        if len(block := admitted(block, step, self._options)):
            pack = self._by_group if self._pooled else packing.addressed
            step.emit(None, pack(block, self._shards))

    def _by_group(self, block: Block, shards: int) -> Iterator[packing.Addressed]:
        name = self._options.group
        groups = block.grouped_by(Keys.of(map(group_of, block.values(name)))) if name else None
        for group, part in groups or [(None, block)]:
            address = str(packing.shard_of(key_id(group), shards))
            yield from (((address, parcel), time) for time, parcel in block_parcels(part))


class PackRowsFn(_Admitting):
    """`(key, row)` pairs to `(address, parcel)`."""

    _found: frozenset[str] = frozenset()  # Those of the counters below that need no more warning.

    def process(self, element: Any, stamped: Any = beam.DoFn.WindowedValueParam) -> Any:
        key, row = None, element
        try:
            key, row = split_pair(element)
            if self._options.group is not None:
                group_of(fields_of(row).get(self._options.group))
            return self._add(key, row, stamped.timestamp_micros)
        except RowError as error:
            Metrics.counter(self.namespace, "invalid").inc()
            return [beam.TaggedOutput("invalid", Invalid(key, stamped.timestamp, str(error), row))]

    def _send(self, block: Block, step: Step) -> None:
        """A misspelt name looks like a missing value, except that no row has it."""
        options = self._options
        targets = () if options.asked_at or options.target is None else (options.target,)
        for counter, names in (("no_target", targets), ("no_features", options.features)):
            if names:
                step.counts[counter] += (lacking := block.lacking(names))
                if lacking == len(block) and counter not in self._found:
                    _LOG.warning("LearnPerKey: no row so far has any of %s; check the names", names)
                self._found |= {counter}
        super()._send(block, step)


class PackBatchesFn(_Admitting):
    """Record batches to `(address, parcel)`. Small batches are merged first, for fewer parcels."""

    def __init__(self, options: Options, shards: int, pooled: bool, time_column: str) -> None:
        super().__init__(options, shards, pooled)
        self._time_column = time_column

    def start_bundle(self) -> None:
        self._by_schema: dict[pa.Schema, list[pa.RecordBatch]] = defaultdict(list)
        self._bytes, self._earliest = 0, NEVER

    def process(self, element: Any, stamped: Any = beam.DoFn.WindowedValueParam) -> Iterator[Any]:
        for batch in record_batches(element, "LearnPerKey"):
            self._by_schema[batch.schema].append(batch)
            self._bytes += batch.nbytes
            self._earliest = min(self._earliest, stamped.timestamp_micros)
            if self._bytes >= _BUFFERED_BYTES:
                yield from self.finish_bundle()

    def finish_bundle(self) -> Iterator[Any]:
        by_schema, step, options = self._by_schema, Step(self._earliest), self._options
        self.start_bundle()
        fields = [*options.fields, *options.sources.carried, *filter(None, [options.group])]
        for batches in by_schema.values():
            batch = pa.concat_batches(batches) if len(batches) > 1 else batches[0]
            batches.clear()
            key, time = options.sources.key, self._time_column
            block, invalid = keyed_block(batch, key, time, fields, self._check_groups)
            if invalid is not None:
                step.counts["invalid"] += invalid.num_rows
                step.emit("invalid", [(invalid, EARLIEST)])
            if block is not None:
                self._send(block, step)
            yield from step.outputs(self.namespace)

    def _check_groups(self, batch: pa.RecordBatch) -> tuple[None, np.ndarray]:
        if self._options.group is not None:
            for value in batch.column(self._options.group).drop_null()[:1].to_pylist():
                group_of(value)
        return None, np.empty(batch.num_rows, object)


class PackSnapshotsFn(beam.DoFn):
    """`(key, snapshot)` pairs to `(address, seed)`, stamped before every row.

    Those of groups, if there is a `shared` template for them, are tagged so.
    """

    _warned: frozenset[str] = frozenset()

    def __init__(self, options: Options, shards: int, shared: bytes | None) -> None:
        self._options, self._shards, self._shared = options, shards, shared

    def process(self, element: tuple[Any, Any]) -> Iterator[Any]:
        key, snapshot = element
        keyed, learned = models.restore(key, snapshot)
        model = keyed.model
        is_shared = isinstance(model, SharedModel | Peers)
        template = models.template_of((is_shared and self._shared) or self._options.template)
        found, wanted = models.name_of(model), models.name_of(template)
        if found != wanted:
            hint = f"a {found} for {key!r}, not a {wanted} or its snapshot"
            pools = {"Deviation", "SharedModel"}
            if found == "Peers":
                hint = f"the peers of {key!r}; set peers= as it was in the job that saved it"
            elif pools & {found, wanted}:
                hint = f"a {'pooled' if found in pools else 'separate'} model for {key!r}"
                hint += "; set pool= as it was in the job that saved it"
            raise ValueError(f"warm_start has {hint}")
        differing = model.take_options(template) if self._options.takes_options else []
        if fixed := set(differing) - self._warned:
            self._warned |= fixed
            message = "LearnPerKey: the models of warm_start keep their own %s, as for %r"
            _LOG.warning(message, ", ".join(sorted(fixed)), key)
        if is_shared:
            key, dated = model.group, model.latest is not None and is_dated(model.latest / 1e6)
            learned = model.latest if dated else EARLIEST
        clocks = dict.fromkeys(("shown", "resumed", *(() if is_shared else ["learned"])), learned)
        parcel = seed_of(plain_key(key), keyed, clocks | {"snapshot": DRAINED})
        pair = TimestampedValue(
            (str(packing.shard_of(key_id(key), self._shards)), parcel), MIN_TIMESTAMP
        )
        yield beam.TaggedOutput("shared", pair) if is_shared else pair


def seed_of(key: Any, keyed: models.Keyed, clocks: dict[str, int]) -> bytes:
    """Of two, the one that has seen more is used, or else the one whose monitor is later."""
    own = {"seen": keyed.model.n_seen}
    if keyed.tracker is not None:
        own |= incidents.clocks_of(keyed.tracker) | {"open": len(keyed.open_incidents())}
    return packing.seed(key, keyed.to_bytes(), own | clocks)
