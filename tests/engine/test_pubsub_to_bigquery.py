"""What can be checked of the Dataflow job with no cloud: its graph, and its code on a worker."""

import argparse
import contextlib
import json
import os
import random
import subprocess
from datetime import datetime
from pathlib import Path

import apache_beam as beam
from apache_beam.io.gcp.bigquery_tools import fast_json_dumps
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.portability import common_urns
from apache_beam.portability.api import beam_runner_api_pb2

import river_ext
from beam_robust import Prediction
from pipelines import pubsub_to_bigquery as job
from tests.beam_robust import runners
from tests.engine.wheel import install_wheel

COLUMN_TYPES = {
    "STRING": str,
    "TIMESTAMP": str,
    "FLOAT": int | float,
    "INTEGER": int,
    "BOOLEAN": bool,
}


def graph(resume=False):
    # The pipeline is never run, so no client is made.
    pipeline = beam.Pipeline("PrismRunner", PipelineOptions([], streaming=True))
    subscription = "projects/windfarm/subscriptions/readings"
    options = {"dataset": "windfarm:fleet", "id_label": "serial", "resume": resume}
    job.build(pipeline, argparse.Namespace(subscription=subscription, **options))
    return list(pipeline.to_runner_api().components.transforms.values())


def test_the_graph_builds_with_the_same_names_each_time():
    steps = graph()
    names = {step.unique_name for step in steps}
    assert names == {step.unique_name for step in graph()}
    assert {f"Write {table}" for table in job.TABLES} <= names
    assert common_urns.composites.PUBSUB_READ.urn in {step.spec.urn for step in steps}


def test_the_source_drops_repeats_by_their_id():
    (read,) = (step for step in graph() if step.spec.urn == common_urns.composites.PUBSUB_READ.urn)
    payload = beam_runner_api_pb2.PubSubReadPayload.FromString(read.spec.payload)
    assert payload.id_attribute == "serial"


def test_a_huge_integer_can_be_written():
    record = Prediction(
        "T1", beam.utils.timestamp.Timestamp(0), 2**70, 1.0, "filtered", 9, "", None
    )
    row = job.table_row(record, job.TABLES["predictions"])
    assert json.loads(fast_json_dumps(row))["target"] == 2**70


def test_a_resumed_job_starts_from_each_keys_latest_snapshot():
    assert any(step.unique_name == "Learn/PackSnapshots" for step in graph(resume=True))
    saved = [
        {"key": key, "event_time": datetime(2026, 1, day), "snapshot": json.dumps({"day": day})}
        for key, day in [("a", 2), ("a", 9), ("a", 5), ("b", 1)]
    ]
    found = runners.run(lambda p: {"pairs": job.latest_snapshots(p | beam.Create(saved))})
    assert dict(found.pairs) == {"a": {"day": 9}, "b": {"day": 1}}


def test_the_fleet_uses_only_kinds_of_state_that_dataflow_has():
    kinds = {
        spec.WhichOneof("spec")
        for step in graph()
        if step.unique_name.startswith("Learn/")
        and step.spec.urn == common_urns.primitives.PAR_DO.urn
        for spec in beam_runner_api_pb2.ParDoPayload.FromString(
            step.spec.payload
        ).state_specs.values()
    }
    assert kinds == {"bag_spec", "read_modify_write_spec"}


@contextlib.contextmanager
def read_only(folder):
    """A mount, since permissions do not stop root."""
    subprocess.run(["mount", "--bind", "-o", "ro", folder, folder], check=True)
    try:
        yield
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


def test_the_wheel_runs_in_a_clean_worker_from_a_read_only_install(tmp_path):
    rng = random.Random(0)
    rows = []
    for second in range(200):
        wind, temp = rng.uniform(0, 20), rng.gauss(10, 5)
        power = -9999 if second == 150 else 50 * wind - temp + rng.gauss(0, 1)
        at = 1_700_000_000 + second
        rows.append({"turbine": 7, "at": at, "wind": wind, "temp": temp, "power": power})
    bad = ["{not json", json.dumps(rows[0] | {"turbine": {"an": "object"}})]
    (tmp_path / "messages").write_text("\n".join([*map(json.dumps, rows[::-1]), *bad]))

    image = tmp_path / "image"
    python = install_wheel(image)
    script = Path(__file__).with_name("worker_job.py")
    command = [python, "-I", script, job.__file__, "messages", "./out-"]
    environment = {"HOME": str(image), "PATH": os.defpath}
    with read_only(image), subprocess.Popen(command, cwd=tmp_path, env=environment) as launcher:
        assert launcher.wait(600) == 0

    def table(name):
        return list(map(json.loads, (tmp_path / f"out-{name}").read_text().splitlines()))

    (worker,) = table("worker")
    assert worker["pid"] != launcher.pid
    assert not worker["writable"]
    assert all(Path(file).is_relative_to(image) for file in worker["files"])

    for name, columns in job.TABLES.items():
        for row in table(name):
            assert row.keys() == columns.keys()
            assert all(isinstance(row[c], COLUMN_TYPES[columns[c]] | None) for c in columns), row
            assert (
                datetime.fromisoformat(row["start" if name == "incidents" else "event_time"]).year
                > 2000
            )

    model = river_ext.RobustLinearRegression()
    loop = [
        model.observe_one({"wind": r["wind"], "temp": r["temp"]}, r["power"], t=r["at"])
        for r in rows
    ]
    predictions = sorted(table("predictions"), key=lambda row: row["event_time"])
    assert [row["status"] for row in predictions] == [verdict.status for verdict in loop]
    assert predictions[-1]["prediction"] == loop[-1].prediction
    assert rows[150] in [json.loads(outlier["row"]) for outlier in table("outliers")]
    assert len(table("invalid")) == len(bad)
    assert {(row["actual"], row["open"]) for row in table("incidents")} == {
        (-9999, True),
        (-9999, False),
    }
    (stored,) = table("models")
    assert river_ext.from_dict(json.loads(stored["snapshot"])).to_dict() == model.to_dict()
