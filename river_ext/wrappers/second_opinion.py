"""Correct a linear judge's verdicts on a target that is not linear."""

import math
from collections import deque
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

import numpy as np

from river_ext.filters import TopKFilter
from river_ext.verdict import Reason, Status, Verdict
from river_ext.wrappers.rows import Row

MEMORY = 500
BUDGET = 50
SPIKE_IN_THRESHOLDS = 3.0  # On Gaussian noise, 8 to 10 standard deviations.
LONGEST_SPIKE = 2
WINS_TO_OVERRULE = 2 / 3  # The share of rows on which the model must have beaten the line.
FURTHEST_IN_RANGES = 10.0
FEWEST_WITNESSES = 3
CHANCE_OF_FALSE_PARDON = 1e-4
MOST_FEATURES = 64


class Case(NamedTuple):
    features: dict[Hashable, Any]
    target: float
    residual: float  # from the judge's line
    error: float  # from the wrapped model's prediction
    passed: bool


class SecondOpinion:
    """Weighs the wrapped model's error, and the latest rows, against what the judge says."""

    def __init__(self) -> None:
        self._cases: deque[Case] = deque(maxlen=MEMORY)
        self._errors = TopKFilter(BUDGET, window=MEMORY)
        self._streak = 0

    def review(self, row: Row, error: float, verdict: Verdict) -> Verdict:
        if verdict.feature is not None:
            return verdict
        case = Case(row.features, row.target, row.target - verdict.prediction, error, True)
        if verdict.status is Status.FILTERED:
            verdict = self._appeal(case, verdict)
        elif verdict.reason is None:
            verdict = self._look_closer(case, verdict)
        passed = verdict.status is Status.LEARNED
        # The rows of one burst are a single event, and may not vouch for each other.
        if passed or verdict.reason == Reason.SPIKE:
            self._cases.append(case._replace(passed=passed))
            self._errors.admit(abs(error))
        return verdict

    def _appeal(self, case: Case, verdict: Verdict) -> Verdict:
        """Pass a row that the judge filtered, if only the line is wrong."""
        if abs(case.error) * verdict.score < abs(case.residual):
            score = verdict.score * abs(case.error / case.residual)
            return Verdict(verdict.prediction, Status.LEARNED, score)
        if self._is_borne_out(case, "residual"):
            return Verdict(verdict.prediction, Status.LEARNED, 1.0)
        return verdict

    def _look_closer(self, case: Case, verdict: Verdict) -> Verdict:
        """Filter a spike that hides in the line's misfit, and that the wrapped model can see."""
        limit = SPIKE_IN_THRESHOLDS * self._errors.threshold
        self._streak = self._streak + 1 if 0 < limit < abs(case.error) < math.inf else 0
        if not 0 < self._streak <= LONGEST_SPIKE:
            return verdict
        wins = sum(abs(other.error) < abs(other.residual) for other in self._cases)
        if wins < WINS_TO_OVERRULE * len(self._cases) or self._is_borne_out(case, "error"):
            return verdict
        score = abs(case.error) / limit
        return Verdict(verdict.prediction, Status.FILTERED, score, Reason.SPIKE.value)

    def _is_borne_out(self, case: Case, misfit: str) -> bool:
        """Did the rows nearest to this one miss as it does, too many of them for chance?"""
        own = getattr(case, misfit)
        targets = [other.target for other in self._cases if other.passed]
        if not targets or not 0 < abs(own) < math.inf:
            return False
        low, high = min(targets), max(targets)
        beyond = max(low - case.target, case.target - high)
        if beyond > FURTHEST_IN_RANGES * (high - low):
            return False
        if beyond > high - low and any(other.target == case.target for other in self._cases):
            return False  # A sentinel, even if a feature announces it.
        misses = np.array([getattr(other, misfit) for other in self._cases])
        alike = (abs(own) / 3 < np.sign(own) * misses) & (abs(misses) < 3 * abs(own))
        if alike.sum() < FEWEST_WITNESSES or alike.all():
            return False
        views = min(len(case.features), MOST_FEATURES) + 1
        needed = math.log(CHANCE_OF_FALSE_PARDON / views) / math.log(alike.mean())
        for distances in self._distances(case):
            nearer_than_any_dissenter = distances < distances[~alike].min()
            if nearer_than_any_dissenter.sum() >= max(needed, FEWEST_WITNESSES):
                return True
        return False

    def _distances(self, case: Case) -> Iterator[np.ndarray]:
        """From this row to each remembered one: along each feature, and then along all of them."""
        total = np.zeros(len(self._cases))
        for name in sorted(case.features, key=str)[:MOST_FEATURES]:
            own, others = case.features[name], [other.features.get(name) for other in self._cases]
            if isinstance(own, str):
                distances = np.array([other != own for other in others], float)
            else:
                numbers = [None if isinstance(other, str) else other for other in others]
                distances = np.nan_to_num(abs(np.array(numbers, float) - own), nan=math.inf)
            yield distances
            known = distances[np.isfinite(distances)]
            if known.any():
                total += np.minimum(distances / known.mean(), 10.0) ** 2
        yield total
