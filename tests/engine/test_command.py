"""The `beam-robust` command on a Kafka topic, run by Flink."""

import json
import subprocess
import sys
from collections import Counter
from pathlib import Path

from tests.engine import topics
from tests.engine.services import KAFKA, wait_for
from tests.engine.wind_farm import WindFarm, identity, plain_loop, seconds

COMMAND = str(Path(sys.executable).with_name("beam-robust"))
LEARN = ["learn", "--key=turbine", "--target=power"]
CLUSTER = ["cluster", "--window=10s", "--clusters=3"]
# Only checkpoints end bundles. By Flink's defaults, the watermark would then overtake the rows.
LIVE = ["--flush-every=1s", "--checkpointing_interval=2000", "--max_bundle_time_mills=3600000"]


def command(job, topic, output):
    columns = ["--time=at", "--features=wind,temp"]
    outputs = [f"--output={output}", "--format=jsonl", "--verbose"]
    return [COMMAND, *job, f"kafka://{KAFKA}/{topic}", *columns, *outputs]


def new_farm(topic):
    topics.create(topic)
    return WindFarm(topic, turbines=10)


def records(folder):
    parts = sorted(folder.glob("part-*"))
    return [json.loads(line) for part in parts for line in part.read_text().splitlines()]


def wait_for_records(job, folder, enough):
    def written():
        job.check_never_failed()
        return enough(records(folder))

    wait_for(written, folder.name)
    return records(folder)


def assert_as_the_plain_loop(predictions, rows):
    verdicts, _ = plain_loop(rows, curves="auto", seasons="auto")
    assert Counter(map(identity, predictions)) == Counter(verdicts.keys())
    assert any(record["status"] == "filtered" for record in predictions)
    for record in predictions:
        verdict = verdicts[identity(record)]
        assert (record["prediction"], record["status"]) == (verdict.prediction, verdict.status)


def test_learn_with_stop_after_finishes_as_for_a_file(flink, tmp_path):
    farm = new_farm("stored")
    farm.send_wave(100, pause=0)
    farm.send([b"{not json"])

    arguments = [*command(LEARN, "stored", tmp_path), "--stop-after=15s", *flink.options()]
    subprocess.run(arguments, check=True, timeout=300)

    counts = json.loads((tmp_path / "summary.json").read_text())["rows"]
    assert (counts["read"], counts["invalid"]) == (len(farm.rows) + 1, 1)
    assert_as_the_plain_loop(records(tmp_path / "predictions"), farm.rows)
    assert len(records(tmp_path / "models")) == 10
    assert "T9" in (tmp_path / "report.html").read_text()


def test_learn_writes_files_while_the_topic_is_open(flink, tmp_path):
    farm = new_farm("live")
    with flink.job("learn", *command(LEARN, "live", tmp_path), *LIVE, "--lateness=15s") as job:
        farm.send_wave(100)
        farm.send([b"{not json"])
        found = wait_for_records(job, tmp_path / "predictions", lambda r: len(r) >= len(farm.rows))
        invalid = wait_for_records(job, tmp_path / "invalid", bool)
    assert_as_the_plain_loop(found, farm.rows)
    assert [record["row"] for record in invalid] == ["{not json"]
    subprocess.run([COMMAND, "report", tmp_path], check=True)
    assert "<h1>power by turbine" in (tmp_path / "report.html").read_text()


def test_cluster_writes_files_while_the_topic_is_open(flink, tmp_path):
    farm = new_farm("windows")

    def sizes(reports):
        fullest_last = sorted(reports, key=lambda report: report["n_rows"])
        return {seconds(report["window_start"]): report["n_rows"] for report in fullest_last}

    arguments = [*command(CLUSTER, "windows", tmp_path), *LIVE, "--lateness=15s"]
    with flink.job("cluster", *arguments) as job:
        farm.send_wave(300)
        expected = Counter(row["at"] // 10 * 10 for row in farm.rows)
        wait_for_records(job, tmp_path / "centers", lambda reports: sizes(reports) == expected)
        hot = [row for row in farm.rows if row["temp"] > 100]
        assert hot
        wait_for_records(
            job,
            tmp_path / "outliers",
            lambda found: {row["temp"] for row in hot} <= {each["row"]["temp"] for each in found},
        )
        straggler = farm.rows[0] | {"at": farm.rows[0]["at"] - 3600}
        farm.send([json.dumps(straggler).encode()])
        [record] = wait_for_records(job, tmp_path / "invalid", bool)
        assert "its window had closed" in record["reason"]
        assert json.loads(record["row"])["temp"] == straggler["temp"]
