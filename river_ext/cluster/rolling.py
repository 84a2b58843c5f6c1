"""k-means with outliers for river loops."""

import collections
import dataclasses
import math
import numbers
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
from river import base

from river_ext._options import whole_number

from .candidates import DAY
from .fitting import Model, Options, OutlierCount, Placement, fit
from .inputs import LARGEST
from .series import Series, Sketch, sketch_size
from .tracking import Extents, Tracks, follow, remembered

_NUMBERS: Any = numbers.Real | np.bool_


@dataclasses.dataclass(eq=False, repr=False)
class RollingKMeansWithOutliers(base.Clusterer):
    """`KMeansWithOutliers` over the latest rows of a stream, refitted as they change.

    A cluster keeps its id from fit to fit. A feature that a row lacks, or that is None, counts as
    that feature's median. NaN, infinity and text are errors, and change nothing.

    Args:
        n_clusters: How many centers to find.
        n_outliers: How many of the window's rows to leave out: a count, a share or `"auto"`.
        window_size: How many of the latest rows to cluster.
        refit_every: Rows between fits; by default a tenth of the window. While the window is
            young, it is also refitted whenever it has doubled.
        algorithm: As in `KMeansWithOutliers`.
        scale: As in `KMeansWithOutliers`.
        seed: As in `KMeansWithOutliers`.
        past: With `n_outliers="auto"`, also judge a row by the rows before the window. A fault that
            fills the window then stays an outlier, and a change is normal after eight windows.

    Attributes:
        centers: The centers of the last fit, by id.

    Examples:
        >>> import random
        >>> rng = random.Random(0)
        >>> model = RollingKMeansWithOutliers(n_clusters=2)
        >>> for i in range(300):
        ...     model.learn_one({"temp": rng.gauss(60 if i % 2 else 20, 1)})
        >>> model.predict_one({"temp": 21}) != model.predict_one({"temp": 59})
        True
        >>> model.predict_one({"temp": 400}), model.score_one({"temp": 400}) > 1
        (-1, True)
    """

    n_clusters: int = 5
    n_outliers: OutlierCount = "auto"
    _: dataclasses.KW_ONLY
    window_size: int = 1000
    refit_every: int | None = None
    algorithm: str = "auto"
    scale: bool = False
    seed: int = 0
    past: bool = True

    # Pickles of the first release lack these and `past`, and begin their past when they are loaded.
    _series = Series()
    _known: Tracks | None = dataclasses.field(default=None, init=False)
    _n_rows = 0

    def __post_init__(self) -> None:
        self._options = Options(
            self.n_clusters, self.n_outliers, self.algorithm, self.scale, self.seed
        )
        whole_number("window_size", self.window_size, self.n_clusters)
        if self.refit_every is not None:
            whole_number("refit_every", self.refit_every, 1)
        if not isinstance(self.past, bool):
            raise TypeError(f"past must be True or False, not {self.past!r}")
        self.centers: dict[int, dict[Hashable, float]] = {}
        self._rows: collections.deque[dict] = collections.deque(maxlen=self.window_size)
        self._rows_until_fit = 1
        self._medians: dict[Hashable, float] = {}
        self._model: Model | None = None
        self._tracks: Tracks | None = None
        self._next_id = 0

    def learn_one(self, x: Mapping[Any, Any]) -> None:
        """Add a row to the window, and refit if that is due."""
        row = _checked(x)
        if not row:
            return
        self._rows.append(row)
        self._n_rows += 1
        self._rows_until_fit -= 1
        if self._rows_until_fit == 0:
            self._refit()
            interval = self.refit_every or math.ceil(self.window_size / 10)
            young = len(self._rows) < self.window_size
            self._rows_until_fit = min(interval, len(self._rows)) if young else interval

    def predict_one(self, x: Mapping[Any, Any]) -> int:
        """The id of the row's cluster, or -1 for an outlier. Before any row is learned, 0."""
        placement = self._place(x)
        if placement is None or self._tracks is None:
            return 0
        return -1 if placement.flagged[0] else int(self._tracks.ids[placement.labels[0]])

    def score_one(self, x: Mapping[Any, Any]) -> float:
        """The row's distance over the fitted limit: above 1 is an outlier."""
        placement = self._place(x)
        return 0.0 if placement is None else float(placement.scores[0])

    def _place(self, x: Mapping[Any, Any]) -> Placement | None:
        row = _checked(x)
        if self._model is None:
            return None
        return self._model.place(np.array([[row.get(*item) for item in self._medians.items()]]))

    def _refit(self) -> None:
        names = sorted({name for row in self._rows for name in row}, key=repr)
        points = np.array([[row.get(name, np.nan) for name in names] for row in self._rows])
        medians = np.nanmedian(points, axis=0)
        points = np.where(np.isnan(points), medians, points)
        if self.past and self.n_outliers == "auto":
            model, extents, margins = self._fit_with_past(names, points)
        else:
            model, labels, flagged, _, _ = fit(self._options, points)
            extents, margins = Extents.of(points, labels, model.centers, ~flagged), None
        earlier = [tracks for tracks in (self._tracks, self._known) if tracks]
        self._tracks = follow(
            earlier, model.centers, extents.spreads(), model.scales, self._next_id, margins
        )
        if margins is not None:
            self._known = remembered(self._known, self._tracks)
        self._next_id = max(self._next_id, int(self._tracks.ids.max()) + 1)
        self._model, self._medians = model, dict(zip(names, medians.tolist(), strict=True))
        self.centers = {
            cluster: dict(zip(names, center, strict=True))
            for cluster, center in zip(
                self._tracks.ids.tolist(), model.centers.tolist(), strict=True
            )
        }

    def _fit_with_past(
        self, names: list[Hashable], points: np.ndarray
    ) -> tuple[Model, Extents, np.ndarray]:
        if names != list(self._medians):
            self._series = Series()  # The past is of other features.
        count, rng = len(points), np.random.default_rng(self.seed)
        sample = np.sort(rng.permutation(count)[: sketch_size(self._options)])
        # Rows have no times here, so for a schedule a window counts as a day.
        times = (self._n_rows - count + sample) * (DAY / self.window_size)
        found, self._series = self._series.fit(
            self._options,
            Sketch.of(self._options, points[sample], times),
            self._n_rows - count,
            self._n_rows,
            whole=count == self.window_size,
        )
        return found.model, found.extents, found.margins


def _checked(x: Mapping[Any, Any]) -> dict[Hashable, float]:
    row = {}
    for name, value in x.items():
        if value is None:
            continue
        if not (isinstance(value, _NUMBERS) and abs(value) < math.inf):
            raise ValueError(f"feature {name!r} must be a finite number, not {value!r}")
        row[name] = float(max(-LARGEST, min(value, LARGEST)))
    return row
