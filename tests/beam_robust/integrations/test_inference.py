import datetime
import json
import math

import apache_beam as beam
import pyarrow as pa
import pytest
from apache_beam.ml.inference.base import RunInference
from apache_beam.utils.timestamp import Timestamp

from beam_robust.cli.writing.formats import encode
from beam_robust.integrations.inference import SnapshotModelHandler
from beam_robust.integrations.saved_models import read_snapshots
from river_ext import RobustForecaster, RobustLinearRegression, RobustLogisticRegression
from tests.beam_robust.integrations.turbines import START, observe, readings
from tests.beam_robust.runners import run

ROW = {"wind": 8.0, "temp": 10.0}


def save(path, models):
    """Write models as the command does."""
    snapshots = [json.dumps(model.to_dict()) for model in models.values()]
    table = pa.table({"key": list(models), "snapshot": snapshots})
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(encode(table, path.suffix[1:]))
    return path


def serve(path, *inputs, **options):
    handler = SnapshotModelHandler(path, **options)
    return [result.inference for result in handler.run_inference(inputs, handler.load_model())]


@pytest.fixture(scope="module")
def models():
    return {"7": observe(readings("7", 3))[0], "b": observe(readings("b", 40))[0]}


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_keys_come_back_as_they_were_saved(tmp_path, models, suffix):
    keys = ["007", "NA", "", "=1+1", "'=1", "'quoted", "-5", "'-5", "@home", 'a,"b"\nc', "Zürich"]
    out = tmp_path / "run [1]"
    file = save(out / "models" / f"part-0.{suffix}", dict.fromkeys(keys, models["b"]))
    (out / "models" / f".part-1.{suffix}").write_text("half written")
    for path in (out, f"{out}/", out / "models", file, tmp_path / "run*" / "models" / "part-*"):
        assert list(read_snapshots(path)) == [(key, models["b"].to_dict()) for key in keys]


def test_run_inference_predicts_with_each_keys_model(tmp_path, models):
    save(tmp_path / "models" / "part-0.parquet", models)
    pairs = [(7, ROW), ("b", beam.Row(**ROW)), ("new", ROW)]
    results = run(
        lambda p: {"out": p | beam.Create(pairs) | RunInference(SnapshotModelHandler(tmp_path))}
    ).out
    verdicts = {result.example[0]: result.inference for result in results}
    assert verdicts[7].prediction == models["7"].predict_one(ROW) == pytest.approx(22, abs=0.2)
    assert verdicts["b"].prediction == pytest.approx(318, abs=0.2)
    assert verdicts["new"].status == "invalid"
    assert "no model was saved for the key 'new'" in verdicts["new"].reason


@pytest.mark.parametrize("sharing", [{"large_model": True}, {"model_copies": 2}])
def test_models_in_another_process_predict_the_same(tmp_path, models, sharing):
    handler = SnapshotModelHandler(save(tmp_path / "m.csv", models), **sharing)
    inputs = [(key, ROW) for key in models]
    found = run(lambda p: {"results": p | beam.Create(inputs) | RunInference(handler)}).results
    assert {each.example[0]: each.inference.prediction for each in found} == {
        key: model.predict_one(ROW) for key, model in models.items()
    }


def test_of_several_snapshots_the_furthest_is_served(tmp_path, models):
    save(tmp_path / "part-0.jsonl", {"b": models["b"]})
    save(tmp_path / "part-1.jsonl", {"b": observe(readings("b", 3, n=50))[0]})
    assert serve(tmp_path, ROW)[0].prediction == models["b"].predict_one(ROW)


def test_other_fields_are_ignored_and_bad_rows_spoil_no_batch(tmp_path, models):
    extra = ROW | {"time": datetime.date(2024, 1, 1), "tags": ["x"]}
    inputs = [("b", extra), ("b", {"wind": "calm"}), ("b", {"Wind": 8}), ROW, ("b", 5)]
    good, *bad = serve(save(tmp_path / "m.csv", models), *inputs)
    assert good.prediction == models["b"].predict_one(ROW)
    causes = ["'calm'", "none of the model's features", "give (key, row) pairs", "not int"]
    for verdict, cause in zip(bad, causes, strict=True):
        assert verdict.status == "invalid" and cause in verdict.reason


def test_a_classifier_gives_a_probability_and_codes_are_categories(tmp_path):
    model = RobustLogisticRegression()
    for index in range(300):
        model.learn_one({"gate": str(index % 2)}, index % 2 == 1)
    shut, opened = serve(save(tmp_path / "m.csv", {"all": model}), {"gate": 0}, {"gate": "1"})
    assert 0 < shut.prediction < 0.1 and 0.9 < opened.prediction < 1


@pytest.fixture(scope="module")
def seasonal():
    """It has learned a target that is 10 higher at 06:00 UTC than on average."""
    model = RobustLinearRegression(seasons="auto")
    for hour in range(1500):
        y = 10 * math.sin(2 * math.pi * hour / 24) + hour % 5 / 10
        model.learn_one({}, y, t=START + 3600 * hour)
    return model


def test_seasons_are_served_at_the_rows_time(tmp_path, seasonal, caplog):
    six = datetime.datetime(2024, 3, 4, 6, tzinfo=datetime.UTC)
    seconds = six.timestamp()
    times = [six, six.replace(tzinfo=None), seconds, Timestamp(seconds), "2024-03-04T08:00+02:00"]
    rows = [{"at": time} for time in [*times, None, "noon", math.inf]]
    *good, absent, text, infinite = serve(
        save(tmp_path / "m.csv", {"a": seasonal}), *rows, time="at"
    )
    assert {verdict.prediction for verdict in good} == {seasonal.predict_one({}, t=six)}
    assert good[0].prediction == pytest.approx(10, abs=1)
    assert absent.status == text.status == infinite.status == "invalid"
    assert "no time in 'at'" in absent.reason and "'noon'" in text.reason
    assert "seasons" not in caplog.text


def test_with_no_time_the_seasons_are_left_out_and_it_says_so(tmp_path, seasonal, caplog):
    [verdict] = serve(save(tmp_path / "m.csv", {"a": seasonal}), {"at": START})
    assert verdict.prediction == seasonal.predict_one({})
    assert "time=FIELD" in caplog.text


def test_a_new_path_replaces_the_models(tmp_path, models):
    handler = SnapshotModelHandler(save(tmp_path / "old.csv", {"old": models["b"]}))
    handler.update_model_path(str(save(tmp_path / "new.csv", {"new": RobustLinearRegression()})))
    assert list(handler.load_model()) == ["new"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("model.pkl", "", "has no saved models"),
        ("readings.csv", "wind,power\n1,2\n", "readings.csv is not a file of models"),
        ("cut.parquet", "PAR1", "cut.parquet is not a file of models"),
        ("m.jsonl", '{"key": "a", "snapshot": {"version": 99}}', "model of 'a'.*version 99"),
    ],
)
def test_what_is_not_a_model_is_named(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(ValueError, match=message):
        SnapshotModelHandler(tmp_path).load_model()


def test_a_forecaster_predicts_for_the_rows_time(tmp_path):
    model = RobustForecaster()
    model.learn_many([hour % 24 for hour in range(240)], [3600 * hour for hour in range(240)])
    path = save(tmp_path / "models.csv", {"a": model})
    found = serve(path, {"at": 3600 * 245}, {"at": 3600 * 260}, time="at")
    assert [verdict.prediction for verdict in found] == pytest.approx([5, 20], abs=0.5)
