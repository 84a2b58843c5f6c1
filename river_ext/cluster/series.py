"""Clustering a key's windows one after another, each with the past of those before it.

`Sketch.of` needs one window alone, and so does the `Model` that comes out. Only `Series.fit`, which
sees no more than a sketch, has to take a key's windows in order.
"""

from typing import NamedTuple

import numpy as np

from .alarm import find_balls
from .distances import nearest
from .fitting import ALGORITHMS, Model, Options, too_few_points
from .inputs import robust_scales, scaled
from .judge import Judge
from .lloyd import Problem, Solution, polish
from .modes import GROUP, Modes
from .past import Past, Verdicts
from .seeding import seed_centers
from .swaps import finish
from .tracking import Extents

_SKETCH, _SKETCH_PER_CLUSTER = 4096, 50
# The last centers are only polished, unless a search saves this share of one cluster's cost.
_WORTH_MOVING = 0.3
_ROUGHLY = 1e-3


def sketch_size(options: Options) -> int:
    """How many of a window's points a sketch needs."""
    return max(_SKETCH, _SKETCH_PER_CLUSTER * options.n_clusters)


class Sketch(NamedTuple):
    """An even sample of a window in time order, and the alarm of that window alone.

    Without `times`, in microseconds, the points are evenly spaced.
    """

    points: np.ndarray
    judge: Judge
    times: np.ndarray | None = None

    @classmethod
    def of(cls, options: Options, points: np.ndarray, times: np.ndarray | None = None) -> "Sketch":
        scales = robust_scales(points) if options.scale else None
        rng, ones = np.random.default_rng(options.seed), np.ones(len(points))
        balls = find_balls(scaled(points, scales), ones, options.n_clusters, rng, _seeded)
        return cls(points, Judge(scales, balls), times)


def _seeded(problem: Problem, n_centers: int, rng: np.random.Generator) -> Solution:
    """Balls need no search for the lowest cost: they grow, and the past makes up for a poor one."""
    return polish(problem, seed_centers(problem, n_centers, rng), _ROUGHLY)


class WindowFit(NamedTuple):
    """A window's model, and its clusters as the sketch has them.

    Attributes:
        margins: How far a cluster may move in each feature and still be the same.
        adopted: Whether most flagged points, new clusters apart, are usual from the next window on.
    """

    model: Model
    extents: Extents
    margins: np.ndarray
    note: str | None
    adopted: bool


class Series(NamedTuple):
    """A key's past, the last centers, and the end of the last window that it learned."""

    past: Past | None = None
    centers: np.ndarray | None = None
    end: int | None = None

    def fit(
        self, options: Options, sketch: Sketch, start: int, end: int, *, whole: bool = True
    ) -> tuple[WindowFit, "Series"]:
        """Judge and cluster a window, and give the series that follows.

        The window is learned if it is `whole`, and begins no earlier than the last learned one
        ended. So no row counts twice, however windows overlap or repeat.
        """
        points, judge, times = sketch
        times = np.linspace(start, end, len(points), False) if times is None else times
        before = self.past and self.past.facing(points, times)
        if before is not None:
            judge = judge._replace(usual=before.usual(), held=before.held(points))
        balls, alone = judge.alone(points)
        flagged = judge.scores(points, alone) > 1
        window = Verdicts(points, times, np.where(alone > 1, -1, balls), flagged)
        learned = whole and (self.end is None or start >= self.end)
        if before is None:
            past = Past.first(window)
        else:
            # A window that is not learned may still be the first to show a new cluster.
            after = before.after(window) if learned or flagged.sum() >= GROUP else before
            past = after if learned else before
            judge = judge._replace(newcomers=after.newcomers(before))

        members = points[_members(window, past)]
        scales, note = past.scales() if options.scale else None, None
        if len(members) or self.centers is None:
            centers = _centers(options, members, scales, self.centers)
            if len(centers) < options.n_clusters:
                note = too_few_points(len(centers), options.n_clusters)
        else:
            centers, note = self.centers, "every row is an outlier; these are the last centers"
        labels, _ = nearest(scaled(members, scales), scaled(centers, scales))
        extents = Extents.of(members, labels, centers, np.ones(len(members)))
        model = Model(centers, scales, 0.0, None, judge=judge)
        margins = (before or past).margins()
        found = WindowFit(model, extents, margins, note, _is_adopted(window, judge, past))
        return found, Series(past, centers, end) if learned else self


def _members(window: Verdicts, past: Past) -> np.ndarray:
    """Mark the points that get centers: the sound ones, and whole clusters that are only new."""
    points, _, balls, flagged = window
    members = ~flagged
    for ball in np.unique(balls[flagged & (balls >= 0)]):
        new = flagged & (balls == ball)
        if new.sum() >= max(GROUP, np.sum(balls == ball) / 2):
            mode = Modes.of([points[new]], points.shape[1], 1.0, 0)
            members |= new & ~past.stuck(mode).any()
    return members


def _centers(
    options: Options, points: np.ndarray, scales: np.ndarray | None, last: np.ndarray | None
) -> np.ndarray:
    """Starting from the last centers keeps a spare one from hopping between clusters."""
    problem = Problem(scaled(points, scales), np.ones(len(points)), 0.0)
    solve, k = ALGORITHMS[options.algorithm], options.n_clusters
    rng, best = np.random.default_rng(options.seed), None
    if last is not None and len(last) == k:
        stayed = finish(problem, scaled(last, scales))
        moved = solve(problem, k, rng, stayed.centers)
        best = moved if moved.cost < (1 - _WORTH_MOVING / k) * stayed.cost else stayed
    if best is None or _has_idle_center(best):
        best = solve(problem, k, rng, None)
    return best.centers if scales is None else best.centers * scales


def _has_idle_center(solution: Solution) -> bool:
    return not np.bincount(solution.labels, minlength=len(solution.centers)).all()


def _is_adopted(window: Verdicts, judge: Judge, past: Past) -> bool:
    outliers = window.points[window.flagged]
    outliers = outliers[~judge.in_new_cluster(outliers)]
    if len(outliers) < GROUP or past.is_young:
        return False
    return bool(np.mean(judge._replace(usual=past.usual()).scores(outliers) <= 1) > 0.5)
