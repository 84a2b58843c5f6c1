"""A forecaster for a series with no features."""

from river_ext.forecasting.model import RobustForecaster

__all__ = ["RobustForecaster"]
