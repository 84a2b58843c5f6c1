"""Protect any river regressor."""

import math
import reprlib
from collections.abc import Iterator
from typing import Any

from river import base

from river_ext.linear import RobustLinearRegression
from river_ext.linear.features import BadRowError, as_number
from river_ext.linear.model import Filter
from river_ext.verdict import Status, Verdict
from river_ext.wrappers.rows import Row
from river_ext.wrappers.second_opinion import SecondOpinion
from river_ext.wrappers.wrapper import FilteredModel


class FilteredRegressor(FilteredModel, base.Regressor):
    """Keep spikes, sentinels and bursts from a river regressor or pipeline, its scaler included.

    A `RobustLinearRegression` judges each row. The target need not be linear: a row also passes if
    the wrapped model predicted it, or if the rows most like it departed from the line as it does.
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
        super().__init__(regressor, RobustLinearRegression(filter=filter))
        self.filter = filter
        self._second_opinion = SecondOpinion()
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
        return prediction

    def _targets(self, y: Any) -> tuple[float, float]:
        if (target := as_number(y)) is None:
            raise BadRowError(f"the target must be a number, not {reprlib.repr(y)}")
        return target, target

    def _review(self, row: Row, prediction: Any, verdict: Verdict) -> Verdict:
        if verdict.status is not Status.WARMING:
            return self._second_opinion.review(row, _miss(prediction, row), verdict)
        # A model that was trained before it was wrapped goes on predicting.
        errors = abs(_error(self.regressor, row)), abs(row.y - verdict.prediction)
        if min(errors) > 0:
            self._judges_lead += math.log(errors[0]) - math.log(errors[1])
        return verdict

    def _prefers_parked(self, parked: Any, row: Row) -> bool:
        rows = [*self._held, row][-3:]
        old, new = (
            sum(abs(_error(model, row)) for row in rows) for model in (parked, self.regressor)
        )
        return old <= new

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        from river import linear_model, preprocessing

        yield {"regressor": preprocessing.StandardScaler() | linear_model.LinearRegression()}


def _error(model: Any, row: Row) -> float:
    try:
        return _miss(model.predict_one(row.x), row)
    except OverflowError:
        return math.inf


def _miss(prediction: Any, row: Row) -> float:
    """Infinite if the model had no number to offer."""
    return math.inf if prediction is None or math.isnan(prediction) else row.y - prediction
