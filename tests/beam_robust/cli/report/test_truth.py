"""What a page says is worked out again from the folder's predictions, without its incidents."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from river_ext.monitor.incident import Kind
from tests.beam_robust.cli.command import run
from tests.beam_robust.cli.report.pages import Page

NUMBER = r"(-?[\d,]+(?:\.\d+)?(?:e[+-]\d+)?)"
LENGTH = r"([\d,]+) (second|minute|hour|day)s?"
KINDS = "|".join([*Kind, "missing value", "invalid value"])


def fleet(seed, keys=12, hours=900):
    """Each key has two faults, of any kind, place and length."""
    rng, hour, parts = np.random.default_rng(seed), np.arange(hours), []
    for key in range(keys):
        load = rng.normal(size=hours)
        y = 50 + 3 * load + 8 * np.sin(hour * np.pi / 12) + rng.normal(size=hours)
        sent = np.ones(hours, bool)
        for first in rng.integers(200, hours, 2):
            inside = (first <= hour) & (hour < first + rng.choice([1, 4, 30, 120]))
            flickering, noisy = np.where(hour % 3, y, -9999), y + rng.normal(0, 20, hours)
            wrong = [y + 40, y - 40, y[first], -99999.992, flickering, noisy, y]
            kind = rng.integers(len(wrong))
            y, sent = np.where(inside, wrong[kind], y), sent & ~(inside & (wrong[kind] is y))
        time = pd.Timestamp("2024-01-01") + pd.to_timedelta(hour, "h")
        parts.append(pd.DataFrame({"id": f"k{key}", "time": time, "y": y, "load": load})[sent])
    return pd.concat(parts).round({"y": 3, "load": 3})


def number(text):
    return float(text.replace(",", ""))


def is_about(length, count, unit):
    return abs(length / pd.Timedelta(1, unit) - number(count)) <= 0.5


def told(page):
    """The key, start and sentence of every notice and listed incident."""
    for heading, sentence in page.alerts if "alerts" in page.tables else ():
        key, start = re.match(rf"(?:{KINDS}) (?:(.+) · )?(\d{{4}}-[\d: -]+\d)", heading).groups()
        yield key or "all", start, sentence
    for name in page.tables.keys() & {"others", "incidents"}:
        for _, *key, start, sentence, _ in page.table(name):
            yield (key or ["all"])[0], start, sentence


def is_true(sentence, rows, end):
    """Of a key's `rows` from the stated start on, in a run that went until `end`."""
    start = rows.time.iloc[0]
    if silence := re.match(f"No .*?(has come|came) for {LENGTH}", sentence):
        until = end if silence[1] == "has come" else rows.time[rows.time > start].iloc[0]
        return is_about(until - start, *silence.groups()[1:])
    count = int(number(found[1])) if (found := re.search(r"([\d,]+) rows", sentence)) else 1
    length = re.search(f"(?:for|over) {LENGTH}", sentence)
    pause = re.search(f"apart from {LENGTH}", sentence)
    elapsed = rows.time - start
    if pause:  # It is rounded too, so its own rows must tell.
        steps = rows.time.diff().fillna(pd.Timedelta(0))
        elapsed = steps.where(steps <= 10 * steps.median(), pd.Timedelta(0)).cumsum()
    if stuck := re.search(f"stuck at {NUMBER}", sentence):
        is_stuck = rows.target.iloc[:count] == number(stuck[1])
        return is_stuck.sum() == count and is_about(elapsed.iloc[count - 1], *length.groups())
    rows = (
        rows[elapsed <= (number(length[1]) + 0.5) * pd.Timedelta(1, length[2])]
        if length
        else rows[:1]
    )
    actual, expected = map(number, re.search(f"{NUMBER} where {NUMBER}", sentence).groups())
    has_value = np.isclose(rows.target, actual, rtol=1e-3).any() and len(rows) >= count
    rose = re.search("jumped|high|drifting up", sentence)
    fell = re.search(r"dropped|\blow|drifting down", sentence)
    if not (rose or fell):
        return has_value
    return has_value and bool(rose) == (actual > expected)


def untrue(folder):
    """A page's sentences and lines of keys that its folder refutes, and how many were checked."""
    page = Page(Path(folder, "report.html").read_text("utf-8"))
    rows = pd.concat(map(pd.read_csv, Path(folder, "predictions").iterdir()))
    rows["time"] = pd.to_datetime(rows.event_time).dt.tz_localize(None)
    end, wrong = rows.time.max(), []
    keys = dict(list(rows.dropna(subset="target").sort_values("time").groupby("key")))
    sentences = [each for each in told(page) if not re.search("usual values|blank", each[2])]
    for key, start, sentence in sentences:
        later = keys[key][keys[key].time >= start]
        if later.time.iloc[0] != pd.Timestamp(start) or not is_true(sentence, later, end):
            wrong.append((key, start, sentence))
    for key, _, _, last_seen, *figures in page.table("keys"):
        own, read = keys[key], rows[rows.key == key]
        before = own.target.where(own.status != "filtered").shift()
        scored = own[own.status.isin(["learned", "passed"]) & before.notna()]
        errors = [(scored.target - each).abs().mean() for each in (scored.prediction, before)]
        count, flagged, invalid, *shown, _ = map(number, figures)
        if not (
            (count - invalid, flagged) == (len(read), (own.status == "filtered").sum())
            and pd.Timestamp(last_seen) == read.time.max()
            and np.allclose(shown, errors, rtol=1e-3)
        ):
            wrong.append((key, last_seen, figures))
    return wrong, len(sentences)


@pytest.mark.parametrize(("seed", "model"), [(0, ""), (1, "--features load"), (2, "--lags 2")])
def test_every_sentence_and_figure_can_be_recomputed(seed, model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fleet(seed).to_csv("fleet.csv", index=False)
    run(f"learn fleet.csv --key id --time time --target y {model}")
    wrong, checked = untrue("out")
    assert not wrong and checked >= 12
