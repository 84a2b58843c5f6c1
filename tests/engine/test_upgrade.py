"""Savepoints of release 0.2.0 go on under the present code, on Flink."""

import json
import subprocess
import sys
import time

import pytest

from beam_robust import LabelledFleet
from beam_robust.streams import to_json
from river_ext import Incident, Verdict
from tests.engine import loops, topics
from tests.engine import test_kafka_clicks as clicks
from tests.engine.services import KAFKA, ROOT, wait_for
from tests.engine.test_kafka_fleet import OUTPUTS, assert_equals
from tests.engine.wind_farm import WindFarm, as_json, identity, monitored_loop, plain_loop

RELEASE, TURBINES = "045a47b", 100
JOB = [
    *(sys.executable, "-m", "pipelines.kafka_fleet", f"--servers={KAFKA}", "--topic=old"),
    *("--lateness=15", "--max-delay=2", "--window=10", "--snapshot-every=10"),
    "--checkpointing_interval=5000",
]
RESTORE = "--allow_non_restored_state"


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    archive = subprocess.run(["git", "archive", RELEASE], cwd=ROOT, check=True, capture_output=True)
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return folder


def assert_goes_on(release, first, rest, out):
    """The job is the release's loop over the first rows, and then today's from its snapshots."""
    first = sorted(first, key=lambda row: row["at"])
    judged, told_first, saved = loops.call_in(release, loops.fleet, first)
    verdicts, models = plain_loop(rest, saved)
    for row, verdict in zip(first, judged, strict=True):
        verdicts[row["turbine"], row["at"]] = Verdict(*verdict)
    assert_equals(verdicts, models, out["predictions"], out["models"])
    told, later = monitored_loop(rest, saved)
    told |= as_json(Incident(*each) for each in told_first)
    assert told <= set(map(to_json, out["incidents"])) <= told | later


def test_a_fleet_goes_on_with_its_waiting_rows_and_open_incidents(flink, release):
    topics.create("old", *(f"old.{name}" for name in OUTPUTS))
    read = {name: topics.Reader(f"old.{name}").records for name in OUTPUTS}
    farm = WindFarm("old", TURBINES)

    def predicted():
        job.check_never_failed()
        return len(set(map(identity, read["predictions"]())))

    def silences(is_open):
        found = (each for each in read["incidents"]() if each["kind"] == "silence")
        return {each["id"] for each in found if each["open"] == is_open}

    with flink.job("released", *JOB, source=release) as job:
        farm.send_wave(35)
        wait_for(lambda: len(silences(True)) == TURBINES, "every key to be silent")
        wait_for(lambda: len({each["key"] for each in read["models"]()}) == TURBINES, "snapshots")
        farm.send_wave(5, share=0.5)  # The other keys have no timer left.
        job.wait_for_checkpoint()
        savepoint, still_open = job.savepoint(), silences(True)
        assert predicted() < len(farm.rows) and not silences(False)

    with flink.job(
        "upgraded", *JOB, f"--savepoint_path={savepoint}", "--upgrade_state", RESTORE
    ) as job:
        job.wait_for_checkpoint()
        job.wait_for_checkpoint()
        savepoint = job.savepoint()

    # The old steps are gone for good before the quiet keys have had a row.
    with flink.job("settled", *JOB, f"--savepoint_path={savepoint}", RESTORE) as job:
        farm.send_wave(5)
        wait_for(lambda: predicted() == len(farm.rows), "the last predictions")
        wait_for(lambda: time.time() > farm.rows[-1]["at"] + 45, "the last snapshots and windows")
        job.wait_for_checkpoint()
        out = {name: records() for name, records in read.items()}

    assert_goes_on(release, farm.rows[: 35 * TURBINES], farm.rows[35 * TURBINES :], out)
    assert still_open <= silences(False)
    assert out["late"] == out["invalid"] == out["unclustered"] == []
    reports = {each["window_start"]: each for each in out["centers"]}.values()
    assert sum(each["n_rows"] for each in reports) == len(farm.rows)
    assert sum(len(each["new_ids"]) for each in reports) == 3, json.dumps(list(reports))


def test_labels_and_a_pool_go_on(flink, release):
    topics.create("offers", "taps", timestamps="LogAppendTime")
    topics.create(*(f"offers.{name}" for name in LabelledFleet._fields))
    read = {name: topics.Reader(f"offers.{name}").records for name in LabelledFleet._fields}
    shop, command = clicks.Shop("offers", "taps"), [*clicks.JOB, "--shown=offers", "--clicks=taps"]

    def settled():
        job.check_never_failed()
        return len({outcome["id"] for outcome in read["outcomes"]()})

    with flink.job("released clicks", *command, source=release) as job:
        # Then every step has something, and the releases learn alike from here on.
        while settled() < 100:
            shop.send_wave(50)
        savepoint = job.savepoint()
    upgrade = f"--savepoint_path={savepoint}", "--upgrade_state", RESTORE
    with flink.job("upgraded clicks", *command, *upgrade) as job:
        shop.send_wave(50)
        wait_for(lambda: settled() == len(shop.shown), "every outcome")
        out = {name: records() for name, records in read.items()}

    expected = loops.call_in(release, loops.pool, clicks.in_order(shop))
    assert {(each["id"], each["prediction"]) for each in out["outcomes"]} == expected.items()
    assert {each["id"] for each in out["outcomes"] if each["target"]} == shop.clicks.keys()
    assert out["late"] == out["invalid"] == out["unmatched"] == []
