"""What the shared model is shown: no more than a key's share of rows, less the key's deviation."""

import math

import numpy as np

from river_ext._jit import kernel
from river_ext._numba import part
from river_ext.pooling import state as at
from river_ext.pooling import tuning
from river_ext.pooling.state import Record


@part(inline=True)
def _estimated_seat(pool: Record, key: int) -> int:
    """Its place in the panel at the latest estimate, or -1."""
    for probe in range(tuning.PROBES):
        seat = (key + probe) % tuning.PANEL
        if pool.estimated[seat] == key:
            return seat
    return -1


@part(inline=True)
def remoteness(pool: Record, term: int, value: float) -> float:
    """Above 1 is far, and NaN is missing."""
    return abs(value - pool.mean[term]) / pool.radius[term]


@part(inline=True)
def _has_its_share(pool: Record, key: int, now: int) -> bool:
    pool.spoke[key % len(pool.spoke)] = now + tuning.ACTIVE_ROWS
    active, own = 0, 0
    for until in pool.spoke:
        active += until > now
    for other in pool.recent:
        own += other == key
    return own * min(active, tuning.MOST_ACTIVE) > tuning.FAIR_SHARES * tuning.RECENT


@kernel(allocates=False)
def admit(
    pools: np.ndarray,
    effects: np.ndarray,
    keys: np.ndarray,
    values: np.ndarray,
    columns: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    start: int,
) -> int:
    """Rewrite the targets and weights from `start` up to the next estimate. Returns where that is.

    Keys that differ by more than the noise would blur the shared fit, so the panel's deviations are
    taken out of their targets. A noise's worth is left in, which keeps the fit amid the keys.
    """
    pool = pools[0]
    rows = pool.rows
    for index in range(start, len(y)):
        if rows >= pool.next_estimate:
            return index
        key, target = keys[index], y[index]
        if weights[index] == 0 or math.isnan(target):
            continue
        rows += 1
        if _has_its_share(pool, key, rows):
            weights[index] = 0.0
            continue
        pool.recent[pool.admitted % tuning.RECENT] = key
        pool.admitted += 1
        # A sentinel must reach the model as the repeat that it is.
        seat = -1 if target in (pool.last[0], pool.last[1]) else _estimated_seat(pool, key)
        if target != pool.last[0]:
            pool.last[0], pool.last[1] = target, pool.last[0]
        if seat < 0:
            weights[index] = pool.stranger_weight
            continue
        deviation = effects[seat, at.CONSTANT]
        for term in range(at.FIRST_SLOPE, pool.terms):
            column = columns[term - at.FIRST_SLOPE]
            value = values[index, column] if column >= 0 else math.nan
            if remoteness(pool, term, value) <= 1:
                deviation += effects[seat, term] * (value - pool.center[term])
        y[index] -= (1 - pool.left_in) * deviation + effects[seat, at.GAIN]
    return len(y)
