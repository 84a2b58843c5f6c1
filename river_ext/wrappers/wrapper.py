"""What the two wrappers share: judge each row, and pass the sound ones to the wrapped model."""

import abc
import copy
import math
from collections import deque
from dataclasses import dataclass
from typing import Any

from river import base

from river_ext import tables
from river_ext.linear import RobustLinearRegression, RobustLogisticRegression, readout, tuning
from river_ext.linear.features import BadRowError
from river_ext.verdict import Status, Verdict, Verdicts
from river_ext.wrappers.rows import Kind, Row, RowReader, is_missing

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
        self._judge = judge
        self._reader = RowReader(model)
        self._warming = True
        # The warm-up rows, and later those filtered during a contest: either may yet be learned.
        self._held: deque[Row] = deque(maxlen=tuning.LONGEST_TRIAL)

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
    def _warm_up(self, row: Row, verdict: Verdict) -> None:
        """See a row that is held back from the wrapped model while the judge warms up."""

    def _end_warm_up(self) -> None:
        self._warming = False
        self._replay()

    def _for_judge(self, row: Row, prediction: Any) -> dict[Any, Any]:
        return row.features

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
        X = tables.read_rows(X)
        weights = tables.read_weights(w, len(X))
        tables.read_column("y", y, len(X))
        # Read as they are, since a column of floats would turn the label 1 into 1.0.
        targets = y.to_pylist() if hasattr(y, "to_pylist") else y
        rows = map(X.__getitem__, range(len(X)))
        return Verdicts._from_rows(map(self.observe_one, rows, targets, weights))

    def score_one(self, x: dict[Any, Any], y: Any, **kwargs: Any) -> float:
        """The row's size over the filter's threshold, as in its `Verdict`. Changes nothing."""
        row = self._read(x, y, kwargs)
        return self._judge.score_one(self._for_judge(row, self._try_out(row, set())), row.target)

    def _read(self, x: Any, y: Any, options: dict[str, Any]) -> Row:
        x, features = self._reader.read(x)
        y, target = (None, math.nan) if is_missing(y) else self._targets(y)
        return Row(x, y, options, features, target)

    def _verdict(self, features: dict[Any, Any], row: Row) -> Verdict:
        return self._judge.judge_one(features, row.target)

    def _observe(self, x: Any, y: Any, options: dict[str, Any]) -> Verdict:
        row = self._read(x, y, options)
        novelties = self._reader.novelties(row) if math.isfinite(row.target) else set()
        prediction = self._try_out(row, novelties)
        features = self._for_judge(row, prediction)
        verdict = self._judge.observe_one(features, row.target, options.get("w", 1.0))
        if verdict.status not in (Status.INVALID, Status.UNLABELLED):
            self._reader.remember(row, novelties)
            self._act_on(row._replace(features=features), verdict)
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
        """Do to the wrapped model what the judge did to its own fit."""
        if verdict.status is Status.WARMING:
            self._warm_up(row, verdict)
            self._held.append(row)
            return
        if self._warming:
            self._end_warm_up()
        if verdict.status is Status.FILTERED:
            self._held.append(row)
        else:
            if verdict.reason is not None:
                self._change_regime()
            self._teach(row)
        standing = readout.standing(self._judge)
        if not standing.parked:
            self._parked = None
        if not standing.unsettled:
            self._held.clear()

    def _change_regime(self) -> None:
        """Go back to the parked model if the judge did, or else keep a copy of the longer-lived."""
        if self._parked is not None and readout.standing(self._judge).returned:
            self._current, self._parked = self._parked, self._current
        else:
            if self._parked is None or self._current.rows > self._parked.rows:
                self._parked = copy.deepcopy(self._current)
            self._current.rows = 0
        self._replay()

    def _replay(self) -> None:
        """Learn the held rows that the judge, as it is now, would pass."""
        while self._held:
            row = self._held.popleft()
            if self._verdict(row.features, row).status is Status.LEARNED:
                self._teach(row)

    def _teach(self, row: Row) -> None:
        """No row weighs more for the wrapped model than it may for the judge."""
        if "w" in row.options:
            most = readout.standing(self._judge).heaviest
            row = row._replace(options=row.options | {"w": min(row.options["w"], most)})
        self._current.rows += 1
        _learn(self._wrapped_model, row)


def _learn(model: Any, row: Row) -> None:
    model.learn_one(row.x, row.y, **row.options)
