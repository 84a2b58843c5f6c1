"""River estimators for a whole fleet of keys."""

import copy
import math
from collections.abc import Hashable, Mapping
from typing import Any, Self

import numpy as np
from river import base

from river_ext import envelope
from river_ext.filters.judging import VERDICT
from river_ext.linear import RobustLinearRegression, RobustLogisticRegression, readout
from river_ext.linear.features import BadRowError
from river_ext.linear.storage import VERSION
from river_ext.pooling.deviation import Deviation
from river_ext.pooling.shared import SharedModel, check_poolable, key_code
from river_ext.verdict import REASONS, STATUSES, Status, Verdict, interval


class _Pooled(base.Estimator):
    _default: type[RobustLinearRegression | RobustLogisticRegression]

    def __init__(
        self, model: Any = None, *, key: Hashable = "key", group: Hashable | None = None
    ) -> None:
        self.model = self._default() if model is None else model
        check_poolable(self.model)
        if not isinstance(self.model, self._default):
            wanted, given = self._default.__name__, type(self.model).__name__
            raise TypeError(f"{type(self).__name__} needs a {wanted}, not a {given}")
        self.key, self.group = key, group
        self._shared: dict[Any, SharedModel] = {}
        self._deviations: dict[Any, Deviation] = {}

    def learn_one(self, x: dict[Any, Any], y: Any, t: Any = None) -> None:
        """Learn a row unless it is an outlier or has no target.

        Raises:
            TypeError: The key, a value or the time cannot be used. The model is unchanged.
        """
        self._observe(x, y, t)

    def observe_one(self, x: Mapping[Any, Any], y: Any, t: Any = None) -> Verdict:
        """Predict, judge, then learn. A bad row raises nothing: its status is `invalid`."""
        try:
            return self._observe(x, y, t)[0]
        except BadRowError as error:
            return Verdict(math.nan, Status.INVALID, 0.0, str(error), error.feature)

    def _observe(self, x: Mapping[Any, Any], y: Any, t: Any) -> tuple[Verdict, np.ndarray]:
        """The verdict, and the kernel's record of it, which has the interval."""
        target, x = readout.as_target(self.model, y), dict(x)
        key = x.pop(self.key, None)
        group = None if self.group is None else x.pop(self.group, None)
        try:
            shared, deviation = self._shared.get(group), self._deviations.get(key)
        except TypeError as error:
            raise BadRowError(f"the key and the group must be plain values: {error}") from None
        shared = shared or SharedModel(copy.deepcopy(self.model), group)
        cues = shared.observe_one(x, key_code(key), target, t)
        deviation = deviation or Deviation.like(self.model)
        found, labelled = np.empty(1, VERDICT), not math.isnan(target)
        deviation.observe(cues, np.array([target]), labelled, found)
        if labelled:
            self._shared[group], self._deviations[key] = shared, deviation
        prediction, score, _, _, column, status, reason, _ = found.item()
        feature = None if column < 0 else list(x)[column]
        return Verdict(prediction, STATUSES[status], score, REASONS[reason], feature), found

    def to_dict(self) -> dict[str, Any]:
        """A versioned snapshot in plain JSON types, for `river_ext.from_dict`."""
        parts: list[tuple[Any, Any]] = [*self._shared.items(), *self._deviations.items()]
        return {
            "version": VERSION,
            "model": type(self).__name__,
            "key": envelope.to_json(self.key),
            "group": envelope.to_json(self.group),
            "base": self.model.to_dict(),
            "parts": [[envelope.to_json(key), part.to_dict()] for key, part in parts],
        }

    @classmethod
    def from_dict(cls, snapshot: Mapping[str, Any]) -> Self:
        """The reverse of `to_dict`."""
        key, group = (envelope.from_json(snapshot[name]) for name in ("key", "group"))
        pooled = cls(cls._default.from_dict(snapshot["base"]), key=key, group=group)
        for name, part in snapshot["parts"]:
            if part["model"] == "SharedModel":
                pooled._shared[envelope.from_json(name)] = SharedModel.from_dict(part)
            else:
                pooled._deviations[envelope.from_json(name)] = Deviation.from_dict(part)
        return pooled


class PooledRegressor(_Pooled, base.Regressor):
    """Regression for many keys with few rows each, such as users: new keys borrow from the rest.

    A key's prediction is a shared model's, plus the key's own offset, gain and slopes. Those are
    shrunk by how much keys are seen to differ, so there is nothing to tune. A new key's first row
    is predicted and judged. No key supplies much more than its share of the shared model's rows.

    Args:
        model: A `RobustLinearRegression` with no lags. Each shared model starts as a copy.
        key: The entry of `x` that says whose row it is. Rows without it are one more key.
        group: An entry, such as a device type, for each of whose values there is a shared model.

    Example:
        >>> model = PooledRegressor(key="user")
        >>> for row in range(600):
        ...     model.learn_one({"user": row % 200, "items": row % 7}, 3 * (row % 7) + row % 3)
        >>> round(model.predict_one({"user": "new", "items": 5}))
        16
        >>> model.observe_one({"user": "new", "items": 5}, 900).status
        <Status.FILTERED: 'filtered'>
    """

    _default = RobustLinearRegression

    def predict_one(self, x: dict[Any, Any], t: Any = None, with_interval: bool = False) -> Any:
        """A number, or `with_interval` river's `Interval`, which has `lower` and `upper`."""
        verdict, found = self._observe(x, None, t)
        return interval(found) if with_interval else verdict.prediction


class PooledClassifier(_Pooled, base.Classifier):
    """`PooledRegressor` for yes or no. Its `model` is a `RobustLogisticRegression`.

    A key's deviation adds to the shared model's log-odds.
    """

    _default = RobustLogisticRegression

    def predict_proba_one(
        self, x: dict[Any, Any], t: Any = None, **kwargs: Any
    ) -> dict[Any, float]:
        probability = self._observe(x, None, t)[0].prediction
        return {False: 1 - probability, True: probability}


def pooled_from(
    shared: SharedModel, deviations: dict[Any, Deviation], key: Hashable
) -> PooledRegressor | PooledClassifier:
    """The estimator that these parts make up, for the rows of the shared model's group."""
    kind = PooledClassifier if isinstance(shared.model, base.Classifier) else PooledRegressor
    pooled = kind(shared.model.clone(), key=key)
    pooled._shared[None], pooled._deviations = shared, deviations
    return pooled
