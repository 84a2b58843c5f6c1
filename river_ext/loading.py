"""Restore any model from its snapshot."""

import functools
import importlib
from collections.abc import Mapping
from typing import Any

from river_ext import envelope

# The classes that meet `protocol.Model`, and their modules. Each is imported when it is first
# needed, since river's base class of forecasters takes a second.
NATIVE = {
    "RobustLinearRegression": "linear",
    "RobustLogisticRegression": "linear",
    "RobustMulticlassClassifier": "multiclass",
    "RobustForecaster": "forecasting",
    "RobustChannels": "channels",
    "Deviation": "pooling",
    "SharedModel": "pooling",
    "Peers": "peers",
}
_MODULES = NATIVE | {"PooledClassifier": "pooling", "PooledRegressor": "pooling"}


@functools.cache
def class_named(name: str) -> Any:
    return getattr(importlib.import_module(f"river_ext.{_MODULES[name]}"), name)


def is_native(model: Any) -> bool:
    """A subclass might add anything, and is not."""
    name = type(model).__name__
    return name in NATIVE and type(model) is class_named(name)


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
        return class_named(snapshot["model"]).from_dict(snapshot)
