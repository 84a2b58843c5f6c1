"""The series so far, on a grid of slots, and what each season has had at a row's place.

The grid follows the local clock. A fast series also has a coarse ring, which reaches further back.
"""

import math

import numpy as np

from river_ext._numba import part
from river_ext.filters.judging import WARM_UP, Record
from river_ext.forecasting import tuning
from river_ext.forecasting.state import (
    CYCLE,
    DAY,
    EMPTY,
    HOURS,
    LEVEL,
    MONTH,
    REFUSED,
    SEASONS,
    SOUND,
    WEEK,
    State,
)

FINE, COARSE = range(2)
DAY_SECONDS = 86_400.0
MONTH_SECONDS = 30.436875 * DAY_SECONDS


@part(inline=True)
def turn(state: State, difference: float) -> float:
    """For angles, the shorter way round."""
    full = state.settings.circular
    return difference - full * np.floor(difference / full + 0.5) if full else difference


@part
def set_lags(state: State, season: int, period: float) -> None:
    for back in range(tuning.CYCLES):
        usable = 1.5 < period < 2**28 and (back < 3 or season != WEEK)
        state.calendar.lags[season, back] = int((back + 1) * period + 0.5) if usable else 0


@part
def add_shift(calendar: Record, slot: int) -> None:
    """Make room for a shift at this slot. Its amounts are still those of the one before."""
    for older in range(tuning.SHIFTS - 1, 0, -1):
        calendar.shifted[older] = calendar.shifted[older - 1]
        for season in range(SEASONS):
            calendar.shifts[older, season] = calendar.shifts[older - 1, season]
    calendar.shifted[0] = slot


@part
def drop_shifts(calendar: Record) -> None:
    for shift in range(tuning.SHIFTS):
        calendar.shifted[shift] = 0


@part
def begin(state: State, origin: float) -> None:
    """Start an empty grid with the history's interval."""
    calendar, interval = state.calendar, state.history.interval
    day = DAY_SECONDS / interval if state.history.dated else 0.0
    calendar.origin, calendar.day, calendar.slope, calendar.off_beat = origin, -(2**62), 0.0, 0
    for season in range(SEASONS):
        set_lags(state, season, day if season == DAY else 7 * day if season == WEEK else 0.0)
    for regime in state.regimes:
        regime.slot, regime.rows = 0, min(regime.rows, WARM_UP)
        regime.baseline.usual = max(regime.baseline.usual, regime.losses[LEVEL])
    drop_shifts(calendar)
    for index in range(2):
        ring = calendar.rings[index]
        ring.head = ring.position = ring.count = 0
    three_days = int(3.1 * day) if 3.1 * day <= tuning.MOST_SLOTS else 0
    calendar.rings[FINE].length = max(tuning.SLOTS, three_days)
    calendar.rings[COARSE].length = tuning.CELLS if 22 * day > tuning.SLOTS else 0
    for index in range(len(state.marks)):
        state.marks[index], state.fine[index] = EMPTY, 0.0
    state.track.slot = state.run.start = 0


@part(inline=True)
def slot_at(state: State, clock: float) -> int:
    slots = (clock - state.calendar.origin) / state.history.interval
    return int(np.floor(min(max(slots, -1e17), 1e17) + 0.5))


@part(inline=True)
def date(state: State, row: Record) -> None:
    """Fill in the row's day and hour, and whether two months are on the grid."""
    ring, interval = state.calendar.rings[FINE], state.history.interval
    hours = int(np.floor(min(max(row.clock * (1 / 3600), -1e15), 1e15)))
    row.day, row.hour, row.seasons = hours // HOURS, 0, MONTH
    if state.history.dated and interval <= DAY_SECONDS:
        row.hour = hours % HOURS if interval < DAY_SECONDS else row.day % 7
        if min(ring.head, ring.length) * interval > 2 * MONTH_SECONDS:
            row.seasons = SEASONS


@part(inline=True)
def pace(state: State) -> float:
    """How many rows count as one for a season, whose faults take hours to build up."""
    return max(tuning.PACE / state.history.interval, 1.0) if state.history.dated else 1.0


@part(inline=True)
def _cell(state: State, slot: int) -> float:
    return (slot + 0.5) * state.history.interval * (1 / tuning.CELL)


@part(inline=True)
def has_room(state: State, slot: int) -> bool:
    """The rings grow as they fill, which kernels cannot do."""
    rings = state.calendar.rings
    if len(state.fine) < min(slot + 1, rings[FINE].length):
        return False
    return len(state.coarse) >= min(_cell(state, slot) + 1, rings[COARSE].length)


@part(inline=True)
def index_of(ring: Record, slot: int) -> int:
    """Its place in the ring's arrays, or -1."""
    back = ring.head - slot
    if back < 0 or back >= ring.length or slot < 0:
        return -1
    return ring.position - back + (ring.length if back > ring.position else 0)


@part(inline=True)
def _advance(ring: Record, slot: int, values: np.ndarray, marks: np.ndarray) -> None:
    """Move the head, and empty the places that it passes."""
    if slot > ring.head:
        if slot - ring.head > ring.length:
            ring.head = slot - ring.length
            ring.position = ring.head % ring.length
        for _ in range(slot - ring.head):
            ring.position = ring.position + 1 if ring.position + 1 < ring.length else 0
            values[ring.position] = math.nan
            if len(marks):
                marks[ring.position] = EMPTY
        ring.head, ring.count = slot, 0


@part(inline=True)
def write(state: State, slot: int, value: float, mark: int) -> None:
    """Add a row at the head. Sound rows that share a slot are averaged."""
    for which in range(2 if state.calendar.rings[COARSE].length else 1):
        ring, values = state.calendar.rings[which], state.coarse if which else state.fine
        marks = state.marks[: 0 if which else len(state.marks)]
        _advance(ring, int(_cell(state, slot)) if which else slot, values, marks)
        if ring.count == 0:
            values[ring.position] = value if mark == SOUND or which == FINE else math.nan
            if which == FINE:
                marks[ring.position] = mark
        elif mark == SOUND:
            values[ring.position] += turn(state, value - values[ring.position]) / (ring.count + 1)
        ring.count += mark == SOUND


@part
def remark(state: State, first: int, last: int, old: int, new: int) -> None:
    """Change the marks of a range of slots."""
    ring = state.calendar.rings[FINE]
    for slot in range(max(first, ring.head - ring.length + 1, 0), min(last, ring.head) + 1):
        if state.marks[index_of(ring, slot)] == old:
            state.marks[index_of(ring, slot)] = new


@part
def _coarse_value(state: State, slot: int) -> float:
    ring, place = state.calendar.rings[COARSE], _cell(state, slot) - 0.5
    cell = int(np.floor(place))
    left, right = index_of(ring, cell), index_of(ring, cell + 1)
    if left < 0 or right < 0:
        return math.nan
    return state.coarse[left] + (place - cell) * turn(
        state, state.coarse[right] - state.coarse[left]
    )


@part(inline=True)
def value_at(state: State, slot: int, season: int) -> float:
    """The sound value of a slot, at the present level, or NaN."""
    calendar, rings = state.calendar, state.calendar.rings
    index = index_of(rings[FINE], slot)
    if index >= 0:
        value = state.fine[np.uintp(index)] if state.marks[np.uintp(index)] == SOUND else math.nan
    elif rings[COARSE].length and 0 <= slot < rings[FINE].head:
        value = _coarse_value(state, slot)
    else:
        return math.nan
    for shift in range(tuning.SHIFTS):
        if slot >= calendar.shifted[shift]:
            break
        value += calendar.shifts[shift, season]
    return value


@part
def _month_start(month: int) -> int:
    """The day since 1970 on which a month begins, counting months from March of the year 0."""
    year = month // 12
    return (
        365 * year + year // 4 - year // 100 + year // 400 + (153 * (month % 12) + 2) // 5 - 719_468
    )


@part
def month_lag(state: State, day: int, back: int) -> int:
    """The slots since the same day so many months before, or 0 if that month has no such day.

    The last day, and those after the 28th, are counted from the month's end.
    """
    month = int((day + 719_468) / 30.436875) + 1
    while _month_start(month) > day:
        month -= 1
    from_end = day >= min(_month_start(month) + 28, _month_start(month + 1) - 1)
    then = day - _month_start(month + from_end) + _month_start(month + from_end - back)
    if not from_end and then >= _month_start(month - back + 1) - 1:
        return 0
    return int((day - then) * DAY_SECONDS / state.history.interval + 0.5)


@part(inline=True)
def _lag(state: State, row: Record, season: int, back: int) -> int:
    if season < MONTH or row.day == state.calendar.day:
        return state.calendar.lags[season, back]
    return month_lag(state, row.day, back + 1)


@part(inline=True)
def turn_calendar(state: State, row: Record) -> None:
    """Keep the month's lags for the rest of the row's day."""
    if row.day != state.calendar.day and row.seasons > MONTH:
        for back in range(3):
            state.calendar.lags[MONTH, back] = _lag(state, row, MONTH, back)
        state.calendar.day = row.day


@part(inline=True)
def has_begun(state: State, row: Record, season: int) -> bool:
    """Whether the series has such a season, and is older than its period."""
    if season == MONTH:
        return row.seasons > MONTH
    return 0 < state.calendar.lags[season, 0] <= row.slot


@part(inline=True)
def _middle(a: float, b: float, c: float) -> float:
    return max(min(a, b), min(max(a, b), c))


@part(inline=True)
def look_back(state: State, row: Record, season: int) -> None:
    """Fill in the season's value, step and jump, from the same place in its earlier periods."""
    track, calendar, sample = state.track, state.calendar, row.sample
    row.values[season], row.steps[season], row.jumps[season] = math.nan, math.nan, 0.0
    period = calendar.lags[season, 0]
    if not has_begun(state, row, season):
        return
    skipped, ahead = 0, row.slot - calendar.rings[FINE].head
    if ahead > period and season < MONTH:
        skipped = (ahead - 1) // period * period
    values = steps = 0
    total, low, high = 0.0, math.inf, -math.inf
    for back in range(tuning.CYCLES if season in (DAY, CYCLE) else 3):
        slots = _lag(state, row, season, back)
        value = value_at(state, row.slot - skipped - slots, season) if slots else math.nan
        if not math.isnan(value):
            rise = calendar.slope * (skipped + slots)
            sample[values], values = turn(state, value + rise - track.last), values + 1
            before = math.nan if season == MONTH else value_at(state, track.slot - slots, season)
            step = turn(state, value - before)
            if not math.isnan(step):
                sample[tuning.CYCLES + steps], steps = step, steps + 1
                total, low, high = total + step, min(low, step), max(high, step)
    if values:
        middle = _middle(sample[0], sample[1], sample[2]) if values > 2 else sample[0]
        if values == 2 and abs(sample[1]) < abs(middle):
            middle = sample[1]
        row.values[season] = track.last + middle
    if steps > 2:
        row.steps[season] = (total - low - high) / (steps - 2)
        jump = _middle(sample[tuning.CYCLES], sample[tuning.CYCLES + 1], sample[tuning.CYCLES + 2])
        row.jumps[season] = jump
    elif steps:
        row.steps[season] = low if abs(low) < abs(high) else high
        row.jumps[season] = row.steps[season] * (steps == 2 and low * high > 0)
    elif season == MONTH and values > 1:  # The day before may have had other lags.
        row.steps[season] = turn(state, row.values[season] - track.monthly)
        row.jumps[season] = 0.0 if math.isnan(row.steps[season]) else row.steps[season]


@part
def recurs(state: State, row: Record, value: float, tolerance: float) -> bool:
    """Whether a refused value keeps a schedule. If so, its two forerunners become sound."""
    ring, run = state.calendar.rings[FINE], state.run
    if row.slot > run.start + 1 and not run.scheduled:
        return False
    for season in range(DAY, row.seasons):
        first = -1
        for back in range(3):
            slots = _lag(state, row, season, back)
            index = index_of(ring, row.slot - slots) if slots else -1
            if index < 0 or state.marks[index] != REFUSED:
                continue
            if row.wild and state.fine[index] == value:
                continue  # A sentinel is never normal.
            before = index_of(ring, run.start - slots - 2)
            if not run.scheduled and before >= 0 and state.marks[before] == REFUSED:
                continue  # That run began at another time.
            if (
                abs(turn(state, state.fine[index] + state.calendar.slope * slots - value))
                < tolerance
            ):
                if first >= 0:
                    state.marks[first] = state.marks[index] = SOUND
                    run.scheduled = True
                    return True
                first = index
    return False
