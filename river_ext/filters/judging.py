"""How every model judges a row, given its residual and the width that it expects of one.

A row's *size* is its residual over its width, and its *score* the size over a top-k threshold.
"""

import math
from typing import Any

import numpy as np

from river_ext._numba import part

Record = Any  # One element of a structured array, whose fields a kernel reads as attributes.

WARMING, LEARNED, FILTERED, UNLABELLED, INVALID, PASSED = range(6)  # In the order of `Status`.
NO_REASON, SPIKE, STUCK_VALUE, BURST, LEVEL_SHIFT, RECOVERED = range(6)
LARGEST = 1e100  # Squares and products of values up to this stay finite.
TINY = 1 / LARGEST

K, WINDOW = 5, 500  # 1% of rows: twice their least size is about 5 widths of Gaussian noise.
LEAST_THRESHOLD = 4.5  # In widths. Gaussian noise passes it 7 times in a million.
GROSS = 2.0  # In thresholds. Larger sizes spend no budget, so gross errors cannot raise it.
MISFIT = 2.5  # In widths. 99% of Gaussian rows lie within, and count in full.
CLIPPED_SIZE = 0.794  # The mean size of Gaussian noise, clipped at that.
MEDIAN_SIZE = 0.6745  # And its median.
BURST_ROWS = 3  # Two refusals in a row happen by chance; the third is called a burst.
SENTINEL = 48.0  # In standard deviations of a column. A value held so far out is no reading.
REPEAT_MEMORY = 2000.0  # Rows. A plausible value that is held becomes normal after about 1,400.
RESOLUTION_GROWTH = 1.5  # The target's least step is forgotten this fast, so that one odd value is.
QUANTILE_RATE = 0.02  # The interval's step on a miss: its cover settles in a few hundred rows.
WARM_UP = 32  # First rows, which are screened by medians: enough for a dozen weights.
SCREEN = 10.0  # In robust deviations. Few rows give a poor estimate, so it is wide.


def record(**fields: Any) -> np.dtype:
    """An aligned, little-endian dtype. A field is a code, a dtype, or either with a shape."""
    return np.dtype(list(fields.items()), align=True).newbyteorder("<")


VERDICT = record(
    prediction="f8",
    score="f8",
    half_width="f8",  # half the interval
    floor="f8",  # under which no bound goes
    slot="i4",  # of the feature to blame
    status="i1",
    reason="i1",
    wandering="?",  # the target has no usual level
)
# What `is_repeat` and `note_target` need of a model's history, beside `rows` and `held`.
REPEATS = {
    "last": "f8",  # the latest target
    "refused": "f8",  # the latest target that was refused
    "refused_before": "f8",  # and the latest one that differed from that
    "repeats": "f8",  # the share of targets that repeat one of those three
}


@part(inline=True)
def rule(verdict: Record, score: float, stuck: bool, streak: float) -> None:
    """Give a labelled row its status, after `streak` refusals in a row."""
    verdict.score, verdict.status, verdict.reason = score, LEARNED, NO_REASON
    if score > 1:
        verdict.status = FILTERED
        verdict.reason = STUCK_VALUE if stuck else BURST if streak + 1 >= BURST_ROWS else SPIKE


@part(inline=True)
def adopt(verdict: Record, reason: int) -> None:
    """The model has changed at this row, and now takes it for sound."""
    verdict.status, verdict.reason, verdict.score = LEARNED, reason, min(verdict.score, 1.0)


@part(inline=True)
def budgeted(size: float, threshold: float) -> float:
    """What the top-k filter is told. A size under half the least threshold cannot raise it."""
    return size if LEAST_THRESHOLD / 2 < size <= GROSS * threshold else 0.0


@part(inline=True)
def scale_error(size: float) -> float:
    """By what share a row says that the scale is too small. Zero on average when it is right."""
    return min(size, MISFIT) * (1 / CLIPPED_SIZE) - 1


@part(inline=True)
def next_quantile(quantile: float, missed: bool, confidence: float) -> float:
    """Half an interval, in widths, after a row that it held or missed."""
    return max(quantile * (1 + QUANTILE_RATE * (missed - (1 - confidence))), 1e-3)


@part(inline=True)
def least_scale(history: Record, target: Record) -> float:
    """A target that mostly repeats is no surer than its rounding, and none is surer than floats."""
    exact = max(1e-12 * abs(target.mean), 1e-7 * (target.high - target.low), TINY)
    return max(exact, history.resolution * history.repeats / 2)


@part(inline=True)
def spread(column: Record) -> float:
    """The size of a usual deviation. The range keeps it from vanishing while a value is held."""
    size = max(math.sqrt(column.variance), (column.high - column.low) / 6)
    return size if size > TINY else 0.0


@part
def is_absurd(value: float, mean: float, unit: float) -> bool:
    """Too far to be real, however long it is held. Zero may mean "off"."""
    unit = unit if unit > 0 else abs(mean)  # A constant has no other.
    return value != 0 and 0 < SENTINEL * unit < abs(value - mean)


@part(inline=True)
def is_repeat(history: Record, value: float) -> bool:
    return value == history.last or value == history.refused or value == history.refused_before


@part(inline=True)
def note_target(history: Record, value: float, repeated: bool, refused: bool, absurd: bool) -> None:
    """Count a labelled row, and keep track of how the target repeats and how it is rounded."""
    if history.rows == 0:
        history.resolution = max(1.0, abs(value) / 16)  # A guess, until it moves.
    elif not absurd:
        history.repeats += (repeated - history.repeats + TINY) / min(history.rows, REPEAT_MEMORY)
        if value != history.last:
            most = RESOLUTION_GROWTH * history.resolution
            history.resolution = min(abs(value - history.last), most)
    if refused and value != history.refused:
        history.refused, history.refused_before = value, history.refused
    history.held = history.held + 1 if value == history.last else 1
    history.last, history.rows = value, history.rows + 1


@part
def median(sample: np.ndarray, count: int) -> float:
    """Sorts the first `count` numbers in place."""
    for placed in range(1, count):
        value, index = sample[placed], placed
        while index > 0 and sample[index - 1] > value:
            sample[index] = sample[index - 1]
            index -= 1
        sample[index] = value
    return (sample[(count - 1) // 2] + sample[count // 2]) / 2


@part
def screen(sample: np.ndarray, count: int) -> tuple[float, float]:
    """The middle of some first values, and how far from it one may lie; 0 if that is unknown.

    Both are of the distinct values, so that a held sentinel has one vote. Overwrites the sample.
    """
    median(sample, count)
    commonest, distinct = sample[count // 2], 1
    for index in range(1, count):
        if sample[index] != sample[distinct - 1]:
            sample[distinct] = sample[index]
            distinct += 1
    if distinct < 3:
        return commonest, 0.0
    middle = median(sample, distinct)
    for index in range(distinct):
        sample[index] = abs(sample[index] - middle)
    return middle, SCREEN * (median(sample, distinct) / MEDIAN_SIZE) * (1 + 8 / count)


@part
def magnitudes_apart(a: float, b: float) -> float:
    a, b = max(abs(a), 1.0), max(abs(b), 1.0)
    return max(a / b, b / a)


@part
def fails_screen(value: float, middle: float, limit: float) -> bool:
    return abs(value - middle) > limit if limit > 0 else magnitudes_apart(value, middle) > SCREEN**2
