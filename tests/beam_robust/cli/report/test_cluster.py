import numpy as np
import pytest

from tests.beam_robust.cli.report.pages import HOSTILE, cluster_page, incident

OUTLIERS = {5: 1e6, 40: 90.0, 41: 80.0, 42: 70.0} | dict.fromkeys(range(22, 27), -999.0)
INCIDENTS = [
    incident("a", "stuck value", 22, 26, feature="y", actual=-999.0, expected=0.0, severity=3.0),
    incident("a", "spike", 5, feature="y", actual=1e6, expected=10.0, severity=2.0),
    incident("a", "burst", 40, 42, feature="y", actual=90.0, expected=0.0, alert=False),
]


def test_the_page_opens_on_its_alerts_in_plain_sentences(tmp_path):
    page = cluster_page(tmp_path, outliers=OUTLIERS, incidents=INCIDENTS)
    assert page.alerts == [
        ["stuck value a · 2024-01-01 22:00", "y was stuck at -999 for 4 hours (5 rows)."],
        ["spike a · 2024-01-01 05:00", "y jumped to 1000000 where 10 was expected."],
    ]
    assert [row[:3] for row in page.table("incidents")] == [["burst", "a", "2024-01-02 16:00"]]
    assert page.table("keys") == [
        ["a", "12% flagged", "2: spike, stuck value", "2024-01-03 00:00", "72", "9", "0", "3"]
    ]
    assert [close_up["values"].count(-999) for close_up in page.data["close_ups"].values()] == [
        5,
        5,
    ]


def test_each_window_has_its_centers_and_points_with_outliers_marked(tmp_path):
    data = cluster_page(tmp_path, outliers=OUTLIERS, incidents=INCIDENTS).data
    [series] = data["series"]
    assert data["features"] == ["y", "x"]
    assert all(-6 < low < 0 and 10 < high < 16 for low, high in series["limits"])
    first = series["windows"][0]
    y, clusters = np.array(first["points"][0]), np.array(first["clusters"])
    assert y[clusters == -1].tolist() == [1e6, -999, -999]
    assert y[clusters == 3].mean() == pytest.approx(first["centers"][0][0], abs=1)
    assert [len(window["clusters"]) for window in series["windows"]] == [24, 24, 24]


def test_the_first_window_is_no_change(tmp_path):
    page = cluster_page(tmp_path, keys=[None])
    assert page.table("changes") == [["all", "2024-01-03 00:00", "", "5", ""]]
    assert page.board["new"] == "0 new alerts"


def test_many_keys_windows_and_features_fit_in_ten_megabytes(tmp_path):
    features = [f"f{index}" for index in range(20)]
    keys = [f"k{index}" for index in range(150)]
    alerts = [incident(key, "spike", 500, feature="f19") for key in keys]
    page = cluster_page(tmp_path, keys, features, days=40, outliers={500: 1e6}, incidents=alerts)
    assert len(page.html.encode()) < 10e6
    assert page.data["features"][0] == "f19"
    drawn = {
        series["key"]
        for series in page.data["series"]
        if any(-1 in window["clusters"] for window in series["windows"])
    }
    assert drawn >= {heading.split()[1] for heading, _ in page.alerts} != set()


def test_any_column_name_can_be_a_feature(tmp_path):
    alerts = [incident(key, "spike", 5, feature=HOSTILE[-1]) for key in HOSTILE]
    features = ["key", "$n", *HOSTILE]
    page = cluster_page(tmp_path, HOSTILE, features, outliers={5: 1e6}, incidents=alerts)
    assert {(heading, text.partition(" jumped")[0]) for heading, text in page.alerts} == {
        (f"spike {key} · 2024-01-01 05:00", HOSTILE[-1]) for key in HOSTILE
    }
    assert all(1e6 in close_up["values"] for close_up in page.data["close_ups"].values())
