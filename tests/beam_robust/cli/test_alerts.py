"""`incidents/`, the summary's counts, the exit status, and `--learn-until`."""

import json
from pathlib import Path

import pytest

from tests.beam_robust.cli.command import LEARN, SPIKE, Outputs, invoke, refusal, run, save

pytestmark = pytest.mark.usefixtures("rows")

GOLDEN = Path(__file__).parents[2] / "golden" / "learn_v2"
CUT = 3 * 103  # Two hours after the spike, whose incident is then still open.


def counts(outputs):
    return [outputs.summary[name] for name in ("incidents", "alerts", "new_alerts")]


def test_an_alert_is_one_row_and_an_exit_status(rows):
    assert invoke(f"{LEARN} --fail-on-alert").exit_code == 3
    outputs = Outputs("out")
    [alert] = outputs["incidents"]
    assert (alert["key"], alert["kind"], alert["actual"]) == ("007", "spike", "9999")
    assert alert["start"] == alert["end"] == alert["alert_at"] == SPIKE["time"]
    assert (alert["open"], alert["new_alert"], counts(outputs)) == ("false", "true", [1, 1, 1])

    save(rows[:300])
    outputs = run(f"{LEARN} --fail-on-alert --overwrite")
    assert (outputs["incidents"], counts(outputs)) == ([], [0, 0, 0])


def test_a_resumed_run_closes_an_open_incident_and_does_not_fail_again(rows):
    save(rows[:CUT])
    [first] = run(f"{LEARN} --format jsonl --sensitivity 2")["incidents"]
    save(rows[CUT:])
    outputs = run(f"{LEARN} --format jsonl --resume out --fail-on-alert")
    assert first["open"]
    assert outputs["incidents"] == [first | {"open": False, "new_alert": False}]
    assert (counts(outputs), outputs.summary["job"]["sensitivity"]) == ([1, 1, 0], 2)


def test_a_folder_of_version_2_goes_on(rows):
    """It is the output for the rows before the cut, less its report and its other tables."""
    save(rows[CUT:])
    outputs = run(f"{LEARN} --resume '{GOLDEN}'")
    [alert] = outputs["incidents"]
    assert alert["id"] in (GOLDEN / "incidents" / "part-00000.csv").read_text()
    assert (alert["open"], outputs.rows["warming"]) == ("false", 0)
    saved = json.loads((GOLDEN / "summary.json").read_text())
    assert (saved["version"], outputs.summary["version"]) == (2, 3)
    assert outputs.summary.keys() == {*saved, "repeated", "empty", "notices", "new_notices"}


def test_the_clock_is_saved_and_an_empty_input_moves_it_only_if_told(rows):
    def silences(options):
        found = run(f"{LEARN} {options}")["incidents"]
        return {each["key"]: (each["end"], each["new_alert"]) for each in found}

    save([row for row in rows[:300] if row["turbine"] != "7" or row["time"] < "2024-01-04"])
    assert silences("") == {"7": ("2024-01-05T03:00:00Z", "true")}
    Path("farm.csv").write_text("turbine,time,power,wind,temp\n")
    assert silences("--resume out") == {"7": ("2024-01-05T03:00:00Z", "false")}
    assert silences("--resume out --as-of 2024-01-06T09:00 --timezone Asia/Tokyo") == {
        key: ("2024-01-06T00:00:00Z", str(key != "7").lower()) for key in ("007", "7", "north")
    }


def test_learn_until_only_judges_the_later_rows(rows):
    outputs = run(f"{LEARN} --learn-until 2024-01-04")
    later = [row for row in outputs["predictions"] if row["event_time"] > "2024-01-04T00:00:00Z"]
    assert {row["status"] for row in later} == {"passed", "filtered"}
    assert outputs.rows["passed"] == len(later) - 1
    assert all(float(row["lower"]) < float(row["upper"]) for row in later)
    assert [each["alert_at"] for each in outputs["incidents"]] == [SPIKE["time"]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--learn-until May", "--learn-until takes a time such as"),
        ("--learn-until 2024-01-04 --lags 2", "needs models with no --lags"),
        ("--as-of 0001-01-01", "out of range"),
        ("--sensitivity 0", "--sensitivity"),
    ],
)
def test_a_wrong_option_is_named(options, message):
    assert message in refusal(f"{LEARN} {options}")
