"""pipelines/kafka_fleet.py on Kafka and Flink: 20,000 keys, two crashes and an update."""

import json
import math
import shlex
import sys
import time
from collections import Counter
from types import SimpleNamespace

import apache_beam as beam
import pytest

from beam_robust import ClusterWithOutliers
from beam_robust.streams import to_json
from tests.beam_robust import runners
from tests.beam_robust.fleet.streams import bare
from tests.engine import topics
from tests.engine.services import wait_for
from tests.engine.wind_farm import (
    WindFarm,
    identity,
    monitored_loop,
    noticed_loop,
    plain_loop,
    seconds,
)
from tests.manual import ROOT, blocks, commands

TURBINES, TALKATIVE = 20_000, 1000  # The others send one row in each wave.
LATENESS = 20
WINDOW = 30
OUTPUTS = [
    *("predictions", "outliers", "late", "invalid", "models", "incidents", "notices"),
    *("counts", "centers", "anomalies", "unclustered"),
]
((_, DOCUMENTED),) = blocks(ROOT / "docs/deployment.md", "console")
((COMMAND, _),) = commands(DOCUMENTED)
JOB = [
    *(sys.executable, *shlex.split(COMMAND)[1:]),
    *(f"--lateness={LATENESS}", f"--window={WINDOW}", "--snapshot-every=30"),
]
UNREADABLE = [b"{not json", b"\xff\xfe", None, b'{"turbine": "T1", "at": "2099-01-01", "wind": 1}']


def window_of(moment):
    return moment // WINDOW * WINDOW


@pytest.fixture(scope="module")
def run(flink):
    """Plays the whole story once. The input topic is never closed, and the job never drains."""
    topics.create("farm", *(f"farm.{name}" for name in OUTPUTS))
    read = {name: topics.Reader(f"farm.{name}").records for name in OUTPUTS}
    farm = WindFarm("farm", TURBINES, TALKATIVE)

    def predicted():
        job.client.check_alive()
        assert not read["late"](), "a punctual row came late"
        return len({(record["key"], record["event_time"]) for record in read["predictions"]()})

    def silent():
        return {record["key"] for record in read["incidents"]() if record["kind"] == "silence"}

    def crash(kill, restores):
        # Some rows wait in the checkpoint, some come after it, and some while the job is down.
        before = predicted()
        farm.send_wave(5)
        job.wait_for_checkpoint()
        farm.send_wave(5)
        wait_for(lambda: predicted() > before, "the job to be busy")
        kill()
        farm.send_wave(5)
        wait_for(lambda: job.checkpoints()["restored"] >= restores, "a restore")
        wait_for(lambda: predicted() >= len(farm.rows), "the job to catch up")

    with flink.job("first", *JOB, "--max-delay=10") as job:
        farm.send_wave(35)
        farm.send(UNREADABLE)
        wait_for(lambda: predicted() >= len(farm.rows), "the first predictions")
        wait_for(lambda: len(silent()) == TALKATIVE, "the watermark alone to tell of the silence")
        crash(flink.kill_python_worker, restores=1)
        crash(flink.kill_and_replace_task_manager, restores=job.checkpoints()["restored"] + 1)
        farm.send_wave(5)
        savepoint = job.savepoint()

    farm.send_wave(5)
    # At another parallelism, and with too little memory for the shards to stay in it.
    changes = "--max-delay=5", "--parallelism=1", "--memory=10000000"
    with flink.job("updated", *JOB, *changes, f"--savepoint_path={savepoint}") as job:
        verdicts, _ = plain_loop(farm.rows)
        wait_for(lambda: predicted() >= len(farm.rows), "the last predictions")
        straggler = farm.rows[0] | {"at": farm.rows[0]["at"] - 0.0005}
        farm.send([json.dumps(straggler).encode()])
        last_window = window_of(max(row["at"] for row in farm.rows) + LATENESS)
        wait_for(lambda: time.time() > last_window + WINDOW + LATENESS, "the windows to end")
        # A barrier follows the watermark, and a checkpoint flushes the sinks. Each of the steps
        # in a row may hold the watermark for one bundle.
        for _ in range(2):
            job.wait_for_checkpoint()
        assert job.state() == "RUNNING"
        outputs = {name: records() for name, records in read.items()}
    return SimpleNamespace(rows=farm.rows, straggler=straggler, verdicts=verdicts, **outputs)


def test_the_documented_command_is_all_that_the_cluster_needs(flink):
    assert flink.lacking(JOB) == []


def cluster_in_batch(rows):
    def build(pipeline):
        stamp = beam.FlatMap(lambda _: (beam.window.TimestampedValue(r, r["at"]) for r in rows))
        windows = beam.window.FixedWindows(WINDOW)
        cluster = ClusterWithOutliers(3, features=["wind", "temp"], scale=True, window=windows)
        return (pipeline | beam.Impulse() | stamp | cluster)._asdict()

    return runners.run(build)


def final_reports(run):
    fullest_last = sorted(run.centers, key=lambda report: report["n_rows"])
    return {seconds(report["window_start"]): report for report in fullest_last}


def assert_equals(verdicts, models, predictions, snapshots):
    """No row is missing, even those that were written twice are right, and so is each model."""
    assert set(map(identity, predictions)) == set(verdicts)
    print(f"{len(predictions) - len(verdicts)} predictions were written twice")
    for record in predictions:
        verdict = verdicts[identity(record)]
        expected = None if math.isnan(verdict.prediction) else verdict.prediction
        assert (record["prediction"], record["status"]) == (expected, verdict.status), record
    latest = dict(bare((record["key"], record["value"]) for record in snapshots))
    assert latest.keys() == models.keys()
    assert [key for key, model in models.items() if latest[key] != model] == []


def test_every_prediction_and_final_model_is_the_plain_loops(run):
    assert len(run.verdicts) == len(run.rows) == 75 * TALKATIVE + 9 * (TURBINES - TALKATIVE)
    assert_equals(*plain_loop(run.rows), run.predictions, run.models)


def test_outliers_are_the_filtered_rows(run):
    filtered = {row for row, verdict in run.verdicts.items() if verdict.status == "filtered"}
    assert len(filtered) > TALKATIVE / 10
    assert {(o["row"]["turbine"], o["row"]["at"]) for o in run.outliers} == filtered


def test_the_incidents_are_the_plain_loops(run):
    told, later = monitored_loop(run.rows)
    found = set(map(to_json, run.incidents))
    print(f"{len(found)} records of incidents, {len(run.incidents) - len(found)} written twice")
    assert {json.loads(record)["kind"] for record in told} >= {"spike", "silence"}
    assert told - found == set()
    assert found - told - later == set()


def test_the_notices_are_the_plain_loops(run):
    by_the_last_row, ever = noticed_loop(run.rows)
    found = set(map(to_json, run.notices))
    print(f"{len(found)} records of notices, {len(run.notices) - len(found)} written twice")
    assert max(json.loads(record)["keys"] for record in by_the_last_row) > TALKATIVE / 10
    assert by_the_last_row - found == set()
    assert found - ever == set()


def test_a_window_after_the_transform_counts_every_row_once(run):
    by_window = {(count["window_start"], count["status"]): count["rows"] for count in run.counts}
    totals = Counter()
    for (_, status), rows in by_window.items():
        totals[status] += rows
    assert totals == Counter(verdict.status for verdict in run.verdicts.values())


def test_a_late_row_is_set_aside_with_a_prediction(run):
    assert run.late
    for record in run.late:
        assert record["row"] == run.straggler
        assert record["prediction"] is not None


def test_unreadable_messages_are_set_aside(run):
    texts = {(message or b"").decode(errors="backslashreplace") for message in UNREADABLE}
    assert {record["row"] for record in run.invalid} == texts


def test_a_row_of_a_closed_window_is_set_aside_and_no_other(run):
    assert run.unclustered
    assert all(record["row"] == run.straggler for record in run.unclustered)


def test_each_windows_report_is_that_of_a_batch_job(run):
    reports, batch = final_reports(run), cluster_in_batch(run.rows)
    sizes = Counter(window_of(row["at"]) for row in run.rows)
    assert {start: report["n_rows"] for start, report in reports.items()} == sizes
    for expected in batch.centers:
        report = reports[float(expected.window_start)]
        assert sorted(report["centers"]) == sorted(expected.centers)
        assert report["n_outliers"] == expected.n_outliers

    hot = {(row["turbine"], row["at"]) for row in run.rows if row["temp"] > 100}
    assert hot
    assert hot <= {(a["row"]["turbine"], a["row"]["at"]) for a in run.anomalies}
