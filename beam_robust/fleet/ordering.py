"""The order in which a key's rows are learned, and the timestamps that cannot be right."""

import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from ..blocks.block import Block
from ..blocks.keys import Keys
from ..keyed.machine import EARLIEST, Step
from ..rows import key_id
from .options import Options

UNSET_CLOCK = "the timestamp is years before the key's other rows, as from an unset clock"


def _micros(date: str) -> int:
    return int(np.datetime64(date, "us").astype(np.int64))


# A clock that was never set starts at 1970 in its own time zone, at 1900, or earlier.
_UNSET_CLOCK_UNTIL = _micros("1900-01-02")
_UNIX_EPOCH_YEAR = _micros("1969-12-31"), _micros("1971-01-01")
_LONG_AFTER_EPOCH = _micros("1980-01-01")

_ODD_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def alike(blocks: list[Block]) -> Iterable[list[Block]]:
    """The rows in sets that may be joined: one key's column types must not change another's."""
    schemas = {block.schema: block for block in blocks}
    if len(schemas) == 1:
        return [blocks]
    numbers, met, sets = {each: n for n, each in enumerate(schemas)}, defaultdict(set), {}
    for block in blocks:
        for key in block.keys.distinct:
            met[key_id(key)].add(numbers[block.schema])
    examples = list(schemas.values())
    for found in set(map(frozenset, met.values())):
        sets[found] = not type(blocks[0]).sift([examples[number][:1] for number in found])[1]

    def label(key: Any) -> Any:
        """Where types clash, the key's own rows decide."""
        found = met[key_id(key)]
        return tuple(sorted(found)) if sets[frozenset(found)] else key_id(key)

    parts = defaultdict(list)
    for block in blocks:
        for name, part in block.grouped_by(block.keys.map(label)):
            part.key = part.keys.compact()
            parts[name].append(part)
    return parts.values()


def in_order(block: Block, places: np.ndarray, options: Options) -> np.ndarray:
    """The positions that put the rows of each place together, by time.

    Those of the same time go by a hash of what the model reads, since ordering them by value would
    show it a trend that is not there. A tied row with no target comes first: it asks for a forecast
    of the others. Only the delayed label of an earlier row comes before that.
    """
    times, narrow = block.times, places.astype(np.min_scalar_type(places.max()))
    if options.order == "arrival":
        return narrow.argsort(kind="stable")  # numpy sorts narrow integers in linear time.
    order = times.argsort(kind="stable")
    order = order[narrow[order].argsort(kind="stable")]
    same = (np.diff(times[order]) == 0) & (np.diff(places[order]) == 0)
    if same.any():
        tied = np.append(same, False) | np.append(False, same)
        positions, runs = order[tied], np.append(False, ~same).cumsum()[tied]
        ties, keys = block[positions], block.keys[positions].compact()
        labelled = ~np.isnan(_numbers(ties, options.target)) if options.target else runs
        names = np.array([key_id(key) for key in keys.distinct]).argsort().argsort()[keys.codes]
        asked = runs if options.asked_at is None else ties.column(options.asked_at)
        criteria = names, _hashes(ties, options.fields), labelled, asked, runs
        order[tied] = positions[np.lexsort(criteria)]
    return order


def stretches(
    times: np.ndarray, order: np.ndarray, places: np.ndarray, options: Options, spared: Any = None
) -> Iterator[tuple[np.ndarray, bool]]:
    """The ordered rows in sets to take one after another, and whether each is to be learned.

    A key's rows are cut where it expires, where they pass `learn_until`, and around those that
    are to be `spared`.
    """
    is_whole = options.expire_after is None and options.learn_until is None and spared is None
    if is_whole or not len(order):
        yield order, True
        return
    times, runs = times[order], np.append(0, np.diff(places[order]) != 0).cumsum()
    judged = times / 1e6 > (np.inf if options.learn_until is None else options.learn_until)
    judged |= False if spared is None else spared[order]
    cuts = np.diff(judged)
    if options.expire_after is not None:
        distinct, ranks = np.unique(times, return_inverse=True)
        offsets = runs * len(distinct)  # So that one running maximum serves every key.
        latest = distinct[np.maximum.accumulate(ranks + offsets) - offsets]
        cuts |= np.diff(latest).view(np.uint64) > options.expire_after
    turns = np.append(0, cuts).cumsum()
    turns = 2 * (turns - turns[runs.searchsorted(runs)]) + judged
    by_turn = turns.argsort(kind="stable")
    for rows in np.split(by_turn, np.flatnonzero(np.diff(turns[by_turn])) + 1):
        yield order[rows], not judged[rows[0]]


def from_unset_clock(
    block: Block, owners: Callable[[Block], Keys], shown: np.ndarray, step: Step
) -> np.ndarray:
    """Which rows come from a clock that was reset, given how far each one's key has come.

    They lie where such a clock starts, and ten years or more before all that the key otherwise
    has. A history that runs through 1970, and a stream that counts from zero, have none.
    """
    if block.times.min() >= _UNIX_EPOCH_YEAR[1]:
        return np.zeros(len(block), bool)
    count, known = len(block), [block, *step.waiting(_LONG_AFTER_EPOCH)]
    codes = Keys.join([owners(each) for each in known]).codes
    times = np.concatenate([each.times for each in known])
    suspect = (times < _UNSET_CLOCK_UNTIL) | (
        (times >= _UNIX_EPOCH_YEAR[0]) & (times < _UNIX_EPOCH_YEAR[1])
    )
    is_few = np.bincount(codes, np.where(suspect, -1, 1)) >= 0
    is_apart = np.bincount(codes, ~suspect & (times < _LONG_AFTER_EPOCH)) == 0
    if_new = (is_few & is_apart)[codes[:count]]
    return suspect[:count] & np.where(shown == EARLIEST, if_new, shown >= _LONG_AFTER_EPOCH)


def _hashes(block: Block, fields: Sequence[str]) -> np.ndarray:
    hashes = np.zeros(len(block), np.uint64)
    for name in fields:
        column = _numbers(block, name)
        hashes ^= np.where(np.isnan(column), np.nan, column).view(np.uint64)
        hashes ^= hashes >> np.uint64(32)
        hashes *= _ODD_MULTIPLIER
    return hashes


def _numbers(block: Block, name: str) -> np.ndarray:
    column = block.column(name)
    if column.dtype == object:
        return np.fromiter(map(_as_number, column), float, len(column))
    return column


def _as_number(value: Any) -> float:
    """A number stands for itself, so that its hash does not depend on the rest of its column."""
    try:
        if not isinstance(value, str):
            return np.nan if value is None else float(value)
    except (TypeError, ValueError, OverflowError):
        pass
    return zlib.crc32(str(value).encode(errors="replace"))
