"""One thing that an owner knows."""

import dataclasses
import math
from collections.abc import Hashable, Iterable, Mapping
from datetime import timedelta
from typing import Any

from river_ext import envelope
from river_ext._options import number
from river_ext.linear import times

SETTINGS = {"sensitivity": (0.1, 10), "least_size": (0, 1e50), "least_length": (0, 1e12)}


@dataclasses.dataclass(frozen=True, kw_only=True, repr=False)
class Rule:
    """A hard limit, a period of planned work, or what is worth an alert, for all keys or for some.

    Whatever a rule leaves out stays as other rules have it. One that names a key comes before one
    with a pattern, and that before one for all keys. Among equals, the later one holds.

    Args:
        key: Whose it is, matched as text, in which `*` stands for anything. None is every key.
        column: The feature or channel that `low` and `high` are for. None is the target.
        low: A value below this is always an alert, once for each excursion. `-inf` lifts it.
        high: And so is one above this.
        start: Planned work lasts from this time: a datetime, ISO 8601 text or Unix seconds,
        end: until just before this one. Its rows are predicted, and neither learned nor told.
        sensitivity: From 0.1 to 10. Above 1 makes alerts more frequent, and below 1 rarer.
        least_size: An incident is no alert until it is this far off, in the target's units,
        least_length: and has lasted this long: seconds, or a timedelta. Neither holds back a limit.

    Example:
        >>> Rule(key="tank *", high=100, least_length=timedelta(minutes=10))
        Rule(key='tank *', high=100.0, least_length=600.0)
    """

    key: Any = None
    column: Hashable | None = None
    low: Any = None
    high: Any = None
    start: Any = None
    end: Any = None
    sensitivity: float | None = None
    least_size: float | None = None
    least_length: Any = None

    def __post_init__(self) -> None:
        given = self._given()
        if not given.keys() - {"key", "column"}:
            raise ValueError(
                "a rule needs a limit, a period, a sensitivity or a least size or length"
            )
        if given.keys() & {"start", "end"} and given.keys() - {"key"} != {"start", "end"}:
            raise ValueError("a rule for planned work has a start, an end, and at most a key")
        if "column" in given and not given.keys() & {"low", "high"}:
            raise ValueError(f"the rule for the column {self.column!r} needs low or high")
        for name, value in given.items():
            object.__setattr__(self, name, _checked(name, value))
        for first, last in (("low", "high"), ("start", "end")):
            if first in given and last in given and vars(self)[first] > vars(self)[last]:
                raise ValueError(f"{first} {given[first]} is past {last} {given[last]}")

    def __repr__(self) -> str:
        return f"Rule({', '.join(f'{name}={value!r}' for name, value in self._given().items())})"

    def to_dict(self) -> dict[str, Any]:
        """The fields that are given, in plain JSON types. `Rule(**fields)` is the reverse."""
        return {
            name: str(value) if value in (-math.inf, math.inf) else envelope.to_json(value)
            for name, value in self._given().items()
        }

    def _given(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}


def as_rule(rule: Any) -> Rule:
    """From a rule, or a mapping of its fields."""
    if not isinstance(rule, Rule | Mapping):
        raise TypeError(f"a rule must be a Rule or a dict of its fields, not {rule!r}")
    if isinstance(rule, Rule):
        return rule
    if unknown := [name for name in rule if name not in Rule.__dataclass_fields__]:
        raise ValueError(
            f"a rule has no {unknown[0]!r}, but {', '.join(Rule.__dataclass_fields__)}"
        )
    return Rule(**rule)


def as_rules(rules: Any) -> tuple[Rule, ...]:
    """Check the option `rules`."""
    if isinstance(rules, str | Mapping) or not isinstance(rules, Iterable):
        raise TypeError(f"rules must be a list of Rule, not {rules!r}")
    return tuple(map(as_rule, rules))


def _checked(name: str, value: Any) -> Any:
    if name == "key":
        return str(value)
    if name == "column":
        return envelope.from_json(envelope.to_json(envelope.from_json(value)))
    if name in ("start", "end"):
        return times.checked(name, value)
    if name == "least_length" and isinstance(value, timedelta):
        value = value.total_seconds()
    if value in ("inf", "-inf"):  # JSON has no such number.
        value = float(value)
    return number(name, value, *SETTINGS.get(name, (-math.inf, math.inf)))
