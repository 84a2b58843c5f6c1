"""Everything that a linear model remembers, as the named arrays that its kernels work on."""

import functools
from typing import Any, NamedTuple

import numpy as np

from river_ext._jit import kernel

# No kernel here allocates, so they all skip reference counting.
outer = functools.partial(kernel, _nrt=False, no_cfunc_wrapper=True)

Record = Any  # One element of a structured array, whose fields a kernel reads as attributes.

NEWTON, ADAGRAD, GRADIENT_DESCENT = range(3)
WARMING, LEARNED, FILTERED, UNLABELLED, INVALID = range(5)
NO_REASON, SPIKE, STUCK_VALUE, BURST, LEVEL_SHIFT, RECOVERED = range(6)

TARGET = 0  # The slot of the target. Its lags come next, and then the features.
WARM_UP_ROWS = 32
LARGEST = 1e100  # Squares and products of values up to this stay finite.

MODEL = np.dtype(
    [
        ("binary", "?"),
        ("solver", "i1"),
        ("lags", "<i8"),
        ("window", "<i8"),
        ("half_life", "<f8"),
        ("width", "<i8"),  # slots in use
        ("rows", "<i8"),  # labelled rows seen
        ("rounds", "<i8"),  # sizes shown to the filter
        ("noise", "<f8"),  # a robust standard deviation of the residuals
        ("mean_weight", "<f8"),  # of the labelled rows; only ratios to it count
        ("bias", "<f8"),  # the mean of the latest residuals' signs
        ("skew", "<f8"),  # how far the residuals' mean pull lies from their mean sign
        ("persistence", "<f8"),  # steps that went the way the weights were going, less the others
        ("misfits", "<f8"),  # their share of the latest rows outside long runs
        ("blunders", "<f8"),  # evidence that the weights are nonsense
        ("age", "<f8"),  # rows learned since the solver last forgot
        ("streak", "<i8"),  # misfits in a row
        ("run", "<i8"),  # misfits, less the rows that fitted between them
        ("held", "<i8"),  # stuck rows since the last learned one
        ("buffered", "<i8"),  # rows that wait in `State.entries` for a fit
        ("parked_for", "<i8"),  # rows until the parked model is dropped; 0 if there is none
        ("parked_noise", "<f8"),
        ("evidence", "<f8"),  # log-likelihood ratio for the parked model
    ],
    align=True,
)

COLUMN = np.dtype(
    [
        ("weight", "<f8"),  # in the user's units; the target's is the intercept
        ("earlier_weight", "<f8"),  # trails the weight, to show where it is heading
        ("center", "<f8"),  # the value that contributes nothing
        ("mean", "<f8"),
        ("variance", "<f8"),
        ("low", "<f8"),
        ("high", "<f8"),
        ("last", "<f8"),  # the latest value learned
        ("last_far", "<f8"),  # the latest value refused
        ("gradients", "<f8"),  # their sum of squares, for the first-order solvers
        ("doubt", "<f8"),  # what the rows behind `strikes` agree on
        ("anchor", "<f8"),  # the latest value that moved by more than a sliver of the range
        ("anchored_at", "<i8"),  # the count when it came
        ("count", "<i8"),  # values learned
        ("born", "<i8"),  # the row since which it could have been present
        ("steady", "<f4"),  # the share of values that repeat the one before
        ("slack", "<f4"),  # how much further than usual a value may lie
        ("strikes", "<f4"),  # evidence that refused rows were right
        ("offered", "<i2"),  # rows that named it, counted while it is young
        ("sparse", "?"),  # absent means zero, not unknown
    ],
    align=True,
)

ENTRY = np.dtype(
    [("slot", "<i4"), ("far", "?"), ("value", "<f8"), ("deviation", "<f8")], align=True
)
ROW = np.dtype([("length", "<i8"), ("weight", "<f8"), ("trust", "<f8"), ("cursor", "<i8")])
LAG = np.dtype([("clean", "<f8"), ("raw", "<f8")])
VERDICT = np.dtype(
    [("prediction", "<f8"), ("score", "<f8"), ("slot", "<i4"), ("status", "i1"), ("reason", "i1")],
    align=True,
)


class State(NamedTuple):
    model: np.ndarray  # one MODEL
    columns: np.ndarray  # a COLUMN for each slot
    parked: np.ndarray  # the columns of the model that a level shift replaced
    lags: np.ndarray  # a LAG for each earlier target, the latest first
    covariance: np.ndarray  # of the weights, over the noise's variance; Newton only
    heaps: np.ndarray  # the top-k filter
    rows: np.ndarray  # a ROW for each buffered row, and for the one at hand
    entries: np.ndarray  # for each of those, an ENTRY for each value, in order of slot
    gain: np.ndarray  # scratch: covariance @ deviations
    sample: np.ndarray  # scratch: one number for each buffered row
    verdict: np.ndarray  # scratch: one VERDICT, on the latest single row


_FLOAT = np.dtype(float)
ARRAYS = {  # The dtype and the number of axes of each.
    "model": (MODEL, 1),
    "columns": (COLUMN, 1),
    "parked": (COLUMN, 1),
    "lags": (LAG, 1),
    "covariance": (_FLOAT, 2),
    "heaps": (_FLOAT, 2),
    "rows": (ROW, 1),
    "entries": (ENTRY, 2),
    "gain": (_FLOAT, 1),
    "sample": (_FLOAT, 1),
    "verdict": (VERDICT, 1),
}


def widened(array: np.ndarray, *shape: int) -> np.ndarray:
    """A copy with zeros added at the end of each axis."""
    wider = np.zeros(shape, array.dtype)
    wider[tuple(map(slice, array.shape))] = array
    return wider
