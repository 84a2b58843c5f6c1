import gzip
import json
import random
from collections import defaultdict
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from beam_robust import Prediction
from beam_robust.cli.parameters import LAGS_ALONE
from river_ext import RobustLinearRegression, RobustLogisticRegression, from_dict
from tests.beam_robust.cli.command import LEARN, SPIKE, TURBINES, farm, instant, refusal, run, save

pytestmark = pytest.mark.usefixtures("rows")


def plain_loop(rows, model=RobustLinearRegression, features=("wind", "temp"), **options):
    models = defaultdict(lambda: model(**{"curves": "auto", "seasons": "auto"} | options))
    verdicts = {}
    for row in sorted(rows, key=lambda row: row["time"]):
        x = {name: row[name] for name in features}
        verdict = models[row["turbine"]].observe_one(x, row["power"], t=instant(row["time"]))
        verdicts[row["turbine"], instant(row["time"])] = verdict.prediction, verdict.status
    return verdicts


@pytest.mark.parametrize("file_format", ["csv", "jsonl", "parquet"])
def test_shuffled_rows_are_predicted_as_by_a_sorted_loop(rows, file_format):
    random.Random(0).shuffle(rows)
    save(rows)
    outputs = run(f"{LEARN} --format {file_format}")
    assert outputs.verdicts() == plain_loop(rows)
    assert outputs.read == len(outputs["predictions"]) == len(rows)
    assert sorted(model["key"] for model in outputs["models"]) == TURBINES
    [outlier] = outputs["outliers"]
    assert rows[int(outlier["line"]) - 2].items() >= SPIKE.items()
    assert float(outlier.get("row", outlier)["power"]) == 9999
    assert "'007', 2024-01-05 04:00 UTC: power jumped to 9999 where" in outputs.printed


def test_files_of_every_kind_are_one_input(rows):
    Path("in").mkdir()
    Path("in/a.tsv").write_text(
        "\n".join("\t".join(map(str, cells)) for cells in [rows[0], *map(dict.values, rows[::3])])
    )
    lines = "\n".join(map(json.dumps, rows[1::3]))
    Path("in/b.jsonl.gz").write_bytes(gzip.compress(lines.encode()))
    pq.write_table(pa.Table.from_pylist(rows[2::3]), "in/c.parquet", row_group_size=50)
    assert run(LEARN.replace("farm.csv", "in/*")).verdicts() == plain_loop(rows)


def test_beams_options_are_passed_on(rows):
    options = "--runner FnApiRunner --direct_num_workers 2 --direct_running_mode=multi_threading"
    assert run(f"{LEARN} {options}").verdicts() == plain_loop(rows)
    assert "Unexpected pipeline runner" in refusal(f"{LEARN} --runner Nothing", "other")


def test_lags_need_no_features(rows):
    outputs = run(LEARN.replace("--features wind,temp", "--lags 3"))
    assert outputs.verdicts() == plain_loop(rows, features=(), lags=3)


def test_with_no_features_lags_or_seasons_it_says_what_it_predicts_from(rows):
    line = LEARN.replace("--features wind,temp", "")
    outputs = run(f"{line} --no-seasons")
    assert outputs.verdicts() == plain_loop(rows, features=(), lags=LAGS_ALONE, seasons=None)
    assert f"from {LAGS_ALONE} earlier values." in outputs.printed
    assert outputs.summary["job"]["lags"] == LAGS_ALONE
    outputs = run(f"{line} --lags 0 --overwrite")
    assert outputs.verdicts() == plain_loop(rows, features=())
    assert "Note" not in outputs.printed


def test_a_label_with_no_features_is_predicted_from_the_time(rows):
    rows = [row | {"power": row["wind"] > 9} for row in rows]
    save(rows)
    line = LEARN.replace("--features wind,temp", "--classify")
    outputs = run(line)
    assert outputs.verdicts() == plain_loop(rows, RobustLogisticRegression, features=())
    assert "predicted from the time of day and week." in outputs.printed
    assert {(row["lower"], row["upper"]) for row in outputs["predictions"]} == {("", "")}
    assert "Add --features, or" in refusal(f"{line} --no-seasons")


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("--no-curves", {"curves": None}),
        ("--no-seasons", {"seasons": None}),
        ("--no-curves --no-seasons", {"curves": None, "seasons": None}),
        ("--timezone Asia/Tokyo", {"timezone": "Asia/Tokyo"}),
    ],
)
def test_flags_shape_the_model(rows, flags, options):
    outputs = run(f"{LEARN} {flags}")
    assert outputs.verdicts() == plain_loop(rows, **options)
    model = from_dict(json.loads(outputs["models"][0]["snapshot"]))
    expected = {"curves": True, "seasons": True, "timezone": "UTC"}
    expected |= {name: value or False for name, value in options.items()}
    assert [bool(model.curves), bool(model.seasons), model.timezone] == list(expected.values())
    assert outputs.summary["job"].items() >= expected.items()


@pytest.mark.parametrize("file_format", ["csv", "jsonl", "parquet"])
def test_predictions_end_with_the_interval(file_format):
    predictions = run(f"{LEARN} --format {file_format}")["predictions"]
    assert list(predictions[0]) == [*Prediction._fields[:8], "lower", "upper"]
    assert {predictions[0]["lower"], predictions[0]["upper"]} <= {"", None}
    learned = [row for row in predictions if row["status"] == "learned"]
    inside = [float(r["lower"]) < float(r["target"]) < float(r["upper"]) for r in learned]
    assert sum(inside) > 0.9 * len(learned)


def test_without_a_key_there_is_one_model():
    rows = farm(turbines=["all"])
    save(rows)
    outputs = run(LEARN.replace("--key turbine", ""))
    assert outputs.verdicts() == plain_loop(rows)
    assert [model["key"] for model in outputs["models"]] == ["all"]


@pytest.mark.parametrize(
    ("option", "labels"), [("--classify", ["No", "yes"]), ("--positive stop", ["run", "STOP"])]
)
def test_a_label_is_predicted_by_its_probability(rows, option, labels):
    save([row | {"power": labels[row["wind"] > 9]} for row in rows])
    assert "--classify" in refusal(LEARN)
    assert "--lags is for a numeric target" in refusal(f"{LEARN} {option} --lags 1")
    labelled = [row | {"power": row["wind"] > 9} for row in rows]
    assert run(f"{LEARN} {option}").verdicts() == plain_loop(labelled, RobustLogisticRegression)


def test_text_and_named_codes_are_categories(rows):
    rows = [row | {"temp": str(i % 4), "mode": "ab"[i % 2]} for i, row in enumerate(rows)]
    save(rows)
    outputs = run(f"{LEARN},mode --categories temp")
    assert outputs.verdicts() == plain_loop(rows, features=("wind", "temp", "mode"))
    assert "'mode' holds text" in outputs.printed


def test_a_sentinel_is_no_value_and_a_row_out_of_range_is_invalid(rows):
    rows[200]["power"] = rows[210]["temp"] = -999
    rows[220]["wind"], rows[230]["wind"] = 0, 101
    save(rows)
    outputs = run(f"{LEARN} --sentinel -999 --sentinel wind=0 --range wind=:100")
    rows[200]["power"] = rows[210]["temp"] = rows[220]["wind"] = None
    del rows[230]
    assert outputs.verdicts() == plain_loop(rows)
    assert outputs.rows["unlabelled"] == 1
    [invalid] = outputs["invalid"]
    assert (invalid["line"], json.loads(invalid["row"])["wind"]) == ("232", "101")


@pytest.mark.parametrize("file_format", ["csv", "jsonl", "parquet"])
def test_a_bad_row_costs_only_itself_and_can_be_found(rows, file_format):
    faults = {
        110: {"turbine": ""},
        120: {"time": "soon"},
        130: {"wind": "gusty"},
        140: {"time": "2099-01-01T00:00:00Z"},
        150: {"time": "1970-01-01T00:00:00Z"},
        160: {"power": "inf"},
    }
    save([row | faults.get(i, {}) for i, row in enumerate(rows)])
    outputs = run(f"{LEARN} --format {file_format}")
    assert outputs.read == len(rows)
    assert sorted((row["file"], int(row["line"]) - 2) for row in outputs["invalid"]) == [
        ("farm.csv", i) for i in faults
    ]
    assert sum(outputs.summary["invalid_reasons"].values()) == len(faults)
    assert outputs.verdicts() == plain_loop([r for i, r in enumerate(rows) if i not in faults])


def test_no_cell_of_a_csv_output_is_a_formula(rows):
    keys = dict(zip(TURBINES, ["=1+1", "@SUM(A1)", "'-x"], strict=True))
    save([row | {"turbine": keys[row["turbine"]], "+note": "-2+3", "n": "-2"} for row in rows])
    outputs = run(LEARN)
    for name in ("predictions", "models"):
        assert {record["key"] for record in outputs[name]} == {f"'{k}" for k in keys.values()}
    [outlier] = outputs["outliers"]
    assert (outlier["turbine"], outlier["'+note"], outlier["n"]) == ("'=1+1", "'-2+3", "-2")


def test_the_users_columns_may_have_the_names_of_ours(rows):
    names = {"turbine": "row", "time": "key", "power": "target", "wind": "file", "temp": "_line"}
    save([{names[name]: value for name, value in row.items()} for row in rows])
    outputs = run("learn farm.csv --key row --time key --target target --features file,_line")
    assert outputs.verdicts() == plain_loop(rows)
    [outlier] = outputs["outliers"]
    assert (outlier["key"], outlier["row.key"]) == (SPIKE["turbine"], SPIKE["time"])
