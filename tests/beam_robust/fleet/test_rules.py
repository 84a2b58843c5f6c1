"""A fleet's rules give what they give in each key's own loop."""

import math
import time

import apache_beam as beam
import pytest
from apache_beam.transforms.window import TimestampedValue
from hypothesis import given, settings
from hypothesis import strategies as st

from beam_robust import LearnFromLabels, LearnPerKey
from beam_robust.keyed.residents import Residents
from river_ext import (
    Monitor,
    RobustChannels,
    RobustLinearRegression,
    RobustMulticlassClassifier,
    Rule,
)
from tests.beam_robust import runners
from tests.beam_robust.fleet.streams import (
    FEATURES,
    START,
    batch_of,
    bounded,
    by_key,
    counters,
    learn,
    out_of_order,
    readings,
    shuffled,
    stream,
)
from tests.beam_robust.fleet.test_incidents import END, events, plain, run
from tests.beam_robust.fleet.worker import FleetWorker, OneShard

RULES = [
    Rule(high=1000),
    Rule(key="x", column="a", high=100),
    Rule(key="y", start=START + 90, end=START + 110),
    Rule(key="x", start=START + 125, end=START + 162),
    Rule(key="y", least_length=20, sensitivity=2),
]
CHANGES = {
    START + 50.5: Rule(key="y", low=-8),
    START + 80: [Rule(key="x", least_size=1e6), Rule(high=2000)],
    START + 120: Rule(key="x*", start=START + 128, end=START + 150),
    START + 140: Rule(key="x*", start=START + 128, end=START + 170),
    START + 180: Rule(key="x", column="a", high=100),
}


def loop(events, clock, rules=RULES, changes=None):
    """The verdicts, what is told, and what is still open. A change comes before its rows."""
    monitors = {key: Monitor(RobustLinearRegression(), key=key, rules=rules) for key in "xy"}
    verdicts, told = {"x": [], "y": []}, []
    changed = [(None, moment, change) for moment, change in (changes or {}).items()]
    for key, moment, item in sorted(changed + events, key=lambda event: event[1]):
        if key is not None:
            x = {name: item[name] for name in FEATURES}
            verdict, news = monitors[key].observe_one(x, item["y"], t=moment)
            verdicts[key].append((moment, verdict.prediction, verdict.status))
            told += news
            continue
        if not isinstance(item, list):  # A later end of a period takes the place of the first.
            same = [it for it in rules if it.start and (it.key, it.start) == (item.key, item.start)]
            item = [*(each for each in rules if each not in same), item]
        rules = item
        for monitor in monitors.values():
            told += monitor.advance(moment)
            monitor.rules = rules
    told += [each for monitor in monitors.values() for each in monitor.advance(clock)]
    return verdicts, told, [it for monitor in monitors.values() for it in monitor.open_incidents]


def latest(incidents):
    """The last record of each."""
    return {each.id: each for each in plain(incidents)}


def test_bounded_rows_give_the_loops_results():
    out = run(bounded(shuffled(events())), rules=RULES)
    verdicts, told, still_open = loop(events(), END)
    assert by_key(out.predictions) == verdicts
    assert set(plain(out.incidents)) >= set(plain(told + still_open))
    assert latest(out.incidents) == latest(told + still_open)
    limits = {(each.key, each.feature, each.start) for each in told if each.kind == "limit"}
    assert limits == {("x", None, START + 100), ("x", "a", START + 195)}
    assert [(each.key, each.target) for each in out.outliers if each.target == 1e4] == [("x", 1e4)]
    assert counters(out)["planned"] == 27


def test_a_stream_of_arrow_batches_or_rows_gives_the_same():
    verdicts, told, _ = loop(events(), time.time())
    out = learn(stream(*out_of_order(events(), bundle=150)), rules=RULES)
    assert (by_key(out.predictions), plain(out.incidents)) == (verdicts, plain(told))
    out = learn(beam.Create([batch_of(events())]), key="k", time="t", rules=RULES)
    ids = {name for batch in out.incidents for name in batch["id"].to_pylist()}
    assert ids >= {each.id for each in told if each.kind == "limit"}


@settings(max_examples=12)
@given(
    cuts=st.sets(st.integers(1, 199), max_size=6),
    max_delay=st.sampled_from([1, 7, 100]),
    shards=st.integers(1, 3),
)
def test_rules_change_on_a_running_job_whatever_its_bundles_and_shards(cuts, max_delay, shards):
    job, sent = FleetWorker(rules=RULES, max_delay=max_delay, shards=shards), START
    for cut in (START + each for each in [*sorted(cuts), 200]):
        job.send(shuffled([event for event in events() if sent <= event[1] < cut]))
        job.change({moment: each for moment, each in CHANGES.items() if sent <= moment < cut})
        job.advance(sent := cut)
        job.process = Residents()  # The next step is in a process that has only the state.
    job.advance(math.inf)
    verdicts, told, _ = loop(events(), time.time(), changes=CHANGES)
    assert (by_key(job.out["predictions"]), plain(job.out["incidents"])) == (verdicts, plain(told))


def test_changes_may_be_bounded_and_a_bad_one_is_a_dead_letter():
    changes = [TimestampedValue(each, moment) for moment, each in CHANGES.items()]
    changes += [TimestampedValue(bad, START) for bad in (7, {"column": "c", "high": 1})]

    def build(pipeline):
        rows = pipeline | "Rows" >> bounded(events())
        changed = pipeline | beam.Create([0]) | beam.FlatMap(lambda _: changes)
        options = {"target": "y", "features": FEATURES, "rules": RULES, "rule_changes": changed}
        return (rows | LearnPerKey(RobustLinearRegression(), **options))._asdict()

    out, (verdicts, told, still_open) = runners.run(build), loop(events(), END, changes=CHANGES)
    assert by_key(out.predictions) == verdicts
    found = out.incidents + out.open_alerts
    assert latest(found) == latest(told + still_open)
    assert sorted(str(each.row) for each in out.invalid) == ["7", "{'column': 'c', 'high': 1}"]


def test_a_job_that_is_updated_goes_by_its_new_rules():
    job, rows = OneShard(rules=[Rule(high=1e6)]), readings(["x"])
    job.change({START: [Rule(high=1e5)]})
    job.send(rows[:50])
    job.advance(START + 50)
    job.update(rules=[Rule(high=1000)], shards=1)
    job.send(rows[50:])
    job.advance(START + 120)
    assert {each.expected for each in job.out["incidents"] if each.kind == "limit"} == {1000}


@pytest.mark.parametrize("cut", [100, 140, 196])
def test_a_resumed_run_equals_one_long_run(cut):
    first = run(bounded([each for each in events() if each[1] <= START + cut]), rules=RULES)
    rest = [each for each in events() if each[1] > START + cut]
    second = run(bounded(rest), rules=RULES, snapshots=first.models)
    verdicts, told, still_open = loop(events(), END)
    assert by_key(first.predictions + second.predictions) == verdicts
    found = first.incidents + second.incidents
    assert latest(found) == latest(told + still_open)


def test_a_late_row_past_a_limit_is_told_once_unless_it_was_planned():
    rules = [Rule(high=1000, least_length=60), Rule(start=START + 9000, end=START + 9100)]
    job, rows = OneShard(rules=rules), readings(["x"], count=90, step=600)
    job.send(rows)
    job.advance(START + 54_000)
    for second in (20_001, 20_002, 9001):
        job.send([("x", START + second, rows[0][2] | {"y": 5000.0})])
        job.advance(START + 54_002)
    raised = [each for each in job.out["incidents"] if each.open and each.actual == 5000]
    assert [(each.kind, each.start) for each in raised] == [("limit", START + 20_001)]
    assert len(job.out["late"]) == 3


def test_planned_rows_of_channels_are_not_learned():
    rows, rules = readings(["x"], count=150), [RULES[0].to_dict() | {"column": "y"}, RULES[2]]
    rules += [Rule(start=START + 95, end=START + 105)]
    out = learn(bounded(rows), RobustChannels(), target=None, features=[*"aby"], rules=rules)
    monitor = Monitor(RobustChannels(), rules=rules)
    verdicts = [monitor.observe_one(row, t=moment)[0] for _, moment, row in rows]
    found = sorted(out.predictions, key=lambda each: each.event_time)
    assert [(it.status, it.score) for it in found] == [(it.status, it.score) for it in verdicts]
    assert (found[100].status, out.outliers, out.incidents) == ("planned", [], [])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rules": [Rule(column="c", high=1)]}, r"must be one of \['a', 'b', 'y'\]"),
        ({"rules": [Rule(high=1)], "model": RobustMulticlassClassifier()}, r"of \['a', 'b'\]"),
        ({"rules": [Rule(high=1)], "monitor": False}, "needs monitor=True"),
        ({"rules": Rule(high=1)}, "must be a list"),
        ({"rule_changes": [Rule(high=1)]}, "for a list, use rules"),
    ],
)
def test_a_mistake_is_named_before_the_job_runs(options, message):
    sound = {"model": RobustLinearRegression(), "target": "y", "features": FEATURES}
    with pytest.raises((TypeError, ValueError), match=message):
        LearnPerKey(**sound | options)


def test_delayed_labels_take_no_limit_on_a_feature():
    options = {"target": "y", "features": FEATURES, "wait": 10, "rules": RULES}
    with pytest.raises(ValueError, match="must be on the target"):
        LearnFromLabels(RobustLinearRegression(), **options)
