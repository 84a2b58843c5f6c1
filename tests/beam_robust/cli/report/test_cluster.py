import numpy as np
import pytest

from tests.beam_robust.cli.report.pages import HOSTILE, cluster_page

OUTLIERS = {5: 1e6, 40: 90.0, 41: 80.0, 42: 70.0} | dict.fromkeys(range(22, 27), -999.0)


def test_incidents_run_across_windows_and_name_the_feature(tmp_path):
    page = cluster_page(tmp_path, outliers=OUTLIERS)
    assert [row[:7] for row in page.table("incidents")] == [
        ["stuck value", "a", "2024-01-01 22:00 for 4 hours", "5", "-999", "0", "y"],
        ["spike", "a", "2024-01-01 05:00", "1", "1,000,000", "10", "y"],
        ["burst", "a", "2024-01-02 16:00 for 2 hours", "3", "90", "0", "y"],
    ]
    assert page.table("keys") == [["a", "3", "72", "9", "12.50%"]]


def test_each_window_has_its_centers_and_points_with_outliers_marked(tmp_path):
    data = cluster_page(tmp_path, outliers=OUTLIERS).data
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
    assert "Nothing was flagged" in page.html


def test_many_keys_windows_and_features_fit_in_ten_megabytes(tmp_path):
    features = [f"f{index}" for index in range(20)]
    keys = [f"k{index}" for index in range(150)]
    page = cluster_page(tmp_path, keys, features, days=40, outliers={500: 1e6})
    assert len(page.html.encode()) < 10e6
    assert page.data["features"][0] == "f19"
    drawn = {
        series["key"]
        for series in page.data["series"]
        if any(-1 in window["clusters"] for window in series["windows"])
    }
    assert drawn == {row[1] for row in page.table("incidents")}


def test_any_column_name_can_be_a_feature(tmp_path):
    page = cluster_page(tmp_path, HOSTILE, ["key", "$n", *HOSTILE], outliers={5: 1e6})
    assert {(row[1], row[6]) for row in page.table("incidents")} == {
        (key, HOSTILE[-1]) for key in HOSTILE
    }
