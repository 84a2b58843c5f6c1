"""One id's request and label, matched in event-time order. Times are in microseconds."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..keyed.machine import NEVER


class Event(NamedTuple):
    """A request, whose value is `(key, fields)`, or a label, whose value is `(id, label)`."""

    time: int
    is_label: bool
    value: tuple[Any, Any]


class Verdict(NamedTuple):
    """The end of a request, of a label, or of both. `reason` says why one is alone."""

    time: int
    request: Event | None
    label: Event | None
    reason: str | None = None


@dataclass(slots=True)
class Ledger:
    """An id is open from its first event until that is matched or has waited long enough.

    It is then remembered for one more wait, to tell why a further event cannot be used.

    Attributes:
        first: The request or the label that waits for the other.
        closed: When the request was settled, and whether by a label.
    """

    first: Event | None = None
    closed: tuple[int, bool] | None = None

    def due(self, wait: int) -> int:
        since = self.first or self.closed
        return NEVER if since is None else min(since[0] + wait, NEVER - 1)

    def advance(self, until: int, wait: int) -> Iterator[Verdict]:
        """Settle all that happens before `until`."""
        while (now := self.due(wait)) < until:
            if (first := self.first) is None:
                self.closed = None
            else:
                self.first, self.closed = None, None if first.is_label else (now, False)
                yield _alone(first, now, "no request" if first.is_label else "unlabelled")

    def take(self, event: Event) -> Iterator[Verdict]:
        first, now = self.first, event.time
        if self.closed:
            missed = event.is_label and not self.closed[1]
            yield _alone(event, now, "too late" if missed else "repeated")
        elif first is None:
            self.first = event
        elif first.is_label == event.is_label:
            yield _alone(event, now, "repeated")
        else:
            self.first, self.closed = None, (now, True)
            yield Verdict(now, event, first) if first.is_label else Verdict(now, first, event)


def _alone(event: Event, now: int, reason: str) -> Verdict:
    request, label = (None, event) if event.is_label else (event, None)
    return Verdict(now, request, label, reason)
