"""Turn the shared model's verdicts into cues, and learn from a panel of keys how much keys differ.

The panel runs the same `step` as the keys themselves, so the shared model needs no word from them.
"""

import math

import numpy as np

from river_ext._jit import kernel
from river_ext._numba import part
from river_ext.filters import judging
from river_ext.filters.judging import FILTERED, INVALID, UNLABELLED
from river_ext.pooling import shrinkage, tuning
from river_ext.pooling import state as at
from river_ext.pooling.admission import remoteness
from river_ext.pooling.shrinkage import PRIORS, VECTOR, WEIGHTS
from river_ext.pooling.state import Record


@part(inline=True)
def _write_cue(
    pool: Record,
    found: Record,
    values: np.ndarray,
    columns: np.ndarray,
    binary: bool,
    cue: np.ndarray,
) -> None:
    margin = found.prediction
    if binary:
        margin = min(max(math.log(margin) - math.log1p(-margin), -30.0), 30.0)
    cue[at.MARGIN], cue[at.NOISE], cue[at.SHAPE] = margin, pool.noise, 1.0
    cue[at.THRESHOLD], cue[at.QUANTILE] = pool.threshold, pool.quantile
    if not binary and pool.noise > 0:
        cue[at.SHAPE] = found.half_width * math.exp(-pool.log_half_width)
    blames = found.status == FILTERED and found.slot > 0
    cue[at.RULING], cue[at.BLAMED] = found.score if blames else math.nan, -1.0
    for term in range(pool.terms):
        place, value = at.CUE_TERMS + 3 * term, 1.0 if term == at.CONSTANT else margin
        if term >= at.FIRST_SLOPE:
            column = columns[term - at.FIRST_SLOPE]
            value = values[column] if column >= 0 else math.nan
            distance = remoteness(pool, term, value)
            if not distance <= 1:
                value = math.nan
                # Only the shared model can tell whether the target bears a far value out.
                if distance > 1 and pool.variance[term] > 0 and not blames:
                    cue[at.RULING] = distance if found.status == UNLABELLED else found.score
                    cue[at.BLAMED] = column if found.status == UNLABELLED else -1
        cue[place + at.PRIOR] = pool.prior[term]
        if math.isnan(value):
            cue[place + at.VALUE], cue[place + at.HIDDEN] = 0.0, pool.variance[term]
        else:
            cue[place + at.VALUE], cue[place + at.HIDDEN] = value - pool.center[term], 0.0


@part(inline=True)
def _seat(pool: Record, members: np.ndarray, key: int) -> int:
    """The key's seat, or a free one, or -1."""
    free, idle = -1, max(tuning.IDLE_ROWS, pool.rows // 4)
    for probe in range(tuning.PROBES):
        seat = (key + probe) % tuning.PANEL
        if pool.seated[seat] == key:
            return seat
        if pool.seated[seat] == 0 or pool.rows - pool.seen[seat] > idle:
            free = seat
    if free >= 0:
        pool.seated[free] = key
        for index in range(members.shape[1]):
            members[free, index] = 0.0
    return free


@kernel(allocates=False)
def give_cues(
    pools: np.ndarray,
    members: np.ndarray,
    keys: np.ndarray,
    values: np.ndarray,
    columns: np.ndarray,
    y: np.ndarray,
    found: np.ndarray,
    settings: tuple[bool, float, float],
    work: np.ndarray,
    own_verdicts: np.ndarray,
    cues: np.ndarray,
) -> None:
    """Write each row's cue. One whose `y` is not NaN also teaches the panel."""
    pool, verdict, (binary, decay, confidence) = pools[0], own_verdicts[0], settings
    for index in range(len(y)):
        if found[index].status == INVALID:
            continue
        cue = cues[index, : at.CUE_TERMS + 3 * pool.terms]
        _write_cue(pool, found[index], values[index], columns, binary, cue)
        if math.isnan(y[index]):
            continue
        pool.rows += 1
        shown = found[index].status != UNLABELLED and not binary and pool.noise > 0
        if shown:
            pool.log_half_width += (
                min(max(math.log(cue[at.SHAPE]), -1.0), 1.0) / tuning.SHAPE_MEMORY
            )
        seat = _seat(pool, members, keys[index])
        if seat < 0:
            continue
        pool.seen[seat] = pool.rows
        residual, uncertainty = shrinkage.step(
            members[seat], cue, y[index], binary, decay, work, verdict
        )
        if shown and not math.isnan(residual):
            noise = (pool.noise * cue[at.SHAPE]) ** 2
            share = noise / (noise + uncertainty)
            rate = tuning.FLEET_GAIN / (pool.noise_rows + 2 * tuning.NOISE_PRIOR)
            rate = share * max(rate, 1 / tuning.NOISE_MEMORY)
            pool.noise *= math.exp(
                shrinkage.noise_step(residual**2 / (noise + uncertainty), rate) / 2
            )
            pool.noise_rows += share
            if verdict.status != FILTERED:
                missed = abs(residual) > verdict.half_width
                pool.quantile = judging.next_quantile(pool.quantile, missed, confidence)


@kernel(allocates=False)
def estimate(
    pools: np.ndarray,
    members: np.ndarray,
    effects: np.ndarray,
    binary: bool,
    work: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Take one of MacKay's steps toward the likeliest priors, and note each member's deviation.

    The row of `effects` has its weights, and its level in place of the gain.
    """
    pool = pools[0]
    terms, pairs = pool.terms, 1.0
    for term in range(terms):
        work[PRIORS, term] = pool.prior[term]
    for seat in range(tuning.PANEL):
        own = members[seat]
        pool.estimated[seat] = 0
        if own[at.SUMS + 1] == 0:
            continue
        pairs += own[at.ROWS] * (own[at.ROWS] - 1)
        variance = 1.0 if binary else pool.noise**2 * math.exp(own[at.LOG_NOISE])
        shrinkage.solve(own, variance, terms, work)
        for term in range(terms):
            for other in range(terms):
                work[VECTOR, other] = other == term
            known = max(1 - variance * shrinkage.forward(work, VECTOR, terms), 0.0)
            totals[0, term] += min(work[WEIGHTS, term] ** 2, tuning.LARGEST_SHARE * known)
            totals[1, term] += known
            effects[seat, term] = work[WEIGHTS, term] * pool.prior[term]
        # The shared prediction is not known before a row is shown, so its mean stands in.
        usual_margin = own[shrinkage.sums_of(at.GAIN) + 1] / own[at.SUMS + 1]
        effects[seat, at.CONSTANT] += effects[seat, at.GAIN] * usual_margin
        pool.estimated[seat], effects[seat, at.GAIN] = pool.seated[seat], own[at.LEVEL]
    # Only pairs of one key's rows tell its deviation from noise. What they cannot rule out stays.
    between, unresolved = 0.0, pool.noise**2 / math.sqrt(pairs) / terms
    for term in range(terms):
        if totals[1, term] > 1e-9:
            least = math.sqrt(unresolved / pool.variance[term])
            likeliest = pool.prior[term] * math.sqrt(totals[0, term] / totals[1, term])
            pool.prior[term] = max(likeliest, least if least < math.inf else 0.0)
        if term != at.GAIN:
            between += pool.prior[term] ** 2 * pool.variance[term]
    if not binary:  # Nothing can be taken out of a label.
        noise = pool.noise**2
        pool.left_in = math.sqrt(noise / max(between, noise))
        pool.stranger_weight = (noise + min(between, noise)) / (noise + between)
