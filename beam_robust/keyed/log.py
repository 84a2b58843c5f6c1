"""A shard in Beam state: a checkpoint, and a log of all that it was given since.

A bag cannot be read from an offset. So the latest entries lie in two small bags that take turns,
and a process that is a little behind reads only those.
"""

import os
import pickle
import struct
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple

from ..blocks.parcels import PARCEL_BYTES, VERSION, check_version
from .machine import NEVER

TAIL_BYTES = 256 << 10

_HEAD = struct.Struct("<B8sIqH??Q")
_PAGE = struct.Struct(">IH8s")  # The entry's number, the page's number, and the token.


@dataclass
class Head:
    """What every call reads.

    Attributes:
        token: Random, and new with each entry. A bundle may run twice and commit once, so no
            counter could tell whether a shard in memory is the one in state.
        number: Of the last entry. The checkpoint is entry 0.
        due: The time of the timer that the shard needs.
        shards: How many there are.
        has_fired: Whether the watermark has moved, so that any warm start has come.
        filling: Which tail takes new entries,
        filled: and its bytes.
    """

    token: bytes = b""
    number: int = 0
    due: int = NEVER
    shards: int = 0
    has_fired: bool = False
    filling: bool = False
    filled: int = 0


class Entry(NamedTuple):
    number: int
    token: bytes
    data: bytes


class Log:
    """A shard's cells during one call of a DoFn."""

    def __init__(self, head: Any, checkpoint: Any, older: Any, *tails: Any) -> None:
        self._head, self._checkpoint, self._older, self._tails = head, checkpoint, older, tails
        self.head = Head()
        if data := head.read():
            check_version(data)
            self.head = Head(*_HEAD.unpack(data)[1:])

    def append(self, data: bytes) -> None:
        head = self.head
        if head.filled > TAIL_BYTES:
            head.filling, head.filled = not head.filling, 0
            if pages := list(self._tails[head.filling].read()):
                _write(self._older, head, zlib.compress(pickle.dumps(pages, 5), 1))
                self._tails[head.filling].clear()
        head.number, head.token = head.number + 1, os.urandom(8)
        head.filled += _PAGE.size + len(data)
        _write(self._tails[head.filling], head, data)

    def entries_after(self, token: bytes | None) -> tuple[bool, list[Entry]]:
        """Whether an entry has this token, and those after it. If none has, all of them."""
        entries = _read(page for tail in self._tails for page in tail.read())
        if all(entry.token != token for entry in entries):
            moved = (pickle.loads(zlib.decompress(each.data)) for each in _read(self._older.read()))
            entries = _read(page for pages in moved for page in pages) + entries
        for place, entry in enumerate(entries):
            if entry.token == token:
                return True, entries[place + 1 :]
        return False, _read(self._checkpoint.read()) + entries

    def restart(self, checkpoint: bytes) -> None:
        """Replace all entries with this."""
        self.clear()
        self.head.number = self.head.filled = 0
        _write(self._checkpoint, self.head, checkpoint)
        self.append(b"")  # Whoever has this token need not read the checkpoint.

    def clear(self) -> None:
        for cell in (self._head, self._checkpoint, self._older, *self._tails):
            cell.clear()

    def save(self) -> None:
        self._head.write(_HEAD.pack(VERSION, *vars(self.head).values()))


def _write(bag: Any, head: Head, data: bytes) -> None:
    """In pages, since Dataflow limits the size of a value."""
    for page, start in enumerate(range(0, len(data) or 1, PARCEL_BYTES)):
        bag.add(_PAGE.pack(head.number, page, head.token) + data[start : start + PARCEL_BYTES])


def _read(pages: Iterable[bytes]) -> list[Entry]:
    """A bag promises no order."""
    runs = groupby(sorted(pages), lambda page: _PAGE.unpack_from(page)[::2])
    return [
        Entry(n, token, b"".join(page[_PAGE.size :] for page in run)) for (n, token), run in runs
    ]
