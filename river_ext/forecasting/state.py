"""Everything that a forecaster remembers, and the scratch for one row."""

from typing import Annotated

import numpy as np

from river_ext._arrays import Arrays
from river_ext._numba import LANES, opener
from river_ext.filters import judging
from river_ext.filters.judging import REPEATS, WARM_UP, Record, record
from river_ext.forecasting import tuning

# The first season is none: a plain level.
LEVEL, DAY, WEEK, CYCLE, MONTH, SEASONS = range(6)
# The experts on the next row. Each season but the first adds two: its step, and its value.
LAST, MOMENTUM, DRIFTING, REGRESSION, SMOOTH = range(5)
SEASONAL = SMOOTH + len(tuning.SMOOTHING)
EXPERTS = SEASONAL + 2 * (SEASONS - 1)
EMPTY, SOUND, REFUSED = range(3)  # What a slot holds.
CURRENT, PARKED = range(2)
STEPS, EXCURSIONS, JUMPS = range(3)  # The top-k filters.
HOURS = 24
AFRESH = -1  # In place of a slot to make room for: the model is to begin again.

# With the baseline, if it is that which the row is far from, and otherwise NaN.
VERDICT = record(
    **{name: judging.VERDICT[name] for name in judging.VERDICT.names or ()}, baseline="f8"
)
SETTINGS = record(confidence="f8", normal_quantile="f8", circular="f8", k="i8", window="i8")
HISTORY = record(
    rows="i8",  # labelled rows seen
    earlier="i8",  # and those from before it began afresh
    streak="i8",  # rows refused in a row
    held="i8",  # rows in a row whose target was the same
    **REPEATS,
    resolution="f8",  # the least move of the target of late
    time="f8",  # of the latest row, in Unix seconds; rows with no time are one interval apart
    clock="f8",  # the same on the local clock
    interval="f8",  # the usual gap between rows
    dated="?",  # a row has had a time
    stale="?",  # it is to begin afresh
    wandering="?",  # the series has no usual level
)
RING = record(
    head="i8",  # the latest slot
    position="i8",  # of that in the arrays
    length="i8",  # that the arrays grow to
    count="i8",  # rows in the latest slot
)
CALENDAR = record(
    origin="f8",  # the clock at slot 0
    day="i8",  # for which the months' lags are right
    lags=("i4", (SEASONS, tuning.CYCLES)),  # in slots; 0 if there is none
    rings=(RING, (2,)),
    shifts=(
        "f8",
        (tuning.SHIFTS, SEASONS),
    ),  # of level, the latest first; each is added to the values
    shifted=("i8", (tuning.SHIFTS,)),  # before its slot
    astray="i8",  # rows in a row whose time was far off
    off_beat="i8",  # surveys in a row that found another interval
    shrunk="i8",  # and those that found the steps far smaller than their scale
    slope="f8",  # for each slot, if it is beyond doubt
    wandering="f8",  # see `tuning.WANDERING`
    surveys="i8",  # that have measured that
)
# The short memory, which follows the series wherever it really goes.
TRACK = record(
    rows="i8",
    slot="i8",  # of its latest row,
    time="f8",
    last="f8",  # the value,
    monthly="f8",  # and the month's value there
    steps=("f8", (2,)),
    smooth=("f8", (len(tuning.SMOOTHING),)),
    drift="f8",
    rises="i8",  # since the last fall
    weights=("f8", (LANES,)),  # of the autoregression
    losses=("f8", (EXPERTS,)),
    leaders=("i1", (tuning.LEADERS,)),
    votes=("f8", (tuning.LEADERS,)),
    jump="f8",  # of the latest row, until the next tells whether it lasts; else 0
    witnesses="i8",  # rows that have agreed with it
    followed="?",  # the prediction takes it to last
    displaced="f8",  # how far jumps have taken the series from its baseline
    turbulence="f8",  # the largest of the latest jumps that lasted, fading
    lasting="f8",  # the share of jumps that last
    largest_jump="f8",  # that did,
    records="f8",  # how many of the latest outdid all before them,
    usual_jump="f8",  # twice the second largest,
    habit="f8",  # and the largest that is normal because they are frequent
    jump_losses=("f8", (SEASONS,)),  # on the rows for which a season foresaw a jump
    jump_error="f8",  # of a foreseen jump, as a share of it
)
SCALE = record(usual="f8", threshold="f8", hours=("f4", (HOURS,)))
# The long memory, which takes only sound rows. After a level shift the old one is parked.
REGIME = record(
    rows="i8",
    slot="i8",  # of its latest row
    low="f8",
    high="f8",
    mean="f8",
    variance="f8",
    offsets=("f8", (SEASONS,)),  # from each season's value to the baseline
    losses=("f8", (SEASONS,)),
    step=SCALE,  # of the vote's errors
    baseline=SCALE,
    volatility="f8",  # the latest errors over their scale
    quantile="f8",  # of the sizes, at the confidence level
)
# The rows since the baseline last fitted.
RUN = record(
    start="i8",  # the slot of the first that was refused
    abrupt="?",  # it began with a jump
    scheduled="?",  # as two runs did, whole periods ago
    evidence="i8",  # those that were no stuck value
    residuals=("f8", (SEASONS,)),  # their recent means
    roughness="f8",  # and that of their steps
    peak="f8",  # the largest size
    parked_for="i8",  # rows until the parked regime is dropped
    rounds="i8",  # of the filters
)
READING = record(time="f8", clock="f8", value="f8")
ROW = record(
    time="f8",
    clock="f8",
    slot="i8",
    day="i8",  # since 1970
    hour="i8",  # of the day, or for a daily series the day of the week
    seasons="i8",  # that can have values: the month comes last
    elapsed="f8",  # slots since the track's row
    values=("f8", (SEASONS,)),  # what each season had here, or NaN
    steps=("f8", (SEASONS,)),  # and its move since the track's row
    jumps=("f8", (SEASONS,)),  # the same by the latest three periods, if that is a jump; else 0
    baselines=("f8", (SEASONS,)),
    experts=("f8", (EXPERTS,)),  # each less the track's last value
    inputs=("f8", (LANES,)),
    sample=("f8", (WARM_UP,)),
    vote="f8",
    foreseen="f8",  # the jump that is expected, or 0
    punctual="i8",  # the season that says so, or LEVEL
    leader="i8",  # the season whose baseline counts
    scale="f8",  # of a step at this hour
    width="f8",
    baseline_width="f8",
    limit="f8",  # the residual that is refused,
    jump="f8",  # and the one that the track waits to see borne out
    scheduled="?",  # some season has a jump here
    # With its value:
    repeated="?",
    wild="?",  # absurd for this series
    eventful="?",  # it jumps, or may have been meant to
    level="f8",  # the jump that explains it best, or 0
    abrupt="?",  # and even that does not
    deviation="f8",  # from the baseline,
    far="f8",  # and the one that is refused
)
_FLOAT = np.dtype("<f8")


class State(Arrays):
    """One series. The arrays from `fine` on grow as rows come."""

    settings: Annotated[Record, SETTINGS, 0]
    history: Annotated[Record, HISTORY, 0]
    readings: Annotated[np.ndarray, READING, 1]  # the latest rows, by their number
    calendar: Annotated[Record, CALENDAR, 0]
    track: Annotated[Record, TRACK, 0]
    run: Annotated[Record, RUN, 0]
    regimes: Annotated[np.ndarray, REGIME, 1]
    covariance: Annotated[np.ndarray, _FLOAT, 2]  # of the autoregression's weights
    heaps: Annotated[np.ndarray, _FLOAT, 2]  # two rows for each filter
    fine: Annotated[np.ndarray, _FLOAT, 1]  # a ring with a value for each slot,
    marks: Annotated[np.ndarray, np.dtype("u1"), 1]  # and what kind it is
    coarse: Annotated[np.ndarray, _FLOAT, 1]  # one with a mean for each cell, or NaN


state_at = opener(State)
