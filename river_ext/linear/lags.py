"""The earlier targets. One that was refused or missing is imputed by its prediction.

`State.lags` has three lines, each with the latest target first: the present ones, those before the
latest guess, and those before the first guess since a labelled row. So a row that comes again with
its target finds the lags as they were.
"""

import math

from river_ext._numba import part
from river_ext.linear.state import State

PRESENT, BEFORE_GUESS, BEFORE_GUESSES = range(3)


@part(inline=True)
def line_at(state: State, time: float) -> int:
    """The line that applies to a row of this time. A line holds the time of the guess after it."""
    if state.lags.shape[1]:
        if time <= state.lags[BEFORE_GUESSES, 0].time:
            return BEFORE_GUESSES
        if time == state.lags[BEFORE_GUESS, 0].time:
            return BEFORE_GUESS
    return PRESENT


@part
def push(state: State, reading: float, imputed: float, error: float, trusted: bool) -> None:
    """Add the row's target, NaN if it has none. `trusted` says that it bore out the readings."""
    lags, line, guessing = state.lags, state.row.lags, math.isnan(reading)
    first_guess = line == BEFORE_GUESSES or math.isnan(lags[BEFORE_GUESSES, 0].time)
    for index in range(lags.shape[1]):
        lag = lags[PRESENT, index]
        lags[PRESENT, index] = lags[line, index]
        if trusted and not math.isnan(lag.reading):
            lag.imputed, lag.error = lag.reading, 0.0
        lag.time = state.row.time if guessing else math.nan
        lags[BEFORE_GUESS, index] = lag
        if first_guess or not guessing:
            lags[BEFORE_GUESSES, index] = lag
    for index in range(lags.shape[1] - 1, 0, -1):
        lags[PRESENT, index] = lags[PRESENT, index - 1]
    latest = lags[PRESENT, 0]
    latest.reading, latest.imputed, latest.error = reading, imputed, error
