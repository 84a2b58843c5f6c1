"""Allocate a forecaster's state, grow its rings, and turn it into bytes and back.

The bytes are the lengths of the two rings, and then the arrays in the order of `State` from
`history` on, little-endian. During the warm-up they end with the readings so far. A change to a
dtype in `state` is a new format version.
"""

import functools
import math
import struct
from statistics import NormalDist

import numpy as np

from river_ext._arrays import Layout
from river_ext._numba import LANES
from river_ext.envelope import require
from river_ext.filters.judging import WARM_UP
from river_ext.forecasting import tuning
from river_ext.forecasting.state import AFRESH, EXPERTS, HISTORY, READING, State

VERSION = 3
_PAIR = struct.Struct("<2q")
_MOST = 2**61  # Counting on from here cannot overflow.


@functools.lru_cache(maxsize=256)
def _layout(k: int, fine: int, coarse: int) -> Layout:
    """With no fine ring, it is that of the warm-up."""
    begun = {"regimes": (2,), "covariance": (LANES, LANES), "heaps": (6, k + 1)} if fine else {}
    rings = {"fine": (fine,), "marks": (fine,), "coarse": (coarse,)}
    return Layout(State, readings=(WARM_UP,), **begun, **rings)


@functools.lru_cache(maxsize=64)
def blank(budget: tuple[int, int], confidence: float, circular: float) -> State:
    """To be copied."""
    state = State(_layout(budget[0], 0, 0))
    state.settings[0] = confidence, NormalDist().inv_cdf((1 + confidence) / 2), circular, *budget
    state.history[["last", "refused", "refused_before", "time", "interval"]] = *[math.nan] * 3, 0, 1
    state.history["wandering"] = circular > 0
    return state


def grown(state: State, slot: int) -> State:
    """With room for a row at this slot, and for three times as many."""
    if slot == AFRESH:
        confidence, _, circular, *budget = state.settings.item()
        fresh = blank(tuple(budget), confidence, circular).copy()
        fresh.history["earlier"] = rows_seen(state)
        return fresh
    fine, coarse = state.calendar["rings"]["length"][0].tolist()
    slots = 4 ** math.ceil(math.log(max(slot + 2, 256), 4))
    cells = int(slots * state.history["interval"].item() / tuning.CELL) + 2
    old = (state.layout.places[name].shape[0] for name in ("fine", "coarse"))
    return state.resized(
        _layout(state.settings["k"].item(), *map(max, old, (min(slots, fine), min(cells, coarse))))
    )


@functools.lru_cache(maxsize=256)
def _spans(layout: Layout) -> list[slice]:
    return [slice(at.offset, at.offset + at.nbytes) for at in layout.places.values()][1:]


def _stored(state: State, rows: int) -> list[slice]:
    history, readings, *rest = _spans(state.layout)
    if rows < WARM_UP:
        return [history, slice(readings.start, readings.start + rows * READING.itemsize)]
    return [history, readings, *rest]


def _rows(state: State) -> tuple[int, int]:
    """`rows` and `earlier`, which numpy would take longer to read."""
    return _PAIR.unpack_from(state.block, state.layout.places["history"].offset)


def rows_seen(state: State) -> int:
    return sum(_rows(state))


def pack(state: State) -> bytes:
    lengths = (state.layout.places[name].shape[0] for name in ("fine", "coarse"))
    parts = map(state.block.__getitem__, _stored(state, _rows(state)[0]))
    return b"".join([_PAIR.pack(*lengths), *parts])


def unpack(data: bytes, empty: State) -> State:
    """The reverse of `pack`, with the settings of `empty`. Raises ValueError if it is damaged."""
    require(len(data) >= _PAIR.size + HISTORY.itemsize)
    fine, coarse, rows, earlier = struct.unpack_from("<4q", data)
    require(0 <= rows < _MOST and 0 <= earlier < _MOST and (rows >= WARM_UP) == (fine > 0))
    require(0 <= fine <= tuning.MOST_SLOTS and 0 <= coarse <= tuning.CELLS)
    state, position = (
        empty.resized(_layout(empty.settings["k"].item(), fine, coarse)),
        _PAIR.size,
    )
    state = state.copy() if state is empty else state
    for span in _stored(state, rows):
        size = span.stop - span.start
        state.block[span], position = data[position : position + size], position + size
    require(position == len(data) and 0 < state.history["interval"].item() < math.inf)
    if fine:
        _check(state, fine, coarse)
    return state


def _check(state: State, *sizes: int) -> None:
    rings = state.calendar["rings"][0].tolist()
    for (head, position, length, count), size, most in zip(
        rings, sizes, (tuning.MOST_SLOTS, tuning.CELLS), strict=True
    ):
        require(0 <= head < _MOST and 0 <= count < _MOST and 0 <= length <= most)
        require(length == 0 or (position == head % length and min(head + 1, length) <= size))
    leaders, lags = state.track["leaders"], state.calendar["lags"]
    require(rings[0][2] >= tuning.SLOTS and lags.min() >= 0)
    require(
        np.all((leaders >= 0) & (leaders < EXPERTS)) and 0 <= state.run["rounds"].item() < _MOST
    )
