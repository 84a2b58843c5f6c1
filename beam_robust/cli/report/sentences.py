"""An incident in a plain sentence."""

import json
from collections.abc import Mapping
from typing import Any

from beam_robust.cli import wording

from .database import Record

_LONGEST_NAME = 60


def sentence(incident: Record, job: Mapping[str, Any]) -> str:
    """What happened, and to which other channels."""
    others = [
        f"{each['channel'][:_LONGEST_NAME]} read {_contrast(each['actual'], each['expected'])}"
        for each in json.loads(incident.get("channels") or "[]")[1:]
    ]
    return _what_happened(incident, job) + (
        f" Meanwhile {', and '.join(others)}." if others else ""
    )


def _contrast(actual: float, expected: float) -> str:
    shown, usual = wording.number(actual, expected), wording.number(expected, actual)
    return f"{shown} where {usual} was expected"


def _what_happened(incident: Record, job: Mapping[str, Any]) -> str:
    """What happened, and for how long. The key and the time go beside it.

    >>> stuck = {"kind": "stuck value", "feature": None, "actual": -9999.0, "expected": 10.5}
    >>> sentence(stuck | {"start": 0, "stop": 7_200_000, "n_rows": 3, "open": False},
    ...          {"target": "power"})
    'power was stuck at -9999 for 2 hours (3 rows).'
    """
    kind, actual, expected = incident["kind"], incident["actual"], incident["expected"]
    if kind == "silence":
        length = wording.duration((incident["stop"] - incident["start"]) / 1000)
        return f"No row {'has come' if incident['open'] else 'came'} for {length}."
    target = "The value" if job.get("sensors") else job.get("target")  # The key names the column.
    subject = (incident["feature"] or target or "The data")[:_LONGEST_NAME]
    was, length = "has been" if incident["open"] else "was", _length(incident)
    if kind in ("missing value", "invalid value"):
        return f"{subject} {was} {'blank' if kind == 'missing value' else 'invalid'}{length}."
    if incident["feature"] and job.get("target"):
        # The values at hand are the target's, and say nothing of the feature.
        value = incident.get("blamed_value")
        if kind == "stuck value":
            return f"{subject} {was} stuck{_after(' at ', value)}{length}."
        return f"{subject} {was} far from its usual values{length}{_after(', reading ', value)}."
    if actual is None or expected is None or job.get("classify"):
        return f"{subject} {was} unlike its usual values{length}."
    if kind == "stuck value":
        return f"{subject} {was} stuck at {wording.exact(actual)}{length}."
    contrast, rose = _contrast(actual, expected), actual > expected
    if kind == "spike":
        return f"{subject} {'jumped' if rose else 'dropped'} to {contrast}."
    what = {
        "level shift": f"at a {'higher' if rose else 'lower'} level",
        "slow drift": f"drifting {'up' if rose else 'down'}",
        "noise change": "more or less noisy than usual",
    }.get(kind, f"too {'high' if rose else 'low'}")
    return f"{subject} {was} {what}{length}: at worst {contrast}."


def _after(words: str, value: float | None) -> str:
    return "" if value is None else words + wording.exact(value)


def _length(incident: Record) -> str:
    """A gap in the data is no part of it."""
    if incident["n_rows"] < 2:
        return ""
    gap, rows = incident.get("gap", 0), wording.counted(incident["n_rows"], "row")
    seconds = (incident["stop"] - incident["start"] - gap) / 1000
    length = f" for {wording.duration(seconds)} ({rows})" if seconds > 0 else f" for {rows}"
    return length + (f", apart from {wording.duration(gap / 1000)} with no rows" if gap else "")
