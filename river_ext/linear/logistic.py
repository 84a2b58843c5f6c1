"""Online logistic regression behind the top-k filter."""

import math
import reprlib
from datetime import tzinfo
from typing import Any

import numpy as np
from river import base

from river_ext import tables
from river_ext.linear.encoding import numbers
from river_ext.linear.features import BadRowError, as_number
from river_ext.linear.model import RobustLinearModel
from river_ext.linear.options import Curves, Filter, Options, Seasons


class RobustLogisticRegression(RobustLinearModel, base.MiniBatchClassifier):
    """Binary classification that needs no scaler and no tuning, and that bad rows cannot ruin.

    Labels are True and False, or 1 and 0. A row is judged by its features alone, so a rare class
    is no outlier. For more classes, use `RobustMulticlassClassifier`.

    The options are those of `RobustLinearRegression`. Curves and seasons add to the log-odds.

    Args:
        half_life: The number of rows after which a row counts half, if labels are a toss-up.
            Rows that the model gets right with confidence age it less.

    Example:
        >>> from river import datasets, evaluate, metrics
        >>> model = RobustLogisticRegression()
        >>> evaluate.progressive_val_score(datasets.Phishing(), model, metrics.Accuracy())
        Accuracy: 89.92%
    """

    def __init__(
        self,
        *,
        filter: Filter | None = None,
        solver: str = "auto",
        half_life: float = 500.0,
        max_categories: int = 100,
        curves: Curves = None,
        seasons: Seasons = None,
        timezone: str | tzinfo = "UTC",
    ) -> None:
        shared = (filter, solver, half_life, max_categories, 0, curves, seasons, timezone)
        super().__init__(Options(True, *shared))

    def predict_proba_one(
        self, x: dict[Any, Any], t: Any = None, **kwargs: Any
    ) -> dict[Any, float]:
        probability = 1 / (1 + math.exp(min(-self._learner.margin(x, t), 700.0)))
        return {False: 1 - probability, True: probability}

    def predict_proba_many(self, X: Any, t: Any = None) -> Any:
        """Columns for False and True: a frame for a frame, and otherwise an array."""
        probability = 1 / (1 + np.exp(np.minimum(-self._predict_many(X, t)["prediction"], 700.0)))
        return tables.frame_like(X, {False: 1 - probability, True: probability})

    def predict_many(self, X: Any, t: Any = None) -> Any:
        """A series for a frame, and otherwise an array."""
        return tables.series_like(X, self._predict_many(X, t)["prediction"] > 0)

    def _target(self, y: Any) -> float:
        label = as_number(y)
        if label is None or (label not in (0, 1) and math.isfinite(label)):
            shown = reprlib.repr(y) if label is None else f"{label:.15g}"  # Alike for numpy's.
            raise BadRowError(f"the label must be True, False, 1 or 0, not {shown}")
        return label

    def _targets(self, y: np.ndarray) -> np.ndarray:
        labels = numbers(y)
        return np.where((labels == 0) | (labels == 1) | np.isnan(labels), labels, math.inf)
