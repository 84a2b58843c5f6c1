"""Change is a contest between fits, settled by their log-likelihood ratio.

Many misfits start a challenger, which is an ordinary new fit. If it takes over, the old fit is
parked, and returns when the rows suit it again.
"""

import math

from river_ext._numba import part
from river_ext.filters.judging import LEVEL_SHIFT, MISFIT, NO_REASON, RECOVERED, WARM_UP
from river_ext.linear import columns, learning, profile, scoring, tuning, warm_up
from river_ext.linear.state import CHALLENGER, CURRENT, NOISE, PARKED, USED, Fit, State, fit_at


@part
def judge(state: State, fit: Fit, lags: int) -> None:
    """Compiled once for all rivals, where the fit in charge has it inline."""
    scoring.judge(state, fit, lags)


@part
def show(state: State, fit: Fit, learn: bool) -> float:
    """A rival's loss on the row. It reads the lags as they were: the other fit imputed them."""
    judge(state, fit, scoring.READINGS)
    loss = scoring.loss(state, fit)
    if learn:
        learning.update(state, fit)
    return loss


@part
def _coarseness(state: State, current: Fit, parked: Fit) -> float:
    """Evidence against a fit that learned junk in a feature, to which sound values look alike."""
    most = least = 1.0
    for entry in state.entries[1 + state.lags.shape[1] : state.row.length]:
        old = columns.spread(parked.columns[entry.slot])
        new = columns.spread(current.columns[entry.slot])
        if entry.use == USED and old > 0 and new > 0:
            most = max(most, new / old / tuning.COARSE)
            least = min(least, new / old * tuning.COARSE)
    return math.log(most) + math.log(least)


@part
def judge_held(state: State) -> None:
    """Adopting a fault does not excuse a stuck value: the longer-lived fit may refuse it too."""
    score, current, parked = state.score, fit_at(state.fits[CURRENT]), fit_at(state.fits[PARKED])
    passes, prediction, half_width = score.size <= score.limit, score.prediction, score.half_width
    older = parked.summary.rows > current.summary.rows
    if passes and older and not scoring.is_evidence(state, current):
        for fit, lags in ((parked, scoring.READINGS), (current, scoring.IMPUTED)):
            judge(state, fit, lags)
            score.prediction, score.half_width = prediction, half_width
            if score.size > score.limit:
                return


@part
def _swap(state: State, first: int, second: int) -> None:
    state.fits[first], state.fits[second] = state.fits[second], state.fits[first]


@part
def _park(fit: Fit) -> None:
    """Drop what a fit has no use for until it returns, since it is stored with every change."""
    fit.summary.evidence = 0.0
    fit.shapes[NOISE].count *= profile.in_use(fit.shapes[NOISE])
    for column in fit.columns:
        column.recent_low, column.recent_high = math.inf, -math.inf


@part
def _returns(state: State, loss: float) -> int:
    """Weigh the parked fit, and put it back in charge if it has won. Returns the reason."""
    history, old, new = state.history, fit_at(state.fits[PARKED]), fit_at(state.fits[CURRENT])
    history.parked_for -= 1
    lead = loss - show(state, old, False) + _coarseness(state, new, old) - tuning.HANDICAP
    lead = min(lead, tuning.PROOF / tuning.RETURN_ROWS)
    if state.score.size > MISFIT and not state.settings.binary:
        lead = -tuning.PROOF / tuning.RETURN_ROWS
    old.summary.evidence = max(0.0, old.summary.evidence + lead)
    if old.summary.evidence < tuning.PROOF:
        return NO_REASON
    _swap(state, CURRENT, PARKED)
    # A short-lived fit was a fault, and has no claim to come back quickly when it happens again.
    history.parked_for = tuning.PARKED_ROWS * (2 * new.summary.rows > old.summary.rows)
    normal = old.summary.born < new.summary.born or old.summary.rows > new.summary.rows
    return RECOVERED if normal else LEVEL_SHIFT


@part
def _takes_over(state: State, loss: float) -> int:
    """Train and weigh the challenger, and put it in charge if it has won. Returns the reason."""
    history, new, old = state.history, fit_at(state.fits[CHALLENGER]), fit_at(state.fits[CURRENT])
    history.trial += 1
    if history.trial <= WARM_UP:
        scoring.predict(state, old, scoring.READINGS, False)
        warm_up.add_row(state, new, old)
        return NO_REASON
    lead = min(loss - show(state, new, True) - tuning.HANDICAP, tuning.ROW_EVIDENCE)
    # It cannot be blamed much for the errors that only it has told from the noise.
    sharper = tuning.SHARPER * new.summary.noise < old.summary.noise
    sifts = sharper and new.summary.misfits > tuning.SPOILED
    most = tuning.ROW_EVIDENCE / 2 if sifts else tuning.PROOF / tuning.RETURN_ROWS
    new.summary.evidence += max(lead, -most)
    won = history.trial >= tuning.PATIENCE and new.summary.evidence > tuning.PROOF
    if won and new.summary.run == 0:
        if history.parked_for == 0 or old.summary.rows > fit_at(state.fits[PARKED]).summary.rows:
            _swap(state, CURRENT, PARKED)
        _swap(state, CURRENT, CHALLENGER)
        history.parked_for = tuning.PARKED_ROWS * (not sifts)
        return LEVEL_SHIFT
    hopeless = new.summary.evidence < -tuning.PROOF or new.summary.run > tuning.RETURN_ROWS * (
        1 + sifts
    )
    calm = history.excess < tuning.EXCESS / 2 and old.summary.shrunk_for == 0
    needless = calm and not sharper and learning.is_too_even(state, old)
    if hopeless or needless or history.trial > tuning.LONGEST_TRIAL:
        history.trial = 0
    return NO_REASON


@part(inline=True)
def is_wanted(state: State) -> bool:
    history = state.history
    return history.excess > tuning.EXCESS or history.trial > 0 or history.parked_for > 0


@part
def hold(state: State, loss: float) -> int:
    """Show the row to the rivals, given the present fit's loss. Returns a change's reason."""
    history, reason = state.history, NO_REASON
    if history.parked_for > 0:
        reason = _returns(state, loss)
    returned = reason != NO_REASON
    if not returned and (history.trial > 0 or history.excess > tuning.EXCESS):
        reason = _takes_over(state, loss)
    if reason != NO_REASON:
        history.trial, history.buffered, history.streak, history.excess = 0, 0, 0, 0.0
        _park(fit_at(state.fits[PARKED]))
        fit_at(state.fits[CURRENT]).summary.run, history.returned = 0, returned
    return reason
