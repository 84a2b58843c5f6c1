"""Now and then, look over the past: for the interval, a cycle, a trend, and a want of any level."""

import math

import numpy as np

from river_ext._numba import LANES, part
from river_ext.filters.judging import SCREEN, WARM_UP, Record, least_scale, median, screen
from river_ext.forecasting import experts, past, tuning
from river_ext.forecasting.past import COARSE, DAY_SECONDS, FINE, MONTH_SECONDS
from river_ext.forecasting.state import (
    CURRENT,
    CYCLE,
    DAY,
    EMPTY,
    LEVEL,
    REFUSED,
    SOUND,
    WEEK,
    State,
)

SCRATCH = 1024 + tuning.LONGEST_CYCLE  # The slots in which a cycle is sought.
_PAIRS = WARM_UP - 1


@part
def usual_gap(state: State, sample: np.ndarray) -> float:
    """The median gap of the latest rows, without a clock's jitter. NaN if they have none."""
    rows, count = state.history.rows, 0
    for number in range(max(rows - WARM_UP, 0) + 1, rows):
        gap = state.readings[number % WARM_UP].time - state.readings[(number - 1) % WARM_UP].time
        if gap > 0:
            sample[count], count = gap, count + 1
    if count == 0:
        return math.nan
    median(sample, count)
    gap = sample[(count - 1) // 2]
    for unit in (MONTH_SECONDS, DAY_SECONDS, 3600.0, 60.0, 1.0, 0.001):
        even = unit * np.floor(gap / unit + 0.5)
        if abs(gap - even) < unit * (
            0.085 if unit == MONTH_SECONDS and gap % (7 * DAY_SECONDS) else 0.045
        ):
            return even if even > 0 else gap
    return gap


@part(fastmath=True)
def _distance(a: np.ndarray, b: np.ndarray) -> float:
    total = np.float32(0)
    for index in range(len(a)):
        total += (a[index] - b[index]) * (a[index] - b[index])
    return float(total) / len(a)


@part
def _clip(series: np.ndarray) -> None:
    """At the third largest size, since what comes only twice makes no cycle."""
    first = second = third = np.float32(0)
    for value in series:
        third = max(third, min(second, abs(value)))
        second, first = max(second, min(first, abs(value))), max(first, abs(value))
    for index in range(len(series)):
        series[index] = min(max(series[index], -third), third) / third if third > 0 else 0.0


@part
def _likest_lag(series: np.ndarray) -> tuple[int, float]:
    """As YIN finds a pitch: the lag whose differences are least beside those of shorter lags."""
    best, least, total, falling = 0, tuning.PERIODIC, 0.0, False
    for lag in range(1, min(tuning.LONGEST_CYCLE, len(series) // 2) + 1):
        start = max(lag, len(series) - 1024)
        distance = _distance(series[start:], series[start - lag : len(series) - lag])
        total += distance
        ratio = distance * lag / total + 2 / math.sqrt(len(series) - start) * (
            distance * lag / total
        )
        # A multiple must do clearly better than the cycle itself.
        falling = (
            ratio < (least if falling or lag < 1.5 * best else 0.85 * least - 0.001) and lag > 1
        )
        if falling:
            best, least = lag, ratio
    return best, least


@part
def _are_akin(lag: int, other: int) -> bool:
    """One is nearly a multiple of the other, or there is none."""
    short, long = min(lag, other), max(lag, other)
    return short == 0 or abs(long - short * ((long + short // 2) // short)) <= long // 32


@part
def _find_cycle(state: State, scratch: np.ndarray) -> None:
    """In the values, which show a smooth one, and in their steps, which show a sharp one."""
    calendar, regime, ring = state.calendar, state.regimes[CURRENT], state.calendar.rings[FINE]
    series, best, least = scratch[: min(ring.head + 1, len(scratch))], 0, math.inf
    slope = calendar.slope * (calendar.shifted[0] <= max(ring.head - len(series), 0))
    for of_steps in (False, True):
        before, unit = state.track.last, 1 / regime.step.usual
        for back in range(len(series)):
            index = past.index_of(ring, ring.head - back)
            value = before if state.marks[index] == EMPTY else state.fine[index] + slope * back
            change = past.turn(state, value - (before if of_steps else state.track.last)) * unit
            series[len(series) - 1 - back], before = min(max(change, -1e30), 1e30), value
        _clip(series)
        lag, ratio = _likest_lag(series)
        if lag and ratio < least:
            best, least = lag, ratio
    if best in (calendar.lags[DAY, 0], calendar.lags[WEEK, 0]):
        best = 0
    old = calendar.lags[CYCLE, 0]
    if old and 2 * regime.losses[CYCLE] < regime.losses[LEVEL] and _are_akin(best, old):
        past.set_lags(state, CYCLE, best or old)  # One that works is at most refined.
    elif best != old:
        past.set_lags(state, CYCLE, best)
        regime.losses[CYCLE] = regime.losses[LEVEL] * tuning.HANDICAP
        experts.reset(state.track, CYCLE)


@part
def _moves(state: State, lag: int, span: int, sample: np.ndarray) -> int:
    """Sample how far the series has moved over a lag. Returns the sample's size."""
    count = 0
    for pair in range(_PAIRS):
        slot = state.calendar.rings[FINE].head - pair * (span - lag) // _PAIRS
        move = past.value_at(state, slot, LEVEL) - past.value_at(state, slot - lag, LEVEL)
        if not math.isnan(move):
            sample[count], count = move, count + 1
    return count


@part
def _usual_move(state: State, lag: int, span: int, sample: np.ndarray) -> float:
    count = _moves(state, lag, span, sample)
    for index in range(count):
        sample[index] = abs(sample[index])
    if count <= _PAIRS // 2:
        return math.nan
    median(sample, count)
    return (sample[count // 2] + sample[2 * count // 3]) / 2


@part
def _whole_periods(state: State, lag: int, most: int) -> int:
    """The lag as a multiple of the season that fits best, of those no longer than `most`."""
    period, least, losses = 1, math.inf, state.regimes[CURRENT].losses
    for season in (DAY, WEEK, CYCLE):
        if 0 < state.calendar.lags[season, 0] <= most and losses[season] < least:
            period, least = state.calendar.lags[season, 0], losses[season]
    return max(lag // period, 1) * period


@part
def _find_trend(state: State, sample: np.ndarray) -> None:
    calendar, rings = state.calendar, state.calendar.rings
    cells = int(rings[COARSE].length * tuning.CELL / state.history.interval)
    span = min(rings[FINE].head, max(rings[FINE].length, cells) - 1)
    lag, slope, cycle = _whole_periods(state, span // 4, span // 2), 0.0, calendar.lags[CYCLE, 0]
    if lag < 4 * cycle <= 2 * span + 4:  # Part of a long cycle would look like a trend.
        lag = max(lag // cycle, 1) * cycle
    count = _moves(state, lag, span, sample)
    if count > _PAIRS // 2:
        middle = median(sample, count)
        if sample[count // 10] * sample[count - 1 - count // 10] > 0:
            slope = middle / lag
    calendar.slope = slope
    short = _whole_periods(state, lag // 8, lag // 4)
    ratio = _usual_move(state, lag, span, sample) / _usual_move(state, short, span, sample)
    if 0 < ratio < math.inf and lag > short and lag >= calendar.lags[DAY, 0]:
        calendar.surveys += 1
        growth = math.log(ratio) * math.log(8) / math.log(lag / short)
        rate = 2 / (min(calendar.surveys, 48) + 1)  # The later ones have seen further.
        calendar.wandering += rate * (min(growth, 1.2) - calendar.wandering)


@part
def _step_around(state: State, slot: int) -> float:
    """As the values were, refused or not. NaN if they are not there."""
    ring = state.calendar.rings[FINE]
    before, after = past.index_of(ring, slot - 2), past.index_of(ring, slot + 1)
    if min(before, after) < 0 or EMPTY in (state.marks[before], state.marks[after]):
        return math.nan
    return state.fine[after] - state.fine[before]


@part
def _excuse_shifts(state: State) -> None:
    """A shift of level that also came one period before was that season's own step."""
    calendar, slot = state.calendar, state.calendar.shifted[0]
    for season in (DAY, WEEK, CYCLE):
        earlier, step = slot - calendar.lags[season, 0], _step_around(state, slot)
        alike = abs(_step_around(state, earlier) - step) < tuning.ALIKE * abs(step)
        if earlier < slot and alike and 2 * abs(step) > abs(calendar.shifts[0, LEVEL]):
            past.drop_shifts(calendar)
            past.remark(state, earlier - 1, earlier + 1, REFUSED, SOUND)
            state.run.parked_for = 0


@part
def _refit_offsets(state: State, row: Record) -> None:
    """The seasons' values have changed, so take their offsets from the latest rows again."""
    regime, head, clock = state.regimes[CURRENT], state.calendar.rings[FINE].head, row.clock
    for season in range(DAY, row.seasons):
        count = 0
        for back in range(0, 2 * LANES, 2):
            row.slot, row.clock = head - back, clock - back * state.history.interval
            past.date(state, row)
            past.look_back(state, row, season)
            offset = past.turn(state, past.value_at(state, row.slot, season) - row.values[season])
            if not math.isnan(offset):
                row.inputs[count], count = offset, count + 1
        if count:
            regime.offsets[season] = median(row.inputs, count)


@part
def _has_shrunk(state: State, sample: np.ndarray) -> bool:
    """Whether the latest rows all lie within a sliver of the scale, and do not merely rest."""
    regime = state.regimes[CURRENT]
    for index in range(WARM_UP):
        sample[index] = state.readings[index].value
    span = screen(sample, WARM_UP)[1] / SCREEN
    return 0 < tuning.SHRUNK * span < max(regime.step.usual, least_scale(state.history, regime))


@part
def survey(state: State, row: Record, scratch: np.ndarray) -> None:
    history, calendar = state.history, state.calendar
    day = calendar.lags[DAY, 0] * (calendar.lags[DAY, 0] < history.rows)
    calendar.shrunk = calendar.shrunk + 1 if _has_shrunk(state, row.sample) else 0
    history.stale = calendar.shrunk > 1 + day / tuning.SURVEY  # Not for one quiet night.
    gap = usual_gap(state, row.sample)
    off_beat = gap > 1.5 * history.interval or gap < history.interval / 1.5
    calendar.off_beat = calendar.off_beat + 1 if off_beat else 0
    if calendar.off_beat > 2 or (off_beat and history.rows <= tuning.SURVEY):
        history.interval = gap
        past.begin(state, history.clock)
    elif calendar.rings[FINE].head >= WARM_UP - 1:
        before = calendar.lags[CYCLE, 0], calendar.shifted[0], calendar.slope
        # An older series has less to show that is new.
        rarity, surveys = history.rows // tuning.SETTLED, history.rows // tuning.SURVEY
        if surveys % 2 ** min(rarity, tuning.RAREST) == 0:
            _find_cycle(state, scratch)
        _excuse_shifts(state)
        if not state.settings.circular and (rarity < 2 or surveys % 2 == 0):
            _find_trend(state, row.sample)
        if before != (calendar.lags[CYCLE, 0], calendar.shifted[0], calendar.slope):
            _refit_offsets(state, row)
    levelless = calendar.slope != 0 or calendar.wandering > tuning.WANDERING
    history.wandering = levelless or state.settings.circular > 0
