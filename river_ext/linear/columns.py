"""What is usual for one feature or the target, judged from the values that were learned."""

import math

from river_ext._parts import part
from river_ext.linear.state import Record

TINY = 1e-100
# A share that decayed to a subnormal number would slow each row severalfold on Intel CPUs.
LEAST_SHARE = 1e-30
REACH_IN_SPREADS = 8.0
SPARSE_REACH = 20.0
EXTRAPOLATION_IN_REACHES = 6.0
ABSURD_IN_SPREADS = 100.0
YOUNG = 32
SLACK_STEP = 1.5
SLIVER = 0.02


@part
def scale(column: Record) -> float:
    """The size of a usual deviation. The range keeps it from vanishing while a value is held."""
    if column.sparse:
        size = max(abs(column.low), abs(column.high))
    else:
        size = max(math.sqrt(column.variance), (column.high - column.low) / 6)
    return size if size > TINY else 0.0


@part
def magnitudes_apart(a: float, b: float) -> float:
    a, b = max(abs(a), 1.0), max(abs(b), 1.0)
    return max(a / b, b / a)


@part
def remoteness(column: Record, value: float) -> float:
    """The distance from the usual values over the furthest that is credible: above 1 is far."""
    if column.low <= value <= column.high or column.count == 0:
        return 0.0
    size = scale(column)
    if size == 0.0:
        # A constant gives no unit: go by magnitude, and believe a change when it comes again.
        nearest = min(magnitudes_apart(value, column.low), magnitudes_apart(value, column.last_far))
        return nearest / 10
    if column.sparse:
        return abs(value) / (SPARSE_REACH * size * (1 + column.slack))
    extent = max(column.high - column.mean, column.mean - column.low)
    reach = max(REACH_IN_SPREADS * size, 2 * extent) * (1 + column.slack)
    return abs(value - column.mean) / (reach * (1 + 32 / column.count**1.5))


@part
def is_absurd(column: Record, value: float) -> bool:
    """Too far to be a real setting, however long it is held. Zero may always mean "off"."""
    size = scale(column)
    return value != 0.0 and size > 0.0 and abs(value - column.mean) > ABSURD_IN_SPREADS * size


@part
def is_rare(column: Record, deviation: float) -> bool:
    """Is this a category, or a flag or setting that is away from where it mostly rests?"""
    if column.sparse:
        return deviation != 0.0
    return column.steady > 0.75 and deviation * deviation > 4 * column.variance


@part(inline=True)
def contribution(column: Record, value: float) -> float:
    """What a value adds to a prediction. One that is missing, or surely a glitch, adds nothing."""
    if not column.low <= value <= column.high:
        limit = 1.0 if value == column.last_far else EXTRAPOLATION_IN_REACHES
        if not math.isfinite(value) or remoteness(column, value) > limit:
            return 0.0
    return column.weight * (value - column.center)


@part
def restart(column: Record, value: float) -> None:
    """Forget the values so far, and expect ones like this."""
    column.mean = column.low = column.high = column.last = column.anchor = value
    column.variance = column.gradients = column.doubt = 0.0
    column.steady = column.slack = column.strikes = 0.0
    column.count = column.anchored_at = 0


@part
def start_again(column: Record, value: float, rows: int) -> None:
    """Restart mid-stream, without coming to look sparse for having been named so few times."""
    restart(column, value)
    if not column.sparse:
        column.born = rows - column.offered


@part(inline=True)
def absorb(column: Record, value: float, least_rate: float) -> None:
    column.count += 1
    rate = least_rate if column.count * least_rate > 1 else 1 / column.count
    step = value - column.mean
    column.mean += rate * step
    column.variance = (1 - rate) * (column.variance + rate * step * step)
    repeated = value == column.last
    column.steady += rate * (repeated - column.steady) + LEAST_SHARE
    if column.slack > 0 and not repeated:
        column.slack = max(0.0, (1 + column.slack) / math.sqrt(SLACK_STEP) - 1)
    column.low = min(column.low, value)
    column.high = max(column.high, value)
    column.last = value
    if abs(value - column.anchor) >= SLIVER * (column.high - column.low):
        column.anchor, column.anchored_at = value, column.count


@part(inline=True)
def has_outlived_its_start(column: Record) -> bool:
    """Has it moved, for most of its life, within a sliver of a range that its first values set?"""
    return column.count > 3 * column.anchored_at + YOUNG and column.steady < 0.5


@part
def refuse(column: Record, value: float, isolated: bool) -> None:
    """Note a far value. A mostly resting feature whose moves keep being refused gets more room."""
    if isolated and column.steady > 0.5 and value != column.last_far:
        column.slack = (1 + column.slack) * SLACK_STEP - 1
    column.last_far = value


@part
def looks_sparse(column: Record, rows: int) -> bool:
    """Categories, and features that most rows leave out."""
    return column.low == column.high == 1.0 or 2 * column.offered < min(rows - column.born, 2**15)
