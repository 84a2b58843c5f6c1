"""What `ClusterWithOutliers` puts out. The columnar path uses the same names for its columns."""

from typing import Any, NamedTuple

import apache_beam as beam
from apache_beam.utils.timestamp import Timestamp


class Centers(NamedTuple):
    """The clusters of one window, in the order of their ids.

    Attributes:
        key: The rows' key. None if they have none.
        window_start: None for the global window.
        window_end: The first instant after the window. None for the global window.
        pane: `"early"`, `"on_time"` or `"late"`.
        revision: 0 for a window's first pane. A higher one replaces it.
        features: The names of the centers' coordinates.
        centers: In the rows' own units.
        ids: A cluster keeps its id from window to window.
        sizes: How many rows each cluster has, outliers left out.
        radii: The root mean square distance of each cluster's rows.
        new_ids: The clusters that the key did not have before. With no past: the ids that the
            window before did not have.
        vanished_ids: The clusters of the window before that have no center near them now. With no
            past: its ids that this window does not have.
        n_rows: The window's valid rows: the sum of `sizes` and `n_outliers`.
        n_outliers: How many rows were flagged.
        cost: The sum of squared distances, outliers left out.
        note: Why the window has fewer centers or outliers than were asked for, if it has.
    """

    key: Any
    window_start: Timestamp | None
    window_end: Timestamp | None
    pane: str
    revision: int
    features: list[str]
    centers: list[list[float]]
    ids: list[int]
    sizes: list[int]
    radii: list[float]
    new_ids: list[int]
    vanished_ids: list[int]
    n_rows: int
    n_outliers: int
    cost: float
    note: str | None


class Assignment(NamedTuple):
    """A row's place in one window. The first five fields are those of the window's `Centers`.

    Attributes:
        event_time: The row's timestamp.
        cluster: The id of the nearest center, also for an outlier.
        center: That center.
        distance: From that center; with `scale=True`, in the features' usual spreads.
        score: The row's distance over the limit. Outliers are those above 1.
        outlier: Whether the row was flagged.
        feature: The feature in which an outlier is farthest from the usual. None for other rows.
        row: The input row, untouched.
    """

    key: Any
    window_start: Timestamp | None
    window_end: Timestamp | None
    pane: str
    revision: int
    event_time: Timestamp
    cluster: int
    center: list[float]
    distance: float
    score: float
    outlier: bool
    feature: str | None
    row: Any


class Clustering(NamedTuple):
    """The outputs of `ClusterWithOutliers`, all in the global window.

    Attributes:
        centers: `Centers` for each window and pane.
        outliers: An `Assignment` for each flagged row.
        assignments: With `assignments=True`, an `Assignment` for every valid row. Else empty.
        invalid: An `Invalid` for each row that could not be used.
        incidents: A `river_ext.Incident` when one becomes an alert, and when one closes. At the end
            of the input, also one for each that is still open and no alert.
        open_alerts: At the end of the input, each alert that is still open, as it stands. Like
            `incidents`, it is None if there is no `monitor`.
    """

    centers: beam.PCollection
    outliers: beam.PCollection
    assignments: beam.PCollection
    invalid: beam.PCollection
    incidents: beam.PCollection | None = None
    open_alerts: beam.PCollection | None = None
