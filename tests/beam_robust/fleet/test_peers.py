"""`LearnPerKey(peers=...)` against a plain loop of `Peers` and monitors."""

import json
import math
from collections import defaultdict
from itertools import groupby

import apache_beam as beam
import pytest

from beam_robust import LearnPerKey
from river_ext import Monitor, Peers, RobustForecaster, RobustLinearRegression, Rule
from tests.beam_robust.fleet.streams import (
    START,
    batch_of,
    bounded,
    by_key,
    learn,
    out_of_order,
    shuffled,
    stream,
)
from tests.beam_robust.fleet.test_incidents import plain
from tests.beam_robust.fleet.worker import PeersWorker
from tests.river_ext.peers.stations import HOUR, scale_of, stations

PLAN = Rule(key="s1", start=START + 60, end=START + 70)


def events():
    """A row a second. One station has planned work, two have faults, and then all meet a front."""
    found = stations(8, 120, staggered=False) | {"late": stations(1, 120, staggered=True)["s0"]}
    found["s1"][1][60:70], found["s2"][1][80:90] = 0, found["s2"][1][80:90] + 9 * scale_of(2)
    found["s3"][1][90:95] = -9999
    rows = []
    for number, (key, (t, y)) in enumerate(found.items()):
        y[100:110] += 200 * scale_of(number % 8)
        for time, value in zip(t.tolist(), y.tolist(), strict=True):
            rows.append((key, START + round(time / HOUR * 4) / 4, {"y": value, "site": number % 2}))
    return sorted(rows, key=lambda event: event[1])


def loop(events, by=None):
    """Each key's verdicts, and the alerts."""
    groups, monitors, verdicts, alerts = defaultdict(Peers), {}, defaultdict(list), []
    for (time, group), rows in groupby(
        sorted(events, key=lambda each: (each[1], each[2].get(by, 0))),
        lambda each: (each[1], each[2].get(by, 0)),
    ):
        readings = {key: row["y"] for key, _, row in rows}
        at_work = {"s1": None} if "s1" in readings and PLAN.start <= time < PLAN.end else {}
        for key, x in groups[group].observe(readings | at_work, time).items():
            if key not in monitors:
                monitors[key] = Monitor(RobustLinearRegression(), key=key, rules=[PLAN])
            verdict, told = monitors[key].observe_one(x, readings[key], t=time)
            verdicts[key].append((time, verdict.prediction, verdict.status))
            alerts += told
    return dict(verdicts), raised(alerts)


def raised(incidents):
    return plain(each for each in incidents if each.open and each.alert_at and each.rows)


def run(source, **options):
    return learn(source, features=[], rules=[PLAN], **options)


@pytest.mark.parametrize("by", [None, "site"])
def test_bounded_rows_in_any_order_give_the_loops_results(by):
    out = run(bounded(shuffled(events())), peers=by or True)
    assert (by_key(out.predictions), raised(out.incidents)) == loop(events(), by)
    alerts = {(each.key, each.start) for each in raised(out.incidents)}
    assert {("s2", START + 80), ("s3", START + 90)} <= alerts
    names = {key for key, _ in out.models if key.startswith("(")}
    assert names == ({"(peers) 0", "(peers) 1"} if by else {"(peers)"})


@pytest.mark.parametrize(("bundle", "shards", "max_delay"), [(7, 1, 1), (50, 2, 30), (400, 5, 3)])
def test_bundles_and_shards_change_nothing(bundle, shards, max_delay):
    job = PeersWorker(features=[], rules=[PLAN], peers="site", shards=shards, max_delay=max_delay)
    for step in [*out_of_order(events(), bundle=bundle), math.inf]:
        job.send(step) if isinstance(step, list) else job.advance(step)
    assert (by_key(job.out["predictions"]), raised(job.out["incidents"])) == loop(events(), "site")


def test_a_runner_takes_a_stream_through_both_steps():
    out = run(stream(*out_of_order(events(), bundle=400)), peers="site", max_delay=30)
    assert by_key(out.predictions) == loop(events(), "site")[0]
    assert out.late == out.invalid == []


def test_arrow_batches_give_the_same():
    out = run(beam.Create([batch_of(shuffled(events()))]), peers="site", key="k", time="t")
    found = [row for batch in out.predictions for row in batch.to_pylist()]
    assert {(it["key"], it["event_time"].timestamp(), it["prediction"]) for it in found} == {
        (key, time, prediction)
        for key, verdicts in loop(events(), "site")[0].items()
        for time, prediction, _ in verdicts
    }


def test_a_resumed_run_equals_one_long_run():
    first = run(bounded([each for each in events() if each[1] < START + 85]), peers="site")
    saved = [(key, json.loads(json.dumps(snapshot))) for key, snapshot in first.models]
    second = run(bounded(events()), peers="site", snapshots=saved)
    found = first.predictions + second.predictions, first.incidents + second.incidents
    assert (by_key(found[0]), raised(found[1])) == loop(events(), "site")
    assert len(second.late) == len(first.predictions)
    with pytest.raises(Exception, match="set peers= as it was"):
        run(bounded(events()), snapshots=saved)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": RobustForecaster()}, "needs a regressor"),
        ({"pool": True}, "cannot be used together"),
        ({"order": "arrival"}, "needs order='event_time'"),
        ({"peers": 3}, "peers, if not True,"),
    ],
)
def test_a_mistake_is_named_before_the_job_runs(options, message):
    sound = {"model": RobustLinearRegression(), "target": "y", "features": [], "peers": True}
    with pytest.raises((TypeError, ValueError), match=message):
        LearnPerKey(**sound | options)
