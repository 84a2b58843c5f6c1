"""What is known of one window's clusters, on its way from the fit to the outputs."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
from apache_beam.transforms.window import GlobalWindow
from apache_beam.utils.timestamp import Timestamp
from apache_beam.utils.windowed_value import PaneInfoTiming

from river_ext.cluster.alarm import Balls
from river_ext.cluster.fitting import Model, Placement
from river_ext.cluster.judge import Judge, Usual
from river_ext.cluster.series import Sketch
from river_ext.cluster.tracking import Extents

from ..blocks.parcels import pack, unpack
from .blocks import Block, pack_rows, select_rows, take
from .settings import Settings
from .slots import NEW_CLUSTER, Slots, flagged_rows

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

    def newest(self, period: int | None) -> tuple[int, int] | None:
        """The span that no earlier window has, if windows slide by `period`."""
        if self.start is None or self.end is None:
            return None
        return max(self.start, self.end - period) if period else self.start, self.end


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
    """Each center's id, and which clusters are new or have vanished."""

    ids: list[int]
    new: list[int]
    vanished: list[int]


class Result(NamedTuple):
    """A window on its way to the outputs.

    Alone, a window has its model and its `placed` rows at once, and waits only for `names`. With a
    past it begins as a `sketch`, and its rows wait as `blocks` until the model is known.

    Attributes:
        slots: Where its flagged rows are, for the incidents.
        adopted: Whether most of them are usual from the next window on.
        unfinished: Whether a later run may have more rows for it.
    """

    key: Any
    pane: Pane
    model: Model
    extents: Extents
    n_rows: int
    note: str | None
    placed: Sequence[Placed] = ()
    names: Names = Names([], [], [])
    sketch: Sketch | None = None
    blocks: Sequence[bytes | memoryview] = ()
    slots: Slots | None = None
    adopted: bool = False
    unfinished: bool = False

    @classmethod
    def sketched(cls, key: Any, pane: Pane, n_rows: int, sketch: Sketch) -> "Result":
        """A window that has no centers yet."""
        none = sketch.points[:0]
        blank = Model(none, None, 0.0, None), Extents(none[:, 0], none)
        return cls(key, pane, *blank, n_rows, None, sketch=sketch)

    def to_bytes(self) -> bytes:
        released = self.key, self.n_rows, self.note
        parts = list(self.placed), self.pane, self.model, self.extents, self.names
        added = self.sketch, self.slots, self.adopted, self.unfinished
        # The blocks follow the pickle as they are, since a large window is slow to copy.
        lengths = list(map(len, self.blocks))
        return b"".join([pack((*released, *_plain(parts), *_plain(added), lengths)), *self.blocks])

    @classmethod
    def from_bytes(cls, data: bytes) -> "Result":
        key, n_rows, note, placed, pane, fields, extents, names, *added = unpack(data)
        # Format 1 has none of the added fields, and no blocks after its pickle.
        sketch, slots, adopted, unfinished, lengths = added or (None, None, False, False, ())
        edges = accumulate(lengths, initial=len(data) - sum(lengths))
        blocks = [memoryview(data)[start:stop] for start, stop in pairwise(edges)]
        model: Any = Model(*fields)
        return cls(
            key,
            Pane(*pane),
            model._replace(balls=model.balls and Balls(*model.balls), judge=_judge(model.judge)),
            Extents(*extents),
            n_rows,
            note,
            [Placed(*part) for part in placed],
            Names(*names),
            sketch and Sketch(sketch[0], _judge(sketch[1]), *sketch[2:]),
            blocks,
            slots and Slots(*slots),
            adopted,
            unfinished,
        )


def _plain(value: Any) -> Any:
    """Named tuples as plain ones, so that stored bytes name no class."""
    if isinstance(value, list):
        return list(map(_plain, value))
    return tuple(map(_plain, value)) if isinstance(value, tuple) else value


def _judge(fields: Any) -> Any:
    if fields is None:
        return None
    scales, balls, usual, newcomers, held = Judge(*fields)
    modes = (each and Usual(*each) for each in (usual, newcomers))
    return Judge(scales, Balls(*balls), *modes)._replace(held=held)


def with_rows(
    result: Result,
    blocks: Sequence[Block],
    points: np.ndarray,
    placement: Placement,
    settings: Settings,
) -> Result:
    """The result with these blocks' flagged rows, or every row, and their slots if needed."""
    times = np.concatenate([block.times for block in blocks])
    flagged, blamed = np.flatnonzero(placement.flagged), np.zeros(len(points), np.int64)
    blamed[flagged], expected = result.model.blame(points[flagged], placement.labels[flagged])
    parts, slots = [], None
    for positions, rows in select_rows(blocks, placement.flagged | settings.assignments):
        order = np.argsort(times[positions], kind="stable")
        at = positions[order]
        columns = (column[at] for column in placement)
        parts.append(Placed(pack_rows(take(rows, order)), times[at], blamed[at], *columns))
    if settings.monitor:
        scores, features = placement.scores[flagged], blamed[flagged]
        found = flagged_rows(times[flagged], scores, features, points[flagged, features], expected)
        if judge := result.model.judge:
            found["slot"][judge.in_new_cluster(points[flagged])] = NEW_CLUSTER
        slots = Slots.of(result.pane.newest(settings.period), times, flagged, found)
    return result._replace(placed=parts, slots=slots)
