"""One row's way through the estimator: predict it, judge it, learn it, and hold the contest."""

import math

from river_ext._numba import part
from river_ext.filters import judging
from river_ext.filters.judging import (
    FILTERED,
    GROSS,
    INVALID,
    LARGEST,
    MISFIT,
    NO_REASON,
    UNLABELLED,
    WARM_UP,
    WARMING,
    Record,
)
from river_ext.linear import columns, contest, lags, learning, scoring, tuning, warm_up
from river_ext.linear.state import CURRENT, SUSPECT, TARGET, Fit, State, fit_at


@part(inline=True)
def needs_room(state: State) -> bool:
    """Knots and rivals are allocated only when they are first needed, which kernels cannot do."""
    if len(state.fits) == 1 and contest.is_wanted(state):
        return True
    fit = fit_at(state.fits[CURRENT])
    return fit.summary.rows >= WARM_UP and len(fit.knots) == 0


@part(inline=True)
def _give_verdict(state: State, fit: Fit, verdict: Record) -> None:
    score, row, target = state.score, state.row, state.entries[TARGET].value
    verdict.prediction = score.prediction
    if state.settings.binary:
        verdict.prediction = scoring.sigmoid(score.prediction)
    verdict.half_width, verdict.floor = score.half_width, scoring.floor(state, fit)
    verdict.reason, verdict.slot, verdict.score = NO_REASON, TARGET, 0.0
    unusable = abs(target) > LARGEST or math.isinf(row.time) or not 0 <= row.weight <= LARGEST
    if unusable or not score.valid:
        verdict.status = INVALID
    elif math.isnan(target) or row.weight == 0:
        verdict.status = UNLABELLED
    elif fit.summary.rows < WARM_UP:
        verdict.status = WARMING
    else:
        worst, furthest = score.size / score.limit, state.entries[score.furthest]
        if score.remoteness > 0:
            worst = max(worst, score.remoteness / fit.summary.far_threshold)
        stuck = row.repeated and score.size > score.limit
        if worst > 1 and furthest.use == SUSPECT and not stuck:
            verdict.slot = furthest.slot
            stuck = furthest.value == fit.columns[furthest.slot].last_far
        judging.rule(verdict, worst, stuck, state.history.streak)


@part(inline=True)
def _note_target(state: State, fit: Fit, refused: bool) -> None:
    value = state.entries[TARGET].value
    absurd = refused and columns.is_absurd(fit.columns[TARGET], value)
    judging.note_target(state.history, value, state.row.repeated, refused, absurd)


@part
def observe(state: State, learn: bool, verdict: Record) -> None:
    """Judge the row at hand into `verdict`. Unless `learn`, nothing but scratch is written."""
    history, row, score, fit = state.history, state.row, state.score, fit_at(state.fits[CURRENT])
    value = state.entries[TARGET].value
    row.lags = lags.line_at(state, row.time)
    row.repeated = not state.settings.binary and judging.is_repeat(history, value)
    scoring.judge(state, fit, scoring.IMPUTED)
    if history.parked_for > 0 and history.held >= tuning.HELD_ROWS and value == history.last:
        contest.judge_held(state)
    _give_verdict(state, fit, verdict)
    if not learn or verdict.status == INVALID:
        return

    refused, trusted = verdict.status == FILTERED and score.size > score.limit, score.trusting
    imputed, error = value, 0.0
    if state.lags.shape[1] and (refused or verdict.status == UNLABELLED):
        target = fit.columns[TARGET]
        imputed = min(max(score.prediction, target.low), target.high) if history.rows else math.nan
        if refused and not row.repeated:  # A near miss may well be real, and a gross one is not.
            imputed += (value - imputed) * max(GROSS - verdict.score, 0.0)
        error = min(score.width, columns.spread(target))
    if verdict.status == UNLABELLED:
        value, trusted = math.nan, False
    elif verdict.status == WARMING:
        _note_target(state, fit, False)
        warm_up.add_row(state, fit, fit)
    else:
        history.streak = history.streak + 1 if verdict.status == FILTERED else 0
        learning_here = score.knot_inflation > 1 and not refused  # A profile has this in hand.
        evidence = scoring.is_evidence(state, fit) and not learning_here
        contested = evidence and contest.is_wanted(state)
        loss = scoring.loss(state, fit) if contested else 0.0
        misfit = score.size > MISFIT or scoring.is_astray(state, fit)
        outdated = learning.update(state, fit)
        _note_target(state, fit, refused)
        reason = contest.hold(state, loss) if contested else NO_REASON
        if reason != NO_REASON:
            judging.adopt(verdict, reason)
            verdict.slot, imputed, error, trusted = TARGET, value, 0.0, True
        elif evidence:
            excess = misfit - fit.summary.misfits  # Heavy tails are no sign of change.
            history.excess += (excess - history.excess) / tuning.EXCESS_MEMORY
            if outdated:
                history.excess = max(history.excess, 1.1 * tuning.EXCESS)
    if state.lags.shape[1]:
        lags.push(state, value, imputed, error, trusted)
