"""The first of a pooled fleet's two steps: a group's shared model notes its cue on each row.

The rows then go on to their keys, whose `Deviation`s are learned as any other model is.
"""

import copy
import dataclasses
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from river_ext.pooling import SharedModel
from river_ext.pooling.shared import key_code

from ..blocks.block import Block
from ..blocks.keys import Keys
from ..keyed.machine import Step
from ..keyed.packing import addressed
from ..keyed.table import Table
from ..rows import RowError, key_id, plain_key
from . import outlet
from .learner import Learner
from .models import Keyed
from .options import Options

CUED = "cued"


def shared_key(group: Any) -> str:
    """The key under which a shared model is saved."""
    return "(shared)" if group is None else f"(shared) {group}"


def group_of(value: Any) -> Any:
    """Rows that name no group are one more."""
    group = plain_key(value)
    if isinstance(group, float) and math.isnan(group):
        return None
    if not isinstance(group, str | int | float | None):
        raise RowError(f"the pool's group must be text or a number, not {type(group).__name__}")
    return group


class Pool(Learner):
    """Its keys are the groups, and each block has the rows of one.

    A shared model has no incidents and never expires. Its rows wait no longer than a key's do, or
    the keys' clocks would run ahead of them.
    """

    puts_off, chunk_rows = False, 1 << 18  # Each chunk is split among all the shards.

    def __init__(self, options: Options, template: bytes, shards: int) -> None:
        changes: dict[str, Any] = {"template": template, "monitor": False, "expire_after": None}
        super().__init__(dataclasses.replace(options, **changes))
        self._shards = shards

    def new(self, key: Any) -> Keyed:
        return Keyed(SharedModel(copy.deepcopy(self.template.model), key))

    def _owners(self, block: Block) -> Keys:
        name = self.options.group
        group = group_of(block[:1].values(name)[0]) if name else None
        return Keys([group], np.zeros(len(block), np.int32))

    def _name(self, key: Any) -> Any:
        return shared_key(key)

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
        shared, rows, keys = table.live(places)[0].model, self._rows(block), block.keys.compact()
        codes = np.array([key_code(key) for key in keys.distinct])[keys.codes]
        teach = np.full(len(block), learn)
        cues, invalid = shared.observe_many(rows.table(), codes, rows.y, rows.t, teach)
        if learn:
            shared.latest = max(int(block.times.max()), int(table["shown"][places[0]]))
        block.notes = np.column_stack([shared.model._targets(rows.y), cues])
        step.emit(CUED, addressed(outlet.without(block, invalid, step, self.options), self._shards))
        return np.zeros_like(teach)  # The shared model's own snapshot says how far it has come.
