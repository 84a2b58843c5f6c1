"""`learn --channels`."""

import json
import re

import pandas as pd
import pytest
from click.testing import CliRunner

from beam_robust.cli import main
from river_ext import RobustChannels
from tests.beam_robust.cli.command import latest, refusal, run
from tests.river_ext.channels.machines import machine, shifted

pytestmark = pytest.mark.usefixtures("rows")

SOUND = machine(700, 5).round(3)
TABLE = shifted(SOUND, ["c1", "c3"], 480, 540, [1, -3]).round(3)
LEARN = "learn rows.csv --key unit --time time --channels 'c*'"


def save(table=TABLE, path="rows.csv"):
    times = pd.Timestamp("2024-01-01") + pd.to_timedelta(table.index, "min")
    table.assign(unit="pump", time=times, note="fine").to_csv(path, index=False)


def charts(out):
    page = (out.folder / "report.html").read_text("utf-8")
    return json.loads(re.search(r'id="data">(.*?)</script>', page)[1])["series"]


@pytest.mark.parametrize("file_format", ["csv", "jsonl", "parquet"])
def test_it_equals_the_loop_and_names_the_channels(file_format):
    save()
    out = run(f"{LEARN} --expected --carry note --format {file_format}")
    verdicts = RobustChannels().observe_many(TABLE, with_expected=True)
    rows = sorted(out["predictions"], key=lambda row: row["event_time"])
    assert [float(row["score"]) for row in rows] == verdicts.score.tolist()
    assert [float(row["expected_c3"]) for row in rows[16:]] == verdicts.expected[16:, 3].tolist()
    assert not rows[0]["expected_c3"] and rows[0].get("row", rows[0])["note"] == "fine"
    (incident,) = out["incidents"]
    assert [each["channel"] for each in json.loads(incident["channels"])] == ["c3", "c1"]
    assert re.search(r"c3 was too low .* Meanwhile c1 read", out.printed)


def test_the_report_draws_the_channels_involved():
    save()
    out = run(LEARN)
    assert "expected_c3" not in out["predictions"][0]
    assert [each["channel"] for each in charts(out)] == ["c1", "c3"]
    for each in charts(out):
        assert each["actual"] == pytest.approx(TABLE[each["channel"]].tolist(), abs=0.01)
        assert each["expected"][480:] == pytest.approx(
            SOUND[each["channel"]][480:].tolist(), abs=0.4
        )


def test_a_quiet_machine_with_no_key_has_a_chart():
    save(SOUND)
    out = run("learn rows.csv --time time --channels c0,c1,c2")
    assert out["incidents"] == [] and len(charts(out)) == 1


@pytest.mark.parametrize("more", ["", "--learn-until 2024-01-01T06:00"])
def test_a_resumed_run_equals_one_long_run(more):
    save()
    whole = run(f"{LEARN} {more}", "whole")
    save(TABLE[:500])
    first = run(f"{LEARN} {more}")
    told, verdicts = first["incidents"], first["predictions"]
    shown = CliRunner().invoke(main, ["inspect", "out"]).output
    assert "width" in shown and "c3 has been too low" in shown
    save(TABLE[500:].rename(columns=str.upper))
    second = run("learn rows.csv --key unit --time time --resume out")
    assert told[0]["open"] == "true" and verdicts + second["predictions"] == whole["predictions"]
    assert latest("incidents", ["id"], second) == latest("incidents", ["id"], whole)


def test_a_pattern_follows_channels_that_come_and_go():
    save(SOUND[:300].drop(columns="c4"))
    run(LEARN)
    save(SOUND[300:500].drop(columns="c0"), "a.csv")
    save(SOUND[500:].assign(c9=1.0), "b.csv")
    out = run(LEARN.replace("rows.csv", "a.csv b.csv") + " --resume out")
    assert out.summary["job"]["features"] == ["c0", "c1", "c2", "c3", "c4", "c9"]
    assert [(each["kind"], each["feature"]) for each in out["incidents"]] == [
        ("missing value", "c0")
    ]


def test_as_of_tells_of_an_open_incident_and_a_silence():
    save(TABLE[:500])
    found = run(f"{LEARN} --as-of 2024-01-03")["incidents"]
    named = {each["feature"]: len(json.loads(each["channels"])) for each in found}
    assert named == {"c3": 2, "": 0}


def test_predict_gives_a_dead_sensor_a_stand_in():
    save(SOUND[:500])
    run(LEARN)
    save(SOUND[500:].drop(columns="c2"))
    out = run("predict rows.csv --models out --expected", "scored")
    expected = [float(row["expected_c2"]) for row in out["predictions"]]
    assert expected == pytest.approx(SOUND.c2[500:].tolist(), abs=0.3) and out.rows["passed"] == 200


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "--target, or give --channels"),
        ("--channels c0,c1 --target c2", "takes no --target"),
        ("--channels c0,c1 --features c2", "takes no --features"),
        ("--channels c0,c1 --pool", "takes no --pool"),
        ("--target c0 --expected", "is for --channels"),
        ("--channels c0,c7", "no column 'c7'"),
        ("--channels c0,time", "named twice"),
        ("--channels c0,note", "--channels needs numbers"),
    ],
)
def test_wrong_options_are_named(options, message):
    save()
    assert message in refusal(f"learn rows.csv --time time {options}")


def test_too_many_channels_are_refused():
    save(machine(2, 1001))
    assert "at most 1,000, not 1,001" in refusal(LEARN)
