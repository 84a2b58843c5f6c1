"""A key's deviation: a ridge regression on the shared model's residuals, with the fleet's prior."""

import math

import numpy as np

from river_ext._jit import kernel
from river_ext._numba import part
from river_ext.filters import judging
from river_ext.filters.judging import (
    BURST_ROWS,
    FILTERED,
    LEVEL_SHIFT,
    MISFIT,
    NO_REASON,
    RECOVERED,
    UNLABELLED,
    WARMING,
)
from river_ext.pooling import state as at
from river_ext.pooling import tuning
from river_ext.pooling.state import Record

# The rows of a work matrix. The factor of the normal equations follows them.
PRIORS, WEIGHTS, VECTOR, FACTOR = range(4)


def new_work() -> np.ndarray:
    return np.empty((FACTOR + at.MOST_TERMS, at.MOST_TERMS))


@part(inline=True)
def sums_of(term: int) -> int:
    return at.SUMS + term * (term + 3) // 2


@part(inline=True)
def _term(cue: np.ndarray, term: int, field: int) -> float:
    return cue[at.CUE_TERMS + 3 * term + field]


@part
def forward(work: np.ndarray, row: int, terms: int) -> float:
    """Divide a row of `work` by the factor. Returns its squared length."""
    length = 0.0
    for i in range(terms):
        value = work[row, i]
        for j in range(i):
            value -= work[FACTOR + i, j] * work[row, j]
        work[row, i] = value = value / work[FACTOR + i, i]
        length += value * value
    return length


@part
def solve(own: np.ndarray, variance: float, terms: int, work: np.ndarray) -> None:
    """Find the weights, in units of their priors, so that a prior may be zero."""
    for i in range(terms):
        sums = sums_of(i)
        work[WEIGHTS, i] = work[PRIORS, i] * own[sums]
        for j in range(i + 1):
            value = work[PRIORS, i] * work[PRIORS, j] * own[sums + 1 + j]
            for k in range(j):
                value -= work[FACTOR + i, k] * work[FACTOR + j, k]
            if j < i:
                work[FACTOR + i, j] = value / work[FACTOR + j, j]
            else:  # Twin terms leave only rounding errors here, which must not be divided by.
                rounding = 1e-12 * work[PRIORS, i] ** 2 * own[sums + 1 + i]
                work[FACTOR + i, i] = math.sqrt(max(value, rounding) + variance)
    forward(work, WEIGHTS, terms)
    for i in range(terms - 1, -1, -1):
        for j in range(i + 1, terms):
            work[WEIGHTS, i] -= work[FACTOR + j, i] * work[WEIGHTS, j]
        work[WEIGHTS, i] /= work[FACTOR + i, i]


@part(inline=True)
def noise_step(squared_size: float, rate: float) -> float:
    """How far one row moves the log of a variance."""
    return math.log1p(rate * (min(squared_size, MISFIT**2) / tuning.CLIPPED_MEAN - 1))


@part
def _add(
    own: np.ndarray, cue: np.ndarray, terms: int, residual: float, weight: float, decay: float
) -> None:
    for i in range(terms):
        sums, value = sums_of(i), weight * _term(cue, i, at.VALUE)
        own[sums] = decay * own[sums] + value * residual
        for j in range(i + 1):
            own[sums + 1 + j] = decay * own[sums + 1 + j] + value * _term(cue, j, at.VALUE)


@part
def _change_level(own: np.ndarray, residual: float, width: float, limit: float) -> int:
    """Take a refused row that is no repeat. Returns the reason, if the level changed."""
    shift = own[at.LEVEL] - own[at.OLD_LEVEL]
    own[at.RETURNING] = own[at.RETURNING] + 1 if abs(residual + shift) <= limit else 0
    if own[at.RETURNING] >= tuning.LEAST_PATIENCE:
        own[at.LEVEL] = own[at.OLD_LEVEL]
        return RECOVERED
    own[at.RUN] += 1
    step = residual - own[at.RUN_MEAN]
    own[at.RUN_MEAN] += step / own[at.RUN]
    own[at.RUN_SQUARES] += step * (residual - own[at.RUN_MEAN])
    patience = min(max(own[at.ROWS] - own[at.STREAK], tuning.LEAST_PATIENCE), tuning.PATIENCE)
    if own[at.RUN] < patience:
        return NO_REASON
    own[at.OLD_LEVEL] = own[at.LEVEL]
    own[at.LEVEL] += own[at.RUN_MEAN]
    wider = own[at.RUN_SQUARES] / own[at.RUN] / width**2
    if wider > MISFIT**2:  # More than the level has changed, so the key starts again.
        own[at.LOG_NOISE] += math.log(wider)
        own[at.NOISE_ROWS] = 0.0
        for index in range(at.SUMS, len(own)):
            own[index] = 0.0
    return LEVEL_SHIFT


@part
def step(
    own: np.ndarray,
    cue: np.ndarray,
    y: float,
    binary: bool,
    decay: float,
    work: np.ndarray,
    verdict: Record,
) -> tuple[float, float]:
    """Predict a row, judge it, and learn it unless `decay` is 0.

    Returns what it says of the noise, if anything: its residual, and the variance that is no noise.
    """
    terms, learn = (len(cue) - at.CUE_TERMS) // 3, decay > 0 and not math.isnan(y)
    variance = 1.0 if binary else cue[at.NOISE] ** 2 * math.exp(own[at.LOG_NOISE])
    deviation, uncertainty = 0.0, 0.0
    if cue[at.NOISE] > 0:
        for term in range(terms):
            work[PRIORS, term] = _term(cue, term, at.PRIOR)
            work[VECTOR, term] = work[PRIORS, term] * _term(cue, term, at.VALUE)
        solve(own, variance, terms, work)
        for term in range(terms):
            deviation += work[WEIGHTS, term] * work[VECTOR, term]
            uncertainty += (work[WEIGHTS, term] * work[PRIORS, term]) ** 2 * _term(
                cue, term, at.HIDDEN
            )
        uncertainty += variance * forward(work, VECTOR, terms)
    margin, noise = cue[at.MARGIN] + own[at.LEVEL] + deviation, variance * cue[at.SHAPE] ** 2
    width = math.sqrt(noise + uncertainty)
    verdict.prediction = 1 / (1 + math.exp(-margin)) if binary else margin
    residual, unsigned = y - verdict.prediction, math.copysign(1, cue[at.QUANTILE]) < 0
    verdict.floor = 0.0 if unsigned and own[at.LAST] >= 0 else -math.inf
    verdict.prediction = max(verdict.prediction, verdict.floor)
    verdict.half_width = width * abs(cue[at.QUANTILE]) if cue[at.NOISE] > 0 else math.inf
    verdict.score, verdict.slot, verdict.reason = 0.0, -1, NO_REASON
    if math.isnan(y) or cue[at.NOISE] == 0:
        verdict.status = UNLABELLED if math.isnan(y) else WARMING
        own[at.ROWS] += learn
        return math.nan, uncertainty

    far = not math.isnan(cue[at.RULING])
    size, repeated = abs(residual) / width, y == own[at.LAST] and own[at.ROWS] > 0 and not binary
    score = cue[at.RULING] if far else 0.0 if binary else size / cue[at.THRESHOLD]
    judging.rule(verdict, score, repeated and not far, own[at.STREAK])
    refused = verdict.status == FILTERED
    verdict.slot = int(cue[at.BLAMED]) if refused and far else -1
    if not learn:
        return math.nan, uncertainty

    own[at.ROWS], own[at.LAST] = own[at.ROWS] + 1, y
    own[at.STREAK] = own[at.STREAK] + 1 if refused else 0
    # A repeat, such as a count of zero, says nothing of how far the target moves when it does.
    telling = not (binary or far or repeated) and own[at.STREAK] < BURST_ROWS
    if telling:
        share = noise / width**2
        rate = tuning.NOISE_GAIN / (own[at.NOISE_ROWS] + tuning.NOISE_PRIOR)
        own[at.LOG_NOISE] += noise_step(size**2, share * max(rate, 1 / tuning.NOISE_MEMORY))
        own[at.NOISE_ROWS] += share
    if refused and not (far or repeated):
        changed = _change_level(own, residual, width, width * cue[at.THRESHOLD])
        if changed != NO_REASON:
            judging.adopt(verdict, changed)
            refused = False
    elif binary and not far:
        curvature = verdict.prediction * (1 - verdict.prediction)
        slope = max(curvature, abs(residual) / tuning.LONGEST_STEP, 1e-9)
        _add(own, cue, terms, deviation + residual / slope, slope, decay)
    elif not (refused or far):
        weight = MISFIT / max(size, MISFIT) / cue[at.SHAPE] ** 2
        _add(own, cue, terms, deviation + residual, weight, decay)
    if not refused:
        own[at.STREAK] = own[at.RETURNING] = 0.0
        own[at.RUN] = own[at.RUN_MEAN] = own[at.RUN_SQUARES] = 0.0
    return residual if telling else math.nan, uncertainty


@kernel(allocates=False)
def follow(
    own: np.ndarray,
    cues: np.ndarray,
    y: np.ndarray,
    binary: bool,
    decay: float,
    work: np.ndarray,
    verdicts: np.ndarray,
) -> None:
    """`step` for each row of one key."""
    for index in range(len(y)):
        step(own, cues[index], y[index], binary, decay, work, verdicts[index])
