import random

import numpy as np
import pytest

from tests.beam_robust.cli.report.pages import HOSTILE, filtered, learn_page, sensor

SHIFT = {"target": 50.0, "reason": "level shift"}
UNLABELLED = {"target": None, "status": "unlabelled"}


def fleet():
    shift = {hour: filtered(50.0, "burst", 3) for hour in range(60, 70)} | {70: SHIFT}
    return [
        *sensor("spiky", events={5: filtered(1048.0, score=100), 7: filtered(20.0, score=1.1)}),
        *sensor("stuck", events={h: filtered(-9999.0, "stuck value", 900) for h in range(24, 73)}),
        *sensor("shifted", events=shift | {150: {"reason": "recovered"}}, error=2),
        *sensor("windy", events={h: filtered(10.0, "spike", 2, "wind") for h in (9, 10, 11)}),
        *sensor("quiet", error=0.25),
    ]


def test_incidents_are_runs_of_flagged_rows_worst_first(tmp_path):
    shift = "2024-01-03 12:00 for 9 hours back to normal 2024-01-07 06:00"
    target = "power (target)"
    assert [row[:7] for row in learn_page(tmp_path, fleet()).table("incidents")] == [
        ["stuck value", "stuck", "2024-01-02 00:00 for 2 days", "49", "-9999", "10.5", target],
        ["level shift", "shifted", shift, "10", "50", "12", target],
        ["spike", "spiky", "2024-01-01 05:00", "1", "1,048", "11.5", target],
        ["burst", "windy", "2024-01-01 09:00 for 2 hours", "3", "10", "11.5", "wind"],
        ["spike", "spiky", "2024-01-01 07:00", "1", "20", "11.5", target],
    ]


def test_a_shift_explains_only_the_run_before_it(tmp_path):
    events = {3: filtered(50.0, score=9), 4: UNLABELLED, 5: SHIFT, 6: filtered(99.0), 9: SHIFT}
    page = learn_page(tmp_path, sensor("a", 12, events))
    assert [(row[0], row[3]) for row in page.table("incidents")] == [
        ("level shift", "1"),
        ("spike", "1"),
    ]


def test_a_sentinel_is_a_stuck_value_shown_in_full_whatever_follows_it(tmp_path):
    run = {hour: filtered(-99999.992, "stuck value") for hour in range(3, 9)}
    page = learn_page(tmp_path, sensor("a", 20, run | {9: filtered(50.0, score=2), 10: SHIFT}))
    [[kind, _, _, rows, actual, *_]] = page.table("incidents")
    assert (kind, rows, actual) == ("stuck value", "7", "-99999.992")
    assert "--sentinel" in page.html


def test_the_feature_to_blame_is_shown_with_its_value_in_the_worst_row(tmp_path):
    events = {hour: filtered(10.0, score=hour, feature="wind") for hour in (5, 6)}
    rows = sensor("a", 9, events) + sensor("b", 9, events)
    winds = {5: 700.0, 6: 1048.5, 14: 1.0, 15: -200.0}
    outliers = [rows[index] | {"row": {"wind": wind}} for index, wind in winds.items()]
    page = learn_page(tmp_path, rows, outliers=outliers)
    assert [row[6] for row in page.table("incidents")] == ["wind = 1048.5", "wind = -200"]


def test_a_row_with_no_target_does_not_end_an_incident_and_another_key_does(tmp_path):
    first = sensor("a", 10, {6: filtered(99.0), 7: UNLABELLED, 8: filtered(99.0), 9: filtered(9.0)})
    page = learn_page(tmp_path, first + sensor("b", 10, {0: filtered(99.0)}))
    assert [(row[1], row[3]) for row in page.table("incidents")] == [("a", "3"), ("b", "1")]


def test_the_page_does_not_depend_on_the_order_of_rows_or_on_their_files(tmp_path):
    rows = fleet()
    expected = learn_page(tmp_path, rows).html
    random.Random(0).shuffle(rows)
    assert learn_page(tmp_path, rows[:300], rows[300:]).html == expected


def test_keys_are_ranked_by_error_beside_the_last_value(tmp_path):
    assert learn_page(tmp_path, fleet()).table("keys")[1:] == [
        ["spiky", "200", "2", "0.5", "1", "0.50"],
        ["stuck", "200", "49", "0.5", "1", "0.50"],
        ["windy", "200", "3", "0.5", "1", "0.50"],
        ["quiet", "200", "0", "0.25", "1", "0.25"],
    ]


def test_the_last_value_reaches_over_rows_with_no_target(tmp_path):
    rows = sensor("a", 20, dict.fromkeys(range(1, 20, 2), UNLABELLED))
    assert learn_page(tmp_path, rows).table("keys") == [["a", "10", "0", "0.5", "0", "–"]]


def test_a_classifier_is_ranked_by_its_error_rate(tmp_path):
    labels = {hour: {"target": hour % 4 == 0, "prediction": 0.2} for hour in range(101)}
    [row] = learn_page(tmp_path, sensor("a", 101, labels), classify=True).table("keys")
    assert row[3:] == ["25.00%", "50.00%", "0.50"]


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
    [series] = learn_page(tmp_path, sensor("a", 35_000, {777: filtered(99.0)})).data["series"]
    hours = (np.array(series["time"]) - series["time"][0]) // 3_600_000
    assert len(hours) < 10_100
    assert set(range(740, 815)) <= set(hours)
    assert hours[series["flagged"]].tolist() == [777]


def test_thousands_of_keys_fit_in_ten_megabytes(tmp_path):
    events = {3: filtered(1 / 3), 9: filtered(1e5 / 3)}
    page = learn_page(tmp_path, [r for k in range(6000) for r in sensor(f"{k:060}", 12, events)])
    assert len(page.html.encode()) < 10e6
    assert len(page.table("keys")) == 5000
    assert "The worst 100 of 12,000" in page.html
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
    assert learn_page(tmp_path / "run[1]'s*", sensor("a", 5)).table("keys")[0][1] == "5"


@pytest.mark.parametrize("text", HOSTILE)
def test_users_text_stays_text(tmp_path, text):
    def page(text):
        rows = sensor(text, events={3: filtered(99.0, feature=text)})
        job = {"key": text, "target": text, "features": [text], "inputs": [text]}
        return learn_page(tmp_path, rows, invalid_reasons={text: 1}, **job)

    hostile, plain = page(text), page("plain")
    assert [(tag, list(attrs)) for tag, attrs in hostile.tags] == [
        (tag, list(attrs)) for tag, attrs in plain.tags
    ]
    assert hostile.table("keys")[0][0] == hostile.data["series"][0]["key"] == text
