"""Everything that a linear model remembers, as the named arrays that its kernels work on."""

from typing import Annotated

import numpy as np

from river_ext._arrays import Arrays
from river_ext._numba import opener
from river_ext.filters.judging import REPEATS, VERDICT, Record, record

NEWTON, ADAGRAD, GRADIENT_DESCENT = range(3)
CURRENT, PARKED, CHALLENGER = range(3)  # The places in `State.fits`.
USED, FIRST_MOVE, MISSING, SUSPECT = range(4)  # What became of an entry.

TARGET = 0  # The slot of the target. Its lags come next, and then the features.
UNKNOWN, IGNORED = -1, -2  # In place of a slot: a value that has none yet, and one past a cap.
NOISE = 0  # The place of the noise among the profiles. Seasons come next, and then curves.

SETTINGS = record(
    half_life="f8",
    confidence="f8",
    normal_quantile="f8",  # of the confidence: the interval for Gaussian noise, in widths
    window="i8",
    width="i8",  # slots in use
    solver="i1",
    binary="?",
)
HISTORY = record(
    rows="i8",  # labelled rows seen
    buffered="i8",  # rows that wait for a new fit
    streak="i8",  # rows refused in a row
    held="i8",  # rows in a row whose target was the same
    trial="i8",  # rows shown to the challenger; 0 if there is none
    parked_for="i8",  # rows until the parked fit is dropped; 0 if there is none
    excess="f8",  # the share of misfits among the latest rows, less their usual share
    **REPEATS,
    returned="?",  # the latest change brought a parked fit back
    resolution="f8",  # the least move of the target of late: its rounding
)
SUMMARY = record(
    rows="i8",  # learned
    born="i8",  # `History.rows` when it began
    rounds="i8",  # of its filters
    shrunk_for="i8",  # rows over which some column has moved only within a sliver
    run="i8",  # misfits in a row
    noise="f8",  # the residuals' standard deviation, if they were Gaussian
    threshold="f8",  # on a row's size, in widths
    far_threshold="f8",  # on a feature's remoteness
    quantile="f8",  # of the sizes, at the confidence level
    misfits="f8",  # the share of rows that begin a run of them
    bias="f8",  # the mean of the latest residuals' signs
    age="f8",  # rows since the solver last forgot
    usual_weight="f8",
    heaviest="f8",  # of the sample weights, as they were counted
    mature="?",  # each column of the latest row has had MEMORY values
    evidence="f8",  # for a fit that is not in charge: its log-likelihood ratio over that one
)
COLUMN = record(
    weight="f8",  # in the user's units; the target's is the intercept
    center="f8",  # the value that contributes nothing
    low="f8",
    high="f8",
    inflation="f8",  # variance that refused rows have added to the weight's
    mean="f8",
    variance="f8",
    recent_low="f8",
    recent_high="f8",
    count="i8",  # values learned
    last_far="f8",  # the latest suspect value
    far_evidence="f8",  # that far values go with one label; for the target, see `noise`
    gradients="f8",  # their sum of squares, for the first-order solvers
    born="i8",  # the fit's row count when it was first named
    named="i2",  # rows that named it, counted while it is young
    sparse="?",  # absent means zero, not unknown
)
SHAPE = record(
    count="i8",  # knots in use
    skill="f8",  # the log-likelihood gained over no profile
    # Version 2 has `visited` and `ahead` in four bytes, so the field after each reads as 0.
    visited="u2",  # the knot nearest to the latest row
    owed="u2",  # the sound rows that this visit of a season's knot is short of a whole one
    ahead="u2",  # a season's knot after the latest row
    swept="u2",  # the knots that the present run of misfits has passed
    was_left="f8",  # the values on either side as the period before left them
    was_right="f8",
)
KNOT = record(at="f8", value="f8", mass="f4", visits="f4", odds="f4")  # visits: up to the next
LAG = record(reading="f8", imputed="f8", error="f8", time="f8")  # error: the imputed one's
HEADER = record(length="i8", weight="f8", clock="f8", dropped="i8", cursor="i8")
CELL = record(slot="u4", value="f8")

# The rest is scratch, written afresh for each row.
ROW = record(
    length="i8",
    weight="f8",
    time="f8",  # Unix seconds, or NaN
    clock="f8",  # the same on the local clock
    lags="i8",  # the line of `State.lags` that applies
    novel="?",  # it has a feature with no slot yet
    repeated="?",  # its target is a repeat
)
ENTRY = record(slot="u4", use="i1", value="f8", deviation="f8")
PROFILE = record(
    start="i8",  # of its knots
    capacity="i8",
    slot="i8",  # a curve's feature
    period="f8",  # a season's
    at="f8",  # the row's place on it, or NaN
    left="i8",  # the knots on either side; -1 if it has none yet
    right="i8",
    share="f8",  # of the right one
    value="f8",
)
SCORE = record(
    prediction="f8",  # a number, or log-odds; made with no look at the target
    extrapolated="f8",  # its part from far values
    margin="f8",  # the same, from the values that were used
    residual="f8",  # for a label, from its probability
    noise="f8",  # at this prediction
    leverage="f8",  # xᵀPx: the variance of the line here, over the noise's
    inflation="f8",  # the same for first moves, and for weights whose rows were refused
    knot_inflation="f8",  # the same for places on a profile where misfits gather
    hidden="f8",  # the variance of the features that were left out
    width="f8",
    size="f8",  # the residual over the width
    half_width="f8",  # half the interval's width
    limit="f8",  # the size that is refused
    remoteness="f8",  # of the furthest feature; 0 if the target bore it out
    furthest="i8",  # its place in the row
    trusting="?",  # the target bore out the suspect values
    usual="?",  # each slot had a value within its range
    valid="?",
)
_FLOAT, _ADDRESS = np.dtype("<f8"), np.dtype(np.intp)


class Fit(Arrays):
    """One regime: a line, profiles, a noise width, and the filters that guard them."""

    summary: Annotated[Record, SUMMARY, 0]
    columns: Annotated[np.ndarray, COLUMN, 1]  # one for each slot
    covariance: Annotated[np.ndarray, _FLOAT, 2]  # of the weights, over the noise's; Newton only
    shapes: Annotated[np.ndarray, SHAPE, 1]  # one for each profile
    knots: Annotated[np.ndarray, KNOT, 1]
    sizes: Annotated[np.ndarray, _FLOAT, 2]  # the heaps of a top-k filter
    distances: Annotated[np.ndarray, _FLOAT, 2]  # and of another, for the features' remoteness


class State(Arrays):
    """One stream: its fits, its past, and the row at hand."""

    settings: Annotated[Record, SETTINGS, 0]
    history: Annotated[Record, HISTORY, 0]
    fits: Annotated[np.ndarray, _ADDRESS, 1]  # of the fit in charge, then of its rivals if needed
    lags: Annotated[np.ndarray, LAG, 2]  # see `lags`
    headers: Annotated[np.ndarray, HEADER, 1]  # the buffered rows,
    cells: Annotated[np.ndarray, CELL, 2]  # and their values in order of slot
    row: Annotated[Record, ROW, 0]
    entries: Annotated[np.ndarray, ENTRY, 1]  # its values, in order of slot
    profiles: Annotated[np.ndarray, PROFILE, 1]
    score: Annotated[Record, SCORE, 0]
    gain: Annotated[np.ndarray, _FLOAT, 1]  # covariance @ deviations
    sample: Annotated[np.ndarray, _FLOAT, 1]  # one number for each buffered row
    verdict: Annotated[Record, VERDICT, 0]


fit_at, state_at = opener(Fit), opener(State)
