"""What is usual for one feature or the target, judged from the values that were learned."""

import math

from river_ext._numba import part
from river_ext.filters import judging
from river_ext.filters.judging import TINY, WARM_UP, Record, magnitudes_apart
from river_ext.linear import tuning


@part
def spread(column: Record) -> float:
    """The size of a usual deviation, which for a sparse feature is from zero."""
    size = max(abs(column.low), abs(column.high)) if column.sparse else judging.spread(column)
    return size if size > TINY else 0.0


@part
def remoteness(column: Record, value: float) -> float:
    """The distance from the usual values, in radii: above 1 is far."""
    if column.low <= value <= column.high or column.count == 0:
        return 0.0
    size = spread(column)
    if size == 0.0:
        # A constant gives no unit: go by magnitude, and believe a change when it comes again.
        nearest = min(magnitudes_apart(value, column.low), magnitudes_apart(value, column.last_far))
        return nearest / tuning.FAR
    extent = max(column.high - column.mean, column.mean - column.low)
    radius = max(tuning.FAR * size, 2 * extent) * (1 + WARM_UP / column.count**1.5)
    return abs(value - column.mean) / radius


@part
def is_absurd(column: Record, value: float) -> bool:
    return judging.is_absurd(value, column.mean, spread(column))


@part
def bounded(target: Record, prediction: float) -> float:
    """No further outside the targets so far than they are apart."""
    span = target.high - target.low
    return min(max(prediction, target.low - span), target.high + span)


@part(inline=True)
def absorb(column: Record, value: float, rate: float) -> None:
    if column.count < tuning.MEMORY:
        rate = 1 / (column.count + 1)
        if column.count == 0:
            column.mean = column.low = column.high = column.recent_low = column.recent_high = value
    column.count += 1
    step = value - column.mean
    column.mean += rate * step
    # TINY² keeps the variance of a held value from decaying to a subnormal number, which is slow.
    column.variance = (1 - rate) * column.variance + (1 - rate) * rate * (step * step + TINY**2)
    column.low, column.high = min(column.low, value), max(column.high, value)
    column.recent_low = min(column.recent_low, value)
    column.recent_high = max(column.recent_high, value)


@part
def note_named(column: Record, rows: int) -> None:
    """Count a young feature's rows. A category is sparse, and so is what most rows leave out."""
    if column.named == 0:
        column.born = rows
    column.named += 1
    column.sparse = column.low == column.high == 1.0 or 2 * column.named <= rows - column.born


@part
def has_shrunk(column: Record) -> bool:
    """Have the values since the last call moved, but within a sliver of the usual deviation?"""
    span = column.recent_high - column.recent_low
    column.recent_low, column.recent_high = math.inf, -math.inf
    return span > 0 and (tuning.SHRUNK * span) ** 2 < column.variance
