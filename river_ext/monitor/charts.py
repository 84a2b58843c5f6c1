"""Control charts of a key's values: the value, its mean, its residual, its roughness and its level.

Where features explain the target, the value is the model's error. A chart's limits are the range
that it has had, and a margin. Gross trouble widens that range only for a week or so.
"""

import math

import numpy as np

from river_ext._numba import part
from river_ext.filters.judging import WARM_UP
from river_ext.monitor import tuning
from river_ext.monitor.state import (
    CHARTS,
    LEVEL,
    MEAN,
    RESIDUAL,
    RESIDUALS,
    ROUGHNESS,
    VALUE,
    Record,
)


@part(inline=True)
def _empty(span: Record) -> None:
    span.low, span.high = math.inf, -math.inf


@part(inline=True)
def _widen(span: Record, low: float, high: float) -> None:
    span.low, span.high = min(span.low, low), max(span.high, high)


@part
def clear(chart: Record) -> None:
    for span in (chart.usual, chart.provisional, chart.waiting, chart.latest):
        _empty(span)
    for block in chart.blocks:
        _empty(block)


@part
def begin(state: Record, low: float, high: float, latest: float) -> None:
    """Start afresh, from the range of the first values."""
    if state.watched == RESIDUALS:
        low, high, latest = low - high, high - low, 0.0
    for place in range(CHARTS):
        clear(state.charts[place])
        state.charts[place].now = latest * (place in (VALUE, MEAN, LEVEL))
    for knot in range(tuning.KNOTS):
        state.rhythm[knot] = state.visits[knot] = 0
    for block in range(tuning.BLOCKS):
        state.block_rows[block], state.block_starts[block] = 0, state.now
    state.step, state.block_size, state.block_rows[0] = 0.0, tuning.LOT, WARM_UP
    _widen(state.charts[VALUE].blocks[0], low, high)
    set_limits(state)
    if state.watched == RESIDUALS:  # The values' range only stands in until there are errors.
        _empty(state.charts[VALUE].blocks[0])


@part(inline=True)
def _youth(state: Record, rows: float) -> float:
    return min(1 + (tuning.YOUNG / rows) ** 2, tuning.YOUNGEST / max(state.moves, tuning.SELDOM))


@part
def _set_margins(state: Record, place: int, changes: float) -> None:
    chart = state.charts[place]
    _empty(chart.usual)
    for index in range(3 * (place == LEVEL), tuning.BLOCKS):  # A drift is from a while ago.
        _widen(chart.usual, chart.blocks[index].low, chart.blocks[index].high)
    low, high = chart.usual.low, chart.usual.high
    if low <= high:
        size, far = high - low, tuning.SIGMAS * math.sqrt(chart.variance)
        wide = tuning.WIDE * (1 + tuning.LONGEST / changes) * size
        youth = _youth(state, state.remembered)
        least = state.youth * tuning.NARROW * size + 1e-9 * max(abs(low), abs(high))  # Rounding.
        if state.watched == RESIDUALS:  # The size of an error varies with the features.
            errors = tuning.ERRORS * math.sqrt(state.youth) * size
            least = max(least, wide if place == ROUGHNESS else errors)
        chart.margin.low = max(least, youth * min(wide, low - chart.mean + far))
        chart.margin.high = max(least, youth * min(wide, chart.mean + far - high))


@part
def set_limits(state: Record) -> None:
    state.remembered = 0
    for rows in state.block_rows:
        state.remembered += rows
    changes = max(state.remembered * state.moves, 1.0)  # A repeat shows nothing new.
    state.youth = _youth(state, changes)
    state.settled = changes >= tuning.SETTLED
    for place in range(CHARTS):
        _set_margins(state, place, changes)
    chart = state.charts[VALUE]
    low, high = chart.usual.low, chart.usual.high
    if low <= high:
        room = tuning.CLIP * (high - low if high > low else max(abs(high), 1.0))
        room = max(room, chart.margin.low, chart.margin.high)
        state.bounds.low = min(low - room, chart.provisional.low)
        state.bounds.high = max(high + room, chart.provisional.high)


@part(inline=True)
def _residual(state: Record, value: float, time: float, sound: bool) -> float:
    """From the level and the day's piecewise linear rhythm. A sound value teaches both."""
    level, days = state.charts[LEVEL], time / tuning.DAY
    residual = value - level.now
    if state.watched != RESIDUALS and math.isfinite(days):
        place = (days - math.floor(days)) * tuning.KNOTS
        left, share = int(place) % tuning.KNOTS, place - int(place)
        right = (left + 1) % tuning.KNOTS
        residual -= (1 - share) * state.rhythm[left] + share * state.rhythm[right]
        for knot, weight in ((left, sound * (1 - share)), (right, sound * share)):
            state.visits[knot] = min(state.visits[knot] + weight, tuning.LEVEL_ROWS)
            # Twice a running mean's gain, as two knots share a row; less at first.
            state.rhythm[knot] += 2 * weight * residual / (state.visits[knot] + 10)
    level.now += sound * residual / min(state.values - WARM_UP, tuning.LEVEL_ROWS)
    return residual


@part(inline=True)
def _smooth(old: float, new: float, rows: float, count: int) -> float:
    return old + (new - old) / min(rows, count)


@part(inline=True)
def follow(state: Record, value: float, time: float, sound: bool) -> None:
    """Move every chart on by one value."""
    charts, count = state.charts, state.values - WARM_UP
    clipped = min(max(value, state.bounds.low), state.bounds.high)
    state.step = _smooth(state.step, abs(clipped - charts[VALUE].now), WARM_UP, count)
    residual = _residual(state, clipped, time, sound)
    state.residual, state.baseline = residual, clipped - residual
    charts[VALUE].now = clipped
    charts[MEAN].now = _smooth(charts[MEAN].now, clipped, 2 * tuning.LOT, count)
    charts[RESIDUAL].now = _smooth(charts[RESIDUAL].now, residual, tuning.RESIDUAL_ROWS, count)
    charts[ROUGHNESS].now = math.log(state.step + (state.bounds.high - state.bounds.low) / 5000)
    for place in range(LEVEL if count > WARM_UP else MEAN):
        low = high = charts[place].now
        if state.troubled == 0 or state.values - state.troubled > 2 * tuning.LOT:
            chart = charts[place]
            rate = 1 / min(count - WARM_UP * (place != VALUE), 2 * tuning.LEVEL_ROWS)
            deviation = low - chart.mean
            chart.mean += rate * deviation
            chart.variance = (1 - rate) * (chart.variance + rate * deviation**2)
        if state.watched == RESIDUALS and place != ROUGHNESS:
            low, high = -abs(low), abs(high)  # The way back from a shift is no news.
        _widen(charts[place].latest, low, high)


@part(inline=True)
def excess(state: Record, place: int, now: float, provisional: bool) -> float:
    """How far this is outside a chart's range, in margins. Over 1 is past its limits.

    A range with the `provisional` trouble in it holds all that was clipped as that was.
    """
    chart = state.charts[place]
    low, high = chart.usual.low, chart.usual.high
    if low <= now <= high or low > high:
        return 0.0
    margin = chart.margin.high if now > high else chart.margin.low
    if provisional:
        if now > high and chart.provisional.high >= state.bounds.high - margin and place == VALUE:
            now = min(now, state.bounds.high)
        if now < low and chart.provisional.low <= state.bounds.low + margin and place == VALUE:
            now = max(now, state.bounds.low)
        low, high = min(low, chart.provisional.low), max(high, chart.provisional.high)
        margin = max(margin, tuning.NARROW * (high - low))
    return min(max(now - high, low - now, 0.0) * state.sensitivity / (margin + 1e-300), 1e6)


@part(inline=True)
def lone_excess(state: Record, value: float) -> float:
    """With no other row to bear it out, a value needs the wide margin."""
    low, high = state.charts[VALUE].usual.low, state.charts[VALUE].usual.high
    margin = tuning.WIDE * (high - low) + 1e-300
    return max(value - high, low - value) * state.sensitivity / margin


@part(inline=True)
def is_slight(state: Record, value: float) -> bool:
    """Whether a value is too near the usual to be news, however rare that is.

    A young key has not shown how far it moves, but for its level. An error is slight if the model
    often makes one twice as large, and it is small beside the target's own moves.
    """
    level = state.charts[LEVEL].now
    if state.watched == RESIDUALS:
        room = min(state.charts[VALUE].usual.high / 2, tuning.SLIGHT * state.largest_jump)
        return abs(value) * state.sensitivity < room
    room = tuning.SLIGHT * (1 - state.values / tuning.LEVEL_ROWS) * abs(level)
    return abs(value - level) * state.sensitivity < room


@part
def _move(state: Record, source: int, target: int, merge: bool) -> None:
    """Put one block in the place of another, or add it to that, which is the newer."""
    for chart in state.charts:
        old, new = chart.blocks[source], chart.blocks[target]
        low, high = old.low, old.high
        _empty(old)
        if not merge:
            _empty(new)
        _widen(new, low, high)
    rows, state.block_rows[source] = state.block_rows[source], 0
    state.block_rows[target] = rows + merge * state.block_rows[target]
    state.block_starts[target] = state.block_starts[source]


@part
def _begin_block(state: Record, learning: bool) -> None:
    """The oldest is dropped. While blocks are short, pairs of them are merged instead."""
    last = tuning.BLOCKS - 1
    recent = state.latest - state.block_starts[last] < tuning.HABIT_SECONDS
    short = state.block_size * state.moves < tuning.BLOCK_CHANGES or (
        recent and math.isfinite(state.latest)
    )
    if state.block_rows[last] and short:
        if state.block_size == tuning.LOT:  # The first values may all have been garbage.
            _empty(state.charts[VALUE].blocks[last])
        for block in range(tuning.BLOCKS):
            _move(state, block, block // 2, block % 2 == 1)
        state.block_size *= 2
        if state.watched != RESIDUALS:  # The rhythm was still being learned then.
            for block in range(tuning.BLOCKS // 4, tuning.BLOCKS):
                _empty(state.charts[RESIDUAL].blocks[block])
    level = state.charts[LEVEL]
    if not learning:  # The healthy period is never forgotten.
        _widen(level.blocks[last - 1], level.blocks[last].low, level.blocks[last].high)
    for block in range(last, 0, -1):
        _move(state, block - 1, block, False)
    state.block_starts[0] = state.now


@part(inline=True)
def _has_expired(state: Record) -> bool:
    """Whether the next gross trouble would come too late to be weekly."""
    return state.now - state.trouble.end > tuning.HABIT_SECONDS / tuning.HABIT


@part
def remember(state: Record, learning: bool) -> None:
    """Let the lot before the latest join the ranges. With no such lag, a ramp would pass."""
    gross = state.troubled > 0 and state.values - state.troubled < 3 * tuning.LOT
    expired = _has_expired(state)
    if not gross and state.block_rows[0] >= state.block_size:
        _begin_block(state, learning)
    for place in range(LEVEL):
        chart = state.charts[place]
        if expired:
            _empty(chart.provisional)
        span = chart.provisional if gross else chart.blocks[0]
        _widen(span, chart.waiting.low, chart.waiting.high)
        chart.waiting = chart.latest
        _empty(chart.latest)
    level = state.charts[LEVEL]
    if learning and not gross and state.values >= tuning.LEVEL_ROWS:
        _widen(level.blocks[0], level.now, level.now)
    state.block_rows[0] += tuning.LOT * (not gross)
    set_limits(state)


@part
def settle(state: Record, learning: bool) -> None:
    """Remember an incident's rows at once when it ends, or its echo would be an alarm too."""
    if state.values > WARM_UP:
        remember(state, learning)
        remember(state, learning)


@part(inline=True)
def is_intermittent(state: Record) -> bool:
    return state.changes > tuning.ENOUGH and state.moves < tuning.SELDOM


@part
def leans(state: Record) -> bool:
    """Whether the recent mean is a standard deviation or more from its usual one."""
    mean = state.charts[MEAN]
    return abs(mean.now - mean.mean) > math.sqrt(mean.variance) and not is_intermittent(state)


@part(inline=True)
def note_trouble(state: Record) -> None:
    """Keep the rows around this one out of the ranges."""
    if is_intermittent(state):
        return
    if _has_expired(state) or not state.troubled:
        state.trouble.start = state.now
    state.troubled, state.trouble.end = state.values, state.now


@part
def accept(state: Record) -> None:
    """Where the values now lie is the key's normal, and no drift from where they were."""
    for chart in state.charts:
        _widen(chart.blocks[0], chart.provisional.low, chart.provisional.high)
    state.charts[LEVEL].now += state.charts[RESIDUAL].now
    state.charts[RESIDUAL].now, state.troubled = 0.0, 0
    clear(state.charts[LEVEL])
    set_limits(state)


@part(inline=True)
def has_drifted(state: Record) -> bool:
    """Only a level that was steady can drift. One that moves with the weather has seasons."""
    level, usual = state.charts[LEVEL].now, state.charts[LEVEL].usual
    memory = 4 * tuning.LEVEL_ROWS
    if not usual.low < usual.high or usual.low <= level <= usual.high or state.values < memory:
        return False
    room = math.sqrt(state.charts[RESIDUAL].variance) + 1e-9 * abs(level)
    step = math.exp(state.charts[ROUGHNESS].mean)
    steady = usual.high - usual.low < min(room, step / 2)
    moved = abs(level - (usual.low + usual.high) / 2)
    return steady and state.values - state.steady < memory and moved * state.sensitivity > room


def forget(state: Record, start: float, end: float) -> None:
    """Take out of the ranges whatever may hold a row of this period. Not for kernels."""
    charts, starts, nothing = state["charts"], state["block_starts"], (math.inf, -math.inf)
    touched = (starts < end) & (np.append(math.inf, starts[:-1]) >= start)
    charts["blocks"][:, touched], state["block_rows"][touched] = nothing, 0
    if touched[0]:
        charts["waiting"] = charts["latest"] = nothing
    if state["trouble"]["start"] < end and state["trouble"]["end"] >= start:
        charts["provisional"] = nothing
    state["remembered"] = -1 if state["values"] >= WARM_UP else 0
