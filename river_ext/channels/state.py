"""What a detector remembers, and what its kernel works out for a row.

A change to `MACHINE` or `CHANNEL` is a new format version.
"""

import functools
from typing import Annotated

import numpy as np

from river_ext._arrays import Arrays, Layout
from river_ext._numba import LANES, opener
from river_ext.channels import tuning
from river_ext.envelope import require
from river_ext.filters.heaps import new_heaps
from river_ext.filters.judging import WINDOW, K, Record, record

VERSION = 3  # The first that had this model.
MAX_CHANNELS = 1000
INVOLVED = 3  # How many channels a verdict names.
# A row is judged with no regard to the latest ones; changes nothing; adds to the evidence; or more.
ALONE, PEEK, JUDGE, LEARN = range(4)
# What became of a cell. From `USED` on, it has a value, and from `REFUSED` on, it is at fault.
EMPTY, DEAD, NEW, USED, REFUSED, STUCK = range(6)

MACHINE = record(
    seen="i8",  # rows with a value that it was shown
    rows="i8",  # that it has learned,
    fitted="i8",  # and how many of them the precision is from
    sentinel="f8",  # the latest absurd value that a channel repeated, or 0
)
LIMITS = record(
    noise="f8",  # as in `CHANNEL`, but no less than rounding allows
    jitter="f8",
    persistence="f8",
    per_width="f8",  # the factor that gives a residual's size,
    per_jump="f8",  # and that of what the recent residuals leave unexplained
    size="f8",  # the limit of either,
    shift="f8",  # and those of the evidence
    power="f8",
)
CHANNEL = record(
    # Its values
    count="i8",  # learned
    first=("f8", (tuning.FIRST_ROWS,)),
    mean="f8",
    center="f8",  # the mean at the latest refit
    variance="f8",
    step="f8",  # its least move, or 0
    twin="i8",  # whether it copies an earlier channel
    sliver="i8",  # moves in a row that were tiny beside its spread
    # Its repeats
    last="f8",
    held="i8",  # rows in a row with that value
    longest="i8",  # such run that has ended
    repeats="f8",  # the share of learned values that repeat the last
    rests="i8",  # whether it has stayed at zero and come back
    refused="f8",  # the latest value that was
    # Its residuals
    age="i8",  # how many were learned
    noise="f8",  # their mean square,
    recent="f8",  # the mean of the latest sound ones,
    wander="f8",  # its mean square,
    carry="f8",  # its mean product with the next residual,
    jitter="f8",  # and the mean square of what it leaves unexplained
    sizes=("f8", new_heaps(K, WINDOW).shape),  # the top-k filter,
    threshold="f8",  # and its latest threshold
    limits=LIMITS,
    # The evidence against it
    shift="f8",  # the recent mean of all residuals, in widths,
    power="f8",  # and of their squares
    away="i8",  # rows since its latest sound value,
    streak="i8",  # how many of them it was refused in,
    blamed="i8",  # and most to blame
    unrest="f8",  # refusals in runs, less those forgiven
)
CELL = record(
    role="i8",
    again="i8",  # whether it repeats a value that is no reading
    residual="f8",  # from the regression on the cells in use
    share="f8",  # of its width that it would have with no cell left out
    fit="f8",  # that regression's value
    size="f8",  # in widths, for the top-k filter
    shift="f8",  # the channel's evidence with this cell
    power="f8",
    level="f8",  # the score of the residual and the evidence,
    score="f8",  # and that of a jump as well
    blame="f8",
)
VERDICT = record(
    status="i8",
    reason="i8",
    score="f8",
    slots=("i8", (INVOLVED,)),  # from the most to blame, and then -1
    actual=("f8", (INVOLVED,)),
    expected=("f8", (INVOLVED,)),
)
WORK = record(
    rate="f8",  # of forgetting
    left_out="i8",  # cells
    sound="?",  # the others agree
    with_expected="?",
    peeked="?",  # the row at hand has been judged, and has changed nothing
)
_FLOAT = np.dtype(float)


class State(Arrays):
    """A vector or a matrix's line has a place for each channel, and is padded with zeros.

    The first four are stored. Both matrices are exactly symmetric.
    """

    machine: Annotated[Record, MACHINE, 0]
    channels: Annotated[Record, CHANNEL, 1]
    covariance: Annotated[np.ndarray, _FLOAT, 2]
    precision: Annotated[np.ndarray, _FLOAT, 2]
    row: Annotated[np.ndarray, _FLOAT, 1]
    expected: Annotated[np.ndarray, _FLOAT, 1]
    cells: Annotated[Record, CELL, 1]
    verdict: Annotated[Record, VERDICT, 0]
    work: Annotated[Record, WORK, 0]
    deviations: Annotated[np.ndarray, _FLOAT, 1]  # from the centers
    gradient: Annotated[np.ndarray, _FLOAT, 1]  # the precision times those,
    diagonal: Annotated[np.ndarray, _FLOAT, 1]  # and its diagonal, less the cells that are left out
    order: Annotated[np.ndarray, np.dtype(np.int64), 1]  # those cells' slots,
    pivots: Annotated[np.ndarray, _FLOAT, 2]  # their columns of the Cholesky factor,
    moves: Annotated[np.ndarray, _FLOAT, 1]  # and what takes each to its regression


state_at = opener(State)


@functools.lru_cache(maxsize=64)
def layout(width: int) -> Layout:
    padded = width + -width % LANES
    shapes: dict[str, tuple[int, ...]] = dict.fromkeys(
        ("channels", "row", "expected", "cells"), (width,)
    )
    shapes |= dict.fromkeys(("deviations", "gradient", "diagonal", "order", "moves"), (padded,))
    shapes |= dict.fromkeys(("covariance", "precision", "pivots"), (width, padded))
    return Layout(State, **shapes)


def pack(state: State) -> bytes:
    """The records, then each matrix's upper triangle by lines, all little-endian."""
    upper = np.triu_indices(len(state.channels))
    triangles = np.array([state.covariance[upper], state.precision[upper]], "<f8")
    return state.machine.tobytes() + state.channels.tobytes() + triangles.tobytes()


def unpack(data: bytes, width: int) -> State:
    records = MACHINE.itemsize + width * CHANNEL.itemsize
    require(width <= MAX_CHANNELS and len(data) == records + 8 * width * (width + 1))
    state, upper = State(layout(width)), np.triu_indices(width)
    state.machine[:] = np.frombuffer(data, MACHINE, 1)
    state.channels[:] = np.frombuffer(data, CHANNEL, width, MACHINE.itemsize)
    triangles = np.split(np.frombuffer(data[records:], "<f8"), 2)
    for matrix, triangle in zip((state.covariance, state.precision), triangles, strict=True):
        matrix[upper] = matrix[upper[::-1]] = triangle
    for count in state.machine["seen"], state.channels["count"]:  # They are used as indexes.
        require(((count >= 0) & (count < 2**62)).all())
    return state
