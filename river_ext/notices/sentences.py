"""An incident in a plain sentence."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from river_ext.notices import wording

UNNAMED = "The value"
# Sound rows may lie between those of any other kind.
_UNBROKEN = "stuck value", "level shift", "slow drift", "missing value", "invalid value"


@dataclass(frozen=True)
class Sentences:
    """Says what happened, and for how long. The key and the time go beside it.

    Attributes:
        target: What the models predict. With None, an incident's values are its feature's.
        classify: Whether the target is a label, whose values say nothing.

    Example:
        >>> stuck = {"kind": "stuck value", "feature": None, "actual": -9999.0, "expected": 10.5}
        >>> Sentences("power").of(stuck | {"start": 0, "end": 7200, "rows": 3, "open": False})
        'power was stuck at -9999 for 2 hours (3 rows).'
    """

    target: str | None = UNNAMED
    classify: bool = False

    def of(self, incident: Mapping[str, Any]) -> str:
        """From an incident's fields, with times in seconds.

        It may also have the `gap` in it that had no rows, and its feature's `blamed_value`.
        """
        others = [
            f"{wording.name(channel)} read {_contrast(actual, expected)}"
            for channel, actual, expected in map(_values, (incident.get("channels") or ())[1:])
        ]
        meanwhile = f" Meanwhile {', and '.join(others)}." if others else ""
        return self._what_happened(incident) + meanwhile

    def _what_happened(self, incident: Mapping[str, Any]) -> str:
        kind, actual, expected = incident["kind"], incident["actual"], incident["expected"]
        if kind == "silence":
            length = wording.duration(incident["end"] - incident["start"])
            return f"No reading {'has come' if incident['open'] else 'came'} for {length}."
        feature, length = incident["feature"], _length(incident)
        subject = wording.name((self.target or "The data") if feature is None else feature)
        was = f"{subject} {'has been' if incident['open'] else 'was'}"
        if kind in ("missing value", "invalid value"):
            return f"{was} {'blank' if kind == 'missing value' else 'invalid'}{length}."
        if kind == "new cluster":
            known = None not in (feature, actual, expected)
            where = f": at worst {subject} read {_contrast(actual, expected)}" if known else ""
            return f"A new cluster {'has ' * incident['open']}appeared{length}{where}."
        if kind == "limit" and actual is not None and expected is not None:
            side = f"{'above' if actual > expected else 'below'} its limit"
            worst = wording.reading(actual, expected)
            return f"{was} {side} of {wording.exact(expected)}{length}: at worst {worst}."
        if feature is not None and self.target and not incident.get("channels"):
            # The values at hand are the target's, and say nothing of the feature.
            value = incident.get("blamed_value")
            if kind == "stuck value":
                return f"{was} stuck{_after(' at ', value)}{length}."
            return f"{was} far from its usual values{length}{_after(', reading ', value)}."
        if actual is None or expected is None or self.classify:
            return f"{was} unlike its usual values{length}."
        if kind == "stuck value":
            return f"{was} stuck at {wording.exact(actual)}{length}."
        contrast, rose = _contrast(actual, expected), actual > expected
        if kind == "spike" and not length:  # Of two rows, the worse may be hours after the start.
            return f"{subject} {'jumped' if rose else 'dropped'} to {contrast}."
        what = {
            "level shift": f"at a {'higher' if rose else 'lower'} level",
            "slow drift": f"drifting {'up' if rose else 'down'}",
            "noise change": "more or less noisy than usual",
        }.get(kind, f"too {'high' if rose else 'low'}")
        return f"{was} {what}{length}: at worst {contrast}."


def _values(involved: Any) -> Any:
    return involved.values() if isinstance(involved, Mapping) else involved


def _contrast(actual: float, expected: float) -> str:
    shown, usual = wording.reading(actual, expected), wording.number(expected, actual)
    return f"{shown} where {usual} was expected"


def _after(words: str, value: float | None) -> str:
    return "" if value is None else words + wording.exact(value)


def _length(incident: Mapping[str, Any]) -> str:
    """A gap in the data is no part of it."""
    if incident["rows"] < 2:
        return ""
    gap, rows = incident.get("gap", 0), wording.counted(incident["rows"], "row")
    seconds = incident["end"] - incident["start"] - gap
    if seconds <= 0:
        length = f" in {rows}"
    elif incident["kind"] in _UNBROKEN:
        length = f" for {wording.duration(seconds)} ({rows})"
    else:
        length = f" in {rows} over {wording.duration(seconds)}"
    return length + (f", apart from {wording.duration(gap)} with no rows" if gap else "")
