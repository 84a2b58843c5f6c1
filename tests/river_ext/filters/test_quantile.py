import math
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from river_ext import GradientQuantileFilter


def exact_threshold(earlier, p, horizon=1000):
    """The paper's rule, from every earlier size."""
    t = len(earlier)
    if t == 0:
        return 0.0
    log = math.log(max(horizon, t) ** 2)
    level = p - (math.sqrt(2 * p * (1 - p) * log / t) + log / (3 * t))
    return np.quantile(earlier, level, method="inverted_cdf") if level > 0 else 0.0


@given(
    pool=st.lists(st.floats(0, allow_infinity=False), min_size=1, max_size=60),
    p=st.floats(0.01, 0.99),
    horizon=st.sampled_from([2, 100, 1000]),
)
def test_the_decisions_are_the_papers(pool, p, horizon):
    sizes = np.random.default_rng(0).choice(pool, 150)
    quantile = GradientQuantileFilter(p, horizon=horizon)
    for t, size in enumerate(sizes):
        threshold = exact_threshold(sizes[:t], p, horizon)
        assert quantile.threshold == threshold
        assert quantile.admit(size) is bool(size <= threshold)


@pytest.mark.parametrize(
    ("draw", "slack"),
    [
        (lambda random, n: random.pareto(0.5, n), 1.02),
        (lambda random, n: 1e9 + random.random(n), 1 + 1e-11),
        (lambda random, n: np.arange(n, 0.0, -1), 1.01),
        (lambda random, n: 10 ** random.uniform(-307, 308, n), 2),
    ],
    ids=["heavy tail", "narrow", "falling", "every exponent"],
)
def test_a_long_stream_takes_bounded_memory_and_stays_just_above_the_exact_threshold(draw, slack):
    sizes = draw(np.random.default_rng(0), 20_000)
    quantile = GradientQuantileFilter(0.9)
    for t, size in enumerate(sizes, 1):
        quantile.admit(size)
        if t % 1000 == 0:
            exact = exact_threshold(sizes[:t], 0.9)
            assert exact <= quantile.threshold <= exact * (slack if t > 2048 else 1)
            assert len(pickle.dumps(quantile)) < 34_000


@pytest.mark.parametrize("seed", range(5))
def test_nothing_above_the_true_quantile_passes_and_most_below_it_does(seed):
    sizes = np.random.default_rng(seed).pareto(1, 2000)
    passed = np.array(list(map(GradientQuantileFilter(0.8).admit, sizes)))
    true_quantile = 1 / (1 - 0.8) - 1
    assert sizes[passed].max() <= true_quantile
    assert passed[sizes <= true_quantile].mean() > 0.8


@pytest.mark.parametrize("size", [0.0, -0.0, 0.3, 5e-324, 1e300])
def test_a_constant_size_passes(size):
    quantile = GradientQuantileFilter(0.5)
    assert all([quantile.admit(size) for _ in range(200)][100:])


def test_sizes_that_are_not_finite_never_pass_and_leave_no_trace():
    clean, dirty = GradientQuantileFilter(0.9), GradientQuantileFilter(0.9)
    for size in np.random.default_rng(0).random(300):
        assert not dirty.admit(math.nan) and not dirty.admit(math.inf)
        assert dirty.admit(size) == clean.admit(size)
    assert dirty.threshold == clean.threshold > 0


def test_a_pickled_filter_goes_on_as_the_original():
    first, second = np.random.default_rng(0).exponential(size=(2, 3000))
    quantile = GradientQuantileFilter(0.7, horizon=50)
    for size in first:
        quantile.admit(size)
    copy = pickle.loads(pickle.dumps(quantile))
    assert (copy.p, copy.horizon) == (copy.clone().p, copy.clone().horizon) == (0.7, 50)
    assert list(map(copy.admit, second)) == list(map(quantile.admit, second))


@pytest.mark.parametrize("options", [{"p": 0}, {"p": 1}, {"p": math.nan}, {"horizon": 1}])
def test_a_bad_option_is_named(options):
    with pytest.raises(ValueError, match=f"^{next(iter(options))} must"):
        GradientQuantileFilter(**{"p": 0.5} | options)


def test_a_negative_size_is_refused():
    with pytest.raises(ValueError, match="negative"):
        GradientQuantileFilter(0.5).admit(-1.0)
