"""The transforms on bounded input."""

import random
from collections import Counter
from decimal import Decimal
from typing import NamedTuple

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pytest
from apache_beam.metrics import MetricsFilter
from apache_beam.transforms.display import DisplayData
from apache_beam.transforms.window import (
    FixedWindows,
    GlobalWindows,
    IntervalWindow,
    NonMergingWindowFn,
    Sessions,
    SlidingWindows,
)

from beam_robust import ClusterWithOutliers, ClusterWithOutliersFn, ClusterWithOutliersPerKey
from beam_robust.clustering import in_memory
from tests.beam_robust.clustering.blobs import BLOBS, FEATURES, as_dicts, cluster, readings, stamped
from tests.beam_robust.runners import pipeline, run

SECONDS = [*range(300), *range(400, 600)]
WINDOWS = {
    "fixed": (FixedWindows(300, offset=100), [(-200, 100), (100, 400), (400, 700)]),
    "sliding": (SlidingWindows(300, 200), [(-200, 100), (0, 300), (200, 500), (400, 700)]),
    "sessions": (Sessions(20), [(0, 319), (400, 619)]),
    "global": (GlobalWindows(), [(None, None)]),
}


class Reading(NamedTuple):
    x: float
    y: float


@pytest.mark.parametrize("summary_size", [None, 1000])
@pytest.mark.parametrize("kind", WINDOWS)
def test_each_window_has_its_rows_in_any_order_and_in_batches(kind, summary_size):
    windows, bounds = WINDOWS[kind]
    rows = readings(SECONDS, glitches={5, 250, 450})
    rows[9]["x"] = None
    options = {"assignments": True, "summary_size": summary_size}
    found = cluster(rows, windows, **options)

    assert [(c["window_start"], c["window_end"]) for c in found.centers] == bounds
    assert [(bad["row"], bad["reason"]) for bad in found.invalid] == [
        (rows[9], "feature 'x' is missing")
    ]
    assert found.outliers == [row for row in found.assignments if row["outlier"]]
    for window in found.centers:
        start, end = window["window_start"], window["window_end"]
        placed = [row for row in found.assignments if row["window_start"] == start]
        inside = [r for r in rows if r["t"] != 9 and (start is None or start <= r["t"] < end)]
        assert [row["row"] for row in placed] == inside
        assert [row["outlier"] for row in placed] == [row["y"] > 100 for row in inside]
        assert np.allclose(sorted(np.round(window["centers"], -1).tolist()), sorted(BLOBS))
        kept = [row for row in placed if not row["outlier"]]
        assert dict(zip(window["ids"], window["sizes"], strict=True)) == Counter(
            row["cluster"] for row in kept
        )
        gaps = [np.subtract([row["row"]["x"], row["row"]["y"]], row["center"]) for row in kept]
        assert window["cost"] == pytest.approx(np.square(gaps).sum())
        assert (window["n_rows"], window["n_outliers"]) == (len(placed), len(placed) - len(kept))
    assert {(row["feature"], row["score"] > 1) for row in found.outliers} == {("y", True)}

    random.Random(0).shuffle(rows)
    batched = cluster(rows, windows, batch_size=77, **options)
    assert (batched.assignments, batched.invalid) == (found.assignments, found.invalid)
    for ours, theirs in zip(batched.centers, found.centers, strict=True):
        sums = {name: pytest.approx(theirs[name]) for name in ("cost", "radii") if summary_size}
        assert ours == theirs | sums


@pytest.mark.parametrize("batch_size", [None, 500])
def test_ids_last_and_changes_are_reported_for_each_key(batch_size):
    moved = [(0, 0), (30, 0), (90, 90)]
    rows = [
        *readings(range(200)),
        *readings(range(200, 300), moved),
        *readings(range(300, 400), moved[::-1]),
        *readings(range(100, 300), moved, site="b"),
    ]
    found = cluster(rows, FixedWindows(100), keyed=True, batch_size=batch_size)
    assert [(c["key"], c["new_ids"], c["vanished_ids"]) for c in found.centers] == [
        ("a", [0, 1, 2], []),
        ("a", [], []),
        ("a", [3], [found.centers[0]["ids"][np.argmax(found.centers[0]["centers"], axis=0)[1]]]),
        ("a", [], []),
        ("b", [0, 1, 2], []),
        ("b", [], []),
    ]
    places = {
        (window["key"], cluster_id, *np.round(center, -1))
        for window in found.centers
        for cluster_id, center in zip(window["ids"], window["centers"], strict=True)
    }
    assert len(places) == 4 + 3
    assert found.outliers == found.assignments == []


def test_a_window_that_is_too_small_says_so():
    rows = readings([0, 1, 2, 100])
    first, second = cluster(rows, FixedWindows(100), n_clusters=5, n_outliers=10).centers
    assert (first["sizes"], second["sizes"]) == ([1, 1, 1], [1])
    assert "only 3 of the 5 centers" in first["note"]
    assert "too few for 10 outliers" in first["note"]


def test_rows_that_tie_are_flagged_the_same_in_any_order():
    twins = [{"site": name, "t": 7, "x": 0.0, "y": 33.5} for name in "pqrs"]
    rows = [*readings(range(30)), *twins]
    flagged = [
        [row["row"] for row in cluster(order, GlobalWindows(), n_outliers=5, n_clusters=1).outliers]
        for order in (rows, rows[::-1])
    ]
    assert flagged[0] == flagged[1]
    twins = [{"site": name, "t": 7, "x": 0.0, "y": 900.0} for name in "pqrs"]
    rows = [*readings(range(3000)), *twins]
    for order in (rows, rows[::-1]):
        found = cluster(order, GlobalWindows(), n_outliers=2, n_clusters=1)
        assert [row["row"]["site"] for row in found.outliers] == ["r", "s"]


def test_every_kind_of_row_is_read_and_bad_ones_are_set_aside_and_counted():
    good = [Reading(1, 2), beam.Row(x=1.5, y=np.float32(2)), {"x": Decimal(2), "y": True}]
    good.append({"x": 1e300, "y": 0})
    bad = {
        "feature 'x' must be a number, not str": (1, {"x": "1", "y": 2}),
        "feature 'y' is missing": (1, {"x": 1, "y": float("nan")}),
        "feature 'x' is infinite": (1, {"x": 10**400, "y": 2}),
        "a row must be a dict, beam.Row or NamedTuple, not list": (1, [1, 2]),
        "an element must be a (key, row) pair, not int": 7,
        "the key is NaN": (float("nan"), good[0]),
    }
    pairs = [(np.int64(1), row) for row in good] + [(1.0, good[0])] + list(bad.values())
    transform = ClusterWithOutliersPerKey(1, 1, features=FEATURES)
    found = as_dicts(run(lambda p: (p | beam.Create(pairs) | transform)._asdict()))
    assert {row["reason"] for row in found.invalid} == set(bad)
    assert [(repr(c["key"]), c["n_rows"]) for c in found.centers] == [("1", 4), ("1.0", 1)]
    assert [row["row"] for row in found.outliers] == [good[3]]
    counters = found.result.metrics().query(
        MetricsFilter().with_namespace("beam_robust.ClusterWithOutliers")
    )["counters"]
    counts = Counter()
    for counter in counters:
        counts[counter.key.metric.name] += counter.result
    assert counts == {"windows": 2, "clustered": 4, "outliers": 1, "invalid": 6, "alerts": 1}


def test_bad_batches_and_their_bad_rows_are_set_aside():
    batches = [
        pa.record_batch({"k": ["a", None, "a"], "t": [1, 2, None], "x": [1, 2, 3], "y": [1, 2, 3]}),
        pa.record_batch({"k": ["a"], "t": [1.5], "x": [2.0], "y": [2.0], "extra": ["kept"]}),
        pa.record_batch({"k": ["a"], "t": [1], "x": [np.inf], "y": [None]}),
        pa.record_batch({"k": ["a"], "t": [1], "x": ["1"], "y": [1]}),
        pa.record_batch({"k": ["a"], "t": [1], "x": [1]}),
    ]
    batches.append(batches[0][:0])
    transform = ClusterWithOutliersPerKey(1, features=FEATURES, key="k", time="t", assignments=True)
    found = as_dicts(run(lambda p: (p | beam.Create(batches) | transform)._asdict()))
    assert sorted(row["reason"].split(";")[0] for row in found.invalid) == [
        "feature 'x' is infinite",
        "feature 'x' must be a number, not string",
        "the batch has no column named 'y'",
        "the key is missing",
        "the time is missing or out of range",
    ]
    assert [row["row"].get("extra") for row in found.assignments] == [None, "kept"]


def test_a_summary_flags_the_noise_of_a_window_fifty_times_its_size():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(50_000, 2)) + np.array(BLOBS)[rng.integers(3, size=50_000)]
    points[:500] = rng.uniform(200, 5000, (500, 2))
    rows = [{"t": t, "x": x, "y": y} for t, (x, y) in enumerate(points.tolist())]
    options = {"batch_size": 7000, "n_outliers": 0.01}
    whole = cluster(rows, GlobalWindows(), **options)
    summarised = cluster(rows, GlobalWindows(), summary_size=1000, **options)
    assert [row["row"]["t"] for row in summarised.outliers] == list(range(500))
    assert summarised.centers[0]["cost"] <= 1.02 * whole.centers[0]["cost"]


def test_a_window_past_the_limit_fails_with_the_remedy(monkeypatch):
    monkeypatch.setattr(in_memory, "MAX_ROWS", 50)
    with pytest.raises(Exception, match=r"more than 50 rows.*set summary_size"):
        cluster(readings(range(51)), FixedWindows(100))


def test_a_later_window_and_grouping_lose_nothing():
    def build(pipeline):
        rows = pipeline | beam.Create(readings(range(200), glitches={5, 150})) | beam.Map(stamped)
        report = rows | ClusterWithOutliers(3, features=FEATURES, window=FixedWindows(100))
        seconds = report.outliers | beam.Map(lambda outlier: (0, outlier.row["t"]))
        return {"groups": seconds | beam.WindowInto(FixedWindows(100)) | beam.GroupByKey()}

    assert sorted(list(group) for _, group in run(build).groups) == [[5], [150]]


def test_the_dofn_clusters_groups():
    rows = [*readings(range(100), glitches={5}), {"x": 1}]

    def build(pipeline):
        step = beam.ParDo(ClusterWithOutliersFn(3, features=FEATURES))
        found = pipeline | beam.Create([("a", rows)]) | step.with_outputs(main="centers")
        return {name: found[name] for name in ("centers", "outliers", "invalid")}

    found = run(build)
    assert [(c.key, c.ids, c.n_rows) for c in found.centers] == [("a", [0, 1, 2], 100)]
    assert [[record.row for record in out] for out in (found.outliers, found.invalid)] == [
        [rows[5]],
        [rows[-1]],
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_clusters": 0}, "n_clusters"),
        ({"n_outliers": 1.5}, "n_outliers"),
        ({"features": "x"}, "list of field names"),
        ({"features": []}, "one or more"),
        ({"features": ["x", "x"]}, "each once"),
        ({"algorithm": "fast"}, "algorithm"),
        ({"summary_size": 10}, "summary_size must be from 1,000"),
        ({"window": 3600}, "must be a WindowFn"),
        ({"key": "site"}, "each needs the other"),
        ({"assignments": "yes"}, "assignments"),
    ],
)
def test_a_bad_option_fails_at_construction(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        ClusterWithOutliersPerKey(**{"n_clusters": 3, "features": FEATURES} | options)


def test_options_are_displayed_and_outputs_typed():
    transform = ClusterWithOutliers(3, features=FEATURES)
    shown = {item.key: item.value for item in DisplayData.create_from(transform).items}
    assert (shown["n_clusters"], shown["features"]) == ("3", "x, y")
    report = pipeline() | beam.Create([{}]) | transform
    names = [output.element_type.__name__ for output in report]
    assert names == ["Centers", "Assignment", "Assignment", "Invalid", "Incident", "Incident"]


class TwoWindows(NonMergingWindowFn):
    def assign(self, context):
        return [IntervalWindow(context.timestamp, context.timestamp + size) for size in (1, 2)]

    def get_window_coder(self):
        return beam.coders.coders.IntervalWindowCoder()


def test_rows_that_come_in_any_overlapping_windows_count_once():
    def build(pipeline):
        rows = pipeline | beam.Create(readings(range(30))) | beam.Map(stamped)
        transform = ClusterWithOutliers(3, features=FEATURES, window=FixedWindows(60))
        return {"centers": (rows | beam.WindowInto(TwoWindows()) | transform).centers}

    assert [each.n_rows for each in run(build).centers] == [30]
