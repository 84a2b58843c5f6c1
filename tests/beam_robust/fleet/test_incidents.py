"""The transform's incidents are those of a monitor's loop."""

import json
import math
import time

import apache_beam as beam
import pytest
from apache_beam.utils.timestamp import Timestamp
from hypothesis import given
from hypothesis import strategies as st
from river import linear_model

from river_ext import FilteredRegressor, Incident, Monitor, RobustLinearRegression
from tests.beam_robust.fleet.streams import (
    FEATURES,
    START,
    batch_of,
    bounded,
    learn,
    out_of_order,
    readings,
    shuffled,
    stream,
)
from tests.beam_robust.fleet.worker import OneShard

END = START + 199


def events(start=START):
    """Both keys spike at row 100. Then x has a gap and ends in a fault, and y stops early."""
    kept = []
    for key, moment, row in readings(count=200, start=start):
        second = moment - start
        if not (130 <= second < 160 if key == "x" else second >= 150):
            kept.append((key, moment, row | {"a": 999.0} if second >= 195 else row))
    return kept


def loop(events, clock, model=None, **options):
    """What the monitors tell, and what is still open once their clocks are moved on."""
    model, monitors, told = model or RobustLinearRegression(), {}, []
    for key, moment, row in sorted(events, key=lambda event: event[1]):
        if key not in monitors:
            monitors[key] = Monitor(model.clone(), key=key, **options)
        told += monitors[key].observe_one({n: row[n] for n in FEATURES}, row["y"], t=moment)[1]
    told += [each for monitor in monitors.values() for each in monitor.advance(clock)]
    return told, [each for monitor in monitors.values() for each in monitor.open_incidents]


def plain(incidents):
    seconds = (each.with_times(lambda moment: round(float(moment), 6)) for each in incidents)
    return sorted(seconds, key=lambda each: (each.id, not each.open, each.end))


def at_the_end(*arguments, **options):
    told, still_open = loop(*arguments, updates=True, **options)
    return plain(told + still_open)


def run(source, model=None, **options):
    """`incidents` has those of `open_alerts` too."""
    out = learn(source, model, **options)
    out.incidents += out.open_alerts
    return out


def test_the_manuals_rule_pages_once_for_each_alert_over_two_runs():
    first = learn(bounded([event for event in events() if event[1] <= END - 2]))
    second = learn(
        bounded([each for each in events() if each[1] > END - 2]), snapshots=first.models
    )
    assert {each.key for each in first.open_alerts} == {"x", "y"}
    pages = [each.id for each in first.incidents + second.incidents if each.open and each.alert_at]
    assert sorted(pages) == sorted(each.id for each in loop(events(), END)[0] if each.open)


def test_on_bounded_input_the_clock_stops_at_the_last_row():
    found = plain(run(bounded(shuffled(events()))).incidents)
    assert found == at_the_end(events(), END)
    latest = {each.id: each for each in found}.values()
    assert {(each.key, each.kind, each.feature, each.end) for each in latest if each.open} == {
        ("x", "stuck value", "a", END),
        ("y", "silence", None, END),
    }


@pytest.mark.parametrize(
    "options", [{"order": "arrival"}, {"sensitivity": 0.3}, {"learn_until": START + 90}], ids=str
)
def test_options_on_bounded_input(options):
    own = {name: value for name, value in options.items() if name != "order"}
    found = run(bounded(events()), **options).incidents
    assert plain(found) == at_the_end(events(), END, **own)


def test_as_of_moves_the_clock_further():
    found = run(bounded(events()), as_of=Timestamp(END + 100)).incidents
    assert plain(found) == at_the_end(events(), END + 100)
    with pytest.raises(ValueError, match="as_of is for bounded input"):
        run(stream(events()), as_of=END)


def test_on_a_stream_the_watermark_is_the_clock():
    found = run(stream(*out_of_order(events(), bundle=100))).incidents
    assert plain(found) == plain(loop(events(), time.time(), updates=True)[0])


def test_arrow_batches_give_the_same():
    found = run(beam.Create([batch_of(shuffled(events()))]), key="k", time="t").incidents
    records = [Incident(**row) for batch in found for row in batch.to_pylist()]
    dated = [each.with_times(lambda moment: moment.timestamp()) for each in records]
    assert plain(dated) == at_the_end(events(), END)


@pytest.mark.parametrize(
    "model", [RobustLinearRegression(), FilteredRegressor(linear_model.PARegressor())], ids=str
)
def test_a_later_run_goes_on_with_the_open_incidents(model):
    first = run(bounded([event for event in events() if event[1] <= START + 102]), model)
    rest = [event for event in events() if event[1] > START + 102]
    second = run(bounded(rest), model, snapshots=first.models)
    assert [each.kind for each in plain(first.incidents)] == ["spike"] * 4
    found = set(plain(first.incidents + second.incidents))
    assert found == set(at_the_end(events(), END, model))


def test_monitoring_can_be_turned_off():
    found = run(bounded(events()), monitor=False)
    assert (found.incidents, ["monitor" in each for _, each in found.models]) == ([], [False] * 2)


def only_x(start=START):
    return [event for event in events(start) if event[0] == "x"]


@given(cuts=st.sets(st.integers(1, 199), max_size=12), max_delay=st.sampled_from([1, 7, 100]))
def test_bundles_and_timers_change_nothing(cuts, max_delay):
    key, sent = OneShard(max_delay=max_delay), START
    for cut in [*sorted(cuts), 200]:
        if bundle := [event for event in only_x() if sent <= event[1] < START + cut]:
            key.send(shuffled(bundle))
        key.advance(sent := START + cut)
    key.advance(math.inf)
    assert plain(key.out["incidents"]) == plain(loop(only_x(), time.time())[0])
    assert key.timer.due is None


def test_an_alert_waits_neither_for_its_end_nor_for_a_row():
    key = OneShard()
    key.send(only_x()[:130])
    for watermark, count in [(100, 0), (101, 1), (139, 2), (140, 3)]:
        key.advance(START + watermark)
        assert len(key.out["incidents"]) == count
    spike, _, silence = key.out["incidents"]
    assert (spike.alert_at, silence.alert_at, silence.open) == (START + 100, START + 139, True)


def test_draining_a_live_job_is_no_silence():
    key = OneShard()
    key.send(readings(["x"], count=40, start=int(time.time()) - 39 * 60, step=60))
    key.advance(math.inf)
    assert (len(key.out["predictions"]), key.out["incidents"], key.timer.due) == (40, [], None)


def test_a_key_that_expires_closes_its_incidents_and_starts_with_new_ids():
    key = OneShard(expire_after=500)
    for start in (START, START + 1000):
        key.send(only_x(start))
    key.advance(math.inf)
    closed = [each.id for each in key.out["incidents"] if not each.open]
    assert sorted(closed) == sorted({each.id for each in key.out["incidents"]})
    assert (key.out["incidents"][-1].kind, key.out["incidents"][-1].end) == ("silence", END + 1500)
    assert key.stored_bytes() == 0
    assert Monitor.from_dict(json.loads(json.dumps(key.out["models"][-1][1]))).open_incidents == []


def test_monitoring_adds_at_most_4_kb_to_a_key():
    keys = OneShard(max_delay=1000), OneShard(max_delay=1000, monitor=False)
    for key in keys:
        key.send(readings(["x"], count=20_000))
        key.advance(START + 20_000)
    assert 0 < keys[0].stored_bytes("checkpoint") - keys[1].stored_bytes("checkpoint") <= 4000
