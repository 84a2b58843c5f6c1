"""Each sentence of a fleet with random faults, against the rows that it is about."""

import re
from itertools import product

import numpy as np
import pandas as pd
import pytest

from tests.beam_robust.cli.claims import read, sentences, untrue
from tests.beam_robust.cli.command import run
from tests.river_ext.notices.fleets import webhook

pytestmark = pytest.mark.usefixtures("rows")
SENTINEL = -99999.992
LEARN = "learn fleet.parquet --key site --time time --target power"
CLUSTER = "cluster fleet.parquet --key site --time time --features wind,power --window 1d"


def fleet(seed, hours=900):
    """A key for each kind of fault and each length. Some begin together, the rest at random."""
    rng, hour, found = np.random.default_rng(seed), np.arange(hours), {}
    times = pd.date_range("2024-01-01", periods=hours, freq="h", tz="UTC", name="time")
    for key, (length, kind) in enumerate(product([1, 2, 6, 30, 400], range(9))):
        wind, first = rng.normal(8, 0.3, hours), rng.choice([500, rng.integers(450, 600)])
        power, inside = 5 * wind + rng.normal(size=hours), (first <= hour) & (hour < first + length)
        added = 40, -40, (hour - first) / 50, 12 * rng.normal(size=hours), 20 * (hour % 3 == 0)
        faults = [power, power[first], SENTINEL, np.nan, *(power + each for each in added)]
        table = pd.DataFrame({"wind": wind, "power": np.where(inside, faults[kind], power)}, times)
        found[f"s{key}"] = (table if kind else table[~inside]).round(3)
    pd.concat(found, names=["site"]).reset_index().to_parquet("fleet.parquet")
    return found


@pytest.mark.parametrize(
    ("line", "seed", "kinds"),
    [
        (f"{LEARN} --limit power=:70", 0, {"limit", "missing value"}),
        (f"{LEARN} --features wind", 1, {"spike", "burst", "level shift", "noise change"}),
        (f"{CLUSTER} --clusters 1", 2, {"new cluster"}),
    ],
    ids=["series", "features", "cluster"],
)
def test_a_sentence_states_what_its_rows_show(line, seed, kinds):
    rows = fleet(seed)
    with webhook() as hook:
        run(f"{line} --format parquet --budget 100 --notify {hook.url}")
    incidents = {each["id"]: each for each in sentences("out")}
    alerts = [each for each in incidents.values() if each["alert_at"]]
    as_first_told = [each for each in hook.took if each["keys"] == 1]
    failed = [
        (each["key"], each["text"], claims)
        for each in alerts + as_first_told
        if (claims := untrue(each, rows[each["key"]]))
    ]
    assert failed == []
    assert {each["kind"] for each in alerts} >= {"stuck value", "silence", *kinds}
    assert any(f"stuck at {SENTINEL} for" in each["text"] for each in alerts)

    notices = read("out", "notices")
    for each in notices:
        own, _, storm = each["text"].partition(" Alerts began together on ")
        assert own == incidents[each["incident"]]["text"]
        assert ("new cluster" in own) == (each["kind"] == "new cluster")
        assert each["keys"] == (int(storm.split()[0]) if storm else 1)
        begun = {e["key"] for e in alerts if each["start"] <= e["start"] <= each["end"]}
        assert set(re.findall(r"'(s\d+)'", storm)) <= begun and each["keys"] <= len(begun)
    assert sum(each["keys"] for each in notices) == len(alerts) > len(notices)


def test_the_rows_refute_a_wrong_sentence():
    times = pd.date_range("2024-01-01", periods=9, freq="h", tz="UTC")
    rows = pd.DataFrame({"power": [5, 5, 5, 5, 9, 9, 2, 9, 5]}, times)
    span = {"start": times[4], "end": times[7]}
    for text, claims in {
        "power was too high in 4 rows over 3 hours: at worst 9 where 5 was expected.": [],
        "power was stuck at 9 for 5 hours (3 rows).": ["length", "count", "value"],
        "power was too low in 4 rows over 3 hours: at worst 2 where 5 was expected.": [
            "direction of the rows"
        ],
        "No reading came for 3 hours.": ["count"],
    }.items():
        assert untrue(span | {"text": text}, rows) == claims
