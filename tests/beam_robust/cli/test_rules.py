"""`--limit`, `--planned`, `--rules` and `--peers`."""

import dataclasses
import json
from datetime import timedelta
from pathlib import Path

import apache_beam as beam
import pytest
from apache_beam.testing import test_stream
from apache_beam.utils.timestamp import Timestamp

from beam_robust.cli.errors import UserError
from beam_robust.cli.jobs import rules
from beam_robust.cli.jobs.base import Past
from beam_robust.cli.jobs.learn import Learn
from beam_robust.cli.reading.request import Request
from beam_robust.cli.reading.rules import ALL, PERIOD, read_rules
from beam_robust.cli.reading.streams import Stream
from beam_robust.streams import kafka
from river_ext import Rule
from tests.beam_robust import runners
from tests.beam_robust.cli.command import LEARN, START, instant, refusal, run, save
from tests.beam_robust.fleet.worker import Cell
from tests.river_ext.peers.stations import scale_of, stations

WORK = "007,2024-01-05T02:00Z,2024-01-05T06:00Z"
JOB = Request(key="turbine", time=("time",), target="power", features=("wind",))


def write(text, path="plan.csv"):
    Path(path).write_bytes(text.encode())
    return path


def alerts(outputs, kind=None):
    found = (each for each in outputs["incidents"] if each["alert_at"])
    return sorted((it["key"], it["kind"]) for it in found if kind in (None, it["kind"]))


def test_planned_work_is_neither_told_nor_learned_even_if_its_cells_are_blank(rows):
    for row in rows[300:]:
        row["wind"] = "" if row["turbine"] == "7" and row["time"] < "2024-01-06" else row["wind"]
    save(rows)
    write(f"turbine,start,end\n{WORK}\n7,2024-01-05T04:00Z,2024-01-06T00:00Z\nsouth,{WORK[4:]}\n")
    assert alerts(run(LEARN, "plain")) == [("007", "spike"), ("7", "missing value")]
    out = run(f"{LEARN} --planned plan.csv --limit power=:5000")
    assert (alerts(out), out.rows["planned"], out["outliers"]) == ([], 24, [])
    assert "Rules name 'south', but no row" in " ".join(out.printed.split())
    assert alerts(run(f"{LEARN} --least-length 21h", "long")) == []


def test_rules_last_through_resumed_runs_until_their_option_is_given_again(rows):
    for day in range(3):
        save(rows[144 * day : 144 * (day + 1)], f"{day}.csv")
    write("key,column,high,least_size\nn*,temp,14.5,\n007,,,1e5\n", "rules.csv")
    options = "--limit power=:5000 --limit wind=:13.9 --rules rules.csv"
    whole = run(f"{LEARN} {options}", "whole")
    assert {kind for _, kind in alerts(whole)} == {"limit"}
    on_temp = {each["key"] for each in whole["incidents"] if each["feature"] == "temp"}
    assert on_temp == {"north"}
    days = [run(f"{LEARN.replace('farm', '0')} {options}", "0")]
    days += [
        run(f"learn {day}.csv --key turbine --time time --resume {day - 1}", str(day))
        for day in (1, 2)
    ]
    ignored = {"new_alert": None}
    assert {it["id"]: it | ignored for day in days for it in day["incidents"]} == {
        it["id"]: it | ignored for it in whole["incidents"]
    }
    write("key,high\n", "none.csv")
    changed = run(
        "learn 2.csv --key turbine --time time --resume 1 --limit WIND=: --rules none.csv",
        "changed",
    )
    raised = [each for each in changed["incidents"] if each["new_alert"].lower() == "true"]
    assert sorted((each["key"], each["kind"]) for each in raised) == [
        ("007", "limit"),
        ("007", "spike"),
    ]


def test_a_limit_may_name_one_of_several_sensors(rows):
    line = "learn farm.csv --key turbine --time time --target power,temp"
    assert alerts(run(f"{line} --limit power=:5000"), "limit") == [("007/power", "limit")]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--limit powr=:1", "'powr'"),
        ("--limit power=2:1", "COL=LOW:HIGH"),
        ("--least-length 5", "a number with a unit"),
        ("--least-size nan", "least"),
        ("--planned absent.csv", "absent.csv"),
        ("--peers --pool", "cannot go with --pool"),
        ("--peers-by site", "'site'"),
    ],
)
def test_a_mistake_is_named(rows, options, cause):
    assert cause in refusal(f"{LEARN} {options}")


@pytest.mark.parametrize(
    "text",
    [
        "key,start,end\n007,2024-01-25T02:00Z,2024-01-25T06:00Z\n",
        "\ufeffKey;Start;End;Reason\r\n007;25.01.2024 02:00;25.01.2024 06:00;Gears, oil\r\n;;;\r\n",
        "Planned work\n\nTurbine\tstart\tend\n 007 \t1/25/2024 2:00 AM\t1/25/2024 6:00 AM\n",
        ",end,start,key\n0,2024-01-25 07:00:00+01:00,2024-01-25 03:00:00+01:00,007",
        "```\nkey,start,end\n007,45316.0833333333333,45316.25\n```\n",
        "key,Start time,End time\n007,2024-01-25 02:00,2024-01-25 06:00\n",
        '{"key": "007", "start": 1706148000, "end": 1706162400}\n',
    ],
)
def test_a_plan_is_read_as_people_save_it(tmp_path, text):
    found = read_rules(str(write(text, tmp_path / "plan")), PERIOD, JOB, [])
    assert found == [Rule(key="007", start="2024-01-25T02:00", end="2024-01-25T06:00")]


def test_whole_numbers_are_keys_though_a_blank_made_them_floats(tmp_path):
    path = str(write("key,high\n7.0,1\n,2\n", tmp_path / "rules"))
    assert read_rules(path, ALL, JOB, []) == [Rule(key=7, high=1), Rule(high=2)]
    with pytest.raises(UserError, match="not in the encoding"):
        read_rules(path, ALL, dataclasses.replace(JOB, encoding="utf-16"), [])


def test_rules_are_read_with_decimal_commas_and_units_of_time(tmp_path):
    text = "Key;Column;Low;High;Least length\nNA;wind;−0,5;;\n;;;1.200,5;15 min\n"
    assert read_rules(str(write(text, tmp_path / "rules")), ALL, JOB, []) == [
        Rule(key="NA", column="wind", low=-0.5),
        Rule(high=1200.5, least_length=900),
    ]


@pytest.mark.parametrize(
    ("fields", "text", "cause"),
    [
        (PERIOD, f"key,from,to\n{WORK}", "no column 'start'"),
        (PERIOD, f"unit,start,end\n{WORK}", "If 'unit' holds the keys, call it key"),
        (PERIOD, f"key,start,end,high\n{WORK},5", "Give that to --rules"),
        (PERIOD, f"key,start,end\n{WORK}\n7,2024-01-05T02:00Z,", "line 3: a rule for planned"),
        (PERIOD, f"key,start,end\n{WORK}\n7,soon,2024-01-05T02:00Z", "line 3: .*'soon'"),
        (PERIOD, "start,end\n2024-01-05,2024-01-04", "line 2: start .* is past end"),
        (PERIOD, "start,end\n2024-01-05,2024-01-05", "line 2: .* end on the next"),
        (PERIOD, "start,end\n01/02/2024 08:00,01/03/2024 08:00", "--date-order"),
        (ALL, "key,low,hihg\n7,1,2", "'hihg'. Is it high"),
        (PERIOD, "start date,start time,end\n2024-01-05,08:00,2024-01-06", "2 columns called"),
        (ALL, "", "is empty"),
        (ALL, "key,high\n7,5 MW", "line 2: high must be a number, not '5 MW'"),
        (ALL, "key,high\n7,hot", "line 2: high must be"),
        (ALL, "key,least_length\n7,15", "line 2: '15' is not a number with a unit"),
    ],
)
def test_a_faulty_file_is_refused_with_its_line(tmp_path, fields, text, cause):
    with pytest.raises(UserError, match=cause):
        read_rules(str(write(text, tmp_path / "plan")), fields, JOB, [])


def test_a_live_job_takes_each_new_version_of_its_file_and_survives_a_bad_one(tmp_path, caplog):
    path, sent = tmp_path / "rules.csv", Cell()
    plan, given = Stream(url="kafka://127.0.0.1:1/a").plan(JOB), [{"option": "limit", "low": 0}]
    reread = rules._RereadFn(given, {"rules": str(path)}, plan)

    def look(text, second):
        write(f"key,high\n{text}\n", path)
        return [(it.value, it.timestamp) for it in reread.process(0, Timestamp(second), sent)]

    assert look("7,1", 10) == [([Rule(key="7", high=1), Rule(low=0)], 10)]
    assert look("7,1", 20) == look("7,hot", 30) == look("7,hot", 40) == []
    assert caplog.text.count("line 2: high must be") == 1
    assert look("", 5) == [([Rule(low=0)], Timestamp(micros=10_000_001))]


def test_a_limit_that_is_saved_while_a_job_runs_raises_alerts(tmp_path, monkeypatch):
    monkeypatch.setattr(rules, "LOOK_EVERY", 0)
    path, source = str(write("high\n", tmp_path / "rules.csv")), test_stream.TestStream()
    for second in range(1_700_000_000, 1_700_000_040, 10):
        message = json.dumps({"turbine": "7", "time": second, "power": 5, "wind": 1}).encode()
        source.advance_watermark_to(second).add_elements([(None, message)])

    def edited(message):
        if b"1700000020" in message[1]:
            Path(path).write_text("high\n4\n")
        return message

    topic = source.advance_watermark_to_infinity() | beam.Map(edited)
    monkeypatch.setattr(kafka, "ReadFromKafka", lambda *_, **__: topic)
    stream, job = Stream(url="kafka://127.0.0.1:1/a"), Learn(rule_files={"rules": path})

    def build(pipeline):
        batches = stream.read(pipeline, plan := stream.plan(JOB)).valid
        return {"told": job.expand(batches, None, plan, Past(), 0.0).told}

    told = [row for batch in runners.run(build, streaming=True).told for row in batch.to_pylist()]
    assert [it["start"].timestamp() for it in told if it["kind"] == "limit"] == [1_700_000_020]


def test_stations_watch_each_other_from_run_to_run(rows):
    found = stations(8, 300)
    found["s2"][1][250:] += 6 * scale_of(2)
    table = [
        {"station": key, "site": int(key[1]) // 3, "time": START + timedelta(seconds=at), "y": y}
        for key, (t, values) in found.items()
        for at, y in zip(t, values, strict=True)
    ]
    cut = START + timedelta(hours=200)
    save(table, "all.csv")
    save([row for row in table if row["time"] < cut], "first.csv")
    line = "learn all.csv --key station --time time --target y --peers-by site"
    whole, first = run(line, "whole"), run(line.replace("all", "first"), "first")
    told = [each for each in whole["incidents"] if each["alert_at"]]
    assert ("s2", START + timedelta(hours=250)) in [
        (it["key"], instant(it["start"])) for it in told
    ]
    assert "too few to tell which is wrong: 1." in " ".join(whole.summary["warnings"])
    second = run("learn all.csv --key station --time time --resume first", "second")
    assert first.verdicts() | second.verdicts() == whole.verdicts()
    predicted = run(
        "predict all.csv --key station --time time --models first", "predicted"
    ).verdicts()
    assert predicted["s1", cut][0] == pytest.approx(whole.verdicts()["s1", cut][0], abs=0.5)
    assert "--peers" in refusal(
        "learn all.csv --key station --time time --resume first --peers-by station", "third"
    )
