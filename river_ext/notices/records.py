"""What goes into the notices, and what comes out."""

from collections.abc import Callable, Mapping
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple, Self

from river_ext.linear import times
from river_ext.notices.sentences import Sentences

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Notice(NamedTuple):
    """What a person is told: one alert, or a storm of them that began together.

    It is given out at first, again whenever it has reached five times as many keys, and when it
    has ended. A later record with the same `id` replaces an earlier one.

    Attributes:
        id: Text that no other notice has. A retry or a resumed run gives the same.
        at: When it was first told, by the rows' times.
        key: The one with the worst alert,
        keys: of how many.
        kind: That of the worst alert.
        severity: As an incident's, for all its alerts together.
        start: The earliest start of an alert,
        end: and the latest end so far.
        text: The worst alert in a plain sentence, and of a storm, its worst keys.
        ended: Whether all its alerts have closed.
        incident: The id of the worst alert.
    """

    id: str
    at: Any
    key: Any
    keys: int
    kind: str
    severity: float
    start: Any
    end: Any
    text: str
    ended: bool
    incident: str

    def with_times(self, convert: Callable[[Any], Any]) -> "Notice":
        """The same notice, with each of its times converted."""
        return self._replace(at=convert(self.at), start=convert(self.start), end=convert(self.end))

    def to_dict(self) -> dict[str, Any]:
        """As it is posted: times are ISO 8601 in UTC, and a key that JSON lacks is its text."""
        return self.with_times(_iso)._replace(key=plain(self.key))._asdict()


class Alert(NamedTuple):
    """One record of an incident that is an alert. Its times are Unix seconds.

    Attributes:
        time: When an open one could be known. A record does not say when it closed, only that this
            was later, so no decision may rest on whether it has.
    """

    time: float
    key: Any
    id: str
    kind: str
    start: float
    end: float
    rows: int
    severity: float
    open: bool
    text: str

    @classmethod
    def of(
        cls, incident: Mapping[str, Any], sentences: Sentences, seconds: Callable[[Any], float]
    ) -> Self:
        """From an incident's fields, and what turns its times into seconds."""
        # Beam keeps microseconds, and times that are equal there must be so in a loop too.
        start, end, raised = (
            round(1e6 * seconds(incident[name])) / 1e6 for name in ("start", "end", "alert_at")
        )
        fields = {**incident, "start": start, "end": end, "time": max(raised, end)}
        fields["text"] = sentences.of(fields)
        return cls._make(fields[name] for name in cls._fields)

    @property
    def weight(self) -> float:
        return 10 ** (self.severity - 1)


def plain(key: Any) -> Any:
    return key if key is None or isinstance(key, str | int | float) else str(key)


def moment(seconds: float) -> datetime:
    return _EPOCH + timedelta(seconds=seconds)


def _iso(time: Any) -> str:
    return moment(times.seconds(time)).isoformat(timespec="microseconds").replace("+00:00", "Z")
