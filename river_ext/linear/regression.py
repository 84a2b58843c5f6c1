"""Online linear regression behind the top-k filter."""

import reprlib
from typing import Any

import numpy as np
from river import base

from river_ext import tables
from river_ext._options import whole_number
from river_ext.linear.encoding import numbers
from river_ext.linear.features import BadRowError, as_number
from river_ext.linear.model import MAX_LAGS, Filter, RobustLinearModel


class RobustLinearRegression(RobustLinearModel, base.MiniBatchRegressor):
    """Linear regression that needs no scaler and no tuning, and that bad rows cannot ruin.

    Spikes, sentinels and bursts are filtered, and a lasting change is adopted. None and NaN are
    missing values, text is a category, and features may come and go.

    Args:
        filter: The budget for outliers; only its settings are read. The default is
            `TopKFilter(50, window=500)`.
        solver: "newton", "adagrad", "gradient_descent", or "auto": Newton, and AdaGrad once there
            are more than 255 features.
        half_life: The number of rows after which a row counts half. May be infinite.
        lags: How many earlier targets to use as features. A filtered or missing target is
            replaced by its prediction.
        max_categories: The most values that one text feature may have. Later ones are ignored,
            with one warning.

    Example:
        >>> from river import datasets, evaluate, metrics
        >>> model = RobustLinearRegression()
        >>> evaluate.progressive_val_score(datasets.TrumpApproval(), model, metrics.MAE())
        MAE: 0.4...
        >>> x, y = next(iter(datasets.TrumpApproval().take(1)))
        >>> model.observe_one(x, 1e6).status
        <Status.FILTERED: 'filtered'>
    """

    _binary = False

    def __init__(
        self,
        *,
        filter: Filter | None = None,
        solver: str = "auto",
        half_life: float = 500.0,
        lags: int = 0,
        max_categories: int = 100,
    ) -> None:
        self.lags = whole_number("lags", lags, 0, MAX_LAGS)
        super().__init__(filter, solver, half_life, max_categories, self.lags)

    def predict_one(self, x: dict[Any, Any]) -> float:
        return self._learner.margin(x)

    def predict_many(self, X: Any) -> Any:
        """A series for a frame, and otherwise an array. Every row gets the present lags."""
        return tables.series_like(X, self._margins(X))

    def _target(self, y: Any) -> float:
        if (target := as_number(y)) is None:
            raise BadRowError(f"the target must be a number, not {reprlib.repr(y)}")
        return target

    def _targets(self, y: np.ndarray) -> np.ndarray:
        return numbers(y)
