"""The transforms with a past: its verdicts and incidents, odd windows, and stored state."""

import json
import math
import random
from unittest import mock

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pytest
from apache_beam.transforms import trigger
from apache_beam.transforms.window import FixedWindows, SlidingWindows
from apache_beam.utils.timestamp import Timestamp

from beam_robust import ClusterWithOutliers
from beam_robust.blocks.parcels import pack, unpack
from beam_robust.clustering import joining, summarised
from beam_robust.clustering.blocks import Block, pack_rows
from beam_robust.clustering.history import History
from beam_robust.clustering.in_memory import place_blocks
from beam_robust.clustering.monitoring import Watch, Watcher
from beam_robust.clustering.naming import Namer
from beam_robust.clustering.results import Result
from beam_robust.keyed import stream
from tests.beam_robust.clustering import golden
from tests.beam_robust.clustering.blobs import (
    BLOBS,
    FEATURES,
    as_dicts,
    cluster,
    outputs_of,
    readings,
    stamped,
)
from tests.beam_robust.clustering.golden import FAULTY, SETTINGS
from tests.beam_robust.clustering.test_streaming import cluster_stream, stream_of, window_worker
from tests.beam_robust.fleet.golden import restore
from tests.beam_robust.runners import PRISM, pipeline, run

MINUTES = FixedWindows(60)


def minutes(count, faulty=(), blobs=BLOBS, skipped=(), **options):
    return [
        row
        for at in range(count)
        if at not in skipped
        for row in readings(
            range(60 * at, 60 * at + 60), FAULTY if at in faulty else blobs, seed=at, **options
        )
    ]


def counts(found):
    return [window["n_outliers"] for window in found.centers]


def told(found, *fields):
    return [tuple(incident[name] for name in fields) for incident in found.incidents]


@pytest.mark.parametrize("summary_size", [None, 1000])
def test_a_fault_that_fills_windows_is_one_alert_in_any_order_and_in_batches(summary_size):
    rows = minutes(10, faulty=(6, 7))
    found = cluster(rows, MINUTES, summary_size=summary_size)
    assert [row["row"] for row in found.outliers] == rows[360:480]
    assert {row["feature"] for row in found.outliers} == {"y"}
    assert [bool(window["new_ids"]) for window in found.centers] == [i in (0, 6) for i in range(10)]
    assert found.centers[9]["ids"] == found.centers[0]["ids"]
    notice, closed = (each for each in found.incidents if each not in found.open_alerts)
    assert (notice["id"], notice["open"], notice["alert_at"]) == (closed["id"], True, 419)
    fields = "kind", "feature", "start", "end", "rows", "alert_at", "open"
    assert tuple(map(closed.get, fields)) == ("level shift", "y", 360, 479, 120, 419, False)
    assert closed["actual"] > 490 and closed["expected"] < 35

    random.Random(0).shuffle(rows)
    batched = cluster(rows, MINUTES, summary_size=summary_size, batch_size=77)
    assert (batched.outliers, batched.incidents) == (found.outliers, found.incidents)


@pytest.mark.parametrize("summary_size", [None, 1000])
def test_a_stream_gives_the_same_verdicts_and_incidents(summary_size):
    if summary_size and not PRISM:
        pytest.skip("the timers of Python's streaming runner hold no watermark")
    rows = minutes(10, faulty=(6, 9), glitches={200})
    events = rows[200:400], rows[:200], 250, rows[500:], 300, rows[400:500]
    with mock.patch.object(stream, "wall_clock", lambda: 599 * 10**6):  # Then no key is silent.
        streamed = cluster_stream(*events, window=MINUTES, summary_size=summary_size)
    bounded = cluster(rows, MINUTES, summary_size=summary_size)
    assert streamed.outliers == bounded.outliers
    assert streamed.incidents == bounded.incidents
    assert told(bounded, "start", "end", "open")[-1] == (540, 599, True)


@pytest.mark.parametrize("options", [{"past": False}, {"n_outliers": 2}])
def test_with_no_past_or_a_stated_count_each_window_is_alone(options):
    found = cluster(minutes(7, faulty=(5,)), MINUTES, **options)
    assert counts(found) == [options.get("n_outliers", 0)] * 7
    assert [bool(window["new_ids"]) for window in found.centers] == [1, 0, 0, 0, 0, 1, 1]


@pytest.mark.parametrize("summary_size", [None, 1000])
def test_an_incident_is_a_stuck_value_only_if_all_its_rows_hold_one(summary_size):
    # Ten rows to a slot. Each fault begins and ends inside one, and crosses a window's end.
    span = range(3103, 3257)
    faults = {
        "whole": dict.fromkeys(span, -999.0),
        "every other row": dict.fromkeys(span[::2], -999.0),
        "one sound row": dict.fromkeys(set(span) - {3144}, -999.0),
        "after a spike": {span[0] - 1: 700.0} | dict.fromkeys(span, -999.0),
        "two values": {second: -999.0 - (second >= 3180) for second in span},
    }
    rows = [
        row | {"y": fault.get(row["t"], row["y"])}
        for site, fault in faults.items()
        for row in readings(range(3840), site=site)
    ]
    found = cluster(rows, FixedWindows(640), keyed=True, batch_size=77, summary_size=summary_size)
    closed = {
        each["key"]: each for each in found.incidents if each["alert_at"] and not each["open"]
    }
    assert {site: (each["kind"], each["rows"]) for site, each in closed.items()} == {
        site: ("stuck value" if site == "whole" else "burst", len(fault))
        for site, fault in faults.items()
    }


def test_a_lasting_change_is_a_level_shift_and_a_stuck_value_stays_open():
    stuck = [row | {"y": -999.0} if row["t"] >= 300 else row for row in minutes(19, site="b")]
    found = cluster(minutes(19, faulty=range(9, 19)) + stuck, MINUTES, keyed=True)
    assert counts(found) == [0] * 9 + [60] * 8 + [0] * 2 + [0] * 5 + [60] * 14
    last = {incident["key"]: incident for incident in found.incidents}
    assert [(i["kind"], i["start"], i["end"], i["rows"], i["open"]) for i in last.values()] == [
        ("level shift", 540, 1019, 480, False),
        ("stuck value", 300, 1139, 840, True),
    ]
    assert "every row is an outlier" in found.centers[-1]["note"]
    assert found.centers[-1]["ids"] == [0, 1, 2]


def test_glitches_of_the_usual_size_become_routine():
    found = cluster(minutes(12, glitches=range(10, 720, 40)), MINUTES)
    closed = [incident for incident in found.incidents if not incident["open"]]
    assert [(i["kind"], i["start"]) for i in closed] == [("spike", t) for t in range(10, 720, 40)]
    assert [i["alert_at"] is not None for i in closed] == [True] * 2 + [False] * 16


def test_ids_last_when_k_is_too_large_and_a_real_cluster_is_new():
    rows = minutes(12, blobs=BLOBS[:2]) + readings(range(720, 840), [*BLOBS[:2], (90, 0)])
    found = cluster(rows, MINUTES, scale=True)
    assert [len(window["new_ids"]) for window in found.centers] == [3, *[0] * 11, 1, 0]
    assert not any(window["vanished_ids"] for window in found.centers)
    places = {
        (cluster_id, round(center[0] / 30))
        for window in found.centers
        for cluster_id, center in zip(window["ids"], window["centers"], strict=True)
    }
    assert len(places) == len(dict(places)) <= 5


@pytest.mark.parametrize("summary_size", [None, 1000])
def test_a_new_cluster_is_one_incident_in_any_order_and_on_a_stream(summary_size):
    """It lies within the range of each feature, and has every fourth row."""
    rows = minutes(9) + minutes(21, blobs=[*BLOBS, (30, 30)], skipped=range(9))
    found = cluster(rows, MINUTES, n_clusters=4, summary_size=summary_size)
    assert [row["row"] for row in found.outliers] == rows[543:1020:4]
    assert [len(window["new_ids"]) for window in found.centers[1:]] == [0] * 8 + [1] + [0] * 11
    first, *updates, last = told(found, "kind", "start", "end", "rows", "alert_at", "open")
    assert len(updates) == len(found.open_alerts)  # As it grows. They page nobody.
    assert [first, last] == [
        ("new cluster", 543, 599, 15, 599, True),
        ("new cluster", 543, 1019, 120, 599, False),
    ]
    assert len(set(told(found, "id"))) == 1

    if not summary_size:
        with mock.patch.object(stream, "wall_clock", lambda: 1259 * 10**6):
            streamed = cluster_stream(rows[700:], rows[:700], 1260, window=MINUTES, n_clusters=4)
        assert streamed.incidents == found.incidents
    random.Random(0).shuffle(rows)
    batched = cluster(rows, MINUTES, n_clusters=4, summary_size=summary_size, batch_size=77)
    assert batched.incidents == found.incidents


def test_a_large_window_has_the_means_of_all_its_rows_as_centers():
    rows = readings(range(9000), glitches={77})
    [window] = cluster(rows, FixedWindows(9000), batch_size=2000).centers
    points = np.array([[row["x"], row["y"]] for row in rows])
    means = [points[[i for i in range(at, 9000, 3) if i != 77]].mean(axis=0) for at in range(3)]
    np.testing.assert_allclose(sorted(window["centers"]), sorted(map(list, means)))


def test_empty_windows_give_no_record_count_for_nothing_and_are_a_silence():
    found = cluster(minutes(31, faulty=(5, 6, 30), skipped=range(7, 30)), MINUTES)
    assert counts(found) == [0] * 5 + [60] * 3
    assert ("silence", 419, 1800, False) in told(found, "kind", "start", "end", "open")


@pytest.mark.parametrize("summary_size", [None, 1000])
def test_a_silence_lasts_from_row_to_row_however_wide_the_slots(summary_size):
    rows = readings([*range(1288), *range(1803, 2560)], glitches={1283})
    found = cluster(rows, FixedWindows(640), summary_size=summary_size, batch_size=101)
    closed = [each for each in told(found, "kind", "start", "end", "open") if not each[-1]]
    assert closed == [("spike", 1283, 1283, False), ("silence", 1287, 1803, False)]


def test_a_key_that_stops_is_silent_by_the_latest_time_of_any_key():
    found = cluster(minutes(3, site="b") + minutes(6), MINUTES, keyed=True)
    assert told(found, "key", "kind", "start", "end", "open")[-1] == (
        "b",
        "silence",
        179,
        359,
        True,
    )


@pytest.mark.parametrize("windows", [MINUTES, SlidingWindows(120, 60)])
def test_on_a_stream_the_watermark_tells_of_a_silence(windows):
    def alerts(watermark):
        with mock.patch.object(stream, "wall_clock", lambda: watermark * 10**6):
            found = cluster_stream(minutes(6), 360, window=windows)
        return [each for each in told(found, "kind", "start", "alert_at") if each[2]]

    (expected,) = set(
        told(cluster(minutes(7, skipped=[6]) + minutes(21)[-1:], windows), "alert_at")
    )
    assert alerts(360) == []
    assert set(alerts(1200)) == {("silence", 359, *expected)}


def test_overlapping_windows_count_each_row_once():
    found = cluster(minutes(29, faulty=range(18, 29)), SlidingWindows(120, 60))
    # The fault is in more than eight windows, but lasts under eight times their length.
    assert len(found.outliers) == 2 * 11 * 60
    assert told(found, "start", "end", "rows")[-1] == (1080, 1739, 11 * 60)
    assert len(set(told(found, "id"))) == 1


def test_early_late_and_repeated_panes_are_judged_and_teach_nothing():
    rows = minutes(7, faulty=(5, 6))
    panes = beam.WindowInto(
        MINUTES,
        trigger=trigger.AfterWatermark(early=trigger.AfterCount(20), late=trigger.AfterCount(1)),
        accumulation_mode=trigger.AccumulationMode.ACCUMULATING,
        allowed_lateness=500,
    )
    late = [event for at in range(10) for event in (rows[350 + at : 351 + at], 362 + at)]
    events = rows[:300], 300, rows[300:330], 301, rows[330:360], 361, *late, rows[360:], 425
    with mock.patch.object(stream, "wall_clock", lambda: 420 * 10**6):  # Then it is not silent.
        found = cluster_stream(*events, window=panes)
    faulty = [window for window in found.centers if window["window_start"] >= 300]
    assert {window["pane"] for window in faulty} == {"early", "on_time", "late"}
    # Prism sends early panes on before its watermark has let the earlier windows be learned.
    judged = [window for window in faulty if not (PRISM and window["pane"] == "early")]
    assert all(window["n_outliers"] == window["n_rows"] for window in judged)
    assert len(set(told(found, "id"))) == 1
    assert max(told(found, "rows")) == (120,)


@pytest.mark.parametrize("seed", range(3))
def test_a_window_that_came_mostly_late_leaves_the_same_centers_as_a_batch(seed):
    rng, sizes = np.random.default_rng(seed), (5000, 336, 5000, 700)
    rows = [
        template | {"x": x, "y": y}
        for at, size in enumerate(sizes)
        for template in readings([60 * at])
        for x, y in rng.normal(
            rng.choice([(3, 20), (9, 10), (15, 0)], size), (0.5, 1), (size, 2)
        ).tolist()
    ]
    for row in rows[::500]:
        row["y"] = rng.normal(900, 100)
    events = rows[:5000], 125, rows[5000:5020], 126, rows[5020:5336], 127, rows[5336:], 300
    window = beam.WindowInto(MINUTES, allowed_lateness=100)
    stream = cluster_stream(*events, window=window, scale=True).centers
    fullest = {each["window_start"]: each for each in sorted(stream, key=lambda e: e["n_rows"])}
    for expected in cluster(rows, MINUTES, scale=True).centers:
        found = fullest[expected["window_start"]]
        assert sorted(found["centers"]) == sorted(expected["centers"])
        assert found["n_outliers"] == expected["n_outliers"]


@pytest.mark.parametrize("punctual", [1, 3, 40])
def test_a_window_whose_first_pane_had_one_cluster_is_judged_as_in_a_batch(punctual):
    rows, events = minutes(5), []
    for at in range(5):
        window = sorted(rows[60 * at : 60 * at + 60], key=lambda row: (row["x"], row["y"]))
        events += [window[:punctual], 60 * at + 61, window[punctual:], 60 * at + 62]
    found = cluster_stream(*events, window=beam.WindowInto(MINUTES, allowed_lateness=30))
    last = [window for window in found.centers if window["n_rows"] == 60]
    batch = cluster(rows, MINUTES).centers
    assert [window["n_outliers"] for window in last] == [0] * 5
    assert [sorted(each["centers"]) for each in last] == [sorted(e["centers"]) for e in batch]


@pytest.mark.parametrize("stored", [False, True], ids=["new", "golden"])
def test_a_stored_history_lets_a_late_pane_replace_its_window(stored):
    path = golden.FOLDER / "clustering_late_3.bin"
    history = History(path.read_bytes() if stored else golden.misled_history(3))
    result = place_blocks(history.take(golden.sketched(3), golden.WITH_LATENESS), SETTINGS)
    found, expected = history.to_plain(), History(golden.state_after(4)[0]).to_plain()
    assert (result.extents.sizes.sum(), found["series"]["n_windows"]) == (60, 4)
    for column, sound in zip(found["series"]["modes"], expected["series"]["modes"], strict=True):
        np.testing.assert_allclose(column, sound)


@pytest.mark.parametrize("first", [1, 2, 10])
def test_a_job_that_starts_in_a_windows_last_moments_raises_no_alarm(first):
    found = cluster(minutes(1, blobs=BLOBS[:1])[-first:] + minutes(5, skipped=(0,)), MINUTES)
    assert counts(found) == [0] * 5
    assert found.incidents == []


def test_a_window_that_is_sent_again_changes_nothing():
    history, watched, findings, _ = golden.state_after(10)
    again, watch = History(history), Watch(SETTINGS, unpack(watched))
    for _ in range(10):
        assert (
            place_blocks(again.take(golden.sketched(9), SETTINGS), SETTINGS).extents.sizes.sum()
            == 0
        )
        assert watch.take(Result.from_bytes(findings)) == []
    assert again.to_plain()["series"]["n_windows"] == 10


def test_with_no_past_a_streams_steps_are_those_of_the_first_release():
    released = json.loads((golden.FOLDER / "clustering_steps_v1.json").read_text())
    for name, labels in released.items():
        streaming, size = json.loads(name)
        job = pipeline(streaming=streaming)
        options = {"features": FEATURES, "window": MINUTES, "summary_size": size, "past": False}
        report = job | beam.Create([{}]) | ClusterWithOutliers(3, **options)
        steps = {label for label in job.applied_labels if label.startswith("ClusterWithOutliers/")}
        steps -= {"ClusterWithOutliers/RewindowRefused"} - set(labels)  # For stragglers; stateless.
        assert not streaming or {step for step in steps if step.count("/") == 1} == set(labels)
        assert report.incidents is None


def test_a_history_of_format_1_gets_a_past_and_keeps_its_ids():
    *_, stored = unpack((golden.FOLDER / "clustering_state_1.bin").read_bytes())
    history = History(stored)
    results = [history.take(golden.sketched(window), SETTINGS) for window in (2, 3, 4, 9)]
    assert [(sorted(r.names.ids), r.names.new) for r in results[:3]] == [([0, 1, 2], [])] * 3
    assert place_blocks(results[3], SETTINGS).extents.sizes.sum() == 0


def test_state_of_format_2_opens_and_goes_on():
    stored = unpack((golden.FOLDER / "clustering_state_2.bin").read_bytes())
    history, watch = History(stored[0]), Watch(SETTINGS, unpack(stored[1]))
    assert Result.from_bytes(stored[2]).slots.flagged["rows"].sum() == 60
    waiting = [Result.from_bytes(stored[3]), *map(golden.sketched, range(golden.STORED + 1, 19))]
    results = [place_blocks(history.take(result, SETTINGS), SETTINGS) for result in waiting]
    assert [result.extents.sizes.sum() for result in results] == [0] * 6 + [60] * 2
    assert not any(result.names.new for result in results)
    [closed] = [each for result in results for each in watch.take(result) if not each.open]
    assert (closed.kind, closed.start, closed.rows, closed.alert_at) == (
        "level shift",
        540,
        480,
        599,
    )


def test_a_straggler_with_no_result_goes_to_invalid():
    rows = readings([7])
    block = Block("a", np.array([7_000_000]), np.zeros((1, 2)), pack_rows(rows))
    [joined] = joining._join_shard("'a' 0 60 3", [joining._BLOCK + block.to_bytes()])
    assert not list(summarised._GatherFn(summarised._Sampling(SETTINGS)).process(joined))
    [output] = summarised._GatherFn(summarised._Flagging(SETTINGS)).process(joined)
    reason = "it came after its window had closed"
    assert (output.tag, output.value) == ("invalid", ("a", Timestamp(7), reason, rows[0]))


@pytest.mark.parametrize("options", [{}, {"past": False}, {"summary_size": 1000}, {"time": "t"}])
def test_it_runs_with_runtime_type_checks(options):
    rows = [*minutes(2, glitches={70}), {"t": 5, "x": None, "y": 1.0}]

    def build(job):
        source = job | beam.Create(
            [pa.RecordBatch.from_pylist(rows)] if "time" in options else rows
        )
        source = source if "time" in options else source | beam.Map(stamped)
        return outputs_of(
            source | ClusterWithOutliers(3, features=FEATURES, window=MINUTES, **options)
        )

    found = as_dicts(run(build, runtime_type_check=True))
    assert (counts(found), len(found.invalid)) == ([0, 1], 1)


def test_a_stream_runs_with_runtime_type_checks():
    def build(job):
        rows = job | stream_of(minutes(2, glitches={70}))
        return outputs_of(rows | ClusterWithOutliers(3, features=FEATURES, window=MINUTES))

    assert counts(as_dicts(run(build, streaming=True, runtime_type_check=True))) == [0, 1]


@pytest.mark.parametrize("version", [2, 3])
def test_a_running_jobs_steps_go_on_from_their_cells(version):
    namer, watcher = window_worker(Namer(SETTINGS)), window_worker(Watcher(SETTINGS))
    stored = unpack((golden.FOLDER / f"clustering_state_{version}.bin").read_bytes())
    if version == 2:
        due = golden.sketched(golden.STORED).pane.timestamp
        cells = {"history": stored[0], "soon": stored[3], "due": pack({0: due.micros})}
        for name, value in cells.items():
            namer.state["a"][name].values = [value]
        namer.timers["a"].set(due)
        watcher.state["a"]["history"].values = [stored[1]]
    else:
        restore(namer, stored[0], "a")
        restore(watcher, stored[1], "a")

    golden.run(namer, watcher, range(golden.STORED + 1, 19), math.inf)

    [closed] = watcher.out["incidents"]
    assert (closed.kind, closed.start, closed.rows) == ("level shift", Timestamp(540), 480)
    assert namer.stored_bytes("history", "soon", "due") == watcher.stored_bytes("history") == 0
