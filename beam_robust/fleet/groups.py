"""The first of two steps, for keys that are pooled or are peers: a group puts a note on each row.

The rows then go on to their keys.
"""

import dataclasses
import math
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar

import numpy as np

from river_ext.pooling.shared import key_code
from river_ext.protocol import Rows

from ..blocks.block import Block
from ..blocks.keys import Keys
from ..keyed.machine import MILLISECOND, Step
from ..keyed.packing import addressed
from ..keyed.table import Table
from ..rows import RowError, key_id, plain_key
from . import outlet
from .learner import Learner
from .options import Options

CUED = "cued"


def group_of(value: Any) -> Any:
    """Rows that name no group are one more."""
    group = plain_key(value)
    if isinstance(group, float) and math.isnan(group):
        return None
    if not isinstance(group, str | int | float | None):
        raise RowError(f"the group must be text or a number, not {type(group).__name__}")
    return group


class Groups(Learner):
    """Its keys are the groups, and each block has the rows of one.

    A group has no incidents and never expires. Its rows wait no longer than a key's do, or the
    keys' clocks would run ahead of them.
    """

    lead = MILLISECOND

    prefix: ClassVar[str]
    puts_off, chunk_rows = False, 1 << 18  # Each chunk is split among all the shards.

    def __init__(self, options: Options, template: bytes, shards: int) -> None:
        changes: dict[str, Any] = {"monitor": False, "expire_after": None, "peers": False}
        super().__init__(dataclasses.replace(options, template=template, **changes))
        self._shards = shards

    @classmethod
    def saved_as(cls, key: Any) -> str:
        return cls.prefix if key is None else f"{cls.prefix} {key}"

    @abstractmethod
    def _note(
        self, model: Any, block: Block, codes: np.ndarray, rows: Rows, learn: bool
    ) -> dict[int, str]:
        """Set the block's `notes`. Returns why the rows at some positions are invalid."""

    def _owners(self, block: Block) -> Keys:
        name = self.options.group
        group = group_of(block[:1].values(name)[0]) if name else None
        return Keys([group], np.zeros(len(block), np.int32))

    def _alike(self, blocks: list[Block]) -> Iterable[list[Block]]:
        by_group = defaultdict(list)
        while blocks:
            by_group[key_id(self._owners(blocks[-1]).distinct[0])].append(blocks.pop())
        return (parts[::-1] for parts in by_group.values())

    def _judge_late(self, table: Table, block: Block, places: np.ndarray, step: Step) -> None:
        """A row that is late for its group may still be in time for its key."""
        self._show(table, block, places[:1], [len(block)], False, step)

    def _show(
        self,
        table: Table,
        block: Block,
        places: np.ndarray,
        stops: Sequence[int],
        learn: bool,
        step: Step,
    ) -> np.ndarray:
        model, keys = table.live(places)[0].model, block.keys.compact()
        codes = np.array([key_code(key) for key in keys.distinct])[keys.codes]
        rows = self._rows(block, self._rules(table).planned(block))
        invalid = self._note(model, block, codes, rows, learn)
        if learn:
            model.latest = max(int(block.times.max()), int(table["shown"][places[0]]))
        step.emit(CUED, addressed(outlet.without(block, invalid, step, self.options), self._shards))
        return np.zeros(len(block), bool)  # The model's own snapshot says how far it has come.
