"""A profile is a piecewise linear function of one number: a curve, a season, or the noise.

A season's knots are evenly spaced round its period. The others' go where the rows and bends are.
A knot forgets only when it is visited.
"""

import math

import numpy as np

from river_ext._numba import part
from river_ext.filters.judging import Record
from river_ext.linear import tuning
from river_ext.linear.state import Fit


@part(inline=True)
def locate(profile: Record, count: int, knots: np.ndarray, at: float) -> None:
    """Find the knots on either side of `at`, and the value there."""
    profile.at, profile.left, profile.value = at, -1, 0.0
    if count < 2 or math.isnan(at):
        return
    left = profile.start
    if profile.period > 0:
        turns = at / profile.period
        place = (turns - np.floor(turns)) * count
        index = min(int(place), count - 1)
        share, right = place - index, left + (index + 1 if index + 1 < count else 0)
        left += index
    else:
        pieces = count - 1
        while pieces > 1:
            half = pieces // 2
            left += half * (knots[np.uintp(left + half)].at <= at)
            pieces -= half
        right = left + 1
        # Beyond either end, the slope holds for one more step.
        share = min(max((at - knots[left].at) / (knots[right].at - knots[left].at), -1.0), 2.0)
    profile.left, profile.right, profile.share = left, right, share
    if profile.start == 0:  # The noise's: too few rows lie at its ends to give a slope.
        share = min(max(share, 0.0), 1.0)
    profile.value = knots[left].value + share * (knots[right].value - knots[left].value)


@part(inline=True)
def nearest(profile: Record) -> int:
    return profile.right if profile.share > 0.5 else profile.left


@part(inline=True)
def inflation(profile: Record, knots: np.ndarray) -> float:
    """The variance that is allowed for here because misfits gather, over the noise's."""
    return (knots[nearest(profile)].odds / (tuning.ODDS * profile.capacity)) ** 2


@part(inline=True)
def _variance(knot: Record, memory: float) -> float:
    return tuning.KNOT_GAIN / (min(knot.mass, memory) + tuning.KNOT_PRIOR)


@part(inline=True)
def variance(profile: Record, knots: np.ndarray, memory: float) -> float:
    """How freely the value here moves, over the noise's variance."""
    left, right = _variance(knots[profile.left], memory), _variance(knots[profile.right], memory)
    return (1 - profile.share) ** 2 * left + profile.share**2 * right


@part(inline=True)
def nudge(profile: Record, knots: np.ndarray, pull: float, weight: float, memory: float) -> None:
    """Move the value here by `pull` times its variance."""
    left, right, share = knots[profile.left], knots[profile.right], profile.share
    left.value += pull * (1 - share) * _variance(left, memory)
    right.value += pull * share * _variance(right, memory)
    left.mass, right.mass = left.mass + weight * (1 - share), right.mass + weight * share
    left.visits += 1


@part(inline=True)
def in_use(shape: Record) -> bool:
    return shape.skill > tuning.SKILL


@part(inline=True)
def foreseen(profile: Record, shape: Record, knots: np.ndarray) -> float:
    """A season's value from earlier periods. Following the latest rows would be no skill."""
    if profile.period == 0:
        return profile.value
    if profile.right != shape.ahead:
        left = shape.was_right if profile.left == shape.ahead else knots[profile.left].value
        shape.ahead, shape.was_left, shape.was_right = (
            profile.right,
            left,
            knots[profile.right].value,
        )
    return shape.was_left + profile.share * (shape.was_right - shape.was_left)


@part(inline=True)
def credit(shape: Record, gain: float) -> None:
    """Note the log-likelihood that the profile gained on a row."""
    gain = min(max(gain, -tuning.ROW_SKILL), tuning.ROW_SKILL)
    shape.skill = shape.skill * (1 - 1 / tuning.SKILL_MEMORY) + gain


@part
def _need(knots: np.ndarray, first: int, last: int, unit: float) -> float:
    """How much one straight piece between two knots would miss: by its rows, length and bend."""
    length, visits, bend = knots[last].at - knots[first].at, 1.0, 0.0
    for index in range(first, last):
        visits += knots[index].visits
    for index in range(max(first, 1), min(last + 1, len(knots) - 1)):
        before, knot, after = knots[index - 1], knots[index], knots[index + 1]
        rise = (after.value - knot.value) / (after.at - knot.at)
        bend += abs(rise - (knot.value - before.value) / (knot.at - before.at))
    odds = max(knots[first].odds, knots[last].odds, knots[last - 1].odds)
    return visits * length * (1 + bend * length / unit + odds / (tuning.ODDS * len(knots)))


@part
def _make_room(shape: Record, knots: np.ndarray, unit: float, need: float) -> bool:
    """If every knot is in use, remove the least needed, unless it is needed more than this."""
    if shape.count < len(knots):
        return True
    spare = 0
    for index in range(1, len(knots) - 1):
        own = _need(knots, index - 1, index + 1, unit)
        if own < need:
            spare, need = index, own
    if spare:
        knots[spare - 1].visits += knots[spare].visits
        shape.count -= 1
        for index in range(spare, shape.count):
            knots[index] = knots[index + 1]
    return spare > 0


@part
def _insert(shape: Record, knots: np.ndarray, at: float, value: float, mass: float) -> None:
    index = shape.count
    while index > 0 and knots[index - 1].at > at:
        knots[index] = knots[index - 1]
        index -= 1
    knot = knots[index]
    knot.at, knot.value, knot.mass, knot.visits, knot.odds = at, value, mass, 0.0, 0.0
    if 0 < index < shape.count:
        knot.visits = knots[index - 1].visits = knots[index - 1].visits / 2
    shape.count += 1


@part
def _cover(profile: Record, shape: Record, fit: Fit, unit: float) -> None:
    """Reach out to the row's place, with room to spare."""
    knots, at = fit.knots[profile.start : profile.start + profile.capacity], profile.at
    if profile.period > 0:
        shape.count = profile.capacity
    elif shape.count == 0:
        _insert(shape, knots, at, 0.0, 0.0)
    elif not knots[0].at <= at <= knots[shape.count - 1].at:
        end = at + math.copysign(knots[shape.count - 1].at - knots[0].at, at - knots[0].at) / 8
        locate(profile, shape.count, fit.knots, end)
        if _make_room(shape, knots, unit, math.inf):
            _insert(shape, knots, end, profile.value, 0.0)
    locate(profile, shape.count, fit.knots, at)
    if not 0 <= profile.share <= 1:
        profile.left = -1


@part(inline=True)
def covers(profile: Record, shape: Record, fit: Fit, unit: float) -> bool:
    """Stretch the profile to the row if it must be, and say whether the row is on it."""
    if not math.isnan(profile.at) and (profile.left < 0 or not 0 <= profile.share <= 1):
        _cover(profile, shape, fit, unit)
    return profile.left >= 0


@part
def refine(profile: Record, shape: Record, fit: Fit, unit: float) -> None:
    """Halve the piece that needs it most."""
    knots, worst, most = fit.knots[profile.start : profile.start + profile.capacity], 0, 0.0
    for index in range(shape.count - 1):
        need = _need(knots[: shape.count], index, index + 1, unit)
        if need > most:
            worst, most = index, need
    left, right = knots[worst], knots[worst + 1]
    at, value = (left.at + right.at) / 2, (left.value + right.value) / 2
    mass = min(left.mass, right.mass) / 2
    if most > 0 and left.at < at < right.at and _make_room(shape, knots, unit, most / 2):
        _insert(shape, knots, at, value, mass)
