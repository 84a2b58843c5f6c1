"""The rows of a new cluster are one incident, however many sound rows lie between them."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from river_ext.monitor.incident import Incident, Kind, Update, grade
from river_ext.monitor.tracker import lone_alert

from .slots import FLAGGED, by_slot

_CALM = 3  # Windows without its flagged rows, which close it.


class Newcomer:
    """A key's open incident of that kind, if it has one. It is always an alert."""

    def __init__(self, rows: Sequence[Any] = (), calm: int = 0) -> None:
        self._rows, self._calm = np.array(list(map(tuple, rows)), FLAGGED), int(calm)

    def to_plain(self) -> tuple[list[Any], int]:
        return self._rows.tolist(), self._calm

    def take(self, rows: np.ndarray, key: Any, features: Sequence[str]) -> list[Incident]:
        """The news of a window, whose `FLAGGED` record of such rows is given, if it has one."""
        before = self.open_incidents(key, features)
        self._rows = by_slot(np.concatenate([self._rows, rows]))
        self._calm = 0 if len(rows) else min(self._calm + 1, _CALM)
        if self._calm == _CALM:
            self._rows = self._rows[:0]
            return [each._replace(open=False) for each in before]
        now = self.open_incidents(key, features)
        if not before:
            return now
        return [Update(*each) for each in now if grade(each.severity) > grade(before[0].severity)]

    def open_incidents(self, key: Any, features: Sequence[str]) -> list[Incident]:
        found = []
        for _, rows, first, last, feature, score, actual, expected, *_ in self._rows.tolist():
            start = first / 1e6
            worst = lone_alert(key, start, start, score, features[feature], actual, expected)[0]
            severity, kind = worst.severity + math.log10(rows), Kind.NEW_CLUSTER.value
            found.append(worst._replace(kind=kind, end=last / 1e6, rows=rows, severity=severity))
        return found
