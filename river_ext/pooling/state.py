"""The arrays of pooling.

A key's deviation is a linear function of some terms: a constant, the shared prediction, and the
numeric features. The shared model tells a key of each row in a cue.
"""

from typing import Any

import numpy as np

from river_ext.pooling import tuning

Record = Any  # One element of a structured array.

CONSTANT, GAIN, FIRST_SLOPE = range(3)
MOST_TERMS = FIRST_SLOPE + tuning.SLOPES

# A cue is a row of floats: these, and then three for each term. Zeros are a term with no effect.
(
    MARGIN,  # the shared prediction, or its log-odds
    NOISE,  # within a key, as the fleet usually has it; 0 while the shared model warms up
    SHAPE,  # this row's noise over the usual one
    THRESHOLD,  # in widths
    QUANTILE,  # half the interval, in widths; negated while no target has been below zero
    RULING,  # the score, if it rests on a far feature and not on the key; else NaN
    BLAMED,  # that feature's column
    CUE_TERMS,
) = range(8)
VALUE, PRIOR, HIDDEN = range(3)  # PRIOR: the spread among keys. HIDDEN: a missing value's variance.

# A deviation is a row of floats too: these, and then each term's sums of products with the residual
# and with the terms up to itself. More terms only add zeros at the end.
(
    ROWS,
    LAST,  # the latest target
    LOG_NOISE,  # of its variance over the fleet's
    NOISE_ROWS,  # that have set it
    LEVEL,  # what level shifts have added, which is not shrunk
    OLD_LEVEL,
    RETURNING,  # refused rows in a row that fit the old level
    STREAK,  # refused rows in a row
    RUN,  # those of them that were no repeats,
    RUN_MEAN,  # and their residuals' mean
    RUN_SQUARES,  # and sum of squares around it
    SUMS,
) = range(12)


def deviation_size(terms: int) -> int:
    return SUMS + terms * (terms + 3) // 2


POOL = np.dtype(
    [
        ("rows", "<i8"),  # labelled and valid
        ("next_estimate", "<i8"),  # of how much keys differ, in those rows
        ("terms", "<i8"),
        ("admitted", "<i8"),  # rows shown to the shared model
        ("noise", "<f8"),
        ("noise_rows", "<f8"),
        ("log_half_width", "<f8"),  # the usual half width of the shared model's interval
        ("threshold", "<f8"),
        ("quantile", "<f8"),
        ("left_in", "<f8"),  # the share of a deviation that the shared model is shown
        ("stranger_weight", "<f8"),  # of a row whose key's deviation is not known here
        ("last", "<f8", 2),  # the latest two different targets
        ("center", "<f8", MOST_TERMS),  # never moves, since the keys' sums rest on it
        ("variance", "<f8", MOST_TERMS),
        ("mean", "<f8", MOST_TERMS),
        ("radius", "<f8", MOST_TERMS),  # from the mean; beyond it a value is far
        ("prior", "<f8", MOST_TERMS),
        ("recent", "<i8", tuning.RECENT),  # the keys of the latest admitted rows
        ("spoke", "<i8", 2 * tuning.MOST_ACTIVE),  # when a key of each hash last did
        ("seated", "<i8", tuning.PANEL),  # the panel's keys,
        ("seen", "<i8", tuning.PANEL),  # when each last had a row,
        ("estimated", "<i8", tuning.PANEL),  # and who they were at the latest estimate
    ]
)
