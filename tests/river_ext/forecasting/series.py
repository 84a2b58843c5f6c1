"""Made-up series, and what the forecaster's tests do with them."""

import numpy as np

from river_ext import Monitor, RobustForecaster

MONDAY, MINUTE, HOUR, DAY = 1_704_067_200.0, 60.0, 3600.0, 86_400.0  # The first is 2024-01-01.


def times(rows, every=HOUR):
    return MONDAY + every * np.arange(rows)


def noise(rows, seed=0):
    return np.random.default_rng(seed).normal(size=rows)


def daily(t, seed=0):
    """A sine of size 10 around 50, with noise of 0.5."""
    return 50 + 10 * np.sin(2 * np.pi * (t - MONDAY) / DAY) + 0.5 * noise(len(t), seed)


def office(t):
    """The load with no noise: 50, and up to 300 more on a weekday."""
    hour, weekday = (t - MONDAY) % DAY / HOUR, (t - MONDAY) // DAY % 7
    return 50 + 300 * np.exp(-(((hour - 13) / 3.5) ** 2)) * (weekday < 5)


def shapes(rows, seed):
    """Healthy series."""
    random, i = np.random.default_rng(seed), np.arange(rows)
    total = np.cumsum(random.gamma(4, 1 + (i % 24 > 7)))
    return {
        "steps": random.choice([3, 5, 6, 9], rows)[i // 30] + 0.02 * noise(rows, seed),
        "exact steps": random.choice([3.0, 5, 6, 9], rows)[i // 30],
        "switch": 25 * (np.cumsum(random.random(rows) < 0.06) % 2) + 0.1 * noise(rows, seed),
        "pulses": 8 * (i % 53 < 7) + 0.2 * noise(rows, seed),
        "ramps": 100 + i % 180 + 0.5 * noise(rows, seed),
        "counter": total,
        "counter with resets": total - np.maximum.accumulate(total * np.isin(i, [900, 1400, 2900])),
        "trend": noise(rows, seed) - 0.03 * i,
        "growth": np.exp(i / 1500) * (1 + 0.01 * noise(rows, seed)),
        "walk": np.cumsum(noise(rows, seed)),
    }


def observed(y, t=None, **options):
    model = RobustForecaster(**options)
    return model, model.observe_many(y, times(len(y)) if t is None else t, with_interval=True)


def alerts(y, t=None, after=0, **options):
    """The rows at which a monitor raises one."""
    t, monitor = times(len(y)) if t is None else t, Monitor(RobustForecaster(**options))
    told = monitor.observe_many(np.empty((len(y), 0)), y, t=t)[1]
    rows = np.searchsorted(t, sorted({each.alert_at for each in told} - {None}))
    return rows[rows >= after].tolist()


def over_last_value(y, verdicts, start=100):
    return np.abs(y - verdicts.prediction)[start:].mean() / np.abs(np.diff(y[start - 1 :])).mean()


def filtered(verdicts):
    return verdicts.status == "filtered"
