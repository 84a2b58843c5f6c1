"""Ways in which a job could go wrong in silence."""

import math
import time
import typing

import apache_beam as beam
import pytest
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.testing.util import assert_that, equal_to
from river import linear_model

from beam_robust import LearnFromLabels, LearnPerKey
from river_ext import RobustLinearRegression
from tests.beam_robust import runners
from tests.beam_robust.fleet.streams import (
    FEATURES,
    START,
    bounded,
    counters,
    learn,
    readings,
    stream,
)
from tests.beam_robust.fleet.worker import OneShard

FIELDS = {"target": "y", "features": FEATURES}


def fn_api_stream(source):
    return beam.Pipeline("FnApiRunner", PipelineOptions([], streaming=True)) | source


@pytest.mark.parametrize("option", [{"expire_after": 60}, {"pool": True}])
def test_what_fn_api_runner_would_lose_is_refused(option):
    with pytest.raises(ValueError, match=f"{next(iter(option))} cannot be used on a stream"):
        _ = fn_api_stream(stream()) | LearnPerKey(RobustLinearRegression(), **FIELDS, **option)


def test_bounded_input_needs_no_timers_even_in_a_streaming_job():
    rows = fn_api_stream(bounded(readings()))
    fleet = rows | LearnPerKey(RobustLinearRegression(), **FIELDS, pool=True)
    assert_that(fleet.predictions, equal_to(learn(bounded(readings()), pool=True).predictions))
    rows.pipeline.run().wait_until_finish()


def test_delayed_labels_are_refused_on_its_streams():
    rows = fn_api_stream(stream())
    with pytest.raises(ValueError, match="LearnFromLabels cannot be used on a stream"):
        _ = (rows, rows) | LearnFromLabels(RobustLinearRegression(), **FIELDS, wait=5)


def test_a_pool_in_arrival_order_saves_its_shared_model():
    fleet = learn(bounded(readings()), pool=True, order="arrival")
    assert sorted(key for key, _ in fleet.models) == ["(shared)", "x", "y"]


def test_a_model_with_no_filter_gets_a_warning_that_names_the_wrapper():
    with pytest.warns(UserWarning, match="river_ext.FilteredRegressor"):
        LearnPerKey(linear_model.LinearRegression(), **FIELDS)


@pytest.mark.parametrize("field", ["a", "y"])
def test_rows_that_differ_by_the_sign_of_zero_have_one_order(field):
    def signs(zeros):
        key = OneShard(carry=[field])
        for zero in zeros:
            key.send([("x", START, {"a": 1.0, "b": 2.0, "y": 3.0, field: zero})])
        key.advance(math.inf)
        return [math.copysign(1, each.carried[field]) for each in key.out["predictions"]]

    assert signs([0.0, -0.0]) == signs([-0.0, 0.0])
    assert sorted(signs([0.0, -0.0])) == [-1, 1]


def test_a_drain_saves_the_model_and_stamps_it_no_later_than_now():
    key = OneShard(expire_after=30 * 86400)
    key.send(readings(["x"], count=40, start=int(time.time()) - 60))
    key.advance(math.inf)
    assert key.out["models"]
    assert max(key.stamps["models"]) <= time.time()


@pytest.mark.parametrize(
    ("names", "counter", "missing"),
    [({"target": "power"}, "no_target", "power"), ({"features": ["c", "d"]}, "no_features", "c")],
)
def test_a_misspelt_name_is_counted_and_told_once(names, counter, missing, caplog):
    key = OneShard(**names)
    for start in (START, START + 100):
        key.send(readings(["x"], count=50, start=start))
    assert [missing in record.getMessage() for record in caplog.records] == [True]
    assert counters(learn(bounded(readings()), **names))[counter] == 240


def test_rows_with_their_fields_get_no_warning(caplog):
    key = OneShard()
    key.send(readings(["x"], count=5))
    key.send([("x", START + 9, {"a": 1.0})])
    assert not caplog.records


@pytest.mark.parametrize("names", [{"target": "power"}, {"features": ["c", "d"]}])
def test_a_misspelt_name_is_an_error_where_a_schema_shows_it(names):
    reading = typing.NamedTuple("Reading", [("a", float), ("b", float), ("y", float)])  # noqa: UP014
    typed = beam.Map(tuple).with_output_types(tuple[str, reading])
    rows = runners.pipeline() | bounded([]) | typed
    _ = rows | "Right" >> LearnPerKey(RobustLinearRegression(), **FIELDS)
    with pytest.raises(ValueError, match=r"none of the fields .*, but \['a', 'b', 'y'\]"):
        _ = rows | LearnPerKey(RobustLinearRegression(), **FIELDS | names)
