"""Rules by key, and what they come to for one key."""

import math
import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any, Self

import numpy as np

from river_ext.rules.rule import SETTINGS, Rule

Side = tuple[Hashable | None, int]  # A column, and 1 for its upper bound or -1 for its lower.
# By the rules' `key`, each thing that they set: a setting, a side's bound, or a period's end.
Pages = dict[str | None, dict[tuple[Any, ...], float]]

_LITERAL = re.compile(r"[?\[]")  # In a key, only the star has a meaning.


@dataclass(frozen=True, eq=False)
class Terms:
    """What holds for one key. Its `plan` has the starts and ends of periods that do not touch."""

    settings: dict[str, float] = field(default_factory=dict)
    bounds: dict[Side, float] = field(default_factory=dict)
    plan: np.ndarray = field(default_factory=lambda: np.empty(0))

    def __bool__(self) -> bool:
        return bool(self.settings or self.bounds or len(self.plan))

    def is_planned(self, seconds: Any) -> Any:
        return self.plan.searchsorted(seconds, "right") % 2 == 1  # NaN sorts last.

    def is_worth(self, size: float, length: float) -> bool:
        """Whether trouble is as far off, and as long, as an alert must be. NaN is any size."""
        least = self.settings.get("least_size", 0), self.settings.get("least_length", 0)
        return not size < least[0] and length >= least[1]

    def apply(self, tracker: Any, sensitivity: float) -> None:
        """Give a tracker these terms, and this `sensitivity` unless they have one."""
        defaults = dict.fromkeys(SETTINGS, 0.0) | {"sensitivity": sensitivity}
        for name, value in (defaults | self.settings).items():
            setattr(tracker, name, value)
        tracker.planned = tuple(map(tuple, self.plan.reshape(-1, 2).tolist()))


class Rulebook:
    """It never changes. Its `pages` are plain values, to be stored."""

    def __init__(self, pages: Pages) -> None:
        self.pages = pages
        self.has_plan = any(slot[0] == "period" for page in pages.values() for slot in page)
        # By the text before the first star, so that a key tries only a few of many.
        self._patterns: dict[str, list[tuple[int, str]]] = defaultdict(list)
        for place, key in enumerate(pages):
            if key and "*" in key:
                self._patterns[key.partition("*")[0]].append((place, key))
        self._lengths = {len(start) for start in self._patterns}
        self._terms: dict[tuple[str | None, ...], Terms] = {}

    @classmethod
    def of(cls, rules: Iterable[Rule]) -> Self:
        pages: Pages = {}
        for rule in rules:
            page = pages.setdefault(rule.key, {})
            if rule.start is not None:  # The key is in the slot, so that all periods count.
                slot = "period", rule.start, rule.key
                page[slot] = max(rule.end, page.get(slot, -math.inf))
            stated = {("setting", name): getattr(rule, name) for name in SETTINGS}
            stated |= {("bound", rule.column, -1): rule.low, ("bound", rule.column, 1): rule.high}  # type: ignore[dict-item]
            page |= {slot: value for slot, value in stated.items() if value is not None}
        return cls(pages)

    def __bool__(self) -> bool:
        return bool(self.pages)

    def __or__(self, later: Self) -> Self:
        """With later rules. One with the key and the start of a period moves its end."""
        changed = {key: self.pages.get(key, {}) | page for key, page in later.pages.items()}
        return type(self)(self.pages | changed)

    def matching(self, key: Any) -> tuple[str | None, ...]:
        """The pages that are about a key, from the widest."""
        text = str(key)
        starts = {text[:length] for length in self._lengths}
        tried = sorted(each for start in starts for each in self._patterns.get(start, ()))
        patterns = (each for _, each in tried if fnmatchcase(text, _LITERAL.sub(r"[\g<0>]", each)))
        return tuple(each for each in (None, *patterns, text) if each in self.pages)

    def terms(self, key: Any) -> Terms:
        if (pages := self.matching(key)) not in self._terms:
            self._terms[pages] = _terms([self.pages[each] for each in pages])
        return self._terms[pages]

    def planned(self, keys: Sequence[Any], codes: np.ndarray, seconds: np.ndarray) -> np.ndarray:
        """Which rows are in planned work. A row's code is its key's place among `keys`."""
        planned, order = np.zeros(len(codes), bool), codes.argsort(kind="stable")
        stops = np.bincount(codes, minlength=len(keys)).cumsum().tolist()
        for key, start, stop in zip(keys, [0, *stops], stops, strict=False):
            if start < stop and len((terms := self.terms(key)).plan):
                planned[order[start:stop]] = terms.is_planned(seconds[order[start:stop]])
        return planned


def _terms(pages: list[dict[tuple[Any, ...], float]]) -> Terms:
    stated = {slot: value for page in pages for slot, value in page.items()}.items()
    edges: list[float] = []
    for start, end in sorted((slot[1], end) for slot, end in stated if slot[0] == "period"):
        if edges and start <= edges[-1]:
            edges[-1] = max(edges[-1], end)
        elif start < end:
            edges += start, end
    return Terms(
        {slot[1]: value for slot, value in stated if slot[0] == "setting"},
        {slot[1:]: at for slot, at in stated if slot[0] == "bound" and math.isfinite(at)},
        np.array(edges, float),
    )
