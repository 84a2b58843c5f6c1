"""What is known of one window's clusters, on its way from the fit to the outputs."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from apache_beam.transforms.window import GlobalWindow
from apache_beam.utils.timestamp import Timestamp
from apache_beam.utils.windowed_value import PaneInfoTiming

from river_ext.cluster.alarm import Balls
from river_ext.cluster.fitting import Model, Placement
from river_ext.cluster.tracking import Extents

from .blocks import Block, select_rows, take
from .formats import pack, pack_rows, unpack

_PANES = {PaneInfoTiming.EARLY: "early", PaneInfoTiming.LATE: "late"}


class Pane(NamedTuple):
    """One firing of a window. Bounds are microseconds, or None for the global window."""

    start: int | None
    end: int | None
    timing: str
    revision: int

    @classmethod
    def of(cls, window: Any, info: Any) -> "Pane":
        bounded = not isinstance(window, GlobalWindow)
        start, end = (window.start.micros, window.end.micros) if bounded else (None, None)
        if info is None:
            return cls(start, end, "on_time", 0)
        return cls(start, end, _PANES.get(info.timing, "on_time"), max(info.index, 0))

    @property
    def timestamp(self) -> Timestamp:
        """The window's last whole millisecond, which is all that runners keep."""
        if self.end is None:
            return GlobalWindow().max_timestamp()
        return Timestamp(micros=(self.end - 1) // 1000 * 1000)

    @property
    def rank(self) -> tuple[int, int, int]:
        """Sorts panes in event time."""
        return self.end or 0, self.start or 0, self.revision


class Placed(NamedTuple):
    """Packed rows that are to come out, and a column for each thing known of them."""

    rows: bytes
    times: np.ndarray
    blamed: np.ndarray
    labels: np.ndarray
    distances: np.ndarray
    scores: np.ndarray
    flagged: np.ndarray


class Names(NamedTuple):
    """Each center's id, and how the ids differ from those of the window before."""

    ids: list[int]
    new: list[int]
    vanished: list[int]


class Result(NamedTuple):
    """A window's model and what it makes of the rows. `names` are given last."""

    key: Any
    pane: Pane
    model: Model
    extents: Extents
    n_rows: int
    note: str | None
    placed: Sequence[Placed] = ()
    names: Names = Names([], [], [])

    def to_bytes(self) -> bytes:
        balls: Any = self.model.balls and tuple(self.model.balls)
        parts = self.pane, self.model._replace(balls=balls), self.extents, self.names
        placed = list(map(tuple, self.placed))
        return pack((self.key, self.n_rows, self.note, placed, *map(tuple, parts)))

    @classmethod
    def from_bytes(cls, data: bytes) -> "Result":
        key, n_rows, note, placed, pane, fields, extents, names = unpack(data)
        model = Model(*fields)
        model = model._replace(balls=model.balls and Balls(*model.balls))
        parts = [Placed(*part) for part in placed]
        return cls(key, Pane(*pane), model, Extents(*extents), n_rows, note, parts, Names(*names))


def placed_rows(
    blocks: Sequence[Block], points: np.ndarray, model: Model, placement: Placement, every: bool
) -> list[Placed]:
    """The flagged rows of these blocks, or every row, in the order of their times."""
    times = np.concatenate([block.times for block in blocks])
    parts = []
    for positions, rows in select_rows(blocks, placement.flagged | every):
        order = np.argsort(times[positions], kind="stable")
        at = positions[order]
        blamed = model.blame(points[at], placement.labels[at])
        columns = (column[at] for column in placement)
        parts.append(Placed(pack_rows(take(rows, order)), times[at], blamed, *columns))
    return parts
