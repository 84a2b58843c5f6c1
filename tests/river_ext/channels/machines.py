"""Made-up machines, whose channels follow a few hidden loads."""

import numpy as np
import pandas as pd

from river_ext import Monitor, RobustChannels

NOISE = 0.05  # A channel's whole spread is some fifty times that.


def machine(rows=4000, width=12, seed=0, loads=2, rough=0.5):
    random = np.random.default_rng(seed)
    hidden = np.sin(np.arange(rows)[:, None] / np.linspace(40, 120, loads))
    hidden += rough * random.normal(size=hidden.shape)
    values = hidden @ random.uniform(1, 3, (loads, width)) + 10
    return pd.DataFrame(values + NOISE * random.normal(size=values.shape)).add_prefix("c")


def shifted(table, channels, start, stop, by):
    table = table.copy()
    table.loc[start : stop - 1, channels] += by
    return table


def messy(rows=1200, seed=0):
    """Gaps, sentinels, a switch, a late channel, one that freezes, and a change to adopt."""
    table, random = machine(rows, 6, seed), np.random.default_rng(seed)
    table = shifted(table, ["c1", "c2"], rows // 2, rows, 1.5)
    table.loc[: rows // 3, "c0"] = np.nan
    table.loc[3 * rows // 4 :, "c4"] = 10.5
    table["switch"] = np.arange(rows) // 150 % 2 * 1.0
    table = table.mask(random.random(table.shape) < 0.003, -9999)
    return table.mask(random.random(table.shape) < 0.02)


def filtered(table, detector=None, **options):
    return (detector or RobustChannels()).observe_many(table, **options).status == "filtered"


def incidents(table, **options):
    """The last record of each."""
    monitor = Monitor(RobustChannels(), **options)
    told = monitor.observe_many(table, t=np.arange(len(table)))[1] + monitor.open_incidents
    return list({each.id: each for each in told}.values())


def same(a, b):
    """Whether two runs of verdicts are equal to the last bit."""
    return [repr(tuple(each)) for each in a] == [repr(tuple(each)) for each in b]
