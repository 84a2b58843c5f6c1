"""One row's way through the forecaster: predict it, judge it, and learn it.

A row is judged twice: against the vote, which sees a jump, and against the baseline, which sees
whatever lasts. The prediction follows a jump once the next row bears it out, whether or not the
baseline goes on refusing those rows.
"""

import math

import numpy as np

from river_ext._numba import part
from river_ext.filters import judging
from river_ext.filters.judging import (
    FILTERED,
    GROSS,
    LEARNED,
    LEVEL_SHIFT,
    NO_REASON,
    PASSED,
    RECOVERED,
    UNLABELLED,
    WARM_UP,
    Record,
)
from river_ext.forecasting import baseline, experts, jumps, past, scales, survey, tuning, warm_up
from river_ext.forecasting.expecting import expect
from river_ext.forecasting.past import FINE
from river_ext.forecasting.state import (
    CURRENT,
    DAY,
    EMPTY,
    LEVEL,
    REFUSED,
    SEASONS,
    SOUND,
    WEEK,
    State,
)


@part
def _is_reset(state: State, row: Record, value: float) -> bool:
    """A counter has begun again."""
    most = 2 * row.limit + 2 * max(row.vote - state.track.last, 0.0)
    return state.track.rises >= tuning.RISES and 0 <= value < min(most, state.track.last / 2)


@part
def _change_level(state: State, row: Record, value: float, returning: bool) -> None:
    """Go on from this row, in a new regime or in the parked one."""
    if returning:
        baseline.recover(state, row)
    else:
        baseline.shift(state, row)
    regime = state.regimes[CURRENT]
    regime.low, regime.high = min(regime.low, value), max(regime.high, value)
    experts.restart(state.track, value, row.slot, row.time)
    state.run.peak, state.run.evidence, state.history.streak = 0.0, 0, 0


@part
def _excuse(state: State, row: Record, value: float) -> None:
    """Measure a row that is far from the baseline against another season's, if there is cause."""
    track, regime = state.track, state.regimes[CURRENT]
    # The series has gone on as it was, so it is the baseline that has jumped.
    broken = not row.eventful and state.history.streak == 0 and abs(row.deviation) > GROSS * row.far
    for season in range(SEASONS):
        deviation = value - row.baselines[season]
        punctual = 2 * track.jump_losses[season] < track.jump_losses[LEVEL]
        scheduled = punctual or (season != LEVEL and row.level == row.jumps[season] != 0)
        if (scheduled or broken or season == WEEK) and 4 * abs(deviation) < abs(row.deviation):
            room = regime.step.threshold * track.jump_error * abs(value - row.baselines[LEVEL])
            row.deviation, row.far = deviation, max(row.far, room, broken * abs(deviation))
    first_week = row.leader == DAY and math.isnan(row.values[WEEK])
    if first_week and regime.low - row.far <= value <= regime.high:
        row.far = math.inf  # It may be a weekend.


@part(inline=True)
def _score(state: State, row: Record, value: float) -> float:
    """The larger of the row's two sizes, each over its threshold."""
    track, regime, residual = state.track, state.regimes[CURRENT], value - row.vote
    row.eventful = row.scheduled or track.jump != 0 or abs(residual) > row.jump
    row.level, row.deviation, limit = 0.0, value - row.baselines[row.leader], row.limit
    youth = 1 + tuning.YOUNG / (regime.rows + 1)
    row.far = regime.baseline.threshold * row.baseline_width * youth
    if row.eventful:
        row.level = jumps.nearest_level(state, row, residual)
        if row.level != 0 and row.level != track.jump:
            limit = max(limit, regime.step.threshold * track.jump_error * abs(row.level))
    if abs(row.deviation) > row.far:
        _excuse(state, row, value)
    if row.foreseen == 0:
        limit, row.far = max(limit, track.habit), max(row.far, track.habit)
    row.abrupt = abs(residual - row.level) > limit
    return min(max(abs(residual - row.level) / limit, abs(row.deviation) / row.far), 1e50)


@part(inline=True)
def _learn(state: State, row: Record, value: float, refused: bool, sentinel: bool) -> int:
    """Update whatever a row may, short of a change of level. Returns its slot's mark."""
    residual, mark, lasted = value - row.vote - row.level, SOUND, 0.0
    if row.eventful:
        lasted = jumps.follow(state, row, value)
    else:
        experts.learn(state, row, value - state.track.last, True)
    if sentinel:
        mark = EMPTY
    elif refused and state.run.abrupt:
        tolerance = tuning.ALIKE * max(abs(row.deviation), abs(residual))
        steady = state.track.records < tuning.WORSENING
        mark = SOUND if steady and past.recurs(state, row, value, tolerance) else REFUSED
    if mark == SOUND:
        baseline.compare(state, row, value)
    if not refused:
        baseline.learn(state, row, value)
    scales.learn(state, row, residual, lasted)
    return mark


@part(inline=True)
def _judge_and_learn(state: State, row: Record, y: float, learn: bool, verdict: Record) -> None:
    history, run = state.history, state.run
    value = row.vote + past.turn(state, y - row.vote) if abs(y) <= state.settings.circular else y
    score, row.repeated = _score(state, row, value), judging.is_repeat(history, y)
    if abs(row.deviation) / row.far >= min(score, 1.0) and not state.settings.circular:
        verdict.baseline = max(value - row.deviation, verdict.floor)
    row.wild = (score > 1 or row.eventful) and baseline.is_wild(state, y)
    reset = score > 1 and _is_reset(state, row, value)
    returning = run.parked_for > 0 and baseline.is_back(state, row, value, score)
    judging.rule(verdict, 0.0 if reset else score, row.repeated, history.streak)
    if returning:
        judging.adopt(verdict, RECOVERED)
    if not learn:
        return

    refused, mark = verdict.status == FILTERED, SOUND
    if refused or reset:
        baseline.note_refusal(state, row, value, reset)
    history.streak = history.streak + 1 if refused else 0
    if row.scheduled:
        jumps.note_schedule(state, row, value - row.vote)
    if refused and baseline.is_lasting(state, row):
        judging.adopt(verdict, LEVEL_SHIFT)
        refused = False
    if reset or verdict.reason in (LEVEL_SHIFT, RECOVERED):
        _change_level(state, row, value, returning)
    else:
        mark = _learn(state, row, value, refused, refused and row.wild and row.repeated)
    past.write(state, row.slot, value, mark)
    past.turn_calendar(state, row)
    run.parked_for -= run.parked_for > 0
    judging.note_target(history, y, row.repeated, refused, refused and row.wild)


@part
def _judge_late(state: State, row: Record, y: float, verdict: Record) -> None:
    """Against the nearest sound value, or the baseline if that is nearer."""
    regime, distance = state.regimes[CURRENT], 0
    near, oldest = math.nan, max(state.calendar.rings[FINE].head - len(state.fine) + 1, 0)
    while math.isnan(near) and distance < len(state.fine):
        for slot in (max(row.slot, oldest) - distance, max(row.slot, oldest) + distance):
            index = past.index_of(state.calendar.rings[FINE], slot)
            if index >= 0 and state.marks[index] == SOUND:
                near = state.fine[index]
        distance += 1
    distance += max(oldest - row.slot, 0)
    usual = row.baselines[row.leader]
    width = row.baseline_width * math.sqrt(1 + distance / tuning.LEVEL_MEMORY)
    verdict.prediction = usual if math.isnan(near) or row.leader != LEVEL else near
    verdict.half_width = width * regime.quantile
    if not math.isnan(y):
        residual = abs(past.turn(state, y - usual))
        residual = residual if math.isnan(near) else min(residual, abs(past.turn(state, y - near)))
        limit = max(regime.baseline.threshold * width, state.track.habit)
        judging.rule(verdict, min(residual / limit, 1e50), False, 0)


@part(inline=True)
def _is_astray(state: State, row: Record, learn: bool) -> bool:
    """Whether the row's time is too far off for it to be the next. One such row moves no clock."""
    history, gap = state.history, row.time - state.history.time
    if not learn:
        return gap < 0
    leap = max(tuning.LEAP, state.calendar.rings[FINE].length * history.interval)
    return gap < -tuning.LATE * history.interval or (gap > leap and state.calendar.astray == 0)


@part(inline=True)
def _note_reading(state: State, row: Record, y: float, scratch: np.ndarray) -> None:
    history = state.history
    reading, state.calendar.astray = state.readings[(history.rows - 1) % WARM_UP], 0
    reading.time, reading.clock, reading.value = row.time, row.clock, y
    if history.rows <= WARM_UP:
        gap = survey.usual_gap(state, row.sample)
        history.interval = gap if gap > 0 else history.interval
    elif history.rows % tuning.SURVEY == 0 or history.rows == tuning.SURVEY // 2:
        survey.survey(state, row, scratch)


@part
def observe(
    state: State, row: Record, y: float, learn: bool, verdict: Record, scratch: np.ndarray
) -> bool:
    """Judge a row whose time and clock are set. False if the state needs room for `row.slot`."""
    history, calendar, dated = state.history, state.calendar, not math.isnan(row.time)
    if not dated:
        row.time, row.clock = history.time + history.interval, history.clock + history.interval
    # A missing value with no time still takes its turn.
    ticks, learn = learn and not dated, learn and not math.isnan(y)
    verdict.status, verdict.reason, verdict.score = UNLABELLED, NO_REASON, 0.0
    verdict.floor, verdict.wandering, verdict.baseline = -math.inf, history.wandering, math.nan
    if history.rows < WARM_UP:
        warm_up.predict(state, row, y, learn, verdict)
    else:
        astray, row.slot = _is_astray(state, row, learn), past.slot_at(state, row.clock)
        if not astray:
            row.slot = max(row.slot, calendar.rings[FINE].head)
            if learn and not past.has_room(state, row.slot):
                return False
        regime, track = state.regimes[CURRENT], state.track
        verdict.prediction = expect(state, row)
        verdict.half_width = max(row.width, track.jump_error * abs(row.foreseen)) * regime.quantile
        if regime.low >= 0 and track.last + track.followed * track.jump >= 0:
            verdict.floor = 0.0
        if astray and row.time < history.time:
            _judge_late(state, row, y, verdict)
        elif not math.isnan(y):
            _judge_and_learn(state, row, y, learn and not astray, verdict)
        if astray and learn:
            verdict.status = PASSED if verdict.status == LEARNED else verdict.status
            calendar.astray, learn = calendar.astray + 1, False
            history.stale = calendar.astray >= tuning.REWIND
    if state.settings.circular:
        verdict.prediction, verdict.floor = verdict.prediction % state.settings.circular, -math.inf
    verdict.prediction = max(verdict.prediction, verdict.floor)
    if (learn or ticks) and (row.time > history.time or history.rows <= 1):
        history.time, history.clock = row.time, row.clock
    if learn:
        history.dated |= dated
        _note_reading(state, row, y, scratch)
    return True
