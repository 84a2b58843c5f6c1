"""Stations under one sky, and the plain loop in which they watch each other."""

import numpy as np

from river_ext import Monitor, Peers, RobustLinearRegression

HOUR = 3600


def weather(hours, seed=0):
    """A day's swing, on spells of about a week."""
    rng, hour = np.random.default_rng(seed), np.arange(hours + 1)
    spells = np.convolve(rng.normal(size=hours + 200), np.hanning(200), "valid")
    return 5 * np.sin(2 * np.pi * hour / 24) + spells


def stations(count=6, hours=1500, seed=0, staggered=False):
    """Each one's times and values. Their scales differ a millionfold, and the noise is 0.3."""
    rng, air = np.random.default_rng([seed, 1]), weather(hours, seed)
    found = {}
    for number in range(count):
        t = np.arange(hours) + staggered * rng.uniform(0, 0.9)
        values = np.interp(t, np.arange(hours + 1), air) + rng.normal(0, 0.3, hours)
        found[f"s{number}"] = np.rint(t * HOUR), scale_of(number) * (values + rng.normal(0, 30))
    return found


def scale_of(number):
    return 1000.0 ** (number % 3 - 1)


def columns(found):
    """The keys, values and times of all rows."""
    keys = np.concatenate([[key] * len(t) for key, (t, _) in found.items()])
    t, y = (np.concatenate(each) for each in zip(*found.values(), strict=True))
    return keys, y, t


def watch(found):
    """The last record of each alert that was raised after the first 500 hours, in hours."""
    keys, y, t = columns(found)
    X, latest = Peers().observe_many(keys, y, t), {}
    for key in found:
        monitor, own = Monitor(RobustLinearRegression(half_life=5000), key=key), keys == key
        _, told = monitor.observe_many({n: x[own] for n, x in X.items()}, y[own], t=t[own])
        latest |= {each.id: each.with_times(lambda time: time / HOUR) for each in told}
    return [each for each in latest.values() if each.alert_at and each.alert_at > 500]
