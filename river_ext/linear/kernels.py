"""The kernels that Python calls, for a dict or for a table."""

import functools
import gc
import math
from typing import Any

import numpy as np
from numba import typeof, types

from river_ext._jit import kernel
from river_ext._numba import integer_at, number_at, part
from river_ext.filters.judging import INVALID, LARGEST
from river_ext.linear import lags, scoring
from river_ext.linear.observe import needs_room, observe
from river_ext.linear.state import CURRENT, TARGET, UNKNOWN, State, fit_at, state_at

PREDICT, SCORE, LEARN, JUDGE = range(4)  # The last two leave odd rows of a table to Python.
NOVEL = 4  # Added to the mode if a row has more than the named values.


@part(inline=True)
def _read_dict(state: State, slots: bytes, names: tuple, x: dict) -> bool:
    """Put the named values into the entries, unless one is absent or no number."""
    first = 1 + state.lags.shape[1]
    state.row.length = first + len(slots) // 8
    for index in range(len(slots) // 8):
        entry = state.entries[first + index]
        readable, entry.value = number_at(x, names, index)
        if not readable:
            return False
        entry.slot = integer_at(slots, index)
    return True


@part(inline=True)
def _predict(state: State) -> float:
    state.row.lags = lags.line_at(state, state.row.time)
    scoring.predict(state, fit_at(state.fits[CURRENT]), scoring.IMPUTED, False)
    return state.score.prediction


@kernel(allocates=False, nogil=False)
def predict_row(
    address: int, slots: bytes, names: tuple, x: dict, time: float, clock: float
) -> float:
    """The prediction or log-odds, or NaN if the dict cannot be read."""
    state = state_at(address)
    state.row.time, state.row.clock = time, clock
    return _predict(state) if _read_dict(state, slots, names, x) else math.nan


@kernel(allocates=False, nogil=False)
def observe_row(
    address: int,
    slots: bytes,
    names: tuple,
    x: dict,
    time: float,
    clock: float,
    y: float,
    w: float,
    mode: int,
) -> bool:
    """Observe into `state.verdict`, unless the dict cannot be read or the state needs room."""
    state, learn = state_at(address), mode % NOVEL == LEARN
    if (learn and needs_room(state)) or not _read_dict(state, slots, names, x):
        return False
    row, state.entries[TARGET].value = state.row, y
    row.time, row.clock, row.weight, row.novel = time, clock, w, mode >= NOVEL
    observe(state, learn, state.verdict)
    return True


@functools.cache
def entry_point(row_kernel: Any) -> Any:
    """`predict_row` or `observe_row` as compiled, with no choice of a signature at each call."""
    row = (types.intp, typeof(b""), types.Object(tuple), types.Object(dict), *[types.float64] * 2)
    label = (types.float64, types.float64, types.intp) if row_kernel is observe_row else ()
    collecting = gc.isenabled()
    gc.disable()  # Searching the compiler's objects for garbage would add a second.
    try:
        return row_kernel.compile(row + label)
    finally:
        if collecting:
            gc.enable()


@part
def _sort(entries: np.ndarray) -> None:
    for placed in range(1, len(entries)):
        slot, value, index = entries[placed].slot, entries[placed].value, placed
        while index > 0 and entries[index - 1].slot > slot:
            entries[index] = entries[index - 1]
            index -= 1
        entries[index].slot, entries[index].value = slot, value


@kernel(allocates=False)
def observe_table(
    addresses: np.ndarray,
    stops: np.ndarray,
    slots: np.ndarray,
    cells: tuple[np.ndarray, np.ndarray, np.ndarray],
    labels: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    verdicts: np.ndarray,
    start: int,
    mode: int,
) -> int:
    """Show each model its rows, from `start` on. Returns the first that needs Python, or the end.

    A model has an address, which is zero if it needs Python, a stop and a line of `slots`. `cells`
    has the values, their codes, and the columns nearly in order of slot. `labels` has the y, w,
    time and clock, and one time may stand for all.
    """
    (values, codes, order), exact = cells, mode >= LEARN
    for run in range(len(addresses)):
        if addresses[run] == 0:
            return start
        state, places = state_at(addresses[run]), slots[run]
        row, entries, first = state.row, state.entries, 1 + state.lags.shape[1]
        for index in range(start, stops[run]):
            line, coded = values[index], codes[min(index, len(codes) - 1)]
            length, highest, in_order = first, -1, True
            row.novel, row.weight = False, labels[1][index]
            for column in order:
                slot = places[coded[column]]
                if slot < 0:
                    row.novel |= slot == UNKNOWN and not math.isnan(line[column])
                    row.weight = math.nan if abs(line[column]) > LARGEST else row.weight
                    continue
                entry = entries[np.uintp(length)]
                entry.slot, entry.value = slot, line[column]
                length, highest, in_order = length + 1, slot, in_order & (slot > highest)
            if not in_order:
                _sort(entries[first:length])
            if (exact and row.novel) or (mode == LEARN and needs_room(state)):
                return index
            row.length, entries[TARGET].value = length, labels[0][index]
            when = min(index, len(labels[2]) - 1)
            row.time, row.clock = labels[2][when], labels[3][when]
            if mode == PREDICT:
                verdicts[index].prediction = _predict(state)
            else:
                observe(state, mode == LEARN, verdicts[index])
                if exact and verdicts[index].status == INVALID:
                    return index
        start = stops[run]
    return start
