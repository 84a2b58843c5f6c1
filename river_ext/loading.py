"""Restore any model from its snapshot."""

from collections.abc import Mapping
from typing import Any

from river_ext import envelope, snapshots
from river_ext.forecasting import RobustForecaster
from river_ext.linear import RobustLinearRegression, RobustLogisticRegression
from river_ext.multiclass import RobustMulticlassClassifier
from river_ext.pooling import Deviation, PooledClassifier, PooledRegressor, SharedModel

_LINEAR = (RobustLinearRegression, RobustLogisticRegression)
_OTHERS = (RobustForecaster, RobustMulticlassClassifier, Deviation, SharedModel)
_READERS: dict[str, Any] = {
    kind.__name__: kind for kind in (*_OTHERS, PooledClassifier, PooledRegressor)
}
# The classes that meet `protocol.Model`. A subclass might add anything, and is not among them.
NATIVE = (*_LINEAR, *_OTHERS)


def from_dict(snapshot: Mapping[str, Any]) -> Any:
    """Restore a model from its `to_dict()`. It continues exactly as the original would.

    Raises:
        ValueError: This is no snapshot, it is damaged, or a later release wrote it.

    Example:
        >>> import json
        >>> from river_ext import RobustLinearRegression
        >>> model = RobustLinearRegression()
        >>> model.learn_one({"wind": 3.0}, 40.0)
        >>> from_dict(json.loads(json.dumps(model.to_dict()))).predict_one({"wind": 3.0})
        40.0
    """
    with envelope.reading(snapshot):
        if (kind := _READERS.get(snapshot["model"])) is not None:
            return kind.from_dict(snapshot)
    return snapshots.from_dict(snapshot)
