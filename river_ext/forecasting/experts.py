"""The next row, as a vote of simple experts: their median, each weighed by its recent errors."""

import math

from river_ext._numba import LANES, add_multiple, load_lanes, part, store_lanes, zero_lanes
from river_ext.filters.judging import MISFIT, TINY, Record
from river_ext.forecasting import past, tuning
from river_ext.forecasting.state import (
    CURRENT,
    CYCLE,
    DAY,
    DRIFTING,
    EXPERTS,
    LAST,
    LEVEL,
    MOMENTUM,
    MONTH,
    REGRESSION,
    SEASONAL,
    SEASONS,
    SMOOTH,
    WEEK,
    State,
)


@part
def begin(state: State, value: float, time: float) -> None:
    track = state.track
    track.lasting, track.jump_error, track.votes[0] = 0.5, 0.05, 1.0
    for index in range(LANES):
        state.covariance[index, index] = tuning.PRIOR
    restart(track, value, 0, time)


@part
def restart(track: Record, value: float, slot: int, time: float) -> None:
    """Forget the latest rows, and go on from this one."""
    track.last, track.slot, track.time, track.followed = value, slot, time, False
    track.jump = track.displaced = track.turbulence = track.steps[0] = track.steps[1] = 0.0
    for index in range(len(tuning.SMOOTHING)):
        track.smooth[index] = value


@part(inline=True)
def vote(state: State, row: Record) -> None:
    """Ask each expert for the move from the last value, and take their weighted median."""
    track, experts, inputs = state.track, row.experts, row.inputs
    drift = track.drift * row.elapsed
    experts[LAST], experts[MOMENTUM], experts[DRIFTING] = 0.0, track.steps[0], drift
    for index in range(len(tuning.SMOOTHING)):
        experts[SMOOTH + index] = track.smooth[index] - track.last
    for season in range(DAY, SEASONS):
        place, known = SEASONAL + 2 * (season - DAY), not math.isnan(row.steps[season])
        experts[place] = row.steps[season] if known else 0.0
        value = row.baselines[season] + track.displaced - track.last
        experts[place + 1] = 0.0 if math.isnan(row.values[season]) else value
    inputs[0], inputs[1], inputs[2] = track.steps[0], track.steps[1], experts[SMOOTH + 1]
    inputs[3], inputs[4] = row.baselines[row.leader] + track.displaced - track.last, drift
    for season in (DAY, WEEK, CYCLE):
        inputs[4 + season] = experts[SEASONAL + 2 * (season - DAY)]
    total = 0.0
    for index in range(LANES):
        total += track.weights[index] * inputs[index]
    experts[REGRESSION] = total

    median = math.inf
    for index in range(tuning.LEADERS):
        row.sample[index] = experts[track.leaders[index]]
    for index in range(tuning.LEADERS):
        below = 0.0
        for other in range(tuning.LEADERS):
            below += track.votes[other] * (row.sample[other] <= row.sample[index])
        median = min(median, row.sample[index] if below >= 0.5 else math.inf)
    row.vote = track.last + median


@part
def reset(track: Record, season: int) -> None:
    """A new season's experts must earn their votes."""
    first = SEASONAL + 2 * (season - DAY)
    track.losses[first] = track.losses[first + 1] = track.losses[LAST] * tuning.HANDICAP
    track.jump_losses[season] = track.jump_losses[LEVEL]


@part
def _elect(state: State, row: Record) -> None:
    """Choose the experts with the least losses. Those of a season with no value do not stand."""
    track, losses, total = state.track, row.sample, 0.0
    for expert in range(EXPERTS):
        losses[expert] = track.losses[expert]
    for season in range(DAY, SEASONS):
        if not past.has_begun(state, row, season):
            reset(track, season)
        if math.isnan(row.values[season]):
            first = SEASONAL + 2 * (season - DAY)
            losses[first] = losses[first + 1] = math.inf
    floor = -1.0
    for place in range(tuning.LEADERS):
        best, least = LAST, math.inf
        for expert in range(EXPERTS):
            better = (losses[expert] > floor) & (losses[expert] < least)
            best, least = expert if better else best, losses[expert] if better else least
        track.leaders[place], floor = best, least
        track.votes[place] = ((losses[track.leaders[0]] + TINY) / (least + TINY)) ** tuning.MAJORITY
        total += track.votes[place]
    for place in range(tuning.LEADERS):
        track.votes[place] /= total


@part(inline=True)
def _regress(state: State, row: Record, residual: float) -> None:
    """A Kalman step toward the least absolute error. Moves are in widths, so it has no unit."""
    track, covariance, gain, unit = state.track, state.covariance, row.sample, 1 / row.width
    lanes = zero_lanes()
    for index in range(LANES):
        lanes = add_multiple(lanes, row.inputs[index] * unit, load_lanes(covariance, index * LANES))
    store_lanes(gain, 0, lanes)
    leverage = 0.0
    for index in range(LANES):
        leverage += row.inputs[index] * unit * gain[index]
    if not 0 <= leverage < 1e12:
        return
    share = 1 / (max(abs(residual) * unit, 0.5) + leverage)
    for index in range(LANES):
        track.weights[index] += share * residual * unit * gain[index]
        line = add_multiple(load_lanes(covariance, index * LANES), -share * gain[index], lanes)
        store_lanes(covariance, index * LANES, line)


@part(inline=True)
def move(track: Record, jump: float) -> None:
    """Go on from another level."""
    track.last += jump
    track.steps[0] = track.steps[1] = 0.0
    for index in range(len(tuning.SMOOTHING)):
        track.smooth[index] += jump


@part(inline=True)
def learn(state: State, row: Record, step: float, fair: bool) -> None:
    """Take a row that lies `step` from the last. Only a `fair` one counts for or against anyone."""
    track = state.track
    if fair:
        track.rows += 1
        rate = 1 / min(track.rows, tuning.LOSS_MEMORY)
        unit = 1 / state.regimes[CURRENT].step.usual
        least = math.inf  # What all of them miss would only blur their differences.
        for expert in range(EXPERTS):
            least = min(least, abs(step - row.experts[expert]))
        for expert in range(EXPERTS):
            regret = (abs(step - row.experts[expert]) - least) * unit + TINY
            track.losses[expert] += rate * (regret - track.losses[expert])
        _regress(state, row, step - row.experts[REGRESSION])
        rate = 1 / (min(track.rows, tuning.DRIFT_MEMORY) + row.elapsed - 1)
        track.drift += rate * (step - track.drift * row.elapsed + TINY)
        if track.rows % tuning.ELECTION == 0 or track.turbulence > row.limit:
            _elect(state, row)
            for index in range(LANES):
                variance = state.covariance[index, index] + tuning.ELECTION * tuning.DIFFUSION
                state.covariance[index, index] = min(variance, tuning.PRIOR)
    track.rises = 0 if step < 0 else track.rises + (step > 0)
    track.steps[0], track.steps[1] = step * fair, track.steps[0]
    track.last, track.slot, track.time = track.last + step, row.slot, row.time
    track.monthly, track.turbulence = row.values[MONTH], track.turbulence * tuning.FADING + TINY
    most = max(MISFIT * row.width, track.turbulence)
    furthest = max(2 * row.limit, tuning.TURBULENT * track.turbulence)
    for index, memory in enumerate(tuning.SMOOTHING):
        # A longer mean gives a spike less, and goes on from the row after a gap.
        error = track.last - track.smooth[index]
        error = min(max(error, -most), most) if index else error
        smooth = track.smooth[index] + error * min(max(row.elapsed, 1.0) / memory, 1.0)
        track.smooth[index] = min(max(smooth, track.last - furthest), track.last + furthest)
