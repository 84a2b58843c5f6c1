import math
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom

from river_ext import TopKFilter
from tests.river_ext.filters.references import top_k_decisions, top_k_thresholds

sizes = st.lists(st.sampled_from([0.0, 1.0, 2.0, 4.0]) | st.floats(0, 1e300), max_size=120)
windows = st.none() | st.integers(7, 40)


@given(sizes, st.integers(0, 6), windows)
def test_decisions_and_thresholds_are_the_references(sizes, k, window):
    top_k = TopKFilter(k, window)
    decisions, thresholds = [], []
    for size in sizes:
        decisions.append(top_k.admit(size))
        thresholds.append(top_k.threshold)
    assert decisions == top_k_decisions(sizes, k, window)
    assert thresholds == list(top_k_thresholds(sizes, k, window))


def test_the_first_k_sizes_are_filtered_and_exactly_twice_the_smallest_passes():
    top_k = TopKFilter(2)
    assert [top_k.admit(size) for size in (0, 3, 5, 1, 6, 10.1)] == [1, 0, 0, 1, 1, 0]


@given(st.lists(st.floats(0, 1), min_size=1, max_size=100), st.data())
def test_with_k_outliers_nothing_above_twice_the_largest_inlier_passes(inliers, data):
    outliers = data.draw(st.lists(st.floats(0, 1e300), max_size=8))
    top_k = TopKFilter(len(outliers))
    passed = filter(top_k.admit, data.draw(st.permutations(inliers + outliers)))
    assert max(passed, default=0) <= 2 * max(inliers)


@given(st.integers(0, 2**32), st.integers(1, 5), st.integers(12, 60))
def test_with_k_outliers_in_every_window_for_ever_the_same_holds(seed, k, window):
    random = np.random.default_rng(seed)
    stream = random.random((30, window))
    stream[:, random.choice(window, k, replace=False)] = 10 ** random.uniform(0, 300, (30, k))

    def largest_passed(top_k):
        return max(filter(top_k.admit, stream.ravel()))

    assert largest_passed(TopKFilter(k, window)) <= 2 < largest_passed(TopKFilter(k))


def test_memory_does_not_grow_with_the_window_or_the_stream():
    top_k = TopKFilter(5, window=10**9)
    before = len(pickle.dumps(top_k))
    for size in range(20_000):
        top_k.admit(size)
    assert len(pickle.dumps(top_k)) <= before + 8 < 1000


@pytest.mark.parametrize("epsilon", [0, 0.001, 0.05, 0.5])
@pytest.mark.parametrize("horizon", [10, 1000, 10**6])
def test_for_contamination_covers_the_outliers_with_little_to_spare(epsilon, horizon):
    k = TopKFilter.for_contamination(epsilon, horizon, delta=0.01).k
    assert binom.sf(k, horizon, epsilon) <= 0.01
    assert k <= epsilon * horizon + 4 * math.sqrt(epsilon * horizon) + 3


def test_sizes_that_are_not_finite_are_refused_and_leave_no_trace():
    top_k = TopKFilter(1)
    stream = [1.0, math.nan, math.inf, math.inf, 1.0, 9.0]
    assert [top_k.admit(size) for size in stream] == [0, 0, 0, 0, 1, 0]
    with pytest.raises(ValueError, match="negative"):
        top_k.admit(-1)


@pytest.mark.parametrize(
    ("k", "window", "name"),
    [(-1, None, "k"), (1.5, None, "k"), (10**9, None, "k"), (5, 5, "window")],
)
def test_a_bad_option_is_named(k, window, name):
    with pytest.raises((TypeError, ValueError), match=f"^{name} must"):
        TopKFilter(k, window)
