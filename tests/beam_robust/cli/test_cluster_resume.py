"""`cluster --resume`, incidents and the exit status."""

import json
from itertools import pairwise
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.beam_robust.cli.command import Outputs, farm, invoke, latest, refusal, run, save

LINE = "cluster farm.csv --key turbine --time time --features wind,power --window 1d --clusters 2"
GOLDEN = Path(__file__).parents[2] / "golden" / "cluster_v2"
KEYS = ["007", "=north"]
CUT = 2 * (6 * 24 + 15)  # In the middle of a window, and of a fault.

pytestmark = pytest.mark.usefixtures("rows")


def faulty_farm():
    rows = farm(9 * 24, KEYS)
    for row in rows[2 * 6 * 24 + 1 : 2 * 8 * 24 : 2]:
        row["power"] += 5000
    return rows


@pytest.mark.parametrize("options", ["", "--summary-size 1000 --format parquet"])
def test_two_runs_give_what_one_gives_and_alert_once(options):
    rows, line = faulty_farm(), f"{LINE} {options}"
    save(rows)
    whole = run(line, "whole")
    save(rows[:CUT])
    assert invoke(f"{line} --fail-on-alert", "first").exit_code == 3
    first = Outputs("first")
    save(rows[CUT:], "later.csv")
    second = run(
        f"{line.replace('farm.csv', 'later.csv')} --resume first --fail-on-alert", "second"
    )

    tables = {"centers": ["key", "window_start"], "outliers": ["key", "event_time"]}
    for name, identity in (tables | {"incidents": ["id"]}).items():
        ours, theirs = latest(name, identity, first, second), latest(name, identity, whole)
        for record in theirs.values() if options and name == "centers" else ():
            record |= {field: pytest.approx(record[field]) for field in ("cost", "radii")}
        assert ours == theirs
    assert whole.rows["outliers"] == 1 + 48
    assert second.read == len(rows) - CUT + 2 * 15
    assert sorted(int(record["revision"]) for record in second["centers"]) == [0] * 4 + [1] * 2
    assert {Path(record["file"]).name for record in second["outliers"]} == {"farm.csv", "later.csv"}
    assert [second.summary[name] for name in ("alerts", "new_alerts")] == [1, 0]
    assert '"earlier":true' in (second.folder / "report.html").read_text("utf-8")


def test_a_new_cluster_is_one_alert_over_daily_runs_as_in_one():
    rows = farm(14 * 24, KEYS[:1])
    for row in rows[10 * 24 :: 2]:
        row |= {"wind": 9 + row["temp"] / 50, "power": 5000 + row["temp"]}
    save(rows)
    whole, runs = run(LINE, "whole"), []
    for at, (start, stop) in enumerate(pairwise([0, 10 * 24 + 22, 12 * 24 + 5, None])):
        save(rows[start:stop])
        runs.append(run(f"{LINE} --resume run{at - 1}" if at else LINE, f"run{at}"))
    assert latest("incidents", ["id"], *runs).keys() == latest("incidents", ["id"], whole).keys()
    for outputs in (whole, runs[-1]):
        found = [each for each in outputs["incidents"] if each["kind"] == "new cluster"]
        assert [(each["feature"], each["rows"]) for each in found] == [("power", "48")]
    assert sum(each.summary["new_alerts"] for each in runs) == whole.summary["new_alerts"]


def test_rows_that_were_read_before_are_set_aside_and_an_empty_run_keeps_the_state(rows):
    save(rows[:200])
    run(LINE)
    Path("none.csv").write_text(",".join(rows[0]) + "\n")
    assert run(f"{LINE.replace('farm', 'none')} --resume out").read == 200 - 144
    save(rows)
    again = run(f"{LINE} --resume out")
    assert (again.rows["late"], again.summary["repeated"], again.rows["invalid"]) == (200, 200, 0)
    assert {int(record["n_rows"]) for record in again["centers"]} == {24}


def test_what_cannot_be_resumed_is_refused(rows):
    save(rows[:200])
    run(LINE, "first")
    resume = f"{LINE} --resume first"
    assert "with windows of 1 day" in refusal(resume.replace("1d", "2d"))
    assert "with --features wind,power" in refusal(resume.replace("wind,", "temp,"))
    assert "with --key turbine" in refusal(resume.replace("--key turbine", ""))
    assert "nowhere has no models" in refusal(f"{LINE} --resume nowhere")

    [path] = Path("first/state").iterdir()
    saved = pq.read_table(path).to_pylist()
    for record in saved:
        state = json.loads(record["state"])
        if "history" in state:
            state["history"]["series"]["modes"][0].pop()
        record["state"] = json.dumps(state)
    pq.write_table(pa.Table.from_pylist(saved), path)
    assert "The saved state of the key '" in refusal(resume)
    pq.write_table(pa.Table.from_pylist(saved[1:]), path)
    assert "saved 6 models, and only 5 are left" in refusal(resume)


def test_a_folder_of_version_2_is_resumed():
    save(faulty_farm()[CUT:])
    outputs = run(f"{LINE} --resume {GOLDEN}")
    assert outputs.rows == {"clustered": 144 - 48, "outliers": 48, "late": 0, "invalid": 0}
    assert [(i["key"], i["rows"], i["new_alert"]) for i in outputs["incidents"]] == [
        ("'=north", "48", "false")
    ]
