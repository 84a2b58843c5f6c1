"""A key's history, and its windows that wait, from the cells of formats 1 and 2."""

from collections.abc import Iterator
from typing import Any

from apache_beam.utils.timestamp import MIN_TIMESTAMP

from ..blocks.cells import bag, cell
from ..blocks.parcels import pack
from ..clustering import pieces
from ..keyed.machine import Machine
from ..keyed.packing import seed

HISTORY, DUE = cell("history"), cell("due")
SOON, LATER, LAST = bag("soon"), bag("later"), bag("last")


def parcels(machine: Machine, name: str, history: Any, due: Any, *bags: Any) -> Iterator[bytes]:
    """A seed, and the results that wait. It clears the cells."""
    if data := history.read():
        yield seed(name, pack({"past": data}), {"due": MIN_TIMESTAMP.micros})
        history.clear()
    if due.read():
        for result in pieces.joined(piece for waiting in bags for piece in waiting.read()):
            yield machine.parcel(name, result)
        for each in (due, *bags):
            each.clear()
