"""All that a tracker remembers, as one record of a fixed size, and what its kernel is given."""

import math
from typing import Any

import numpy as np

from river_ext.filters.judging import WARM_UP, record
from river_ext.monitor import tuning

Record = Any  # One element of a structured array, whose fields a kernel reads as attributes.

# In the order of `Kind`.
SPIKE, BURST, LEVEL_SHIFT, STUCK_VALUE, SLOW_DRIFT, NOISE_CHANGE, SILENCE = range(7)
NO_REASON, REPEATED, ADOPTED, RECOVERED = range(4)  # What the judge said of an observation.
SCORES, LABELS, VALUES, RESIDUALS = range(4)  # What is watched, beside the scores.
LAGGED = 4  # Added to that if the model predicts from the rows just before.
VALUE, MEAN, RESIDUAL, ROUGHNESS, LEVEL, CHARTS = range(6)
BRIEF, LASTING = range(2)  # The places of the open incidents.
EARLIER = -1  # In place of a position in the batch: before it began.
WEEK_HOURS = 168

OBSERVATION = record(
    time="f8",  # Unix seconds, or NaN
    duration="f8",  # up to that time
    actual="f8",
    expected="f8",
    baseline="f8",  # what a forecaster judged it against, or NaN
    score="f8",  # NaN if there is no reading, and it only moves the clock
    rows="i8",
    reason="i1",
    watched="i1",
    learning="?",
    wandering="?",  # the target has no usual level, so its charts mean nothing
    blames="?",  # the score is a feature's
)
PERIOD = record(start="f8", end="f8")
RUN = record(
    address="i8",  # of a tracker's `STATE`
    stop="i8",  # of its observations
    silence_due="f8",  # after them: the time past which moving the clock would have news,
    silent="?",
    open="i1",  # and how many incidents are open
)
WORST = record(score="f8", actual="f8", expected="f8", position="i8")  # in the batch
INCIDENT = record(
    number="i8",  # counted from 1 for each key; 0 in a free place
    kind="i8",
    noticed="f8",  # its first `start`, which a stuck value may move
    start="f8",
    end="f8",
    alert_at="f8",
    rows="i8",
    weight="f8",  # the sum of its rows' scores, or the rows that a silence has cost
    balance="f8",  # the sum of its errors, whose sign is its direction,
    swing="f8",  # and of their sizes
    low=WORST,  # its worst row on either side
    high=WORST,
    open="?",
    update="?",  # this record is of an alert that has grown
    alarmed="?",  # it is an alert as soon as nothing holds it back
    adopted="?",  # only the model can tell when it is over
    sentinel="?",
    blames="?",
    side="i1",  # -1 if its values are too low, and else 1
    flagged="i8",  # of its rows: those that were wrong in themselves,
    repeated="i8",  # those that the judge called stuck,
    away="i8",  # and those that lay to one side
    skipped="i8",  # sound readings in between, which `rows` leaves out
    peak="f8",  # the highest score
    evidence="f8",  # toward an alert for its weight, which takes 1
    usual="f8",  # the weight up to which it is a habit
    excess="f8",  # of its worst alarm
    mark="f8",  # the weight at which it is next updated
    counted="i8",  # `STATE.count` at its `end`
    floor="f8",  # the range of the residual chart, or of a drift's level, before it began
    ceiling="f8",
    offset="f8",  # the recent residual of its rows that were not flagged
    error="f8",  # of its latest flagged row
)
INCIDENT_FIELDS = INCIDENT.names or ()
PRECEDENT = record(start="f8", length="f4", size="f4")
RANGE = record(low="f8", high="f8")
CHART = record(
    now="f8",
    mean="f8",
    variance="f8",
    usual=RANGE,  # of all the blocks
    margin=RANGE,  # beyond either end of it
    provisional=RANGE,  # of the latest gross trouble
    waiting=RANGE,  # of the lot that is remembered next,
    latest=RANGE,  # and of the one after it
    blocks=(RANGE, (tuning.BLOCKS,)),  # from the newest
)
ALARM = record(count="i8", time="f8", excess="f8", rows="i8")
REST = record(value="f8", visits="i8")
STATE = record(
    # What the owner has set
    sensitivity="f8",
    least_size="f8",
    least_length="f8",
    calm="i8",
    quiet="i8",
    plan="i8",  # the address of a `PERIOD` for each planned one and then an endless one, or 0
    updates="?",
    # The clock
    count="i8",  # of readings
    clock="f8",  # the latest time known to have passed
    latest="f8",  # the time of the latest reading that had one
    now="f8",  # that of the reading at hand, or else its number
    score="f8",  # of that reading, as far as the model is believed
    # Incidents
    numbered="i8",
    incidents=(INCIDENT, (2,)),
    weights=(PRECEDENT, (tuning.PRECEDENTS,)),
    alarm=ALARM,  # the latest, with the largest excess and the most rows since a quiet spell,
    earlier=ALARM,  # and the same before the brief incident began
    adopted_at="f8",  # when the model last took a change for normal
    misled="i8",  # for so many more sound rows, it still takes past trouble for normal
    told="i8",  # records written in this call
    # Gaps
    gaps=(PRECEDENT, (tuning.PRECEDENTS,)),
    intervals="i8",
    interval="f8",  # the typical one
    absences=("u1", (WEEK_HOURS,)),  # for each hour of the week, in how many weeks of late,
    absent="i8",  # and their sum
    # Runs of one value
    runs=(PRECEDENT, (tuning.PRECEDENTS,)),
    changes="i8",
    moves="f8",  # the share of values that differ from the one before
    jump="f8",  # from the value before,
    largest_jump="f8",  # and the largest of late between sound ones
    held="i8",  # rows of the present run
    held_value="f8",
    held_since="f8",
    rests=(REST, (2,)),
    stuck="?",  # the brief incident is that run
    # Charts
    watched="i8",
    values="i8",  # that they have had
    charts=(CHART, (CHARTS,)),
    block_starts=("f8", (tuning.BLOCKS,)),
    block_rows=("i4", (tuning.BLOCKS,)),
    blurred="i8",  # `count` up to which the model knows that its errors are large
    steady="i8",  # `values` when they last had a usual level
    block_size="i8",  # the rows that fill one
    remembered="i8",  # the rows of all, or -1 if the limits are to be set anew
    youth="f8",  # how many times wider the margins are for want of rows
    settled="?",  # there are enough for the smooth charts
    troubled="i8",  # `values` at the latest gross trouble,
    trouble=PERIOD,  # and the times of all that is provisional
    bounds=RANGE,  # to which values are clipped
    sentinel="f8",  # the latest value that was
    first_times=("f8", (tuning.FEWEST_ROWS,)),  # of the values that wait to be judged
    rhythm=("f8", (2 * WARM_UP,)),  # at each knot; before that, the first values and room to sort
    visits=("f4", (tuning.KNOTS,)),
    baseline="f8",  # the level and the rhythm at the latest value,
    residual="f8",  # and the difference
    step="f8",  # the mean size of the latest ones
)


def blank() -> np.ndarray:
    """The state of a key that has had no rows, less its settings."""
    states = np.zeros(1, STATE)
    states["clock"] = states["latest"] = states["adopted_at"] = -math.inf
    states["held_value"] = states["sentinel"] = math.nan
    states["alarm"]["count"], states["youth"] = -(2**62), 1
    states["incidents"]["low"]["position"] = states["incidents"]["high"]["position"] = EARLIER
    return states
