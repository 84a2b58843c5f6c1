"""What the two wrappers share: judge each row, and pass the sound ones to the wrapped model."""

import abc
import copy
import math
from collections import deque
from dataclasses import dataclass
from typing import Any

from river import base

from river_ext import tables
from river_ext.linear import RobustLinearRegression, RobustLogisticRegression
from river_ext.linear.features import BadRowError
from river_ext.verdict import Reason, Status, Verdict, Verdicts
from river_ext.wrappers.rows import Kind, Row, RowReader, is_missing

LONGEST_RUN = 600
PASSES_THAT_END_A_RUN = 16
SHORTEST_SHIFT = 8
PARKED_ROWS = 5000

Judge = RobustLinearRegression | RobustLogisticRegression


@dataclass
class Regime:
    """The wrapped model, and how many rows it has learned since the latest level shift."""

    model: Any
    rows: int = 0


class FilteredModel(base.Wrapper, base.Estimator):
    """A river model that learns only the rows that a robust linear model, the judge, passes."""

    _no_prediction: Any = math.nan

    def __init__(self, model: Any, judge: Judge) -> None:
        self._current = Regime(model)
        self._parked: Regime | None = None
        self._parked_for = 0
        self._judge = judge
        self._reader = RowReader(model)
        self._warming = True
        # The warm-up rows, and later the latest run of filtered ones: either may yet be learned.
        self._held: deque[Row] = deque(maxlen=LONGEST_RUN)
        self._passes = 0

    @property
    def _wrapped_model(self) -> Any:
        return self._current.model

    @abc.abstractmethod
    def _predict(self, x: Any, features: dict[Any, Any], **kwargs: Any) -> Any:
        """The prediction for a verdict."""

    @abc.abstractmethod
    def _targets(self, y: Any) -> tuple[Any, float]:
        """A target that is not missing, as the wrapped model and as the judge take it."""

    @abc.abstractmethod
    def _review(self, row: Row, prediction: Any, verdict: Verdict) -> Verdict:
        """The final verdict on a valid, labelled row, given the judge's."""

    def _prefers_parked(self, parked: Any, row: Row) -> bool:
        return True

    def learn_one(self, x: dict[Any, Any], y: Any, **kwargs: Any) -> None:
        """Learn a row unless it is an outlier, has no target, or holds an infinite number.

        Raises:
            TypeError: A value has a type that cannot be used, or the wrapped model raised an error
                when it tried the row out. Nothing was learned.
        """
        self._observe(x, y, kwargs)

    def observe_one(self, x: dict[Any, Any], y: Any, w: float = 1.0, **kwargs: Any) -> Verdict:
        """Predict, judge, then learn. A bad row raises nothing: its status is `invalid`."""
        try:
            return self._observe(x, y, kwargs if w == 1 else {"w": w, **kwargs})
        except BadRowError as error:
            return Verdict(self._no_prediction, Status.INVALID, 0.0, str(error), error.feature)

    def observe_many(self, X: Any, y: Any, w: Any = None) -> Verdicts:
        """`observe_one` for each row of an array, a frame, a dict of columns or a list of rows."""
        if not tables.is_rows(X):
            table = tables.read_table(X)
            X = [table.row(index) for index in range(table.length)]
        weights = tables.read_weights(w, len(X))
        tables.read_column("y", y, len(X))
        # Read as they are, since a column of floats would turn the label 1 into 1.0.
        targets = y.to_pylist() if hasattr(y, "to_pylist") else y
        return Verdicts._from_rows(map(self.observe_one, X, targets, weights))

    def _observe(self, x: Any, y: Any, options: dict[str, Any]) -> Verdict:
        x, features = self._reader.read(x)
        y, target = (None, math.nan) if is_missing(y) else self._targets(y)
        row = Row(x, y, options, features, target)
        novelties = self._reader.novelties(row) if math.isfinite(target) else set()
        prediction = self._try_out(row, novelties)
        verdict = self._judge.observe_one(features, target, options.get("w", 1.0))
        if verdict.status not in (Status.INVALID, Status.UNLABELLED):
            self._reader.remember(row, novelties)
            verdict = self._review(row, prediction, verdict)
            self._act_on(row, verdict)
        return Verdict(prediction, *verdict[1:])

    def _try_out(self, row: Row, novelties: set[Kind]) -> Any:
        """Predict, and let a copy learn what is new: river's models cannot undo half an update."""
        self._judge.predict_one(row.features)  # Its errors name the feature, and river's do not.
        try:
            prediction = self._predict(row.x, row.features)
            if novelties:
                _learn(copy.deepcopy(self._wrapped_model), row)
        except OverflowError:
            return self._no_prediction  # A wild value, which is for the judge.
        except Exception as error:
            suspects = [name for part, name, _ in novelties if part == "feature"]
            feature = suspects[0] if len(suspects) == 1 else None
            subject = "the row" if feature is None else f"feature {feature!r}"
            problem = f"{self._wrapped_model} cannot use {subject}: {error!r}"
            raise BadRowError(problem, feature) from error
        return prediction

    def _act_on(self, row: Row, verdict: Verdict) -> None:
        if self._warming and verdict.status is not Status.WARMING:
            self._warming = False
            self._replay()
        self._parked_for -= 1
        if self._parked_for == 0:
            self._parked = None
        if verdict.status is not Status.LEARNED:
            if verdict.reason != Reason.STUCK_VALUE:
                self._held.append(row)
                self._passes = 0
            return
        if verdict.reason == Reason.LEVEL_SHIFT:
            self._park()
            self._replay()
        elif verdict.reason == Reason.RECOVERED:
            if self._parked is not None and self._prefers_parked(self._parked.model, row):
                self._current, self._parked = self._parked, self._current
                self._parked_for = PARKED_ROWS
            self._replay()
        self._passes += 1
        if self._passes == PASSES_THAT_END_A_RUN:
            self._held.clear()
        self._current.rows += 1
        _learn(self._wrapped_model, row)

    def _park(self) -> None:
        """Keep a copy for the end of a burst, unless the copy at hand has stood for longer."""
        if len(self._held) < SHORTEST_SHIFT:
            return  # Only the judge was surprised.
        if self._parked is None or self._current.rows > self._parked.rows:
            self._parked = copy.deepcopy(self._current)
        self._parked_for, self._current.rows = PARKED_ROWS, 0

    def _replay(self) -> None:
        """Learn the held rows that the judge, as it is now, would pass."""
        while self._held:
            row = self._held.popleft()
            verdict = copy.deepcopy(self._judge).observe_one(row.features, row.target)
            if verdict.status is Status.LEARNED:
                self._current.rows += 1
                _learn(self._wrapped_model, row)


def _learn(model: Any, row: Row) -> None:
    model.learn_one(row.x, row.y, **row.options)
