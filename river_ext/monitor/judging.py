"""Show rows to a model, to be learned or, once learning has stopped, only to be judged."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from river import base

from river_ext import tables
from river_ext.linear import RobustLinearModel, times
from river_ext.linear.batch import Batch
from river_ext.linear.features import BadRowError
from river_ext.verdict import Status, Verdict, Verdicts


def is_forecaster(model: Any) -> bool:
    """It takes no features or weights. river's own class for one is slow to import."""
    return hasattr(model, "forecast_table")


def is_detector(model: Any) -> bool:
    """It takes no target, weights or times."""
    return isinstance(model, base.AnomalyDetector)


def check_target(model: Any, target: Any) -> None:
    if is_detector(model) and target is not None:
        raise ValueError(f"{model} takes no target; list {target!r} among the features")
    if target is None and not is_detector(model):
        raise ValueError(
            f"target must be the name of a field: {model} needs a target. "
            "For rows that have none, use RobustChannels"
        )


def last_learned(model: Any, learn_until: Any) -> float:
    """Check the option, and give it in Unix seconds."""
    if learn_until is None:
        return math.inf
    if getattr(model, "lags", 0) or is_forecaster(model):
        raise ValueError(
            "learn_until needs a model with no lags, and no forecaster: they would follow any wear"
        )
    if not hasattr(model, "score_one"):
        raise ValueError(
            f"learn_until needs a model that can judge a row without learning it, and {model} "
            "cannot; put it in FilteredRegressor or FilteredClassifier"
        )
    try:
        return times.seconds(learn_until)
    except BadRowError:
        problem = f"learn_until must be a datetime or Unix seconds, not {learn_until!r}"
        raise ValueError(problem) from None


def observe_one(
    model: Any, x: Mapping[Any, Any], y: Any, w: float, t: Any, learning: bool
) -> Verdict:
    if is_detector(model):
        return model.observe_one(x, learn=learning)
    if not learning:
        return judge_one(model, x, y, t)
    if is_forecaster(model):
        return model.observe_one(y, t)
    if t is not None and hasattr(model, "judge_one"):
        return model.observe_one(x, y, w, t)
    return model.observe_one(x, y, w)


def judge_one(model: Any, x: Mapping[Any, Any], y: Any, t: Any) -> Verdict:
    """Changes nothing. A wrapped model's verdict names no feature."""
    if hasattr(model, "judge_one"):
        verdict = model.judge_one(x, y, t)
    else:
        verdict = model.observe_one(x, None)
        try:
            if verdict.status is not Status.INVALID and y is not None and y == y:
                score = model.score_one(x, y)
                status = Status.FILTERED if score > 1 else Status.LEARNED
                verdict = verdict._replace(status=status, score=score)
        except BadRowError as error:
            return Verdict(math.nan, Status.INVALID, 0.0, str(error), error.feature)
    return verdict._replace(status=Status.PASSED) if verdict.status is Status.LEARNED else verdict


def is_columnar(model: Any, learning: np.ndarray) -> bool:
    """Whether `observe_many` can take these rows: those to be learned must come first."""
    native = isinstance(model, RobustLinearModel) or is_forecaster(model) or is_detector(model)
    return native and not (learning[1:] > learning[:-1]).any()


def observe_many(
    model: Any, table: tables.Table, y: np.ndarray, w: Any, t: np.ndarray, learning: np.ndarray
) -> Verdicts:
    if is_forecaster(model):
        return model.observe_many(y, t)
    if is_detector(model):
        return model._observe_table(table, int(learning.sum()))
    batch, split = Batch(model, table, y, tables.read_weights(w, len(y)), t), int(learning.sum())
    batch.observe([model], [split])
    batch.observe([model], [len(y)], learn=False)
    verdicts = batch.verdicts()
    verdicts.status[~learning & (verdicts.status == Status.LEARNED)] = Status.PASSED
    return verdicts
