"""When rows misfit, the fit may be what is wrong. Its variance is inflated, to give them room."""

import math

from river_ext._numba import part
from river_ext.filters.judging import MISFIT, TINY, Record
from river_ext.linear import profile, scoring, solvers, tuning
from river_ext.linear.state import FIRST_MOVE, NOISE, SUSPECT, Fit, State


@part
def note_suspects(state: State, fit: Fit) -> None:
    """Remember far values, and for a classifier whether they keep coming with one label."""
    for entry in state.entries[1 : state.row.length]:
        column = fit.columns[entry.slot]
        if entry.use == SUSPECT:
            if state.settings.binary:
                claim = state.score.residual * (entry.value - column.mean)
                agrees = claim * column.far_evidence > 0 and entry.value != column.last_far
                surprise = -math.log(max(1 - abs(state.score.residual), 0.01))
                column.far_evidence = agrees * column.far_evidence + math.copysign(surprise, claim)
            column.last_far = entry.value


@part
def on_weights(state: State, fit: Fit) -> None:
    """A row was refused: inflate the variance of each weight that rests on few rows."""
    for entry in state.entries[1 : state.row.length if len(fit.covariance) else 0]:
        column, square = fit.columns[entry.slot], max(entry.deviation**2, TINY)
        own = entry.deviation * state.gain[entry.slot] + column.inflation * square
        if entry.use == FIRST_MOVE:
            own += scoring.first_move_variance(state, fit)
        if own * tuning.FEW_ROWS > 1:
            column.inflation = min(tuning.INFLATION_GROWTH * own, 1e12) / square


@part
def loosen_weights(state: State, fit: Fit) -> None:
    """A row passed: free the weights that it was given room for."""
    for entry in state.entries[1 : state.row.length]:
        column = fit.columns[entry.slot]
        variance = (
            column.inflation if column.inflation * entry.deviation**2 * tuning.FEW_ROWS > 1 else 0.0
        )
        if entry.use == FIRST_MOVE:
            solvers.recenter(fit, entry.slot)
            entry.deviation = entry.value - column.center
            variance += scoring.first_move_variance(state, fit) / (entry.value - column.low) ** 2
        if variance > 0:
            fit.covariance[entry.slot, entry.slot] += variance
            column.inflation = 0.0
    state.score.leverage = solvers.leverage(state, fit)


@part(inline=True)
def _likelihood_ratios(misfits: float) -> tuple[float, float]:
    """That a knot is wrong, given a misfit there and given a sound row, if so many rows misfit."""
    rate = min(max(misfits, tuning.LEAST_MISFITS), 0.5)
    local = min(tuning.GATHERING + 2 * rate, (1 + rate) / 2)
    return local / rate, (1 - local) / (1 - rate)


@part(inline=True)
def _weigh(knot: Record, ratio: float) -> None:
    knot.odds = min(max((1 + knot.odds) * ratio - 1, 0.0), 1e12)


@part
def on_knots(state: State, fit: Fit) -> None:
    """Update each knot's odds that misfits gather there, against their coming at the usual rate.

    A run counts once. But it counts for each row where a curve knows little, and at each knot of a
    season, until it has gone right round: a fault of days is no matter of the hour.
    """
    summary = fit.summary
    misfit, sound = _likelihood_ratios(summary.misfits)
    # While misfits abound, one more says little of its place. That is for the contest to settle.
    another, _ = _likelihood_ratios(summary.misfits + max(state.history.excess, 0.0))
    needs_no_room = state.score.size**2 * (1 + state.score.knot_inflation) <= MISFIT**2
    for place in range(NOISE + 1, len(fit.shapes)):
        bend, shape = state.profiles[place], fit.shapes[place]
        if profile.covers(bend, shape, fit, summary.noise):
            index = profile.nearest(bend)
            news = fit.knots[index].mass < tuning.THIN_KNOT
            if bend.period:
                passed = (index - shape.visited) % bend.capacity
                shape.swept = min(shape.swept + passed, bend.capacity) * (summary.run > 1)
                news = passed > 0 and shape.swept < bend.capacity
                if passed > 0:
                    _weigh(fit.knots[shape.visited], _likelihood_ratios(0.0)[1] ** shape.owed)
                    shape.owed = tuning.VISIT
                shape.owed = max(shape.owed - 1, 0) * needs_no_room
            if summary.run <= 1 or news:
                _weigh(fit.knots[index], sound if summary.run == 0 else misfit if news else another)
            shape.visited = index
