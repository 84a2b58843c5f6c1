"""Event time reaches the models that take it, and intervals come back."""

import copy
import math

import apache_beam as beam
import pytest
from apache_beam.typehints.schemas import named_fields_from_element_type
from river import conf, linear_model, preprocessing

from beam_robust import LearnPerKey, LearnPerKeyFn, Outlier, Prediction
from river_ext import FilteredRegressor, RobustLinearRegression, RobustLogisticRegression
from tests.beam_robust import runners
from tests.beam_robust.fleet.streams import (
    FEATURES,
    START,
    batch_of,
    bounded,
    by_key,
    learn,
    plain_loop,
    readings,
    stream,
)
from tests.beam_robust.fleet.test_arrow import learn_batches, records
from tests.beam_robust.fleet.worker import OneShard

PERIOD = 20


class Named(RobustLinearRegression):
    def observe_one(self, x, y, w=1.0, *, t=None):
        return super().observe_one(x, y, w, t=t)


class Untimed(RobustLinearRegression):
    def observe_one(self, x, y):
        return super().observe_one(x, y)


class ForwardingToUntimed(Untimed):
    def observe_one(self, x, y, **kwargs):
        return super().observe_one(x, y, **kwargs)


def seasonal(count=600):
    return [
        (key, time, row | {"y": row["y"] + 5 * math.sin(2 * math.pi * time / PERIOD)})
        for key, time, row in readings(["x"], count=count)
    ]


def intervals(events, model, timed=True):
    """Each row's interval, made before it is learned."""
    model, found = copy.deepcopy(model), []
    for _, time, row in events:
        x, t = {name: row[name] for name in FEATURES}, {"t": time} if timed else {}
        interval = model.predict_one(x, with_interval=True, **t)
        found += [interval.lower, interval.upper]
        model.learn_one(x, row["y"], **t)
    return found


def ends(predictions):
    return [
        end
        for row in sorted(predictions, key=lambda row: row.event_time)
        for end in (row.lower, row.upper)
    ]


def one_key(events, model, **options):
    key = OneShard(model, **options)
    key.send(events)
    key.advance(math.inf)
    return key.out


@pytest.mark.parametrize("kind", [RobustLinearRegression, Named])
@pytest.mark.parametrize("max_delay", [3, 100], ids=["few rows a firing", "many"])
def test_a_model_that_takes_the_time_learns_its_seasons(kind, max_delay):
    events = seasonal()
    predictions = one_key(events, kind(seasons=[PERIOD]), max_delay=max_delay)["predictions"]
    assert by_key(predictions) == plain_loop(events, RobustLinearRegression(seasons=[PERIOD]))[0]
    assert max(abs(row.target - row.prediction) for row in predictions[-50:]) < 1


@pytest.mark.parametrize("kind", [Untimed, ForwardingToUntimed])
def test_a_subclass_that_takes_no_time_is_given_none(kind):
    events = readings(["x"], count=50)
    assert by_key(one_key(events, kind())["predictions"]) == plain_loop(events, Untimed())[0]


def test_a_classifier_is_given_the_time_on_the_columnar_path():
    events = [(key, time, row | {"y": time % PERIOD < 10}) for key, time, row in seasonal()]
    model = RobustLogisticRegression(seasons=[PERIOD])
    predictions = records(learn_batches([batch_of(events)], model).predictions)
    assert by_key(predictions) == plain_loop(events, model)[0]
    assert sum((row.prediction > 0.5) == row.target for row in predictions[-100:]) > 80


def test_a_late_row_is_predicted_at_its_own_time():
    events, model = seasonal(), RobustLinearRegression(seasons=[PERIOD])
    key = OneShard(model, with_interval=True)
    key.send(events)
    key.advance(math.inf)
    key.send([events[5], events[15]])
    key.advance(math.inf)
    learned = plain_loop(events, model)[1]["x"]
    assert [row.prediction for row in key.out["late"]] == [
        learned.predict_one({"a": row["a"], "b": row["b"]}, t=time)
        for _, time, row in (events[5], events[15])
    ]


@pytest.mark.parametrize("count", [5, 60])
def test_rows_that_beam_never_stamped_are_learned_with_no_time(count):
    pairs = [(key, row) for key, _, row in readings(["x"], count=count)]
    out = learn(beam.Create(pairs), RobustLinearRegression(seasons="auto"), with_interval=True)
    assert (len(out.predictions), out.invalid) == (count, [])


def test_times_beyond_the_calendar_are_no_time():
    events = readings(["x"], count=20) + readings(["x"], count=20, start=10**12)
    out = one_key(events, RobustLinearRegression(seasons="auto"), max_future=None, max_delay=1e9)
    assert (len(out["predictions"]), out["invalid"]) == (40, [])


def test_a_forecast_and_then_its_reading_count_as_one_row():
    events, model = readings(["x"], count=80), RobustLinearRegression(lags=2)
    forecasts = [(key, time, row | {"y": None}) for key, time, row in events]
    predictions = one_key(events + forecasts, model)["predictions"]
    labelled = [row for row in predictions if row.target is not None]
    assert by_key(labelled) == plain_loop(events, model)[0]


@pytest.mark.parametrize("kind", [RobustLinearRegression, Named])
def test_intervals_are_the_models_own_and_change_nothing_else(source, kind):
    events, model = seasonal(120), kind(seasons=[PERIOD], lags=1, confidence_level=0.8)
    bad = ("x", START + 50.5, {"a": [], "y": 1.0})

    out = learn(source([*events, bad]), model, with_interval=True)

    assert {type(row) for row in out.predictions} == {Prediction}
    assert by_key(out.predictions) == plain_loop(events, model)[0]
    assert ends(out.predictions) == pytest.approx(intervals(events, model))
    assert ends(out.predictions)[:2] == [-math.inf, math.inf]
    assert {type(row) for row in out.outliers} == {Outlier}
    assert [row.row for row in out.invalid] == [bad[2]]


def test_batches_gain_two_columns():
    events, model = seasonal(120), RobustLinearRegression(seasons=[PERIOD])
    out = learn_batches([batch_of(events)], model, with_interval=True)
    found = records(out.predictions, asked=["lower", "upper"])
    assert ends(found) == pytest.approx(intervals(events, model))
    assert [row.target > 1000 for row in records(out.outliers, Outlier)] == [True]


def test_rivers_own_intervals_come_out_too():
    events = readings(["x"], count=60)
    model = conf.RegressionJackknife(
        preprocessing.StandardScaler() | linear_model.LinearRegression()
    )
    found = one_key(events, model, with_interval=True)["predictions"]
    assert ends(found) == intervals(events, model, timed=False)


def test_the_dofn_gives_intervals_without_the_transform():
    events, model = readings(["x"], count=20), RobustLinearRegression()
    dofn = LearnPerKeyFn(model, target="y", features=FEATURES, max_delay=10, with_interval=True)

    def build(pipeline):
        rows = pipeline | stream(events) | beam.Map(tuple).with_output_types(tuple[str, dict])
        return {"predictions": (rows | beam.ParDo(dofn).with_outputs(main="main")).main}

    found = runners.run(build, streaming=True).predictions
    assert ends(found) == pytest.approx(intervals(events, model))


def test_the_schema_of_predictions_has_the_interval():
    step = LearnPerKey(RobustLinearRegression(), target="y", features=FEATURES, with_interval=True)
    predictions = (runners.pipeline() | bounded([]) | step).predictions
    names = [name for name, _ in named_fields_from_element_type(predictions.element_type)]
    assert names == list(Prediction._fields)
    assert names[8:10] == ["lower", "upper"]


def test_a_wrapper_has_no_interval_to_give():
    model = FilteredRegressor(linear_model.LinearRegression())
    with pytest.raises(ValueError, match="FilteredRegressor gives none"):
        LearnPerKey(model, target="y", features=FEATURES, with_interval=True)
