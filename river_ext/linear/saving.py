"""Write a model as JSON or bytes. `river_ext.snapshots` reads them."""

import math
from typing import Any

from river_ext import envelope
from river_ext.envelope import to_json
from river_ext.linear import storage
from river_ext.linear.driver import Driver


def to_dict(learner: Driver) -> dict[str, Any]:
    return envelope.to_dict(storage.VERSION, _describe(learner), storage.pack(learner.memory))


def to_bytes(learner: Driver) -> bytes:
    return envelope.to_bytes(storage.VERSION, _describe(learner), storage.pack(learner.memory))


def _describe(learner: Driver) -> dict[str, Any]:
    options = learner.options._asdict()
    if binary := options.pop("binary"):
        del options["lags"], options["confidence_level"]
    options |= {
        "filter": options["filter"] and dict(options["filter"]),
        "half_life": options["half_life"] if math.isfinite(options["half_life"]) else None,
        "curves": to_json(options["curves"]),
        "seasons": to_json(options["seasons"]),
    }
    return {
        "model": "RobustLogisticRegression" if binary else "RobustLinearRegression",
        "options": options,
        "features": [[to_json(name), category] for name, category in learner.features.keys],
        "capped": learner.features.warned,
    }
