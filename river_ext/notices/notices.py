"""Notices in a plain loop."""

import math
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any, Self

import numpy as np

from river_ext.linear import times
from river_ext.monitor import Incident
from river_ext.notices.records import Alert, Notice, moment
from river_ext.notices.sentences import UNNAMED, Sentences
from river_ext.notices.triage import BUDGET, TOGETHER, Triage


class Notices:
    """Turns the incidents of all keys into the few notices that a person is told.

    Alerts of one kind that begin together are one notice. A fleet with more alerts than the budget
    is told those that are among the worst of the last week. No later row changes an answer.

    Args:
        budget: About how many notices to tell a day, from 0.1. A `limit` is always told.
        target: The name for the target in a notice's text. None for a clustering's incidents.
        classify: Whether the target is a label, whose values the text then leaves out.
        together: How many seconds apart two alerts may begin, and be one notice.

    Example:
        >>> from river_ext import Monitor, RobustLinearRegression
        >>> fleet = [Monitor(RobustLinearRegression(), key=key, updates=True) for key in "ab"]
        >>> notices = Notices(target="power")
        >>> for minute in range(401):
        ...     wind, told = minute % 7, []
        ...     power = -9999 if minute == 400 else 3 * wind + minute % 2
        ...     for monitor in fleet:
        ...         told += monitor.observe_one({"wind": wind}, power, t=60 * minute)[1]
        ...     for notice in notices.add(told, t=60 * minute):
        ...         print(notice.at, notice.keys, notice.kind)
        24000.0 2 spike
    """

    def __init__(
        self,
        budget: float = BUDGET,
        *,
        target: str | None = UNNAMED,
        classify: bool = False,
        together: float = TOGETHER,
    ) -> None:
        self._triage, self._sentences = Triage(budget, together), Sentences(target, classify)
        self._options = {"budget": budget, "together": together, **vars(self._sentences)}
        self._like: Any = None  # The latest time, whose type the notices' times take.

    @property
    def open_notices(self) -> list[Notice]:
        """Those that were told and have not ended, as they stand."""
        return self._dated(self._triage.open_notices())

    def add(self, incidents: Iterable[Incident], t: Any = None) -> list[Notice]:
        """Take what the monitors have given out since the last call, and return what to tell.

        Give all the keys' incidents of one time in one call. With `t`, the clock moves on to it,
        which is how a notice ends in time.
        """
        found = [each._asdict() for each in incidents if each.alert_at is not None]
        alerts = [Alert.of(each, self._sentences, times.seconds) for each in found]
        until = -math.inf if t is None else times.seconds(t)
        self._like = t if t is not None else found[0]["start"] if found else self._like
        return self._dated(self._triage.take(alerts, until))

    def to_dict(self) -> dict[str, Any]:
        """Its options and all that it remembers, for JSON. A key that JSON lacks becomes text."""
        return self._triage.to_dict() | {"options": dict(self._options)}

    @classmethod
    def from_dict(cls, snapshot: Mapping[str, Any], **options: Any) -> Self:
        """Go on from `to_dict()`, with its options or these. Raises ValueError if it is damaged."""
        notices = cls(**{**snapshot.get("options", {}), **options})
        options = notices._options
        notices._triage = Triage(options["budget"], options["together"], snapshot)
        return notices

    def _dated(self, notices: list[Notice]) -> list[Notice]:
        if not isinstance(self._like, datetime | np.datetime64):
            return notices
        if zone := getattr(self._like, "tzinfo", None):
            return [each.with_times(lambda t: moment(t).astimezone(zone)) for each in notices]
        return [each.with_times(lambda t: moment(t).replace(tzinfo=None)) for each in notices]
