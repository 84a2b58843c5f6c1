"""Rows that can join no window, as it is closed or far ahead. Their key's past judges them."""

from collections.abc import Iterator, Mapping
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa

from beam_robust.cli.jobs import incidents
from beam_robust.cli.jobs.base import split_off
from beam_robust.cli.reading.times import INSTANT, micros
from beam_robust.clustering.features import bounded, points_of
from beam_robust.clustering.resuming import closed_until
from beam_robust.clustering.saved import from_json
from beam_robust.clustering.settings import Settings
from beam_robust.fleet.late import GROSS
from beam_robust.rows import distinct_keys, invalid_batch, key_id
from river_ext.cluster.judge import Usual, reach
from river_ext.cluster.stored import series_from_plain, tracks_from_plain
from river_ext.monitor.tracker import lone_alert

FIELDS = {
    "key": pa.string(),
    "event_time": INSTANT,
    "reason": pa.string(),
    "score": pa.float64(),
    "feature": pa.string(),
}
_NEVER = -(2**62)


def set_apart(
    batches: beam.PCollection, state: beam.PCollection, settings: Settings, forgotten: int | None
) -> Any:
    """The rows that are `late`, and those `in_time`."""
    ends = beam.pvalue.AsDict(state | "Closed" >> beam.FlatMap(_closed, settings, forgotten))
    split = beam.FlatMap(_split, settings, ends).with_outputs("late", main="in_time")
    outputs = batches | "Late" >> split
    outputs.in_time.element_type = pa.RecordBatch
    return outputs


def _closed(saved: tuple[str, bytes], settings: Settings, forgotten: int | None) -> Iterator[Any]:
    name, state = saved
    try:
        end = closed_until(state, settings)
    except (ValueError, TypeError, KeyError, IndexError, OverflowError) as error:
        raise ValueError(f"The saved state of the key {name} cannot be used: {error}") from error
    # A row that the ledger would not know again must not join an unfinished window twice.
    if "history" in from_json(state):
        yield name, max(_NEVER if end is None else end, (forgotten or _NEVER) + 1)


def _split(batch: pa.RecordBatch, settings: Settings, ends: Mapping[str, int]) -> Iterator[Any]:
    keys, codes, times = _columns(batch, settings)
    late = times < np.array([ends.get(key_id(key), _NEVER) for key in keys])[codes]
    yield from split_off(batch, late, "late")


def judge(
    apart: tuple[str, pa.RecordBatch], settings: Settings, new_after: int | None, states: Any
) -> Iterator[Any]:
    """Gives `FIELDS` and the row, and under their tags `invalid`, `outliers` and `incidents`."""
    reason, batch = apart
    points, reasons = points_of(batch, settings.features)
    if (invalid := reasons.astype(bool)).any():
        yield beam.TaggedOutput("invalid", invalid_batch(batch.filter(invalid), reasons[invalid]))
    batch, points = batch.filter(~invalid), bounded(points[~invalid])
    (keys, codes, times), count = _columns(batch, settings), len(batch)
    scores, blamed, gross = np.full(count, np.nan), np.zeros(count, int), np.zeros(count, bool)
    groups = np.split(np.argsort(codes), np.cumsum(np.bincount(codes)))
    for key, at in zip(keys, groups, strict=False):
        if len(at) and (usual := _usual(states[key_id(key)], points.shape[1])):
            centers, offsets = usual.compare(points[at])
            scores[at] = np.hypot.reduce(np.abs(offsets), axis=1) / reach(points.shape[1])
            blamed[at] = np.abs(offsets).argmax(axis=1)
            gross[at] = (scores[at] > GROSS) & (times[at] > (new_after or _NEVER))
            if gross[row := at[worst := (scores[at] * gross[at]).argmax()]]:
                column, time = blamed[row], times[row] / 1e6
                values = settings.features[column], points[row, column], centers[worst, column]
                told = map(incidents.as_record, lone_alert(key, time, time, scores[row], *values))
                alert = pa.RecordBatch.from_pylist(list(told), incidents.GIVEN)
                yield beam.TaggedOutput("incidents", alert)
    features = pa.array(settings.features).take(pa.array(blamed, mask=~(scores > 1)))
    names, rows = pa.array(keys, pa.string()).take(codes), batch.to_struct_array()
    columns = [names, pa.array(times, INSTANT), pa.repeat(reason, count), scores, features, rows]
    yield (judged := pa.record_batch(columns, names=[*FIELDS, "row"]))
    if gross.any():
        yield beam.TaggedOutput("outliers", judged.filter(gross))


def _usual(states: Any, n_features: int) -> Usual | None:
    """By the key's past. If it keeps none, by its latest clusters."""
    for history in filter(None, (from_json(state).get("history") for state in states)):
        if past := series_from_plain(history["series"], n_features).past:
            return past.usual()
        if history["windows"]:
            _, centers, spreads = tracks_from_plain(history["windows"][-1][2], n_features)
            widths = np.hypot(spreads, centers.std(axis=0))
            return Usual(
                centers, spreads, np.where(widths > 0, widths, np.maximum(abs(centers), 1))
            )
    return None


def _columns(batch: pa.RecordBatch, settings: Settings) -> tuple[list[Any], np.ndarray, np.ndarray]:
    column = batch[settings.key_column] if settings.key_column else pa.nulls(len(batch))
    return *distinct_keys(column), micros(batch[settings.time_column])
