"""Robust regret and excess risk of `FilteredGradientDescent`, with and without its filter.

    python -m benchmarks.regret [--images docs/img]

The domain is [−1, 1], so D = 2. Nothing here is timed: the figures are the same on any machine.
"""

import argparse
import math
from collections.abc import Callable
from itertools import product
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from river_ext import FilteredGradientDescent, TopKFilter

SEEDS = 8
ROUNDS, OUTLIERS = 4_000, 20
SIZES = [2.0, 1e2, 1e6, 1e300]  # 2 is what just passes the filter on the linear losses
FILTERED, UNFILTERED, BOUND = "top-k filter", "no filter", "bound"
STYLES = {FILTERED: ("o-", "#2463b4"), UNFILTERED: ("s-", "#c9302c"), BOUND: ("--", "#7f8b99")}


class Sweep(NamedTuple):
    """One panel: what is varied, its values, and a curve for each of `STYLES`."""

    varied: str
    values: list[float]
    curves: dict[str, list[float]]


def play(learner: FilteredGradientDescent, data: np.ndarray) -> np.ndarray:
    """The points played against the losses w·x, or ½(w − x)² if the learner is strongly convex."""
    played = np.empty(len(data))
    for t, x in enumerate(data):
        played[t] = w = learner.weights[0]
        learner.step([w - x if learner.strong_convexity else x])
    return played


def fair_coins(rounds: int, k: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The hard case for a filter. Fair coins force the √T or ln T.

    The first k rounds all agree, which forces the k: they could as well be the outliers.
    """
    flips = np.random.default_rng(seed).choice([-1.0, 1.0], rounds)
    flips[:k] = 1.0
    return flips, np.arange(k, 2 * k)


def biased_coins(rounds: int, k: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The hard case without one: there is much to learn, and outliers keep undoing it."""
    flips = np.random.default_rng(seed).choice([-1.0, 1.0], rounds, p=[0.25, 0.75])
    return flips, (np.arange(1, k + 1) * rounds) // (k + 1)


def robust_regret(
    strong: bool, flips: np.ndarray, outliers: np.ndarray, size: float, budget: int
) -> float:
    """The regret on the inliers. `budget` is the filter's k, and 0 passes every round."""
    data = 0.5 + flips / 2 if strong else flips.copy()
    data[outliers] = -size
    learner = FilteredGradientDescent(1, 1.0, TopKFilter(budget), strong_convexity=float(strong))
    w, x = (np.delete(array, outliers) for array in (play(learner, data), data))
    if strong:
        return float(((w - x) ** 2 - (x.mean() - x) ** 2).sum() / 2)
    return float(w @ x + abs(x.sum()))


def regret_bound(strong: bool, rounds: int, k: int) -> float:
    """As in docs/guarantees.md, with D = 2, and G = 1, or G = 2 and σ = 1."""
    d, g = 2, 2 if strong else 1
    if strong:
        return 2 * g**2 * (1 + math.log(rounds)) + 4 * d * g * (k + 1) + d**2 * k / 2
    return 2 * d * g * math.sqrt(2 * rounds) + 4 * d * g * (k + 1)


def regret_sweeps(strong: bool) -> list[Sweep]:
    """Regret against T, k and the outliers' size: the mean over seeds, in the worst case."""

    def point(rounds: int, k: int, sizes: list[float]) -> dict[str, float]:
        def mean(coins: Callable, size: float, budget: int) -> float:
            streams = (coins(rounds, k, seed) for seed in range(SEEDS))
            return fmean(robust_regret(strong, flips, at, size, budget) for flips, at in streams)

        def worst(budget: int) -> float:
            cases = product((fair_coins, biased_coins), sizes)
            return max(mean(coins, size, budget) for coins, size in cases)

        return {FILTERED: worst(k), UNFILTERED: worst(0), BOUND: regret_bound(strong, rounds, k)}

    extremes = [SIZES[0], SIZES[-1]]
    lengths, counts = [250, 1_000, 4_000, 16_000, 64_000], [1, 20, 100, 300, 1_000]
    return [
        sweep("rounds T", lengths, [point(rounds, OUTLIERS, extremes) for rounds in lengths]),
        sweep("outliers k", counts, [point(ROUNDS, k, extremes) for k in counts]),
        sweep("outliers' size", SIZES, [point(ROUNDS, OUTLIERS, [size]) for size in SIZES]),
    ]


def contamination_sweep(rounds: int = 20_000, delta: float = 0.05) -> Sweep:
    """Excess risk of the averaged weights on linear losses, under the worst of several attacks.

    An inlier's gradient is ±1 with mean `slope`, so the excess risk of w is slope · (w + 1).
    """

    def excess(epsilon: float, slope: float, size: float, filter: TopKFilter) -> float:
        random = np.random.default_rng(0)
        data = np.where(random.random(rounds) < (1 + slope) / 2, 1.0, -1.0)
        data[random.random(rounds) < epsilon] = -size
        learner = FilteredGradientDescent(1, 1.0, filter)
        play(learner, data)
        return slope * (learner.average[0] + 1)

    def point(epsilon: float) -> dict[str, float]:
        slopes = [epsilon, 1.5 * epsilon, 2 * epsilon, 0.5]
        attacks = [(epsilon, slope, size) for slope in slopes for size in (2.0, 1e6)]
        d, log = 2, math.log(2 / delta)
        noise = 2 * d * ((5 * math.sqrt(2 * log) + 2) / math.sqrt(rounds) + (log + 10) / rounds)
        return {
            FILTERED: max(
                excess(*attack, TopKFilter.for_contamination(epsilon, rounds, delta))
                for attack in attacks
            ),
            UNFILTERED: max(excess(*attack, TopKFilter(0)) for attack in attacks),
            BOUND: 12 * d * epsilon + noise,
        }

    shares = [0.01, 0.02, 0.05, 0.1, 0.2]
    return sweep("contamination ε", shares, [point(epsilon) for epsilon in shares])


def sweep(varied: str, values: list, points: list[dict[str, float]]) -> Sweep:
    return Sweep(varied, values, {name: [point[name] for point in points] for name in STYLES})


def print_table(title: str, sweeps: list[Sweep]) -> None:
    print(f"\n| {title} | {' | '.join(STYLES)} |\n|---|{'--:|' * len(STYLES)}")
    for varied, values, curves in sweeps:
        for value, *figures in zip(values, *curves.values(), strict=True):
            cells = (f"{figure:,.0f}" if figure >= 10 else f"{figure:.3f}" for figure in figures)
            print(f"| {varied} = {value:,g} | {' | '.join(cells)} |")


def plot(axes: Axes, sweep: Sweep) -> None:
    # The sizes span too much even for a logarithmic axis.
    places = sweep.values if sweep.values is not SIZES else [2.0**i for i in range(len(SIZES))]
    for name, (line, color) in STYLES.items():
        axes.loglog(places, sweep.curves[name], line, color=color, label=name, markersize=4)
    axes.set_xticks(places, [f"{value:,g}" for value in sweep.values])
    axes.set_xticks([], minor=True)
    axes.set_xlabel(sweep.varied)
    axes.grid(alpha=0.25)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=Path, help="a folder to draw the plots in")
    images = parser.parse_args().images

    regret = Figure(figsize=(11, 6), layout="constrained")
    for strong, row in zip((False, True), regret.subplots(2, 3, sharey="row"), strict=True):
        title = f"Robust regret, {'strongly convex' if strong else 'convex'}"
        sweeps = regret_sweeps(strong)
        print_table(title, sweeps)
        for axes, panel in zip(row, sweeps, strict=True):
            plot(axes, panel)
        row[0].set_ylabel(title)
    regret.axes[0].legend()

    risk = Figure(figsize=(5.5, 3.4), layout="constrained")
    panel = contamination_sweep()
    print_table("Excess risk", [panel])
    plot(risk.add_subplot(ylabel="Excess risk"), panel)
    risk.axes[0].legend()

    if images:
        regret.savefig(images / "regret.png", dpi=100)
        risk.savefig(images / "contamination.png", dpi=100)


if __name__ == "__main__":
    main()
