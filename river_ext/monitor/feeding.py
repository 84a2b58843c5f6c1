"""From a model's verdicts to a tracker's observations."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from river import base

from river_ext.linear.encoding import numbers
from river_ext.linear.features import as_number
from river_ext.monitor.incident import Incident
from river_ext.monitor.judging import is_detector, is_forecaster
from river_ext.monitor.state import LABELS, LAGGED, OBSERVATION, RESIDUALS, SCORES, VALUES
from river_ext.monitor.tracker import REASONS, Tracker
from river_ext.verdict import Status, Verdict, Verdicts

_NO_READING = (Status.UNLABELLED, Status.INVALID)


def what_to_watch(model: Any, has_features: bool) -> int:
    """A record output in a record wind is no news, and labels have no charts."""
    if is_detector(model):
        return SCORES
    if isinstance(model, base.Classifier):
        return LABELS
    watched = RESIDUALS if has_features and not is_forecaster(model) else VALUES
    return watched + LAGGED * bool(getattr(model, "lags", 0))


def feed_one(
    tracker: Tracker,
    verdict: Verdict,
    y: Any,
    time: float,
    watched: int,
    learning: bool,
    wandering: bool = False,
    baseline: float = math.nan,
) -> list[Incident]:
    if verdict.status is Status.INVALID:
        return []
    channels = getattr(verdict, "channels", None)
    return tracker.add(
        time,
        math.nan if verdict.status is Status.UNLABELLED else verdict.score,
        actual=channels[0].actual if channels else _number(y),
        expected=_number(verdict.prediction),
        feature=channels or verdict.feature,
        reason=verdict.reason,
        watched=watched,
        learning=learning and watched != SCORES,
        wandering=wandering,
        baseline=baseline,
    )


def blamed(verdicts: Verdicts | Mapping[str, np.ndarray]) -> np.ndarray:
    """What an incident is to keep of its worst row."""
    return dict(verdicts).get("channels", verdicts["feature"])


def observations(
    verdicts: Verdicts | Mapping[str, np.ndarray],
    y: np.ndarray,
    time: np.ndarray,
    watched: int,
    learning: np.ndarray | bool,
) -> np.ndarray:
    """What a tracker is to be told of each row."""
    y = dict(verdicts).get("target", y)
    seen = np.zeros(len(y), OBSERVATION)
    seen["time"], seen["score"], seen["rows"] = time, verdicts["score"], 1
    seen["actual"], seen["expected"] = numbers(y), numbers(verdicts["prediction"])
    # A detector does not come to follow a fault, so a sound row within one does not end it.
    seen["watched"], seen["learning"] = watched, learning & (watched != SCORES)
    seen["baseline"] = math.nan
    if isinstance(verdicts, Verdicts) and verdicts.wandering is not None:
        seen["wandering"], seen["baseline"] = verdicts.wandering, verdicts.baseline
    # Most rows are sound, and only the others need their objects looked at.
    explained = verdicts["reason"].nonzero()[0]
    if len(explained):
        seen["reason"][explained] = [REASONS.get(each, 0) for each in verdicts["reason"][explained]]
        if watched >= VALUES:
            seen["blames"][explained] = [
                each is not None for each in verdicts["feature"][explained]
            ]
    unscored = (seen["score"] == 0).nonzero()[0]
    if len(unscored):
        unlabelled, invalid = (verdicts["status"][unscored] == status for status in _NO_READING)
        seen["score"][unscored[unlabelled | invalid]] = seen["time"][unscored[invalid]] = math.nan
    return seen


def _number(value: Any) -> float:
    number = value if type(value) is float else as_number(value)
    return math.inf if number is None else number  # As `numbers` does.
