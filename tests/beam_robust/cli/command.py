"""Runs the command in this process, on a small wind farm, and reads what it wrote."""

import csv
import json
import shlex
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from click.testing import CliRunner

from beam_robust.cli import main
from beam_robust.cli.writing.manifest import Manifest

START = datetime(2024, 1, 1, tzinfo=UTC)
TURBINES = ["007", "7", "north"]
SPIKE = {"turbine": "007", "time": "2024-01-05T04:00:00Z"}
LEARN = "learn farm.csv --key turbine --time time --target power --features wind,temp"
CLUSTER = "cluster farm.csv --time time --features wind,power --window 2d --clusters 2"


def farm(hours=144, turbines=TURBINES):
    """Hourly rows, calm and windy by turns. One turbine reports a power of 9999 once."""
    random = np.random.default_rng(0)
    rows = []
    for hour in range(hours):
        for index, turbine in enumerate(turbines):
            wind, temp = random.uniform(4, 6) + 8 * (hour // 3 % 2), random.uniform(5, 15)
            power = (30 + index) * wind - temp + random.uniform(-1, 1)
            time = f"{START + timedelta(hours=hour):%Y-%m-%dT%H:%M:%SZ}"
            row = {"turbine": turbine, "time": time}
            power = 9999.0 if row == SPIKE else power
            values = {"power": power, "wind": wind, "temp": temp}
            rows.append(row | {name: round(value, 2) for name, value in values.items()})
    return rows


def save(rows, path="farm.csv"):
    with Path(path).open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)


def invoke(line, output="out"):
    arguments = [*shlex.split(line), "--output", output]
    return CliRunner().invoke(main, arguments, catch_exceptions=False)


def run(line, output="out"):
    """A run that must succeed, and account for every row."""
    result = invoke(line, output)
    assert result.exit_code == 0, result.output
    return Outputs(output, result.output)


def refusal(line, output="out"):
    """The message of a run that must fail."""
    result = invoke(line, output)
    assert result.exit_code in (1, 2), result.output
    assert result.stdout == ""
    return result.stderr


def contents(folder):
    """Every file and folder below a folder."""
    return {path: path.is_file() and path.read_bytes() for path in Path(folder).rglob("*")}


class Outputs:
    def __init__(self, folder, printed=""):
        self.folder, self.printed = Path(folder), printed
        self.summary = json.loads((self.folder / "summary.json").read_text())
        self._manifest = Manifest.load(str(folder))
        self.rows = dict(self.summary["rows"])
        self.read = self.rows.pop("read")
        assert self.read == sum(self.rows.values())
        assert len(self["invalid"]) == self.rows["invalid"]
        late = {(record["key"], record["event_time"]) for record in self["late"]}
        assert len(self["late"]) == self.rows["late"] - self.summary["repeated"]
        in_turn = [
            each
            for each in self["outliers"]
            if each.get("pane") == "on_time" or (each["key"], each["event_time"]) not in late
        ]
        assert len(in_turn) == self.rows.get("filtered", self.rows.get("outliers"))
        assert (self.folder / "report.html").read_text("utf-8").startswith("<!DOCTYPE html>")

    def __getitem__(self, name):
        """This run's records."""
        assert list((self.folder / name).glob("part-*"))
        return [each for part in self._manifest.last(name) for each in _records(self.folder / part)]

    def verdicts(self):
        """The prediction and the status, by key and time."""
        return {
            (record["key"], instant(record["event_time"])): (
                float(record["prediction"]),
                record["status"],
            )
            for record in self["predictions"]
        }


def table(name, folder="out"):
    """The records of all runs, as a reader finds them who knows of no manifest."""
    return [record for part in sorted(Path(folder, name).iterdir()) for record in _records(part)]


def latest(name, identity, *runs):
    """What a reader has who lets later records replace earlier ones."""
    ignored = ("revision", "new_alert", "file", "line")
    return {
        tuple(record[field] for field in identity): {
            field: value for field, value in record.items() if field not in ignored
        }
        for outputs in runs
        for record in outputs[name]
    }


def instant(time):
    return datetime.fromisoformat(time) if isinstance(time, str) else time


def _records(path):
    if path.suffix == ".parquet":
        return pq.read_table(path).to_pylist()
    with path.open(newline="", encoding="utf-8") as file:
        if path.suffix == ".csv":
            return list(csv.DictReader(file))
        return [json.loads(line, parse_constant=_not_json) for line in file]


def _not_json(word):
    raise AssertionError(f"{word} is not JSON")
