"""One reading in a tracker: is it in trouble, and in which incident?"""

import math

import numpy as np

from river_ext._numba import part
from river_ext.filters.judging import BURST_ROWS, WARM_UP
from river_ext.monitor import alarms, charts, first_rows, habits, incidents, lasting, stuck, tuning
from river_ext.monitor.state import (
    ADOPTED,
    BRIEF,
    BURST,
    LABELS,
    LAGGED,
    LASTING,
    LEVEL_SHIFT,
    MEAN,
    NOISE_CHANGE,
    RECOVERED,
    REPEATED,
    RESIDUAL,
    RESIDUALS,
    ROUGHNESS,
    VALUE,
    VALUES,
    Record,
)


@part(inline=True)
def _charted(state: Record, seen: Record) -> float:
    return seen.actual - seen.expected if state.watched == RESIDUALS else seen.actual


@part(inline=True)
def _watch(state: Record, seen: Record) -> tuple[float, float, float]:
    """How far past their limits the value, the smooth charts and the roughness are."""
    value, brief, errors = _charted(state, seen), state.incidents[BRIEF], state.watched == RESIDUALS
    if not math.isfinite(value) or seen.blames or (errors and state.misled):
        return 0.0, 0.0, 0.0
    if stuck.is_sentinel(state, seen):
        return tuning.GROSS, 0.0, 0.0  # It says nothing of the key's values.
    sharp, smooth, rough = charts.excess(state, VALUE, value, True), 0.0, 0.0
    if errors and state.score <= 1 and state.settled:
        # The model knows when rows are hard to predict, as with a feature missing.
        state.blurred = state.count + state.calm if sharp > 1 else state.blurred
        if state.count < state.blurred:
            return 0.0, 0.0, 0.0
    state.values += 1
    state.steady = state.steady if seen.wandering else state.values
    sharp *= state.score > 1 or not (state.incidents[LASTING].number or errors)
    # Trouble teaches the level and the rhythm nothing, so that they show when it is over.
    young, shifted = not state.settled, lasting.is_shifted(state)
    sound = max(state.score, sharp) <= 1 and (young or not (brief.number or shifted))
    charts.follow(state, value, seen.time, sound)
    if not (young or shifted or (state.held > 1 and stuck.is_at_rest(state))):
        rough = charts.excess(state, ROUGHNESS, state.charts[ROUGHNESS].now, True)
        if not state.incidents[LASTING].number:
            for place in (MEAN, RESIDUAL):
                smooth = max(smooth, charts.excess(state, place, state.charts[place].now, True))
    if state.values % tuning.LOT == 0:
        charts.remember(state, seen.learning)
    if seen.wandering or charts.is_slight(state, value):
        return 0.0, 0.0, rough * errors
    return sharp, smooth, rough


@part(inline=True)
def _note_jump(state: Record, seen: Record) -> None:
    state.jump = abs(seen.actual - state.held_value)
    state.largest_jump *= 1 - 1 / (4 * tuning.LONGEST)
    if state.jump > state.largest_jump and state.score <= 1 and not state.incidents[BRIEF].number:
        state.largest_jump = state.jump if state.values >= WARM_UP else 0.0


@part(inline=True)
def _has_jumped(state: Record, seen: Record) -> bool:
    """Whether the target has moved further at once than it ever does, and the features have not."""
    return tuning.WORSE * state.largest_jump < state.jump < 2 * abs(seen.actual - seen.expected)


@part
def _evidence(state: Record, seen: Record) -> float:
    """What a filtered row adds to the case for an alert. It is less within the control limits."""
    score = min(state.score, tuning.HEAVIEST_ROW)
    if state.watched >= VALUES and not (seen.blames or seen.wandering):
        residual = charts.excess(state, RESIDUAL, state.charts[RESIDUAL].now, False)
        excess = max(charts.excess(state, VALUE, _charted(state, seen), False), residual)
        if state.values <= WARM_UP:  # A model that was pooled or warm-started knows more.
            score /= math.sqrt(tuning.YOUNGEST)
        elif charts.is_slight(state, _charted(state, seen)):
            score = 0.0
        elif state.settled and _has_jumped(state, seen):
            score *= tuning.LEAST_WEIGHT  # However vague the features, no reading moves so fast.
        elif excess <= 1:
            score *= state.moves / math.sqrt(state.youth)
            # An error is not ordinary if only the key's youth keeps it within the limits.
            ordinary = state.watched == RESIDUALS and excess * state.youth <= 1
            score *= tuning.ORDINARY if ordinary else 1.0
    return seen.rows * score / tuning.LEAST_WEIGHT


@part
def _expected(state: Record, seen: Record) -> float:
    """What the row is in trouble for missing. A prediction from lags may have followed it."""
    if state.watched == RESIDUALS and seen.reason == ADOPTED and state.values > WARM_UP:
        return seen.actual - state.charts[MEAN].now  # The model has followed it.
    if state.watched != VALUES or seen.blames:
        return seen.expected
    if state.score > 1 or seen.wandering or state.values <= WARM_UP:
        return seen.expected if math.isnan(seen.baseline) else seen.baseline
    return state.baseline


@part
def _add_to_brief(state: Record, seen: Record, position: int, flagged: bool, kind: int) -> None:
    brief, expected = state.incidents[BRIEF], _expected(state, seen)
    if not brief.number:
        incidents.begin(state, brief, kind, state.now - seen.duration)
    # The tracker sees the target's runs for itself, and takes the judge's word for any others.
    repeated = seen.reason == REPEATED and (seen.blames or state.watched < VALUES)
    if flagged:
        error = 0.0 if repeated else seen.actual - expected
        steady = state.count - brief.counted == 1 and error * brief.error > 0
        brief.away, brief.error = brief.away + 1 if steady else max(brief.away - 2, 0), error
        incidents.add_flagged(state, brief, state.now, seen.rows, state.score)
        brief.evidence += _evidence(state, seen) if state.score > 1 else 0.0
        brief.repeated += seen.rows * repeated
        brief.blames |= seen.blames
        brief.sentinel |= stuck.is_sentinel(state, seen)
        brief.sentinel |= repeated and seen.actual != 0 and seen.score > stuck.ABSURD
    else:
        incidents.catch_up(state, brief)
    by_value = state.watched == VALUES and not seen.blames and math.isfinite(expected)
    size = abs(seen.actual - expected) if by_value else state.score
    incidents.note_row(state, brief, size, seen.actual, expected, position)
    incidents.name(brief)
    incidents.recall(state, brief)


@part
def _weigh(state: Record, seen: Record, excess: float, flagged: bool) -> float:
    """How far the brief incident is past what the key is used to, after a chart's excess."""
    brief = state.incidents[BRIEF]
    if brief.rows < BURST_ROWS and not brief.flagged:
        return 0.0
    lone = brief.rows == 1 and state.watched >= VALUES and not brief.sentinel
    if lasting.is_way_back(state, False):
        excess = 0.0
    elif lone:
        excess = min(excess, charts.lone_excess(state, _charted(state, seen)))
    if not brief.alarmed and max(excess, brief.excess) > 1:
        excess = brief.excess = max(excess, brief.excess)
        scheduled = habits.scheduled(state.weights, brief.start, brief.side)
        excess *= brief.sentinel or brief.weight > (1 + tuning.WORSE) / 2 * scheduled
    if flagged and math.isnan(brief.alert_at) and not lasting.is_way_back(state, False):
        over_habit = math.inf if brief.sentinel else brief.weight / brief.usual
        excess = max(excess, min(brief.evidence, over_habit) * state.sensitivity)
    return excess


@part
def _settle(state: Record, seen: Record, adopted: bool, flagged: bool, told: np.ndarray) -> None:
    """Close the brief incident, or let it go on as a level shift."""
    brief = state.incidents[BRIEF]
    if adopted or (brief.kind == LEVEL_SHIFT and seen.learning and not flagged):
        lasting.begin_shift(state, adopted, told)
    elif state.count - brief.counted >= state.calm:
        if brief.excess > 1:
            charts.settle(state, seen.learning)
        incidents.note_weight(state, brief)
        if brief.flagged or brief.rows >= BURST_ROWS or not math.isnan(brief.alert_at):
            incidents.close(state, brief, told)
        brief.number = 0


@part
def _group(
    state: Record, seen: Record, position: int, signs: tuple[float, ...], told: np.ndarray
) -> None:
    """Add the reading to the brief incident if it is in trouble, and sound any alarm."""
    brief, (sharp, smooth, rough) = state.incidents[BRIEF], signs
    excess, flagged = max(sharp, smooth, rough), state.score > 1 or sharp > 1
    adopted, novel, changed = seen.reason == ADOPTED and not state.misled, False, False
    # With lags, a model follows any level. A change that no row showed is one of dynamics.
    if adopted and (brief.number or seen.watched < LAGGED):
        # Errors and labels may show a change to the model alone. With values, the charts would
        # have seen it, and the model may only have found a better fit.
        rare, state.adopted_at = state.now - state.adopted_at > tuning.WEEK, state.now
        alone = state.watched == RESIDUALS and charts.leans(state)
        shown = brief.number > 0 and brief.flagged >= tuning.LOT
        slight = state.watched == RESIDUALS and charts.is_slight(state, state.charts[MEAN].now)
        novel = state.watched == LABELS or (rare and (alone or shown) and not slight)
        changed = novel or state.count - state.alarm.count < 2 * tuning.LASTING
    rested = alarms.is_over(state, state.alarm)
    worse = excess > max(1.0, brief.excess * (brief.away >= tuning.LOT))
    if brief.number and rested and worse and not math.isnan(brief.alert_at):
        incidents.note_weight(state, brief)
        incidents.close(state, brief, told)  # Worse has come since its alert.

    # A wild value echoes in the smooth charts, which must not lengthen its incident.
    lingers = excess > 1 and not (brief.number and brief.flagged and brief.alarmed)
    if brief.number and not flagged and not lasting.is_shifted(state):
        away = incidents.is_away(brief, state.residual)
        brief.away, lingers = brief.away + away, lingers or away
    if flagged or changed or lingers:
        kind = LEVEL_SHIFT if changed else NOISE_CHANGE if rough > smooth else BURST
        _add_to_brief(state, seen, position, flagged, kind)
        excess = _weigh(state, seen, excess, flagged)
        if excess > 1 or novel:
            alarms.sound(state, max(excess, 1.0))
        alarms.tell(state, told)
    if brief.number:
        _settle(state, seen, adopted, flagged, told)


@part(inline=True)
def _take(state: Record, seen: Record, position: int, told: np.ndarray) -> None:
    brief, signs = state.incidents[BRIEF], (0.0, 0.0, 0.0)
    if state.watched >= VALUES and math.isfinite(seen.actual):
        if state.watched == RESIDUALS:
            _note_jump(state, seen)
        stuck.follow(state, seen.actual, told)
        if state.misled and not (state.stuck or seen.blames or stuck.is_sentinel(state, seen)):
            state.score = min(state.score, 1.0)  # Its way back is no trouble of the key's.
        if state.values < WARM_UP:
            if first_rows.add(state, 0.0 if seen.wandering else seen.actual, told):
                return
        elif not state.stuck:
            signs = _watch(state, seen)
        flagged = state.score > 1 or signs[0] > 1
        if state.held >= BURST_ROWS and not state.stuck and stuck.has_begun(state, seen, flagged):
            stuck.begin(state, told)
        if not (state.stuck or seen.blames) and lasting.explains(state, _charted(state, seen)):
            state.incidents[LASTING].adopted |= (
                seen.reason == ADOPTED and state.watched == RESIDUALS
            )
            state.score, signs = min(state.score, 1.0), (0.0, 0.0, 0.0)
            if not brief.number:
                return
    if state.stuck:
        stuck.go_on(state, seen, position, told)
    elif brief.number or seen.reason == ADOPTED or max(state.score, max(signs)) > 1:
        _group(state, seen, position, signs, told)


@part(inline=True)
def add_reading(state: Record, seen: Record, position: int, told: np.ndarray) -> None:
    brief, shift, state.score = state.incidents[BRIEF], state.incidents[LASTING], seen.score
    if seen.watched % LAGGED > state.watched:
        state.watched, state.values, state.troubled = seen.watched % LAGGED, 0, 0
    if state.watched == RESIDUALS and seen.actual == seen.expected and not seen.blames:
        state.score = min(state.score, 1.0)  # A prediction that was held at zero, and was right.
    returned = seen.reason == RECOVERED or (
        seen.reason == ADOPTED and lasting.is_way_back(state, True)
    )
    if (
        returned
        and lasting.is_shifted(state)
        and not (state.stuck or (brief.number and brief.alert_at <= state.now))
    ):
        brief.number, state.misled = 0, 1  # Its rows were the way back.
    charted = state.watched >= VALUES and state.values >= WARM_UP and not seen.blames
    clipped = charted and not state.bounds.low <= _charted(state, seen) <= state.bounds.high
    _take(state, seen, position, told)
    if clipped:
        stuck.suspect(state, seen.actual)
    if state.misled and not state.stuck:
        mended = returned or seen.reason == ADOPTED
        state.misled = 0 if mended else state.calm if seen.score > 1 else state.misled - 1
    if shift.number:
        lasting.go_on(state, seen, returned, told)
    elif not brief.number and charts.has_drifted(state) and alarms.is_over(state, state.alarm):
        lasting.begin_drift(state, seen, told)
    for incident in state.incidents:
        if incident.number:
            incidents.update(state, incident, told)
            gross = incident.alarmed and (
                incident.excess >= tuning.GROSS or incident.rows >= tuning.LOT
            )
            if gross and incident.weight > incident.usual:
                charts.note_trouble(state)
