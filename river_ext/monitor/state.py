"""All that a tracker remembers, as one record of a fixed size, and what its kernel is given."""

from typing import Any

import numpy as np

from river_ext.monitor import tuning

Record = Any  # One element of a structured array, whose fields a kernel reads as attributes.

# In the order of `Kind`.
SPIKE, BURST, LEVEL_SHIFT, STUCK_VALUE, SLOW_DRIFT, NOISE_CHANGE, SILENCE = range(7)
NO_REASON, REPEATED, ADOPTED, RECOVERED = range(4)  # What the judge said of an observation.
SCORES, LABELS, VALUES, RESIDUALS = range(4)  # What is watched, beside the scores.
VALUE, MEAN, RESIDUAL, ROUGHNESS, LEVEL = range(5)  # The signals.
FAST_SIGNALS, SIGNALS = 4, 5
BRIEF, LASTING = range(2)  # The places of the open incidents.
EARLIER = -1  # In place of a position in the batch: before it began.


def _record(**fields: Any) -> np.dtype:
    return np.dtype(list(fields.items()), align=True)


_INT, _FLOAT = "<i8", "<f8"

OBSERVATION = _record(
    time=_FLOAT,  # Unix seconds, or NaN
    duration=_FLOAT,  # up to that time
    actual=_FLOAT,
    expected=_FLOAT,
    score=_FLOAT,  # NaN if there is no reading, and it only moves the clock
    rows=_INT,
    reason="i1",
    watched="i1",
    learning="?",
    wandering="?",  # the target has no usual level, so its records mean nothing
)
PERIOD = _record(start=_FLOAT, end=_FLOAT)
RUN = _record(
    address=_INT,  # of a tracker's `STATE`
    stop=_INT,  # of its observations
    silence_due=_FLOAT,  # after them: the time past which moving the clock would have news,
    silent="?",
    open="i1",  # and how many incidents are open
)
TROUBLE = _record(
    number=_INT,  # counted from 1 for each key; 0 in a free place
    kind=_INT,
    noticed=_FLOAT,  # its first `start`, which a stuck value may move back
    start=_FLOAT,
    end=_FLOAT,
    alert_at=_FLOAT,
    actual=_FLOAT,
    expected=_FLOAT,
    peak=_FLOAT,  # the worst row's score,
    worst=_INT,  # and its position in the batch
    rows=_INT,
    flagged=_INT,  # of those rows: the ones that were wrong in themselves,
    stuck=_INT,  # and the ones that repeated a value
    weight=_FLOAT,  # the sum of the flagged rows' scores
    missed=_FLOAT,  # the rows that a silence has cost
    counted=_INT,  # `STATE.count` at its `end`
    low=_FLOAT,  # the records of the recent residual, or of a drift's level, before it began
    high=_FLOAT,
    offset=_FLOAT,  # the recent residual of its rows that were not flagged
    error=_FLOAT,  # of its latest flagged row
    away=_INT,  # rows that were outside those records, or flagged as the one before was
    adopted="?",  # only the model can tell when it is over
    open="?",
)
# A top-k list with a window, from the largest down.
LARGEST = _record(sizes=(_FLOAT, (tuning.LARGEST,)), blocks=("<i4", (tuning.LARGEST,)), seen=_INT)
SIGNAL = _record(
    now=_FLOAT,
    low=_FLOAT,  # its records,
    high=_FLOAT,
    waiting_low=_FLOAT,  # the extremes that join those next,
    waiting_high=_FLOAT,
    latest_low=_FLOAT,  # and the ones after them
    latest_high=_FLOAT,
    mean=_FLOAT,
    variance=_FLOAT,
    lows=(_FLOAT, (tuning.BLOCKS,)),
    highs=(_FLOAT, (tuning.BLOCKS,)),
)
STATE = _record(
    sensitivity=_FLOAT,
    calm=_INT,
    quiet=_INT,
    count=_INT,  # of readings
    clock=_FLOAT,  # the latest time known to have passed
    latest=_FLOAT,  # the time of the latest reading that had one
    now=_FLOAT,  # that of the reading at hand, or else its number
    block=_INT,
    block_count=_INT,  # `count` when it began,
    block_time=_FLOAT,  # and `latest`
    # Incidents
    incidents=_INT,
    troubles=(TROUBLE, (2,)),
    weights=LARGEST,
    alarmed=_INT,  # `count` at the latest alarm,
    alarm=_FLOAT,  # and the largest excess since a quiet spell
    told=_INT,  # records written in this call
    # Gaps and repeats
    gaps=LARGEST,
    typical_gap=_FLOAT,
    repeats=LARGEST,
    held=_INT,
    held_value=_FLOAT,
    held_since=_FLOAT,
    # Signals
    watched=_INT,
    values=_INT,  # that the signals have had
    signals=(SIGNAL, (SIGNALS,)),
    first=(_FLOAT, (2, tuning.FIRST_ROWS)),  # the first values, and their times
    rhythm=(_FLOAT, (tuning.KNOTS,)),
    visits=("<f4", (tuning.KNOTS,)),
    residual=_FLOAT,  # of the latest value, from the level and the rhythm
    step=_FLOAT,  # the mean size of the latest ones
    floor=_FLOAT,  # values are clipped to these two
    ceiling=_FLOAT,
    sentinel=_FLOAT,  # the latest value that was clipped
    level_low=_FLOAT,  # the level's range some blocks ago
    level_high=_FLOAT,
    # What the owner knows
    least_size=_FLOAT,
    least_length=_FLOAT,
    plan=_INT,  # the address of a `PERIOD` for each planned one and then an endless one, or 0
    pending=(_INT, (2,)),  # the incidents that are alerts once they are large and long enough
)
