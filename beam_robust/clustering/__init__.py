"""k-means with outliers for each window."""

from .records import Assignment, Centers, Clustering
from .standalone import ClusterWithOutliersFn
from .transform import ClusterWithOutliers, ClusterWithOutliersPerKey

__all__ = [
    "Assignment",
    "Centers",
    "ClusterWithOutliers",
    "ClusterWithOutliersFn",
    "ClusterWithOutliersPerKey",
    "Clustering",
]
