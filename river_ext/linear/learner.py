"""Feed rows and tables to the kernels, and keep the state large enough for them."""

import math
import operator
import struct
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from river_ext.linear import encoding, layout, observe, storage
from river_ext.linear.features import Features, Key, as_number, out_of_range
from river_ext.linear.state import (
    ADAGRAD,
    ENTRY,
    GRADIENT_DESCENT,
    INVALID,
    LARGEST,
    MODEL,
    NEWTON,
    TARGET,
    VERDICT,
)
from river_ext.tables import Table
from river_ext.verdict import Reason, Status, Verdict, Verdicts

SOLVERS = {
    "auto": NEWTON,
    "newton": NEWTON,
    "adagrad": ADAGRAD,
    "gradient_descent": GRADIENT_DESCENT,
}
AUTO_NEWTON_WIDTH = 256
MAX_NEWTON_WIDTH = 1024
MAX_WIDTH = 200_000

_STATUSES = np.array(list(Status), object)
_REASONS = np.array([None, *(reason.value for reason in Reason)], object)


class Settings(NamedTuple):
    binary: bool
    solver: str
    k: int
    window: int
    half_life: float
    lags: int
    max_categories: int


class Learner:
    """One model's features and state. Labels reach it as 0.0 and 1.0."""

    def __init__(
        self,
        settings: Settings,
        keys: Iterable[Key] = (),
        packed: bytes | None = None,
        warned: bool = False,
    ) -> None:
        self.settings = settings
        max_width = MAX_NEWTON_WIDTH if settings.solver == "newton" else MAX_WIDTH
        self.features = Features(1 + settings.lags, max_width, settings.max_categories, keys)
        self.features.warned = warned
        model = np.zeros(1, MODEL)
        for name in ("binary", "lags", "window", "half_life"):
            model[name] = getattr(settings, name)
        self._set_width(model)
        if packed is None:
            self.state = layout.allocate(model, settings.k, self.features.first_slot)
        else:
            self.state = storage.unpack(packed, model, settings.k)
        self._verdict = np.zeros(1, VERDICT)
        self._shape = _Shape.of_nothing()

    def __reduce__(self) -> tuple[Any, ...]:
        stored = (self.features.keys, storage.pack(self.state), self.features.warned)
        return Learner, (self.settings, *stored)

    def margin(self, x: Mapping[Any, Any]) -> float:
        """Changes nothing, so threads may share a model for predictions."""
        count, pick, pack, slots = self._shape
        state = self.state
        if len(x) == count and type(x) is dict:
            try:
                return _predict(state.columns, state.lags, slots, pack(*pick(x)))
            except (KeyError, struct.error):
                pass
        return _predict(state.columns, state.lags, *_packed(self.features.read(x)[0]))

    def learn(self, x: Mapping[Any, Any], y: float, w: float) -> int:
        """Observe a row and return its status. Raises BadRowError, before any change."""
        count, pick, pack, slots = self._shape
        if len(x) == count and type(x) is dict:
            try:
                return _observe(self.state, slots, pack(*pick(x)), y, w, self._verdict)
            except (KeyError, struct.error):
                pass
        known, new = self.features.read(x)
        if new and abs(y) <= LARGEST and 0 < w <= LARGEST:
            if all(not abs(value) > LARGEST for value in (*new.values(), *dict(known).values())):
                known += [(slot, new[key]) for key in new if (slot := self.features.add(key))]
                self._set_width(self.state.model)
        if any(abs(value) > LARGEST for value in new.values()):
            w = math.nan  # The kernel cannot see this value, and must refuse the row all the same.
        slots, row = _packed(known)
        if new or self.features.first_slot + len(slots) > self.state.entries.shape[1]:
            self.state = layout.with_room(self.state, self.features.first_slot + len(slots))
        if len(x) == len(slots) > 1 and self._shape.count != len(x) and _all_floats(x):
            self._shape = _Shape.of([self.name_of(slot) for slot in slots], slots)
        return _observe(self.state, slots, row, y, w, self._verdict)

    def observe(self, x: Mapping[Any, Any], y: float, w: float) -> Verdict:
        status = self.learn(x, y, w)
        prediction, score, slot, _, reason = self._verdict.item()
        if status == INVALID:
            return Verdict(prediction, Status.INVALID, 0.0, *_what_is_out_of_range(x, y, w))
        return Verdict(prediction, _STATUSES[status], score, _REASONS[reason], self.name_of(slot))

    def observe_table(
        self, table: Table, y: np.ndarray, w: np.ndarray, observe_row: Callable[[int], Verdict]
    ) -> Verdicts:
        """`observe_row` takes the few rows that are invalid or bring a new feature."""
        encoded = encoding.encode(table)
        values, codes, slots = encoded.values, encoded.codes, encoded.slots(self.features)
        found, by_hand = np.zeros(table.length, VERDICT), {}
        self.state = layout.with_room(self.state, self.features.first_slot + values.shape[1])
        index = -1
        while True:
            index = observe.observe_table(self.state, values, codes, slots, y, w, found, index + 1)
            if index == table.length:
                break
            by_hand[index] = observe_row(index)
            for code in codes[min(index, len(codes) - 1)]:
                slots[code] = encoded.slot(self.features, code)
        verdicts = Verdicts(
            found["prediction"].copy(),
            _STATUSES.take(found["status"]),
            found["score"].copy(),
            np.empty(table.length, object),
            np.empty(table.length, object),
        )
        for index in np.flatnonzero(found["slot"]):
            verdicts.feature[index] = self.name_of(found["slot"][index])
        explained = np.flatnonzero(found["reason"])
        verdicts.reason[explained] = _REASONS[found["reason"][explained]]
        for index, verdict in by_hand.items():
            for name, value in zip(Verdict._fields, verdict, strict=True):
                verdicts[name][index] = value
        return verdicts

    def margins(self, table: Table) -> np.ndarray:
        encoded = encoding.encode(table)
        slots = encoded.slots(self.features)
        unknown = (slots == observe.UNKNOWN)[encoded.codes]
        _, first_cells = np.unique(encoded.codes[unknown], return_index=True)
        for index in np.unique(np.nonzero(unknown)[0][first_cells]) if table.length else ():
            self.features.read(table.row(index))  # Raises if the value is bad, not merely new.
        slots[slots == observe.UNKNOWN] = observe.IGNORED
        margins, entries = np.empty(table.length), np.zeros(len(table.columns), ENTRY)
        columns, lags = self.state.columns, self.state.lags
        observe.predict_table(columns, lags, encoded.values, encoded.codes, slots, entries, margins)
        return margins

    def name_of(self, slot: int) -> Hashable | None:
        index = slot - self.features.first_slot
        return None if slot == TARGET or index < 0 else self.features.keys[index][0]

    def _set_width(self, model: np.ndarray) -> None:
        too_wide = self.settings.solver == "auto" and self.features.width > AUTO_NEWTON_WIDTH
        model["width"] = self.features.width
        model["solver"] = ADAGRAD if too_wide else SOLVERS[self.settings.solver]


class _Shape(NamedTuple):
    """A shortcut for rows that hold just these numeric features: two C calls read such a row."""

    count: int  # type: ignore[assignment]
    pick: Callable[[Any], tuple[Any, ...]]
    pack: Callable[..., bytes]
    slots: np.ndarray

    @classmethod
    def of(cls, names: list[Any], slots: np.ndarray) -> "_Shape":
        pack = struct.Struct(f"{len(names)}d").pack
        return cls(len(names), operator.itemgetter(*names), pack, slots)

    @classmethod
    def of_nothing(cls) -> "_Shape":
        return cls(-1, tuple, bytes, np.empty(0, np.int64))


def _all_floats(x: Mapping[Any, Any]) -> bool:
    return not any(isinstance(value, str) or value is None for value in x.values())


def _packed(known: list[tuple[int, float]]) -> tuple[np.ndarray, bytes]:
    slots, values = zip(*sorted(known), strict=True) if known else ((), ())
    return np.array(slots, np.int64), struct.pack(f"{len(values)}d", *values)


def _what_is_out_of_range(x: Mapping[Any, Any], y: float, w: float) -> tuple[str, Hashable | None]:
    for name, value in x.items():
        if abs(number := as_number(value) or 0.0) > LARGEST:
            return out_of_range(f"feature {name!r}", number), name
    if abs(y) > LARGEST:
        return out_of_range("the target", y), None
    return f"the sample weight is {w}, which is not between 0 and {LARGEST:g}", None


_predict = observe.predict_packed
_observe = observe.observe_packed
