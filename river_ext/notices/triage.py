"""Which of a fleet's alerts a person is told. Times are Unix seconds."""

import hashlib
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from river_ext._options import number
from river_ext.linear.times import DAY, WEEK
from river_ext.monitor.incident import Kind, grade
from river_ext.notices.records import Alert, Notice, plain
from river_ext.notices.storm import WIDEST, Storm

BUDGET, TOGETHER = 3.0, 300.0
VERSION = 3


class Triage:
    """Groups alerts into storms, and tells those that are among the week's heaviest.

    Args:
        budget: About how many to tell a day.
        together: How far apart two alerts may begin, and be one storm.
        saved: What `to_dict` gave. Raises ValueError if it is damaged, or of a later release.
    """

    def __init__(
        self,
        budget: float = BUDGET,
        together: float = TOGETHER,
        saved: Mapping[str, Any] | None = None,
    ) -> None:
        self._budget = number("budget", budget, 0.1, 1e6)
        self._together = number("together", together, 0.001, DAY)
        self._memory = WEEK / min(self._budget, 1)
        self._keep([] if saved is None else _storms_of(saved))
        self._closed: dict[str, Storm] = {}  # Told, and waiting until no alert can join.
        self._day = math.nan
        for storm in self._storms:
            self._note_closed(storm)

    def __contains__(self, incident: str) -> bool:
        return incident in self._storm_of

    @property
    def due(self) -> float:
        """When `take` will have news, if no alert comes first."""
        return min((s.full_at(self._together) for s in self._closed.values()), default=math.inf)

    def take(self, alerts: Iterable[Alert], until: float = -math.inf) -> list[Notice]:
        """Weigh records that are in no order, and move the clock to `until`."""
        told, ordered = [], sorted(_closing_last(list(alerts)), key=_turn)
        for (time, _), moment in itertools.groupby(ordered, lambda alert: _turn(alert)[:2]):
            told += self._advance(time)
            grown = {storm.id: storm for storm in map(self._hear, moment) if storm}
            told += [storm.tell(time) for storm in grown.values() if self._is_news(storm, time)]
            for storm in grown.values():
                self._note_closed(storm)
        return told + self._advance(until)

    def open_notices(self) -> list[Notice]:
        return [s.as_it_stands() for s in self._storms if s.at is not None and not s.ended]

    def to_dict(self, key: Callable[[Any], Any] = plain) -> dict[str, Any]:
        """All that it remembers, for JSON, unless `key` leaves keys that JSON lacks."""
        return {"version": VERSION, "storms": [storm.to_plain(key) for storm in self._storms]}

    def _hear(self, alert: Alert) -> Storm | None:
        """Returns the alert's storm, if that has grown."""
        storm = self._storm_of.get(alert.id)
        if storm and storm.ended:
            # A clustering judges an unfinished window again, and may find that it had not closed.
            last = storm.latest[alert.id]
            if alert.time <= last.time or not _has_doubled(last, alert):
                return None
        elif storm and not _has_doubled(storm.weighed[alert.id], alert):
            storm.hear(alert)
            self._note_closed(storm)
            return None
        if storm is None or storm.ended:
            storm = self._join(alert, storm.id if storm else "")
        elif storm.would_bury(alert) and alert.id in storm.open:
            storm.release(alert.id)
            self._note_closed(storm)
            storm = self._join(alert, storm.id)
        storm.weigh(alert)
        storm.hear(alert)
        return storm

    def _join(self, alert: Alert, left: str) -> Storm:
        since = alert.time - WIDEST * self._together  # Most are long full, which is quick to see.
        young = [each for each in reversed(self._storms) if each.overdue > since]
        takers = (each for each in young if each.takes(alert, self._together))
        if (storm := next(takers, None)) is None:
            name = hashlib.blake2b((left + alert.id).encode(), digest_size=8).hexdigest()
            storm = Storm(f"ntc-{name}", alert, alert, weighed_at=alert.time)
            self._storms.append(storm)
        self._storm_of[alert.id] = storm
        return storm

    def _is_news(self, storm: Storm, time: float) -> bool:
        if storm.at is not None:
            return storm.has_widened
        since, kind = time - self._memory, storm.worst.kind
        recent = [
            each
            for each in self._storms
            if each.weighed_at > since and each is not storm and each.first.kind != Kind.LIMIT
        ]
        if kind == Kind.LIMIT or len(recent) < self._budget * self._memory / DAY:
            return True
        worse = [each.worst.kind for each in recent if each.weight >= storm.weight]
        days = max(1, (time - min(each.weighed_at for each in recent)) / DAY)
        # Many glitches must not hide the week's one silence, so the worst of each kind passes.
        return len(worse) < self._budget * days or kind not in worse

    def _note_closed(self, storm: Storm) -> None:
        if storm.open or storm.ended or storm.at is None:
            self._closed.pop(storm.id, None)
        else:
            self._closed[storm.id] = storm

    def _advance(self, time: float) -> list[Notice]:
        ended = [each for each in self._closed.values() if each.full_at(self._together) <= time]
        for storm in ended:
            storm.ended = True
            del self._closed[storm.id]
        if math.isfinite(time) and time // DAY != self._day:
            self._day = time // DAY
            self._forget(time - self._memory)
        return [storm.as_it_stands() for storm in ended]

    def _forget(self, since: float) -> None:
        """A storm is kept for a while after its last record, so that a repeat of it is known."""
        kept = []
        for storm in self._storms:
            is_recent = storm.open or max(storm.weighed_at, storm.full_at(self._together)) > since
            if is_recent or any(each.time > since for each in storm.latest.values()):
                kept.append(storm)
        self._keep(kept)

    def _keep(self, storms: list[Storm]) -> None:
        self._storms = storms
        self._storm_of = {name: storm for storm in storms for name in storm.weighed}


def _storms_of(saved: Mapping[str, Any]) -> list[Storm]:
    try:
        if saved["version"] != VERSION:
            raise ValueError(f"this release reads only version {VERSION} of saved notices")
        return list(map(Storm.from_plain, saved["storms"]))
    except (KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"the saved notices are damaged: {error!r}") from error


def _has_doubled(before: Alert, alert: Alert) -> bool:
    """A limit has been told already, and gives no record when it doubles."""
    return alert.kind != Kind.LIMIT and grade(alert.severity) > grade(before.severity)


def _turn(alert: Alert) -> tuple[Any, ...]:
    """A silence is known only once its moment has passed, which may be in the next run."""
    is_silence = alert.kind == Kind.SILENCE
    return alert.time, is_silence, not alert.open, -alert.severity, str(alert.key), alert.id


def _closing_last(alerts: list[Alert]) -> Iterator[Alert]:
    """An incident may close with an earlier end than it had while it was open."""
    last: dict[str, float] = {}
    for each in alerts:
        last[each.id] = max(each.time, last.get(each.id, each.time))
    return (each if each.open else each._replace(time=last[each.id]) for each in alerts)
