"""Feed rows and tables to the kernels, and keep the state large enough for them."""

import math
import struct
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from river_ext.linear import encoding, layout, observe, storage
from river_ext.linear.features import Features, Key, as_number, out_of_range
from river_ext.linear.handle import Handle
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
    State,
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

# A shortcut for rows that hold just the usual numeric features: their count, slots and names, and
# the two kernels. A plain tuple unpacks fastest.
_Shape = tuple[int, bytes, tuple[Hashable, ...], Any, Any]
_NO_SHAPE: _Shape = (-1, b"", (), None, None)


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
            self._use(layout.allocate(model, settings.k, self.features.first_slot))
        else:
            self._use(storage.unpack(packed, model, settings.k))
        self._shape = _NO_SHAPE

    def __reduce__(self) -> tuple[Any, ...]:
        stored = (self.features.keys, storage.pack(self.state), self.features.warned)
        return Learner, (self.settings, *stored)

    def margin(self, x: Mapping[Any, Any]) -> float:
        """Changes nothing, so threads may share a model for predictions."""
        count, slots, names, predict, _ = self._shape
        if type(x) is dict and len(x) == count:
            margin = predict(self._handle.address, slots, names, x)
            if margin == margin:
                return margin
        row = _by_slot(self.features.read(x)[0])
        return observe.entry_point(observe.predict_row)(self._handle.address, *row)

    def learn(self, x: Mapping[Any, Any], y: float, w: float) -> None:
        """Observe a row into `state.verdict`. Raises BadRowError, before any change."""
        count, slots, names, _, learn = self._shape
        if (
            type(x) is dict
            and len(x) == count
            and learn(self._handle.address, slots, names, x, y, w)
        ):
            return
        known, new = self.features.read(x)
        if any(abs(value) > LARGEST for value in new.values()):
            w = math.nan  # The kernel cannot see this value, and must refuse the row all the same.
        learnable = abs(y) <= LARGEST and 0 < w <= LARGEST
        if new and learnable and not any(abs(value) > LARGEST for _, value in known):
            known += [(slot, new[key]) for key in new if (slot := self.features.add(key))]
            self._set_width(self.state.model)
        if new or self.features.first_slot + len(known) > self.state.entries.shape[1]:
            self._make_room(len(known))
        slots, in_order, values = _by_slot(known)
        learn = observe.entry_point(observe.observe_row)
        learn(self._handle.address, slots, in_order, values, y, w)
        if not new and len(x) == len(known) and not any(isinstance(v, str) for v in x.values()):
            # The row's own key objects, which the next row probably shares.
            names = tuple(name for _, name in sorted(zip(known, x, strict=True)))
            self._shape = (len(x), slots, names, observe.entry_point(observe.predict_row), learn)

    def observe(self, x: Mapping[Any, Any], y: float, w: float) -> Verdict:
        self.learn(x, y, w)
        prediction, score, slot, status, reason = self.state.verdict.item()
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
        self._make_room(values.shape[1])
        index = -1
        while True:
            address = self._handle.address
            index = observe.observe_table(address, values, codes, slots, y, w, found, index + 1)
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
        for index in np.flatnonzero(found["slot"]).tolist():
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
        handle = self._handle
        observe.predict_table(
            handle.address, encoded.values, encoded.codes, slots, entries, margins
        )
        return margins

    def name_of(self, slot: int) -> Hashable | None:
        index = slot - self.features.first_slot
        return None if slot == TARGET or index < 0 else self.features.keys[index][0]

    def _use(self, state: State) -> None:
        self.state, self._handle = state, Handle(state)

    def _make_room(self, values: int) -> None:
        """For the features so far, and for a row with this many values."""
        state = layout.with_room(self.state, self.features.first_slot + values)
        if state is not self.state:
            self._use(state)

    def _set_width(self, model: np.ndarray) -> None:
        too_wide = self.settings.solver == "auto" and self.features.width > AUTO_NEWTON_WIDTH
        model["width"] = self.features.width
        model["solver"] = ADAGRAD if too_wide else SOLVERS[self.settings.solver]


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
