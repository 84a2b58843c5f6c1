import json
from datetime import timedelta
from pathlib import Path

import apache_beam as beam
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from apache_beam.yaml import main, yaml_provider
from apache_beam.yaml.yaml_transform import YamlTransform

from river_ext import (
    RobustChannels,
    RobustForecaster,
    RobustLinearRegression,
    RobustLogisticRegression,
    TopKFilter,
)
from tests.beam_robust.fleet.streams import bare
from tests.beam_robust.integrations.turbines import FEATURES, GLITCH, observe, readings
from tests.beam_robust.runners import run
from tests.river_ext.channels.machines import machine, shifted

JOB = Path(__file__).parents[3] / "pipelines" / "sensors.yaml"
LEARN = {"target": "power", "features": FEATURES}
PROVIDER = {
    "LearnPerKey": "beam_robust.integrations.yaml.learn_per_key",
    "ClusterWithOutliers": "beam_robust.integrations.yaml.cluster_with_outliers",
}


def apply(transform, config, rows):
    """Each output's rows. They pass through the coder of their schema on the way."""
    spec = {
        "type": "chain",
        "transforms": [
            {"type": "Create", "config": {"elements": rows}},
            {"type": "AssignTimestamps", "config": {"language": "python", "timestamp": "time"}},
        ],
    }
    step = YamlTransform(
        json.dumps({"type": transform, "config": config}),
        providers=[yaml_provider.python(PROVIDER, None)],
    )

    def build(pipeline):
        outputs = pipeline | "Rows" >> YamlTransform(json.dumps(spec)) | "Step" >> step
        return {name: rows | f"Code {name}" >> beam.Reshuffle() for name, rows in outputs.items()}

    return run(build)


def jobs_model():
    return RobustLinearRegression(curves=["wind"], half_life=1000)


def by_time(predictions):
    return [row.prediction for row in sorted(predictions, key=lambda row: row.event_time)]


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    folder = tmp_path_factory.mktemp("yaml")
    rows = readings("a", 3) + readings("b", 4)
    rows += [rows[0] | {"turbine": None}, rows[1] | {"turbine": "c", "wind": float("inf")}]
    rows.append(rows[2] | {"time": None})
    pq.write_table(pa.Table.from_pylist(rows[::-1]), folder / "in.parquet")
    variables = json.dumps({"input": str(folder / "in.parquet"), "output": str(folder / "out")})
    main.run(
        [f"--yaml_pipeline_file={JOB}", f"--jinja_variables={variables}", "--runner=FnApiRunner"]
    )
    return folder / "out"


def test_the_job_learns_as_a_loop_does(job):
    found = pq.read_table(job / "predictions").sort_by("event_time").to_pylist()
    for key, slope in {"a": 3, "b": 4}.items():
        verdicts = observe(readings(key, slope), jobs_model(), timed=True)[1]
        mine = [(row["prediction"], row["status"]) for row in found if row["key"] == key]
        assert mine == [(verdict.prediction, verdict.status) for verdict in verdicts]
    outliers = pq.read_table(job / "outliers").sort_by("key").to_pylist()
    assert [row["row"] for row in outliers] == [readings("a", 3)[GLITCH], readings("b", 4)[GLITCH]]
    assert outliers[0]["event_time"] == "2024-01-02T09:20:00Z"
    invalid = pq.read_table(job / "invalid").sort_by("event_time").to_pylist()
    assert [row["key"] for row in invalid] == [None, "c"]
    assert invalid[0]["reason"] == "the key is missing"
    assert pq.read_table(job / "undated").num_rows == 1


def test_the_job_writes_an_alert_when_it_is_raised_and_when_it_closes(job):
    found = [row for row in pq.read_table(job / "incidents").to_pylist() if row["key"] == "a"]
    assert sorted((row["open"], row["actual"], row["alert_at"]) for row in found) == [
        (is_open, 9999, "2024-01-02T09:20:00Z") for is_open in (False, True)
    ]


def test_learning_stops_at_a_time_given_as_text():
    found = apply("LearnPerKey", LEARN | {"learn_until": "2024-01-01T10:00Z"}, readings("a", n=100))
    assert sum(row.status == "passed" for row in found.predictions) == 39


def test_the_job_writes_the_interval(job):
    found = pq.read_table(job / "predictions").sort_by("event_time").to_pylist()
    model, rows = jobs_model(), readings("a", 3)
    observe(rows[:-1], model, timed=True)
    x = {name: rows[-1][name] for name in FEATURES}
    interval = model.predict_one(x, t=rows[-1]["time"], with_interval=True)
    last = [row for row in found if row["key"] == "a"][-1]
    assert (last["lower"], last["upper"]) == pytest.approx((interval.lower, interval.upper))


def test_the_job_clusters_each_day(job):
    days = pq.read_table(job / "centers").sort_by("window_start").to_pylist()
    assert [day["window_start"] for day in days] == ["2024-01-01T00:00:00Z", "2024-01-02T00:00:00Z"]
    for day in days:
        assert sorted(wind for wind, _ in day["centers"]) == pytest.approx([5, 10, 15], abs=0.3)
    assert [row["power"] for row in pq.read_table(job / "far_rows")["row"].to_pylist()] == [
        9999
    ] * 2
    assert pq.read_table(job / "unclustered")["key"].to_pylist() == ["all"]


def test_a_later_job_goes_on_from_the_saved_models(job):
    model = observe(readings("a", 3), jobs_model(), timed=True)[0]
    rows = readings("a", 3, n=400)[-20:]
    found = apply("LearnPerKey", LEARN | {"key": "turbine", "warm_start": str(job)}, rows)
    assert by_time(found.predictions) == [v.prediction for v in observe(rows, model, timed=True)[1]]


def test_a_classifier_with_a_filter_and_no_key():
    rows = [row | {"power": row["power"] > 20} for row in readings("a", n=100)]
    model = {"type": "RobustLogisticRegression", "config": {"filter": {"k": 5, "window": 50}}}
    found = apply("LearnPerKey", LEARN | {"model": model}, rows)
    expected, verdicts = observe(
        rows, RobustLogisticRegression(filter=TopKFilter(5, window=50)), timed=True
    )
    assert by_time(found.predictions) == [verdict.prediction for verdict in verdicts]
    [saved] = found.models
    assert bare([(saved.key, json.loads(saved.snapshot))]) == [("all", expected.to_dict())]


def test_keys_are_clustered_apart_and_become_text():
    config = {"key": "turbine", "n_clusters": 1, "n_outliers": 0, "features": ["power"]}
    rows = readings(1, 3, n=30) + readings(2, 40, n=30)
    centers = {row.key: row.centers for row in apply("ClusterWithOutliers", config, rows).centers}
    assert centers == {
        key: [[pytest.approx(sum(row["power"] for row in part) / 30)]]
        for key, part in {"1": rows[:30], "2": rows[30:]}.items()
    }


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"key": "Turbine"}, "no field 'Turbine'; its fields are .*'turbine'"),
        ({"features": "wind"}, "features must be a list"),
        ({"model": {"type": "Forest"}}, "must be RobustLinearRegression or"),
        ({"model": {"lags": 2}}, "takes a type and a config"),
        ({"time": "time"}, "AssignTimestamps"),
        ({"expire": 60}, "unexpected keyword argument 'expire'"),
    ],
)
def test_mistakes_are_named_before_the_job_runs(config, message):
    with pytest.raises(ValueError, match=message):
        apply("LearnPerKey", LEARN | config, readings("a", n=2))


def test_a_forecaster_gives_forecasts():
    rows, model = readings("a", 3), RobustForecaster()
    for row in rows:
        model.learn_one(row["power"], t=row["time"])
    config = {"features": [], "model": {"type": "RobustForecaster"}, "horizon": {"hours": 2}}
    out = apply("LearnPerKey", LEARN | config, rows)
    assert by_time(out.forecasts) == model.forecast(timedelta(hours=2)) != []


def test_with_no_target_the_features_are_channels():
    table = shifted(machine(300, 4), "c2", 250, 255, 2)
    rows = table.assign(time=range(300)).to_dict("records")
    out = apply("LearnPerKey", {"features": list(table), "with_expected": True}, rows)
    verdicts = RobustChannels().observe_many(table, with_expected=True)
    found = sorted(out.predictions, key=lambda row: row.event_time)
    assert [row.score for row in found] == verdicts.score.tolist()
    assert found[250].expected.c2 == verdicts.expected[250, 2]
    assert {each.channel for row in out.incidents for each in row.channels} == {"c2"}


def test_rules_and_peers_are_options_and_changes_a_second_input():
    rows = [row for key in (1, 2, 3) for row in readings(key, key, n=60)]
    start = min(row["time"] for row in rows)
    spec = f"""
        type: composite
        transforms:
          - {{name: Made, type: Create, config: {{elements: {json.dumps(rows)}}}}}
          - name: Rows
            type: AssignTimestamps
            input: Made
            config: {{language: python, timestamp: time}}
          - name: Changes
            type: Create
            config: {{elements: [{{key: "2", high: -1000.0}}, {{key: "3", high: .nan}}]}}
          - name: Fleet
            type: LearnPerKey
            input: {{rows: Rows, rule_changes: Changes}}
            config:
              {{key: turbine, target: power, features: [], peers: true,
                rules: [{{key: 1, start: {start}, end: "2030-01-01T00:00Z"}}]}}
        output: {{predictions: Fleet.predictions, told: Fleet.incidents, invalid: Fleet.invalid}}
    """
    step = YamlTransform(spec, providers=[yaml_provider.python(PROVIDER, None)])
    out = run(lambda job: {n: it | n >> beam.Reshuffle() for n, it in (job | step).items()})
    assert [row.key for row in out.predictions if row.status == "planned"] == ["1"] * 60
    assert [row.key for row in out.told if row.kind == "limit"] == ["2"]
    assert [(row.row, "high must be" in row.reason) for row in out.invalid] == [(None, True)]
