"""A model's state as bytes: only what the next row could depend on.

The arrays follow each other with no padding between them, little-endian. Within one, the same byte
of every element lies side by side, which compresses better. A change to this layout or to a stored
dtype in `state` is a new format version, with a step in `migration`.
"""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from river_ext import envelope
from river_ext._arrays import Arrays
from river_ext.envelope import require
from river_ext.filters.judging import WARM_UP
from river_ext.linear.layout import Memory
from river_ext.linear.state import TARGET, Fit

VERSION = 3  # Version 2 is read as it is: the fields that it lacks were bytes that it left zero.
_MOST_ROWS = 2**62  # Counting on from here cannot overflow.
# The stored bytes of a header, which are its length, weight and clock, and those of a cell.
_HEADER, _SLOT, _VALUE = slice(24), slice(4), slice(8, 16)

# An array's bytes, with a column for each element, and which of those are stored if not all are.
_Part = tuple[np.ndarray, np.ndarray | None]


def check_version(version: Any) -> None:
    envelope.check_version(version, VERSION)


def pack(memory: Memory) -> bytes:
    parts = _parts(memory, lambda _: None)
    return b"".join([(each if used is None else each[:, used]).tobytes() for each, used in parts])


def unpack(data: bytes, memory: Memory, make_room: Callable[[int], None]) -> None:
    """Read what `pack` wrote into a new memory. `make_room` takes the longest row's length."""
    position = 0
    for planes, used in _parts(memory, make_room):
        shape = len(planes), planes.shape[1] if used is None else len(used)
        stored = np.frombuffer(data, "u1", shape[0] * shape[1], position)
        planes[:, slice(None) if used is None else used] = stored.reshape(shape)
        position += len(stored)
    require(position == len(data))
    _check(memory)
    for fit in memory.fits:
        upper, lower = _triangles(_width(memory), len(fit.covariance))
        fit.covariance.put(lower, fit.covariance.take(upper))


def _parts(memory: Memory, make_room: Callable[[int], None]) -> Iterator[_Part]:
    """Each stored array. How much of it is in use depends only on those before it."""
    yield _planes(memory.state, "history", 1), None
    _, buffered, _, _, trial, parked_for, *_ = memory.history.item()
    width = _width(memory)
    if lags := memory.options.lags:
        yield _planes(memory.state, "lags", 3 * lags), None
    lengths: list[int] = []
    if buffered:
        yield _planes(memory.state, "headers", buffered)[_HEADER], None
        lengths = memory.state.headers["length"][:buffered].tolist()
        require(lags < min(lengths) and max(lengths) <= width)
    make_room(max(lengths, default=0))
    if buffered:
        longest, used = memory.state.cells.shape[1], None
        if min(lengths) < longest:
            used = np.flatnonzero(np.arange(longest) < np.array(lengths)[:, np.newaxis])
        cells = _planes(memory.state, "cells", buffered * longest)
        yield cells[_SLOT], used
        yield cells[_VALUE], used
    for fit, stored in zip(memory.fits, (True, parked_for > 0, trial >= WARM_UP), strict=False):
        if stored:
            yield from _fit_parts(memory, fit, width)


def _fit_parts(memory: Memory, fit: Fit, width: int) -> Iterator[_Part]:
    places = fit.layout.places
    side, heaps = places["covariance"].shape[0], places["sizes"].shape
    yield _planes(fit, "summary", 1), None
    yield _planes(fit, "columns", width), None
    yield _planes(fit, "covariance", side * side), _triangles(width, side)[0]
    yield _planes(fit, "sizes", heaps[0] * heaps[1]), None
    yield _planes(fit, "distances", heaps[0] * heaps[1]), None
    yield _planes(fit, "shapes", len(fit.shapes)), None
    for place, count in enumerate(fit.shapes["count"].tolist()):
        if count:
            yield _planes(fit, "knots", count, memory.state.profiles.item(place)[0]), None


def _planes(arrays: Arrays, name: str, count: int, start: int = 0) -> np.ndarray:
    """A view of so many elements, with a row for each of their bytes."""
    shape, dtype, offset = arrays.layout.places[name]
    require(0 <= count <= (shape[0] * shape[1] if len(shape) == 2 else shape[0]) - start)
    size = dtype.itemsize
    return np.ndarray((size, count), np.uint8, arrays.block, offset + start * size, (1, size))


def _check(memory: Memory) -> None:
    rows, buffered, *_ = _counted(memory.history)
    require(buffered < WARM_UP)
    if buffered:
        slots = memory.state.cells["slot"][:buffered]
        require(slots.max() < _width(memory) and (slots[:, 0] == TARGET).all())
    profiles = memory.state.profiles.tolist()
    for fit in memory.fits:
        require(_counted(fit.summary)[0] < WARM_UP or rows >= WARM_UP)
        shapes = fit.shapes[["count", "visited"]].tolist()
        for (count, visited), (start, capacity, _, period, *_) in zip(
            shapes, profiles, strict=True
        ):
            require(count in ((0, capacity) if period else range(capacity + 1)))
            require(not period or visited < start + capacity)


def _width(memory: Memory) -> int:
    return memory.state.settings["width"].item()


def _counted(record: np.ndarray) -> tuple[Any, ...]:
    fields = record.item()
    require(all(0 <= value < _MOST_ROWS for value in fields if type(value) is int))
    return fields


@functools.lru_cache(maxsize=16)
def _triangles(width: int, side: int) -> tuple[np.ndarray, np.ndarray]:
    """The flat places of a covariance's upper triangle, and those of their mirror images."""
    rows, columns = np.triu_indices(width if side else 0)
    return rows * side + columns, columns * side + rows
