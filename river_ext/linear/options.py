"""A linear model's options, checked once and kept as plain data."""

import math
from collections.abc import Callable, Hashable, Iterable, Mapping
from datetime import timedelta
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from river_ext._options import number, whole_number
from river_ext.filters import GradientQuantileFilter, TopKFilter
from river_ext.filters.heaps import NO_WINDOW
from river_ext.filters.judging import WINDOW, K
from river_ext.linear import times
from river_ext.linear.features import MAX_CURVES, MAX_WIDTH
from river_ext.linear.state import ADAGRAD, GRADIENT_DESCENT, NEWTON

Filter = TopKFilter | GradientQuantileFilter
Curves = str | Iterable[Hashable] | None
Seasons = str | Iterable[float | timedelta] | None

SOLVERS = {
    "auto": NEWTON,
    "newton": NEWTON,
    "adagrad": ADAGRAD,
    "gradient_descent": GRADIENT_DESCENT,
}
AUTO_NEWTON_WIDTH = 256
MAX_LAGS, MAX_SEASONS = 1000, 16


class Options(NamedTuple):
    binary: bool
    filter: Any  # its constructor's arguments, or None
    solver: str
    half_life: float
    max_categories: int
    lags: int = 0
    curves: Any = None  # or "auto", or a tuple that is not empty, which river could not clone
    seasons: Any = None  # likewise
    timezone: Any = "UTC"
    confidence_level: float = 0.95

    @property
    def periods(self) -> tuple[float, ...]:
        return (times.DAY, times.WEEK) if self.seasons == "auto" else self.seasons or ()

    @property
    def budget(self) -> tuple[int, int]:
        return budget_of(self.filter)

    def solver_for(self, width: int) -> int:
        too_wide = self.solver == "auto" and width > AUTO_NEWTON_WIDTH
        return ADAGRAD if too_wide else SOLVERS[self.solver]


def checked(given: Options) -> Options:
    """From the constructor's arguments as they came. An error names the option."""
    if given.solver not in SOLVERS:
        raise ValueError(f"solver must be one of {', '.join(SOLVERS)}, not {given.solver!r}")
    return given._replace(
        filter=checked_filter(given.filter),
        half_life=number("half_life", given.half_life, 2, math.inf),
        max_categories=whole_number("max_categories", given.max_categories, 0, MAX_WIDTH),
        lags=whole_number("lags", given.lags, 0, MAX_LAGS),
        curves=_listed("curves", given.curves, "feature names", MAX_CURVES, lambda name: name),
        seasons=_listed("seasons", given.seasons, "periods", MAX_SEASONS, _period),
        timezone=times.zone_name(given.timezone),
        confidence_level=number("confidence_level", given.confidence_level, 0.01, 0.9999),
    )


def checked_filter(filter: Any) -> dict[str, Any] | None:
    """Its constructor's arguments."""
    if not isinstance(filter, Filter | None):
        raise TypeError(f"filter must be a TopKFilter or a GradientQuantileFilter, not {filter!r}")
    return None if filter is None else filter._get_params()


def budget_of(arguments: Mapping[str, Any] | None) -> tuple[int, int]:
    """How many outliers such a filter allows for, and in how many rounds."""
    if arguments is None:
        return K, WINDOW
    if "p" in arguments:
        return round((1 - arguments["p"]) * WINDOW), WINDOW
    return arguments["k"], arguments["window"] or NO_WINDOW


def filter_from(arguments: Mapping[str, Any] | None) -> Filter | None:
    if arguments is None:
        return None
    return (GradientQuantileFilter if "p" in arguments else TopKFilter)(**arguments)


def _listed(option: str, given: Any, what: str, most: int, read: Callable[[Any], Any]) -> Any:
    if given is None or (isinstance(given, str) and given == "auto"):
        return given
    listed = isinstance(given, Iterable) and not isinstance(given, str | bytes | Mapping)
    items = tuple(given) if listed else ()
    if not listed or not all(isinstance(item, Hashable) for item in items):
        raise ValueError(f'{option} must be "auto" or a list of {what}, not {given!r}')
    if len(items) > most:
        raise ValueError(f"{option} must list at most {most} {what}, not {len(items)}")
    return tuple(dict.fromkeys(map(read, items))) or None


def _period(period: Any) -> float:
    if isinstance(period, np.timedelta64):  # It would pass for a number, in its own unit.
        period = period.astype("timedelta64[us]").item()
    seconds: Any = period.total_seconds() if isinstance(period, timedelta) else period
    if type(seconds) is bool or not (isinstance(seconds, Real) and 1e-3 <= float(seconds) <= 1e10):
        problem = "seasons must be periods from 1 ms to 300 years, in seconds or as timedeltas"
        raise ValueError(f"{problem}, not {period!r}")
    return float(seconds)
