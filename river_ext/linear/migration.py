"""Read the linear models that version 1 stored. Nothing else knows that layout.

Weights, their covariance, the columns' statistics, the noise, the lags, the warm-up rows and a
parked model all carry over. The filter starts empty, since its sizes were in another unit, and a
run of misfits that had not yet become a level shift starts its contest afresh.
"""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from river_ext.envelope import require
from river_ext.filters.judging import LEAST_THRESHOLD, TINY, WARM_UP
from river_ext.linear.driver import Driver
from river_ext.linear.features import Key
from river_ext.linear.options import Options
from river_ext.linear.state import CURRENT, NEWTON, PARKED, TARGET, Fit


def _record(*fields: tuple[str, str]) -> np.dtype:
    return np.dtype([(name, kind) for kind, names in fields for name in names.split()], align=True)


_MODEL = _record(
    ("?", "binary"),
    ("i1", "solver"),
    ("<i8", "lags window"),
    ("<f8", "half_life"),
    ("<i8", "width rows rounds"),
    ("<f8", "noise mean_weight bias skew persistence misfits blunders age"),
    ("<i8", "streak run held buffered parked_for"),
    ("<f8", "parked_noise evidence"),
)
_COLUMN = _record(
    ("<f8", "weight earlier_weight center mean variance low high last last_far gradients"),
    ("<f8", "doubt anchor"),
    ("<i8", "anchored_at count born"),
    ("<f4", "steady slack strikes"),
    ("<i2", "offered"),
    ("?", "sparse"),
)
_LAG = _record(("<f8", "clean raw"))
_KEPT = ["weight", "center", "mean", "variance", "low", "high", "last_far", "gradients"]
_K, _WINDOW, _WARM_UP = 50, 500, 32
_ROWS_KNOWN_ON_RETURN = 100  # A parked model had no covariance, and was held as firmly as this.


class Settings(NamedTuple):
    binary: bool
    solver: str
    k: int
    window: int
    half_life: float
    lags: int
    max_categories: int


def upgrade(settings: Settings, keys: Iterable[Key], packed: bytes, warned: bool) -> Driver:
    """From the arguments in a pickle."""
    options = Options(
        settings.binary,
        {"k": settings.k, "window": settings.window or None},
        *(settings.solver, settings.half_life, settings.max_categories, settings.lags),
    )
    return from_version_1(options, keys, warned, packed)


def from_version_1(options: Options, keys: Iterable[Key], warned: bool, packed: bytes) -> Driver:
    driver, reader = Driver(options, keys, warned), _Reader(packed)
    width, model = driver.features.width, reader.take(_MODEL, 1)[0]
    rows, buffered, parked_for = (int(model[name]) for name in ("rows", "buffered", "parked_for"))
    require(
        (model["binary"], model["lags"], model["width"]) == (options.binary, options.lags, width)
        and all(0 <= count < 2**62 for count in (rows, buffered, parked_for, model["streak"]))
        and (buffered == rows if rows < _WARM_UP else buffered < _WARM_UP)
    )
    columns, parked = reader.columns(width), reader.columns(width if parked_for else 0)
    lags = reader.take(_LAG, options.lags)
    k, window = (_K, _WINDOW) if options.filter is None else options.budget
    reader.take("<f8", (k + 1) * (2 if window else 1))
    upper = np.triu_indices(width if options.solver_for(width) == NEWTON else 0)
    covariance = reader.take("<f8", len(upper[0]))
    lengths, weights = reader.take("<i8", buffered), reader.take("<f8", buffered)
    require(all(options.lags < length <= width for length in lengths))
    slots, values = reader.take("<i4", lengths.sum()), reader.take("<f8", lengths.sum())
    require(reader.position == len(packed) and ((slots >= 0) & (slots < width)).all())

    history, target = driver.memory.history, columns[TARGET]
    history["rows"], history["streak"], history["parked_for"] = rows, model["streak"], parked_for
    if rows:
        history["last"], history["repeats"] = target["last"], target["steady"]
        history["resolution"] = min(math.sqrt(abs(target["variance"])), 1.0) or 1.0
    driver.make_room(lengths.max(initial=0))
    state, fits = driver.memory.state, driver.memory.fits
    state.lags["reading"], state.lags["imputed"] = lags["raw"], lags["clean"]
    if rows < _WARM_UP:
        state.history["buffered"] = buffered
        headers, cells = state.headers[:buffered], state.cells[:buffered]
        headers["length"], headers["weight"], headers["clock"] = lengths, weights, math.nan
        in_use = np.arange(cells.shape[1]) < lengths[:, np.newaxis]
        cells["slot"][in_use], cells["value"][in_use] = slots, values
    if rows:
        born = max(rows - int(target["count"]), 0) if parked_for else 0
        _fill(driver, fits[CURRENT], columns, model, model["noise"], born)
        fits[CURRENT].covariance[upper] = fits[CURRENT].covariance.T[upper] = covariance
    if parked_for:
        _fill(driver, fits[PARKED], parked, model, model["parked_noise"], 0)
        if len(covariance):
            known = _ROWS_KNOWN_ON_RETURN * np.r_[1.0, parked["variance"][1:]]
            diagonal = np.divide(1, known, out=np.zeros(width), where=known > TINY)
            fits[PARKED].covariance[:width, :width] = np.diag(diagonal)
    return driver


def _fill(driver: Driver, fit: Fit, old: np.ndarray, model: Any, noise: float, born: int) -> None:
    columns = fit.columns[: len(old)]
    for name in (*_KEPT, "sparse"):
        columns[name] = old[name]
    columns["count"] = old["count"].clip(0, model["rows"])
    columns["named"] = np.where(old["count"] > 0, WARM_UP, 0)
    columns["recent_low"], columns["recent_high"] = old["low"], old["high"]
    summary, learned = fit.summary, max(columns["count"][TARGET], _WARM_UP)
    summary["rows"], summary["born"] = min(learned, model["rows"]), born
    summary["noise"] = 1.0 if model["binary"] else max(noise, TINY)
    summary["threshold"], summary["far_threshold"] = LEAST_THRESHOLD, 1.0
    normal = driver.memory.state.settings["normal_quantile"]
    summary["quantile"] = normal if model["rows"] >= _WARM_UP else math.inf
    summary["usual_weight"] = summary["heaviest"] = model["mean_weight"]


class _Reader:
    def __init__(self, data: bytes) -> None:
        self._data, self.position = data, 0

    def take(self, dtype: np.dtype | str, count: int) -> np.ndarray:
        part = np.frombuffer(self._data, dtype, count, self.position)
        self.position += part.nbytes
        return part

    def columns(self, count: int) -> np.ndarray:
        """They were stored with the same byte of each side by side."""
        planes = self.take("u1", count * _COLUMN.itemsize).reshape(_COLUMN.itemsize, count)
        return planes.T.copy().reshape(-1).view(_COLUMN)
