"""What the robust regression and the robust classifier share."""

import abc
import math
from collections.abc import Hashable, Mapping
from typing import Any, ClassVar

import numpy as np
from river import base

from river_ext import tables
from river_ext._options import number, whole_number
from river_ext.filters import GradientQuantileFilter, TopKFilter
from river_ext.filters.heaps import NO_WINDOW
from river_ext.linear.encoding import numbers
from river_ext.linear.features import BadRowError, as_number
from river_ext.linear.learner import MAX_WIDTH, SOLVERS, Learner, Settings
from river_ext.linear.state import TARGET
from river_ext.verdict import Status, Verdict, Verdicts

DEFAULT_K, DEFAULT_WINDOW = 50, 500
MAX_LAGS = 1000

Filter = TopKFilter | GradientQuantileFilter


class RobustLinearModel(base.Estimator):
    """A linear model that predicts each row, judges it, and learns it only if it is sound."""

    _binary: ClassVar[bool]

    def __init__(
        self, filter: Filter | None, solver: str, half_life: float, max_categories: int, lags: int
    ) -> None:
        if solver not in SOLVERS:
            raise ValueError(f"solver must be one of {', '.join(SOLVERS)}, not {solver!r}")
        self.filter = filter
        self.solver = solver
        self.half_life = number("half_life", half_life, 2, math.inf)
        self.max_categories = whole_number("max_categories", max_categories, 0, MAX_WIDTH)
        budget = _budget(filter)
        self._learner = Learner(
            Settings(self._binary, solver, *budget, self.half_life, lags, self.max_categories)
        )

    @abc.abstractmethod
    def _target(self, y: Any) -> float:
        """The target as the kernels take it, NaN if it is missing. Raises BadRowError."""

    @abc.abstractmethod
    def _targets(self, y: np.ndarray) -> np.ndarray:
        """The same for a column, with infinity in place of an error."""

    def learn_one(self, x: dict[Any, Any], y: Any, w: float = 1.0) -> None:
        """Learn a row unless it is an outlier, has no target, or holds an infinite number.

        Raises:
            TypeError: A value has a type that cannot be used. The model is unchanged.
        """
        if type(y) is not float or self._binary:
            y = self._target(y)
        self._learner.learn(x, y, w if type(w) is float else _weight(w))

    def observe_one(self, x: Mapping[Any, Any], y: Any, w: float = 1.0) -> Verdict:
        """Predict, judge, then learn. A bad row raises nothing: its status is `invalid`."""
        try:
            return self._learner.observe(x, self._target(y), _weight(w))
        except BadRowError as error:
            return Verdict(math.nan, Status.INVALID, 0.0, str(error), error.feature)

    def learn_many(self, X: Any, y: Any, w: Any = None) -> None:
        """`observe_many` without the verdicts: bad rows are skipped."""
        self.observe_many(X, y, w)

    def observe_many(self, X: Any, y: Any, w: Any = None) -> Verdicts:
        """Exactly what `observe_one` would do for each row in turn, in compiled code.

        Args:
            X: A 2-D array, whose features are named 0, 1, ...; a pandas, polars or Arrow table;
                a dict of columns; or a list of rows.
            y: A target for each row.
            w: A sample weight for each row, or one for all.
        """
        table = None if tables.is_rows(X) else tables.read_table(X)
        length = len(X) if table is None else table.length
        y = tables.read_column("y", y, length)
        w = tables.read_weights(w, length)
        if table is None:
            return Verdicts._from_rows(map(self.observe_one, X, y, w))
        return self._learner.observe_table(
            table,
            self._targets(y),
            numbers(w),
            lambda index: self.observe_one(table.row(index), y[index], w[index]),
        )

    @property
    def n_seen(self) -> int:
        """How many valid, labelled rows the model was shown, filtered ones included."""
        return int(self._learner.state.model["rows"][0])

    @property
    def weights(self) -> dict[Hashable, float]:
        """Each feature's weight in the user's units. A category is `name=value`."""
        weights = self._learner.state.columns["weight"][1:].tolist()
        return dict(zip(self._names(), weights, strict=False))

    @property
    def intercept(self) -> float:
        """The prediction, or log-odds, that the weights give where every feature is zero."""
        columns = self._learner.state.columns
        return float(columns["weight"][TARGET] - columns["weight"][1:] @ columns["center"][1:])

    def debug_one(self, x: dict[Any, Any], decimals: int = 5) -> str:
        """A table of what each feature adds to the prediction, or to the log-odds.

        Contributions are measured from each feature's usual value, which the baseline includes.
        """
        from river.utils.pretty import print_table

        learner, weights = self._learner, list(self.weights.values())
        names, baseline = self._names(), learner.margin({})
        lines = [("Baseline", 1.0, baseline, baseline)]
        for name, value in x.items():
            for slot, amount in learner.features.read({name: value})[0]:
                added = learner.margin({name: value}) - baseline
                lines.append((str(names[slot - 1]), amount, weights[slot - 1], added))
        lines.sort(key=lambda line: -abs(line[-1]))
        labels, *figures = zip(*lines, strict=True)
        columns = [[f"{figure:,.{decimals}f}" for figure in column] for column in figures]
        return print_table(["Name", "Value", "Weight", "Contribution"], [list(labels), *columns])

    def to_dict(self) -> dict[str, Any]:
        """A versioned snapshot in plain JSON types, for `river_ext.from_dict`."""
        from river_ext import snapshots

        return snapshots.to_dict(self)

    def _names(self) -> list[Hashable]:
        lags = [f"y[t-{lag}]" for lag in range(1, self._learner.features.first_slot)]
        keys = self._learner.features.keys
        return [*lags, *(name if text is None else f"{name}={text}" for name, text in keys)]

    def _margins(self, X: Any) -> np.ndarray:
        if tables.is_rows(X):
            return np.array([self._learner.margin(x) for x in X], float)
        return self._learner.margins(tables.read_table(X))


def _budget(filter: Filter | None) -> tuple[int, int]:
    """How many outliers to allow for, and in how many rows."""
    if filter is None:
        return DEFAULT_K, DEFAULT_WINDOW
    if isinstance(filter, TopKFilter):
        return filter.k, filter.window or NO_WINDOW
    if isinstance(filter, GradientQuantileFilter):
        return round((1 - filter.p) * DEFAULT_WINDOW), DEFAULT_WINDOW
    raise TypeError(f"filter must be a TopKFilter or a GradientQuantileFilter, not {filter!r}")


def _weight(w: Any) -> float:
    if (weight := as_number(w)) is None:
        raise BadRowError(f"the sample weight must be a number, not {type(w).__name__}")
    return weight
