"""Show a table's rows to models in compiled code. It is encoded once, however many they are."""

import bisect
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from river_ext.filters.judging import INVALID, LARGEST, VERDICT
from river_ext.linear import encoding, kernels, times
from river_ext.linear.driver import Driver
from river_ext.linear.kernels import JUDGE
from river_ext.linear.state import UNKNOWN
from river_ext.tables import Table
from river_ext.verdict import Status, Verdict, Verdicts


class Batch:
    """Rows, with a target, a weight and a time for each, and the verdicts on them so far.

    Args:
        like: A model of the class that all of them have, which says what a target may be.
    """

    def __init__(
        self, like: Any, table: Table, y: np.ndarray, w: np.ndarray, t: np.ndarray
    ) -> None:
        self._table, self._given = table, (y, w, t)
        self._encoded = encoding.encode(table)
        time = times.column(t[:1] if t.strides == (0,) else t)
        self._labels: dict[str | None, tuple[np.ndarray, ...]] = {
            None: (like._targets(y), encoding.numbers(w), time, time)
        }
        self._by_hand: dict[int, Verdict] = {}
        self._relabelled = False
        self._stops: list[int] = []
        self._learners: list[Driver] = []
        self.found = np.zeros(len(table), VERDICT)

    @property
    def values(self) -> np.ndarray:
        return self._encoded.values

    def own_labels(self) -> tuple[np.ndarray, np.ndarray]:
        """The targets and weights as floats, for the caller to change before they are used."""
        y, w, *when = self._labels[None]
        self._labels = {None: (y := y.copy(), w := w.copy(), *when)}
        self._relabelled = True
        return y, w

    def out_of_range(self) -> np.ndarray:
        """The rows that any model would find invalid."""
        y, _, time, _ = self._labels[None]
        cells = (abs(self.values) > LARGEST) | (self._encoded.codes == encoding.UNREADABLE)
        return cells.any(axis=1) | (abs(y) > LARGEST) | np.isinf(time)

    def observe(self, models: Sequence[Any], stops: Sequence[int], learn: bool = True) -> None:
        """Show each model the next rows, up to its stop. One kernel call serves all that it can."""
        index, mode = self._stops[-1] if self._stops else 0, kernels.LEARN if learn else JUDGE
        learners, encoded = [model._learner for model in models], self._encoded
        self._stops += stops
        self._learners += learners
        if len(models) == 1:
            self._observe_run(models[0], index, stops[0], mode)
            return
        zone, blank = learners[0].zone, bytes(8 * len(encoded.keys))
        columns = self._columns(zone)
        ready = [each.columns is columns for each in learners]
        addresses = np.array([each.address for each in learners]) * ready
        lines = (each.slots if each.columns is columns else blank for each in learners)
        slots = np.frombuffer(bytearray().join(lines), np.int64).reshape(len(models), -1)
        cells = encoded.values, encoded.codes, np.arange(len(encoded.names), dtype=np.uintp)
        ends, rest, run = np.array(stops), (cells, self._labels_in(zone), self.found), 0
        while run < len(models):
            if ready[run]:
                runs = addresses[run:], ends[run:], slots[run:]
                index = kernels.observe_table(*runs, *rest, index, mode)
                run = bisect.bisect(stops, index)
            if run < len(models):
                self._observe_run(models[run], index, stops[run], mode)
                index, run = stops[run], run + 1

    def _observe_run(self, model: Any, index: int, stop: int, mode: int) -> None:
        learner, encoded = model._learner, self._encoded
        features, labels = learner.features, self._labels_in(learner.zone)
        slots, width = encoded.slots(features, index, stop), 0
        if features.keys or not encoded.names:
            learner.make_room(features.first_slot + len(encoded.names))
        ends, lines = np.array([stop]), slots[np.newaxis]
        while index < stop:
            if features.keys or not (features.named_curves or encoded.names):
                if 8 * features.width > 9 * width:  # The order only saves time.
                    width = features.width
                    cells = encoded.values, encoded.codes, encoded.order(features)
                runs = np.array([learner.address]), ends, lines
                index = kernels.observe_table(*runs, cells, labels, self.found, index, mode)
            if index < stop:
                self._observe_by_hand(model, index, mode)
                for code in encoded.codes[min(index, len(encoded.codes) - 1)].tolist():
                    slots[code] = encoded.slot(features, code)
                if learner.memory.row_length < features.first_slot + len(encoded.names):
                    learner.make_room(features.first_slot + len(encoded.names))
                index += 1
        if len(encoded.codes) == 1 and (features.keys or not features.named_curves):
            # A slot that was unknown and no longer is only sends its row back here.
            learner.columns, learner.slots = self._columns(learner.zone), slots.tobytes()

    def _columns(self, zone: str | None) -> Any:
        """Stands for all tables that a model reads through the same slots and the same clock."""
        return _token(zone, *self._encoded.keys) if len(self._encoded.codes) == 1 else object()

    def read(self, model: Any, mode: int) -> None:
        """Score all rows, or in PREDICT mode find only their margins. Changes no model.

        Raises:
            BadRowError: A cell is of no usable type.
        """
        learner, encoded, count = model._learner, self._encoded, len(self._table)
        self._stops, self._learners = [count], [learner]
        slots = encoded.slots(learner.features, 0, count)
        unknown = (slots == UNKNOWN)[encoded.codes]
        _, first_cells = np.unique(encoded.codes[unknown], return_index=True)
        for index in np.unique(np.nonzero(unknown)[0][first_cells]) if count else ():
            learner.features.read(self._table[index])  # Raises if it is bad, not merely new.
        state = learner.memory.state.copy()  # Other threads may be using the model's scratch.
        runs = np.array([state.address]), np.array([count]), slots[np.newaxis]
        cells = encoded.values, encoded.codes, encoded.order(learner.features)
        kernels.observe_table(*runs, cells, self._labels_in(learner.zone), self.found, 0, mode)

    def verdicts(self) -> Verdicts:
        verdicts, slots = Verdicts.of(self.found), self.found["slot"]
        for index in np.flatnonzero(slots > 0).tolist():
            learner = self._learners[bisect.bisect(self._stops, index)]
            verdicts.feature[index] = learner.features.name_of(slots[index])
        for index, verdict in self._by_hand.items():
            for name, value in zip(Verdict._fields, verdict, strict=True):
                verdicts[name][index] = value
        return verdicts

    def _observe_by_hand(self, model: Any, index: int, mode: int) -> None:
        """A row that is invalid, has a new feature, or needs the state to grow."""
        y, w, t = (column[index] for column in self._given)
        if self._relabelled and abs(self._labels[None][0][index]) <= LARGEST:
            y, w = (column[index] for column in self._labels[None][:2])
        x = self._table[index]
        verdict = model.judge_one(x, y, t) if mode == JUDGE else model.observe_one(x, y, w, t)
        self._by_hand[index] = verdict
        self.found[index] = model._learner.found[0]
        if verdict.status is Status.INVALID:
            self.found[["slot", "status"]][index] = 0, INVALID

    def _labels_in(self, zone: str | None) -> Any:
        if zone is not None and zone not in self._labels:
            y, w, time, _ = self._labels[None]
            self._labels[zone] = y, w, time, times.on_clocks(time, zone)
        return self._labels[zone]


@functools.lru_cache(maxsize=256)
def _token(*_: Any) -> object:
    return object()
