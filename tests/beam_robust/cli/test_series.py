"""The command with no features: the forecaster and its forecasts. And with more than two labels."""

import json
import re
from datetime import timedelta
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from beam_robust.cli import main
from river_ext import RobustForecaster
from tests.beam_robust.cli.command import LEARN, Outputs, farm, instant, refusal, run, save, table

pytestmark = pytest.mark.usefixtures("rows")  # For its working folder.
ALONE = LEARN.replace(" --features wind,temp", "")


def looped(rows, key, **options):
    model = RobustForecaster(**options)
    own = [row for row in rows if row["turbine"] == key]
    return model, [model.observe_one(row["power"], instant(row["time"]))[:2] for row in own]


def forecasts(outputs, key):
    return [float(row["prediction"]) for row in outputs["forecasts"] if row["key"] == key]


def inspected(folder, key):
    return (
        CliRunner().invoke(main, ["inspect", folder, "--key", key], catch_exceptions=False).output
    )


@pytest.mark.parametrize("horizon", ["6", "6h"])
def test_with_no_features_it_is_a_forecasters_loop(horizon):
    save(rows := farm())
    outputs, (model, verdicts) = run(f"{ALONE} --horizon {horizon}"), looped(rows, "007")
    assert [
        each for (key, _), each in sorted(outputs.verdicts().items()) if key == "007"
    ] == verdicts
    assert forecasts(outputs, "007") == model.forecast(6) and len(outputs["forecasts"]) == 18
    first, last = outputs["forecasts"][0], instant(rows[-1]["time"])
    assert (instant(first["made_at"]), instant(first["event_time"])) == (
        last,
        last + timedelta(hours=1),
    )
    assert "from its own past" in outputs.printed
    assert len(re.findall('"forecast": ?{', Path("out/report.html").read_text())) == 3
    assert "A cycle of 6 hours" in inspected("out", "7")


def test_a_resumed_run_and_predict_go_on_with_the_forecasters_and_their_turn():
    rows = [row | {"power": row["power"] % 360} for row in farm()]
    save(rows[:300])
    run(f"{ALONE} --circular 360", "first")
    save([*rows[300:], rows[-1] | {"turbine": "new"}])
    expected = looped(rows, "7", circular=360)[0].forecast(4)
    assert forecasts(run(f"{ALONE} --resume first --horizon 4"), "7") == expected
    snapshots = (json.loads(row["snapshot"]) for row in Outputs("out")["models"])
    assert [each["options"]["circular"] for each in snapshots] == [360] * 4
    assert forecasts(run("predict farm.csv --models first --horizon 4", "scored"), "7") == expected
    Path("none.csv").write_text("turbine,time,power\n")
    assert forecasts(run("predict none.csv --models out --horizon 4", "bare"), "7") == expected
    assert {each["made_at"] for each in Outputs("bare")["forecasts"]} == {rows[-1]["time"]}
    assert "--circular" in refusal(f"{ALONE} --resume first --circular 24")


def test_a_folder_keeps_each_days_forecasts_once():
    rows, line = farm(), f"{ALONE.replace(' --key turbine', '')} --horizon 4"
    for part, options in (rows[:300], ""), (rows[:300], "--resume out"), (rows, "--resume out"):
        save(part[::3])
        run(f"{line} {options}")
    made = sorted(each["made_at"] for each in table("forecasts"))
    assert made == [rows[297]["time"]] * 4 + [rows[-1]["time"]] * 4


def test_saved_regressions_go_on_as_what_they_are():
    save(farm()[:300])
    run(f"{ALONE} --lags 3", "first")
    save(farm()[300:])
    models = run(f"{ALONE} --resume first")["models"]
    assert {json.loads(row["snapshot"])["model"] for row in models} == {"RobustLinearRegression"}
    assert "--horizon is for" in refusal(f"{ALONE} --resume first --horizon 3")


@pytest.mark.parametrize(
    "options",
    ["--features wind --horizon 3", "--lags 2 --circular 360", "--horizon 0", "--horizon soon"],
)
def test_options_that_do_not_suit_are_refused(options):
    save(farm(3))
    assert options.split()[-2] in refusal(f"{ALONE} {options}")


@pytest.mark.parametrize("names", [["calm", "<b>fresh", "gale"], ["0", "1", "2"]])
def test_more_than_two_labels_are_classes(names):
    rows = [row | {"power": names[int(np.digitize(row["wind"], [5, 9]))]} for row in farm()]
    save(rows[:330])
    first = run(f"{LEARN} --classify", "first")
    assert "Each value of 'power' is a class" in first.printed and first.rows["invalid"] == 0
    save([row for row in rows[330:] if row["power"] != names[2]])
    found = run(f"{LEARN} --resume first")["predictions"]
    assert np.mean([row["target"] == row["prediction"] for row in found]) > 0.6
    assert {row["target"] for row in found} == set(names[:2])
    page = Path("first/report.html").read_text()
    assert "of the labels predicted wrongly" in page and "<b>fresh" not in page
    assert f"{names[2]!r} against the rest" in inspected("out", "7")
