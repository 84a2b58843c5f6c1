"""A forecaster for each key."""

from datetime import timedelta

import apache_beam as beam
import pyarrow as pa
import pytest

from beam_robust import Forecast, LearnPerKey
from river_ext import Monitor, RobustForecaster, RobustLinearRegression
from tests.beam_robust.fleet.streams import (
    START,
    batch_of,
    bounded,
    counters,
    learn,
    out_of_order,
    stream,
)
from tests.river_ext.forecasting.series import noise


def readings(count=150):
    """A rising and a falling key, a row each minute, with a spike at row 100."""
    values = noise(count).tolist()
    return [
        (key, START + 60 * row, {"y": 1e6 if row == 100 else slope * row + values[row]})
        for row in range(count)
        for key, slope in (("up", 3), ("down", -3))
    ]


def plain_loop(events, key):
    monitor, verdicts, told = Monitor(RobustForecaster(), key=key), [], []
    for _, time, row in filter(lambda event: event[0] == key, events):
        verdict, incidents = monitor.observe_one({}, row["y"], t=time)
        verdicts, told = [*verdicts, verdict], told + incidents
    return monitor.model, verdicts, told


def in_order(records, key):
    return sorted((each for each in records if each.key == key), key=lambda each: each.event_time)


@pytest.mark.parametrize("source", [bounded, lambda events: stream(*out_of_order(events))])
def test_verdicts_incidents_and_the_last_forecast_are_those_of_a_loop(source):
    out = learn(source(readings()), RobustForecaster(), features=[], horizon=5, max_delay=1200)
    for key in ("up", "down"):
        model, verdicts, told = plain_loop(readings(), key)
        found = [(each.prediction, each.status) for each in in_order(out.predictions, key)]
        assert found == [each[:2] for each in verdicts]
        assert (
            {each.id for each in out.incidents if each.key == key and each.kind != "silence"}
            == {each.id for each in told}
            != set()
        )
        last = [each for each in in_order(out.forecasts, key) if each.made_at == START + 60 * 149]
        assert {each.prediction for each in last} == set(model.forecast(5))
        assert {float(each.event_time) for each in last} == {
            START + 60.0 * n for n in range(150, 155)
        }


def test_batches_give_batches_and_a_warm_start_goes_on():
    events, options = readings(), {"features": [], "key": "k", "time": "t"}
    first = learn(beam.Create([batch_of(events[:200])]), RobustForecaster(), **options)
    assert first.forecasts == []
    rest, horizon = beam.Create([batch_of(events[200:])]), timedelta(hours=1)
    out = learn(rest, RobustForecaster(), snapshots=first.models, horizon=horizon, **options)
    table = pa.Table.from_batches(out.forecasts).sort_by([("key", "ascending")])
    assert tuple(table.column_names) == Forecast._fields
    expected = [plain_loop(events, key)[0].forecast_table(60) for key in ("down", "up")]
    for name in ("prediction", "lower", "upper"):
        assert table[name].to_pylist() == [value for each in expected for value in each[name]]


def test_a_key_with_one_row_has_no_forecast_and_a_fast_one_a_cut_one():
    events = [("lone", START, {"y": 1.0}), *(("fast", START + n, {"y": 1.0}) for n in range(3))]
    options = {"features": [], "key": "k", "time": "t", "horizon": timedelta(days=9)}
    out = learn(beam.Create([batch_of(events)]), RobustForecaster(), **options)
    assert [(batch["key"][0].as_py(), len(batch)) for batch in out.forecasts] == [("fast", 100_000)]
    assert counters(out)["cut_forecasts"] == 1


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (RobustForecaster(), {"features": ["a"]}, "uses no features"),
        (RobustForecaster(), {"horizon": 0}, "horizon"),
        (RobustForecaster(), {"learn_until": START}, "no forecaster"),
        (RobustForecaster(), {"pool": True}, "pooling needs"),
        (RobustLinearRegression(), {"horizon": 3}, "needs a forecaster"),
    ],
)
def test_options_that_do_not_suit_the_model_are_refused(model, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        LearnPerKey(model, target="y", **{"features": [], **options})
