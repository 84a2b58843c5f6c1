"""The `cluster` page in headless Chromium."""

import numpy as np
import pytest

from tests.beam_robust.cli.report.pages import HOSTILE, HOUR, START, cluster_page, incident
from tests.beam_robust.cli.report.test_browser import BROWSER, browse

pytestmark = pytest.mark.skipif(not BROWSER, reason="needs Chromium on the PATH")


def test_the_cluster_page(tmp_path):
    seen = browse(
        cluster_page(
            tmp_path,
            HOSTILE[:2],
            HOSTILE[1:3],
            outliers={30: 1e9, 60: 50.0, 62: 60.0},
            incidents=[incident(HOSTILE[0], "spike", 30, feature=HOSTILE[2])],
        ),
        tmp_path,
        """
        seen.first = texts("#caption");
        seen.axis = texts("#points .ytitle");
        seen.y = byId("points").layout.yaxis.range;
        seen.centers = all("#centers .point").length;
        byId("window").value = 2;
        byId("window").dispatchEvent(new Event("input"));
        byId("window").dispatchEvent(new Event("change"));
        await pause();
        seen.last = texts("#caption");
        seen.address = readAddress(location.hash).span.at;
        seen.legend = texts("#centers .legendtext");
        seen.mark = byId("centers").layout.shapes[0].x0;
        seen.marks = all("#points .scatterlayer .trace").map((trace) =>
          trace.querySelectorAll(".point").length).filter(Boolean);
        seen.closeUp = texts("#alert-1 .ytitle").length;
        all("#alerts a")[0].click();
        await pause();
        seen.again = [texts("#caption"), document.activeElement.id];
        """,
    )
    assert seen["again"] == [seen["first"], "chart"]
    assert seen["address"] == 1000 * (START + 48 * HOUR) and seen["mark"].startswith("2024-01-03")
    assert seen["legend"] == ["cluster 3", "cluster 7"]
    assert seen["first"] == ["2024-01-02 00:00 to 2024-01-03 00:00: 1 flagged in 24 rows."]
    assert seen["last"] == ["2024-01-03 00:00 to 2024-01-04 00:00: 2 flagged in 24 rows."]
    assert seen["axis"] == [HOSTILE[2]]
    assert -6 < seen["y"][0] < seen["y"][1] < 16
    assert seen["closeUp"] == 1
    assert seen["centers"] == 2 * 2 * 3
    assert seen["marks"] == [24 + 23, 12, 10, 2, 2]


def test_one_feature_is_drawn_against_time_and_a_new_cluster_links_to_its_window(tmp_path):
    told = [incident("a", "new cluster", 26, 71, actual=None, expected=None, open=True)]
    steps = """
        seen.card = texts("#alerts .kind");
        seen.times = [byId("alert-1"), byId("points")].map(({ data }) => data[1].x[0]);
        seen.caption = texts("#caption")[0];
    """
    seen = browse(cluster_page(tmp_path, features=["x"], incidents=told), tmp_path, steps)
    assert seen["card"] == ["new cluster"] and seen["caption"].startswith("2024-01-02 00:00 to")
    assert seen["times"] == ["2024-01-02 01:00:00.000"] * 2


def test_a_new_cluster_is_seen_along_the_features_that_set_it_apart(tmp_path):
    def moved(array):  # Its x and z are each usual, but not together. Every y is.
        array[:, 1] /= 10
        array[30:40:2, 1] = 0.5

    told = [incident("a", "new cluster", 30, 38, actual=None, expected=None)]
    outliers = dict.fromkeys(range(30, 40, 2), 10.0)
    page = cluster_page(tmp_path, features=[*"xyz"], outliers=outliers, incidents=told, moved=moved)
    steps = 'seen.axes = texts("#alert-1 :is(.xtitle, .ytitle), #points :is(.xtitle, .ytitle)");'
    assert sorted(browse(page, tmp_path, steps)["axes"]) == list("xxzz")


def test_a_small_far_cluster_is_in_view_in_its_own_color_and_tiny_values_keep_their_digits(
    tmp_path,
):
    def moved(array):
        array[:, 1] = array[:, 1] * 1e-7 + 1e-6
        array[1 if len(array) > 2 else 0] = [5000, 1e5]

    seen = browse(
        cluster_page(tmp_path, ids=(3, 11), moved=moved),
        tmp_path,
        """
        const chart = byId("points");
        const clusters = chart.data.filter(({ name }) => name.startsWith("cluster"));
        seen.colors = clusters.map(({ marker }) => marker.color);
        seen.values = clusters.flatMap(({ x }) => x);
        seen.ranges = [chart.layout.xaxis.range, chart.layout.yaxis.range];
        """,
    )
    assert len(set(seen["colors"])) == 2
    assert len(set(seen["values"])) == 24 and 5e-7 < min(seen["values"]) < 1e-6
    assert (np.array(seen["ranges"])[:, 1] > [1e5, 5000]).all()


def test_a_click_on_an_incident_puts_its_feature_on_an_axis(tmp_path):
    features = [f"f{index}" for index in range(16)]
    told = [
        incident("a", "spike", 3 * at, feature=name, alert=at < 2, severity=20.0 - at)
        for at, name in enumerate(features)
    ]
    steps = """
        seen.axes = [];
        for (const row of all("#incidents tbody tr").slice(-2)) {
          row.click();
          await pause();
          seen.axes.push(texts("#points .ytitle")[0]);
        }
    """
    seen = browse(cluster_page(tmp_path, features=features, incidents=told), tmp_path, steps)
    assert seen["axes"] == ["f14", "f15"]


def test_a_click_in_the_heat_map_opens_that_window_or_says_why_not(tmp_path):
    page = cluster_page(tmp_path, days=700, outliers={24 * 401 + 5: 99.0})
    heat, windows = page.data["heat"], page.data["series"][0]["windows"]
    assert (heat["start"], heat["width"]) == (windows[0]["start"], 6 * 86_400_000)
    bare = next(at for at, window in enumerate(windows) if not window["clusters"])
    steps = f"""
        const [layer] = all("#heat .nsewdrag");
        const box = layer.getBoundingClientRect();
        const clientX = box.x + (box.width * ({401 // 6} + 0.5)) / {len(heat["flagged"][0])};
        const pointer = {{ clientX, clientY: box.y + box.height / 2, bubbles: true }};
        byId("window").value = {bare};
        byId("window").dispatchEvent(new Event("input"));
        await pause();
        seen.bare = texts("#caption")[0];
        for (const type of ["mousemove", "mousedown", "mouseup"]) {{
          layer.dispatchEvent(new MouseEvent(type, pointer));
          await pause();
        }}
        seen.opened = texts("#caption")[0];
        location.hash = "0,5,5,5";
        await pause();
        seen.absent = texts("#caption")[0];
    """
    seen = browse(page, tmp_path, steps)
    assert "Only its centers are drawn" in seen["bare"]
    assert seen["opened"] == "2025-02-05 00:00 to 2025-02-06 00:00: 1 flagged in 24 rows."
    assert seen["absent"].startswith("The page has no window of this key at 1970")
