"""Sets apart the rows that were read before, and those that are far ahead of the rest.

A run leaves a 64-bit print of each new row in `ledger/`. The manifest's `ledger` has, as `seen`,
each run's `files` of prints with the `spans` of minutes that they cover, so a later run opens only
those that its input overlaps. The prints of rows up to the time `forgotten` may be gone.
"""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from apache_beam.io.filesystems import FileSystems

from beam_robust.blocks.arrow_blocks import batch_from_bytes, batch_to_bytes
from beam_robust.cli.jobs import clock, lapses
from beam_robust.cli.jobs.base import ONLY_KEY, Outputs, Past
from beam_robust.cli.reading.request import Request
from beam_robust.cli.reading.times import micros
from beam_robust.cli.reading.transform import Rows
from beam_robust.cli.writing.formats import read_table
from beam_robust.cli.writing.manifest import Manifest
from beam_robust.cli.writing.parts import Output
from beam_robust.cli.writing.tally import Tally
from river_ext.cluster.mergeable import fingerprints

PRINTS = Output("ledger", pa.schema({"print": pa.uint64()}), format="parquet")
MINUTE = 60_000_000
_MOST_SPANS = 16
_COPY = 16  # rows of a key in a row, all equally often in the input, are no coincidence
_AHEAD = "Rows far ahead of the rest, whose time may be mistyped and which are not learned"
_REPEATED = "Rows that were read before, which count as late and change nothing"

_Minutes = tuple[np.ndarray, np.ndarray]


class Outlook(NamedTuple):
    """What all the input's times show.

    Attributes:
        until: The minute after which rows are far ahead.
        latest: The end of the last minute with rows that are not, in microseconds.
        files: The prints of the earlier runs that it overlaps.
    """

    until: int | None
    latest: int | None
    files: list[str]
    spans: list[list[int]]
    clock: dict[str, Any]


class Sifted(NamedTuple):
    """The `rows` that are new, less those `ahead`, and what the run must write and count."""

    rows: Rows
    ahead: beam.PCollection
    outputs: Outputs
    tallies: list[beam.PCollection]


def sift(rows: Rows, request: Request, past: Past, shards: int) -> Sifted:
    """Equal rows meet in one of so many shards."""
    minutes = (
        rows.valid | "Minutes" >> beam.Map(lambda batch: _minutes(batch[request.time[0]], 1)),
        rows.invalid | "Minutes/Invalid" >> beam.Map(lambda b: _minutes(b["event_time"], 0)),
    )
    outlook = (
        minutes
        | "Minutes/All" >> beam.Flatten()
        | "Minutes/Add" >> beam.CombineGlobally(_add)
        | "Outlook" >> beam.Map(_outlook, past.earlier)
    )
    side, tags = beam.pvalue.AsSingleton(outlook), ("ahead", "prints", "faults", "tallies")
    valid = (
        rows.valid
        | "Scatter" >> beam.FlatMap(_scatter, request, shards).with_output_types(tuple[str, bytes])
        | "Gather" >> beam.GroupByKey()
        | "Sift" >> beam.ParDo(_SiftFn(request, past.reset), side).with_outputs(*tags, main="new")
    )
    sift_invalid = beam.ParDo(_SiftInvalidFn(request, past.reset), side)
    invalid = rows.invalid | "Sift/Invalid" >> sift_invalid.with_outputs(*tags[1:], main="new")
    valid.new.element_type = valid.ahead.element_type = pa.RecordBatch
    kept = outlook | "Outlook/Tally" >> beam.Map(lambda each: Tally(outlook=each._asdict()))
    return Sifted(
        rows._replace(valid=valid.new, invalid=invalid.new),
        valid.ahead,
        [
            (lapses.FAULTS, (valid.faults, invalid.faults) | "Faults" >> beam.Flatten()),
            (PRINTS, (valid.prints, invalid.prints) | "Prints" >> beam.Flatten()),
        ],
        [valid.tallies, invalid.tallies, kept],
    )


class _SiftFn(beam.DoFn):
    def __init__(self, request: Request, reset: Sequence[str]) -> None:
        self._request, self._reset = request, reset
        self._known: np.ndarray | None = None

    def process(self, shard: Any, outlook: Outlook) -> Iterator[Any]:
        rows = pa.concat_batches(list(map(batch_from_bytes, shard[1])))
        request = self._request
        keys, times = _keys(rows, request), micros(rows[request.time[0]])
        values = [name for name in (request.target, *request.features) if name is not None]
        prints = fingerprints(np.array([keys, *(_bits(rows[name]) for name in values)]).T, times)
        names = rows[request.key] if request.key else pa.nulls(len(rows), pa.string())
        new = yield from self._new(prints, names, outlook, _copies(prints, keys, times))
        if outlook.until is not None and (ahead := new & (times // MINUTE > outlook.until)).any():
            yield beam.TaggedOutput("ahead", rows.filter(ahead))
            yield beam.TaggedOutput("tallies", Tally(notes=Counter({_AHEAD: int(ahead.sum())})))
            new &= ~ahead
        if new.any():
            yield (rows := rows if new.all() else rows.filter(new))
            yield from (beam.TaggedOutput("faults", each) for each in lapses.blanks(rows, request))

    def _new(self, prints: np.ndarray, keys: pa.Array, outlook: Outlook, copies: Any) -> Any:
        """Gives out the new rows' prints and the count of the others, and returns which are new."""
        if self._known is None:
            files = [
                read_table(path, PRINTS.schema)["print"]
                for path in filter(FileSystems.exists, outlook.files)
            ]
            self._known = np.sort(np.concatenate([np.zeros(1, np.uint64), *files]))
        known = self._known[np.searchsorted(self._known, prints, "right") - 1] == prints
        if self._reset:
            known &= ~np.asarray(pc.is_in(keys.fill_null(ONLY_KEY), pa.array(self._reset)))
        new = ~(known | copies)
        count = int((~new).sum())
        counts, notes = Counter(late=count, repeated=count), Counter({_REPEATED: count})
        yield beam.TaggedOutput("tallies", Tally(rows=counts, notes=notes))
        yield beam.TaggedOutput("prints", pa.record_batch([prints[new]], PRINTS.schema))
        return new


class _SiftInvalidFn(_SiftFn):
    def process(self, rows: Any, outlook: Outlook) -> Iterator[Any]:
        new = yield from self._new(_bits(rows["row"]), rows["key"], outlook, False)
        if new.any():
            yield (rows := rows.filter(new))
            yield beam.TaggedOutput("faults", lapses.invalid(rows))


def _copies(prints: np.ndarray, keys: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Marks all but one copy of a stretch of rows. A few equal rows are events, such as clicks."""
    copies = np.zeros(len(prints), bool)
    if np.diff(np.sort(prints)).all():
        return copies
    order = np.lexsort((prints, times, keys))
    starts = np.flatnonzero(np.append(True, np.diff(prints[order]) != 0))
    counts = np.diff(starts, append=len(order))
    stretch = np.append(0, (np.diff(counts) != 0) | (np.diff(keys[order[starts]]) != 0)).cumsum()
    copies[order] = np.repeat(np.bincount(stretch)[stretch] >= _COPY, counts)
    copies[order[starts]] = False
    return copies


def _scatter(rows: pa.RecordBatch, request: Request, shards: int) -> Iterator[tuple[str, bytes]]:
    minutes = micros(rows[request.time[0]]) // MINUTE
    places = fingerprints(_keys(rows, request)[:, None], minutes) % np.uint64(shards)
    for shard in range(shards):
        if len(part := rows.take(np.flatnonzero(places == shard))):
            yield str(shard), batch_to_bytes(part).to_pybytes()


def _keys(rows: pa.RecordBatch, request: Request) -> np.ndarray:
    return _bits(rows[request.key]) if request.key else np.zeros(len(rows), np.uint64)


def _bits(column: pa.Array) -> np.ndarray:
    """Equal for equal cells, on any machine and in any release."""
    if column.type != pa.string():
        numbers = column.cast(pa.float64()).to_numpy(zero_copy_only=False)
        return np.where(np.isnan(numbers), np.nan, numbers + 0.0).view(np.uint64)
    coded = pc.dictionary_encode(column.fill_null(""))
    texts = coded.dictionary.to_pylist()
    digests = b"".join(hashlib.blake2b(text.encode(), digest_size=8).digest() for text in texts)
    return np.frombuffer(digests, "<u8")[coded.indices.to_numpy()]


def _minutes(times: pa.Array, weight: int) -> _Minutes:
    minutes, counts = np.unique(micros(times.drop_null()) // MINUTE, return_counts=True)
    return minutes, weight * counts


def _add(parts: Iterable[_Minutes]) -> _Minutes:
    none = np.zeros(0, np.int64)
    minutes, counts = map(np.concatenate, zip((none, none), *parts, strict=True))
    minutes, places = np.unique(minutes, return_inverse=True)
    return minutes, np.bincount(places, counts)


def _outlook(histogram: _Minutes, earlier: Manifest) -> Outlook:
    (minutes, counts), was = histogram, earlier.ledger.get("clock", {})
    files = [
        earlier.path(name)
        for run in earlier.ledger.get("seen", ())
        if any(minutes.searchsorted(a) < minutes.searchsorted(z, "right") for a, z in run["spans"])
        for name in run["files"]
    ]
    gaps = np.diff(minutes)
    cuts = sorted(1 + at for at in np.argsort(gaps)[1 - _MOST_SPANS :] if gaps[at] > clock.DAY)
    spans = [part[[0, -1]].tolist() for part in np.split(minutes, cuts) if len(part)]
    minutes, counts = minutes[counts > 0], counts[counts > 0]
    until = clock.trusted_until(minutes, counts, was)
    trusted = minutes if until is None else minutes[minutes <= until]
    latest = int(trusted[-1] + 1) * MINUTE - 1 if len(trusted) else None
    return Outlook(until, latest, files, spans, clock.advanced(was, trusted, minutes))
