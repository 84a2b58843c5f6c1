"""One reading in a tracker: is it in trouble, and in which incident?"""

import math

import numpy as np

from river_ext._numba import part
from river_ext.monitor import alarms, first_rows, lasting, records, signals, troubles, tuning
from river_ext.monitor.state import (
    ADOPTED,
    BRIEF,
    BURST,
    LABELS,
    LASTING,
    LEVEL_SHIFT,
    MEAN,
    NOISE_CHANGE,
    RECOVERED,
    REPEATED,
    RESIDUAL,
    RESIDUALS,
    ROUGHNESS,
    STUCK_VALUE,
    VALUE,
    VALUES,
    Record,
)


@part(inline=True)
def _watch(state: Record, seen: Record) -> tuple[float, float, float]:
    """How far past their records the value, the smooth signals and the roughness are."""
    value = seen.actual - seen.expected if state.watched == RESIDUALS else seen.actual
    brief, absurd = state.troubles[BRIEF], not state.floor <= value <= state.ceiling
    if not math.isfinite(value) or (absurd and seen.actual == state.sentinel):
        return 0.0, 0.0, 0.0  # A sentinel is news once, and says nothing of the key's values.
    if absurd:
        state.sentinel = seen.actual
    state.values += 1
    sharp = smooth = rough = 0.0
    if seen.score > 1 or not state.troubles[LASTING].number:  # Or it would break them as it lasts.
        sharp = signals.excess(state, VALUE, value)
    # Trouble teaches the level and the rhythm nothing, so that they show when it is over.
    young, shifted = state.values < tuning.SETTLED, lasting.is_shifted(state)
    sound = max(seen.score, sharp) <= 1 and (young or not (brief.number or shifted))
    signals.follow(state, min(max(value, state.floor), state.ceiling), seen.time, sound)
    if state.values >= tuning.SMOOTH_ROWS and not shifted:
        rough = signals.excess(state, ROUGHNESS, state.signals[ROUGHNESS].now)
        if not state.troubles[LASTING].number:
            for place in (MEAN, RESIDUAL):
                smooth = max(smooth, signals.excess(state, place, state.signals[place].now))
    signals.remember(state, seen.learning)
    if not brief.number or brief.rows > tuning.LASTING:
        signals.clip_to(state, state.signals[VALUE].low, state.signals[VALUE].high)
    if seen.wandering:  # Only the model knows what is far for such values.
        return seen.score * state.sensitivity / tuning.GRAVE, 0.0, 0.0
    return sharp, smooth, rough


@part(inline=True)
def _is_held(state: Record, actual: float) -> bool:
    """Whether the target has repeated itself for much longer than it usually does."""
    if actual != state.held_value:
        if state.held:
            records.note_size(state.repeats, float(state.held), state.block)
        state.held, state.held_value, state.held_since = 1, actual, state.now
        return False
    state.held += 1
    limit = max(tuning.STUCK_ROWS, tuning.LONGER * records.usual(state.repeats))
    return state.repeats.seen >= tuning.ENOUGH and state.held * state.sensitivity > limit


@part
def _add_to_brief(
    state: Record, seen: Record, position: int, flagged: bool, held: bool, kind: int
) -> None:
    trouble = state.troubles[BRIEF]
    if not trouble.number:
        troubles.begin(state, trouble, kind, state.now - seen.duration)
    if flagged:
        error = 0.0 if seen.reason == REPEATED else seen.actual - seen.expected
        troubles.note_side(state, trouble, error)
        troubles.add_flagged(state, trouble, state.now, seen.rows, seen.score)
    else:
        troubles.catch_up(state, trouble)
    trouble.stuck += seen.rows * (flagged and seen.reason == REPEATED)
    if held:  # It has been stuck since before that could be told.
        trouble.start = min(trouble.start, state.held_since)
        trouble.rows, trouble.stuck = max(trouble.rows, state.held), max(trouble.stuck, state.held)
    troubles.note_peak(trouble, seen.score, seen.actual, seen.expected, position)
    troubles.name(trouble)


@part(inline=True)
def _settle(state: Record, seen: Record, in_trouble: bool, told: np.ndarray) -> None:
    """Close the brief incident, or let it go on as a level shift."""
    brief = state.troubles[BRIEF]
    followed = brief.kind == LEVEL_SHIFT and seen.learning and not in_trouble
    if seen.reason == RECOVERED and lasting.is_shifted(state) and math.isnan(brief.alert_at):
        brief.number = 0  # Its rows were the way back.
    elif seen.reason == ADOPTED or followed:
        lasting.begin_shift(state, seen.reason == ADOPTED, told)
    elif state.count - brief.counted >= state.calm:
        troubles.close(state, brief, told)


@part(inline=True)
def _is_change(state: Record, seen: Record) -> bool:
    """Whether the model has adopted a change, and not merely found a better fit.

    Values have shown a real one in an alarm of late. Labels show it to the model alone.
    """
    recent = state.count - state.alarmed < 2 * tuning.LASTING
    return seen.reason == ADOPTED and (recent or state.watched == LABELS)


@part(inline=True)
def _group(
    state: Record,
    seen: Record,
    position: int,
    signs: tuple[float, ...],
    held: bool,
    told: np.ndarray,
) -> None:
    """Add the reading to the brief incident if it is in trouble, and alert if that is news."""
    brief, (sharp, smooth, rough) = state.troubles[BRIEF], signs
    excess, flagged = max(sharp, smooth, rough), seen.score > 1 or sharp > 1
    rested, changed = alarms.has_rested(state), _is_change(state, seen)
    news = excess > 1 and alarms.is_news(state, excess) and alarms.outdoes_shift(state, seen.score)
    if news and rested and not math.isnan(brief.alert_at) and brief.kind != STUCK_VALUE:
        troubles.close(state, brief, told)  # Worse has come since its alert.

    lingers = False
    if brief.number and not flagged and not lasting.is_shifted(state):
        away = troubles.is_away(brief, state.residual)
        brief.away += away
        # A wild value echoes in the smooth signals, which must not lengthen its incident.
        lingers = away or (excess > 1 and not brief.flagged)
    if flagged or held or news or changed or lingers:
        kind = LEVEL_SHIFT if changed else NOISE_CHANGE if rough > smooth else BURST
        _add_to_brief(state, seen, position, flagged, held, kind)
        news |= changed and rested and state.watched == LABELS
        if news or (math.isnan(brief.alert_at) and alarms.is_too_much(state, held, rested)):
            state.alarmed = state.count
            troubles.alert(state, brief, state.now, told)
    if brief.number:
        _settle(state, seen, flagged or held, told)


@part(inline=True)
def add_reading(state: Record, seen: Record, position: int, told: np.ndarray) -> None:
    brief, signs, held = state.troubles[BRIEF], (0.0, 0.0, 0.0), False
    if seen.watched > state.watched:
        state.watched, state.values = seen.watched, 0
    if state.watched >= VALUES and math.isfinite(seen.actual):
        held = _is_held(state, seen.actual)
        if state.values < tuning.FIRST_ROWS:
            first_rows.add(state, 0.0 if seen.wandering else seen.actual, told)
        else:
            signs = _watch(state, seen)
    _group(state, seen, position, signs, held, told)
    calm = not (brief.number or seen.wandering)
    if state.troubles[LASTING].number:
        lasting.go_on(state, seen, told)
    elif signals.has_drifted(state) and alarms.has_rested(state) and calm:
        lasting.begin_drift(state, seen, told)
