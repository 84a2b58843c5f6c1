"""When rows misfit, the fit may be what is wrong. Its variance is inflated, to give them room."""

import math

from river_ext._numba import part
from river_ext.filters.judging import TINY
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


@part
def on_knots(state: State, fit: Fit) -> None:
    """Update each knot's odds that misfits gather there, against their coming at the usual rate.

    A run counts once. But it counts at each knot of a season, which it passes once a period, and
    for each row where a curve knows little.
    """
    summary = fit.summary
    rate = min(max(summary.misfits, tuning.LEAST_MISFITS), 0.5)
    local = min(tuning.GATHERING + 2 * rate, (1 + rate) / 2)
    ratio = local / rate if summary.run > 0 else (1 - local) / (1 - rate)
    for place in range(NOISE + 1, len(fit.shapes)):
        bend, shape = state.profiles[place], fit.shapes[place]
        if profile.covers(bend, shape, fit, summary.noise):
            index = profile.nearest(bend)
            knot = fit.knots[index]
            news = index != shape.visited if bend.period else knot.mass < tuning.THIN_KNOT
            if summary.run <= 1 or news:
                knot.odds = min(max((1 + knot.odds) * ratio - 1, 0.0), 1e12)
            shape.visited = index
