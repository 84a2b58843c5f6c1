"""The scikit-learn style estimator."""

import dataclasses
import warnings
from typing import Any, Self

import numpy as np

from .fitting import Options, OutlierCount, Placement, fit
from .inputs import as_points, as_weights

_OPTIONS = tuple(field.name for field in dataclasses.fields(Options))


@dataclasses.dataclass(eq=False, repr=False)
class KMeansWithOutliers:
    """k-means that leaves outliers out of its clusters, and names them.

    Args:
        n_clusters: How many centers to find. Fewer distinct points give fewer, with a warning.
        n_outliers: How many points to leave out: a count, a share in [0, 1), or `"auto"`. With
            weights, a count is a total weight. `"auto"` flags the points that lie far from every
            dense group, and runs of a far sentinel value; on clean data it flags next to none.
        algorithm: `"auto"` is local search on a summary, with a polish on all points. `"rls"` is
            relaxed local search, and `"kmeans--"` is Lloyd's steps from random centers.
        scale: Measure each feature in units of its robust spread. Centers stay in your units.
        seed: The same seed and input give the same answer.
        init: Centers to start from, such as the last fit's.
        bicriteria: Flag every point whose squared distance is beyond the penalty, cost / z, in
            place of exactly z points. That is at most 2z points.
        n_threads: Threads for the passes over all points. The answer does not depend on it.

    Attributes:
        cluster_centers_: One row for each center.
        labels_: Each point's center, or -1 for an outlier.
        inertia_: The sum of squared distances to the centers, outliers left out.
        n_features_in_: The number of columns seen in `fit`.

    Examples:
        >>> import numpy as np
        >>> rng = np.random.default_rng(0)
        >>> X = np.vstack([rng.normal(0, 1, (200, 2)), rng.normal(20, 1, (200, 2)), [[0, 1e6]]])
        >>> model = KMeansWithOutliers(n_clusters=2).fit(X)
        >>> np.sort(model.cluster_centers_[:, 1].round().astype(int))
        array([ 0, 20])
        >>> np.flatnonzero(model.labels_ == -1)
        array([400])
    """

    n_clusters: int
    n_outliers: OutlierCount = "auto"
    _: dataclasses.KW_ONLY
    algorithm: str = "auto"
    scale: bool = False
    seed: int = 0
    init: Any = None
    bicriteria: bool = False
    n_threads: int = 1

    def __post_init__(self) -> None:
        self._checked()

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the rows of an array, a data frame or a list of lists. `y` is ignored."""
        options, init = self._checked()
        points = as_points(X)
        if init is not None and init.shape[1] != points.shape[1]:
            raise ValueError(f"init has {init.shape[1]} features, but X has {points.shape[1]}")
        if sample_weight is None:
            result = fit(options, points, None, init)
            labels = np.where(result.flagged, -1, result.labels)
        else:
            weights = as_weights(sample_weight, len(points))
            counted = weights > 0
            result = fit(options, points[counted], weights[counted], init)
            labels = _labels(result.model.place(points))
            labels[counted] = np.where(result.flagged, -1, result.labels)
        if result.note:
            warnings.warn(result.note, stacklevel=2)
        self._model = result.model
        self.cluster_centers_, self.labels_ = result.model.centers, labels
        self.inertia_, self.n_features_in_ = result.cost, points.shape[1]
        return self

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> np.ndarray:
        """Fit, and return `labels_`."""
        return self.fit(X, sample_weight=sample_weight).labels_

    def predict(self, X: Any) -> np.ndarray:
        """Each row's nearest center, or -1 if it is an outlier. With `n_outliers=0`, none is."""
        return _labels(self._place(X))

    def outlier_score(self, X: Any) -> np.ndarray:
        """Each row's distance over the limit that was fitted: above 1 is an outlier."""
        return self._place(X).scores

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The options, by name."""
        return {name: getattr(self, name) for name in (*_OPTIONS, "init")}

    def set_params(self, **params: Any) -> Self:
        """Change options. Bad ones change nothing."""
        type(self)(**self.get_params() | params)
        vars(self).update(params)
        return self

    def __sklearn_tags__(self) -> Any:
        # Only scikit-learn calls this, so the import cannot fail.
        from sklearn.utils import Tags, TargetTags

        return Tags(estimator_type="clusterer", target_tags=TargetTags(required=False))

    def __repr__(self) -> str:
        defaults = dataclasses.asdict(Options(1)) | {"n_clusters": None}
        shown = (name for name in _OPTIONS if getattr(self, name) != defaults[name])
        return f"{type(self).__name__}({', '.join(f'{n}={getattr(self, n)!r}' for n in shown)})"

    def _checked(self) -> tuple[Options, np.ndarray | None]:
        options = Options(**{name: getattr(self, name) for name in _OPTIONS})
        init = None if self.init is None else as_points(self.init, "init").copy()
        if init is not None and len(init) != self.n_clusters:
            raise ValueError(f"init has {len(init)} centers, but n_clusters is {self.n_clusters}")
        return options, init

    def _place(self, X: Any) -> Placement:
        if not hasattr(self, "_model"):
            raise ValueError("this KMeansWithOutliers is not fitted yet: call fit first")
        points = as_points(X)
        if points.shape[1] != self.n_features_in_:
            raise ValueError(f"X has {points.shape[1]} features; fit saw {self.n_features_in_}")
        return self._model.place(points, self.n_threads)


def _labels(placement: Placement) -> np.ndarray:
    return np.where(placement.flagged, -1, placement.labels)
