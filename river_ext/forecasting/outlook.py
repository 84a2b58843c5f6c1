"""From a forecaster's state to its forecast: the past as a series, the times, and the bands."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from river_ext.filters.judging import WARM_UP
from river_ext.forecasting import ahead, kernels, tuning
from river_ext.forecasting.past import COARSE, DAY_SECONDS, FINE, MONTH_SECONDS
from river_ext.forecasting.state import (
    CURRENT,
    CYCLE,
    DAY,
    LEVEL,
    MONTH,
    SOUND,
    WEEK,
    State,
)
from river_ext.linear import times

_BLUR = np.array([3, 3, 2, 1])  # A step's errors count for it and for the next, by these weights.


class _Months(NamedTuple):
    address: int  # of the state
    clock: float  # at the series' end
    interval: float
    jump: float  # by which the month's experts must differ from the others to overrule them


def useful_periods(state: State) -> list[float]:
    if not len(state.regimes):
        return []
    losses, lags = state.regimes["losses"][CURRENT], state.calendar["lags"][0, :, 0]
    lengths = lags * state.history["interval"].item()
    lengths[MONTH] = MONTH_SECONDS
    return sorted(lengths[(lags > 0) & (losses * tuning.HANDICAP < losses[LEVEL])].tolist())


def next_times(state: State, zone: str, count: int) -> np.ndarray:
    """Those of the next rows. Days follow the local clock, and months the calendar."""
    history, steps = state.history[0], np.arange(1, count + 1)
    interval, clock = history["interval"], history["clock"]
    if interval < DAY_SECONDS or not history["dated"]:
        return history["time"] + interval * steps
    clocks = clock + interval * steps
    if (months := round(interval / MONTH_SECONDS)) * MONTH_SECONDS == interval:
        day = np.datetime64(int(clock // DAY_SECONDS), "D")
        starts = day.astype("M8[M]") + months * np.arange(count + 1)
        firsts, lasts = starts.astype("M8[D]"), (starts + 1).astype("M8[D]") - 1
        days = lasts if day == lasts[0] else np.minimum(firsts + (day - firsts[0]), lasts)
        clocks = clock + (days[1:] - day).astype(float) * DAY_SECONDS
    guess = clocks - (clock - history["time"])
    return guess + clocks - times.on_clocks(guess, zone)


@np.errstate(divide="ignore", invalid="ignore")  # A series may have made no errors.
def forecast(state: State, clocks: np.ndarray, first: Any) -> np.ndarray:
    """A kernel's record for each of these times, given the vote's for the next row."""
    found, steps = np.repeat(first, len(clocks)), np.arange(len(clocks))
    history, settings = state.history[0], state.settings[0]
    values, scales = _values(state, clocks) if history["rows"] else np.full((2, 1), math.nan)
    if not math.isnan(values[0]):
        # The series may stay out of line for about as long as it has.
        lead = _turned(first["prediction"] - values[0], settings["circular"])
        path = (values + lead * np.exp(-steps / (0.5 + history["streak"])))[1:]
        path = path % settings["circular"] if settings["circular"] else path
        found["prediction"][1:] = np.maximum(path, first["floor"])
    untried = first["half_width"] * np.sqrt(steps + 1)
    found["half_width"][1:] = np.where(
        np.isnan(scales), untried, scales * settings["normal_quantile"]
    )[1:]
    return found


def _values(state: State, clocks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The values at these later times, and the scale of their errors, which may be NaN."""
    history, circular = state.history[0], state.settings["circular"].item()
    interval = history["interval"]
    if history["rows"] < WARM_UP:
        series, origin = np.full(tuning.SLOTS, math.nan), history["clock"]
        readings = kernels.first_rows(state.address)
        slots = np.round((readings["clock"] - origin) / interval).astype(int) - 1
        series[slots.clip(-len(series), -1)] = readings["value"]
        return _extend(series, (clocks - origin) / interval, [], circular)

    calendar = state.calendar[0]
    slots, rings = (clocks - calendar["origin"]) / interval, calendar["rings"]
    head, periods = rings["head"][FINE], calendar["lags"][[DAY, WEEK, CYCLE], 0].tolist()
    fine = _unrolled(np.where(state.marks == SOUND, state.fine, math.nan), rings[FINE])
    fine += _shifts(calendar, head - np.arange(len(fine))[::-1])
    months = None
    if history["dated"] and interval <= DAY_SECONDS and len(fine) * interval > 2 * MONTH_SECONDS:
        losses, regime = state.track["jump_losses"][0], state.regimes[CURRENT]
        # Few trials hold a month's end, so its record on single rows must speak for it.
        trusted = 2 * losses[MONTH] < losses[LEVEL]
        jump = (
            regime["baseline"]["threshold"] * regime["baseline"]["usual"] if trusted else math.inf
        )
        months = _Months(state.address, calendar["origin"] + head * interval, interval, jump)
    values, scales = _extend(fine, np.round(slots) - head, periods, circular, months)
    cell = tuning.CELL / interval
    if rings["length"][COARSE] and rings["head"][COARSE] * cell > len(fine):
        # The half-hourly means reach further back. Each forecast counts by its errors.
        coarse, day = _unrolled(state.coarse, rings[COARSE])[:-1], round(DAY_SECONDS / tuning.CELL)
        coarse += _shifts(
            calendar, (rings["head"][COARSE] - 0.5 - np.arange(len(coarse))[::-1]) * cell
        )
        cells = (slots + 0.5) / cell + 0.5 - rings["head"][COARSE]
        far, far_scales = _extend(coarse, cells, [day, 7 * day], circular)
        far_scales = np.hypot(far_scales, _spread_within(fine, round(cell), circular))
        losses = state.regimes["losses"][CURRENT]  # The trials of the fine ring span no week.
        blind = scales * max(losses[[LEVEL, DAY, CYCLE]].min() / losses[WEEK], 1)
        share = np.nan_to_num(1 / (1 + (far_scales / blind) ** tuning.SHARPNESS))
        values = values + share * _turned(far - values, circular)
        scales = np.where(share > 0, scales + share * (far_scales - scales), scales)
    return values, scales


def _turned(difference: Any, circular: float) -> Any:
    """For angles, the shorter way round."""
    return (difference + circular / 2) % circular - circular / 2 if circular else difference


def _unrolled(values: np.ndarray, ring: Any) -> np.ndarray:
    """From the oldest to the head."""
    older = values[ring["position"] + 1 : ring["length"] if ring["head"] >= ring["length"] else 0]
    return np.concatenate([older, values[: ring["position"] + 1]])


def _shifts(calendar: Any, slots: np.ndarray) -> np.ndarray:
    """What brings the values of these slots to the present level."""
    return (slots[:, None] < calendar["shifted"]) @ calendar["shifts"][:, LEVEL]


def _spread_within(series: np.ndarray, size: int, circular: float) -> float:
    """Of the values around the mean of so many."""
    blocks = series[len(series) % size :].reshape(-1, size) if size < len(series) else series[None]
    deviations = np.ma.masked_invalid(_turned(blocks - blocks[:, :1], circular)).anom(axis=1)
    return math.sqrt((deviations**2).sum() / max(deviations.count(), 1) or 0.0)


def _extend(
    series: np.ndarray,
    steps: np.ndarray,
    periods: Sequence[int],
    circular: float,
    months: _Months | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """The values and scales so many steps after the end of a series with gaps."""
    known = np.flatnonzero(~np.isnan(series))
    if not len(known):
        return steps * math.nan, steps * math.nan
    # What came before a long outage says little of now.
    outages = np.flatnonzero(np.diff(known) > max(len(series) // 4, *periods, 0))
    known = known[outages[-1] + 1 :] if len(outages) else known
    values = np.unwrap(series[known], period=circular) if circular else series[known]
    missed, known = len(series) - 1 - known[-1], known - known[0]
    steps, size = steps + missed, known[-1] + 1
    horizon = 2 ** math.ceil(math.log2(max(steps[-1], 1) + 2)) - 2  # The end of a block.
    periods = sorted({period for period in periods if 0 < 3 * period < 2 * size})

    center, unit = values.mean(), values.std() or 1.0
    actual = np.full(size + horizon, math.nan)
    actual[known] = values = (values - center) / unit
    index, seasons, jump = np.arange(size + horizon), [], math.inf
    for period in periods:
        seasons.append(index - period * np.maximum((index - size) // period + 1, 1))
    if months and size * months.interval > 2 * MONTH_SECONDS:
        clocks = months.clock + (index + 1 - size - missed) * months.interval
        seasons.append(ahead.month_before(months.address, clocks))
        jump = months.jump / unit
    lags = {1, 2, 3}.union(*({each - 1, each, each + 1, each + 2} for each in periods))
    lags |= {2 * each + more for each in periods[:1] for more in (0, 1)}
    stride = max(size // 2 // tuning.ORIGINS, 1)
    if periods and periods[0] < size // 8:  # Then each step is tried at its own time of day.
        stride = periods[0] * max(stride // periods[0], 1)
    origins = np.arange(size - stride, max(size * 3 // 8, 1), -stride)[: tuning.ORIGINS]
    tried = min(horizon, len(origins) * stride // 4)  # Longer trials would overlap too much.
    path, errors = ahead.forecast(
        _filled(known, values, periods),
        np.array(seasons, int).reshape(-1, len(index)).clip(-1),
        -center / unit,
        np.array([lag for lag in sorted(lags) if 0 < lag < size // 3 and size >= WARM_UP], int),
        origins,
        actual[origins[:, None] + np.arange(tried)],
        horizon,
        jump,
    )
    both = center + unit * path, unit * _scales(errors, stride, horizon)
    values, scales = (np.interp(steps, np.arange(1, horizon + 1), each) for each in both)
    return values, scales


def _filled(known: np.ndarray, values: np.ndarray, periods: Sequence[int]) -> np.ndarray:
    """A gap takes the usual shape of the shortest season, between its two ends."""
    index, shape = np.arange(known[-1] + 1), np.zeros(1)
    if periods and len(known) < len(index):
        phases = np.arange(periods[0])
        totals, counts = (
            np.bincount(known % len(phases), each, len(phases)) for each in (values, None)
        )
        shape = np.interp(phases, phases[counts > 0], totals[counts > 0] / counts[counts > 0])
    return shape[index % len(shape)] + np.interp(index, known, values - shape[known % len(shape)])


def _scales(errors: np.ndarray, stride: int, horizon: int) -> np.ndarray:
    """The root mean square at each step. Past those that were tried, it grows as a walk's."""
    weights = ~np.isnan(errors) * tuning.RECENCY ** (np.arange(len(errors))[:, None] / 2)
    trials = (weights > 0).sum(axis=0)
    tried = np.flatnonzero(trials >= max(trials.max(initial=0) / 3, 2))
    if not len(tried):
        return np.full(horizon, math.nan)
    # Only earlier steps are blurred in, so that a longer horizon begins as a shorter one does.
    squares, mass = (
        np.convolve(each.sum(axis=0), _BLUR)[tried]
        for each in (weights * np.nan_to_num(errors) ** 2, weights)
    )
    independent = trials[tried] * np.minimum(stride / (tried + 1), 1)
    scales = np.sqrt(squares / mass) * tuning.OPTIMISM * (1 + 1.5 / independent)
    steps = np.arange(horizon)
    return np.interp(steps, tried, scales) * np.sqrt(np.maximum((steps + 1) / (tried[-1] + 1), 1))
