"""A detector for Beam's `AnomalyDetection`."""

import copy
import math
from collections.abc import Sequence
from typing import Any

import apache_beam as beam
from apache_beam.ml.anomaly.base import AnomalyDetector
from apache_beam.ml.anomaly.specifiable import specifiable
from apache_beam.ml.anomaly.thresholds import FixedThreshold

import river_ext
from beam_robust.rows import fields_of
from river_ext import Status
from river_ext.monitor.judging import check_target

__all__ = ["RobustDetector"]


class _SpecType(str):
    """A name that makes a worker import this module, by being unpickled there.

    Beam sends workers only a detector's name and options, and looks the name up among the
    detectors that happen to have been imported.
    """


@specifiable(spec_type=_SpecType("RobustDetector"), on_demand_init=False, just_in_time_init=False)
class RobustDetector(AnomalyDetector):
    """Score a row by how badly its target fits its features, and never learn from an outlier.

    The score is that of the model's `Verdict`. It is NaN while the model warms up, and None for a
    row with no target or an unreadable value. By default, a score from 1 is labelled an outlier.

    `AnomalyDetection` shows a key's rows to the detector in no particular order. It passes no
    times. For a model with lags or seasons, or for data that drifts, use `LearnPerKey`.

    Args:
        target: The field to predict. With none, each of the features is predicted from the others.
        features: The fields to predict it from. By default, all others.
        model: A model with `observe_one`, of which each key gets a copy. By default,
            `RobustLinearRegression()`, or `RobustChannels()` if there is no target.
        **kwargs: Beam's `model_id` and `threshold_criterion`.

    Example:
        >>> detector = RobustDetector(target="power", features=["wind"])
        >>> for i in range(200):
        ...     detector.learn_one(beam.Row(wind=i % 10, power=3 * (i % 10) + math.sin(i)))
        >>> [detector.score_one(beam.Row(wind=1, power=power)) > 1 for power in (3, 27)]
        [False, True]
    """

    # A model's `score_one` does not tell warming up from a perfect fit, and a verdict does.
    _has_warmed_up = False

    def __init__(
        self,
        *,
        target: str | None = None,
        features: Sequence[str] | None = None,
        model: Any = None,
        **kwargs: Any,
    ) -> None:
        if model is None:
            model = river_ext.RobustLinearRegression() if target else river_ext.RobustChannels()
        if isinstance(model, type) or not hasattr(model, "observe_one"):
            raise TypeError(
                "model must have observe_one, as RobustLinearRegression() and "
                f"FilteredRegressor(regressor) do, but got {model!r}"
            )
        check_target(model, target)
        if isinstance(features, str) or target in (features or ()):
            raise ValueError(
                f"features must be a list of fields other than {target!r}: {features!r}"
            )
        # Beam drops every field that is not among a detector's features.
        fields = None if features is None else [*features, *([target] if target else [])]
        kwargs.setdefault("threshold_criterion", FixedThreshold(1.0))
        super().__init__(features=fields, target=target, **kwargs)
        self._model = copy.deepcopy(model)

    def learn_one(self, x: beam.Row) -> None:
        """Learn from a row, unless it is an outlier or cannot be read."""
        if self._model.observe_one(*self._example(x)).status in (Status.LEARNED, Status.FILTERED):
            self._has_warmed_up = True

    def score_one(self, x: beam.Row) -> float | None:
        """Score a row. The detector stays as it is."""
        example = self._example(x)
        if self._has_warmed_up and hasattr(self._model, "score_one"):
            try:
                judged = example[1:] or example[0].values()
                is_missing = all(value is None or value != value for value in judged)
                return None if is_missing else self._model.score_one(*example)
            except (TypeError, ValueError):
                return None
        verdict = copy.deepcopy(self._model).observe_one(*example)
        if verdict.status in (Status.INVALID, Status.UNLABELLED):
            return None
        return math.nan if verdict.status == Status.WARMING else verdict.score

    def _example(self, row: beam.Row) -> tuple[Any, ...]:
        fields = fields_of(row)
        x: dict[Any, Any] = {name: fields.get(name) for name in self._features or fields}
        return (x, x.pop(self._target, None)) if self._target else (x,)
