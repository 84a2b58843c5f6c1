"""The pages in headless Chromium: they draw, respond, load nothing and run no user's text."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest

from tests.beam_robust.cli.report.pages import (
    HOSTILE,
    filtered,
    incident,
    learn_page,
    sensor,
)

BROWSER = next(
    filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), ""
)
FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
    --disable-component-update --disable-sync --enable-logging=stderr --virtual-time-budget=20000
    --window-size=1200,900 --dump-dom"""
PROBE = """<script>(async () => {
  const pause = () => new Promise((resume) => setTimeout(resume, 200));
  const all = (selector) => [...document.querySelectorAll(selector)];
  const texts = (selector) => all(selector).map((node) => node.textContent);
  while (!document.body.classList.contains("drawn")) await pause();
  const seen = {};
  STEPS
  seen.requests = performance.getEntriesByType("resource").length;
  seen.title = document.title;
  seen.links = all("svg a").length;
  document.documentElement.textContent = JSON.stringify(seen);
})()</script>"""

pytestmark = pytest.mark.skipif(not BROWSER, reason="needs Chromium on the PATH")


def browse(page, folder, steps, loads=0):
    """Open the page far from UTC, run `steps` in it, and return what they put in `seen`."""
    path = folder / "report.html"
    path.write_text(page.html + PROBE.replace("STEPS", steps), encoding="utf-8")
    as_root = hasattr(os, "geteuid") and os.geteuid() == 0
    flags = [*FLAGS.split(), f"--user-data-dir={folder / 'profile'}", *["--no-sandbox"] * as_root]
    result = subprocess.run(
        [BROWSER, *flags, path.as_uri()],
        capture_output=True,
        encoding="utf-8",
        timeout=180,
        env=os.environ | {"TZ": "Asia/Tokyo"},
        check=True,
    )
    # Script errors and blocked requests both end up on the console.
    assert [line for line in result.stderr.splitlines() if ":CONSOLE" in line] == []
    seen = json.loads(html.unescape(re.search(r"\{.*\}", result.stdout)[0]))
    assert seen["requests"] <= loads and seen["links"] == 0
    assert seen["title"].endswith("beam-robust")
    return seen


def test_the_learn_page(tmp_path):
    rows = [
        row
        for index, key in enumerate(HOSTILE)
        for row in sensor(key, events={100 + index: filtered(1e9, score=100 - index)})
    ]
    alerts = [
        incident(key, "spike", 100 + i, severity=9 - i, expected=10.5 + i % 2)
        for i, key in enumerate(HOSTILE)
    ]
    seen = browse(
        learn_page(tmp_path, rows, target=HOSTILE[2], incidents=alerts),
        tmp_path,
        """
        seen.lanes = texts("#heat .ytick text");
        seen.axis = texts("#series .ytitle");
        seen.lines = all("#series .js-line").length;
        seen.closeUps = texts(".alert .annotation-text");
        all("#alerts a")[2].click();
        await pause();
        seen.key = byId("key").value;
        seen.x = byId("series").layout.xaxis.range;
        seen.y = byId("series").layout.yaxis.range;
        seen.notes = texts("#series .annotation-text");
        seen.focus = document.activeElement.id;
        await Plotly.relayout("series", { "xaxis.range": ["2024-01-01", "2024-01-02"] });
        all("#alerts a")[2].click();
        await pause();
        seen.again = byId("series").layout.xaxis.range;
        byId("all").click();
        await pause();
        seen.whole = byId("series").layout.xaxis.range;
        seen.found = ["  drop table ", "no such key"].map((value) => {
          byId("find").value = value;
          byId("find").dispatchEvent(new Event("input"));
          return [texts("#keys tbody tr:not([hidden]) a"), byId("not-found").hidden];
        });
        all("#ended a")[1].click();
        seen.jumped = document.activeElement.id;
        """,
    )
    assert sorted(lane[:30] for lane in seen["lanes"]) == sorted(key[:30] for key in HOSTILE)
    assert seen["axis"] == [seen["key"]] == [HOSTILE[2]]
    assert seen["lines"] >= 2
    assert [moment[:16] for moment in seen["x"]] == ["2024-01-03 14:00", "2024-01-06 22:00"]
    assert 9 < seen["y"][0] < seen["y"][1] < 12
    assert seen["notes"] == ["1,000,000,000"]
    assert seen["closeUps"] == 4 * seen["notes"]
    assert seen["whole"][0] < "2024-01-01 01" and seen["whole"][1] > "2024-01-09 06"
    assert seen["found"] == [[[HOSTILE[3]], True], [[], False]]
    assert (seen["focus"], seen["again"], seen["jumped"]) == ("chart", seen["x"], "card-3")


def test_later_alerts_get_their_charts_when_they_are_opened(tmp_path):
    alerts = [incident("a", "spike", hour) for hour in range(10, 150, 20)]
    steps = """
        seen.before = all(".alert .js-plotly-plot").length;
        all("#alerts summary")[0].click();
        await pause();
        seen.after = all(".alert .js-plotly-plot").length;
    """
    seen = browse(learn_page(tmp_path, sensor("a"), incidents=alerts), tmp_path, steps)
    assert (seen["before"], seen["after"]) == (5, 7)


def test_a_flagged_row_shows_its_own_value_under_the_pointer(tmp_path):
    rows = sensor("a", 2000, {700: filtered(0.0004)})
    steps = """
        const { x, y } = all("#series .scatterlayer .point")[0].getBoundingClientRect();
        const pointer = { clientX: x + 4, clientY: y + 4, bubbles: true };
        all("#series .nsewdrag")[0].dispatchEvent(new MouseEvent("mousemove", pointer));
        await pause();
        seen.hover = texts("#series .hovertext .line");
    """
    seen = browse(learn_page(tmp_path, rows), tmp_path, steps)
    assert seen["hover"] == ["2024-01-30 04:00", "actual 0.0004", "predicted 10.5"]


def test_a_long_key_is_found_by_its_end_and_back_returns_to_the_earlier_key(tmp_path):
    keys = ["site/" * 20 + end for end in ("north", "south", "west")]
    rows = [row for i, key in enumerate(keys) for row in sensor(key, 50 + i)]
    steps = """
        const state = () => [byId("key").value, byId("series").data[1].x.length];
        byId("find").value = "south";
        byId("find").dispatchEvent(new Event("input"));
        all("#keys tbody tr:not([hidden])")[0].click();
        await pause();
        seen.found = state();
        byId("key").selectedIndex = 2;
        byId("key").dispatchEvent(new Event("change"));
        await pause();
        seen.picked = state();
        await new Promise((resume) => (addEventListener("hashchange", resume), history.back()));
        await pause();
        seen.back = state();
        seen.lanes = texts("#heat .ytick text");
    """
    seen = browse(learn_page(tmp_path, rows), tmp_path, steps)
    assert seen["found"] == seen["back"] == [keys[1], 51]
    assert seen["picked"] == [keys[2], 52]
    assert [lane.rpartition("/")[2] for lane in seen["lanes"]] == ["north", "south", "west"]


def test_a_limit_is_drawn_with_its_own_column(tmp_path):
    rows = sensor("a", events={50: {"target": 14.0}})
    inputs = [row | {"feature_0": 31.5 if row["hour"] in (90, 92) else 20.0} for row in rows]
    told = [
        incident("a", "limit", 50, actual=14.0, expected=13.0, severity=2.0),
        incident("a", "limit", 90, 92, actual=31.5, expected=30.0, feature="wind"),
    ]
    steps = """
        seen.cards = all(".close-up").map(({ id, layout: { yaxis, shapes } }) =>
          [texts(`#${id} .ytitle`)[0], texts(`#${id} .shape-label-text`)[0], yaxis.range[1]]);
    """
    page = learn_page(tmp_path, rows, incidents=told, tables={"inputs": inputs})
    power, wind = browse(page, tmp_path, steps)["cards"]
    assert power[:2] == ["power", "limit 13"] and power[2] > 14
    assert wind[:2] == ["wind", "limit 30"] and wind[2] > 31.5
    assert [sum(each["flagged"]) for each in page.data["close_ups"].values()] == [2]


def test_an_expectation_that_the_prediction_has_left_is_marked(tmp_path):
    shifted = {
        hour: {"target": 20.0 + (hour == 120), "prediction": 20.0} for hour in range(99, 200)
    }
    told = [incident("a", "level shift", 99, 199, actual=21.0)]
    page = learn_page(tmp_path, sensor("a", events=shifted), incidents=told)
    steps = 'seen.notes = byId("alert-1").layout.annotations.map(({ text, x, y }) => [text, x, y]);'
    assert browse(page, tmp_path, steps)["notes"] == [["expected", "2024-01-06 00:00:00.000", 10.5]]


def test_planned_work_is_shaded_and_is_no_error(tmp_path):
    work = {hour: {"status": "planned", "target": 0.0} for hour in (*range(20, 30), 199)}
    page = learn_page(tmp_path, sensor("a", events=work))
    assert page.table("keys")[0][5:] == ["0", "0", "0.5", "1", "0.50"]
    steps = """
        seen.legend = texts("#series .legendtext");
        seen.shades = byId("series").layout.shapes.map(({ x0, x1 }) =>
          [x0, x1].map((x) => x.slice(8, 13)));
    """
    seen = browse(page, tmp_path, steps)
    assert "planned" in seen["legend"]
    assert seen["shades"] == [["01 20", "02 05"], ["09 07", "09 07"]]


def test_labels_have_their_names(tmp_path):
    labels = {hour: {"target": hour % 9 == 0, "prediction": 0.1} for hour in range(99)}
    page = learn_page(tmp_path, sensor("a", 99, labels), classify=True, positive="it's <fraud>")
    seen = browse(page, tmp_path, 'seen.ticks = texts("#series .ytick text");')
    assert seen["ticks"] == ["not it's <fraud>", "it's <fraud>"]


def test_on_a_phone_the_board_fits_nothing_overflows_and_a_swipe_is_left_to_scroll(tmp_path):
    keys = ["k" * 90 + end for end in "abcd"]
    told = [incident(key, "burst", 50, 60, open=key < keys[2]) for key in keys]
    told.append(incident(keys[0], "spike", 9, alert=False))
    page = learn_page(tmp_path, [row for key in keys for row in sensor(key)], incidents=told)
    page.html = page.html.replace("<style>", "<style>html { width: 390px }", 1)
    steps = """
        const box = (selector) => all(selector)[0].getBoundingClientRect();
        seen.width = document.body.scrollWidth;
        seen.chart = byId("alert-1").clientWidth;
        seen.board = box("#board").bottom;
        seen.cells = box("#heat .nsewdrag").width;
        seen.lanes = texts("#heat .ytick text");
        seen.sentence = Math.max(...all("#incidents .sentence, #keys td").map((cell) =>
          cell.getBoundingClientRect().right));
        const target = all("#series .nsewdrag")[0];
        const touches = [new Touch({ identifier: 1, target, clientX: 200, clientY: 200 })];
        const touch = { touches, changedTouches: touches, bubbles: true, cancelable: true };
        seen.scrolls = ["touchstart", "touchmove"].every((type) =>
          target.dispatchEvent(new TouchEvent(type, touch)));
    """
    seen = browse(page, tmp_path, steps)
    assert seen["width"] <= 390 and seen["chart"] > 330 and seen["scrolls"]
    assert seen["board"] < 660 and seen["cells"] > 200 and seen["sentence"] <= 390
    assert [lane[-1] for lane in seen["lanes"]] == list("abcd")


def test_a_close_up_stays_near_its_incident_and_a_resumed_run_opens_on_its_own_rows(tmp_path):
    rows = sensor("a", 2000, {hour: {"hour": hour - 9000} for hour in range(1000)})
    told = [
        incident("a", "spike", 1005, severity=3.0),
        incident("a", "invalid value", 2000, 2010, severity=2.0),
        incident("a", "silence", -8001, 1000),
    ]
    steps = """
        seen.hours = [...all(".close-up"), byId("series")].map(({ layout }) =>
          layout.xaxis.range.map((end) => (new Date(`${end}Z`) - new Date("2024-01-01")) / 3.6e6));
    """
    past = {"earlier_predictions": rows[:1976]}
    page = learn_page(tmp_path, rows[1976:], incidents=told, tables=past)
    hours = browse(page, tmp_path, steps)["hours"]
    assert hours == [[965, 1045], [1960, 2012.5], [-8121, -7961], [1907, 1999]]


def test_no_line_bridges_a_long_pause(tmp_path):
    rows = sensor("a", 100, {hour: {"hour": hour + 5000} for hour in range(50, 100)})
    steps = """
        seen.lines = all("#series .scatterlayer .js-line").length;
        seen.bands = all("#series .scatterlayer .js-fill")[0].getAttribute("d").match(/M/g).length;
    """
    seen = browse(learn_page(tmp_path, rows), tmp_path, steps)
    assert (seen["lines"], seen["bands"]) == (2 * 2, 2)
