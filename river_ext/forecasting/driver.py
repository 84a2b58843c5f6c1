"""Feed rows to the kernel, and keep each forecaster's state large enough for them."""

import math
import reprlib
import threading
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from river_ext.filters.judging import INVALID, LARGEST
from river_ext.forecasting import kernels, memory
from river_ext.forecasting.state import VERDICT, State
from river_ext.linear import times
from river_ext.linear.encoding import numbers
from river_ext.linear.features import BadRowError, as_number, out_of_range
from river_ext.verdict import Verdicts


class Series(Protocol):
    _state: State

    @property
    def timezone(self) -> str: ...


class _OneRow(threading.local):
    """The kernel's arguments, which would take longer to make than a row to learn."""

    def __init__(self) -> None:
        self.addresses, self.stops = np.ones((2, 1), int)
        self.y, self.time, self.clock = np.empty((3, 1))
        self.found = np.zeros(1, VERDICT)


_ONE_ROW = _OneRow()


def observe_one(model: Series, y: Any, t: Any, learn: bool) -> np.ndarray:
    """The kernel's record, until this thread's next row overwrites it. Raises BadRowError."""
    if (value := y if type(y) is float else as_number(y)) is None:
        raise BadRowError(problem(y, t))
    row, time, zone = _ONE_ROW, math.nan if t is None else times.seconds(t), model.timezone
    row.addresses[0], row.y[0], row.time[0] = model._state.address, value, time
    row.clock[0] = time if zone == "UTC" or t is None else times.on_clock(time, zone)
    _run([model], row.addresses, row.stops, row.y, row.time, row.clock, row.found, learn)
    return row.found


def last_baseline() -> float:
    """Of this thread's latest `observe_one`."""
    return _ONE_ROW.found["baseline"].item()


def observe_many(
    models: Sequence[Series], stops: Sequence[int], y: np.ndarray, t: np.ndarray, learn: bool
) -> tuple[Verdicts, np.ndarray]:
    """Show each model the next rows, up to its stop. Also returns the kernel's records."""
    time, zones = times.column(t), {model.timezone for model in models}
    clock = times.on_clocks(time, zones.pop())
    if zones:  # Restored models keep their own.
        runs = zip(models, [0, *stops], stops, strict=False)
        clock = np.concatenate([times.on_clocks(time[i:j], each.timezone) for each, i, j in runs])
    addresses, found = np.array([each._state.address for each in models]), np.zeros(len(y), VERDICT)
    _run(models, addresses, np.array(stops), numbers(y), time, clock, found, learn)
    verdicts = Verdicts.of(found, wandering=found["wandering"], baseline=found["baseline"])
    for index in np.flatnonzero(found["status"] == INVALID).tolist():
        verdicts.reason[index] = problem(y[index], t[index])
    return verdicts, found


def _run(models: Sequence[Series], addresses: np.ndarray, *rows: Any) -> None:
    """One kernel call serves all the models, but for each time that one must grow."""
    kernel: Any = kernels.observe_rows
    run, start, slot = kernel(addresses, *rows, 0, 0)
    while run < len(models):
        model = models[run]
        model._state = memory.grown(model._state, slot)
        addresses[run] = model._state.address
        run, start, slot = kernel(addresses, *rows, run, start)


def problem(y: Any, t: Any) -> str:
    """Why a row is invalid."""
    if (value := as_number(y)) is None:
        return f"the target must be a number, not {reprlib.repr(y)}"
    if abs(value) > LARGEST:
        return out_of_range("the target", value)
    return times.problem_with(t)
