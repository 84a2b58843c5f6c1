"""What holds alike for bounded input and for a stream."""

import datetime
import math
from typing import NamedTuple

import apache_beam as beam
import numpy as np
import pytest
from apache_beam.transforms import window
from apache_beam.transforms.display import DisplayData
from apache_beam.typehints.schemas import named_fields_from_element_type
from hypothesis import given, settings
from hypothesis import strategies as st

import river_ext
from beam_robust import LearnPerKey, LearnPerKeyFn, Outlier, Prediction
from river_ext import RobustLinearRegression, RobustLogisticRegression
from tests.beam_robust import runners
from tests.beam_robust.fleet.streams import (
    FEATURES,
    START,
    bare,
    bounded,
    by_key,
    counters,
    learn,
    out_of_order,
    plain_loop,
    readings,
    shuffled,
    stream,
    with_stamps,
)

YEAR_2099 = 4_070_908_800
DAY = 86_400


class Reading(NamedTuple):
    a: float
    b: float
    y: float


def test_predictions_outliers_and_models_equal_a_plain_loop(source):
    events = readings()
    expected, models = plain_loop(events)

    out = learn(source(events))

    assert by_key(out.predictions) == expected
    assert out.late == out.invalid == []
    assert {type(record) for record in out.predictions} == {Prediction}
    assert {type(record.status) for record in out.predictions} == {str}
    assert dict(bare(out.models)) == {key: model.to_dict() for key, model in models.items()}
    assert river_ext.from_dict(dict(out.models)["x"]).to_dict() == models["x"].to_dict()
    rows = {(key, time): row for key, time, row in events}
    filtered = [record for record in out.predictions if record.status == "filtered"]
    assert sorted(out.outliers) == sorted(
        Outlier(*record[:8], rows[record.key, float(record.event_time)]) for record in filtered
    )
    assert sorted(record.key for record in out.outliers if record.target == 1e4) == ["x", "y"]


@pytest.mark.parametrize(
    "windows",
    [window.FixedWindows(10), window.SlidingWindows(30, 7), window.Sessions(5)],
    ids=lambda windows: type(windows).__name__,
)
@pytest.mark.parametrize("streaming", [False, True])
def test_an_upstream_window_changes_nothing(windows, streaming):
    events = readings(count=60)
    source = stream(*out_of_order(events)) if streaming else bounded(shuffled(events))
    out = learn(source, before=beam.WindowInto(windows))
    assert by_key(out.predictions) == plain_loop(events)[0]


def test_aggregates_of_sliding_windows_are_not_taken_for_copies():
    last = beam.CombinePerKey(lambda rows: max(rows, key=lambda row: row["a"]))
    before = beam.WindowInto(window.SlidingWindows(30, 10)) | last
    out = learn(bounded(readings(["x"], count=60)), before=before)
    assert len(out.predictions) == 8


@pytest.mark.parametrize("kind", [beam.Row, Reading])
def test_rows_may_be_beam_rows_or_named_tuples(source, kind):
    events = readings(["x"])
    out = learn(source([(key, time, kind(**row)) for key, time, row in events]))
    assert by_key(out.predictions) == plain_loop(events)[0]
    assert kind(**events[100][2]) in [record.row for record in out.outliers]


def test_keys_that_python_calls_equal_keep_models_of_their_own(source):
    keys = [1, 1.0, True, "1", b"1", None, (1, "a"), datetime.date(2020, 1, 1)]
    events = readings(keys, count=40)

    out = learn(source(events))

    named = [record._replace(key=repr(record.key)) for record in out.predictions]
    assert by_key(named) == plain_loop([(repr(key), *rest) for key, *rest in events])[0]


def test_a_numpy_key_is_its_python_value(source):
    events = readings([7], count=40)
    out = learn(source([(np.int64(7) if time % 2 else 7, time, row) for _, time, row in events]))
    assert by_key(out.predictions) == plain_loop(events)[0]
    assert [type(key) for key, _ in out.models] == [int]


def test_ties_break_the_same_way_in_any_arrival_order(source):
    events = [(key, time - time % 10, row) for key, time, row in readings(["x"], count=80)]
    first, second = (learn(source(events, seed)) for seed in (1, 2))
    assert len(first.predictions) == 80
    assert sorted(first.predictions) == sorted(second.predictions)
    assert first.models == second.models


def test_rows_with_no_timestamps_are_all_ties():
    out = learn(beam.Create([(key, row) for key, _, row in readings(["x"])]))
    assert len(out.predictions) == 120
    assert 1e4 in [record.target for record in out.predictions if record.status != "learned"]


def test_missing_targets_and_features(source):
    events = readings(["x"], count=60)
    del events[40][2]["y"], events[41][2]["a"]
    events[42][2]["y"], events[43][2]["y"], events[44][2]["b"] = None, math.nan, None

    out = learn(source(events))

    assert by_key(out.predictions) == plain_loop(events)[0]
    unlabelled = [record for record in out.predictions if record.status == "unlabelled"]
    assert sorted(record.event_time - START for record in unlabelled) == [40, 42, 43]


@pytest.mark.parametrize(
    ("key", "row", "cause"),
    [
        ("x", "a,b,y", "not str"),
        ("x", None, "not NoneType"),
        ("x", {"A": 1, "Y": 2}, "none of the fields"),
        ("x", {"a": [1], "b": 1.0, "y": 1.0}, "'a'"),
        ("x", {"a": 1.0, "b": math.inf, "y": 1.0}, "'b'"),
        ("x", {"a": 10**400, "b": 1.0, "y": 1.0}, "'a'"),
        ("x", {"a": 1.0, "b": 1.0, "y": "high"}, "target"),
        (math.nan, {"a": 1.0, "b": 1.0, "y": 1.0}, "key is NaN"),
        (["x"], {"a": 1.0, "b": 1.0, "y": 1.0}, "not list"),
    ],
)
def test_a_bad_row_is_invalid_and_changes_nothing(source, key, row, cause):
    events = readings(["x"], count=45)

    out = learn(source([*events, (key, START + 40.5, row)]))

    assert by_key(out.predictions) == plain_loop(events)[0]
    [invalid] = out.invalid
    assert cause in invalid.reason
    assert (invalid.row, invalid.event_time) == (row, START + 40.5)


def test_an_element_that_is_no_pair_is_invalid():
    [invalid] = learn(beam.Create([{"a": 1, "y": 2}])).invalid
    assert "(key, row) pair" in invalid.reason
    assert invalid.row == {"a": 1, "y": 2}


@pytest.mark.parametrize(
    ("time", "cause"), [(YEAR_2099, "future"), (0, "unset clock"), (-2_208_988_800, "unset clock")]
)
def test_a_wild_timestamp_is_set_aside(source, time, cause):
    events = readings(["x"], count=40)
    out = learn(source([*events, ("x", time, events[0][2])]))
    assert by_key(out.predictions) == plain_loop(events)[0]
    [invalid] = out.invalid
    assert cause in invalid.reason


@pytest.mark.parametrize(
    ("start", "step"),
    [(0, 1), (-20 * 365 * DAY, 300 * DAY), (-120 * 365 * DAY, 1000 * DAY)],
    ids=["from zero", "through 1970", "from 1850"],
)
def test_a_backfill_of_history_is_learned(source, start, step):
    events = readings(["x"], count=60, start=start, step=step)
    assert by_key(learn(source(events)).predictions) == plain_loop(events)[0]


def test_a_simulation_may_run_in_the_future(source):
    events = readings(["x"], count=40, start=YEAR_2099)
    assert by_key(learn(source(events), max_future=None).predictions) == plain_loop(events)[0]


def test_a_gap_longer_than_expire_after_starts_a_new_model(source):
    before = readings(["x"], count=40, step=60)
    after = readings(["x"], count=35, start=before[-1][1] + 61, seed=1)

    out = learn(source(before + after), expire_after=60, snapshot_every=365 * DAY)

    runs = [plain_loop(before), plain_loop(after)]
    assert by_key(out.predictions)["x"] == [row for verdicts, _ in runs for row in verdicts["x"]]
    assert bare(out.models) == [("x", models["x"].to_dict()) for _, models in runs]


@pytest.mark.parametrize("lags", [0, 2])
def test_stopping_and_resuming_equals_an_unbroken_run(source, lags):
    model = RobustLinearRegression(lags=lags)
    first = readings(["x", "idle"], count=50)
    second = readings(["x", "new"], count=50, start=START + 50, seed=1)
    stale = plain_loop(first[:20], model)[1]["x"].to_dict()

    stopped = learn(source(first), model)
    snapshots = [("x", stale), *stopped.models, ("x", stale)]
    resumed = learn(source(second), model, snapshots=snapshots)

    expected, models = plain_loop(first + second, model)
    assert by_key(stopped.predictions + resumed.predictions) == expected
    assert dict(bare(resumed.models)) == {key: model.to_dict() for key, model in models.items()}


def test_a_snapshot_that_cannot_be_read_stops_the_job_and_names_its_key():
    with pytest.raises(Exception, match="snapshot of 'x' cannot be read"):
        learn(bounded(readings(count=1)), snapshots=[("x", {"weights": 1})])


def test_a_trained_template_is_where_each_key_starts(source):
    trained = plain_loop(readings(["x"], seed=5))[1]["x"]
    before = trained.to_dict()
    events = readings(count=10)

    out = learn(source(events), trained)

    assert by_key(out.predictions) == plain_loop(events, trained)[0]
    assert trained.to_dict() == before


@pytest.mark.parametrize("streaming", [False, True])
def test_an_output_is_stamped_in_the_window_of_its_row(streaming):
    events = readings(count=100)
    source = stream(*out_of_order(events)) if streaming else bounded(shuffled(events))
    out = learn(source, after=lambda fleet: {"stamped": with_stamps(fleet.predictions, "Stamps")})
    assert len(out.stamped) == 200
    assert all(stamp // 20 == float(record.event_time) // 20 for record, stamp in out.stamped)


@pytest.mark.parametrize("streaming", [False, True])
def test_a_window_after_the_transform_drops_nothing(streaming):
    if streaming and not runners.PRISM:
        pytest.skip("the timers of Python's streaming runner hold no watermark")

    def count_by_window(fleet):
        return {
            "counts": fleet.predictions
            | beam.WindowInto(window.FixedWindows(20))
            | beam.Map(lambda record: (record.key, record))
            | beam.GroupByKey()
            | beam.MapTuple(lambda key, records: len(list(records)))
        }

    events = readings(count=100)
    source = stream(*out_of_order(events)) if streaming else bounded(shuffled(events))
    assert learn(source, after=count_by_window).counts == [20] * 10


def test_empty_input():
    out = learn(bounded([]))
    assert out.predictions == out.models == []


@settings(max_examples=8)
@given(st.lists(st.tuples(st.sampled_from("xyz"), st.integers(0, 30), st.floats()), max_size=80))
def test_every_row_comes_out_once_whatever_its_values(draws):
    events = [(key, START + time, {"a": a, "b": 1.0, "y": time}) for key, time, a in draws]
    out = learn(stream(events[::2], START + 15, events[1::2]))
    seen = [(r.key, float(r.event_time)) for r in out.predictions + out.late + out.invalid]
    assert sorted(seen) == sorted((key, time) for key, time, _ in events)


def test_counters_follow_the_outcomes():
    events = [*readings(), ("x", START + 200, {"a": 1.0}), ("x", START, "junk"), ([], START, {})]

    out = learn(bounded(events))

    statuses = [record.status for record in out.predictions]
    expected = {status: statuses.count(status) for status in statuses}
    assert len(expected) == 4
    assert counters(out) == {
        **expected,
        "invalid": 2,
        "snapshots": 2,
        "no_target": 1,
        "alerts": sum(each.open for each in out.incidents if each.alert_at),
    }


def test_outputs_have_schemas_and_options_are_displayed():
    transform = LearnPerKey(RobustLinearRegression(), target="y", features=FEATURES, max_delay=5)
    fleet = runners.pipeline() | bounded([]) | transform

    for output in fleet[:4]:
        names = [name for name, _ in named_fields_from_element_type(output.element_type)]
        assert names[:2] == ["key", "event_time"]
    shown = {item.key: item.value for item in DisplayData.create_from(transform).items}
    assert (shown["features"], shown["max_delay"]) == ("a, b", 5.0)


def test_the_dofn_works_without_the_transform():
    events = readings(count=40)
    dofn = LearnPerKeyFn(RobustLinearRegression(), target="y", features=FEATURES)

    def build(pipeline):
        # Prism cannot feed a TestStream straight into a stateful step.
        keyed = beam.Map(tuple).with_output_types(tuple[str, dict])
        rows = pipeline | stream(*out_of_order(events)) | keyed
        return {"predictions": (rows | beam.ParDo(dofn).with_outputs(main="main")).main}

    assert by_key(runners.run(build, streaming=True).predictions) == plain_loop(events)[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": RobustLinearRegression}, "must be a river regressor or classifier"),
        ({"target": None}, "target must be the name of a field"),
        ({"features": "a"}, "features must be a list"),
        ({"features": {"a", "b"}}, "features must be a list"),
        ({"features": ["a", "a"]}, "names a field twice"),
        ({"features": ["y"]}, "give the model lags"),
        ({"order": "time"}, "'event_time' or 'arrival'"),
        ({"max_delay": 0}, "max_delay must be from"),
        ({"allowed_lateness": -1}, "allowed_lateness must be from"),
        ({"expire_after": math.nan}, "expire_after must be from"),
        ({"snapshot_every": "1h"}, "seconds or a timedelta"),
        ({"model": RobustLinearRegression(curves=["a", "c"])}, r"curves name \['c'\]"),
        ({"with_interval": "no"}, "with_interval must be True or False"),
        ({"model": RobustLogisticRegression(), "with_interval": True}, "Regression gives none"),
        ({"key": "k"}, "needs time= too"),
        ({"warm_start": {"x": {}}}, "must be a PCollection"),
    ],
)
def test_a_bad_option_fails_at_construction(options, message):
    good = {"model": RobustLinearRegression(), "target": "y", "features": FEATURES}
    with pytest.raises((TypeError, ValueError), match=message):
        LearnPerKey(**good | options)
