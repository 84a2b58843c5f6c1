"""Rows that come after their key has learned up to their time. They are judged all the same."""

import numpy as np

from river_ext.linear.encoding import numbers
from river_ext.monitor.feeding import blamed
from river_ext.monitor.tracker import lone_alert
from river_ext.rules import Rulebook

from ..blocks.block import Block
from ..keyed.machine import Step
from ..keyed.table import Table
from . import outlet
from .options import Options
from .records import Late, Outlier

# The model is no longer the one that the row would have met, so only a gross error is news.
GROSS = 10.0
_QUIET = 3_600_000_000  # A key's late rows within this time of each other raise one alert.


def is_new(table: Table, block: Block, places: np.ndarray, options: Options) -> np.ndarray:
    """The run before has told of the rows that it had."""
    had = table["resumed"][places]
    return block.times > (had if options.new_after is None else had.clip(max=options.new_after))


def tell(
    table: Table,
    block: Block,
    places: np.ndarray,
    columns: outlet.Columns,
    slack: np.ndarray,
    book: Rulebook,
    step: Step,
    options: Options,
) -> None:
    """`slack` is how far each row's prediction may be off for its being out of turn."""
    block, columns, valid = outlet.valid_rows(block, columns, step, options)
    places, slack = places[valid], slack[valid]
    reason = np.full(len(block), "the key has already learned up to this time", object)
    outlet.emit(Late, block, {**columns, "reason": reason}, step, options)
    step.counts["late"] += len(block)

    actual = numbers(block.column(options.target)) if options.target else columns["target"]
    expected = numbers(columns["prediction"])
    with np.errstate(invalid="ignore"):
        gross = (columns["score"] > GROSS) & ~(abs(actual - expected) < slack)
    gross &= is_new(table, block, places, options)
    outlet.emit(Outlier, *outlet.where(gross, block, columns), step, options)
    for row in np.flatnonzero(gross & options.monitor).tolist():
        place, moment = places[row], int(block.times[row])
        is_worth = book.terms(table.keys[place]).is_worth(abs(actual[row] - expected[row]), 0)
        if is_worth and abs(moment - int(table["warned"][place])) > _QUIET:
            table["warned"][place] = moment
            found = (each[row] for each in (columns["score"], blamed(columns), actual, expected))
            told = lone_alert(table.keys[place], moment / 1e6, table["shown"][place] / 1e6, *found)
            outlet.tell(told, step, options)
