from pathlib import Path

import pytest

from tests.beam_robust.cli.command import LEARN, TURBINES, contents, farm, refusal, run, save

pytestmark = pytest.mark.usefixtures("rows")


@pytest.mark.parametrize(
    ("file_format", "line"),
    [
        ("csv", LEARN),
        ("jsonl", LEARN),
        ("parquet", LEARN),
        ("csv", LEARN.replace("--key turbine", "")),
    ],
)
def test_two_runs_predict_as_one(file_format, line):
    rows = farm(turbines=["007", "=7", "-7"] if "--key" in line else ["007"])
    save(rows)
    whole = run(f"{line} --lags 2", "whole").verdicts()
    half = len(rows) // 2
    save(rows[:half])
    first = run(f"{line} --lags 2 --format {file_format}").verdicts()
    save(rows[half:])
    second = run(f"{line} --resume out").verdicts()
    assert (len(first), len(second)) == (half, half)
    assert second.items() <= whole.items()


def test_a_key_with_no_new_rows_keeps_its_model(rows):
    save(rows[:300])
    before = {model["key"]: model["snapshot"] for model in run(LEARN)["models"]}
    save([row for row in rows[300:] if row["turbine"] == "7"])
    after = {model["key"]: model["snapshot"] for model in run(f"{LEARN} --resume out")["models"]}
    assert [before[key] == after[key] for key in TURBINES] == [True, False, True]


def test_the_models_must_fit_the_job():
    run(f"{LEARN} --lags 1")
    before = contents("out")
    for line, message in {
        f"{LEARN} --lags 2": "learned with --lags 1",
        LEARN.replace(",temp", ""): "learned with --features wind,temp",
        f"{LEARN} --classify": "learned with no --classify",
        LEARN.replace("--key turbine", ""): "one model for each 'turbine'",
    }.items():
        assert message in refusal(f"{line} --resume out")
    assert "nowhere has no models" in refusal(f"{LEARN} --resume nowhere")
    assert contents("out") == before


def test_a_damaged_model_is_named():
    run(LEARN)
    part = Path("out/models/part-00000.csv")
    part.write_text(part.read_text()[:-100])
    message = refusal(f"{LEARN} --resume out")
    assert "part-00000.csv is not a file of models" in message
    assert "Traceback" not in message
