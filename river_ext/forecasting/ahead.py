"""Many steps ahead: the mean of simple experts, each weighed by its past errors at that horizon.

Nothing is kept for this between rows. The experts are tried from earlier origins when a forecast
is asked for, and the errors of their mean there give its width.
"""

import math

import numpy as np

from river_ext._jit import kernel
from river_ext._numba import part
from river_ext.filters.judging import TINY, median
from river_ext.forecasting import past, tuning
from river_ext.forecasting.state import state_at

LAST, DRIFT, SMOOTH, MEDIAN, REGRESSION, SEASONAL = range(6)
REPEAT, TREND, RESCALED, PROFILE, EACH_SEASON = range(5)


@part
def _mean(series: np.ndarray, start: int, stop: int) -> float:
    total = 0.0
    for index in range(start, stop):
        total += series[index]
    return total / (stop - start)


@part
def _solve(system: np.ndarray, weights: np.ndarray) -> None:
    """Normal equations, whose last column is their right side."""
    size = len(weights)
    for pivot in range(size):
        for line in range(pivot + 1, size):
            factor = system[pivot, line] / system[pivot, pivot]
            for column in range(line, size + 1):
                system[line, column] -= factor * system[pivot, column]
    for line in range(size - 1, -1, -1):
        total = system[line, size]
        for column in range(line + 1, size):
            total -= system[line, column] * weights[column]
        weights[line] = total / system[line, line]


@part
def _regress(series: np.ndarray, lags: np.ndarray, weights: np.ndarray, system: np.ndarray) -> None:
    """An autoregression with Huber's loss. The last weight is the intercept."""
    size, first, limit = len(weights), lags[-1], math.inf
    inputs = system[size]
    for _ in range(3):
        for line in range(size):
            for column in range(size + 1):
                system[line, column] = 0.0
        total = 0.0
        for index in range(first, len(series)):
            inputs[size - 1], inputs[size], error = 1.0, series[index], series[index] - weights[-1]
            for place, lag in enumerate(lags):
                inputs[place] = series[index - lag]
                error -= weights[place] * inputs[place]
            weight = min(limit / (abs(error) + TINY), 1.0)
            for line in range(size):
                for column in range(line, size + 1):
                    system[line, column] += weight * inputs[line] * inputs[column]
        for line in range(size):
            system[line, line] = system[line, line] * (1 + 1e-9) + 1e-12
        _solve(system, weights)
        for index in range(first, len(series)):
            error = series[index] - weights[-1]
            for place, lag in enumerate(lags):
                error -= weights[place] * series[index - lag]
            total += abs(error)
        limit = 1.3 * total / (len(series) - first) + 1e-12


@part
def _earlier(
    series: np.ndarray, before: np.ndarray, index: int, origin: int, sample: np.ndarray
) -> int:
    """Fill the sample with a slot's values in earlier periods, from before the origin."""
    count, index = 0, before[index]
    while index >= 0 and count < len(sample):
        if index < origin:
            sample[count], count = series[index], count + 1
        index = before[index]
    return count


@part
def _typical(sample: np.ndarray, count: int) -> float:
    """The mean without the extremes."""
    total, low, high = 0.0, math.inf, -math.inf
    for value in sample[:count]:
        total, low, high = total + value, min(low, value), max(high, value)
    return (total - low - high) / (count - 2) if count > 2 else total / count


@part
def _seasonal(
    series: np.ndarray,
    before: np.ndarray,
    origin: int,
    zero: float,
    span: int,
    paths: np.ndarray,
    sample: np.ndarray,
) -> None:
    """One season's experts. `span` is the shortest period, over which levels are compared."""
    period, last = max(origin - before[origin], 1), series[origin - 1]
    trend = now = then = offset = 0.0
    if 2 * period <= origin:
        trend = _mean(series, origin - period, origin) - _mean(
            series, origin - 2 * period, origin - period
        )
    for index in range(max(origin - span, 0), origin):
        count = _earlier(series, before, index, origin, sample[:3])
        if count:
            now, then = now + series[index] - zero, then + _mean(sample, 0, count) - zero
    count = _earlier(series, before, origin - 1, origin, sample)
    offset = last - _typical(sample, count) if count else 0.0
    ratio = now / then if now > 0 and then > 0 and 0.5 < now / then < 2 else 1.0
    rest = (now - ratio * then) / span
    for step in range(paths.shape[1]):
        count = _earlier(series, before, origin + step, origin, sample)
        if count == 0:
            for expert in range(EACH_SEASON):
                paths[expert, step] = last
            continue
        offset *= 1 - 1 / (span + 1)
        paths[REPEAT, step] = sample[0]
        paths[TREND, step] = sample[0] + trend * (1 + step // period)
        paths[RESCALED, step] = zero + (_mean(sample, 0, min(count, 3)) - zero) * ratio + rest
        paths[PROFILE, step] = _typical(sample, count) + offset


@part
def _paths(
    series: np.ndarray,
    seasons: np.ndarray,
    origin: int,
    zero: float,
    lags: np.ndarray,
    weights: np.ndarray,
    paths: np.ndarray,
    sample: np.ndarray,
) -> None:
    """What each expert would have said at the origin."""
    last, span = series[origin - 1], origin
    for before in seasons:
        span = min(span, origin - before[origin])
    rows = min(origin - 1, max(len(sample), span if len(seasons) else 0))
    slope = (last - series[origin - 1 - rows]) / max(rows, 1)
    recent = _mean(series, max(origin - 8, 0), origin)
    count = min(origin, len(sample))
    for index in range(count):
        sample[index] = series[origin - 1 - index * min(origin // count, 3)]
    middle = median(sample, count)
    for step in range(paths.shape[1]):
        paths[LAST, step], paths[DRIFT, step] = last, last + slope * (step + 1)
        paths[SMOOTH, step], paths[MEDIAN, step], value = recent, middle, weights[-1]
        for place, lag in enumerate(lags):
            known = lag > step
            value += weights[place] * (
                series[max(origin + step - lag, 0)] if known else paths[REGRESSION, step - lag]
            )
        paths[REGRESSION, step] = min(max(value, -1e6), 1e6) if len(lags) else last
    for place, before in enumerate(seasons):
        first = SEASONAL + place * EACH_SEASON
        _seasonal(
            series, before, origin, zero, span, paths[first : first + EACH_SEASON], sample[:7]
        )


@part
def _blend(paths: np.ndarray, step: int, votes: np.ndarray) -> float:
    total = 0.0
    for expert, vote in enumerate(votes):
        total += vote * paths[expert, step]
    return total


@part
def _weigh(
    actual: np.ndarray, trials: np.ndarray, span: int, start: int, stop: int, votes: np.ndarray
) -> None:
    """By the errors at these steps, the latest origins' most. With none, the votes stay."""
    if not _is_tried(actual, start, stop):
        return
    least, total = math.inf, 0.0
    sharpness = min(span / stop / 2, tuning.SHARPNESS)  # Few independent trials prove little.
    for expert in range(len(votes)):
        loss = 1e-12
        for trial in range(len(trials)):
            weight = tuning.RECENCY**trial
            for step in range(start, stop):
                if not math.isnan(actual[trial, step]):
                    loss += weight * abs(actual[trial, step] - trials[trial, expert, step])
        votes[expert], least = loss, min(least, loss)
    for expert in range(len(votes)):
        votes[expert] = (least / votes[expert]) ** sharpness
        total += votes[expert]
    for expert in range(len(votes)):
        votes[expert] /= total


@part
def _is_tried(actual: np.ndarray, start: int, stop: int) -> bool:
    count = 0
    for trial in range(len(actual)):
        for step in range(start, stop):
            count += not math.isnan(actual[trial, step])
    return count > max(stop - start, 1)


@kernel
def forecast(
    series: np.ndarray,
    seasons: np.ndarray,
    zero: float,
    lags: np.ndarray,
    origins: np.ndarray,
    actual: np.ndarray,
    horizon: int,
    jump: float,
) -> tuple[np.ndarray, np.ndarray]:
    """The value at each step, and the errors that the same weights made from each origin.

    Args:
        series: With no gaps, and of about unit size.
        seasons: For each, the index one period before each of the past and the horizon, or -1.
        zero: What stands for zero in the series.
        lags: Of the autoregression, rising.
        origins: Of the trials, the latest first.
        actual: What came after each, or NaN.
        jump: Where the last season's profile differs by more than this, it alone counts.
    """
    experts, tried = SEASONAL + EACH_SEASON * len(seasons), actual.shape[1]
    weights, sample = np.zeros(len(lags) + 1), np.empty(63)
    if len(lags):
        _regress(series, lags, weights, np.empty((len(lags) + 2, len(lags) + 2)))
    paths, trials = np.empty((experts, horizon)), np.empty((len(origins), experts, tried))
    _paths(series, seasons, len(series), zero, lags, weights, paths, sample)
    for trial, origin in enumerate(origins):
        _paths(series, seasons, origin, zero, lags, weights, trials[trial], sample)

    values, errors = np.empty(horizon), np.empty(actual.shape)
    votes, start = np.zeros(experts), 0
    votes[LAST], span = 1.0, len(series) - origins[-1] if len(origins) else 0
    while start < horizon:  # Steps share their weights in blocks, each twice as long as the last.
        stop = min(2 * start + 2, horizon)
        _weigh(actual, trials, span, start // 2, min(stop, tried), votes)
        for step in range(start, stop):
            values[step], monthly = _blend(paths, step, votes), paths[experts - 1, step]
            values[step] = monthly if abs(monthly - values[step]) > jump else values[step]
            for trial in range(len(origins) if step < tried else 0):
                errors[trial, step] = actual[trial, step] - _blend(trials[trial], step, votes)
        start = stop
    return values, errors


@kernel
def month_before(address: int, clocks: np.ndarray) -> np.ndarray:
    """For each of these slots, which follow one another, the one a month before, or -1."""
    before = np.full(len(clocks), -1)
    for index, clock in enumerate(clocks):
        for back in (2, 1):  # The 28th skips February.
            lag = past.month_lag(state_at(address), int(clock // past.DAY_SECONDS), back)
            if lag > 0:
                before[index] = max(index - lag, -1)
    return before
