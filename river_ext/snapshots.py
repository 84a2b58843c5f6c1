"""Read a linear model back from JSON or bytes. Neither form can run code."""

import math
from collections.abc import Mapping
from typing import Any

from river_ext import envelope, migration
from river_ext.envelope import from_json
from river_ext.linear import (
    RobustLinearModel,
    RobustLinearRegression,
    RobustLogisticRegression,
    driver,
)
from river_ext.linear.options import filter_from
from river_ext.linear.storage import VERSION, check_version

_MODELS = {kind.__name__: kind for kind in (RobustLinearRegression, RobustLogisticRegression)}


def from_dict(snapshot: Mapping[str, Any]) -> Any:
    """The reverse of a linear model's `to_dict()`."""
    with envelope.reading(snapshot):
        return _restore(*envelope.open_dict(snapshot))


def from_bytes(data: bytes) -> Any:
    return _restore(*envelope.open_bytes(data))


def _restore(version: int, description: Mapping[str, Any], state: bytes) -> RobustLinearModel:
    check_version(version)
    given: dict[str, Any] = {
        name: from_json(value) for name, value in description["options"].items()
    }
    given["filter"] = filter_from(given["filter"])
    if given["half_life"] is None:
        given["half_life"] = math.inf
    model = _MODELS[description["model"]](**given)
    options, capped = model._learner.options, description["capped"]
    keys = [(from_json(name), category) for name, category in description["features"]]
    if version == VERSION:
        model._learner = driver.restore(version, options._asdict(), keys, capped, state)
    else:
        model._learner = migration.from_version_1(options, keys, capped, state)
    return model
