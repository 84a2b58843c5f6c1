"""What the series should be whatever its last few rows were: a season's value and a slow offset.

A fault that the experts follow from row to row still shows against it.
"""

import math

from river_ext._numba import part
from river_ext.filters import judging
from river_ext.filters.judging import GROSS, TINY, Record
from river_ext.forecasting import past, tuning
from river_ext.forecasting.state import (
    CURRENT,
    DAY,
    LEVEL,
    PARKED,
    REFUSED,
    SEASONS,
    SOUND,
    WEEK,
    State,
)


@part(inline=True)
def is_wild(state: State, value: float) -> bool:
    """Absurd for this series, or no angle."""
    regime, full = state.regimes[CURRENT], state.settings.circular
    if full:
        return abs(value) > full
    return judging.is_absurd(value, regime.mean, judging.spread(regime))


@part(inline=True)
def expect(state: State, row: Record) -> None:
    """Fill in each season's baseline, and choose one. A season with no value copies the best."""
    regime, last = state.regimes[CURRENT], state.track.last
    row.values[LEVEL], row.leader = state.calendar.slope * (row.slot - regime.slot), LEVEL
    for season in range(SEASONS):
        if math.isnan(row.values[season]):
            row.baselines[season] = row.baselines[row.leader]
        else:
            baseline = row.values[season] + regime.offsets[season]
            row.baselines[season] = last + past.turn(state, baseline - last)
            if regime.losses[season] < regime.losses[row.leader]:
                row.leader = season


@part(inline=True)
def compare(state: State, row: Record, value: float) -> None:
    """Charge each season for its error. A gross one counts no more than the threshold allows."""
    regime = state.regimes[CURRENT]
    rate = 1 / min(regime.rows + 1, 2 * tuning.LOSS_MEMORY * past.pace(state))
    most = 4 * GROSS * regime.baseline.threshold * row.baseline_width
    for season in range(SEASONS):
        error = min(abs(value - row.baselines[season]), most)
        regime.losses[season] += rate * (error - regime.losses[season] + TINY)
    for season in range(DAY, SEASONS):
        if not past.has_begun(state, row, season):
            regime.losses[season] = tuning.HANDICAP * regime.losses[row.leader]


@part(inline=True)
def learn(state: State, row: Record, value: float) -> None:
    """Take a sound row."""
    regime = state.regimes[CURRENT]
    regime.rows += 1
    # After a gap the row says more, but not after refusals.
    gap = max(row.slot - state.calendar.rings[past.FINE].head, 1)
    rate = min(gap / min(regime.rows, tuning.LEVEL_MEMORY), 1.0)
    regime.offsets[LEVEL] += row.values[LEVEL]
    slow = min(gap / min(regime.rows, tuning.LEVEL_MEMORY * past.pace(state)), 1.0)
    for season in range(SEASONS):
        if not math.isnan(row.values[season]):
            regime.offsets[season] += (slow if season in (DAY, WEEK) else rate) * (
                value - row.baselines[season]
            )
    track = state.track  # The offsets now have a part of what it was displaced by.
    away = 2 * abs(value - row.baselines[row.leader]) > abs(track.displaced) > row.width
    track.displaced *= (1 - (slow if row.leader in (DAY, WEEK) else rate)) * away
    regime.slot, deviation = row.slot, value - regime.mean
    rate = 1 / min(regime.rows, 4 * tuning.LOSS_MEMORY)
    regime.mean += rate * deviation
    regime.variance = (1 - rate) * (regime.variance + rate * (deviation**2 + TINY**2))
    regime.low, regime.high = min(regime.low, value), max(regime.high, value)


@part
def note_refusal(state: State, row: Record, value: float, reset: bool) -> None:
    """Keep what it takes to make a new level of the refused rows, unless they are stuck."""
    run, history = state.run, state.history
    if history.streak == 0 or reset:
        run.start, run.evidence, run.roughness = row.slot, 0, 0.0
        run.abrupt = run.scheduled = False
    run.abrupt |= row.abrupt
    if row.repeated and not reset and (row.wild or history.repeats <= 0.5):
        return
    run.evidence += 1
    rate = 1 / min(run.evidence, tuning.JUMP_MEMORY)
    for season in range(SEASONS):
        run.residuals[season] += rate * (value - row.baselines[season] - run.residuals[season])
    if run.evidence > 1:
        step = abs(past.turn(state, value - state.history.last))
        run.roughness += (step - run.roughness) / min(run.evidence - 1, tuning.LEVEL_MEMORY)


@part(inline=True)
def is_lasting(state: State, row: Record) -> bool:
    """Whether the refusals are a new level. A change of a season's shape needs a day to tell."""
    patience = min(tuning.PATIENCE, state.regimes[CURRENT].rows // 4)
    if row.leader != LEVEL and not state.run.abrupt:
        patience = max(patience, state.calendar.lags[DAY, 0])
    return state.run.evidence >= patience


@part
def shift(state: State, row: Record) -> None:
    """Move to the level of the refused rows, and park the old one unless an older is."""
    regime, run = state.regimes[CURRENT], state.run
    if run.parked_for == 0 or regime.rows > state.regimes[PARKED].rows:
        state.regimes[PARKED] = regime
    run.parked_for = tuning.PARKED_ROWS
    past.add_shift(state.calendar, run.start)
    for season in range(SEASONS):
        known = not math.isnan(row.values[season])
        state.calendar.shifts[0, season] = run.residuals[season if known else LEVEL]
    regime.offsets[LEVEL] += run.residuals[LEVEL]
    regime.mean += run.residuals[LEVEL]
    regime.rows = min(regime.rows, int(tuning.YOUNG))
    regime.step.usual = max(regime.step.usual, run.roughness / 2)
    regime.baseline.usual = max(regime.baseline.usual, run.roughness)
    past.remark(state, run.start, row.slot, REFUSED, SOUND)


@part(inline=True)
def _is_junk(state: State) -> bool:
    """Whether the present regime's noise swamps all that the parked one knew."""
    parked = state.regimes[PARKED]
    return state.regimes[CURRENT].step.usual > parked.high - parked.low > 0


@part
def is_back(state: State, row: Record, value: float, score: float) -> bool:
    """Whether the row belongs to the parked level."""
    parked, shift = state.regimes[PARKED], state.calendar.shifts[0, row.leader]
    if _is_junk(state):
        last, room = state.history.last, parked.high - parked.low
        return value != last and max(abs(value - parked.mean), abs(last - parked.mean)) < room
    residual = past.turn(state, value - row.baselines[row.leader] + shift)
    limit = min(parked.baseline.threshold * parked.baseline.usual, abs(shift) / 2)
    return score > 1 and abs(residual) < limit


@part
def recover(state: State, row: Record) -> None:
    """Go back to the parked level."""
    regime, parked, calendar = state.regimes[CURRENT], state.regimes[PARKED], state.calendar
    if _is_junk(state):
        past.remark(state, parked.slot + 1, row.slot, SOUND, REFUSED)
        for shift in range(tuning.SHIFTS):
            for season in range(SEASONS if calendar.shifted[shift] > parked.slot else 0):
                calendar.shifts[shift, season] = 0.0
        state.track.drift = calendar.slope
    else:
        past.add_shift(calendar, row.slot)
        for season in range(SEASONS):
            calendar.shifts[0, season] = -calendar.shifts[0, season]
        parked.offsets[LEVEL] = regime.offsets[LEVEL] + calendar.shifts[0, LEVEL]
        parked.slot = regime.slot
    state.regimes[CURRENT], state.run.parked_for = parked, 0
