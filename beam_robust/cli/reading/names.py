"""Column names, whatever their case and spacing."""

import difflib
import re
import unicodedata
from collections.abc import Collection, Sequence

from beam_robust.cli.errors import UserError

_MOST_NAMES_SHOWN = 30


def fold(name: str) -> str:
    """What is left of a name without case, spaces and underscores, or a comment's mark."""
    return re.sub(r"^#|[\s_\ufeff]", "", unicodedata.normalize("NFKC", name).casefold())


def matches(name: str, header: Sequence[str]) -> list[int]:
    """The positions of the columns called `name`. An exact match hides looser ones."""
    exact = [i for i, column in enumerate(header) if column.strip() == name]
    return exact or [i for i, column in enumerate(header) if fold(column) == fold(name)]


def find(name: str, header: Sequence[str], where: str) -> int:
    """The position of the one column called `name`, or an error with the nearest names."""
    found = matches(name, header)
    if len(found) == 1:
        return found[0]
    if found:
        raise UserError(f"{where} has {len(found)} columns called {name!r}. Rename all but one.")
    spelling = {fold(column): column.strip() for column in header if column.strip()}
    near = difflib.get_close_matches(fold(name), spelling) or [
        folded for folded in spelling if fold(name) in folded
    ]
    hint = f" Did you mean {' or '.join(repr(spelling[n]) for n in near[:3])}?" if near else ""
    if any("\ufffd" in column for column in header):
        hint += " The header is in another encoding: name it, as in --encoding cp1252."
    shown = [repr(column[:40]) for column in spelling.values()]
    if len(shown) > _MOST_NAMES_SHOWN:
        shown[_MOST_NAMES_SHOWN:] = ["..."]
    raise UserError(f"{where} has no column {name!r}.{hint} Its columns are {', '.join(shown)}.")


def unused(name: str, taken: Collection[str]) -> str:
    """`name`, with as many underscores after it as make it new."""
    while name in taken:
        name += "_"
    return name
