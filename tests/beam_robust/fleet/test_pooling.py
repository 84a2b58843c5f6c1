"""`LearnPerKey(pool=...)` against a plain loop over the pooled river estimators."""

import random
from collections import defaultdict

import apache_beam as beam
import pyarrow as pa
import pytest

from beam_robust import LearnPerKey
from river_ext import (
    PooledClassifier,
    PooledRegressor,
    RobustLinearRegression,
    RobustLogisticRegression,
)
from tests.beam_robust.fleet.streams import (
    FEATURES,
    START,
    batch_of,
    bounded,
    by_key,
    learn,
    out_of_order,
    shuffled,
    stream,
)


def visits(count=400, users=30, classify=False):
    """A row a second. Users differ in offset, and their device sets the slope."""
    rng, events = random.Random(0), []
    for index in range(count):
        user = rng.randrange(users)
        a, b = rng.gauss(0, 1), rng.gauss(5, 2)
        y = (3 if user % 2 else -3) * a + b - 5 + user % 5 + rng.gauss(0, 0.3)
        y = y > 2 if classify else 1e4 if index == 300 else y
        row = {"a": a, "b": b, "y": y, "device": ("phone", "desk")[user % 2]}
        events.append((f"user {user}", START + index, row))
    return events


def pooled_loop(events, kind=PooledRegressor, group=None):
    model, verdicts = kind(group=group), defaultdict(list)
    for key, time, row in events:
        x = {"key": key} | {name: row[name] for name in [*FEATURES, *filter(None, [group])]}
        verdict = model.observe_one(x, row["y"], time)
        verdicts[key].append((time, verdict.prediction, verdict.status))
    return dict(verdicts)


@pytest.mark.parametrize("group", [None, "device"])
def test_bounded_rows_in_any_order_give_the_loops_results(group):
    events = visits()
    fleet = learn(bounded(shuffled(events)), pool=group or True)
    assert by_key(fleet.predictions) == pooled_loop(events, group=group)
    assert 1e4 in [outlier.row["y"] for outlier in fleet.outliers]


@pytest.mark.parametrize("bundle", [7, 60])
def test_a_stream_gives_the_loops_results_whatever_its_bundles(bundle):
    events = visits(150, users=6)
    fleet = learn(stream(*out_of_order(events, bundle=bundle)), pool="device")
    assert by_key(fleet.predictions) == pooled_loop(events, group="device")
    assert fleet.late == fleet.invalid == []


def test_a_classifier_is_pooled():
    events = visits(classify=True)
    fleet = learn(bounded(shuffled(events)), RobustLogisticRegression(), pool=True)
    assert by_key(fleet.predictions) == pooled_loop(events, PooledClassifier)


def test_record_batches_give_the_loops_results():
    events = visits()
    mixed = shuffled(events)
    source = beam.Create([batch_of(mixed[:150]), batch_of(mixed[150:])])
    fleet = learn(source, key="k", time="t", pool="device")
    found = defaultdict(list)
    for row in pa.Table.from_batches(fleet.predictions).sort_by("event_time").to_pylist():
        found[row["key"]].append((row["event_time"].timestamp(), row["prediction"], row["status"]))
    assert found == pooled_loop(events, group="device")


@pytest.mark.parametrize("source", [bounded, stream])
def test_a_second_run_goes_on_with_the_shared_models(source):
    events = visits(200, users=6)
    first = learn(bounded(events[:160]), pool="device")
    assert {"(shared) phone", "(shared) desk"} <= dict(first.models).keys()
    second = learn(source(events[160:]), pool="device", snapshots=first.models)
    both = first.predictions + second.predictions
    assert by_key(both) == pooled_loop(events, group="device")


@pytest.mark.parametrize("pooled_first", [True, False])
def test_pooled_and_separate_snapshots_do_not_mix(pooled_first):
    first = learn(bounded(visits(50)), pool=pooled_first)
    with pytest.raises(Exception, match="pool"):
        learn(bounded(visits(50)), pool=not pooled_first, snapshots=first.models)


def test_a_bad_row_comes_out_once_and_teaches_nothing():
    events = visits(100)
    bad = ("user 1", START + 50.5, {"a": [1], "b": 1.0, "y": 2.0})
    fleet = learn(bounded([*events, bad]), pool=True)
    assert [each.row for each in fleet.invalid] == [bad[2]]
    assert by_key(fleet.predictions) == pooled_loop(events)


def test_a_late_row_comes_out_once():
    events = visits(60, users=2)
    late = ("user 1", START + 5.5, events[5][2])
    fleet = learn(stream(events, START + 200, [late]), pool=True)
    assert [each.row for each in fleet.late] == [late[2]]
    assert by_key(fleet.predictions) == pooled_loop(events)


def test_lags_are_refused():
    with pytest.raises(ValueError, match="no lags"):
        LearnPerKey(RobustLinearRegression(lags=2), target="y", features=[], pool=True)
