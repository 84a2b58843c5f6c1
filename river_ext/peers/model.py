"""The interface of a group of peers."""

import math
from collections.abc import Hashable, Mapping
from typing import Any, Self

import numpy as np

from river_ext import envelope, tables
from river_ext.linear import times
from river_ext.linear.encoding import numbers
from river_ext.peers import panel
from river_ext.pooling.shared import key_code

FEATURE, BEYOND = "(peers)", "(peers beyond)"
HALF_LIFE = panel.MEMORY  # For a key's model. With the usual one, it follows a slow fault.
VERSION = 3
_PAST = 512  # How many of the latest levels are kept, for rows that come late.


class Peers(envelope.Stored):
    """Says what the other keys of a group read at a time, as a feature for each key's model.

    A key that departs from the others is then seen, and weather that moves them all is no fault of
    each. The keys may differ in scale and report at different moments. No later row is used. Give
    the models `half_life=5000`, so that they do not follow a key that drifts away.

    The feature "(peers)" is on a scale of its own. Beside it, "(peers beyond)" is 1 or -1 while the
    group is far above or below all that it has known, and otherwise 0. That is for a `Monitor`,
    which keeps it from the model. Both are NaN if no other key has reported lately. The state is
    under 25 kB, however many keys there are.

    Args:
        group: A name for it, which its snapshots keep.

    Example:
        >>> peers = Peers()
        >>> for hour in range(100):
        ...     air = hour % 24
        ...     readings = {"a": air if hour < 99 else -9999, "b": 1.8 * air + 32, "c": air - 2}
        ...     features = peers.observe(readings | {"d": air + 1}, t=3600 * hour)
        >>> len({round(x["(peers)"], 6) for x in features.values()})  # All agree, even for "a".
        1
    """

    def __init__(self, group: Hashable = None) -> None:
        self.group = group
        self._group, self._seats = np.zeros(1, panel.GROUP), np.zeros(panel.SEATS, panel.SEAT)
        self._group["level"] = math.nan
        self._past = np.empty((0, 4))
        self.latest: int | None = None  # The time of the latest row, in microseconds.

    @property
    def n_seen(self) -> int:
        """How many rows came in time."""
        return int(self._group["rows"][0])

    def observe(self, readings: Mapping[Any, Any], t: Any) -> dict[Any, dict[str, float]]:
        """Take all the readings of one time, by key. Returns each key's `x` for its model.

        A key whose reading is None gets its feature too, and has no say in the others'.
        """
        found = self.observe_many(list(readings), list(readings.values()), [t] * len(readings))
        rows = zip(readings, *(column.tolist() for column in found.values()), strict=True)
        return {key: {FEATURE: level, BEYOND: way} for key, level, way in rows}

    def observe_many(self, keys: Any, y: Any, t: Any) -> dict[str, np.ndarray]:
        """The same as columns, for rows in any order. Rows of the same time belong in one call.

        A row that is no later than those of an earlier call changes nothing. It gets the level of
        its time, if that is among the latest 512 at which the level changed.
        """
        y, keys = numbers(tables.read_column("y", y)), list(keys)
        if len(keys) != len(y):
            raise ValueError(f"keys must hold one value for each row, not {len(keys)} for {len(y)}")
        codes = {key: key_code(key) for key in set(keys)}
        seconds = times.column(times.read_column(t, len(y)))
        found = self.observe_coded(np.array([codes[key] for key in keys], float), y, seconds)
        return {FEATURE: found[:, 0], BEYOND: found[:, 1]}

    def observe_coded(self, codes: np.ndarray, y: np.ndarray, seconds: np.ndarray) -> np.ndarray:
        """The same for each key's `key_code` and floats, as a matrix."""
        found = np.full((len(y), 2), math.nan)
        micros, latest = np.rint(seconds * 1e6), -math.inf if self.latest is None else self.latest
        is_new = (latest < micros) & (micros < math.inf)
        if len(late := np.flatnonzero(~is_new)) and len(self._past):
            then = self._past[self._past[:, 0].searchsorted(seconds[late], "right") - 1]
            holds = (then[:, 0] <= seconds[late]) & (seconds[late] <= then[:, 1])
            found[late[holds]] = then[holds, 2:]
        if len(rows := np.flatnonzero(is_new)):
            rows = rows[seconds[rows].argsort(kind="stable")]
            others, past = np.empty((len(rows), 2)), np.empty((len(rows), 4))
            given = codes[rows], y[rows], seconds[rows]
            lines = panel.observe(self._group, self._seats, *given, others, past)
            found[rows], self.latest = others, int(micros[rows[-1]])
            self._past = np.concatenate([self._past, past[:lines][-_PAST:]])[-_PAST:]
        found[np.isnan(found[:, 0]), 1] = math.nan
        return found

    def rewind(self) -> None:
        """Forget the times and keep the scales, so that earlier rows can be taken again."""
        self._seats["time"], self._past, self.latest = math.nan, self._past[:0], None

    def take_options(self, template: Self) -> list[str]:
        """It has none."""
        return []

    def _parts(self) -> envelope.Opened:
        seats = np.sort(self._seats[self._seats["code"] > 0], order="code")
        description = {"model": "Peers", "group": envelope.to_json(self.group), "seats": len(seats)}
        parts = self._group, seats, self._past.astype("<f8")
        return (
            VERSION,
            description | {"latest": self.latest},
            b"".join(part.tobytes() for part in parts),
        )

    @classmethod
    def _restored(cls, version: int, description: Mapping[str, Any], state: bytes) -> Self:
        count, peers = description["seats"], cls(envelope.from_json(description["group"]))
        envelope.require(version == VERSION and 0 <= count <= panel.SEATS)
        sizes = np.cumsum([panel.GROUP.itemsize, count * panel.SEAT.itemsize])
        group, seats, past = np.split(np.frombuffer(state, "u1").copy(), sizes)
        peers.latest = None if description["latest"] is None else int(description["latest"])
        peers._group[0] = group.view(panel.GROUP)[0]
        peers._seats[:count], peers._past = seats.view(panel.SEAT), past.view("<f8").reshape(-1, 4)
        return peers
