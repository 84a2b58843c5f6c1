"""What the wrappers and pooling may know of the linear model that judges their rows."""

import math
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from river_ext.linear import tuning
from river_ext.linear.model import RobustLinearModel
from river_ext.linear.state import TARGET


class Standing(NamedTuple):
    """How the model judges rows at present."""

    rows: int  # that the fit in charge has learned
    noise: float
    threshold: float  # in widths, as is the next
    quantile: float
    heaviest: float  # the most that a sample weight counts for
    unsettled: bool  # the rows that it has refused of late may yet prove to be a change
    parked: bool  # an earlier fit may come back,
    returned: bool  # and at the latest change one did


def standing(model: RobustLinearModel) -> Standing:
    memory = model._learner.memory
    history, summary = memory.history[0], memory.fits[0].summary[0]
    return Standing(
        int(summary["rows"]),
        float(summary["noise"]),
        float(summary["threshold"]),
        float(summary["quantile"]),
        float(max(summary["heaviest"], tuning.HEAVIEST * summary["usual_weight"])),
        bool(history["trial"] or history["streak"]),
        bool(history["parked_for"]),
        bool(history["returned"]),
    )


def floor(model: RobustLinearModel) -> float:
    """Zero while the model has learned targets, and none below it."""
    target = model._learner.memory.fits[0].columns[TARGET]
    return 0.0 if target["count"] and target["low"] >= 0 else -math.inf


def numeric_features(model: RobustLinearModel) -> list[Hashable]:
    return [name for name, text in model._learner.features.keys if text is None]


def statistics(model: RobustLinearModel, features: list[Hashable]) -> np.ndarray:
    """The `mean`, `variance`, `low` and `high` of the target, and then of these features."""
    slots = [model._learner.features.slots[name, None] for name in features]
    return model._learner.memory.fits[0].columns[[TARGET, *slots]]


def latest(model: RobustLinearModel) -> np.ndarray:
    """The kernel's record of the latest verdict, in an array of one."""
    return model._learner.found


def as_target(model: RobustLinearModel, y: Any) -> float:
    """NaN if it is missing. Raises BadRowError."""
    return model._target(y)
