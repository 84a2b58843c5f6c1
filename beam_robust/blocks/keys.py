"""The keys of a block that holds the rows of many."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ..rows import key_id


@dataclass
class Keys:
    """Distinct keys, and for each row the position of its key among them. Some may have no row."""

    distinct: Sequence[Any]
    codes: np.ndarray

    @classmethod
    def of(cls, keys: Iterable[Any]) -> Self:
        """From a key for each row."""
        seen: dict[str, tuple[int, Any]] = {}
        codes = [seen.setdefault(key_id(key), (len(seen), key))[0] for key in keys]
        return cls([key for _, key in seen.values()], np.array(codes, np.int32))

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        merged = cls.of(key for part in parts for key in part.distinct)
        starts = np.cumsum([0, *(len(part.distinct) for part in parts)]).tolist()
        places = [part.codes + start for part, start in zip(parts, starts, strict=False)]
        return merged[np.concatenate(places)]

    def __getitem__(self, selection: slice | np.ndarray) -> Self:
        return type(self)(self.distinct, self.codes[selection])

    def __iter__(self) -> Any:
        return map(self.distinct.__getitem__, self.codes.tolist())

    def map(self, function: Callable[[Any], Any]) -> Self:
        """What a function makes of each row's key. It is called once for each key."""
        used = self.compact()
        return self.of(map(function, used.distinct))[used.codes]

    def compact(self) -> Self:
        """Without the keys that have no row."""
        used, codes = np.unique(self.codes, return_inverse=True)
        return type(self)([self.distinct[code] for code in used.tolist()], codes.astype(np.int32))
