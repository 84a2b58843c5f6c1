"""The Dataflow job between its source and its tables. tests/engine checks its graph."""

import json
from datetime import datetime

import apache_beam as beam
import pytest
from apache_beam.testing import test_stream
from apache_beam.transforms.window import TimestampedValue
from apache_beam.utils.timestamp import MIN_TIMESTAMP

from beam_robust.streams import Messages
from pipelines import pubsub_to_bigquery as job
from tests.beam_robust import runners
from tests.beam_robust.fleet.streams import START, readings, with_stamps


def stamped(events):
    return [
        TimestampedValue({"turbine": key, "wind": r["a"], "temp": r["b"], "power": r["y"]}, time)
        for key, time, r in events
    ]


def tables(source, saved=None):
    def build(pipeline):
        messages = Messages(pipeline | "Rows" >> source, pipeline | "None" >> beam.Create([]))
        warm_start = saved and job.latest_snapshots(pipeline | "Saved" >> beam.Create(saved))
        return job.table_rows(messages, warm_start)

    return runners.run(build, streaming=isinstance(source, test_stream.TestStream))


def bounded(events):
    return beam.Create([0]) | beam.FlatMap(lambda _: stamped(events))


def test_every_key_goes_on_from_its_own_snapshot():
    events = readings([7, "7", 1.5, "T1"], count=60)
    first = tables(bounded(events[:200]))
    resumed = tables(bounded(events[200:]), first.models)
    whole = tables(bounded(events))
    assert sorted(map(str, first.predictions + resumed.predictions)) == sorted(
        map(str, whole.predictions)
    )


def test_snapshots_hold_the_watermark_and_one_with_no_json_key_is_for_text_and_number():
    saved = [{"key": key, "event_time": datetime(2026, 1, 1), "snapshot": "{}"} for key in "7T"]

    def build(pipeline):
        return {"pairs": with_stamps(job.latest_snapshots(pipeline | beam.Create(saved)), "Stamps")}

    pairs = runners.run(build).pairs
    assert {key for (key, _), _ in pairs} == {7, "7", "T"}
    assert [stamp for _, stamp in pairs] == pytest.approx([float(MIN_TIMESTAMP)] * 3, abs=1)


def test_a_late_row_whose_target_is_no_number_is_invalid():
    events = readings(["T1"], count=5)
    unfit = ["abc", [1], {"a": 1}, 10**400]
    late = [("T1", START + 0.5, events[0][2] | {"y": y}) for y in [*unfit, "inf", 3]]
    source = (
        test_stream.TestStream().add_elements(stamped(events)).advance_watermark_to(START + 100)
    )
    found = tables(source.add_elements(stamped(late)).advance_watermark_to_infinity())
    set_aside = [json.loads(row["row"])["power"] for row in found.invalid]
    assert all(target in set_aside for target in unfit)
    assert 3 in [row["target"] for row in found.late]
    assert len(found.late + found.invalid) == len(late)
    json.dumps(found.late, allow_nan=False)
