import json
from pathlib import Path

import pytest

import river_ext
from river_ext.monitor.monitor import from_entry
from tests.beam_robust.cli.command import (
    CLUSTER,
    LEARN,
    TURBINES,
    contents,
    farm,
    refusal,
    run,
    save,
)

pytestmark = pytest.mark.usefixtures("rows")

# What the first release wrote for the farm's first 300 rows, with --lags 1, less its report.
RELEASED = Path(__file__).parents[2] / "golden" / "learn_v1"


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
    second = run(f"{line} --resume out --format csv").verdicts()
    assert (len(first), len(second)) == (half, half)
    assert second.items() <= whole.items()


def test_a_key_with_no_new_rows_keeps_its_model(rows):
    def models(outputs):
        return {model["key"]: json.loads(model["snapshot"]) for model in outputs["models"]}

    save(rows[:300])
    before = models(run(LEARN))
    save([row for row in rows[300:] if row["turbine"] == "7"])
    after = models(run(f"{LEARN} --resume out"))
    for key in set(TURBINES) - {"7"}:  # Its monitor has only seen the time pass.
        old, new = (from_entry(each[key].pop("monitor"))[0] for each in (before, after))
        old.advance(new.clock)
        assert old.to_bytes() == new.to_bytes()
    assert [before[key] == after[key] for key in TURBINES] == [True, False, True]


def test_the_models_must_fit_the_job():
    run(f"{LEARN} --lags 1")
    before = contents("out")
    for line, message in {
        f"{LEARN} --lags 2": "learned with --lags 1",
        LEARN.replace(",temp", ""): "learned with --features wind,temp",
        f"{LEARN} --no-curves": "learned with --curves",
        f"{LEARN} --no-seasons": "learned with --seasons",
        f"{LEARN} --classify": "learned with no --classify",
        LEARN.replace("--key turbine", ""): "learned with --key turbine",
    }.items():
        assert message in refusal(f"{line} --resume out")
    assert "nowhere has no models" in refusal(f"{LEARN} --resume nowhere")
    assert contents("out") == before


def test_rows_that_an_earlier_run_learned_are_not_learned_again(rows):
    whole = run(f"{LEARN} --lags 2", "whole").verdicts()
    save(rows[:300])
    run(f"{LEARN} --lags 2")
    save(rows)
    outputs = run(f"{LEARN} --resume out")
    assert outputs.rows["late"] == outputs.summary["repeated"] == 300
    assert len(outputs.verdicts()) == 132 and outputs.verdicts().items() <= whole.items()


@pytest.mark.parametrize("line", [LEARN, CLUSTER])
def test_the_reading_options_are_remembered_until_they_are_given_again(rows, line):
    def day(number, options):
        part = [dict(row) for row in rows[144 * number :][:144]]
        part[0]["power"], part[1]["wind"], part[2]["wind"] = -1, -2, "off"
        save(part)
        outputs = run(f"{line} {options}")
        json.loads(Path("out/summary.json").read_text(), parse_constant=pytest.fail)
        changes = [note for note in outputs.summary["warnings"] if "resumed run" in note]
        return outputs.summary["invalid_reasons"], outputs.rows.get("unlabelled"), changes

    first = day(0, "--sentinel -1 --range wind=0: --missing off")
    assert day(1, "--resume out --missing off") == first
    reasons, _, [warning] = day(2, "--resume out --range wind=-5:")
    assert warning.startswith("--range differs")
    assert sum(reasons.values()) == sum(first[0].values()) - 1


def test_a_date_order_that_one_day_settled_holds_for_the_next(rows):
    for day, resume in (("31/01/2024", ""), ("01/02/2024", "--resume out")):
        save([row | {"time": f"{day} {row['time'][11:16]}"} for row in rows[:72]])
        outputs = run(f"{LEARN} {resume}")
    assert outputs["predictions"][0]["event_time"].startswith("2024-02-01")


def test_one_key_can_start_afresh(rows):
    save(rows[:300])
    run(LEARN)
    save(rows[300:])
    assert "'8', which has no model" in refusal(f"{LEARN} --resume out --reset 8")
    assert "name it with --resume" in refusal(f"{LEARN} --reset 7")
    predictions = run(f"{LEARN} --resume out --reset 7")["predictions"]
    assert [row["key"] for row in predictions if row["status"] == "warming"] == ["7"] * 32


def test_a_folder_that_has_lost_a_model_is_refused():
    run(LEARN)
    part = Path("out/models/part-00000.csv")
    part.write_text("".join(part.read_text().splitlines(keepends=True)[:-1]))
    assert "saved 3 models, and only 2 are left" in refusal(f"{LEARN} --resume out")


def test_a_damaged_model_is_named():
    run(LEARN)
    part = Path("out/models/part-00000.csv")
    part.write_text(part.read_text()[:-100])
    message = refusal(f"{LEARN} --resume out")
    assert "part-00000.csv is not a file of models" in message
    assert "Traceback" not in message


def options_of(outputs):
    models = [river_ext.from_dict(json.loads(row["snapshot"])) for row in outputs["models"]]
    return [(each.lags, bool(each.curves), bool(each.seasons), each.timezone) for each in models]


@pytest.mark.parametrize("was_live", [False, True])
def test_a_new_key_gets_the_options_of_the_old_ones(rows, was_live):
    run(f"{LEARN} --lags 1 --no-curves --timezone Asia/Tokyo", "first")
    if was_live:
        Path("first/summary.json").unlink()
        Path("first/manifest.json").unlink()
    save([row | {"turbine": "new"} for row in rows[::3]])
    assert options_of(run(f"{LEARN} --resume first")) == [(1, False, True, "Asia/Tokyo")] * 4
    assert "learned with --no-curves" in refusal(f"{LEARN} --curves --resume first")


def test_another_timezone_reads_the_input_and_leaves_the_models_clock(rows):
    save(rows[:300])
    run(f"{LEARN} --timezone Asia/Tokyo", "first")
    save([row | {"time": row["time"].removesuffix("Z")} for row in rows[300:]])
    kept, other = run(f"{LEARN} --resume first"), run(f"{LEARN} --resume first --timezone UTC", "b")
    assert kept["late"][0]["event_time"] == "2024-01-04T19:00:00Z"  # So these are now in the past.
    assert other["predictions"][0]["event_time"] == "2024-01-05T04:00:00Z"
    assert options_of(other) == options_of(kept) == [(0, True, True, "Asia/Tokyo")] * 3
    assert "stay on Asia/Tokyo time" in other.printed and "stay on" not in kept.printed


def test_a_fleet_of_the_first_release_stays_linear(rows):
    save([*rows[300:], *(row | {"turbine": "new"} for row in rows[::3])])
    outputs = run(f"{LEARN} --resume '{RELEASED}' --timezone Asia/Tokyo")
    assert options_of(outputs) == [(1, False, False, "UTC")] * 4
    assert "learned with --no-seasons" in refusal(f"{LEARN} --seasons --resume '{RELEASED}'")


def test_a_run_of_the_first_release_goes_on(rows):
    save(rows[300:])
    outputs = run(f"{LEARN} --resume '{RELEASED}'")
    assert outputs.summary["job"]["lags"] == 1
    assert (outputs.rows["warming"], outputs.rows["filtered"]) == (0, 1)
    (spike,) = outputs["outliers"]
    assert spike["key"] == "007"
    assert float(spike["prediction"]) == pytest.approx(405.71339367929676, rel=1e-9)
    learned = [row for row in outputs["predictions"] if row["status"] == "learned"]
    assert max(abs(float(row["target"]) - float(row["prediction"])) for row in learned) < 2
    for model in outputs["models"]:
        assert river_ext.from_dict(json.loads(model["snapshot"])).n_seen == 144


def test_a_unit_is_remembered_through_an_empty_day(rows):
    def in_unit(part, unit):
        save([row | {"power": f"{row['power']} {unit}"} for row in part])

    in_unit(rows[:200], "kW")
    run(LEARN)
    Path("farm.csv").write_text(",".join(rows[0]) + "\n")
    run(f"{LEARN} --resume out")
    in_unit(rows[200:], "W")
    assert "'power' is 'W', and in out it was 'kW'" in refusal(f"{LEARN} --resume out")
    save(rows[200:])
    assert "'power' is none" in run(f"{LEARN} --resume out").summary["warnings"][0]
