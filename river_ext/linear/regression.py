"""Online linear regression behind the top-k filter."""

import math
import reprlib
from datetime import tzinfo
from typing import Any

import numpy as np
from river import base

from river_ext import tables
from river_ext.linear import kernels
from river_ext.linear.encoding import numbers
from river_ext.linear.features import BadRowError, as_number
from river_ext.linear.model import RobustLinearModel, option
from river_ext.linear.options import Curves, Filter, Options, Seasons
from river_ext.linear.state import TARGET
from river_ext.verdict import Verdicts, bounds, interval


class RobustLinearRegression(RobustLinearModel, base.MiniBatchRegressor):
    """Linear regression that needs no scaler and no tuning, and that bad rows cannot ruin.

    Spikes, sentinels and bursts are filtered, and a lasting change is adopted. None and NaN are
    missing values, text is a category, and features may come and go.

    Args:
        filter: The budget for outliers; only its settings are read. The default is
            `TopKFilter(5, window=500)`.
        solver: "newton", "adagrad", "gradient_descent", or "auto": Newton, and AdaGrad once there
            are more than 255 features.
        half_life: The number of rows after which a row counts half. May be infinite.
        lags: How many earlier targets to use as features. A filtered or missing target is
            replaced by its prediction.
        max_categories: The most values that one text feature may have. Later ones are ignored,
            with one warning.
        curves: The features whose effect may bend, or "auto" for all numeric ones.
        seasons: The periods with which the target may repeat, in seconds or as timedeltas, or
            "auto" for the day and the week. They need each row's time, `t`.
        timezone: The clock that seasons follow, such as "Europe/Paris" or "+02:00".
        confidence_level: The share of sound rows that an interval should hold.

    Example:
        >>> from river import datasets, evaluate, metrics
        >>> model = RobustLinearRegression()
        >>> evaluate.progressive_val_score(datasets.TrumpApproval(), model, metrics.MAE())
        MAE: 0.4...
        >>> x, y = next(iter(datasets.TrumpApproval().take(1)))
        >>> model.observe_one(x, 1e6).status
        <Status.FILTERED: 'filtered'>
    """

    lags, confidence_level = option("lags"), option("confidence_level")

    def __init__(
        self,
        *,
        filter: Filter | None = None,
        solver: str = "auto",
        half_life: float = 500.0,
        lags: int = 0,
        max_categories: int = 100,
        curves: Curves = None,
        seasons: Seasons = None,
        timezone: str | tzinfo = "UTC",
        confidence_level: float = 0.95,
    ) -> None:
        shared = (filter, solver, half_life, max_categories, lags, curves, seasons, timezone)
        super().__init__(Options(False, *shared, confidence_level))

    def predict_one(self, x: dict[Any, Any], t: Any = None, with_interval: bool = False) -> Any:
        """A number, or `with_interval` river's `Interval`, which has `lower` and `upper`."""
        if not with_interval:
            return self._learner.margin(x, t)
        return interval(self._learner.judge(x, math.nan, t)[1])

    def predict_many(self, X: Any, t: Any = None, with_interval: bool = False) -> Any:
        """A series for a frame, and otherwise an array. Every row gets the present lags.

        `with_interval` gives the columns `lower` and `upper` instead.
        """
        if not with_interval:
            return tables.series_like(X, self._predict_many(X, t)["prediction"].copy())
        return tables.frame_like(X, bounds(self._predict_many(X, t, kernels.SCORE)))

    def observe_many(
        self, X: Any, y: Any, w: Any = None, t: Any = None, with_interval: bool = False
    ) -> Verdicts:
        """Exactly what `observe_one` would do for each row in turn, in compiled code.

        `with_interval` adds `lower` and `upper`: each row's interval, from before it was learned.
        """
        verdicts, found = self._observe_many(X, y, w, t)
        return verdicts.completed(True, found) if with_interval else verdicts

    @property
    def slack(self) -> float:
        """How far lags may put the prediction off, for a sound row that is out of turn."""
        target = self._learner.memory.fits[0].columns[TARGET]
        return float(target["high"] - target["low"]) if self.lags else 0.0

    def _target(self, y: Any) -> float:
        if (target := as_number(y)) is None:
            raise BadRowError(f"the target must be a number, not {reprlib.repr(y)}")
        return target

    def _targets(self, y: np.ndarray) -> np.ndarray:
        return numbers(y)
