import math
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from river_ext import FilteredGradientDescent, GradientQuantileFilter, TopKFilter
from tests.river_ext.filters.references import top_k_decisions

ANY_SIZE = st.sampled_from([0.5, 1.99, 30, 1e6, 1e155, 1e300, math.inf, math.nan])
seeds = st.integers(0, 2**32 - 1)


def naive_descent(gradients, radius, k, sigma):
    """The points that the paper's learner plays, and the one after the last round."""
    points, passed = [np.zeros(gradients.shape[1])], []
    for gradient, passes in zip(
        gradients, top_k_decisions(np.linalg.norm(gradients, axis=1), k), strict=True
    ):
        point = points[-1]
        if passes:
            passed.append(gradient)
        if passes and gradient.any():
            convex_rate = 2 * radius / math.sqrt(2 * np.square(passed).sum())
            point = point - (1 / (sigma * len(passed)) if sigma else convex_rate) * gradient
            if np.linalg.norm(point) > radius:
                point = point * radius / np.linalg.norm(point)
        points.append(point)
    return np.array(points)


@given(seeds, st.integers(1, 4), st.floats(0.1, 10), st.integers(0, 5), st.sampled_from([0, 0.3]))
def test_the_weights_and_their_average_are_the_papers(seed, dim, radius, k, sigma):
    random = np.random.default_rng(seed)
    gradients = random.standard_cauchy((60, dim)) * (random.random((60, 1)) < 0.9)
    expected = naive_descent(gradients, radius, k, sigma)
    learner = FilteredGradientDescent(dim, radius, TopKFilter(k), strong_convexity=sigma)
    for t, gradient in enumerate(gradients, 1):
        learner.step(gradient)
        assert learner.weights == pytest.approx(expected[t], abs=1e-9)
        assert learner.average == pytest.approx(expected[:t].mean(axis=0), abs=1e-9)


def robust_regret(learner, data, outliers):
    """Play the losses w·x, or σ/2 ‖w − x‖². Return the inliers' regret and largest gradient.

    `outliers` maps a round to the size of a gradient that pushes away from the best point.
    """
    sigma, radius = learner.strong_convexity, learner.radius
    inliers = np.delete(data, list(outliers), axis=0)
    mean = inliers.mean(axis=0)
    toward_best = (mean if sigma else -mean) / np.linalg.norm(mean)
    best = toward_best * (min(np.linalg.norm(mean), radius) if sigma else radius)
    regret = largest = 0.0
    for t, x in enumerate(data):
        w = learner.weights
        if t in outliers:
            learner.step(toward_best * outliers[t])
            continue
        gradient = sigma * (w - x) if sigma else x
        regret += (
            sigma / 2 * ((w - x) @ (w - x) - (best - x) @ (best - x)) if sigma else (w - best) @ x
        )
        largest = max(largest, np.linalg.norm(gradient))
        learner.step(gradient)
    return regret, largest


def regret_bound(rounds, k, d, g, sigma):
    if sigma:
        return (
            2 * g**2 / sigma * (1 + math.log(rounds)) + 4 * d * g * (k + 1) + sigma * d**2 * k / 2
        )
    return 2 * d * g * math.sqrt(2 * rounds) + 4 * d * g * (k + 1)


@pytest.mark.parametrize("sigma", [0, 2])
@given(seed=seeds, outliers=st.dictionaries(st.integers(0, 599), ANY_SIZE, max_size=6))
def test_the_regret_bound_holds_for_outliers_of_any_size(sigma, seed, outliers):
    data = np.random.default_rng(seed).uniform(0.4, 0.7, (600, 2))
    k = len(outliers)
    learner = FilteredGradientDescent(2, 1, TopKFilter(k), strong_convexity=sigma)
    regret, g = robust_regret(learner, data, outliers)
    assert regret <= regret_bound(len(data), k, 2, g, sigma)


@given(seed=seeds, places=st.dictionaries(st.integers(0, 199), ANY_SIZE, max_size=2))
def test_with_a_window_the_price_of_k_is_paid_once_for_each_half_window(seed, places):
    rounds, window, k = 2000, 200, len(places)
    data = np.random.default_rng(seed).uniform(0.4, 0.7, (rounds, 2))
    outliers = {t: places[t % window] for t in range(rounds) if t % window in places}
    regret, g = robust_regret(FilteredGradientDescent(2, 1, TopKFilter(k, window)), data, outliers)
    halves = math.ceil(rounds / (window // 2))
    assert regret <= 2 * 2 * g * math.sqrt(2 * rounds) + 4 * 2 * g * (k + 1) * halves


@pytest.mark.parametrize(("sigma", "rounds"), [(0, [0]), (2, [500, 1000, 1500, 2000])])
@pytest.mark.parametrize("size", [1e6, 1e300])
def test_without_the_filter_the_same_bound_fails(sigma, rounds, size):
    data = np.random.default_rng(0).uniform(0.4, 0.7, (3000, 2))
    outliers, k = dict.fromkeys(rounds, size), len(rounds)
    for budget, holds in ((k, True), (0, False)):  # TopKFilter(0) passes everything
        learner = FilteredGradientDescent(2, 1, TopKFilter(budget), strong_convexity=sigma)
        regret, g = robust_regret(learner, data, outliers)
        assert (regret <= regret_bound(len(data), k, 2, g, sigma)) == holds


@pytest.mark.parametrize("size", [-2.0, -1e300])
def test_the_excess_risk_under_contamination_is_within_its_bound(size):
    rounds, epsilon, log, d = 20_000, 0.01, math.log(2 / 0.05), 2
    random = np.random.default_rng(0)
    gradients = random.choice([1, -1, size], (rounds, 1), p=[0.891, 0.099, epsilon])
    bound = 12 * d * epsilon + 2 * d * (5 * math.sqrt(2 * log) + 2) / math.sqrt(rounds)
    bound += 2 * d * (log + 10) / rounds

    def excess_risk(filter):
        learner = FilteredGradientDescent(1, 1, filter)
        for gradient in gradients:
            learner.step(gradient)
        return 0.8 * (learner.average[0] + 1)

    assert excess_risk(TopKFilter.for_contamination(epsilon, rounds)) <= bound
    assert size == -2 or excess_risk(TopKFilter(0)) > bound


@pytest.mark.filterwarnings("error")
@given(
    gradients=st.lists(st.tuples(st.floats(), st.floats()), max_size=40),
    make_filter=st.sampled_from(
        [lambda: TopKFilter(0), lambda: TopKFilter(2, 5), lambda: GradientQuantileFilter(0.9)]
    ),
    radius=st.sampled_from([1e-100, 1, 1e100]),
    sigma=st.sampled_from([0, 1e-300, 1]),
)
def test_no_gradient_takes_the_weights_out_of_the_ball(gradients, make_filter, radius, sigma):
    learner = FilteredGradientDescent(2, radius, make_filter(), sigma)
    for gradient in gradients:
        before = learner.weights
        if learner.step(gradient):
            assert np.isfinite(gradient).all()
        else:
            assert (learner.weights == before).all()
        assert max(map(np.linalg.norm, (learner.weights, learner.average))) <= radius * (1 + 1e-12)


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_the_convex_steps_do_not_depend_on_the_gradients_scale(scale):
    plain, scaled = (FilteredGradientDescent(3, 2, TopKFilter(3)) for _ in range(2))
    for gradient in np.random.default_rng(0).normal(size=(50, 3)):
        assert plain.step(gradient) == scaled.step(gradient * scale)
    assert scaled.weights == pytest.approx(plain.weights)


def test_a_gradient_of_another_shape_or_a_write_to_the_weights_changes_nothing():
    learner = FilteredGradientDescent(2, 1, TopKFilter(0))
    before = pickle.dumps(learner)
    with pytest.raises(ValueError, match=r"shape \(2,\)"):
        learner.step([1.0])
    learner.weights[0] = learner.average[0] = 5
    assert pickle.dumps(learner) == before


@pytest.mark.parametrize(
    "options",
    [{"dim": 0}, {"radius": math.nan}, {"filter": TopKFilter}, {"strong_convexity": -1}],
)
def test_a_bad_option_is_named(options):
    with pytest.raises((TypeError, ValueError), match=f"^{next(iter(options))} must"):
        FilteredGradientDescent(**{"dim": 1, "radius": 1, "filter": TopKFilter(1)} | options)
