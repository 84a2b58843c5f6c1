"""Clustering bounded input run after run, as the command does."""

from typing import Any

import apache_beam as beam

from ..blocks.parcels import as_parcels
from .history import History
from .monitoring import Watch
from .output import UNFINISHED
from .saved import SAVED, from_json
from .settings import Settings
from .transform import ClusterWindows


class Resume(beam.PTransform):
    """Applies a transform that has `assignments` and a `monitor` to `(rows, state)`.

    Gives a dict of its outputs, and two more for the next run. `state` is two `(key id, JSON)`
    pairs for each key. The latest window of any key may not have ended: it is reported, but the
    state is that from before it, and its rows come out as `unfinished`, to be given again.
    """

    def __init__(self, cluster: ClusterWindows) -> None:
        super().__init__()
        self._cluster = cluster

    def expand(self, inputs: Any) -> Any:
        rows, state = inputs
        saved = state | "Unsave" >> beam.MapTuple(_by_step).with_outputs("histories", "watches")
        found, clustered, watched = self._cluster.build(
            rows, as_parcels(saved.histories), as_parcels(saved.watches)
        )
        states = as_parcels(clustered.saved), as_parcels(watched[SAVED])
        return found._asdict() | {
            "state": states | "Save" >> beam.Flatten(),
            "unfinished": clustered.rows[UNFINISHED],
        }


def closed_until(state: bytes, settings: Settings) -> int | None:
    """The end of the last window that this state is done with. Raises if the state is damaged."""
    saved = from_json(state)
    if "watch" in saved:
        Watch(settings, saved["watch"])
        return None
    return History().restore(saved["history"]).end


def _by_step(name: str, state: bytes) -> Any:
    step = "watches" if "watch" in from_json(state) else "histories"
    return beam.TaggedOutput(step, (name, state))
