"""Allocate and grow a model's state."""

import numpy as np

from river_ext.filters.heaps import new_heaps
from river_ext.linear.matrix import padded
from river_ext.linear.state import (
    COLUMN,
    ENTRY,
    LAG,
    NEWTON,
    ROW,
    VERDICT,
    WARM_UP_ROWS,
    State,
    widened,
)


def allocate(model: np.ndarray, k: int, row_length: int) -> State:
    """Empty arrays for this one-element MODEL array."""
    width, lags = int(model["width"][0]), int(model["lags"][0])
    side = _side(model)
    return State(
        model=model,
        columns=np.zeros(width + 1, COLUMN),  # The spare one is for swaps.
        parked=np.zeros(width + 1, COLUMN),
        lags=np.full(2 * lags, np.nan).view(LAG),
        covariance=np.zeros((side, side)),
        heaps=new_heaps(k, int(model["window"][0])),
        rows=np.zeros(WARM_UP_ROWS, ROW),
        entries=np.zeros((WARM_UP_ROWS, row_length), ENTRY),
        gain=np.zeros(max(side, width)),
        sample=np.zeros(WARM_UP_ROWS),
        verdict=np.zeros(1, VERDICT),
    )


def with_room(state: State, row_length: int) -> State:
    """The state with arrays that suit its model's width and solver, and rows this long."""
    width, side = int(state.model["width"][0]), _side(state.model)
    if width >= len(state.columns):
        # Doubling keeps the cost of a new feature constant.
        state = state._replace(
            columns=widened(state.columns, 2 * width), parked=widened(state.parked, 2 * width)
        )
    if side != len(state.covariance):
        state = state._replace(covariance=widened(state.covariance[:side, :side], side, side))
    if max(side, width) > len(state.gain):
        state = state._replace(gain=np.zeros(side or 2 * width))
    if row_length > state.entries.shape[1]:
        state = state._replace(entries=widened(state.entries, WARM_UP_ROWS, row_length))
    return state


def _side(model: np.ndarray) -> int:
    return padded(int(model["width"][0])) if model["solver"][0] == NEWTON else 0
