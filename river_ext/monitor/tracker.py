"""Group one key's judged observations into incidents, and decide which are alerts.

A tracker knows no model. `Monitor` feeds it a model's verdicts, and anything else that can give an
observation a score, such as a window of clustered points, uses it alike:

    tracker = Tracker(key, calm=1, quiet=1)          # Counted in observations, here windows.
    told = tracker.add(window_end, worst_score, duration=width, rows=n_outliers, feature=name)
    told += tracker.advance(watermark)               # A silence needs no observation.
    told += tracker.open_incidents()                 # Where bounded input ends.
    tracker = Tracker.from_bytes(key, tracker.to_bytes())

Give it every observation in time order, the sound ones too. One whose score is over 1 is flagged,
and weighs its score for each of its rows. Flagged neighbours are one incident, which is an alert
once it far outweighs the key's earlier ones. If `watched` says so, it is also one when the values
leave their control limits. `silence_due` says when a timer should next call `advance`.
"""

import functools
import hashlib
import json
import math
import zlib
from collections import namedtuple
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any, Self

import numpy as np

from river_ext._options import number, whole_number
from river_ext.filters.judging import LARGEST
from river_ext.monitor import charts, duty, habits, kernels, migration, state, tuning
from river_ext.monitor.incident import Incident, Kind, Update
from river_ext.monitor.state import EARLIER, INCIDENT, OBSERVATION, RUN, SCORES, STATE
from river_ext.verdict import Reason

VERSION = 3  # That of the snapshots which hold it. Version 1 had no monitor.
REASONS: dict[str | None, int] = {
    Reason.STUCK_VALUE: state.REPEATED,
    Reason.LEVEL_SHIFT: state.ADOPTED,
    Reason.RECOVERED: state.RECOVERED,
}

_NO_OBSERVATIONS = np.empty(0, OBSERVATION)
_KINDS = [kind.value for kind in Kind]
_IncidentFields = namedtuple("_IncidentFields", state.INCIDENT_FIELDS)  # type: ignore[misc]
Period = tuple[float, float]
_Features = Sequence[Hashable] | np.ndarray


def checked_sensitivity(sensitivity: Any) -> float:
    return number("sensitivity", sensitivity, 0.1, 10)


class Tracker:
    """One key's open incidents, habits and charts, in about 4 kB. Times are Unix seconds.

    Args:
        key: Named in the incidents, and part of their ids.
        sensitivity: Above 1 makes alerts more frequent, and below 1 rarer.
        calm: How many sound observations in a row close an incident.
        quiet: How many observations must pass after an alarm before a like one is an alert.
    """

    _planned: tuple[Period, ...] = ()

    def __init__(
        self,
        key: Any = None,
        sensitivity: float = 1.0,
        *,
        calm: int = tuning.CALM,
        quiet: int = tuning.QUIET,
    ) -> None:
        self.key = key
        self._state = np.frombuffer(bytearray(_blank(sensitivity, calm, quiet)), STATE)
        self._blamed: dict[int, Hashable] = {}  # By the number of an open incident.

    @property
    def sensitivity(self) -> float:
        return self._state["sensitivity"].item()

    @sensitivity.setter
    def sensitivity(self, value: float) -> None:
        self._state["sensitivity"] = checked_sensitivity(value)

    @property
    def least_size(self) -> float:
        """An incident is no alert until `actual` is this far from `expected`.

        A silence and a stuck value have no size.
        """
        return self._state["least_size"].item()

    @least_size.setter
    def least_size(self, value: float) -> None:
        self._state["least_size"] = number("least_size", value, 0, LARGEST)

    @property
    def least_length(self) -> float:
        """An incident is no alert until it has lasted so many seconds."""
        return self._state["least_length"].item()

    @least_length.setter
    def least_length(self, value: float) -> None:
        self._state["least_length"] = number("least_length", value, 0, LARGEST)

    @property
    def updates(self) -> bool:
        """Whether an alert is given again, as an `Update`, each time that its `grade` rises."""
        return self._state["updates"].item()

    @updates.setter
    def updates(self, wanted: bool) -> None:
        self._state["updates"] = wanted

    @property
    def planned(self) -> tuple[Period, ...]:
        """Periods, each from its start up to but not including its end, in order and apart.

        No time in one counts toward a silence, and its rows are neither told nor remembered. One
        that is added after the fact is taken out of the habits and the control limits.
        """
        return self._planned

    @planned.setter
    def planned(self, periods: Iterable[Period]) -> None:
        if periods != self._planned:
            known, self._planned, self._state["plan"] = self._planned, _merged(periods), 0
            vars(self).pop("_address", None)
            for start, end in _added(self._planned, known, self.latest):
                for name in ("weights", "gaps", "runs"):
                    habits.forget(self._state[name][0], start, end)
                charts.forget(self._state[0], start, end)
                duty.forget(self._state[0], start, end)

    def excuse(self, start: float, end: float) -> None:
        """Add a period to those that are `planned`. A second time changes nothing."""
        self.planned = (*self._planned, (start, end))

    @property
    def clock(self) -> float:
        """The latest time that an observation or `advance` gave, or else minus infinity."""
        return self._state["clock"].item()

    @property
    def latest(self) -> float:
        """The time of the latest reading, or else minus infinity."""
        return self._state["latest"].item()

    @property
    def silence_due(self) -> float | None:
        """The time past which `advance` would have news, if no observation came first."""
        _, runs = track([self], [0], _NO_OBSERVATIONS, ())
        return _finite(runs["silence_due"].item())

    def add(
        self,
        time: float,
        score: float,
        *,
        duration: float = 0.0,
        rows: int = 1,
        actual: float = math.nan,
        expected: float = math.nan,
        feature: Hashable | None = None,
        reason: str | None = None,
        watched: int = SCORES,
        learning: bool = True,
        wandering: bool = False,
        baseline: float = math.nan,
    ) -> list[Incident]:
        """Take one observation. Returns the incidents that became alerts or closed.

        Args:
            time: When it ended, or NaN to count observations instead.
            score: Over 1 if it is flagged. NaN if it has no reading, and only moves the clock.
            duration: How long before `time` it began.
            rows: How many rows are in trouble, if it is flagged.
            actual: What an incident shows, if this is its worst observation,
            expected: beside this,
            feature: and this.
            reason: "stuck value" names the incident's kind. "level shift" says that the judge has
                taken the trouble for normal, and keeps the incident open until "recovered".
            watched: `VALUES` to chart `actual`, `RESIDUALS` of `actual - expected`.
            learning: False once what is normal is settled, so that any drift from it shows.
            wandering: True while the values have no usual level, and so have no control limits.
            baseline: What the score was measured from, if not from `expected`.
        """
        code = REASONS.get(reason, state.NO_REASON)
        blames = reason is not None and feature is not None and watched >= state.VALUES
        fields = (time, duration, actual, expected, baseline, score, rows, code, watched)
        fields += (learning, wandering, blames)  # type: ignore[assignment]
        return self.add_many(np.array([fields], OBSERVATION), (feature,))

    def add_many(self, observations: np.ndarray, features: _Features) -> list[Incident]:
        """The same for an array of `OBSERVATION`, with the feature to blame for each."""
        return track([self], [len(observations)], observations, features)[0]

    def advance(self, time: float) -> list[Incident]:
        """Move the clock with no observation. Returns the news of a silence."""
        return self.add(time, math.nan)

    def open_incidents(self) -> list[Incident]:
        """The incidents that may still go on, alerts or not, as they stand. Changes nothing."""
        records = self._state["incidents"].tolist()[0]
        return self._incidents([each for each in records[::-1] if each[0]], ())

    def close(self) -> list[Incident]:
        """End the open incidents, as when the key is to be forgotten."""
        closed = [incident._replace(open=False) for incident in self.open_incidents()]
        self._state["incidents"]["number"], self._state["stuck"], self._blamed = 0, False, {}
        return closed

    def to_bytes(self) -> bytes:
        """The version, then, compressed: the state, and as JSON the blame and the plan."""
        stored, rest = self._state, ""
        if self._blamed or self._planned:
            stored, rest = (
                np.frombuffer(bytearray(stored.tobytes()), STATE),  # copy() skips the padding.
                json.dumps([[*self._blamed.items()], self._planned], default=str),
            )
            stored["plan"] = 0
        return bytes([VERSION]) + zlib.compress(stored.tobytes() + rest.encode(), 1)

    @classmethod
    def from_bytes(cls, key: Any, data: bytes) -> Self:
        """The reverse of `to_bytes`. Raises ValueError if they are damaged."""
        if data[:1] not in (b"\x02", bytes([VERSION])):
            raise ValueError(
                f"this release reads only versions 2 to {VERSION} of a monitor's state"
            )
        tracker, inflater = cls.__new__(cls), zlib.decompressobj()
        try:
            body = inflater.decompress(data[1:], 1 << 20)
            if data[0] < VERSION:
                body = migration.from_bytes(body)
            tracker.key, tracker._state = key, np.frombuffer(bytearray(body), STATE, 1)
            blamed, planned = json.loads(rest) if (rest := body[STATE.itemsize :]) else ((), ())
            tracker._planned = _merged(planned)
            tracker._blamed = {number: _hashable(name) for number, name in blamed}
        except (zlib.error, ValueError, TypeError) as error:
            raise ValueError(f"the monitor's state is damaged: {error}") from error
        if not (inflater.eof and kernels.is_sound(tracker._state)):
            raise ValueError("the monitor's state is damaged")
        return tracker

    def __getstate__(self) -> dict[str, Any]:
        kept = {name: value for name, value in vars(self).items() if name != "_address"}
        return kept | {"_state": self._state.tobytes()}

    def __setstate__(self, saved: dict[str, Any]) -> None:
        vars(self).update(saved)
        if not isinstance(body := saved["_state"], bytes):  # Version 2.
            body, self._blamed = migration.upgrade(body).tobytes(), migration.sided(self._blamed)
        self._state = np.frombuffer(bytearray(body), STATE)

    @functools.cached_property
    def _address(self) -> int:
        self._state = np.require(self._state, requirements=["A", "W"])
        if self._planned:
            self._plan = np.array([*self._planned, (math.inf, math.inf)])
            self._state["plan"] = self._plan.ctypes.data
        return self._state.ctypes.data

    def _note_blame(self, features: _Features) -> None:
        incidents = self._state["incidents"][0]
        self._blamed = {
            sign * number: feature
            for number, *sides in incidents[["number", "low", "high"]].tolist()
            for sign, worst in zip((-1, 1), sides, strict=True)
            if number and (feature := self._feature(sign * number, worst[-1], features)) is not None
        }
        incidents["low"]["position"] = incidents["high"]["position"] = EARLIER

    def _feature(self, side: int, position: int, features: _Features) -> Hashable | None:
        return self._blamed.get(side) if position == EARLIER else features[position]

    def _incidents(self, records: list[Any], features: _Features) -> list[Incident]:
        incidents = []
        each: Any
        for each in map(_IncidentFields._make, records):
            low = each.high[0] < 0 or (each.balance < 0 <= each.low[0])  # As `worst_row` has it.
            _, actual, expected, position = each.low if low else each.high
            incidents.append(
                (Update if each.update else Incident)(
                    self.key,
                    _id(self.key, each.number, each.noticed),
                    _KINDS[each.kind],
                    self._feature(-each.number if low else each.number, position, features),
                    each.start,
                    each.end,
                    each.rows,
                    1 + math.log10(max(each.weight, 1)),
                    _finite(actual),
                    _finite(expected),
                    _finite(each.alert_at),
                    each.open,
                )
            )
        return incidents


def track(
    trackers: Sequence[Tracker], stops: Sequence[int], observations: np.ndarray, features: _Features
) -> tuple[list[Incident], np.ndarray]:
    """`add_many` for each tracker's next observations, up to its stop. Also gives a `RUN` each."""
    runs = np.zeros(len(trackers), RUN)
    runs["address"], runs["stop"] = [tracker._address for tracker in trackers], stops
    room = np.empty(kernels.MOST_TOLD + len(observations) // len(trackers) // 16, INCIDENT)
    told: list[Incident] = []
    heard, run, position = set(), 0, 0
    while run < len(trackers):
        run, position, count = kernels.track(runs, run, observations, position, room)
        if run < len(trackers):
            heard.add(trackers[run])
            told += trackers[run]._incidents(room[:count].tolist(), features)
            run += position == stops[run]
    for tracker in heard:
        tracker._note_blame(features)
    return told, runs


def no_readings(times: np.ndarray) -> tuple[range, np.ndarray, list[None]]:
    """What `track` takes to `advance` each tracker to its time."""
    observations = np.zeros(len(times), OBSERVATION)
    observations["time"], observations["score"] = times, math.nan
    return range(1, len(times) + 1), observations, [None] * len(times)


def lone_alert(
    key: Any, time: float, now: float, score: float, feature: Any, actual: float, expected: float
) -> list[Incident]:
    """The two records of a spike that no tracker can be told of, since it is out of turn."""
    severity = 1 + math.log10(min(score, tuning.HEAVIEST_ROW))
    found = time, time, 1, severity, _finite(float(actual)), _finite(float(expected)), float(now)
    alert = Incident(key, _id(key, 0, time), Kind.SPIKE.value, feature, *found, True)
    return [alert, alert._replace(open=False)]


def _merged(periods: Iterable[Period]) -> tuple[Period, ...]:
    merged: list[Period] = []
    for start, end in sorted((float(start), float(end)) for start, end in periods):
        if not start <= end:
            raise ValueError(f"a planned period must not end before it starts: {start} to {end}")
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(merged[-1][1], end)
        elif start < end:
            merged.append((start, end))
    return tuple(merged)


def _added(periods: Sequence[Period], known: Sequence[Period], latest: float) -> Iterator[Period]:
    """The parts of these periods that are not known, and had begun by the latest reading."""
    old = set(known)
    for start, end in (each for each in periods if each not in old and each[0] <= latest):
        for first, last in (*(each for each in known if each[0] < end), (end, end)):
            if start < first and start <= latest:
                yield start, first
            start = max(start, last)


def _id(key: Any, number: int, time: float) -> str:
    """The time is in it because a key that expires counts from 1 again."""
    text = f"{number} {time!r} {key}".encode(errors="backslashreplace")
    return "inc-" + hashlib.blake2b(text, digest_size=8).hexdigest()


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) else None


def _hashable(name: Any) -> Hashable:
    return tuple(map(_hashable, name)) if isinstance(name, list) else name


@functools.lru_cache(maxsize=16, typed=True)
def _blank(sensitivity: float, calm: int, quiet: int) -> bytes:
    blank = state.blank()
    blank["sensitivity"] = checked_sensitivity(sensitivity)
    blank["calm"], blank["quiet"] = whole_number("calm", calm, 1), whole_number("quiet", quiet, 0)
    return blank.tobytes()
