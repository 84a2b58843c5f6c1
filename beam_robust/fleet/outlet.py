"""From blocks of rows, and what is known of them, to a step's outputs and counts."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import repeat
from typing import Any

import numpy as np

from river_ext.monitor.incident import Incident, with_channels
from river_ext.verdict import Status

from .. import incidents
from ..blocks.block import Block
from ..keyed.machine import EARLIEST, Step
from ..rows import Invalid
from .options import Options
from .records import Late, Outlier, Prediction

NAMESPACE = "beam_robust.LearnPerKey"

# As an object, numpy compares it without first turning it into text.
_LEARNED = np.array(Status.LEARNED, object)
_TAGS = {Prediction: None, Outlier: "outliers", Late: "late", Invalid: "invalid"}

Columns = Mapping[str, np.ndarray]


def verdicts(block: Block, columns: Columns, step: Step, options: Options) -> None:
    """Put out what the models said of these rows."""
    statuses = columns["status"]
    counts = Counter(map(str, unusual := statuses[statuses != _LEARNED].tolist()))
    counts[str(Status.LEARNED)] = len(block) - len(unusual)
    if counts.pop(Status.INVALID, 0):
        block, columns, _ = valid_rows(block, columns, step, options)
    step.counts.update(counts)
    emit(Prediction, block, columns, step, options)
    if Status.FILTERED in counts:
        emit(Outlier, *where(columns["status"] == Status.FILTERED, block, columns), step, options)


def tell(
    told: Sequence[Incident], step: Step, options: Options, still_open: Sequence[Incident] = ()
) -> None:
    """`incidents.emit`. With no target, a tracker keeps channels in place of a feature."""
    if options.target is None:
        told, still_open = incidents.without_updates(told, still_open)
        told, still_open = (list(map(with_channels, each)) for each in (told, still_open))
    incidents.emit(told, step, options.columnar, still_open)


def valid_rows(
    block: Block, columns: Columns, step: Step, options: Options
) -> tuple[Block, Columns, np.ndarray]:
    """Set aside the others."""
    valid = columns["status"] != Status.INVALID
    set_aside(block.where(~valid), columns["reason"][~valid], step, options)
    return *where(valid, block, columns), valid


def without(block: Block, reasons: dict[int, str], step: Step, options: Options) -> Block:
    """Set aside the rows at these positions, and return the others."""
    if not reasons:
        return block
    positions = np.fromiter(reasons, int)
    set_aside(block[positions], np.array(list(reasons.values()), object), step, options)
    return block[np.delete(np.arange(len(block)), positions)]


def set_aside(block: Block, reason: str | np.ndarray, step: Step, options: Options) -> None:
    step.counts["invalid"] += len(block)
    emit(Invalid, block, {"reason": np.full(len(block), reason, object)}, step, options)


def emit(record: Any, block: Block, columns: Columns, step: Step, options: Options) -> None:
    def timed() -> Iterator[tuple[Any, int]]:
        records, times = block.records(record, columns, options.sources)
        # The time of an invalid row is not to be trusted, so it does not become its stamp.
        yield from zip(records, repeat(EARLIEST) if is_invalid else times.tolist(), strict=False)

    is_invalid = record is Invalid
    if len(block):
        step.emit(_TAGS[record], timed())


def where(mask: np.ndarray, block: Block, columns: Columns) -> tuple[Block, Columns]:
    return block.where(mask), {name: column[mask] for name, column in columns.items()}
