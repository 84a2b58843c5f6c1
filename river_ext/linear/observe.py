"""The kernels that Python calls: predict, or predict, judge and learn, for one row or many."""

import functools
import gc
import math
from typing import Any

import numpy as np
from numba import typeof, types

from river_ext._parts import part
from river_ext.linear import columns as stats
from river_ext.linear import recovery, regimes
from river_ext.linear.dicts import number_at, slot_at
from river_ext.linear.handle import state_at
from river_ext.linear.judging import judge
from river_ext.linear.learning import meet_young
from river_ext.linear.refit import refit
from river_ext.linear.solvers import sigmoid
from river_ext.linear.state import (
    FILTERED,
    INVALID,
    LARGEST,
    LEARNED,
    LEVEL_SHIFT,
    NO_REASON,
    RECOVERED,
    STUCK_VALUE,
    TARGET,
    UNLABELLED,
    WARM_UP_ROWS,
    WARMING,
    Record,
    State,
    outer,
)

UNKNOWN = -1  # A value with no slot yet, which Python must look at.
IGNORED = -2  # A value past a cap.


@part(inline=True)
def _baseline(state: State) -> float:
    columns, lags = state.columns, state.lags
    margin = columns[TARGET].weight
    for lag in range(len(lags)):
        if not math.isnan(lags[lag].clean):
            margin += columns[1 + lag].weight * (lags[lag].clean - columns[1 + lag].center)
    return margin


@outer(nogil=False)
def predict_row(address: int, slots: bytes, names: tuple, row: dict) -> float:
    """The margin for the named values, or NaN if one is absent or no number. Writes nothing."""
    state = state_at(address)
    margin = _baseline(state)
    for index in range(len(slots) // 8):
        readable, value = number_at(row, names, index)
        if not readable:
            return math.nan
        margin += stats.contribution(state.columns[slot_at(slots, index)], value)
    return margin


@part
def _clean_lags(state: State) -> None:
    """After a change of model, let it say which of the latest targets were real."""
    target = state.columns[TARGET]
    for lag in state.lags:
        lag.clean = lag.raw if stats.remoteness(target, lag.raw) <= 1 else target.mean


@part
def _stand_in(state: State, margin: float) -> float:
    """A prediction as a lag, bounded so that a long gap cannot feed on itself without end."""
    target = state.columns[TARGET]
    span = target.high - target.low
    return min(max(margin, target.low - span), target.high + span)


@part(inline=True)
def _push_lag(state: State, clean: float, raw: float) -> None:
    lags = state.lags
    for lag in range(len(lags) - 1, 0, -1):
        lags[lag] = lags[lag - 1]
    if len(lags):
        lags[0].clean, lags[0].raw = clean, raw


@part
def _reconsider(state: State, row: np.ndarray, verdict: Record) -> None:
    """Replace the model if it is warming up, or if another one suits the latest rows."""
    model = state.model[0]
    for lag in range(model.lags):
        row[1 + lag].value = state.lags[lag].raw
    if verdict.status == WARMING:
        model.buffered += 1
        refit(state, True)
        if model.rows == WARM_UP_ROWS:
            model.buffered = 0
        return
    if model.parked_for > 0 and regimes.recovers(state, row):
        verdict.reason = RECOVERED
    elif model.streak > 0 and model.run > regimes.LONG_RUN and regimes.adopts_shift(state):
        verdict.reason = LEVEL_SHIFT
    else:
        return
    verdict.status, verdict.score = LEARNED, min(verdict.score, 1.0)


@part
def _observe(state: State, length: int, value: float, weight: float, verdict: Record) -> None:
    """Handle the row whose features were just put in `state.entries`, after the lags' places."""
    model = state.model[0]
    row = state.entries[model.buffered, :length]
    verdict.status, verdict.reason, verdict.slot, verdict.score = INVALID, NO_REASON, TARGET, 0.0
    margin, valid = _baseline(state), True
    for entry in row[1 + model.lags :]:
        margin += stats.contribution(state.columns[entry.slot], entry.value)
        valid &= not abs(entry.value) > LARGEST
    verdict.prediction = sigmoid(margin) if model.binary else margin
    if not valid or abs(value) > LARGEST or not 0 <= weight <= LARGEST:
        return
    if math.isnan(value) or weight == 0:
        verdict.status = UNLABELLED
        guess = _stand_in(state, margin) if model.rows > 0 else math.nan
        _push_lag(state, guess, guess)
        return

    model.rows += 1
    model.mean_weight += (weight - model.mean_weight) / model.rows
    state.rows[model.buffered].length, state.rows[model.buffered].weight = length, weight
    row[TARGET].slot, row[TARGET].value, row[TARGET].far = TARGET, value, False
    for lag in range(model.lags):
        row[1 + lag].slot, row[1 + lag].value = 1 + lag, state.lags[lag].clean
    for entry in row[1 + model.lags :]:
        if state.columns[entry.slot].count <= stats.YOUNG:
            meet_young(state, entry, length)
    if model.rows <= WARM_UP_ROWS:
        verdict.status = WARMING
    else:
        if recovery.is_lost(state, margin, value):
            recovery.clear_weights(state)
        judge(state, row, weight / model.mean_weight, verdict)
    replaced = False
    unsettled = verdict.status == WARMING or model.parked_for > 0 or model.run > regimes.LONG_RUN
    if unsettled and verdict.reason != STUCK_VALUE:
        reason = verdict.reason
        _reconsider(state, row, verdict)
        replaced = verdict.status == WARMING or verdict.reason != reason
        if not math.isfinite(state.columns[TARGET].weight):
            recovery.clear_weights(state)
    # Past the filter's budget a wild target passes, and must not come back as a lag either.
    suspect = verdict.status == FILTERED or row[TARGET].far
    _push_lag(state, _stand_in(state, margin) if suspect else value, value)
    if replaced:
        _clean_lags(state)


@outer(nogil=False)
def observe_row(
    address: int, slots: bytes, names: tuple, row: dict, value: float, weight: float
) -> bool:
    """Observe the named values into `state.verdict`, unless one is absent or no number."""
    state, count = state_at(address), len(slots) // 8
    model = state.model[0]
    for index in range(count):
        entry = state.entries[model.buffered, 1 + model.lags + index]
        readable, entry.value = number_at(row, names, index)
        if not readable:
            return False
        entry.slot = slot_at(slots, index)
    _observe(state, 1 + model.lags + count, value, weight, state.verdict[0])
    return True


@functools.cache
def entry_point(row_kernel: Any) -> Any:
    """`predict_row` or `observe_row` as compiled, with no choice of a signature at each call."""
    row = (types.intp, typeof(b""), types.Object(tuple), types.Object(dict))
    label = (types.float64, types.float64) if row_kernel is observe_row else ()
    collecting = gc.isenabled()
    gc.disable()  # Searching the compiler's objects for garbage would add a second.
    try:
        return row_kernel.compile(row + label)
    finally:
        if collecting:
            gc.enable()


@part(inline=True)
def _gather(entries: np.ndarray, values: np.ndarray, codes: np.ndarray, slots: np.ndarray) -> int:
    """Put one row of a table into entries, in order of slot. Returns their count, or UNKNOWN."""
    count = 0
    for index in range(len(values)):
        slot, place = slots[codes[index]], count
        if slot < 0:
            if slot == UNKNOWN and not math.isnan(values[index]):
                return UNKNOWN
            continue
        while place > 0 and entries[place - 1].slot > slot:
            entries[place] = entries[place - 1]
            place -= 1
        entries[place].slot, entries[place].value = slot, values[index]
        count += 1
    return count


@outer
def observe_table(
    address: int,
    values: np.ndarray,
    codes: np.ndarray,
    slots: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    verdicts: np.ndarray,
    start: int,
) -> int:
    """Observe rows from `start` on. Returns the first that is invalid or has an unknown value."""
    state = state_at(address)
    model = state.model[0]
    for index in range(start, len(values)):
        features = state.entries[model.buffered, 1 + model.lags :]
        count = _gather(features, values[index], codes[min(index, len(codes) - 1)], slots)
        if count == UNKNOWN:
            return index
        _observe(state, 1 + model.lags + count, targets[index], weights[index], verdicts[index])
        if verdicts[index].status == INVALID:
            return index
    return len(values)


@outer
def predict_table(
    address: int,
    values: np.ndarray,
    codes: np.ndarray,
    slots: np.ndarray,
    entries: np.ndarray,
    margins: np.ndarray,
) -> None:
    """The margin of each row. No slot may be UNKNOWN."""
    state = state_at(address)
    for index in range(len(values)):
        count = _gather(entries, values[index], codes[min(index, len(codes) - 1)], slots)
        margins[index] = _baseline(state)
        for entry in entries[:count]:
            margins[index] += stats.contribution(state.columns[entry.slot], entry.value)
