"""A month of daily runs, each resumed from the last: against one run, and through mishaps."""

import json
import random
from collections import Counter
from pathlib import Path

import pytest

from tests.beam_robust.cli import kills
from tests.beam_robust.cli.command import Outputs, farm, invoke, run, table

KEYS = ["007", "north", "south"]
DAYS, EMPTY_DAY = 30, 17
LEARN = "learn day.csv --key turbine --time time --target power --features wind,temp"
CLUSTER = "cluster day.csv --key turbine --time time --features wind,power --window 2d --clusters 2"

pytestmark = pytest.mark.usefixtures("rows")


def month():
    """A spike, faults over midnight, a lasting change, a silent key, and a day with no rows."""
    days = [[] for _ in range(DAYS)]
    for index, row in enumerate(farm(DAYS * 24, KEYS)):
        hour, key = index // len(KEYS), row["turbine"]
        if key == "north" and 9 * 24 - 5 <= hour < 9 * 24 + 7:
            row["power"] = -9999.0
        if key == "north" and 26 * 24 - 3 <= hour < 26 * 24 + 6:
            row["wind"] = "off"
        if key == "south" and hour >= 21 * 24 + 3:
            row["power"] += 2000
        if hour // 24 != EMPTY_DAY and not (key == "007" and 12 * 24 <= hour < 14 * 24 + 6):
            days[hour // 24].append(row)
    return days


def save(rows):
    lines = ["turbine,time,power,wind,temp", *(",".join(map(str, row.values())) for row in rows)]
    Path("day.csv").write_text("\n".join(lines) + "\n")


def records(name, folder, *more):
    ignored = dict.fromkeys(("revision", "new_alert", "file", "line", *more))
    found = (each | ignored for each in table(name, folder))
    return Counter(json.dumps(each, sort_keys=True, default=str) for each in found)


@pytest.mark.parametrize(
    ("line", "tables"),
    [(LEARN, ["predictions", "models"]), (CLUSTER, ["centers", "state", "unfinished"])],
    ids=["learn", "cluster"],
)
def test_with_no_mishap_the_folder_is_that_of_one_run(line, tables):
    days, raised = month(), 0
    save([row for day in days for row in day])
    whole = run(f"{line} --format jsonl", "whole")
    for number, rows in enumerate(days):
        save(rows)
        raised += run(f"{line} {'--resume out' if number else '--format jsonl'}").summary[
            "new_alerts"
        ]
    assert raised == whole.summary["alerts"] >= 4
    for name in (*tables, "outliers", "incidents", "invalid"):
        assert records(name, "out") == records(name, "whole"), name
    # A daily run judges the first day of a window of two, so it tells of it a day sooner.
    early = ("new", "at", "severity") if line == CLUSTER else ("new",)
    assert records("notices", "out", *early) == records("notices", "whole", *early)


def with_mishaps(days, chance):
    """The files as they are delivered. It changes some rows' dates."""
    files, held = [[row for day in days[:5] for row in day]], []
    for rows in days[5:]:
        if rows and chance.random() < 0.25:
            row = chance.choice(rows)
            row["time"] = chance.choice(["2025", "2014", "2099", "20x4"]) + row["time"][4:]
        if chance.random() < 0.15:
            held.append(rows)
            continue
        overlap = files[-1][-chance.randrange(1, 60) :] if chance.random() < 0.25 else []
        files.append([*overlap, *rows])
        for extra in ([chance.choice(files)], [[]], held):
            if extra and chance.random() < (0.5 if extra is held else 0.15):
                files.append(extra.pop())
    return files + held


@pytest.mark.parametrize(("line", "seed"), [(LEARN, 1), (CLUSTER, 2)], ids=["learn", "cluster"])
def test_through_mishaps_each_row_is_counted_and_each_alert_raised_once(line, seed):
    chance, days = random.Random(seed), month()
    files, raised = with_mishaps(days, chance), Counter()
    # The worst place for a spike is in a file that comes late.
    order = [next(i for i, rows in enumerate(files) if day[9] in rows) for day in days if day]
    late = [day for i, day in enumerate(filter(None, days)) if order[i] > min(order[i:])]
    spikes = [chance.choice(day) for day in late[:3]]
    assert spikes
    for row in spikes:
        row["power"] = 5e6

    for number, rows in enumerate(files):
        save(rows)
        command = f"{line} --fail-on-alert {'--resume out' if number else '--format jsonl'}"
        if number and chance.random() < 0.25:
            with kills.remains("out") as copies:
                invoke(command)
            kills.put_back(chance.choice(copies[len(copies) // 2 :]), "out")
        result = invoke(command)
        new = [each["id"] for each in table("incidents") if each["new_alert"]]
        assert result.exit_code == (3 if new or not rows else 0), result.output
        assert Outputs("out").summary["new_alerts"] == len(new)
        raised.update(new)

    rows = [row for day in days for row in day]
    placed = table("late") + table("predictions" if line == LEARN else "centers")
    times = [
        (each["key"], each.get("event_time"), each.get("pane") and each["window_start"])
        for each in placed
    ]
    assert len(set(times)) == len(times)
    assert sum(each.get("n_rows", 1) for each in placed) + len(table("invalid")) == len(rows)
    assert len(table("late")) <= sum(map(len, late)) + sum(r["time"][:4] != "2024" for r in rows)
    incidents = table("incidents")
    assert len({each["id"] for each in incidents}) == len(incidents)
    assert raised == Counter(each["id"] for each in incidents if each["alert_at"])
    assert all(each["end"] < "2024-02" for each in incidents if each["kind"] == "silence")
    for row in spikes:
        flagged = [(each["key"], each["row"]["time"]) for each in table("outliers")]
        assert flagged.count((row["turbine"], row["time"])) == 1
        own = (each for each in incidents if each["alert_at"] and each["key"] == row["turbine"])
        assert any(
            each["actual"] == 5e6 and each["start"] <= row["time"] <= each["end"] for each in own
        )
