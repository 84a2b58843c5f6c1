"""What the robust regression and the robust classifier share."""

import abc
import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, Self

import numpy as np
from river import base

from river_ext import envelope, tables
from river_ext.filters.judging import INVALID, VERDICT
from river_ext.linear import effects, kernels, saving, times
from river_ext.linear.batch import Batch
from river_ext.linear.driver import Driver
from river_ext.linear.features import BadRowError, as_number
from river_ext.linear.options import Options, checked, filter_from
from river_ext.linear.state import TARGET
from river_ext.protocol import Rows
from river_ext.verdict import Status, Verdict, Verdicts


def option(name: str, read: Callable[[Any], Any] = lambda value: value) -> Any:
    """An attribute for an option. Only those that leave the state's shape alone may change."""

    def change(model: "RobustLinearModel", value: Any) -> None:
        if name not in model._mutable_attributes:
            raise AttributeError(f"{name} is fixed; clone({{{name!r}: ...}}) gives a new model")
        old = model._learner.options
        model._learner.change(checked(old._replace(**{"filter": model.filter, name: value})))

    return property(lambda model: read(getattr(model._learner.options, name)), change)


class RobustLinearModel(envelope.Stored, base.Estimator):
    """A linear model that predicts each row, judges it, and learns it only if it is sound.

    `t` is a row's time, for seasons: a datetime, in UTC if it has no zone, or Unix seconds.
    """

    filter, solver = option("filter", filter_from), option("solver")
    half_life, max_categories = option("half_life"), option("max_categories")
    curves, seasons, timezone = option("curves"), option("seasons"), option("timezone")

    def __init__(self, options: Options) -> None:
        self._learner = Driver(checked(options))

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        vars(self).update(attributes)
        if "filter" in vars(self):  # Version 1 kept it here, and only its budget in the learner.
            options = checked(self._learner.options._replace(filter=vars(self).pop("filter")))
            self._learner.change(options)

    @property
    def _mutable_attributes(self) -> set[str]:
        return {"half_life"}

    @abc.abstractmethod
    def _target(self, y: Any) -> float:
        """The target as the kernels take it, NaN if it is missing. Raises BadRowError."""

    @abc.abstractmethod
    def _targets(self, y: np.ndarray) -> np.ndarray:
        """The same for a column, with infinity in place of an error."""

    def learn_one(self, x: dict[Any, Any], y: Any, w: float = 1.0, t: Any = None) -> None:
        """Learn a row unless it is an outlier, has no target, or holds an infinite number.

        Raises:
            TypeError: A value or the time cannot be used. The model is unchanged.
        """
        learner = self._learner
        if type(y) is not float or learner.binary:
            y = self._target(y)
        learner.learn(x, y, w if type(w) is float else _weight(w), t)

    def observe_one(self, x: Mapping[Any, Any], y: Any, w: float = 1.0, t: Any = None) -> Verdict:
        """Predict, judge, then learn. A bad row raises nothing: its status is `invalid`."""
        try:
            return self._learner.observe(x, self._target(y), _weight(w), t)
        except BadRowError as error:
            return Verdict(math.nan, Status.INVALID, 0.0, str(error), error.feature)

    def judge_one(self, x: Mapping[Any, Any], y: Any, t: Any = None) -> Verdict:
        """The verdict that `observe_one` would give, short of a change. Changes nothing."""
        try:
            return self._learner.judge(x, self._target(y), t)[0]
        except BadRowError as error:
            return Verdict(math.nan, Status.INVALID, 0.0, str(error), error.feature)

    def score_one(self, x: Mapping[Any, Any], y: Any, t: Any = None) -> float:
        """The row's size over the filter's threshold, as in its `Verdict`. Changes nothing.

        Raises:
            TypeError: The row would be `invalid`.
        """
        verdict = self.judge_one(x, y, t)
        if verdict.status is Status.INVALID:
            raise BadRowError(str(verdict.reason), verdict.feature)
        return verdict.score

    def score_many(self, X: Any, y: Any, t: Any = None) -> Any:
        """`score_one` for each row: a series for a frame, and otherwise an array."""
        rows = tables.read_rows(X)
        y, t = tables.read_column("y", y, len(rows)), times.read_column(t, len(rows))
        scores, by_hand = np.zeros(len(rows)), np.arange(len(rows))
        if isinstance(rows, tables.Table):
            found = self._read_table(rows, y, t, kernels.SCORE)
            scores, by_hand = found["score"].copy(), np.flatnonzero(found["status"] == INVALID)
        for index in by_hand:
            scores[index] = self.score_one(rows[index], y[index], t[index])
        return tables.series_like(X, scores)

    def learn_many(self, X: Any, y: Any, w: Any = None, t: Any = None) -> None:
        """`observe_many` without the verdicts: bad rows are skipped."""
        self.observe_many(X, y, w, t)

    def observe_many(self, X: Any, y: Any, w: Any = None, t: Any = None) -> Verdicts:
        """Exactly what `observe_one` would do for each row in turn, in compiled code.

        Args:
            X: A 2-D array, whose features are named 0, 1, ...; a pandas, polars or Arrow table;
                a dict of columns; or a list of rows.
            y: A target for each row.
            w: A sample weight for each row, or one for all.
            t: A time for each row.
        """
        return self._observe_many(X, y, w, t)[0]

    def _observe_many(self, X: Any, y: Any, w: Any, t: Any) -> tuple[Verdicts, np.ndarray]:
        """The verdicts, and the kernel's records, which have the intervals."""
        rows = tables.read_rows(X)
        y, w = tables.read_column("y", y, len(rows)), tables.read_weights(w, len(rows))
        t = times.read_column(t, len(rows))
        if isinstance(rows, tables.Table):
            batch = Batch(self, rows, y, w, t)
            batch.observe([self], [len(rows)])
            return batch.verdicts(), batch.found
        verdicts, found = [], np.zeros(len(rows), VERDICT)
        for index, x in enumerate(rows):
            verdicts.append(self.observe_one(x, y[index], w[index], t[index]))
            found[index] = self._learner.found[0]
        return Verdicts._from_rows(verdicts), found

    @classmethod
    def observe_together(
        cls, models: Sequence[Self], stops: Sequence[int], rows: Rows, learn: bool
    ) -> Verdicts:
        """For `LearnPerKey`: show each model the next rows, up to its stop."""
        batch = Batch(models[0], rows.table(), rows.y, np.ones(len(rows.y)), rows.t)
        batch.observe(models, stops, learn)
        return batch.verdicts().completed(learn, batch.found)

    def take_options(self, template: Self) -> list[str]:
        """Take those of its options that can change. Returns the names of others that differ."""
        own, wanted = self._learner.options, template._learner.options
        differing = [name for name, a, b in zip(own._fields, own, wanted, strict=True) if a != b]
        for name in self._mutable_attributes.intersection(differing):
            setattr(self, name, getattr(wanted, name))
        return [name for name in differing if name not in self._mutable_attributes]

    @property
    def n_seen(self) -> int:
        """How many valid, labelled rows the model was shown, filtered ones included."""
        return int(self._learner.memory.history["rows"][0])

    @property
    def weights(self) -> dict[Hashable, float]:
        """Each feature's weight in the user's units. A category is `name=value`."""
        weights = self._learner.memory.fits[0].columns["weight"][1:].tolist()
        return dict(zip(self._learner.features.labels(), weights, strict=False))

    @property
    def intercept(self) -> float:
        """The prediction, or log-odds, that the weights give where every feature is zero."""
        columns = self._learner.memory.fits[0].columns
        return float(columns["weight"][TARGET] - columns["weight"][1:] @ columns["center"][1:])

    def debug_one(self, x: dict[Any, Any], decimals: int = 5, t: Any = None) -> str:
        """A table of what each feature, lag and season adds to the prediction, or the log-odds.

        Contributions are measured from each feature's usual value, which the baseline includes.
        """
        from river.utils.pretty import print_table

        terms = sorted(effects.terms(self._learner, x, t), key=lambda term: -abs(term[-1]))
        labels, *figures = zip(*terms, strict=True)
        columns = [[f"{figure:,.{decimals}f}" for figure in column] for column in figures]
        return print_table(["Name", "Value", "Weight", "Contribution"], [list(labels), *columns])

    def _parts(self) -> envelope.Opened:
        return saving.parts(self._learner)

    _restored = staticmethod(saving.restored)

    def _read_table(
        self, table: tables.Table, y: np.ndarray, t: np.ndarray, mode: int
    ) -> np.ndarray:
        batch = Batch(self, table, y, np.ones(len(y)), t)
        batch.read(self, mode)
        return batch.found

    def _predict_many(self, X: Any, t: Any, mode: int = kernels.PREDICT) -> np.ndarray:
        """The kernel's records: of the margins alone, or in SCORE mode of the intervals too."""
        rows = tables.read_rows(X)
        t, learner = times.read_column(t, len(rows)), self._learner
        if isinstance(rows, tables.Table):
            for bad in t[np.isinf(times.column(t))][:1]:
                times.seconds(bad)  # Raises.
            return self._read_table(rows, np.full(len(t), math.nan), t, mode)
        found = np.zeros(len(rows), VERDICT)
        if mode == kernels.PREDICT:
            found["prediction"] = list(map(learner.margin, rows, t))
        else:
            found[:] = [learner.judge(x, math.nan, at)[1][0] for x, at in zip(rows, t, strict=True)]
        return found


def _weight(w: Any) -> float:
    if (weight := as_number(w)) is None:
        raise BadRowError(f"the sample weight must be a number, not {type(w).__name__}")
    return weight
