"""A linear model as the parts of a snapshot, and back."""

import math
from collections.abc import Mapping
from typing import Any

from river_ext import envelope, loading
from river_ext.envelope import from_json, to_json
from river_ext.linear import driver, migration, storage
from river_ext.linear.options import filter_from


def parts(learner: driver.Driver) -> envelope.Opened:
    options = learner.options._asdict()
    if binary := options.pop("binary"):
        del options["lags"], options["confidence_level"]
    options |= {
        "filter": options["filter"] and dict(options["filter"]),
        "half_life": options["half_life"] if math.isfinite(options["half_life"]) else None,
        "curves": to_json(options["curves"]),
        "seasons": to_json(options["seasons"]),
    }
    description = {
        "model": "RobustLogisticRegression" if binary else "RobustLinearRegression",
        "options": options,
        "features": [[to_json(name), category] for name, category in learner.features.keys],
        "capped": learner.features.warned,
    }
    return storage.VERSION, description, storage.pack(learner.memory)


def restored(version: int, description: Mapping[str, Any], state: bytes) -> Any:
    storage.check_version(version)
    envelope.require(loading.NATIVE[description["model"]] == "linear")
    given: dict[str, Any] = {
        name: from_json(value) for name, value in description["options"].items()
    }
    given["filter"] = filter_from(given["filter"])
    if given["half_life"] is None:
        given["half_life"] = math.inf
    model = loading.class_named(description["model"])(**given)
    options, capped = model._learner.options, description["capped"]
    keys = [(from_json(name), category) for name, category in description["features"]]
    if version > 1:
        model._learner = driver.restore(version, options._asdict(), keys, capped, state)
    else:
        model._learner = migration.from_version_1(options, keys, capped, state)
    return model
