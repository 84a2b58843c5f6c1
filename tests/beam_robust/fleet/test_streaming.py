"""What only a stream has, on a runner: watermarks, late rows, bundles and retries."""

import math

import pytest
from river import linear_model

from beam_robust.keyed.stream import Driver
from river_ext import FilteredRegressor, RobustLinearRegression
from tests.beam_robust import runners
from tests.beam_robust.fleet.streams import (
    START,
    bare,
    bounded,
    by_key,
    learn,
    out_of_order,
    plain_loop,
    readings,
    shuffled,
    stream,
    with_stamps,
)
from tests.beam_robust.fleet.worker import OneShard


@pytest.mark.parametrize("bundle", [1, 7, 1000])
def test_bundles_change_nothing(bundle):
    events = readings(count=40)
    expected, models = plain_loop(events)
    out = learn(stream(*out_of_order(events, bundle=bundle)))
    assert by_key(out.predictions) == expected
    assert dict(bare(out.models)) == {key: model.to_dict() for key, model in models.items()}


def test_a_late_row_is_predicted_and_not_learned():
    events = readings(["x"], count=60)
    row = {"a": 0.5, "b": 4.0, "y": 99.0}
    straggler, broken = ("x", START + 10.5, row), ("x", START + 11.5, {"a": [], "y": 1.0})

    out = learn(stream(events[:50], START + 50, [straggler, broken], START + 50.5, events[50:]))

    assert by_key(out.predictions) == plain_loop(events)[0]
    [late] = out.late
    assert (late.key, late.event_time, late.target, late.row) == ("x", START + 10.5, 99.0, row)
    assert late.prediction == plain_loop(events[:50])[1]["x"].predict_one({"a": 0.5, "b": 4.0})
    assert [record.row for record in out.invalid] == [broken[2]]


def test_a_row_behind_the_watermark_is_learned_if_its_key_has_not_passed_it():
    events = readings(["x"], count=20)
    out = learn(stream(events[:10], START + 500, events[10:]))
    assert by_key(out.predictions) == plain_loop(events)[0]


def test_allowed_lateness_waits_for_stragglers():
    events = readings(["x"], count=40)
    rest = events[:25] + events[26:]
    out = learn(stream(rest, START + 40, [events[25]]), allowed_lateness=20)
    assert by_key(out.predictions) == plain_loop(events)[0]


def test_in_arrival_order_no_row_waits_or_is_late():
    events = shuffled(readings(["x"], count=40))
    steps = [[event] for event in events]

    out = learn(
        stream(*steps[:20], START + 100, *steps[20:]),
        order="arrival",
        after=lambda fleet: {"stamped": with_stamps(fleet.predictions, "Stamps")},
    )

    # A runner may reorder the rows between two moves of the watermark.
    times = [float(record.event_time) for record in out.predictions]
    assert sorted(times[:20]) == sorted(time for _, time, _ in events[:20])
    model, rows = RobustLinearRegression(), {time: row for _, time, row in events}
    for time, record in zip(times, out.predictions, strict=True):
        row = rows.pop(time)
        x = {"a": row["a"], "b": row["b"]}
        assert record.prediction == model.observe_one(x, row["y"], t=time).prediction
    assert not rows
    assert all(stamp == record.event_time for record, stamp in out.stamped)
    assert bare(out.models)[-1] == ("x", model.to_dict())


def test_a_warm_start_applies_in_arrival_order():
    events = readings(["x"], count=50)
    snapshots = [("x", plain_loop(events[:40])[1]["x"].to_dict())]
    source = stream(events[40:45], START + 45, events[45:])
    out = learn(source, order="arrival", snapshots=snapshots)
    assert by_key(out.predictions)["x"] == plain_loop(events)[0]["x"][40:]


def test_snapshots_come_periodically():
    events = readings(["x"], count=50)
    out = learn(stream(shuffled(events), START + 20, START + 40), snapshot_every=20)
    assert bare(out.models) == [
        ("x", plain_loop(events[:n])[1]["x"].to_dict()) for n in (20, 40, 50)
    ]


@pytest.mark.parametrize(("time", "cause"), [(4_070_908_800, "future"), (0, "unset clock")])
def test_a_wild_timestamp_in_mid_stream_makes_no_row_late(time, cause):
    events = readings(["x"], count=40)
    wild = ("x", time, events[0][2])
    out = learn(stream(events[:20], START + 20, [wild], START + 20.5, events[20:]))
    assert by_key(out.predictions) == plain_loop(events)[0]
    assert [cause in record.reason for record in out.invalid] == [True]


@pytest.mark.skipif(bool(runners.PRISM), reason="Prism does not retry a bundle")
@pytest.mark.parametrize("order", ["event_time", "arrival"])
def test_a_retried_bundle_learns_no_row_twice(order, monkeypatch):
    events = readings(count=50)
    expected, models = plain_loop(events)
    steps = [events[:40], START + 20, events[40:80], START + 40, events[80:]]
    # By then memory has changed, and all of state has been written.
    leave, failures = Driver._leave, []

    def dies_at_times(driver, address, resident, step, log):
        outputs = leave(driver, address, resident, step, log)
        moment = address, resident and resident.shard.table["shown"].max(initial=0)
        if moment[1] and moment not in failures and moment[1] // 10**6 % 10 == 9:
            failures.append(moment)
            raise RuntimeError("the worker died")
        return outputs

    monkeypatch.setattr(Driver, "_leave", dies_at_times)
    out = learn(stream(*steps), order=order, shards=1)

    assert len(failures) >= 3
    assert by_key(out.predictions) == expected
    assert dict(bare(out.models)) == {key: model.to_dict() for key, model in models.items()}


def test_a_gross_late_row_is_an_outlier_and_one_alert():
    events = readings(["x"], count=90)
    row = {"a": 0.5, "b": 4.0}
    mild, *gross = [("x", START + 10.5 + i, row | {"y": y}) for i, y in enumerate([-2, 999, 999])]

    out = learn(stream(events, START + 90, [mild, *gross], START + 91))

    assert by_key(out.predictions) == plain_loop(events)[0]
    model = plain_loop(events)[1]["x"]
    assert sorted((each.event_time, each.score) for each in out.late) == [
        (time, model.score_one(row, late["y"], t=time)) for _, time, late in (mild, *gross)
    ]
    assert sorted(each.event_time for each in out.outliers) == [time for _, time, _ in gross]
    spikes = [each for each in out.incidents if each.kind == "spike"]
    assert [(each.start, each.actual, each.open) for each in spikes] == [
        (gross[0][1], 999, is_open) for is_open in (True, False)
    ]


def test_a_sound_late_row_is_no_outlier_to_a_model_with_lags():
    events = [("x", START + i, {"y": 100 * math.sin(i / 40) + i % 2 / 100}) for i in range(400)]
    key = OneShard(RobustLinearRegression(lags=2), features=[])
    key.send(events[:60] + events[61:])
    key.advance(START + 400)
    before = len(key.out["outliers"])
    key.send([events[60], ("x", START + 60.5, {"y": -9999.0})])
    key.advance(START + 401)
    assert [each.score > 10 for each in key.out["late"]] == [True, True]
    assert [each.target for each in key.out["outliers"][before:]] == [-9999]


@pytest.mark.parametrize("order", ["event_time", "arrival"])
@pytest.mark.parametrize("monitor", [True, False])
@pytest.mark.parametrize("source", [bounded, stream])
def test_a_warm_start_learns_no_row_twice(source, monitor, order):
    events, options = readings(["x"], count=130), {"order": order, "monitor": monitor}
    first = learn(bounded(events[:110]), **options)
    second = learn(source(events[90:]), snapshots=first.models, **options)
    assert by_key(first.predictions + second.predictions) == plain_loop(events)[0]
    assert sorted(each.event_time for each in second.late) == [each[1] for each in events[90:110]]
    assert second.outliers == []  # The first run has told of the spike.


def test_a_warm_start_from_a_pickled_model_learns_no_row_twice():
    events, model = readings(["x"], count=60), FilteredRegressor(linear_model.PARegressor())
    first = learn(bounded(events[:40]), model)
    second = learn(bounded(events[30:]), model, snapshots=first.models)
    assert by_key(first.predictions + second.predictions) == plain_loop(events, model)[0]


def test_a_forecast_does_not_make_its_reading_late_in_the_next_run():
    events = readings(["x"], count=50)
    asked = [(key, time, row | {"y": None}) for key, time, row in events[40:]]
    first = learn(bounded(events[:40] + asked))
    assert learn(bounded(events[40:]), snapshots=first.models).late == []


def test_a_warm_start_takes_the_options_that_can_change_and_names_the_others(caplog):
    events = readings(count=50)
    first = learn(bounded(events))
    changed = RobustLinearRegression(half_life=50, lags=2)
    second = learn(bounded([]), changed, snapshots=first.models)
    options = [snapshot["options"] for _, snapshot in second.models]
    assert [(each["half_life"], each["lags"]) for each in options] == [(50, 0)] * 2
    told = [each.getMessage() for each in caplog.records if each.name == "beam_robust"]
    assert ["keep their own lags" in each for each in told] == [True]
