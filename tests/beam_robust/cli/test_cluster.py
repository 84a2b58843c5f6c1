import json
import random
from collections import Counter

import numpy as np
import pytest

from tests.beam_robust.cli.command import CLUSTER, SPIKE, TURBINES, instant, run, save

pytestmark = pytest.mark.usefixtures("rows")

TWO_DAYS = 2 * 86400


def window_of(time):
    return instant(time).timestamp() // TWO_DAYS


def listed(cell):
    return json.loads(cell) if isinstance(cell, str) else cell


@pytest.mark.parametrize(
    "options", ["", "--format jsonl", "--format parquet", "--summary-size 1000"]
)
def test_centers_are_the_means_of_calm_and_windy_rows(rows, options):
    outputs = run(f"{CLUSTER} {options}")
    assert outputs.rows == {"clustered": len(rows) - 1, "outliers": 1, "late": 0, "invalid": 0}
    [outlier] = outputs["outliers"]
    assert rows.pop(int(outlier["line"]) - 2).items() >= SPIKE.items()
    assert outlier["feature"] == "power"
    assert len(outputs["centers"]) == len({window_of(row["time"]) for row in rows})
    for record in outputs["centers"]:
        inside = [r for r in rows if window_of(r["time"]) == window_of(record["window_start"])]
        points = np.array([[row["wind"], row["power"]] for row in inside])
        means = [points[(points[:, 0] > 9) == windy].mean(axis=0) for windy in (False, True)]
        np.testing.assert_allclose(sorted(listed(record["centers"])), means)


def test_the_order_of_rows_does_not_matter(rows):
    centers = run(CLUSTER)["centers"]
    random.Random(0).shuffle(rows)
    save(rows)
    assert sorted(map(str, run(CLUSTER, "other")["centers"])) == sorted(map(str, centers))


def test_each_key_has_its_own_clusters():
    outputs = run(f"{CLUSTER} --key turbine")
    assert Counter(record["key"] for record in outputs["centers"]) == dict.fromkeys(TURBINES, 4)
    assert [record["key"] for record in outputs["outliers"]] == ["007"]


@pytest.mark.parametrize(("option", "flagged"), [("3", 12), ("0", 0), ("12.5%", 54)])
def test_outliers_may_be_a_count_or_a_share_of_each_window(option, flagged):
    assert run(f"{CLUSTER} --outliers {option}").rows["outliers"] == flagged


def test_features_are_scaled_unless_the_user_says_no(rows):
    rows[100]["wind"] = 50  # Far for a wind speed, but near beside the spread of the power.
    save(rows)
    for option, features in {"": ["power", "wind"], "--no-scale": ["power"]}.items():
        outliers = run(f"{CLUSTER} {option} --overwrite")["outliers"]
        assert sorted(record["feature"] for record in outliers) == features


def test_a_row_with_no_value_is_invalid_and_can_be_found(rows):
    rows[10]["wind"], rows[20]["power"], rows[30]["time"] = "NA", -999, ""
    save(rows)
    outputs = run(f"{CLUSTER} --sentinel -999")
    assert sorted((row["line"], row["reason"]) for row in outputs["invalid"]) == [
        ("12", "feature 'wind' is missing"),
        ("22", "feature 'power' is missing"),
        ("32", "the time 'time' is missing"),
    ]


def test_a_window_with_too_few_rows_says_so(rows):
    save(rows[:1])
    [record] = run(CLUSTER)["centers"]
    assert "only 1 of the 2 centers" in record["note"]
