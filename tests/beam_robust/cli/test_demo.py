import json

import river_ext
from river_ext.linear import effects
from tests.beam_robust.cli.command import LEARN, Outputs, contents, invoke, run

GLITCH = ("EWR", "2013-02-12T08:00:00Z", 1048.36058)


def test_both_jobs_flag_the_glitch_and_the_model_is_unharmed(tmp_path):
    result = invoke("demo --format jsonl", str(tmp_path))
    assert result.exit_code == 0, result.output
    for job in ("learn", "cluster"):
        outputs = Outputs(tmp_path / job)
        assert outputs.read == 26_115
        rows = [record["row"] for record in outputs["outliers"]]
        assert GLITCH in [(row["origin"], row["time_hour"], row["wind_speed"]) for row in rows]
    assert result.stdout.count("2013-02-12 08:00 UTC: wind_speed jumped to 1,048 where") == 2

    for saved in Outputs(tmp_path / "curves")["models"]:
        model = river_ext.from_dict(saved["snapshot"])
        assert effects.curves(model)["dewp"].in_use
        assert effects.seasons(model)[86400].in_use

    summary = json.loads((tmp_path / "summary.json").read_text())
    assert summary["rows"] == Outputs(tmp_path / "learn").summary["rows"]
    errors = {row["period"]: row for row in summary["mean_absolute_errors"]}
    assert len(errors) == 6
    for row in errors.values():
        assert row["ours"] < min(row["river"], row["last_value"])
        assert f"{row['river']:.2f}" in result.stdout
    assert errors["EWR, March"]["river"] > 20 * errors["EWR, March"]["ours"]
    assert invoke("demo", str(tmp_path)).exit_code == 0


def test_the_demo_replaces_no_run_of_the_users(rows):
    run(LEARN, "mine/learn")
    before = contents("mine")
    for folder in ("mine", "mine/learn"):
        assert "holds models" in invoke("demo", folder).stderr
    assert contents("mine") == before
