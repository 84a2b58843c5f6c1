"""A model, and the incidents in what it is shown."""

import base64
import binascii
import math
import warnings
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime, timedelta
from typing import Any, Self, cast

import numpy as np
from river import base

import river_ext
from river_ext import tables
from river_ext.linear import times
from river_ext.linear.encoding import numbers
from river_ext.linear.features import BadRowError
from river_ext.monitor import feeding, judging
from river_ext.monitor.incident import Incident, with_channels
from river_ext.monitor.tracker import Tracker, checked_sensitivity
from river_ext.peers import BEYOND
from river_ext.rules import Rule, Rulebook, Terms, pardon
from river_ext.rules.limits import Limits
from river_ext.rules.rule import as_rules
from river_ext.verdict import Status, Verdict, Verdicts

_EPOCH = datetime(1970, 1, 1)


class Monitor(base.Base):
    """Shows rows to a model, groups the bad ones into incidents, and raises a few alerts.

    An alert is an incident that is worse than what the stream usually does. Each call returns the
    incidents that became alerts or closed in it, and no later row changes that answer. Their times
    are datetimes if `t` is one, Unix seconds if it is a number, and without it row numbers from 0.

    Args:
        model: A robust linear model, a `FilteredRegressor`, a `FilteredClassifier`, a
            `RobustForecaster`, which uses no `x` or `w`, or `RobustChannels`, which uses no `y` or
            `w`. It is not copied, and should be shown rows only through the monitor.
        sensitivity: From 0.1 to 10. Above 1 makes alerts more frequent, and below 1 rarer.
        learn_until: Rows after this time are judged and not learned, so that wear shows against a
            healthy period. Their status is `passed` or `filtered`.
        key: The name of the stream, for its incidents and their ids.
        rules: Limits, planned work and what is worth an alert: each `Rule` that is for this key or
            for all. Assign others at any time; they hold from the next call.
        updates: Also return an alert each time that it has doubled, as `Notices` wants.

    Example:
        >>> from river_ext import RobustLinearRegression
        >>> monitor = Monitor(RobustLinearRegression(), key="turbine 1")
        >>> for second in range(500):
        ...     wind = second % 7
        ...     power = -9999 if 400 <= second < 420 else 3 * wind + second % 2
        ...     verdict, incidents = monitor.observe_one({"wind": wind}, power, t=second)
        ...     for incident in incidents:
        ...         print(second, incident.kind, incident.rows, incident.alert_at, incident.open)
        400 spike 1 400.0 True
        4... stuck value 20 400.0 False
        >>> [incident.kind for incident in monitor.advance(600)]
        ['silence']
    """

    _rules: tuple[Rule, ...] = ()
    _terms, _limits = Terms(), cast(Limits | None, None)
    _sensitivity: float | None = None  # Its own, while a rule gives the tracker another.

    def __init__(
        self,
        model: Any,
        *,
        sensitivity: float = 1.0,
        learn_until: Any = None,
        key: Any = None,
        rules: Iterable[Rule] = (),
        updates: bool = False,
    ) -> None:
        if not (isinstance(model, base.Estimator) and hasattr(model, "observe_many")):
            raise TypeError(
                "model must be a robust linear model, a RobustForecaster, or a river model inside "
                f"FilteredRegressor or FilteredClassifier, not {model!r}"
            )
        self.model = model
        self._tracker = Tracker(key, sensitivity)
        self.learn_until, self.rules, self.updates = learn_until, rules, updates
        self._like: Any = None  # The latest `t`, whose type the incidents' times take.

    @property
    def key(self) -> Any:
        return self._tracker.key

    @property
    def sensitivity(self) -> float:
        return self._sensitivity or self._tracker.sensitivity

    @sensitivity.setter
    def sensitivity(self, value: float) -> None:
        self._sensitivity = checked_sensitivity(value)
        self._tracker.sensitivity = self._terms.settings.get("sensitivity", value)

    @property
    def rules(self) -> Iterable[Rule]:
        return list(self._rules)

    @rules.setter
    def rules(self, rules: Iterable[Rule]) -> None:
        self._rules, self._sensitivity = as_rules(rules), self.sensitivity
        self._terms = Rulebook.of(self._rules).terms(self.key)

    @property
    def updates(self) -> bool:
        return self._tracker.updates

    @updates.setter
    def updates(self, wanted: bool) -> None:
        self._tracker.updates = wanted

    @property
    def learn_until(self) -> Any:
        return self._learn_until

    @learn_until.setter
    def learn_until(self, time: Any) -> None:
        self._last_learned = judging.last_learned(self.model, time)
        self._learn_until = time

    @property
    def open_incidents(self) -> list[Incident]:
        """The incidents that may still go on, alerts or not, as they stand."""
        excursions = self._limits.open_incidents() if self._limits else []
        return self._dated(self._tracker.open_incidents() + excursions)

    def observe_one(
        self, x: Mapping[Any, Any], y: Any = None, w: float = 1.0, t: Any = None
    ) -> tuple[Verdict, list[Incident]]:
        """The model's verdict on a row, and the incidents that became alerts or closed with it."""
        try:
            time = math.nan if t is None else times.seconds(t)
        except BadRowError as error:
            return Verdict(math.nan, Status.INVALID, 0.0, str(error)), []
        learning, told = not time > self._last_learned, self._take_rules()
        planned = self._limits is not None and bool(self._terms.is_planned(time))
        if planned:
            y, learning = None, learning and not judging.is_detector(self.model)
        wandering, beyond = getattr(self.model, "wandering", False), None
        if isinstance(x, dict) and BEYOND in x:
            beyond = (x := dict(x)).pop(BEYOND)
        verdict, shown = judging.observe_one(self.model, x, y, w, t, learning), y
        if planned or beyond is not None:
            verdict, shown = pardon.one(verdict, y, planned, beyond)
        self._like = self._like if t is None else t
        watched = feeding.what_to_watch(self.model, bool(x))
        series = wandering, getattr(self.model, "_last_baseline", math.nan)
        told += feeding.feed_one(self._tracker, verdict, shown, time, watched, learning, *series)
        if self._terms.bounds and not planned:
            row = {**(x if isinstance(x, Mapping) else {}), None: y}
            names = (name for name, _ in self._terms.bounds if name in row)
            cells = {name: np.fromiter([row[name]], object) for name in names}
            told += (each for _, each in self._excursions(cells, np.array([time])))
        return verdict, self._dated(told)

    def observe_many(
        self, X: Any, y: Any = None, w: Any = None, t: Any = None
    ) -> tuple[Verdicts, list[Incident]]:
        """Exactly what `observe_one` would do for each row in turn. See the model's method."""
        detects = judging.is_detector(self.model)
        rows = tables.read_table(X) if detects else tables.read_rows(X)
        y = np.full(len(rows), math.nan) if y is None else y
        targets, t = tables.read_column("y", y, len(rows)), times.read_column(t, len(rows))
        seconds = times.column(t)
        planned = self._terms.is_planned(seconds)
        learning = ~((seconds > self._last_learned) | (planned & detects))
        columnar = judging.is_columnar(self.model, learning) and not (detects and np.inf in seconds)
        if not (isinstance(rows, tables.Table) and columnar):
            labels = y.to_pylist() if hasattr(y, "to_pylist") else y  # So that 1 is not 1.0.
            each = map(rows.__getitem__, range(len(rows)))
            weights = tables.read_weights(w, len(rows))
            results = list(map(self.observe_one, each, labels, weights, t))
            told = [incident for _, incidents in results for incident in incidents]
            return Verdicts._from_rows(verdict for verdict, _ in results), told
        targets, told = np.where(planned, np.nan, targets), self._take_rules()
        if (beyond := rows.columns.get(BEYOND)) is not None:
            rows = tables.Table({n: c for n, c in rows.columns.items() if n != BEYOND}, len(rows))
        verdicts = judging.observe_many(self.model, rows, targets, w, t, learning)
        shown = pardon.many(verdicts, targets, planned if planned.any() else None, beyond)
        if len(dated := t[np.isfinite(seconds)]):
            self._like = dated[-1]
        watched = feeding.what_to_watch(self.model, bool(rows.columns))
        seen = feeding.observations(verdicts, shown, seconds, watched, learning)
        blamed, start = feeding.blamed(verdicts), 0
        if self._terms.bounds:
            skipped = planned | np.isinf(seconds)
            for row, found in self._excursions(rows.columns | {None: targets}, seconds, skipped):
                told += *self._tracker.add_many(seen[start : row + 1], blamed[start:]), found
                start = row + 1
        return verdicts, self._dated(told + self._tracker.add_many(seen[start:], blamed[start:]))

    def advance(self, t: Any) -> list[Incident]:
        """Move the clock to `t` with no row, which is how a silence is noticed in time."""
        seconds = times.seconds(t)
        told = self._take_rules() + self._tracker.advance(seconds)
        self._like = t
        return self._dated(told)

    def to_dict(self) -> dict[str, Any]:
        """The model's snapshot, with one more entry. Pickle the monitor of a wrapper."""
        if not hasattr(self.model, "to_dict"):
            raise TypeError(f"{type(self.model).__name__} has no snapshot; pickle the monitor")
        until = None if self.learn_until is None else self._last_learned
        saved = entry(self._tracker, until, self._limits)
        if self._rules or self._limits:
            saved |= {"rules": [each.to_dict() for each in self._rules]}
            saved |= {"sensitivity": self.sensitivity}
        if self.updates:
            saved |= {"updates": True}
        return self.model.to_dict() | {"monitor": saved}

    @classmethod
    def from_dict(cls, snapshot: Mapping[str, Any]) -> Self:
        """Go on from `to_dict()`. From a model's own snapshot, the monitor starts afresh.

        Raises:
            ValueError: This is no snapshot, it is damaged, or a later release wrote it.
        """
        monitor = cls(river_ext.from_dict(snapshot))
        if (saved := snapshot.get("monitor")) is not None:
            monitor._tracker, monitor.learn_until = from_entry(saved)
            monitor._sensitivity, monitor._limits = saved.get("sensitivity"), limits_of(saved)
            monitor.rules, monitor.updates = saved.get("rules", ()), saved.get("updates", False)
        return monitor

    def _take_rules(self) -> list[Incident]:
        """Returns the excursions past limits that no longer hold."""
        if self._limits is None and not self._rules:
            return []
        limits = self._limits or Limits(self.key, judging.is_detector(self.model))
        closed = limits.take(self._terms, self._tracker, self.sensitivity)
        self._limits = limits if self._terms else None
        return closed

    def _excursions(
        self, columns: Mapping[Any, np.ndarray], seconds: np.ndarray, skipped: Any = False
    ) -> list[tuple[int, Incident]]:
        def column(name: Any) -> np.ndarray:
            if name not in columns:
                warnings.warn(
                    f"a limit is for {name!r}, which x lacks; for the target, leave out column",
                    stacklevel=1,
                )
            return numbers(columns.get(name, np.full(len(seconds), math.nan)))

        assert self._limits is not None
        return sorted(self._limits.check(column, seconds, skipped), key=lambda each: each[0])

    def _dated(self, incidents: list[Incident]) -> list[Incident]:
        if incidents and judging.is_detector(self.model):
            incidents = list(map(with_channels, incidents))
        if not (incidents and isinstance(self._like, datetime | np.datetime64)):
            return incidents
        zone = getattr(self._like, "tzinfo", None)

        def moment(seconds: float) -> datetime:
            naive = _EPOCH + timedelta(seconds=seconds)
            return naive if zone is None else naive.replace(tzinfo=UTC).astimezone(zone)

        return [incident.with_times(moment) for incident in incidents]


def from_entry(saved: Any) -> tuple[Tracker, float | None]:
    """The reverse of `entry`."""
    try:
        state = base64.b64decode(saved["state"], validate=True)
        return Tracker.from_bytes(saved["key"], state), saved["learn_until"]
    except (KeyError, TypeError, binascii.Error) as error:
        raise ValueError(f"the snapshot is damaged: {error!r}") from error


def limits_of(saved: Any) -> Limits | None:
    """Of an `entry`, if the key has rules."""
    try:
        return Limits.from_plain(saved["key"], saved.get("limits"))
    except (LookupError, TypeError, ValueError) as error:
        raise ValueError(f"the snapshot is damaged: {error!r}") from error


def entry(
    tracker: Tracker, learn_until: float | None, limits: Limits | None = None
) -> dict[str, Any]:
    """What a monitor adds to its model's snapshot. A key that JSON lacks is kept as its text."""
    plain = tracker.key is None or isinstance(tracker.key, str | int | float)
    return {
        "key": tracker.key if plain else str(tracker.key),
        "learn_until": learn_until,
        "state": base64.b64encode(tracker.to_bytes()).decode(),
        **({"limits": limits.to_plain()} if limits else {}),
    }
