"""Feed single rows to the kernels, and keep the state large enough for them."""

import math
import struct
import threading
from collections.abc import Hashable, Iterable, Mapping
from typing import Any, Self

import numpy as np

from river_ext.filters.judging import INVALID, LARGEST, WARM_UP
from river_ext.linear import kernels, storage, times, tuning
from river_ext.linear.features import Features, Key, as_number, out_of_range
from river_ext.linear.kernels import LEARN, NOVEL, SCORE, entry_point
from river_ext.linear.layout import Memory
from river_ext.linear.options import Options
from river_ext.linear.state import UNKNOWN
from river_ext.verdict import REASONS, STATUSES, Status, Verdict

_NO_TIME = (math.nan, math.nan)
_JUDGING = threading.Lock()  # Threads that share a model also share its scratch verdict.

# A shortcut for rows that hold just the usual numeric features: their count, slots and names, and
# the two kernels. A plain tuple unpacks fastest.
_Shape = tuple[int, bytes, tuple[Hashable, ...], Any, Any]
_NO_SHAPE: _Shape = (-1, b"", (), None, None)


class Driver:
    """One model's features and state. Labels reach it as 0.0 and 1.0."""

    # The columns of the last table that it was shown, and their slots. See `Batch`.
    columns, slots = None, b""

    def __init__(self, options: Options, keys: Iterable[Key] = (), warned: bool = False) -> None:
        self.options, self.binary = options, options.binary
        self.features = Features(options, keys, warned)
        self.memory = Memory(options)
        self.zone = options.timezone if options.seasons and options.timezone != "UTC" else None
        self._shape = _NO_SHAPE
        self.make_room(0)

    def __reduce__(self) -> tuple[Any, ...]:
        stored = (self.features.keys, self.features.warned, storage.pack(self.memory))
        return restore, (storage.VERSION, self.options._asdict(), *stored)

    def __deepcopy__(self, _: Any) -> Self:
        other = object.__new__(type(self))
        vars(other).update(vars(self))
        other.features, other.memory = self.features.copy(), self.memory.copy()
        other.address = other.memory.state.address
        return other

    def change(self, options: Options) -> None:
        """Take options that leave the features, lags and seasons as they are."""
        self.options = self.memory.options = options
        self.make_room(0)

    def margin(self, x: Mapping[Any, Any], t: Any) -> float:
        """Changes nothing, so threads may share a model for predictions."""
        count, slots, names, predict, _ = self._shape
        time, clock = _NO_TIME if t is None else self._when(t)
        if type(x) is dict and len(x) == count:
            margin = predict(self.address, slots, names, x, time, clock)
            if margin == margin:
                return margin
        row = _by_slot(self.features.read(x)[0])
        return entry_point(kernels.predict_row)(self.address, *row, time, clock)

    def learn(self, x: Mapping[Any, Any], y: float, w: float, t: Any) -> None:
        """Observe a row into `state.verdict`. Raises BadRowError, before any change."""
        count, slots, names, _, learn = self._shape
        time, clock = _NO_TIME if t is None else self._when(t)
        usual = type(x) is dict and len(x) == count
        if not (usual and learn(self.address, slots, names, x, time, clock, y, w, LEARN)):
            self._observe_any(x, y, w, (time, clock), LEARN)

    def observe(self, x: Mapping[Any, Any], y: float, w: float, t: Any) -> Verdict:
        self.learn(x, y, w, t)
        return self._verdict(x, y, w)

    def judge(self, x: Mapping[Any, Any], y: float, t: Any) -> tuple[Verdict, np.ndarray]:
        """The verdict, and the kernel's record of it, which has the interval. Changes nothing."""
        with _JUDGING:
            self._observe_any(x, y, 1.0, _NO_TIME if t is None else self._when(t), SCORE)
            return self._verdict(x, y, 1.0), self.found.copy()

    @property
    def found(self) -> np.ndarray:
        """The kernel's record of the latest verdict, in an array of one."""
        return self.memory.state.verdict

    def _observe_any(
        self, x: Any, y: float, w: float, when: tuple[float, float], mode: int
    ) -> None:
        features, (known, new) = self.features, self.features.read(x)
        if any(abs(value) > LARGEST for _, value in (*new.items(), *known)):
            w = math.nan  # The kernel cannot see a new value, and must refuse the row all the same.
        if mode == LEARN and abs(y) <= LARGEST and 0 < w <= LARGEST:
            features.check_curves(x)
            known += [(slot, new[key]) for key in new if (slot := features.add(key))]
        length = features.first_slot + len(known)
        if mode == LEARN and (new or length > self.memory.state.cells.shape[1]):
            self.make_room(length)
        novel = NOVEL * any(features.slot_of(key) == UNKNOWN for key in new)
        observe, row = entry_point(kernels.observe_row), _by_slot(known)
        while not observe(self.address, *row, *when, y, w, mode + novel):
            self.make_room(0)
        numeric = len(x) == len(known) and not any(isinstance(v, str) for v in x.values())
        if mode == LEARN and numeric and not new and features.keys:
            # The row's own key objects, which the next row probably shares.
            names = tuple(name for _, name in sorted(zip(known, x, strict=True)))
            self._shape = (len(x), row[0], names, entry_point(kernels.predict_row), observe)

    def make_room(self, row_length: int) -> None:
        """For the features so far, a row of this length, and what `observe.needs_room` asks."""
        rows, _, _, trial, parked_for, excess, *_ = self.memory.history.item()
        self.memory.make_room(
            self.features.width,
            self.features.curves,
            row_length,
            knots=rows >= WARM_UP,
            rivals=excess > tuning.EXCESS or trial > 0 or parked_for > 0,
        )
        self.address = self.memory.state.address

    def _when(self, t: Any) -> tuple[float, float]:
        time = times.seconds(t)
        return time, time if self.zone is None else times.on_clock(time, self.zone)

    def _verdict(self, x: Mapping[Any, Any], y: float, w: float) -> Verdict:
        prediction, score, _, _, slot, status, reason, _ = self.memory.state.verdict.item()
        if status == INVALID:
            return Verdict(prediction, Status.INVALID, 0.0, *_what_is_out_of_range(x, y, w))
        feature = self.features.name_of(slot) if slot else None
        return Verdict(prediction, STATUSES[status], score, REASONS[reason], feature)


def restore(
    version: int, options: Mapping[str, Any], keys: list[Key], warned: bool, packed: bytes
) -> Driver:
    """Pickles name this function, so its place and arguments never change."""
    storage.check_version(version)
    driver = Driver(Options(**options), keys, warned)
    storage.unpack(packed, driver.memory, driver.make_room)
    return driver


def _by_slot(known: list[tuple[int, float]]) -> tuple[bytes, tuple[int, ...], dict[int, float]]:
    """A row for the kernels, in which each value is named by its slot."""
    values = dict(sorted(known))
    return struct.pack(f"{len(values)}q", *values), tuple(values), values


def _what_is_out_of_range(x: Mapping[Any, Any], y: float, w: float) -> tuple[str, Hashable | None]:
    for name, value in x.items():
        if abs(number := as_number(value) or 0.0) > LARGEST:
            return out_of_range(f"feature {name!r}", number), name
    if abs(y) > LARGEST:
        return out_of_range("the target", y), None
    return f"the sample weight is {w}, which is not between 0 and {LARGEST:g}", None
