"""Robust online linear models."""

from river_ext.linear.logistic import RobustLogisticRegression
from river_ext.linear.model import RobustLinearModel
from river_ext.linear.regression import RobustLinearRegression

__all__ = ["RobustLinearModel", "RobustLinearRegression", "RobustLogisticRegression"]
