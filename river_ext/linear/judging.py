"""Decide whether a labelled row is learned or filtered, and why."""

import math

import numpy as np

from river_ext._parts import part
from river_ext.filters.heaps import play_round
from river_ext.linear import columns as stats
from river_ext.linear import learning, pardons, regimes, solvers
from river_ext.linear.regimes import FLOOR_IN_NOISE_WIDTHS, LONG_RUN, noise_width
from river_ext.linear.state import (
    BURST,
    FILTERED,
    LEARNED,
    LEVEL_SHIFT,
    NEWTON,
    SPIKE,
    STUCK_VALUE,
    TARGET,
    Record,
    State,
)

PATIENCE_WITH_HELD_VALUE = 2000
STREAK_OF_A_BURST = 3


@part(inline=True)
def _measure(state: State, row: np.ndarray, trusting: bool) -> tuple[float, int, float, bool]:
    """Set each entry's deviation, leaving out missing values, and far ones unless `trusting`.

    Returns the margin, the furthest entry's index and remoteness, and whether any was left out.
    """
    model = state.model[0]
    margin, furthest, remoteness = state.columns[TARGET].weight, 0, 0.0
    incomplete = len(row) < model.width
    row[TARGET].deviation = 1.0
    for index in range(1, len(row)):
        entry = row[index]
        column = state.columns[entry.slot]
        entry.deviation = entry.value - column.center
        entry.far = False
        if not column.low <= entry.value <= column.high:
            distance = stats.remoteness(column, entry.value) if entry.slot > model.lags else 0.0
            if math.isnan(entry.value) or (distance > 1 and not trusting):
                entry.deviation, entry.far, incomplete = 0.0, distance > 1, True
            if distance > remoteness and not trusting and not math.isnan(entry.value):
                furthest, remoteness = index, distance
        margin += column.weight * entry.deviation
    return margin, furthest, remoteness, incomplete


@part
def _unexplained(state: State, row: np.ndarray) -> float:
    """The variance that the features left out of this row add to its residual."""
    model, total, index = state.model[0], 0.0, 0
    # Only Newton, whose rows cost more than this anyway, looks for features that are absent.
    for position in range(1, model.width if model.solver == NEWTON else len(row)):
        slot = position if model.solver == NEWTON else row[position].slot
        while index + 1 < len(row) and row[index].slot < slot:
            index += 1
        entry, column = row[index], state.columns[slot]
        if not column.sparse and (entry.slot != slot or entry.far or math.isnan(entry.value)):
            total += (column.weight * math.sqrt(column.variance)) ** 2
    return total


@part
def _is_stuck(model: Record, column: Record, value: float) -> bool:
    """Is this misfit value an exact repeat, in a column whose values do not rest like that?"""
    if value != column.last_far:
        return False
    if stats.is_absurd(column, value):
        return True
    restless = column.steady < (0.1 if column.low <= value <= column.high else 0.9)
    return restless and model.held < PATIENCE_WITH_HELD_VALUE


@part
def _refuse_values(state: State, row: np.ndarray, target_misfits: bool, blamed: int) -> int:
    """Remember a misfit's suspect values. Returns the slot of a stuck one, or -1."""
    model, stuck = state.model[0], -1
    row[TARGET].far = target_misfits
    for entry in row:
        if entry.far:
            column = state.columns[entry.slot]
            # If the target left the model as well, a held feature may be the cause of it.
            alone = entry.slot == TARGET or not target_misfits or entry.slot != blamed
            suspect = alone or stats.is_absurd(column, entry.value)
            if stuck < 0 and suspect and _is_stuck(model, column, entry.value):
                stuck = entry.slot
            stats.refuse(column, entry.value, model.streak == 0 and entry.slot != TARGET)
    return stuck


@part(inline=True)
def judge(state: State, row: np.ndarray, weight: float, verdict: Record) -> None:
    """Fill in the verdict, and learn the row if it passes."""
    model, target, value = state.model[0], state.columns[TARGET], row[TARGET].value
    noise = noise_width(model.noise, target)
    trusting = False
    while True:
        margin, furthest, remoteness, incomplete = _measure(state, row, trusting)
        unsure = solvers.leverage(state, row)
        residual, size, vagueness = value - margin, 0.0, 1.0
        if not model.binary:
            if incomplete:
                vagueness += _unexplained(state, row) / noise / noise
            size = abs(residual) / (noise * math.sqrt(vagueness + unsure))
        if remoteness <= 1:
            break
        verdict.slot = row[furthest].slot
        # A held value gets many tries at being borne out by noise, so it needs a clear effect.
        held = row[furthest].value == state.columns[verdict.slot].last_far
        if model.binary:
            trusting = pardons.labels_follow(state, value, row[furthest])
        elif size > (FLOOR_IN_NOISE_WIDTHS if held else 2.0):
            trusting = pardons.target_follows(state, row, residual)
        else:
            trusting = pardons.is_harmless_setting(state, row[furthest], noise)
        if not trusting:
            break

    target_misfits = size > FLOOR_IN_NOISE_WIDTHS
    if target_misfits and remoteness <= 1 and pardons.rare_value_explains(state, row, residual):
        target_misfits, residual, size, weight = False, 0.0, 0.0, 0.0
    score = max(size / FLOOR_IN_NOISE_WIDTHS, remoteness)
    if score > 1:
        stuck = _refuse_values(state, row, target_misfits, verdict.slot)
        if stuck >= 0:
            model.held += 1
            verdict.status, verdict.reason = FILTERED, STUCK_VALUE
            verdict.score, verdict.slot = score, stuck
            return
        tolerance = FLOOR_IN_NOISE_WIDTHS * noise
        if remoteness <= 1 and pardons.jump_is_confirmed(state, value, residual, tolerance):
            score, verdict.reason = 1.0, LEVEL_SHIFT
            for lag in state.lags:
                lag.clean = value
    regimes.count_misfit(model, score > 1)
    if model.run <= LONG_RUN:
        # Under half the floor a size cannot raise the threshold, so the heaps are spared it.
        recorded = score if score > 0.5 else 0.0
        score /= max(1.0, play_round(state.heaps, model.window, model.rounds, recorded))
        model.rounds += 1
        if not model.binary and remoteness <= 1 and value != target.last:
            learning.track_noise(model, target, noise, size, unsure)
    verdict.score = score
    if score > 1:
        verdict.status = FILTERED
        verdict.reason = BURST if model.streak >= STREAK_OF_A_BURST else SPIKE
        return

    verdict.status, verdict.slot, model.held = LEARNED, TARGET, 0
    if trusting:
        weight /= max(1.0, unsure)  # One far row may not pin a weight down.
    heading = learning.heading(state, row)
    if model.binary:
        error = solvers.logistic_step(state, row, margin, weight, unsure)
        # Time passes as evidence comes, or a rare class would be forgotten between its rows.
        age = 2 * abs(error)
        model.persistence += math.copysign(age, error * heading)
    else:
        age, trust = 1.0, learning.influence(size)
        pull = math.copysign(size * trust, residual)
        model.persistence += math.copysign(1.0, residual * heading)
        trust *= learning.toward_median(model, size)
        solvers.step(state, row, residual, weight * trust / vagueness, unsure)
        learning.track_bias(state, pull, value != target.last)
        row[TARGET].far = target_misfits and stats.remoteness(target, value) > 1
    learning.absorb_row(state, row, age)
