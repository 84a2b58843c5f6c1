"""Alerts of one kind that began together. Most storms have only one."""

import dataclasses
import math
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any, Self

from river_ext.monitor.incident import Kind
from river_ext.notices import wording
from river_ext.notices.records import Alert, Notice

WIDEST = 36  # Each key adds `together` to how long a storm may take to begin, up to so many.
OUTGROWN = 10  # times the weight or the rows of the alert that a notice named
WIDER = 5  # times the keys that it was last told with
_NAMED_KEYS = 3


@dataclasses.dataclass
class Storm:
    """Every decision rests on `weighed`, which is the same wherever the input was cut.

    Attributes:
        first: The record that began it.
        weighed: By id, each alert as it was when it was raised or last doubled,
        latest: and as it was last heard of.
        weight: The sum over `weighed`,
        worst: the heaviest of those,
        weighed_at: and when they last changed.
        at: When it was first told, or None while it is held back.
        named: The alert that it was last told with,
        told_keys: and how many keys it then had.
    """

    id: str
    first: Alert
    worst: Alert
    weighed: dict[str, Alert] = dataclasses.field(default_factory=dict)
    latest: dict[str, Alert] = dataclasses.field(default_factory=dict)
    weight: float = 0.0
    weighed_at: float = 0.0
    at: float | None = None
    named: Alert | None = None
    told_keys: int = 0
    ended: bool = False

    def __post_init__(self) -> None:
        # What took long to notice is noticed at different times, so it may take as long again.
        self.overdue = self.first.time + (self.first.time - self.first.start)
        self.keys = Counter(str(each.key) for each in self.weighed.values())
        self.open = {each.id for each in self.latest.values() if each.open}

    @property
    def has_widened(self) -> bool:
        return len(self.keys) >= WIDER * self.told_keys

    def full_at(self, together: float) -> float:
        """From then on no alert joins."""
        return max(self.first.time + self._spread(together), self.overdue)

    def takes(self, alert: Alert, together: float) -> bool:
        first = self.first
        if alert.kind != first.kind or self.ended or alert.time >= self.full_at(together):
            return False
        if alert.kind == Kind.LIMIT and str(alert.key) in self.keys:  # It is another limit.
            return False
        apart = max(self._spread(together), (first.time - first.start) / 2)
        return abs(alert.start - first.start) <= apart and not self.would_bury(alert)

    def would_bury(self, alert: Alert) -> bool:
        """Whether this alert is far worse than the one that a person was told of."""
        named = self.named
        if named is None or alert.id == named.id:
            return False
        named = self.weighed[named.id]
        is_longer = alert.rows >= OUTGROWN * max(named.rows, 1)
        return is_longer or alert.weight >= OUTGROWN * named.weight

    def weigh(self, alert: Alert) -> None:
        before = self.weighed.get(alert.id)
        self.keys[str(alert.key)] += before is None
        self.weight += alert.weight - (before.weight if before else 0.0)
        self.weighed[alert.id], self.weighed_at = alert, max(self.weighed_at, alert.time)
        if alert.severity > self.worst.severity:
            self.worst = alert

    def hear(self, alert: Alert) -> None:
        """A record that comes twice, or out of turn, changes nothing."""
        known = self.latest.get(alert.id, alert)
        if not alert.open:
            self.latest[alert.id] = alert
            self.open.discard(alert.id)
        elif known.open and alert.time >= known.time:
            self.latest[alert.id] = alert
            self.open.add(alert.id)

    def release(self, name: str) -> None:
        """Let an alert go to another storm."""
        alert = self.weighed.pop(name)
        del self.latest[name]
        self.weight -= alert.weight
        self.open.discard(name)
        self.keys[key := str(alert.key)] -= 1
        if not self.keys[key]:
            del self.keys[key]
        if self.worst.id == name:
            self.worst = max(self.weighed.values(), key=lambda each: each.severity)

    def tell(self, time: float) -> Notice:
        self.at = time if self.at is None else self.at
        self.named, self.told_keys = self.worst, len(self.keys)
        return self._notice(self.weighed, self.worst)

    def as_it_stands(self) -> Notice:
        return self._notice(self.latest, max(self.latest.values(), key=lambda each: each.severity))

    def to_plain(self, key: Callable[[Any], Any]) -> dict[str, Any]:
        return _with_alerts(vars(self), lambda each: tuple(each._replace(key=key(each.key))))

    @classmethod
    def from_plain(cls, plain: Mapping[str, Any]) -> Self:
        return cls(**_with_alerts(plain, Alert._make))

    def _spread(self, together: float) -> float:
        return together * min(len(self.keys), WIDEST)

    def _notice(self, records: Mapping[str, Alert], worst: Alert) -> Notice:
        alerts, text = sorted(records.values(), key=lambda each: -each.severity), worst.text
        if (count := len(self.keys)) > 1:
            keys = list(dict.fromkeys(str(each.key) for each in (worst, *alerts)))[:_NAMED_KEYS]
            *names, last = (repr(wording.name(key)) for key in keys)
            which = ":" if count <= _NAMED_KEYS else ", among them"
            text += (
                f" Alerts began together on {count:,} keys{which} {', '.join(names)} and {last}."
            )
        return Notice(
            self.id,
            self.at,
            worst.key,
            count,
            worst.kind,
            1 + math.log10(math.fsum(each.weight for each in alerts)),
            min(each.start for each in alerts),
            max(each.end for each in alerts),
            text,
            self.ended,
            worst.id,
        )


def _with_alerts(storm: Mapping[str, Any], convert: Callable[[Any], Any]) -> dict[str, Any]:
    fields = {field.name: storm[field.name] for field in dataclasses.fields(Storm)}
    for name in ("first", "worst", "named"):
        fields[name] = fields[name] and convert(fields[name])
    for name in ("weighed", "latest"):
        fields[name] = {each: convert(alert) for each, alert in fields[name].items()}
    return fields
