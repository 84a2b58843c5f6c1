"""Give each channel a slot, and feed rows and tables to the kernel."""

import math
import reprlib
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from river_ext import envelope, tables
from river_ext.channels import kernels, state
from river_ext.channels.state import LEARN, MAX_CHANNELS, VERDICT, State
from river_ext.filters.judging import FILTERED, INVALID, LARGEST
from river_ext.linear.encoding import numbers
from river_ext.linear.features import BadRowError, as_number, out_of_range
from river_ext.verdict import REASONS, STATUSES, Involved, Verdicts


class Driver:
    """One detector's channels and state. Pickles name this class, so its place never changes."""

    def __init__(self) -> None:
        self.rate = 0.0  # Of forgetting.
        self.names: tuple[Hashable, ...] = ()  # In the order of their slots.
        self.state = State(state.layout(0))

    def __getstate__(self) -> tuple[Any, ...]:
        return state.VERSION, self.rate, self.names, state.pack(self.state)

    def __setstate__(self, stored: tuple[Any, ...]) -> None:
        version, self.rate, self.names, packed = stored
        envelope.check_version(version, state.VERSION)
        envelope.require(len(set(self.names)) == len(self.names))
        self.state = state.unpack(packed, len(self.names))

    def admit(self, values: dict[Hashable, float]) -> None:
        """New channels are sorted, so that the order of a row's fields changes no result."""
        if new := values.keys() - self.names:
            check_width(len(self.names) + len(new))
            self.names += tuple(sorted(new, key=str))
            self.state = self.state.resized(state.layout(len(self.names)))
            self.state.work["peeked"] = False

    def run_one(self, x: Any, mode: int, with_expected: bool = False) -> float:
        """Observe into `state`, and give the score. Raises BadRowError, before any change."""
        observe = kernels.dict_kernel()
        if type(x) is dict and len(x) == len(self.names):
            score = observe(self.state.address, self.rate, mode, with_expected, self.names, x)
            if score == score:
                return score
        values = _read(x)
        if mode == LEARN:
            self.admit(values)
        row = {name: values.get(name) for name in self.names}
        return observe(self.state.address, self.rate, mode, with_expected, self.names, row)


def check_width(count: int) -> None:
    if count > MAX_CHANNELS:
        problem = f"one detector takes at most {MAX_CHANNELS:,} channels, not {count:,}"
        raise BadRowError(f"{problem}; give each part of the machine its own")


def involved(names: Sequence[Hashable], *cells: np.ndarray) -> tuple[Involved, ...]:
    """From a verdict's slots, and their actual and expected values."""
    each = zip(*(column.tolist() for column in cells), strict=True)
    return tuple(Involved(names[slot], *values) for slot, *values in each if slot >= 0)


def observe(
    runs: Iterable[tuple[Driver, int, int]], table: tables.Table, expected: bool
) -> Verdicts:
    """Show each driver the table's next rows, up to its stop, in its mode."""
    batch, start = _Batch(table, expected), 0
    for driver, stop, mode in runs:
        while start < stop:
            start = batch.show(driver, start, stop, mode)
    return batch.verdicts()


class _Batch:
    """A table as numbers, with one more column, of NaN, for the channels that it lacks."""

    def __init__(self, table: tables.Table, with_expected: bool) -> None:
        self.table, self.places = table, {name: at for at, name in enumerate(table.columns)}
        columns = [*map(numbers, table.columns.values()), np.full(len(table), math.nan)]
        self.values = np.ascontiguousarray(np.array(columns).T)
        self.expected = np.full((len(table) * with_expected, len(columns)), math.nan)
        self.with_expected = with_expected
        self.found = np.empty(len(table), VERDICT)
        self.features, self.channels = np.empty((2, len(table)), object)
        self.channels.fill(())
        self.errors: dict[int, BadRowError] = {}
        for index in np.flatnonzero((abs(self.values) > LARGEST).any(axis=1)).tolist():
            self._admit(Driver(), index)

    def show(self, driver: Driver, start: int, stop: int, mode: int) -> int:
        """Go as far as the next row with a new channel, and return its index."""
        if mode == LEARN and self.places.keys() - driver.names:
            self._admit(driver, start)
            unknown = [self.places[name] for name in self.places.keys() - driver.names]
            arrivals = np.flatnonzero(~np.isnan(self.values[start:stop, unknown]).all(axis=1))
            stop = start + int(arrivals[0]) if len(arrivals) else stop
        names, found, rows = driver.names, self.found[start:stop], self.values[start:stop]
        columns = np.array([self.places.get(name, -1) for name in names], np.intp)
        expected = self.expected[start:stop]
        kernels.observe_table(
            driver.state.address, driver.rate, mode, rows, columns, found, expected
        )
        self.features[start:stop] = np.fromiter([*names, None], object)[found["slots"][:, 0]]
        for index in np.flatnonzero(found["status"] == FILTERED).tolist():
            self.channels[start + index] = involved(names, *found[index].item()[3:])
        return stop

    def verdicts(self) -> Verdicts:
        found, reasons = self.found, REASONS[self.found["reason"]]
        for index, error in self.errors.items():
            found["status"][index] = INVALID
            reasons[index], self.features[index] = str(error), error.feature
        return Verdicts(
            found["expected"][:, 0],
            STATUSES[found["status"]],
            found["score"],
            reasons,
            self.features,
            target=found["actual"][:, 0],
            channels=self.channels,
            expected=self.expected[:, :-1] if self.with_expected else None,
        )

    def _admit(self, driver: Driver, index: int) -> None:
        """A bad row is emptied, and so changes nothing."""
        try:
            driver.admit(_read(self.table[index]))
        except BadRowError as error:
            self.errors[index], self.values[index] = error, math.nan


def _read(x: Any) -> dict[Hashable, float]:
    """The cells that have a value."""
    if not hasattr(x, "items"):
        raise BadRowError(f"a row must be a dict of channels, not {type(x).__name__}")
    values = {}
    for name, cell in x.items():
        value = cell if type(cell) is float else as_number(cell)
        if value is None:
            raise BadRowError(f"channel {name!r} must be a number, not {reprlib.repr(cell)}", name)
        if -LARGEST <= value <= LARGEST:
            values[name] = value
        elif value == value:
            raise BadRowError(out_of_range(f"channel {name!r}", value), name)
    return values
