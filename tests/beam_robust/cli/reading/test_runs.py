"""What reading decided, as it reaches the job, the console and the summary."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.beam_robust.cli.command import LEARN, Outputs, run, save


@pytest.fixture
def wide(rows):
    """A column for each turbine."""
    hours = [rows[i : i + 3] for i in range(0, len(rows), 3)]
    return [
        {"Time, local": hour[0]["time"], "Wind, m/s": hour[0]["wind"]}
        | {row["turbine"]: f"{row['power']} kW" for row in hour}
        for hour in hours
    ]


def test_a_column_for_each_sensor_goes_on_from_day_to_day(wide):
    line = "learn farm.csv --time 'Time, local' --target 007 --target north --features 'Wind, m/s'"
    save(wide)
    whole = run(line, "whole")
    assert whole.read == 2 * len(wide)
    assert "'007', 2024-01-05 04:00 UTC: The value jumped to 9999" in whole.printed
    save(wide[:60])
    run(line)
    Path("farm.csv").write_text("")
    assert sorted(model["key"] for model in run(f"{line} --resume out")["models"]) == [
        "007",
        "north",
    ]
    save(wide[60:])
    rest = run(f"{line} --resume out").verdicts()
    assert len(rest) == 2 * len(wide[60:]) and rest.items() <= whole.verdicts().items()


def test_what_was_guessed_left_out_or_capped_is_told(rows):
    assert run(LEARN).summary["warnings"] == []
    rows = [row | {"shop": f"shop{i % 301}", "site": "A"} for i, row in enumerate(rows)]
    rows[0]["time"], rows[1]["wind"] = "2023-10-29 02:30", "broken"
    save(rows)
    out = run(f"{LEARN},shop --key site --timezone Europe/Oslo --overwrite")
    assert {model["key"] for model in out["models"]} == {"007/A", "7/A", "north/A"}
    category, capped, repeated, invalid = out.summary["warnings"]
    assert "'shop' holds text" in category
    assert "first 100 values of 'shop'" in capped and capped.endswith(": 3.")
    assert "came twice" in repeated
    assert invalid == "Left out 1 row: 'wind' is not a number."
    assert all(told in out.printed for told in (category, capped, repeated, "is not a number"))


def test_accents_under_an_ascii_locale(rows):
    renamed = [{"clé": f"{r['turbine']}é", "time": r["time"], "énergie": r["power"]} for r in rows]
    save([*renamed, {"clé": "é", "time": "bientôt"}], "été.csv")
    line = "learn été.csv --key clé --time time --target énergie --timezone +02:00 --output où"
    done = subprocess.run(
        [Path(sys.executable).with_name("beam-robust"), *line.split()],
        capture_output=True,
        env=os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0"},
    )
    assert done.returncode == 0, done.stderr
    assert rb"007\xe9" in done.stdout
    out = Outputs("où")
    assert (out["invalid"][0]["file"], out.summary["job"]["target"]) == ("été.csv", "énergie")
    assert ("007é", "été.csv") in {(row["key"], row["file"]) for row in out["outliers"]}


def test_clustering_resumes_with_commas_in_names_on_a_day_with_no_rows(wide):
    line = "cluster farm.csv --time 'Time, local' --features 'Wind, m/s,7' --window 2d --clusters 2"
    save(wide[:60])
    run(line)
    Path("farm.csv").write_text("")
    assert run(f"{line} --resume out", "next").summary["job"]["features"] == ["Wind, m/s", "7"]
