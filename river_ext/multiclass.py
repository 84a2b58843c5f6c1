"""Classification with any number of classes."""

import copy
import json
import math
import reprlib
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Self

import numpy as np
from river import base

from river_ext import envelope, tables
from river_ext.linear.batch import Batch
from river_ext.linear.features import BadRowError, as_number
from river_ext.linear.logistic import RobustLogisticRegression
from river_ext.linear.times import read_column
from river_ext.protocol import Rows
from river_ext.verdict import Status, Verdict, Verdicts

VERSION = 3
MAX_CLASSES = 100
_FEW_ROWS = 8  # For no more than these, a batch costs more than it saves.
_OPTIONS = ("filter", "solver", "half_life", "max_categories", "curves", "seasons", "timezone")


class RobustMulticlassClassifier(base.Classifier):
    """One `RobustLogisticRegression` for each class, against the rest. It takes the same options.

    Labels are text or whole numbers, up to 100 of them, and may first come at any time. A verdict's
    prediction is the likeliest label. Only features are judged, so a rare class is no outlier.

    Example:
        >>> model = RobustMulticlassClassifier()
        >>> for row in range(300):
        ...     model.learn_one({"temp": row % 30}, ["cold", "mild", "hot"][row % 30 // 10])
        >>> model.predict_one({"temp": 28})
        'hot'
        >>> model.observe_one({"temp": -9999}, "cold").status
        <Status.FILTERED: 'filtered'>
    """

    def __init__(self, **options: Any) -> None:
        self._blank = RobustLogisticRegression(**options)
        self._models: dict[Hashable, RobustLogisticRegression] = {}

    def __getattr__(self, name: str) -> Any:
        if name not in _OPTIONS:
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")
        return getattr(self._blank, name)

    @property
    def options(self) -> dict[str, Any]:
        return {name: getattr(self._blank, name) for name in _OPTIONS}

    @property
    def _multiclass(self) -> bool:
        return True

    @property
    def n_seen(self) -> int:
        """How many valid, labelled rows the model was shown, filtered ones included."""
        return next(iter(self._models.values()), self._blank).n_seen

    @property
    def classifiers(self) -> dict[Hashable, RobustLogisticRegression]:
        """Each label's model, to be looked at and not changed."""
        return dict(self._models)

    def learn_one(self, x: dict[Any, Any], y: Any, w: float = 1.0, t: Any = None) -> None:
        """Learn a row unless it is an outlier or has no label.

        Raises:
            TypeError: The row is invalid. The model is unchanged.
        """
        if (verdict := self.observe_one(x, y, w, t)).status is Status.INVALID:
            raise BadRowError(str(verdict.reason), verdict.feature)

    def predict_proba_one(
        self, x: dict[Any, Any], t: Any = None, **kwargs: Any
    ) -> dict[Any, float]:
        odds = {label: each.predict_proba_one(x, t)[True] for label, each in self._models.items()}
        total = sum(odds.values())
        return {label: chance / total for label, chance in odds.items()}

    def observe_one(self, x: Mapping[Any, Any], y: Any, w: float = 1.0, t: Any = None) -> Verdict:
        """Predict, judge, then learn. A bad row raises nothing: its status is `invalid`."""
        return self._observe(x, y, w, t)

    def judge_one(self, x: Mapping[Any, Any], y: Any, t: Any = None) -> Verdict:
        """The verdict that `observe_one` would give. Changes nothing."""
        return self._observe(x, y, None, t)

    def score_one(self, x: Mapping[Any, Any], y: Any, t: Any = None) -> float:
        """The score in that verdict."""
        return self.judge_one(x, y, t).score

    def observe_many(self, X: Any, y: Any, w: Any = None, t: Any = None) -> Verdicts:
        """Exactly what `observe_one` would do for each row of an array, a frame or a list."""
        rows = tables.read_rows(X)
        y, w = tables.read_column("y", y, len(rows)), tables.read_weights(w, len(rows))
        return _observe_many(
            [self], [len(rows)], rows, y.tolist(), w, read_column(t, len(rows)), True
        )

    @classmethod
    def observe_together(
        cls, models: Sequence[Self], stops: Sequence[int], rows: Rows, learn: bool
    ) -> Verdicts:
        """For `LearnPerKey`: show each model the next rows, up to its stop."""
        y, w = rows.y.tolist(), np.ones(len(rows.y))
        return _observe_many(models, stops, rows.table(), y, w, rows.t, learn).completed(learn)

    def take_options(self, template: Self) -> list[str]:
        """Take those of its options that can change. Returns the names of others that differ."""
        for model in self._models.values():
            model.take_options(template._blank)
        return self._blank.take_options(template._blank)

    def to_dict(self) -> dict[str, Any]:
        """A versioned snapshot in plain JSON types, for `river_ext.from_dict`."""
        classes = [[label, model.to_dict()] for label, model in self._models.items()]
        features = classes[0][1]["features"] if classes else []  # type: ignore[index]
        kind = {"version": VERSION, "model": "RobustMulticlassClassifier", "features": features}
        return kind | {"base": self._blank.to_dict(), "classes": classes}

    @classmethod
    def from_dict(cls, snapshot: Mapping[str, Any]) -> Self:
        """The reverse of `to_dict`."""
        with envelope.reading(snapshot):
            model = cls.__new__(cls)
            model._blank = RobustLogisticRegression.from_dict(snapshot["base"])
            model._models = {
                label: RobustLogisticRegression.from_dict(each)
                for label, each in snapshot["classes"]
            }
            return model

    def to_bytes(self) -> bytes:
        """The same as bytes, for `from_bytes`."""
        return json.dumps(self.to_dict()).encode()

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        """The reverse of `to_bytes`."""
        return cls.from_dict(json.loads(data))

    def _observe(self, x: Any, y: Any, w: Any, t: Any) -> Verdict:
        """With no weight, the row is only judged."""
        try:
            label = _label(y)
        except BadRowError as error:
            return Verdict(None, Status.INVALID, 0.0, str(error))
        models, known = self._models, len(self._models)
        if label is not None and label not in models and w is not None:
            if known == MAX_CLASSES:
                return Verdict(None, Status.INVALID, 0.0, f"there are already {known} classes")
            models = models | {label: copy.deepcopy(self._blank)}
        verdicts: list[Verdict] = []
        # The eldest has seen every feature, so it finds a row invalid if any does.
        for own, model in (models or {None: self._blank}).items():
            target = None if label is None else own == label
            if w is None or not models:
                verdicts.append(model.judge_one(x, target, t))
            else:
                verdicts.append(model.observe_one(x, target, w, t))
            if verdicts[0].status is Status.INVALID:
                return verdicts[0]._replace(prediction=None)
        chances = [verdict.prediction for verdict in verdicts[:known]]
        prediction = list(models)[chances.index(max(chances))] if known else None
        if verdicts[0].status is not Status.UNLABELLED:
            self._models = models
        return verdicts[0]._replace(prediction=prediction)


def _label(y: Any) -> Hashable:
    """None if it is missing. A column of floats must not turn 1 into 1.0."""
    if isinstance(y, str | bool | np.bool_):
        return str(y) if isinstance(y, str) else bool(y)
    number = as_number(y)
    if number is None or not (math.isnan(number) or number.is_integer()):
        raise BadRowError(f"a label must be text or a whole number, not {reprlib.repr(y)}")
    return None if math.isnan(number) else int(y)


def _is_settled(model: RobustMulticlassClassifier, y: Any) -> bool:
    """Whether a row with this label is one for just the classes that the model has."""
    try:
        return bool(model._models) and _label(y) in (None, *model._models)
    except BadRowError:
        return False


def _observe_many(
    models: Sequence[RobustMulticlassClassifier],
    stops: Sequence[int],
    rows: Any,
    y: list[Any],
    w: np.ndarray,
    t: np.ndarray,
    learn: bool,
) -> Verdicts:
    """Runs of rows with known labels go to the kernel, a class at a time, and others by hand."""
    verdicts: list[Verdict] = []
    for model, stop in zip(models, stops, strict=True):
        while (start := len(verdicts)) < stop:
            end = next((row for row in range(start, stop) if not _is_settled(model, y[row])), stop)
            if end - start > _FEW_ROWS and isinstance(rows, tables.Table):
                run = slice(start, end)
                table = tables.Table({n: c[run] for n, c in rows.columns.items()}, end - start)
                verdicts += _observe_run(model, table, y[run], w[run], t[run], learn)
            for row in range(len(verdicts), min(end + 1, stop)):
                verdicts.append(
                    model._observe(rows[row], y[row], w[row] if learn else None, t[row])
                )
    return Verdicts._from_rows(verdicts)


def _observe_run(
    model: RobustMulticlassClassifier,
    table: tables.Table,
    y: list[Any],
    w: np.ndarray,
    t: np.ndarray,
    learn: bool,
) -> list[Verdict]:
    places = {None: math.nan} | {label: float(place) for place, label in enumerate(model._models)}
    codes, found = np.array([places[_label(each)] for each in y]), []
    for place, each in enumerate(model._models.values()):
        batch = Batch(each, table, np.where(np.isnan(codes), math.nan, codes == place), w, t)
        batch.observe([each], [len(table)], learn)
        found.append(batch.verdicts())
        codes = np.where(found[0].status == Status.INVALID, math.nan, codes)
    best, labels = np.argmax([each.prediction for each in found], axis=0), list(model._models)
    return [
        verdict._replace(prediction=None if verdict.status is Status.INVALID else labels[place])
        for verdict, place in zip(found[0], best.tolist(), strict=True)
    ]
