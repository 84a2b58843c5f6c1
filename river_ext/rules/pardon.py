"""Verdicts that are not held against a key: in planned work, and in weather without precedent.

When a group goes further than it ever has, no model knows how far its key should follow. So going
the same way is no fault, and the peers are never to blame. Both functions return the target as a
tracker is to see it: a residual of such a time, or of one with no peers, says nothing of the key.
"""

import math
from typing import Any

import numpy as np

from river_ext.linear.encoding import numbers
from river_ext.peers import FEATURE
from river_ext.verdict import Reason, Status, Verdict, Verdicts


def one(verdict: Verdict, y: Any, planned: bool, beyond: Any) -> tuple[Verdict, Any]:
    """`beyond` is the way that the key's peers have gone, if any, or NaN if it has none."""
    if planned and verdict.status is not Status.INVALID:
        return type(verdict)(verdict.prediction, Status.PLANNED, feature=verdict.feature), y
    if beyond is None or not (beyond or verdict.feature == FEATURE):
        return verdict, y
    verdicts = Verdicts._from_rows([verdict])
    seen = many(verdicts, np.fromiter([y], object), None, np.array([beyond]))
    return verdicts[0], seen.item()


def many(verdicts: Verdicts, y: np.ndarray, planned: Any, beyond: Any) -> np.ndarray:
    """The same in place, for columns. Either of the last two may be None."""
    if planned is not None:
        _clear(verdicts, planned & (verdicts.status != Status.INVALID), Status.PLANNED)
    if beyond is None:
        return y
    beyond, blamed = numbers(beyond), verdicts.feature == FEATURE
    if not (unknown := blamed | (beyond != 0)).any():
        return y
    with np.errstate(invalid="ignore"):
        follows = beyond * (numbers(y) - numbers(verdicts.prediction)) > 0
    follows &= (verdicts.reason != Reason.STUCK_VALUE) & ~verdicts.feature.astype(bool)
    _clear(verdicts, (follows | blamed) & (verdicts.status == Status.FILTERED), Status.PASSED)
    verdicts.feature[blamed] = None
    verdicts.reason[follows & (verdicts.status == Status.LEARNED)] = None
    return np.where(unknown & (verdicts.score <= 1), math.nan, y)


def _clear(verdicts: Verdicts, rows: np.ndarray, status: Status) -> None:
    verdicts.status[rows], verdicts.score[rows], verdicts.reason[rows] = status, 0.0, None
    if verdicts.channels is not None:
        for row in np.flatnonzero(rows).tolist():
            verdicts.channels[row] = ()
