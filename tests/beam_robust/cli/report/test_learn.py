import random

import numpy as np
import pytest

from tests.beam_robust.cli.report.pages import HOSTILE, filtered, incident, learn_page, sensor

UNLABELLED = {"target": None, "status": "unlabelled"}
INCIDENTS = [
    incident("spiky", "spike", 5, severity=3.0, actual=1048.0),
    incident("spiky", "spike", 7, alert=False, actual=2.0),
    incident("stuck", "stuck value", 24, 72, severity=4.7, actual=-99999.992),
    incident("shifted", "level shift", 60, 199, severity=3.5, actual=50.0, open=True),
    incident("windy", "burst", 9, 11, alert=False, severity=9.0, feature="wind"),
]


def fleet():
    shift = {hour: filtered(50.0, "burst", 3) for hour in range(60, 70)}
    return [
        *sensor("spiky", events={5: filtered(1048.0, score=100), 7: filtered(2.0, score=1.1)}),
        *sensor("stuck", events=dict.fromkeys(range(24, 73), filtered(-99999.992, "stuck value"))),
        *sensor("shifted", events=shift, error=2),
        *sensor("windy", events={h: filtered(10.0, "spike", 2, "wind") for h in (9, 10, 11)}),
        *sensor("quiet", error=0.25),
    ]


def test_alerts_come_first_and_routine_incidents_last(tmp_path):
    page = learn_page(tmp_path, fleet(), incidents=INCIDENTS)
    assert page.alerts == [
        [
            "level shift shifted · 2024-01-03 12:00 not over",
            "power has been at a higher level for 6 days (140 rows): "
            "at worst 50 where 10.5 was expected.",
        ],
        [
            "stuck value stuck · 2024-01-02 00:00",
            "power was stuck at -99999.992 for 2 days (49 rows).",
        ],
        ["spike spiky · 2024-01-01 05:00", "power jumped to 1048 where 10.5 was expected."],
    ]
    assert [row[3] for row in page.table("incidents")] == [
        "wind was far from its usual values in 3 rows over 2 hours.",
        "power dropped to 2 where 10.5 was expected.",
    ]
    assert [name for name in page.tables if name != "chart"] == [
        "alerts",
        "keys",
        "incidents",
        "rows",
    ]
    assert "--sentinel" in page.text
    assert page.board == {
        "new": "3 new alerts shifted level shift stuck stuck value spiky spike",
        "open": "1 still open shifted level shift",
        "ended": "2 ended stuck stuck value spiky spike",
        "absent": "0 keys silent or unreadable",
    }


def test_the_feature_to_blame_is_shown_with_its_value_in_the_worst_row(tmp_path):
    events = {hour: filtered(10.0, score=hour, feature="wind") for hour in (5, 6)}
    rows = sensor("a", 9, events) + sensor("b", 9, events)
    winds = {5: 700.0, 6: 1048.5, 14: 1.0, 15: -200.0}
    outliers = [rows[index] | {"row": {"wind": wind}} for index, wind in winds.items()]
    incidents = [incident(key, "spike", 5, 6, feature="wind") for key in "ab"]
    page = learn_page(tmp_path, rows, outliers=outliers, incidents=incidents)
    assert [sentence.rpartition(", ")[2] for _, sentence in page.alerts] == [
        "reading 1048.5.",
        "reading -200.",
    ]


def test_a_gap_is_no_part_of_an_incidents_length(tmp_path):
    rows = sensor("a", 100, {hour: {"hour": hour + 4799} for hour in range(50, 100)})
    page = learn_page(tmp_path, rows, incidents=[incident("a", "burst", 47, 4851, rows=6)])
    assert "in 6 rows over 4 hours, apart from 200 days with no rows" in page.alerts[0][1]


@pytest.mark.parametrize("others", [[], [sensor("b")]], ids=["no rows at all", "another key's"])
def test_a_key_with_no_row_in_this_run_may_be_silent(tmp_path, others):
    silence = incident("a", "silence", -72, 0, rows=0, open=True, actual=None, expected=None)
    page = learn_page(tmp_path, *others, incidents=[silence])
    assert page.alerts[0][1] == "No reading has come for 3 days."
    assert page.table("keys")[0][:4] == ["a", "silent", "1: silence", "2023-12-29 00:00"]


def test_the_page_does_not_depend_on_the_order_of_rows_or_on_their_files(tmp_path):
    rows = fleet()
    expected = learn_page(tmp_path, rows, incidents=INCIDENTS).html
    random.Random(0).shuffle(rows)
    assert learn_page(tmp_path, rows[:300], rows[300:], incidents=INCIDENTS[::-1]).html == expected


def test_broken_keys_come_first_and_then_those_with_alerts_and_larger_errors(tmp_path):
    page = learn_page(tmp_path, fleet(), incidents=INCIDENTS)
    assert [row[:3] + row[4:] for row in page.table("keys")] == [
        ["stuck", "24% flagged", "1: stuck value", "200", "49", "0", "0.5", "1", "0.50"],
        ["shifted", "open: level shift", "1: level shift", "200", "10", "0", "2", "1", "2.00"],
        ["spiky", "sound now", "1: spike", "200", "2", "0", "0.5", "1", "0.50"],
        ["windy", "sound", "none", "200", "3", "0", "0.5", "1", "0.50"],
        ["quiet", "sound", "none", "200", "0", "0", "0.25", "1", "0.25"],
    ]


def test_a_key_that_cannot_be_judged_says_why(tmp_path):
    def always(key, n, fields):
        return sensor(key, n, dict.fromkeys(range(n), fields))

    rows = [
        *always("dead", 99, {"target": -9999.0, "prediction": -9999.0}),
        *always("new", 20, {"status": "warming"}),
        *always("blank", 5, UNLABELLED),
        *sensor("sound"),
    ]
    invalid = ['{"ID ": "garbled", "power": "?"}'] * 2 + ['{"id": "sound"}', 'a,"b', "[1]"]
    page = learn_page(tmp_path, rows, invalid=invalid)
    assert {row[0]: (row[1], row[7]) for row in page.table("keys")} == {
        "garbled": ("unreadable: 2 invalid rows", "–"),
        "new": ("too few rows to judge", "–"),
        "blank": ("blank values", "–"),
        "dead": ("never varies: always -9999", "–"),
        "sound": ("sound", "0.5"),
    }
    assert "2 keys could not be judged" in page.text and "Mean absolute error 0.5" in page.text
    assert page.board["absent"] == "2 keys silent or unreadable garbled unreadable blank blank"
    assert "20 rows (6.17%) were not judged" in page.text


def test_the_last_value_reaches_over_rows_with_no_target(tmp_path):
    events = dict.fromkeys(range(1, 20, 2), UNLABELLED) | {18: {"target": 19.0, "prediction": 19.5}}
    assert learn_page(tmp_path, sensor("a", 20, events)).table("keys")[0][7:] == [
        "0.5",
        "1",
        "0.50",
    ]


def test_a_small_error_keeps_its_digits(tmp_path):
    assert learn_page(tmp_path, sensor("a", error=0.0004)).table("keys")[0][7] == "0.0004"


@pytest.mark.parametrize(
    ("said", "figures", "found"),
    [
        ((), ["4.00%", "0.00%", "–", "1.08"], "no better than each key's own base rate"),
        ((25, 50, 75, 99), ["4.00%", "75.00%", "75.00%", "0.67"], "its squared error is 33% lower"),
    ],
)
def test_a_classifier_is_judged_against_the_base_rate(tmp_path, said, figures, found):
    labels = {h: {"target": h % 25 == 0, "prediction": 0.1 + 0.8 * (h in said)} for h in range(101)}
    page = learn_page(tmp_path, sensor("a", 101, labels), classify=True, positive="fraud")
    assert page.table("keys")[0][7:] == figures
    assert found in page.text


def test_each_of_300_keys_has_a_chart(tmp_path):
    page = learn_page(tmp_path, [row for key in range(300) for row in sensor(f"k{key}", 20)])
    assert len(page.data["series"]) == 300


def test_row_counts_add_up(tmp_path):
    page = learn_page(tmp_path, fleet(), invalid_reasons={"no time": 3, "no key": 4})
    counts = {row[0]: int(row[1].replace(",", "")) for row in page.table("rows")}
    assert counts.pop("read") == sum(counts.values()) == 1007
    assert page.table("reasons") == [["4", "no key"], ["3", "no time"]]
    heat = page.data["heat"]
    assert (np.sum(heat["n_rows"]), np.sum(heat["flagged"])) == (1000, counts["filtered"])


@pytest.mark.parametrize("glitch", [filtered(1e100), {"target": -1e9, "status": "warming"}])
def test_a_glitch_cannot_flatten_the_axis(tmp_path, glitch):
    [series] = learn_page(tmp_path, sensor("a", events={3: glitch})).data["series"]
    low, high = series["limits"]
    assert 9 < low < 10 and 11 < high < 12
    assert series["actual"][3] == pytest.approx(glitch["target"])


def test_small_changes_on_a_large_offset_survive_rounding(tmp_path):
    events = {hour: {"target": 1.7e9 + hour / 1000} for hour in range(50)}
    [series] = learn_page(tmp_path, sensor("a", 50, events)).data["series"]
    assert np.diff(series["actual"]) == pytest.approx(0.001, abs=1e-5)


def test_a_long_key_is_thinned_but_not_around_its_incident(tmp_path):
    rows = sensor("a", 35_000, {777: filtered(99.0)})
    [series] = learn_page(tmp_path, rows, incidents=[incident("a", "spike", 777)]).data["series"]
    hours = (np.array(series["time"]) - series["time"][0]) // 3_600_000
    assert len(hours) < 10_100
    assert set(range(740, 815)) <= set(hours)
    assert hours[series["flagged"]].tolist() == [777]


def test_thousands_of_keys_fit_in_ten_megabytes(tmp_path):
    events = {3: filtered(1 / 3), 9: filtered(1e5 / 3)}
    keys = [f"{key:060}" for key in range(6000)]
    incidents = [incident(key, "spike", hour, alert=hour == 9) for key in keys for hour in events]
    rows = [row for key in keys for row in sensor(key, 12, events)]
    page = learn_page(tmp_path, rows, incidents=incidents)
    assert len(page.html.encode()) < 10e6
    assert len(page.table("keys")) == 5000
    assert "the first 100 of 6,000" in page.text and "The worst 100 of 6,000" in page.text
    assert "The first 500 keys have a chart. For any other, run" in page.text
    assert sum(lane["n_keys"] for lane in page.data["heat"]["lanes"]) == 6000


@pytest.mark.parametrize(
    "rows",
    [
        sensor(None, 1, {0: {"status": "warming"}}),
        sensor(7, 5, {2: {"prediction": float("nan")}, 3: filtered(1.0, score=float("inf"))}),
        sensor("a", 3, {hour: filtered(5.0) for hour in range(3)}),
        sensor("a", 3, {hour: {"target": 0.0, "hour": 0} for hour in range(3)}),
    ],
    ids=["one row and no key", "not finite", "all filtered", "one value and one time"],
)
def test_a_degenerate_run_has_a_page(tmp_path, rows):
    [series] = learn_page(tmp_path, rows).data["series"]
    assert len(series["time"]) == len(rows)


def test_a_run_with_no_usable_row_says_why(tmp_path):
    page = learn_page(tmp_path, invalid_reasons={"no time": 3})
    assert page.table("reasons") == [["3", "no time"]]


def test_a_folder_name_is_not_a_pattern(tmp_path):
    for name, n in {"run[1]'s*": 5, "run1's": 9}.items():
        (tmp_path / name).mkdir()
        learn_page(tmp_path / name, sensor("a", n))
    assert learn_page(tmp_path / "run[1]'s*", sensor("a", 5)).table("keys")[0][4] == "5"


@pytest.mark.parametrize("text", HOSTILE)
def test_users_text_stays_text(tmp_path, text):
    def page(text):
        rows = sensor(text, events={3: filtered(99.0, feature=text)})
        job = {"key": text, "target": text, "features": [text], "inputs": [text]}
        job |= {"classify": True, "positive": text}
        told = [incident(text, "spike", 3, alert=alert, feature=text) for alert in (True, False)]
        return learn_page(tmp_path, rows, invalid_reasons={text: 1}, incidents=told, **job)

    hostile, plain = page(text), page("plain")
    assert [(tag, list(attrs)) for tag, attrs in hostile.tags] == [
        (tag, list(attrs)) for tag, attrs in plain.tags
    ]
    assert hostile.table("keys")[0][0] == hostile.data["series"][0]["key"] == text
