"""A pool's step: a group's shared model notes its cue on each row.

The keys' `Deviation`s are then learned as any other model is.
"""

import copy
from typing import Any

import numpy as np

from river_ext.pooling import SharedModel
from river_ext.protocol import Rows

from ..blocks.block import Block
from .groups import Groups
from .models import Keyed


class Pool(Groups):
    prefix = "(shared)"

    def new(self, key: Any) -> Keyed:
        return Keyed(SharedModel(copy.deepcopy(self.template.model), key))

    def _note(
        self, model: Any, block: Block, codes: np.ndarray, rows: Rows, learn: bool
    ) -> dict[int, str]:
        teach = np.full(len(block), learn)
        cues, invalid = model.observe_many(rows.table(), codes, rows.y, rows.t, teach)
        block.notes = np.column_stack([model.model._targets(rows.y), cues])
        return invalid


shared_key = Pool.saved_as
