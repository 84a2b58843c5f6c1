"""`LearnFromLabels`, against river's own evaluation with delays."""

import math
import random
import time
from collections import Counter

import apache_beam as beam
import pytest
from apache_beam.testing.test_stream import TestStream as Scripted
from apache_beam.transforms.window import TimestampedValue
from hypothesis import given
from hypothesis import strategies as st
from river import evaluate, linear_model, metrics, preprocessing

from beam_robust import LearnFromLabels
from beam_robust.labels.joining import Join
from beam_robust.labels.ledger import Event, Ledger
from river_ext import (
    FilteredRegressor,
    PooledRegressor,
    RobustLinearRegression,
    RobustLogisticRegression,
)
from tests.beam_robust import runners
from tests.beam_robust.fleet.streams import START, shuffled
from tests.beam_robust.labels_golden import LEARN


def request(identity, at, key="u", **fields):
    return at + START, "request", (key, {"id": identity, "a": 1.0} | fields)


def label(identity, at, value=1.0):
    return at + START, "label", (identity, value)


def _stamped(events):
    return [TimestampedValue((kind, element), at) for at, kind, element in events]


def bounded(events):
    return beam.Create([0]) | beam.FlatMap(lambda _: _stamped(shuffled(events)))


def stream(events, bundle=20):
    """Events come up to 30 s late, and the watermark is never wrong."""
    rng, source, watermark = random.Random(0), Scripted(), 0
    events = sorted(events, key=lambda event: event[0] + rng.uniform(0, 30))
    for start in range(0, len(events), bundle):
        if (earliest := min(event[0] for event in events[start:])) > watermark:
            source.advance_watermark_to(watermark := earliest)
        source.add_elements(_stamped(events[start : start + bundle]))
    return source.advance_watermark_to_infinity()


# `make test-prism` runs these.
ON_PRISM = pytest.mark.xfail(
    not runners.PRISM, reason="the timers of Python's streaming runner hold no watermark", run=False
)


def learn(source, model=None, **options):
    def build(pipeline):
        events = pipeline | "Source" >> source
        inputs = [
            events | kind >> beam.FlatMapTuple(lambda k, x, kind=kind: [x] * (k == kind))
            for kind in ("request", "label")
        ]
        settings = {"target": "y", "features": ["a"], "wait": 100, "max_delay": 10} | options
        transform = LearnFromLabels(model or RobustLinearRegression(), **settings)
        return (tuple(inputs) | transform)._asdict()

    return runners.run(build, streaming=isinstance(source, Scripted))


def history(count, users=1, classify=False):
    """Whole seconds, so that many labels tie with each other and with requests."""
    rng, rows = random.Random(1), []
    for index in range(count):
        a, user = rng.gauss(0, 1), rng.randrange(users)
        y = 1e4 if index == 70 else 3 * a + user + rng.gauss(0, 0.5)
        rows.append((index, user, a, y > 0 if classify else y, rng.choice([0, 1, 5, 12, 30])))
    return rows


def events_of(rows):
    return [
        event
        for index, user, a, y, delay in rows
        for event in (request(index, index, user, a=a), label(index, index + delay, y))
    ]


def rivers_predictions(rows, model, metric, pooled=False):
    dataset = [({"a": a} | ({"key": user} if pooled else {}), y) for _, user, a, y, _ in rows]
    by_value = {a: (index, delay) for index, _, a, _, delay in rows}
    steps = evaluate.iter_progressive_val_score(
        dataset,
        model,
        metric,
        moment=lambda x: by_value[x["a"]][0],
        delay=lambda x, _: by_value[x["a"]][1],
        yield_predictions=True,
    )
    # River gives each prediction when its label is revealed.
    revealed = sorted(rows, key=lambda row: row[0] + row[4])
    found = (step["Prediction"] for step in steps)
    return {
        row[0]: each[True] if isinstance(each, dict) else each
        for row, each in zip(revealed, found, strict=True)
    }


def scaled_sgd():
    return FilteredRegressor(preprocessing.StandardScaler() | linear_model.LinearRegression())


@pytest.mark.parametrize(
    ("source", "model", "metric"),
    [
        (bounded, RobustLinearRegression, metrics.MAE),
        pytest.param(stream, RobustLinearRegression, metrics.MAE, marks=ON_PRISM),
        (bounded, RobustLogisticRegression, metrics.LogLoss),
        (bounded, scaled_sgd, metrics.MAE),
    ],
)
def test_predictions_and_errors_are_rivers(source, model, metric):
    rows = history(100, classify=metric is metrics.LogLoss)
    expected = rivers_predictions(rows, model(), metric())
    fleet = learn(source(events_of(rows)), model())
    assert {each.carried["id"]: each.prediction for each in fleet.predictions} == expected
    assert len(fleet.predictions) == len(fleet.outcomes) == len(rows)
    for outcome in fleet.outcomes:
        index, _, _, y, delay = rows[outcome.id]
        assert (outcome.prediction, outcome.error) == (expected[index], y - expected[index])
        assert (outcome.requested_at, outcome.settled_at) == (START + index, START + index + delay)
    assert fleet.unmatched == fleet.late == fleet.invalid == []


@pytest.mark.parametrize("source", [bounded, pytest.param(stream, marks=ON_PRISM)])
def test_pooled_predictions_are_rivers(source):
    rows = history(100, users=5)
    fleet = learn(source(events_of(rows)), pool=True)
    expected = rivers_predictions(rows, PooledRegressor(), metrics.MAE(), pooled=True)
    assert {each.id: each.prediction for each in fleet.outcomes} == expected
    assert {"id": 70, "a": rows[70][2], "y": 1e4} in [each.row for each in fleet.outliers]


def test_seasons_follow_the_requests_time_and_not_the_labels():
    events = []
    for hour in range(24 * 12):
        value = 10 * math.sin(hour * math.tau / 24) + hour % 5 / 10
        events += [request(hour, hour * 3600), label(hour, (hour + 12) * 3600, value)]
    fleet = learn(bounded(events), RobustLinearRegression(seasons="auto"), wait=86400)
    assert max(abs(each.error) for each in fleet.outcomes if each.id > 24 * 11) < 2


ODD_CASES = [
    *(request("plain", 0, page="home"), label("plain", 10)),
    *(label("early", 5), request("early", 20)),
    *(request("twice", 1), label("twice", 12, 2.0), label("twice", 11)),
    *(request("slow", 2), label("slow", 103)),
    *(request("just", 3), label("just", 103)),
    *(request("again", 4), request("again", 6), label("again", 8)),
    *(request("forgotten", 7), label("forgotten", 500)),
    *(request("text", 9), label("text", 13, "many")),
    label("stray", 9),
]


@pytest.mark.parametrize("default", [None, 0.0])
@pytest.mark.parametrize(
    "source", [bounded, pytest.param(lambda events: stream(events, bundle=3), marks=ON_PRISM)]
)
def test_each_request_and_label_has_its_stated_outcome(source, default):
    fleet = learn(source(ODD_CASES), default=default, carry=["page"])
    unlabelled = ("unlabelled", None, False) if default is None else ("warming", 0.0, True)
    assert Counter(
        (each.id, float(each.settled_at) - START, each.status, each.target, each.defaulted)
        for each in fleet.outcomes
    ) == Counter(
        [
            ("plain", 10, "warming", 1.0, False),
            ("early", 20, "warming", 1.0, False),
            ("twice", 11, "warming", 1.0, False),
            ("slow", 102, *unlabelled),
            ("just", 103, "warming", 1.0, False),
            ("again", 6, "repeated", None, False),
            ("again", 8, "warming", 1.0, False),
            ("forgotten", 107, *unlabelled),
            ("text", 13, "invalid", "many", False),
        ]
    )
    assert sorted((each.id, each.label, each.reason) for each in fleet.unmatched) == [
        ("forgotten", 1.0, "no request"),
        ("slow", 1.0, "too late"),
        ("stray", 1.0, "no request"),
        ("twice", 2.0, "repeated"),
    ]
    assert [each.row["y"] for each in fleet.invalid] == ["many"]
    assert {"page": "home"} in [each.carried for each in fleet.outcomes]
    assert {"id": "plain", "page": "home"} in [each.carried for each in fleet.predictions]


def test_unusable_input_is_set_aside_whole():
    tomorrow = time.time() + 200_000 - START
    events = [
        *(request(None, 0), request([1], 0), request(1, 0, key=[]), request(2, tomorrow)),
        *(label(None, 0), label(3, 0, None), label(4, 0, math.nan), label(5, tomorrow)),
        *((START, "label", "text"), (START, "request", ("u", 7))),
    ]
    fleet = learn(bounded(events))
    assert len(fleet.invalid) == len(events)
    assert fleet.predictions == fleet.outcomes == fleet.unmatched == []


def test_a_requests_own_target_is_not_learned():
    fleet = learn(bounded([request(1, 0, y=5.0)]))
    assert [each.status for each in fleet.predictions + fleet.outcomes] == ["unlabelled"] * 2


def test_a_wait_that_is_cut_short_gets_no_default():
    fleet = learn(bounded([request(1, time.time() - START)]), default=0.0, wait=3600)
    assert [each.status for each in fleet.outcomes] == ["unlabelled"]


def test_a_label_behind_the_watermark_is_told_as_late():
    source = (
        Scripted()
        .add_elements(_stamped([request(1, 0), request(2, 30)]))
        .advance_watermark_to(START + 60)
        .add_elements(_stamped([label(1, 10)]))
        .advance_watermark_to_infinity()
    )
    fleet = learn(source)
    assert {each.id: each.status for each in fleet.outcomes} == {1: "late", 2: "unlabelled"}
    assert [each.row for each in fleet.late] == [{"id": 1, "a": 1.0, "y": 1.0}]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": RobustLinearRegression(lags=1)}, "no lags"),
        ({"wait": -1}, "wait must be"),
        ({"time": "at"}, "no option 'time'"),
        ({"carry": ["y"]}, "cannot be the id"),
    ],
)
def test_wrong_options_are_named(options, message):
    settings = {"model": RobustLinearRegression(), "target": "y", "features": ["a"], "wait": 1}
    with pytest.raises((TypeError, ValueError), match=message):
        LearnFromLabels(**settings | options)


@given(st.lists(st.tuples(st.integers(0, 60), st.booleans()), max_size=8), st.integers(0, 90))
def test_a_ledger_settles_each_event_once_and_forgets_it(moments, pause):
    events = [Event(at, is_label, (index, None)) for index, (at, is_label) in enumerate(moments)]
    ledger, verdicts, join = Ledger(), [], Join(LEARN._terms)
    for event in sorted(events):
        verdicts += [*ledger.advance(event.time, wait=10), *ledger.take(event)]
        if event.time >= pause:
            ledger = join.unpack(None, join.pack(ledger))
    verdicts += ledger.advance(max((at for at, _ in moments), default=0) + 21, wait=10)
    settled = [event for each in verdicts for event in (each.request, each.label) if event]
    assert sorted(settled) == sorted(events)
    assert ledger == Ledger()
