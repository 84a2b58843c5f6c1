"""Follow the residuals' size: overall, by the prediction, and its quantile for the intervals."""

import math

from river_ext._numba import part
from river_ext.filters import judging
from river_ext.filters.judging import MISFIT
from river_ext.linear import profile, scoring, tuning
from river_ext.linear.state import NOISE, TARGET, Fit, State


@part(inline=True)
def has_real_tail(state: State, fit: Fit) -> bool:
    """Whether the noise reaches far, and thins out on the way. Errors lie apart from the noise."""
    target, size = fit.columns[TARGET], state.score.size
    if size > MISFIT and fit.summary.run == 1:
        target.far_evidence += ((size > tuning.APART) - target.far_evidence) / tuning.EXCESS_MEMORY
    return fit.summary.threshold > tuning.LONG_TAIL and target.far_evidence < tuning.MOSTLY_APART


@part(inline=True)
def track(state: State, fit: Fit, weight: float, evidence: bool) -> None:
    score, summary = state.score, fit.summary
    shape, local = fit.shapes[NOISE], state.profiles[NOISE]
    if evidence or score.size > 1:
        missed = score.size > summary.quantile
        summary.quantile = judging.next_quantile(
            summary.quantile, missed, state.settings.confidence
        )
    size = (
        score.size * math.sqrt(1 + score.knot_inflation) if score.knot_inflation > 0 else score.size
    )
    if state.row.repeated and size < 1:
        return  # A target that rests is no sign of how far it moves.
    moves = max(summary.rows * (1 - state.history.repeats), 2 * tuning.FREEDOM)
    summary.noise *= 1 + weight / min(moves, tuning.MEMORY) * judging.scale_error(size)
    summary.noise = max(summary.noise, judging.least_scale(state.history, fit.columns[TARGET]))
    if scoring.shapes_noise(fit) and profile.covers(local, shape, fit, 1.0):
        ratio, in_use = math.exp(local.value), profile.in_use(shape)
        plain = judging.scale_error(size * ratio if in_use else size)
        shaped = judging.scale_error(size if in_use else size / ratio)
        profile.credit(shape, weight * (plain - shaped - local.value))
        if shaped > 0 or local.value > -tuning.QUIETEST:
            freedom = profile.variance(local, fit.knots, tuning.SKILL_MEMORY)
            pull = weight * shaped / (1 + tuning.NOISE_DAMPING * freedom)
            profile.nudge(local, fit.knots, pull, weight, tuning.SKILL_MEMORY)
