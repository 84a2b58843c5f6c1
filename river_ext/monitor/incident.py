"""What is reported of a stretch of trouble."""

import math
from collections import namedtuple
from collections.abc import Callable, Hashable
from enum import StrEnum
from typing import Any, NamedTuple

from river_ext.verdict import Involved


class Kind(StrEnum):
    """The kinds of trouble."""

    SPIKE = "spike"
    BURST = "burst"
    LEVEL_SHIFT = "level shift"
    STUCK_VALUE = "stuck value"
    SLOW_DRIFT = "slow drift"
    NOISE_CHANGE = "noise change"
    SILENCE = "silence"
    LIMIT = "limit"
    NEW_CLUSTER = "new cluster"


class Incident(NamedTuple):
    """Rows of one key that belong to the same trouble, as far as it has gone.

    An incident is given out when it becomes an alert, and when it closes. A later record with the
    same `id` replaces an earlier one, and its kind may differ: a level shift begins as a spike.

    Attributes:
        key: Whose it is.
        id: Text that no other incident has, of this key or another.
        kind: "spike", "burst", "level shift", "stuck value", "slow drift", "noise change",
            "silence", "limit" or "new cluster".
        feature: The feature to blame. None if it is the target.
        start: The time of its first row. For a silence, that of the last row before it.
        end: The time of its last row so far. For a silence, the time that it has lasted until.
        rows: How many rows were in trouble. A silence has none.
        severity: 1 for one row just past the model's threshold, and one more for ten times as
            many rows, or rows ten times as far. It has no unit, so keys can be compared.
        actual: The target of its worst row, or None if that is no number.
        expected: What was predicted for that row.
        alert_at: The time at which it became worse than what the key usually does, or None if it
            is routine.
        open: Whether it may still go on.
    """

    key: Any
    id: str
    kind: str
    feature: Hashable | None
    start: Any
    end: Any
    rows: int
    severity: float
    actual: float | None
    expected: float | None
    alert_at: Any
    open: bool

    def with_times(self, convert: Callable[[Any], Any]) -> "Incident":
        """The same incident, with each of its times converted."""
        alert_at = None if self.alert_at is None else convert(self.alert_at)
        return self._replace(start=convert(self.start), end=convert(self.end), alert_at=alert_at)


class Update(Incident):
    """An alert that has grown to a higher `grade`. It is no cause to page again."""

    __slots__ = ()


def grade(severity: float) -> int:
    """How often an incident's weight has doubled."""
    return math.floor((severity - 1) / math.log10(2) + 1e-9)


class ChannelIncident(namedtuple("ChannelIncident", (*Incident._fields, "channels"))):  # type: ignore[misc]
    """An `Incident` among a machine's channels.

    Attributes:
        channels: An `Involved` for up to three that were at fault in its worst row, from the most
            to blame. `feature`, `actual` and `expected` repeat the first. A silence has none.
    """

    __slots__ = ()
    with_times = Incident.with_times


def with_channels(incident: Any) -> Any:
    """From a tracker that was given each row's channels in place of its feature."""
    channels = tuple(map(Involved._make, incident.feature or ()))
    feature = channels[0].channel if channels else None
    return ChannelIncident._make((*incident._replace(feature=feature), channels))
