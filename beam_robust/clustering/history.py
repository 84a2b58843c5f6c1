"""What a key's windows leave for the next: the past, and ids that last."""

from typing import Any

import numpy as np

from river_ext.cluster.series import Series, Sketch
from river_ext.cluster.stored import series_from_plain, series_to_plain, tracks_from_plain
from river_ext.cluster.tracking import Tracks, follow, remembered

from ..blocks.parcels import pack, unpack
from .results import Names, Result
from .settings import Settings

_REMEMBERED_WINDOWS = 16

Bounds = tuple[int, int]  # A window's end and its start.


class History:
    """The clusters of a key's latest windows, and with a past, the series and earlier clusters."""

    def __init__(self, data: bytes | None = None) -> None:
        self._next_id = 0
        self._windows: dict[Bounds, Tracks] = {}
        self._series = Series()
        self._before: Series | None = None  # Without its last window, if that can get more rows.
        self._known: Tracks | None = None
        self._births: dict[int, Bounds] = {}  # For the known ids that were a new cluster.
        stored = unpack(data) if data else None
        if isinstance(stored, dict):
            self.restore(stored)
        elif stored is not None:  # Format 1 has the ids alone.
            self._next_id, windows = stored
            self._windows = {bounds: Tracks(*tracks) for bounds, tracks in windows.items()}

    def to_bytes(self) -> bytes:
        return pack(self.to_plain())

    def to_plain(self) -> dict[str, Any]:
        latest = next(reversed(self._windows.values()), None)
        return {
            "n_features": latest.centers.shape[1] if latest else 0,
            "next_id": self._next_id,
            "windows": [(*bounds, tuple(tracks)) for bounds, tracks in self._windows.items()],
            "series": series_to_plain(self._series),
            **({"before": series_to_plain(self._before)} if self._before else {}),
            "known": self._known and tuple(self._known),
            "births": [(cluster, *bounds) for cluster, bounds in self._births.items()],
        }

    def restore(self, plain: dict[str, Any]) -> "History":
        """The reverse of `to_plain`, also if it has been through JSON."""
        count, self._next_id = int(plain["n_features"]), int(plain["next_id"])
        self._windows = {
            (int(end), int(start)): tracks_from_plain(tracks, count)
            for end, start, tracks in plain["windows"]
        }
        self._series = series_from_plain(plain["series"], count)
        self._before = series_from_plain(plain["before"], count) if "before" in plain else None
        self._known = plain["known"] and tracks_from_plain(plain["known"], count)
        self._births = {cluster: (end, start) for cluster, end, start in plain["births"]}
        return self

    @property
    def end(self) -> int | None:
        """Of the latest window."""
        return max(self._windows)[0] if self._windows else None

    def take(self, result: Result, settings: Settings) -> Result:
        """The result with its names. A sketch is first judged and clustered by the past."""
        if result.sketch is None:
            return result._replace(names=self.name(result))
        if any(last.centers.shape[1] != len(settings.features) for last in self._windows.values()):
            # The job was updated with other features, so only the ids go on.
            self._windows, self._series, self._before, self._known = {}, Series(), None, None
        pane: Any = result.pane
        sketch: Sketch = result.sketch
        # The last window's first pane may have had few of its rows, so a later one replaces it.
        before = self._before if self._before and pane.end == self._series.end else self._series
        found, after = before.fit(
            settings.options, sketch, pane.start, pane.end, whole=pane.timing != "early"
        )
        if after is not before:
            self._series, self._before = after, before if settings.takes_late_rows else None
        result = result._replace(
            model=found.model, extents=found.extents, note=found.note, adopted=found.adopted
        )
        return result._replace(names=self.name(result, found.margins), sketch=None)

    def name(self, result: Result, margins: np.ndarray | None = None) -> Names:
        """Follow the window before, then this window's last pane, then the windows after it.

        With the past's `margins`, then any cluster that is still known.
        """
        bounds, ordered = result.pane.rank[:2], sorted(self._windows)
        before = [self._windows[at] for at in ordered if at < bounds][-1:]
        others = [self._windows[at] for at in ordered if at >= bounds]
        known = [self._known] if self._known and margins is not None else []
        model, spreads = result.model, result.extents.spreads()
        earlier = before + others + known
        tracks = follow(earlier, model.centers, spreads, model.scales, self._next_id, margins)
        ids, previous = tracks.ids.tolist(), (before or others)[:1]
        if margins is None:
            old = {cluster for last in previous for cluster in last.ids.tolist()}
            names = Names(ids, sorted({*ids} - old), sorted(old - {*ids}))
        else:
            gone = [at for last in previous for at in last.ids[last.apart_from(tracks, margins)]]
            new = self._newcomers(tracks, bounds, earlier, margins)
            names = Names(ids, new, sorted(map(int, gone)))
        if not before and result.pane.end is not None and len(ordered) < _REMEMBERED_WINDOWS:
            # The key's first window: its revisions restate that all ids are new.
            names = Names(ids, sorted(ids), [])
        self._windows[bounds] = tracks
        self._windows = dict(sorted(self._windows.items())[-_REMEMBERED_WINDOWS:])
        self._next_id = max(self._next_id, max(ids) + 1)
        return names

    def _newcomers(
        self, tracks: Tracks, bounds: Bounds, earlier: list[Tracks], margins: np.ndarray
    ) -> list[int]:
        """The clusters that this window was the first to have. Part of an old one is none."""
        new = np.ones(len(tracks.ids), bool)
        for last in earlier:
            new &= tracks.apart_from(last, margins)
        self._known = remembered(self._known, tracks)
        births = self._births | dict.fromkeys(tracks.ids[new].tolist(), bounds)
        self._births = {at: births[at] for at in self._known.ids.tolist() if at in births}
        return sorted(at for at in tracks.ids.tolist() if births.get(at) == bounds)
