"""Protect any river regressor."""

import contextlib
import math
from collections.abc import Iterator
from typing import Any

from river import base

from river_ext.filters.judging import LARGEST
from river_ext.linear import RobustLinearRegression, readout
from river_ext.linear.features import as_number
from river_ext.linear.options import Filter
from river_ext.verdict import Verdict
from river_ext.wrappers.rows import Row
from river_ext.wrappers.wrapper import FilteredModel

OPINION = ("river_ext", "the wrapped model's prediction")


class FilteredRegressor(FilteredModel, base.Regressor):
    """Keep spikes, sentinels and bursts from a river regressor or pipeline, its scaler included.

    A `RobustLinearRegression` with curves judges each row. The wrapped model's prediction is one of
    its features, so the target need not be linear.
    The first 32 rows are held back until they can be screened, and meanwhile the judge predicts.

    Args:
        regressor: The model to protect. After a burst a copy takes its place, so read it back from
            the attribute `regressor`.
        filter: The budget for outliers, as for `RobustLinearRegression`.

    Example:
        >>> from river import datasets, tree
        >>> model = FilteredRegressor(tree.HoeffdingTreeRegressor(leaf_prediction="mean"))
        >>> for x, y in datasets.synth.Friedman(seed=0).take(1000):
        ...     model.learn_one(x, y)
        >>> model.observe_one(x, -9999).status
        <Status.FILTERED: 'filtered'>
    """

    _judge: RobustLinearRegression

    def __init__(self, regressor: base.Regressor, *, filter: Filter | None = None) -> None:
        if not isinstance(regressor, base.Regressor):
            raise TypeError(f"regressor must be a river regressor or pipeline, not {regressor!r}")
        super().__init__(regressor, RobustLinearRegression(filter=filter, curves="auto"))
        self.filter = filter
        # Over the warm-up rows, the log of the wrapped model's errors over the judge's.
        self._judges_lead = 0.0

    @property
    def regressor(self) -> Any:
        """The wrapped model."""
        return self._wrapped_model

    def predict_one(self, x: dict[Any, Any], **kwargs: Any) -> float:
        return self._predict(*self._reader.read(x), **kwargs)

    def _predict(self, x: Any, features: dict[Any, Any], **kwargs: Any) -> Any:
        prediction = self.regressor.predict_one(x, **kwargs)
        if self._warming and self._held and self._judges_lead >= 0:
            return self._judge.predict_one(features)
        negative = isinstance(prediction, float) and prediction < 0
        return max(prediction, readout.floor(self._judge)) if negative else prediction

    def _targets(self, y: Any) -> tuple[float, float]:
        target = readout.as_target(self._judge, y)
        return target, target

    def _for_judge(self, row: Row, prediction: Any) -> dict[Any, Any]:
        opinion = None if self._warming else as_number(prediction)
        if opinion is None or not abs(opinion) <= LARGEST:
            return row.features
        features = row.features | {OPINION: opinion}
        # A wild prediction is no fault of the row's.
        return row.features if self._verdict(features, row).feature == OPINION else features

    def _warm_up(self, row: Row, verdict: Verdict) -> None:
        # A model that was trained before it was wrapped goes on predicting.
        errors = _error(self.regressor, row), abs(row.y - verdict.prediction)
        if min(errors) > 0:
            self._judges_lead += math.log(errors[0]) - math.log(errors[1])

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        from river import linear_model, preprocessing

        yield {"regressor": preprocessing.StandardScaler() | linear_model.LinearRegression()}


def _error(model: Any, row: Row) -> float:
    """Infinite if the model has no number to offer."""
    with contextlib.suppress(OverflowError):
        if (prediction := model.predict_one(row.x)) is not None and not math.isnan(prediction):
            return abs(row.y - prediction)
    return math.inf
