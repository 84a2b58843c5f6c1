"""Put a filter in front of any river model or pipeline."""

from river_ext.wrappers.classifier import FilteredClassifier
from river_ext.wrappers.regressor import FilteredRegressor

__all__ = ["FilteredClassifier", "FilteredRegressor"]
