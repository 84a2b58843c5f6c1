"""The step of peers: a group notes on each row what its other keys read at that time."""

import dataclasses
from typing import Any

import numpy as np

from river_ext.linear import times
from river_ext.linear.encoding import numbers
from river_ext.peers import Peers
from river_ext.protocol import Rows

from ..blocks.block import Block
from .groups import Groups
from .models import Keyed
from .options import Options


class Compare(Groups):
    prefix = "(peers)"

    def __init__(self, options: Options, template: bytes, shards: int) -> None:
        # A group follows its keys for good. It is their models that stop learning.
        super().__init__(dataclasses.replace(options, learn_until=None), template, shards)

    def new(self, key: Any) -> Keyed:
        return Keyed(Peers(key))

    def _in_order(self, block: Block, places: np.ndarray) -> np.ndarray:
        """Among rows of the same time, no order matters."""
        return block.times.argsort(kind="stable")

    def _chunks(self, block: Block, rows: np.ndarray, places: np.ndarray) -> list[np.ndarray]:
        """Rows of the same time stay together."""
        ordered = block.times[rows]
        starts = np.unique(ordered.searchsorted(ordered[:: self.chunk_rows]))
        return np.split(rows, starts[1:]) if len(rows) else []

    def _note(
        self, model: Any, block: Block, codes: np.ndarray, rows: Rows, learn: bool
    ) -> dict[int, str]:
        block.notes = model.observe_coded(
            codes.astype(float), numbers(rows.y), times.column(rows.t)
        )
        return {}
