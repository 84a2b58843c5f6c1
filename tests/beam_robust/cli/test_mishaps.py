"""Rows that are repeated, late, far ahead, blank or invalid, and days with none."""

import time
from pathlib import Path

import numpy as np
import pytest

from beam_robust.cli.jobs import clock
from beam_robust.cli.jobs import run as running
from tests.beam_robust.cli.command import LEARN, farm, invoke, refusal, run, save, table
from tests.beam_robust.cli.test_cluster_resume import LINE

pytestmark = pytest.mark.usefixtures("rows")
both = pytest.mark.parametrize("line", [LEARN, LINE], ids=["learn", "cluster"])
CALM = farm(12 * 24, ["a", "b", "c"])


def day(number, **changes):
    return [row | changes for row in CALM[72 * number :][:72]]


def begin(line):
    save(CALM[: 72 * 6])
    assert run(line).summary["alerts"] == 0


def add(line, rows, options=""):
    save(rows)
    return run(f"{line} --resume out {options}")


def alerts():
    found = (each for each in table("incidents") if each["alert_at"])
    return sorted((each["key"], each["kind"], each["feature"]) for each in found)


@both
def test_a_retry_changes_nothing_and_keeps_the_report(line):
    begin(line)
    rows = day(6)
    rows[30]["power"], rows[40]["wind"] = 99999, "broken"
    assert add(line, rows).summary["new_alerts"] == 1
    report = Path("out/report.html").read_bytes()
    again = add(line, rows[::-1], "--fail-on-alert")
    assert again.rows["late"] == again.summary["repeated"] == 72
    assert "read before" in again.printed
    assert [len(table(name)) for name in ("outliers", "invalid", "late")] == [1, 1, 0]
    assert [each["new_alert"] for each in table("incidents")] == ["false"]
    assert Path("out/report.html").read_bytes() == report


@pytest.mark.parametrize("shard_bytes", [1 << 30, 20_000])
def test_a_copied_stretch_is_read_once_and_equal_events_all_count(rows, monkeypatch, shard_bytes):
    monkeypatch.setattr(running, "_SHARD_BYTES", shard_bytes)
    once = run(LEARN, "once").verdicts()
    save(rows[100:], "copy.csv")
    twice = run(LEARN.replace("farm.csv", "farm.csv copy.csv"), "twice")
    assert (twice.verdicts(), twice.summary["repeated"]) == (once, 332)
    save(clicks := [*rows, *rows[::2], *rows[::7]])
    assert len(run(LEARN)["predictions"]) == len(clicks)


def test_a_key_that_is_reset_learns_its_old_rows_again():
    begin(LEARN)
    outputs = add(LEARN, CALM[: 72 * 6], "--reset b")
    assert [row["key"] for row in outputs["predictions"]] == ["b"] * 144


@pytest.mark.parametrize("line", [LEARN, f"{LEARN} --pool", LINE, f"{LINE} --no-past"])
def test_rows_out_of_turn_are_judged_and_move_no_clock(line):
    begin(line)
    rows = day(7)
    rows[30] |= {"time": "2025-01-08T10:00:00Z", "power": 99999}
    rows[31] |= {"time": "2024-02-08T10:00:00Z"}
    rows[32] |= {"time": "2024-03-08T10:00:00Z", "turbine": "new"}
    ahead = add(line, rows)
    assert [row["reason"] for row in ahead["late"]] == [
        "the time is far ahead of the other rows"
    ] * 3
    assert [row["key"] for row in ahead["outliers"]] == ["a"]
    assert add(line, day(8)).rows["late"] == 0
    rows = day(6)
    rows[31]["power"] = -99999
    late = add(line, rows)
    assert (len(late["late"]), [row["key"] for row in late["outliers"]]) == (72, ["b"])
    assert [key for key, kind, _ in alerts() if kind != "silence"] == ["a", "b"]
    assert max(each["end"] for each in table("incidents") if each["kind"] == "silence") < "2024-02"
    assert sum("99999" in each.get("power", "") for each in table("outliers")) == 2


@both
def test_a_whole_file_from_the_future_blinds_no_key(line):
    begin(line)
    wrong = [row | {"time": row["time"].replace("2024", "2204")} for row in day(6)]
    if line == LEARN:
        save(wrong)
        assert "in the future" in refusal(f"{line} --resume out")
    else:
        assert add(line, wrong).rows["late"] == 72
    assert add(line, day(7)).rows["late"] == 0


def test_with_no_key_a_lone_row_ahead_is_judged_in_the_first_run():
    rows = farm(turbines=["a"])
    save([*rows, rows[9] | {"time": "2025-01-01T00:00:00Z", "power": 99999}])
    [alert] = run(LEARN.replace("--key turbine", ""))["incidents"]
    assert (alert["key"], alert["alert_at"]) == ("all", "2025-01-01T00:00:00Z")


def test_which_times_are_trusted():
    def runs(*inputs):
        state, found = {}, []
        for minutes in map(np.array, inputs):
            minutes, counts = np.unique(minutes, return_counts=True)
            until = clock.trusted_until(minutes, counts, state)
            trusted = minutes if until is None else minutes[minutes <= until]
            state = clock.advanced(state, trusted, minutes)
            found.append(len(minutes) - len(trusted))
        return found

    day, year = np.arange(0, 1440, 10), 525_600
    assert runs(day, day + year, day + year + 1440) == [0, 0, 0]  # A long outage.
    assert runs([*day, *day, *(day + year)]) == [0]  # Series of different periods.
    assert runs(day, [*(day + 1440), *(day + 1440), *(day + year)]) == [0, 144]  # One key's clock.
    assert runs([*day, year, 20 * year, 80 * year]) == [3]
    daily = [[1440 * number] for number in range(30)]
    assert runs(*daily, [year], [year], [1440 * 30])[-3:] == [1, 1, 0]  # A typo and its retry.
    assert runs(*daily, [year], [year + 1440], [year + 2880])[-3:] == [1, 0, 0]
    today = day + int(time.time() / 60) - 1440
    assert runs(today, today + year, today + year + 1440, today + 1440) == [0, 144, 144, 0]
    assert runs(today, *(today + 1440 * days for days in range(1, 60))) == [0] * 60  # Made up.
    assert runs(today + year, today + year + 1440) == [0, 0]
    random = np.random.default_rng(0)
    arrivals = (random.exponential(30, 300).cumsum().astype(int) for _ in range(200))
    assert not any(runs(minutes)[0] for minutes in arrivals)


def test_as_of_affects_its_own_run_alone():
    begin(LEARN)
    assert add(LEARN, day(6), "--as-of now").summary["new_alerts"] == 3
    assert add(LEARN, day(6)).summary["new_alerts"] == 0
    assert add(LEARN, day(6), "--as-of now").summary["new_alerts"] == 0
    assert add(LEARN, day(7))["incidents"] == []
    ends = [(each["end"], each["open"]) for each in table("incidents")]
    assert ends == [("2024-01-08T00:00:00Z", "false")] * 3


@both
def test_a_day_with_no_rows_is_told_each_time_and_another_key_is_refused(line):
    begin(line)
    assert "learned with --key turbine" in refusal(f"{line} --resume out --key temp")
    save(day(6, time="never"))
    assert "None of the 72 rows" in refusal(f"{line} --resume out")
    Path("farm.csv").write_text(",".join(CALM[0]) + "\n")
    for _ in range(2):
        result = invoke(f"{line} --resume out --fail-on-alert")
        assert (result.exit_code, "No row came." in result.output) == (3, True)


@both
def test_a_key_whose_rows_turn_invalid_is_one_alert_across_days(line):
    line += " --range power=0:1000"
    begin(line)
    rows = [*day(6), *day(7)]
    for row in rows[3 * 21 + 1 : 3 * 45 : 3]:
        row["power"] = -5
    assert add(line, rows[:72]).summary["new_alerts"] == 0
    assert "power was invalid for 23 hours (24 rows)." in add(line, rows[72:]).printed
    assert alerts() == [("b", "invalid value", "power" if "cluster" in line else "")]


@both
def test_a_blank_feature_is_blamed_and_hides_no_gross_target(line):
    begin(line)
    assert "wind has been blank for 23 hours" in add(line, day(6, wind="")).printed
    assert alerts() == [(key, "missing value", "wind") for key in "abc"]
    rows = day(7, wind="")
    rows[30]["power"] = 9e9
    assert add(line, rows).summary["new_alerts"] == ("learn" in line)
    assert add(line, day(8)).summary["new_alerts"] == 0
    assert {each["open"] for each in table("incidents") if each["feature"]} == {"false"}


def test_an_open_alert_is_not_raised_again_when_its_file_was_moved_away():
    begin(LEARN)
    rows = day(6, wind="")
    rows[-1]["power"] = 9e9
    assert add(LEARN, rows).summary["new_alerts"] == 4
    Path("out/incidents").rename("paged")
    outputs = add(LEARN, day(7, wind=""))
    assert (outputs.summary["alerts"], outputs.summary["new_alerts"]) == (4, 0)


def test_blanks_that_are_a_habit_or_were_always_there_raise_nothing():
    rows = [dict(row) for row in CALM]
    for index, row in enumerate(rows):
        if row["turbine"] == "a" or (row["turbine"] == "b" and index // 3 % 12 < 6):
            row["temp"] = ""
    save(rows)
    assert [each for each in run(LEARN)["incidents"] if each["feature"]] == []
