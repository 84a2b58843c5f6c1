"""`LearnPerKey` with no target."""

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pytest

from beam_robust import LearnPerKey
from river_ext import Monitor, RobustChannels, RobustLinearRegression
from tests.beam_robust.fleet import streams
from tests.beam_robust.fleet.streams import START, bounded, shuffled, stream
from tests.river_ext.channels.machines import messy

TABLES = {"x": messy(600), "y": messy(600, seed=1)}
CHANNELS = list(TABLES["x"])
EVENTS = sorted(
    (
        (key, START + time, {name: value for name, value in row.items() if value == value})
        for key, table in TABLES.items()
        for time, row in enumerate(table.to_dict("records"))
    ),
    key=lambda event: event[1],
)


def learn(source, **options):
    return streams.learn(source, RobustChannels(), target=None, features=CHANNELS, **options)


def loop(until=None):
    """The verdicts by key and time, and the last record of each incident."""
    verdicts, told = [], []
    for key, table in TABLES.items():
        monitor = Monitor(RobustChannels(), key=key, learn_until=until)
        for time, row in enumerate(table.to_dict("records"), START):
            verdict, news = monitor.observe_one(row, t=time)
            verdicts.append((verdict.status, verdict.score, verdict.feature))
            told += news
        told += monitor.open_incidents
    return verdicts, {each.id: (each.rows, each.feature, each.channels) for each in told}


def as_loop(*outs):
    rows = sorted((p for out in outs for p in out.predictions), key=lambda p: p[:2])
    told = [each for out in outs for each in (*out.incidents, *out.open_alerts)]
    told.sort(key=lambda each: (not each.open, each.rows))
    last = {each.id: (each.rows, each.feature, each.channels) for each in told}
    return [(p.status, p.score, p.feature) for p in rows], last


@pytest.mark.parametrize("until", [None, START + 250.5])
@pytest.mark.parametrize("way", ["batch", "stream", "resumed"])
def test_it_equals_the_plain_loop(way, until):
    if way == "resumed":  # In the middle of an incident.
        first = learn(bounded(EVENTS[:640]), learn_until=until)
        outs = first, learn(bounded(EVENTS[640:]), learn_until=until, snapshots=first.models)
    elif way == "stream":
        steps = streams.out_of_order(EVENTS, bundle=200)
        outs = [learn(stream(*steps), learn_until=until, max_delay=100)]
    else:
        outs = [learn(bounded(shuffled(EVENTS)), learn_until=until)]
    (verdicts, told), (wanted, incidents) = as_loop(*outs), loop(until)
    assert verdicts == wanted
    if way == "stream":  # What is open at a drain is not told again, and a silence follows.
        closed = {each.id for each in outs[0].incidents if not each.open} & incidents.keys()
        told, incidents = ({name: found[name] for name in closed} for found in (told, incidents))
    assert told == incidents and any(len(channels) > 1 for *_, channels in told.values())


def test_rows_and_batches_give_every_expected_value():
    wanted = RobustChannels().observe_many(TABLES["x"], with_expected=True)
    events = [event for event in EVENTS if event[0] == "x"]
    rows = sorted(learn(bounded(events), with_expected=True).predictions)
    batch = pa.RecordBatch.from_pandas(TABLES["x"].assign(t=START + np.arange(600)))
    out = learn(beam.Create([batch]), time="t", with_expected=True)
    for found in [p._asdict() for p in rows], pa.Table.from_batches(out.predictions).to_pylist():
        expected = [[row["expected"][name] for name in CHANNELS] for row in found]
        np.testing.assert_array_equal(expected, wanted.expected)
        np.testing.assert_array_equal([row["target"] for row in found], wanted.target)
    for told in pa.Table.from_batches(out.incidents).to_pylist():
        first = {name: told[name] for name in ("actual", "expected")} | {"channel": told["feature"]}
        assert told["channels"][0] == first


def test_a_late_row_is_judged_alone_and_changes_nothing():
    sound, gross = (("x", START + time + 0.5, dict(EVENTS[2 * time][2])) for time in (280, 281))
    gross[2]["c3"] = 500.0
    first = learn(bounded(EVENTS[:640]))
    with_late = learn(stream(EVENTS[:640], START + 500, [sound, gross]), max_delay=100)
    assert sorted((each.event_time, each.status) for each in with_late.late) == [
        (sound[1], "passed"),
        (gross[1], "filtered"),
    ]
    (alert,) = (each for each in with_late.incidents if each.start == gross[1] and each.open)
    assert alert.channels[0][:2] == ("c3", 500.0)
    assert dict(streams.bare(with_late.models)) == dict(streams.bare(first.models))


def test_a_bad_cell_sets_its_row_aside():
    out = learn(bounded([*EVENTS[:4], ("x", START + 9, {"c1": "high"})]))
    assert [each.reason for each in out.invalid] == ["channel 'c1' must be a number, not 'high'"]


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (RobustChannels(), {"target": "y"}, "takes no target"),
        (RobustLinearRegression(), {}, "needs a target"),
        (RobustChannels(), {"features": []}, "must name the channels"),
        (RobustChannels(), {"features": [f"c{n}" for n in range(1001)]}, "at most 1,000"),
        (RobustChannels(), {"with_interval": True}, "gives none"),
        (RobustLinearRegression(), {"target": "y", "with_expected": True}, "is for channels"),
    ],
)
def test_wrong_options_are_named(model, options, message):
    with pytest.raises(ValueError, match=message):
        LearnPerKey(model, **{"features": CHANNELS} | options)
