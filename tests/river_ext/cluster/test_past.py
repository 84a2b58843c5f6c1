"""Windows that are judged by their key's past, on streams whose faults are known."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from river_ext import RollingKMeansWithOutliers
from river_ext.cluster.fitting import Options
from river_ext.cluster.series import Series, Sketch
from river_ext.cluster.stored import series_from_plain, series_to_plain
from tests.river_ext.streams import dicts

GOLDEN = Path(__file__).parents[2] / "golden"
WIDTH = 120
SEEDS = [0, 1]


def flags(*columns, width=WIDTH, k=2, step=60):
    """Of rows that come `step` seconds apart, from the first of January."""
    points, options = np.column_stack(columns).astype(float), Options(k, scale=True)
    series, found = Series(), []
    for start in range(0, len(points), width):
        window = points[start : start + width]
        bounds = start * step * 10**6, (start + width) * step * 10**6
        fit, series = series.fit(options, Sketch.of(options, window), *bounds)
        found.append(fit.model.place(window).flagged)
    return np.concatenate(found)


def stream(n_windows, seed, width=WIDTH):
    """Each row's window, and two features: one with two clusters, and one with noise about 5."""
    rng, rows = np.random.default_rng(seed), np.arange(n_windows * width)
    return rows // width, rng.normal(20 * (rows % 2), 1), rng.normal(5, 1, len(rows))


def assert_flags(found, bad, counted=True):
    assert found[bad].mean() >= 0.95
    assert found[~bad & counted].mean() <= 0.005


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("shift", [15, -40, 1e9])
def test_a_fault_that_fills_windows_is_flagged_and_the_way_back_is_not(shift, seed):
    window, a, b = stream(20, seed)
    bad = (window >= 10) & (window < 15)
    assert_flags(flags(a, b + shift * bad), bad)


def test_the_space_between_two_clusters_is_not_usual():
    window, a, b = stream(45, 0)
    assert_flags(flags(np.where(window == 43, b + 5, a), b), window == 43)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("change", ["step", "ramp", "setting"])
def test_a_lasting_change_is_normal_after_eight_windows(change, seed):
    window, a, b = stream(22, seed)
    after = np.maximum(window - 7, 0)
    b += 40 * (after if change == "ramp" else after > 0)
    found = flags(20 + 5 * (after > 0) if change == "setting" else a, b)
    assert_flags(found, (window >= 8) & (window < 16))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("rows", [12, 2 * WIDTH])
def test_a_mode_that_keeps_a_schedule_is_normal_from_its_third_visit(rows, seed):
    window, a, b = stream(50, seed)
    batch = (np.arange(len(a)) - 8 * WIDTH) % (12 * WIDTH) < rows
    assert_flags(flags(a + 70 * batch, b + 30 * batch), batch & (window < 32))


def visits(days, hours, seed=0):
    """Daily windows of rows ten minutes apart, and the number of the visit that each is in."""
    _, a, b = stream(int(days[-1]) + 3, seed, 144)
    since = np.arange(len(a))[:, None] / 6 - 24 * np.array(days)
    return a, b + 100, ((since >= 0) & (since < hours)) @ np.arange(1, len(days) + 1)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("hours", [3, 36])
@pytest.mark.parametrize("zero", [False, True])
def test_a_fault_that_returns_at_no_fixed_time_is_flagged_each_time(zero, hours, seed):
    a, b, visit = visits([6.2, 13.5, 17.9, 29.6, 37.0, 43.1, 55.6], hours, seed)
    found = flags(a, np.where(visit, (b + 300) * (not zero), b), width=144, step=600)
    assert found[visit > 0].all() and found[visit == 0].mean() < 0.001


@pytest.mark.parametrize(
    ("days", "n_flagged"),
    [
        ([8.1, 15.12, 22.09, 29.13], 2),  # Each week, give or take an hour.
        ([31, 59, 90, 120], 2),  # On the first of each month,
        ([30, 58, 89, 119], 2),  # and on the last.
        ([6.2, 9.5, 11.9, 17.6, 21.0, 27.1, 30.6, 36.3], 6),  # At any time, but often.
    ],
)
def test_a_job_is_normal_by_its_schedule_or_by_coming_often(days, n_flagged):
    a, b, visit = visits(days, 3)
    found = flags(a, b + 300 * (visit > 0), width=144, step=600)
    assert np.array_equal(found, (visit > 0) & (visit <= n_flagged))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(("k", "n_features", "first"), [(2, 2, 4), (3, 4, 6), (2, 3, 20)])
def test_rows_that_move_within_each_features_range_are_flagged(k, n_features, first, seed):
    rng, window = np.random.default_rng(seed), np.arange((first + 2) * WIDTH) // WIDTH
    moved = (window >= first) & (rng.random(len(window)) < 0.25)
    columns = rng.normal(size=(n_features, len(window)))
    columns[:2] += np.where(moved, [[35], [15]], 40 * rng.integers(k, size=len(window)))
    assert_flags(flags(*columns, k=k), moved)


@pytest.mark.parametrize("seed", range(12))
def test_rows_that_move_are_flagged_in_windows_of_two_dozen(seed):
    rng, window = np.random.default_rng(seed), np.arange(12 * 24) // 24
    moved = (window >= 10) & (rng.random(len(window)) < 0.25)
    centers = np.where(moved, [[35], [15]], 40 * rng.integers(2, size=len(window)))
    assert flags(*rng.normal(centers), width=24, k=3)[moved].all()


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("n_features", [1, 4])
def test_drift_does_not_excuse_a_held_zero(n_features, seed):
    """As of a lake whose temperature moves by degrees from one week to the next."""
    rng, rows = np.random.default_rng(seed), np.arange(9 * WIDTH)
    columns = rng.normal(size=(n_features, len(rows)))
    columns[0] += np.repeat([18, 22, 17, 21, 15, 19, 14, 18, 16], WIDTH)
    dead = (rows >= 7 * WIDTH - 20) & (rows < 7 * WIDTH + 45)
    columns[0, dead] = 0
    found = flags(*columns.round(1), k=3)
    assert np.array_equal(found[6 * WIDTH :], dead[6 * WIDTH :])


def test_a_value_at_which_a_drift_comes_to_rest_is_not_held():
    window, a, _ = stream(12, 0)
    falling = 30 - np.minimum(np.arange(len(a)), 8.7 * WIDTH) / 50
    assert not flags(a, falling.round(1))[window >= 8].any()


@pytest.mark.parametrize("value", [-9999, 45])
@pytest.mark.parametrize("recurs", [False, True])
def test_a_stuck_value_is_never_normal(value, recurs):
    window, a, b = stream(30, 0)
    bad = (window >= 6) & ((window % 4 == 0) | (not recurs))
    assert_flags(flags(a, np.where(bad, value, b)), bad)


def test_a_sentinel_that_a_key_began_with_is_unlearned():
    window, a, b = stream(20, 0)
    found = flags(a, np.where((window < 2) | (window == 18), -999, b))
    assert_flags(found, window == 18, window >= 10)


def test_zero_is_normal_if_it_comes_and_goes_and_not_if_it_stays():
    window, _, b = stream(30, 0)
    nights, dead = (window % 6 >= 4), window >= 10
    assert not flags((b + 45) * ~nights)[window >= 12].any()
    assert flags((b + 45) * ~dead)[dead].all()


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(("width", "share"), [(1440, 0.015), (WIDTH, 0.025)])
def test_a_small_mode_becomes_normal_and_rare_glitches_do_not(width, share, seed):
    window, a, b = stream(10 if width > WIDTH else 50, seed, width)
    luck = np.random.default_rng(seed + 9).random(len(a))
    found = flags(np.where(luck < share, b + 55, a), b[::-1] + 30 * (luck > 0.997), width=width)
    assert_flags(found, luck > 0.997, window > window.max() / 2)


def test_scattered_noise_is_never_normal():
    _, a, b = stream(14, 0, 480)
    rng = np.random.default_rng(1)
    bad = rng.random(len(a)) < 0.08
    noisy = np.where(bad, rng.uniform(-300, 300, (2, len(a))), [a, b])
    assert_flags(flags(*noisy, width=480), bad)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_machine_that_mostly_idles_may_work(seed):
    rng, rows = np.random.default_rng(seed), np.arange(6 * 1440)
    on, bad = rows % 240 < 30, rng.random(len(rows)) < 0.002
    power = np.where(on, rng.normal(50, 8, len(rows)), rng.normal(0.2, 0.01, len(rows)))
    shake = np.where(on, rng.normal(4, 0.7, len(rows)), rng.normal(0.02, 0.002, len(rows)))
    assert_flags(flags(power, shake + 90 * bad, width=1440), bad, rows >= 1440)


@pytest.mark.parametrize("width", [360, 1440])
def test_a_panel_may_see_the_sun(width):
    rng, rows = np.random.default_rng(0), np.arange(6 * 1440)
    sun = np.maximum(0, -np.cos(2 * np.pi * rows / 1440) - 0.75) * rng.uniform(
        1100, 1600, len(rows)
    )
    bad = rng.random(len(rows)) < 0.002
    power = np.where(bad, -9999, sun * rng.normal(0.2, 0.006, len(rows)))
    assert_flags(flags(sun, power, width=width, k=3), bad, rows >= 2 * 1440)


@pytest.mark.parametrize("width", [1, 4])
def test_windows_too_small_to_judge_alone_have_their_past(width):
    window, a, b = stream(120 // width, 0, width)
    bad = np.arange(len(a)) == 110
    assert_flags(flags(a, b + 100 * bad, width=width), bad, window * width > 70)


def test_a_wandering_key_is_quiet():
    steps = np.random.default_rng(0).normal(size=(2, 40 * WIDTH))
    assert flags(*steps.cumsum(axis=1), k=3).mean() <= 0.005


VALUES = st.sampled_from([0.0, 1.0, -3.5, 1e-300, 1e100, -1e100]) | st.floats(-1e3, 1e3)
WINDOWS = st.lists(
    arrays(float, st.tuples(st.integers(1, 40), st.just(2)), elements=VALUES), max_size=6
)


@pytest.mark.filterwarnings("error")
@settings(max_examples=60, deadline=None, derandomize=True)
@given(WINDOWS, st.booleans())
def test_any_windows_give_finite_results_and_the_same_through_json(windows, scale):
    options, series, stored = Options(3, scale=scale), Series(), Series()
    for start, points in enumerate(windows):
        sketch = Sketch.of(options, points)
        fit, series = series.fit(options, sketch, start, start + 1)
        same, stored = stored.fit(options, sketch, start, start + 1)
        text = json.dumps(series_to_plain(stored), default=np.ndarray.tolist, allow_nan=False)
        stored = series_from_plain(json.loads(text), 2)
        scores = fit.model.place(points).scores
        assert np.isfinite(scores).all() and 1 <= len(fit.model.centers) <= 3
        assert np.array_equal(scores, same.model.place(points).scores)
        assert np.array_equal(fit.model.centers, same.model.centers)


def rolled(model, points):
    """Whether each row was an outlier just after it was learned."""
    return np.array([model.learn_one(x) or model.predict_one(x) == -1 for x in dicts(points)])


def test_the_rolling_estimator_remembers_more_than_its_window():
    window, a, b = stream(22, 0)
    points = np.column_stack([a, b + 40 * (window >= 10)])
    options = {"n_clusters": 2, "window_size": WIDTH, "refit_every": 40}
    found = rolled(RollingKMeansWithOutliers(**options), points)
    assert_flags(found, (window >= 10) & (window < 17), window != 17)
    assert not rolled(RollingKMeansWithOutliers(**options, past=False), points)[window > 10].any()


def test_a_rolling_estimator_of_the_second_release_goes_on_with_its_candidate():
    old = pickle.loads((GOLDEN / "rolling_v2.pickle").read_bytes())  # Two windows into the change.
    window, a, b = stream(9, 1)
    assert_flags(rolled(old, np.column_stack([a, b + 40])), window < 5, window > 5)


def test_a_rolling_estimator_of_the_first_release_goes_on():
    old = pickle.loads((GOLDEN / "rolling_v1.pickle").read_bytes())
    window, a, b = stream(8, 1)
    ids = [old.predict_one({0: x, 1: 5.0}) for x in (0.0, 20.0)]
    assert_flags(rolled(old, np.column_stack([a, b + 40 * (window >= 6)])), window >= 6)
    assert sorted(ids) == [0, 1]
    assert repr(old) == repr(RollingKMeansWithOutliers(2, window_size=WIDTH, refit_every=40))
