"""The options that the transforms and their DoFns share, checked once, and their counters."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from apache_beam.metrics import Metrics

from river_ext._options import flag, whole_number
from river_ext.cluster.fitting import Options, OutlierCount
from river_ext.monitor.tracker import checked_sensitivity

from ..rows import column_name, field_names

NAMESPACE = "beam_robust.ClusterWithOutliers"
COUNTERS = {
    name: Metrics.counter(NAMESPACE, name)
    for name in ("windows", "revisions", "clustered", "outliers", "invalid")
}
_MAX_SUMMARY = 1_000_000
_SUMMARY_PER_CLUSTER, _MIN_SUMMARY = 50, 1000


@dataclasses.dataclass(frozen=True)
class Settings:
    """See `ClusterWithOutliers`."""

    options: Options
    features: tuple[str, ...]
    keyed: bool
    assignments: bool = False
    summary_size: int | None = None
    time_column: str | None = None
    key_column: str | None = None
    past: bool = False
    monitor: bool = False
    sensitivity: float = 1.0
    takes_late_rows: bool = False
    period: int | None = None  # In microseconds: how much of a sliding window is new.
    # If windows end at regular times: how often, one such time, and their allowed lateness.
    ends: tuple[int, int, int] | None = None

    def __post_init__(self) -> None:
        for option in ("assignments", "past", "monitor"):
            flag(option, getattr(self, option))
        checked_sensitivity(self.sensitivity)
        if self.summary_size is not None:
            least = max(_MIN_SUMMARY, _SUMMARY_PER_CLUSTER * self.options.n_clusters)
            whole_number("summary_size", self.summary_size, least, _MAX_SUMMARY)
        for option, name in (("time", self.time_column), ("key", self.key_column)):
            if name is not None:
                column_name(option, name)
        if self.keyed and self.columnar != (self.key_column is not None):
            raise ValueError(
                "key= and time= name columns of Arrow record batches, and each needs the other; "
                "for (key, row) pairs, leave both out"
            )

    @property
    def columnar(self) -> bool:
        return self.time_column is not None

    @property
    def uses_past(self) -> bool:
        """A stated number of outliers is a problem of the window alone."""
        return self.past and self.options.n_outliers == "auto"

    def display_data(self) -> dict[str, Any]:
        """The options as a runner's console shows them."""
        shown = ("n_clusters", "n_outliers", "algorithm", "scale", "seed")
        return {
            **{name: str(getattr(self.options, name)) for name in shown},
            "features": ", ".join(self.features),
            "assignments": self.assignments,
            "summary_size": str(self.summary_size),
            "past": self.past,
        }


@dataclasses.dataclass(eq=False, repr=False)
class Arguments:
    """What the transforms and `ClusterWithOutliersFn` all take. See `ClusterWithOutliers`."""

    n_clusters: int
    n_outliers: OutlierCount = "auto"
    _: dataclasses.KW_ONLY
    features: Sequence[str]
    scale: bool = False
    algorithm: str = "auto"
    seed: int = 0
    assignments: bool = False

    def _settle(self, **more: Any) -> None:
        options = Options(self.n_clusters, self.n_outliers, self.algorithm, self.scale, self.seed)
        self.features = field_names("features", self.features)
        if not self.features:
            raise ValueError("features must name one or more fields")
        self.settings = Settings(options, self.features, assignments=self.assignments, **more)

    def display_data(self) -> dict[str, Any]:
        return self.settings.display_data()
