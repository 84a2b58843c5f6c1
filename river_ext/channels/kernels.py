"""The compiled entry point of a detector."""

import functools
import math
from typing import Any

import numpy as np
from numba import types

from river_ext._jit import kernel
from river_ext._numba import number_at, part
from river_ext.channels import judging, learning, tuning
from river_ext.channels.state import (
    ALONE,
    EMPTY,
    INVOLVED,
    JUDGE,
    LEARN,
    PEEK,
    STUCK,
    USED,
    State,
    state_at,
)
from river_ext.filters.judging import (
    FILTERED,
    LARGEST,
    LEARNED,
    NO_REASON,
    PASSED,
    UNLABELLED,
    WARMING,
    rule,
)


@part
def _conclude(state: State, alone: bool) -> None:
    """Name the cells at fault, or else the one that came nearest."""
    channels, cells, row, verdict = state.channels, state.cells, state.row, state.verdict
    verdict.status, verdict.reason, verdict.score = UNLABELLED, NO_REASON, 0.0
    for slot in range(len(row)):
        if cells[slot].role != EMPTY:
            judged = cells[slot].role >= USED and judging.is_judged(channels[slot])
            verdict.status = LEARNED if judged or verdict.status == LEARNED else WARMING
            verdict.score = max(verdict.score, cells[slot].score)
    for place in range(INVOLVED):
        worst = -1
        for slot in range(0 if place and verdict.score <= 1 else len(row)):
            cell = cells[slot]
            named = cell.score > (1 if verdict.score > 1 else 0)
            if named and (worst < 0 or cell.blame > cells[worst].blame):
                worst = slot
        verdict.slots[place] = worst
        verdict.actual[place] = verdict.expected[place] = math.nan
        if worst >= 0:
            verdict.actual[place] = row[worst]
            verdict.expected[place] = judging.expected(channels[worst], cells[worst])
            if not place:
                verdict.score = min(cells[worst].score, tuning.HIGHEST_SCORE)
            cells[worst].score = 0.0
    if verdict.score > 1:
        channel, stuck = channels[verdict.slots[0]], cells[verdict.slots[0]].role == STUCK
        growth = 1.0 if alone else (channel.blamed + 1) ** tuning.GROWTH
        rule(verdict, verdict.score * growth, stuck, channel.streak)


@part
def _observe(state: State, rate: float, mode: int, judged: bool) -> None:
    """Take the row at hand into `state.verdict`, unless it has just been `judged`."""
    channels, verdict, state.work.rate = state.channels, state.verdict, rate
    if not judged:
        judging.judge(state, mode)
        _conclude(state, mode == ALONE)
    state.work.peeked = mode == PEEK
    if verdict.status == LEARNED and mode in (ALONE, JUDGE):
        verdict.status = PASSED
    for slot in range(len(channels) * state.work.with_expected):
        state.expected[slot] = judging.expected(channels[slot], state.cells[slot])
    if mode < JUDGE or verdict.status == UNLABELLED:
        return
    if mode == LEARN:
        learning.learn(state)
    for slot in range(len(channels)):
        learning.remember(channels[slot], state.cells[slot], state.row[slot])
    if verdict.status == FILTERED:
        channels[verdict.slots[0]].blamed += 1
    state.machine.seen += 1


@kernel(allocates=False, nogil=False)
def _observe_dict(
    address: int, rate: float, mode: int, with_expected: bool, names: tuple, x: dict
) -> float:
    """The score, or NaN if a channel is absent, no number or out of range."""
    state = state_at(address)
    # River scores a row and then learns it, which needs the same judgement.
    judged = state.work.peeked and mode == LEARN and rate == state.work.rate
    state.work.peeked, state.work.with_expected = False, with_expected
    for slot in range(len(state.row)):
        readable, value = number_at(x, names, slot)
        if not readable or abs(value) > LARGEST:
            return math.nan
        judged &= value == state.row[slot] or (math.isnan(value) and math.isnan(state.row[slot]))
        state.row[slot] = value
    _observe(state, rate, mode, judged)
    return state.verdict.score


@functools.cache
def dict_kernel() -> Any:
    """As compiled, with no choice of a signature at each call."""
    numbers = types.intp, types.float64, types.intp, types.boolean
    return _observe_dict.compile((*numbers, types.Object(tuple), types.Object(dict)))  # type: ignore[attr-defined]


@kernel(allocates=False)
def observe_table(
    address: int,
    rate: float,
    mode: int,
    values: np.ndarray,
    columns: np.ndarray,
    verdicts: np.ndarray,
    expected: np.ndarray,
) -> None:
    """`columns` has each channel's place in `values`, and in `expected` if that has rows."""
    state = state_at(address)
    state.work.with_expected = len(expected) > 0
    for index in range(len(values)):
        for slot in range(len(columns)):
            state.row[slot] = values[index, columns[slot]]
        _observe(state, rate, mode, False)
        verdicts[index] = state.verdict
        for slot in range(len(columns) * state.work.with_expected):
            expected[index, columns[slot]] = state.expected[slot]
