"""Giving each block what an earlier pass found out about its window."""

import zlib
from collections.abc import Iterable, Iterator
from typing import Any

import apache_beam as beam
from apache_beam.transforms.window import GlobalWindows

from ..blocks.parcels import PARCEL, pack, unpack
from .results import Pane, Result

_SHARDS = 32
_BLOCK, _RESULT = b"B", b"R"

Joined = tuple[str, bytes, bytes]  # A key id, a block, and its window's result if it has one.


# The labels below are how a runner matches steps after an update. Never change them.
def join_results(
    label: str, blocks: beam.PCollection, results: beam.PCollection, *, streaming: bool
) -> beam.PCollection:
    """`Joined` for each block, in its window."""
    windowfn = blocks.windowing.windowfn
    if streaming:
        # Runners disagree on when a stream's side input is whole. A grouping waits on all of them.
        copies = (
            results
            | f"{label}Copy" >> beam.FlatMapTuple(_to_every_shard).with_output_types(PARCEL)
            | f"{label}Scope" >> beam.WindowInto(windowfn)
        )
        shards = blocks | f"{label}Shard" >> beam.MapTuple(_to_one_shard).with_output_types(PARCEL)
        return (
            (shards, copies)
            | f"{label}Both" >> beam.Flatten()
            | f"{label}Group" >> beam.GroupByKey()
            | f"{label}Join" >> beam.FlatMapTuple(_join_shard)
        )
    merging = windowfn.is_merging()
    indexed = (
        results
        | f"{label}Index" >> beam.MapTuple(_by_slot, merging).with_output_types(PARCEL)
        | f"{label}Scope" >> beam.WindowInto(GlobalWindows())
    )
    join = beam.Map(_look_up, beam.pvalue.AsMultiMap(indexed), merging)
    return blocks | f"{label}Join" >> join


def _slot(name: str, pane: Pane, merging: bool = False) -> str:
    return name if merging else f"{name} {pane.start} {pane.end}"


def _by_slot(name: str, data: bytes, merging: bool = False) -> PARCEL:
    pane = Result.from_bytes(data).pane
    return _slot(name, pane, merging), pack((pane.start, pane.end, data))


def _look_up(
    element: PARCEL, results: Any, merging: bool, window: Any = beam.DoFn.WindowParam
) -> Joined:
    """Finds the result of the block's window, or of the session that it was merged into."""
    name, block = element
    own = Pane.of(window, None)
    entries = map(unpack, results[_slot(name, own, merging)])
    (result,) = (data for start, end, data in entries if not merging or start <= own.start < end)
    return name, block, result


def _to_one_shard(name: str, block: bytes, window: Any = beam.DoFn.WindowParam) -> PARCEL:
    return f"{_slot(name, Pane.of(window, None))} {zlib.crc32(block) % _SHARDS}", _BLOCK + block


def _to_every_shard(name: str, result: bytes) -> Iterator[PARCEL]:
    slot = _slot(name, Result.from_bytes(result).pane)
    for shard in range(_SHARDS):
        yield f"{slot} {shard}", _RESULT + result


def _join_shard(shard: str, parcels: Iterable[bytes]) -> Iterator[Joined]:
    """Reads the group twice, so as never to hold it."""
    name = shard.rsplit(" ", 3)[0]
    # Rows that were too late for an earlier pass may be in time for this one, and have no result.
    result = next((parcel[1:] for parcel in parcels if parcel.startswith(_RESULT)), b"")
    for parcel in parcels:
        if parcel.startswith(_BLOCK):
            yield name, parcel[1:], result
