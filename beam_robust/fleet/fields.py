"""A block's fields as its models are to see them."""

from typing import Any

import numpy as np

from river_ext.peers import FEATURE

from ..blocks.block import Block


class Shown:
    """With the peers' level as one more field, and no target in the rows that are `hidden`."""

    def __init__(self, block: Block, target: str | None, hidden: np.ndarray | None) -> None:
        self._block, self.notes = block, block.notes
        self._target, self._hidden = target, hidden

    def column(self, name: str) -> np.ndarray:
        if name == FEATURE and self.notes is not None:
            return self.notes[:, 0].copy()
        if name == self._target and self._hidden is not None:
            return np.where(self._hidden, np.nan, self._block.column(name))
        return self._block.column(name)

    def values(self, name: str) -> list[Any]:
        if name == FEATURE and self.notes is not None:
            return self.notes[:, 0].tolist()
        values = self._block.values(name)
        if name == self._target and self._hidden is not None:
            pairs = zip(values, self._hidden.tolist(), strict=True)
            return [None if is_hidden else value for value, is_hidden in pairs]
        return values
