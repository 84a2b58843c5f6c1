"""A model's state as bytes: only what the next row could depend on.

The arrays follow each other with no padding between them, little-endian. A change to this layout or
to a dtype in `state` is a new format version, with a migration in `river_ext.snapshots`.
"""

import functools

import numpy as np

from river_ext.linear import layout
from river_ext.linear.regimes import SHIFT_ROWS
from river_ext.linear.state import (
    COLUMN,
    GRADIENT_DESCENT,
    LAG,
    MODEL,
    NEWTON,
    TARGET,
    WARM_UP_ROWS,
    State,
)


def pack(state: State) -> bytes:
    model = state.model[0]
    width, buffered = model["width"], model["buffered"]
    rows = state.rows[:buffered]
    entries = state.entries[:buffered][_in_use(state, rows["length"])]
    parts = (
        state.model,
        _by_byte(state.columns[:width]),
        _by_byte(state.parked[: width if model["parked_for"] else 0]),
        state.lags,
        state.heaps,
        state.covariance[_triangle(width if model["solver"] == NEWTON else 0)],
        rows["length"],
        rows["weight"],
        entries["slot"],
        entries["value"],
    )
    return b"".join(part.tobytes() for part in parts)


def unpack(data: bytes, expected: np.ndarray, k: int) -> State:
    """Read what `pack` wrote for a model with the options and width in `expected`.

    The kernels do not check their indexes, so every number that is used as one is checked here.
    """
    position = 0

    def take(dtype: np.dtype | str, count: int) -> np.ndarray:
        nonlocal position
        part = np.frombuffer(data, dtype, count, position)
        position += part.nbytes
        return part

    def take_columns(into: np.ndarray, count: int) -> None:
        by_byte = take("u1", count * COLUMN.itemsize).reshape(COLUMN.itemsize, count)
        _bytes_of(into[:count])[:] = by_byte.T

    header = take("u1", MODEL.itemsize).copy().view(MODEL)
    model = dict(zip(MODEL.names or (), header.item(), strict=True))
    width, buffered = model["width"], model["buffered"]
    fixed = ("binary", "lags", "window", "half_life", "width", "solver")
    warming = model["rows"] < WARM_UP_ROWS
    _require(
        all(model[name] == expected[name][0] for name in fixed)
        and NEWTON <= model["solver"] <= GRADIENT_DESCENT
        and min(model["rows"], model["rounds"], buffered) >= 0
        and (buffered == model["rows"] if warming else buffered < SHIFT_ROWS)
    )
    state = layout.allocate(header, k, 1 + model["lags"])
    take_columns(state.columns, width)
    take_columns(state.parked, width if model["parked_for"] else 0)
    state.lags[:] = take(LAG, model["lags"])
    state.heaps[:] = take("<f8", state.heaps.size).reshape(state.heaps.shape)
    upper = _triangle(width if model["solver"] == NEWTON else 0)
    state.covariance[upper] = state.covariance.T[upper] = take("<f8", len(upper[0]))
    if buffered:
        lengths = state.rows["length"][:buffered] = take("<i8", buffered)
        state.rows["weight"][:buffered] = take("<f8", buffered)
        _require(lengths.min() > model["lags"] and lengths.max() <= width)
        state = layout.with_room(state, lengths.max())
        entries, in_use = state.entries[:buffered], _in_use(state, lengths)
        slots = entries["slot"][in_use] = take("<i4", lengths.sum())
        entries["value"][in_use] = take("<f8", lengths.sum())
        _require(
            slots.min() >= 0 and slots.max() < width and (entries["slot"][:, 0] == TARGET).all()
        )
    _require(position == len(data))
    return state


def _require(sound: bool | np.bool_) -> None:
    if not sound:
        raise ValueError("its state does not match its options and features")


def _in_use(state: State, lengths: np.ndarray) -> np.ndarray:
    return np.arange(state.entries.shape[1]) < lengths[:, np.newaxis]


def _bytes_of(columns: np.ndarray) -> np.ndarray:
    return columns.view("u1").reshape(len(columns), COLUMN.itemsize)


def _by_byte(columns: np.ndarray) -> np.ndarray:
    """The same byte of every column side by side, which compresses better."""
    return _bytes_of(columns).T


@functools.lru_cache(maxsize=16)
def _triangle(width: int) -> tuple[np.ndarray, ...]:
    return np.triu_indices(width)
