"""The morning's question: what is new, open and ended, and which keys send nothing of use."""

import json

import numpy as np
import pytest

from tests.beam_robust.cli.report.pages import filtered, incident, learn_page, notice, sensor

NOTHING = {"actual": None, "expected": None, "rows": 0}


def test_a_resumed_run_puts_new_notices_first_and_says_what_it_resumed(tmp_path):
    told = [
        incident("ended", "stuck value", -30, 5, severity=9.0),
        incident("old", "level shift", -20, 199, severity=8.0, open=True),
        incident("worst", "burst", 50, 60, severity=2.0),
        incident("along", "burst", 51, 60),
    ]
    notices = [notice(told[0], new=False), notice(told[1], new=False), notice(told[2], keys=2)]
    rows = [row for each in told for row in sensor(each["key"])]
    page = learn_page(tmp_path, rows, incidents=told, notices=notices, resume="farm")
    assert page.board == {
        "new": "1 new notice 2 keys burst",
        "open": "1 still open old level shift",
        "ended": "2 ended 2 keys burst ended stuck value",
        "absent": "0 keys silent or unreadable",
    }
    assert [heading for heading, _ in page.alerts] == [
        "burst worst · 2024-01-03 02:00 new",
        "level shift old · 2023-12-31 04:00 not over",
        "stuck value ended · 2023-12-30 18:00",
    ]
    assert "resumed from farm" in page.text and page.alerts[0][1] == "As told."
    assert [row[1] for row in page.table("others")] == ["along"]


def test_a_notice_whose_worst_incident_is_an_earlier_runs_has_its_own_text(tmp_path):
    old = notice(incident("a", "burst", -9, -5), ended=False, new=False, keys=3)
    assert learn_page(tmp_path, sensor("a"), notices=[old]).alerts[0][1] == "As told."


def test_one_silence_is_not_lost_among_many_worse_glitches(tmp_path):
    told = [incident(f"k{key}", "spike", 5, severity=5.0) for key in range(129)]
    told.append(incident("mute", "silence", 9, 19, open=True, **NOTHING))
    rows = [row for each in told for row in sensor(each["key"], 10 if each["open"] else 20)]
    page = learn_page(tmp_path, rows, incidents=told)
    assert page.board["absent"] == "1 key silent or unreadable mute silent"
    assert page.alerts[0][1] == "No reading has come for 10 hours."
    assert page.table("keys")[0][:4] == ["mute", "silent", "1: silence", "2024-01-01 09:00"]


def test_retired_keys_bury_no_fault_and_are_not_red(tmp_path):
    told = [incident(f"k{key}", "silence", 9, 199, open=True, **NOTHING) for key in range(9)]
    rows = [row for each in told for row in sensor(each["key"], 10)] + sensor("a")
    page = learn_page(tmp_path, rows, incidents=[*told, incident("a", "spike", 50)])
    assert [heading.split()[0] for heading, _ in page.alerts[1:4]] == [
        "silence",
        "spike",
        "silence",
    ]
    assert 'class="worse"' not in page.html.partition('id="keys"')[2]


@pytest.mark.parametrize(
    ("job", "cells", "key"),
    [
        ({}, {"id": " b "}, "b"),
        (
            {"key": "site,id", "keys": ["site", "id"], "sensors": []},
            {"site": "n/e", "id": "7"},
            r"n\/e/7",
        ),
        ({"key": "sensor", "keys": [], "sensors": ["a", "b"]}, {"b": "ERR"}, "b"),
    ],
    ids=["one column", "two", "a column for each sensor"],
)
def test_invalid_rows_are_told_at_the_top_and_for_each_key(tmp_path, job, cells, key):
    rows, reasons = sensor("a", 59) + sensor(key, 59), {"power is no number": 82}
    invalid = [json.dumps(cells)] * 82
    page = learn_page(tmp_path, rows, invalid=invalid, invalid_reasons=reasons, **job)
    top = page.text.partition("Keys by health")[0]
    assert "41.00% of the rows were invalid , in 1 key. Most often, power is no number." in top
    assert [row[:2] for row in page.table("keys")] == [
        [key, "unreadable: 82 invalid rows"],
        ["a", "sound"],
    ]


@pytest.mark.parametrize("cause", ["the target is blank", "power is no number"])
def test_a_silence_in_which_useless_rows_came_says_what_came(tmp_path, cause):
    blank = {hour: {"target": None, "status": "unlabelled"} for hour in range(10, 20)}
    invalid = [json.dumps({"id": "a", "time": f"2024-01-01T{h}:00:00Z"}) for h in range(10, 20)]
    page = learn_page(
        tmp_path,
        sensor("a", 20, blank) if "blank" in cause else sensor("a", 10),
        invalid=[] if "blank" in cause else invalid,
        incidents=[incident("a", "silence", 9, 19, open=True, **NOTHING)],
    )
    told = f"No reading has come for 10 hours. 10 rows came that could not be used: {cause}."
    assert page.alerts[0][1] == told
    assert page.table("keys")[0][1] != "silent"


def test_a_broken_key_stands_out_from_a_sound_one_with_more_alerts(tmp_path):
    spikes, stuck = range(10, 200, 40), range(100, 140)
    rows = sensor("sound", events=dict.fromkeys(spikes, filtered(30.0)))
    rows += sensor("broken", events=dict.fromkeys(stuck, filtered(-1.0)))
    told = [incident("sound", "spike", hour, severity=9.0) for hour in spikes]
    page = learn_page(tmp_path, rows, incidents=[*told, incident("broken", "burst", 100, 139)])
    assert [row[:2] for row in page.table("keys")] == [
        ["broken", "20% flagged"],
        ["sound", "sound now"],
    ]
    assert page.html.partition('id="keys"')[2].count('class="worse"') == 1


def test_knowing_only_each_keys_base_rate_is_no_skill(tmp_path):
    rng, rows = np.random.default_rng(0), []
    for key, rate in enumerate([0.03, 0.95, 0.05, 0.93]):
        labels = {h: {"target": rng.random() < rate, "prediction": rate} for h in range(500)}
        rows += sensor(str(key), 500, labels)
    text = learn_page(tmp_path, rows, classify=True).text
    assert "no better than each key's own base rate" in text
    assert "precision" not in text.partition("Keys by health")[0].lower()


@pytest.mark.parametrize(
    ("least", "ranges", "floor"),
    [(0.0, [], 0), (-0.5, [], -3), (-0.5, [["power", [-1, {"number": "Infinity"}]]], -1)],
    ids=["never negative", "sometimes negative", "a range"],
)
def test_a_band_stays_within_the_possible_and_a_code_is_as_written(tmp_path, least, ranges, floor):
    events = {3: {"target": least, "lower": -3.0}, 4: {"target": 900.0}, 5: filtered(-99999.992)}
    page = learn_page(tmp_path, sensor("a", 8, events), more={"reading": {"ranges": ranges}})
    [series] = page.data["series"]
    assert (min(series["lower"]), series["actual"][5]) == (floor, -99999.992)


def test_only_the_worst_keys_carry_their_whole_past(tmp_path):
    rows = [row for key in range(30) for row in sensor(f"k{key:02}", 100)]
    past, own = ([row for row in rows if (row["hour"] < 90) == old] for old in (True, False))
    told = [incident("k29", "spike", 95, alert=False)]
    page = learn_page(tmp_path, own, incidents=told, tables={"earlier_predictions": past})
    assert [len(each["time"]) for each in page.data["series"]] == [100] * 20 + [50] * 9 + [100]


def test_a_late_row_that_raised_an_alert_is_drawn(tmp_path):
    late = sensor("a", 1, {0: filtered(99.0) | {"hour": -5}})
    [series] = learn_page(tmp_path, sensor("a"), tables={"late": late}).data["series"]
    assert (series["flagged"], series["actual"][0]) == ([0], 99)
