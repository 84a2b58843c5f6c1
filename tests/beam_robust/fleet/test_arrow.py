"""The columnar path: record batches in and out, with the results of the row path."""

import datetime

import apache_beam as beam
import pyarrow as pa
import pytest
from apache_beam.testing import test_stream
from apache_beam.transforms.window import TimestampedValue
from river import naive_bayes

from beam_robust import Invalid, Late, Outlier, Prediction
from river_ext import FilteredClassifier, RobustLinearRegression, RobustLogisticRegression
from tests.beam_robust.fleet.streams import (
    START,
    batch_of,
    bounded,
    by_key,
    comparable,
    learn,
    plain_loop,
    readings,
    shuffled,
)


def learn_batches(batches, model=None, key="k", **options):
    source = beam.Create([0]) | beam.FlatMap(lambda _: batches)
    return learn(source, model, key=key, time="t", **options)


def records(batches, record=Prediction, asked=()):
    """The rows of output batches, with their times in seconds."""
    names = [name for name in record._fields if name not in record._field_defaults]
    assert all(batch.schema.names == [*names, *asked] for batch in batches)
    rows = [record(**row) for batch in batches for row in batch.to_pylist()]
    return [row._replace(event_time=row.event_time and row.event_time.timestamp()) for row in rows]


def with_column(batch, name, column):
    return batch.set_column(batch.schema.get_field_index(name), name, column)


@pytest.mark.parametrize(
    ("model", "label"),
    [
        (RobustLinearRegression(lags=1), lambda row: row["y"]),
        (RobustLogisticRegression(), lambda row: row["a"] > 0),
        (FilteredClassifier(naive_bayes.GaussianNB()), lambda row: str(round(row["a"]) % 3)),
    ],
    ids=["regression", "two classes", "three classes"],
)
def test_batches_give_what_rows_give_ties_included(model, label):
    events = [(key, time - time % 3, row | {"y": label(row)}) for key, time, row in readings()]
    events[90][2]["a"], events[91][2]["y"], events[150][2]["b"] = None, None, 1e9
    mixed = shuffled(events)

    columnar = learn_batches([batch_of(mixed[:70]), pa.table(batch_of(mixed[70:]))], model)
    rows = learn(bounded(events), model)

    def judged(found):
        return sorted(repr((r.key, float(r.event_time), *map(comparable, r[2:8]))) for r in found)

    assert judged(records(columnar.predictions)) == judged(rows.predictions)
    outliers = records(columnar.outliers, Outlier)
    assert judged(outliers) == judged(rows.outliers)
    assert batch_of([events[150]]).to_pylist()[0] in [record.row for record in outliers]


def test_a_stream_of_batches_is_ordered_and_has_late_rows():
    events = readings(count=60)
    straggler = ("x", START + 0.5, {"a": 0.5, "b": 4.0, "y": 99.0})
    source = (
        test_stream.TestStream()
        .add_elements([TimestampedValue(batch_of(shuffled(events[:80])), START)])
        .advance_watermark_to(START + 30)
        .add_elements([TimestampedValue(batch_of([*events[80:], straggler]), START + 30)])
        .advance_watermark_to_infinity()
    )

    out = learn(source, key="k", time="t")

    assert by_key(records(out.predictions)) == plain_loop(events)[0]
    assert [(r.key, r.event_time, r.target) for r in records(out.late, Late)] == [
        ("x", START + 0.5, 99.0)
    ]


@pytest.mark.parametrize(
    "convert",
    [
        lambda seconds: seconds.cast(pa.float64()),
        lambda seconds: seconds.cast(pa.timestamp("s")).cast(pa.timestamp("ns")),
        lambda seconds: seconds.cast(pa.timestamp("s", "Asia/Tokyo")),
        lambda seconds: seconds.cast(pa.timestamp("s")).cast(pa.date32()),
    ],
    ids=["seconds", "nanoseconds", "a zone", "dates"],
)
def test_a_time_column_may_have_any_type_of_time(convert):
    start = int(datetime.datetime(2020, 1, 1, tzinfo=datetime.UTC).timestamp())
    events = readings(count=20, start=start, step=86_400)
    batch = batch_of(shuffled(events))
    out = learn_batches([with_column(batch, "t", convert(batch["t"]))])
    assert by_key(records(out.predictions)) == plain_loop(events)[0]


def test_batches_of_one_key_may_differ_in_their_types():
    events = [(key, time, row | {"a": round(row["a"])}) for key, time, row in readings(count=40)]
    first, second, third = batch_of(events[:30]), batch_of(events[30:60]), batch_of(events[60:])
    second = with_column(second, "k", second["k"].dictionary_encode())
    second = with_column(second, "a", second["a"].cast(pa.float32()))
    third = with_column(third, "k", third["k"].cast(pa.string_view()))
    misfit = batch_of([("x", START + 99, {"a": "high", "b": 1.0, "y": 1.0})])

    out = learn_batches([first, second, third.append_column("note", third["t"]), misfit])

    assert by_key(records(out.predictions)) == plain_loop(events)[0]
    [invalid] = records(out.invalid, Invalid)
    assert "types differ" in invalid.reason
    assert invalid.row["a"] == "high"


def test_without_a_key_there_is_one_model_and_it_resumes():
    events = readings([None], count=60)
    stopped = learn_batches([batch_of(events[:40])], key=None)
    resumed = learn_batches([batch_of(events[40:])], key=None, snapshots=stopped.models)
    assert by_key(records(stopped.predictions + resumed.predictions)) == plain_loop(events)[0]


def test_bad_rows_are_set_aside_and_the_rest_of_their_batch_is_learned():
    events = readings(["x"], count=40)
    row = events[0][2]
    bad = {
        "the key is missing": (None, START, row),
        "time is missing": ("x", None, row),
        "future": ("x", 4_070_908_800, row),
        "unset clock": ("x", 0, row),
        "'a'": ("x", START + 35.5, row | {"a": float("inf")}),
    }

    out = learn_batches([batch_of([*bad.values(), *events]), batch_of(events)[:0]])

    assert by_key(records(out.predictions)) == plain_loop(events)[0]
    invalid = records(out.invalid, Invalid)
    assert len(invalid) == len(bad)
    for cause, (key, time, _) in bad.items():
        [found] = [record for record in invalid if cause in record.reason]
        assert (found.key, found.event_time, found.row["t"]) == (key, time, time)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda batch: batch.drop_columns("b"), "no column named 'b'"),
        (lambda batch: with_column(batch, "t", batch["k"]), "time column must hold"),
        (lambda batch: with_column(batch, "k", pa.array([[1]] * 4)), "key column must hold"),
    ],
)
def test_a_batch_that_cannot_be_read_is_invalid_as_a_whole(spoil, cause):
    out = learn_batches([spoil(batch_of(readings(count=2)))])
    assert [cause in record.reason for record in records(out.invalid, Invalid)] == [True] * 4


def test_rows_where_batches_were_promised_name_the_option():
    with pytest.raises(Exception, match="leave out time= and key="):
        learn(bounded(readings(count=1)), time="t")
