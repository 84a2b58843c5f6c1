"""Give each numeric feature and each category a slot in the model's arrays."""

import math
import reprlib
import warnings
from collections.abc import Hashable, Iterable, Mapping
from decimal import Decimal
from numbers import Real
from typing import Any, Self

import numpy as np

from river_ext.filters.judging import LARGEST
from river_ext.linear.state import IGNORED, UNKNOWN

MAX_WIDTH, MAX_NEWTON_WIDTH, MAX_CURVES = 200_000, 1024, 256

_NUMBERS = (float, int, Real, Decimal, np.bool_)

Key = tuple[Hashable, str | None]  # A feature's name, and its category if it is text.


class BadRowError(TypeError, ValueError):
    """A value of a type that the model cannot use."""

    def __init__(self, message: str, feature: Hashable | None = None) -> None:
        super().__init__(message)
        self.feature = feature


def as_number(value: Any) -> float | None:
    """A number as a float, a missing value as NaN, and anything else as None."""
    if isinstance(value, _NUMBERS):
        try:
            return float(value)
        except OverflowError:
            return math.inf
        except ValueError:  # A signalling NaN.
            return math.nan
        except TypeError:  # numpy counts a timedelta as an integer.
            return None
    # pandas' NA is known by name, so that pandas need not be installed.
    return math.nan if value is None or type(value).__name__ == "NAType" else None


def out_of_range(subject: str, value: float) -> str:
    return f"{subject} is {value}, which is not between -{LARGEST:g} and {LARGEST:g}"


class Features:
    """The features that a model has met, in the order of their slots."""

    def __init__(self, options: Any, keys: Iterable[Key], warned: bool) -> None:
        self.first_slot = 1 + options.lags
        self.max_width = MAX_NEWTON_WIDTH if options.solver == "newton" else MAX_WIDTH
        self.max_categories = options.max_categories
        self.keys: list[Key] = []
        self.slots: dict[Key, int] = {}
        self.first_slots: dict[Hashable, int] = {}
        self.curves: list[int] = []  # The slots that have one.
        self.warned = warned
        self._all_curved = options.curves == "auto"
        self.named_curves = () if self._all_curved else options.curves or ()
        self._categories: dict[Hashable, int] = {}
        for key in keys:
            self._append(key)

    def copy(self) -> Self:
        other = object.__new__(type(self))
        for name, value in vars(self).items():
            setattr(other, name, value.copy() if type(value) in (list, dict) else value)
        return other

    @property
    def width(self) -> int:
        return self.first_slot + len(self.keys)

    def read(self, x: Mapping[Any, Any]) -> tuple[list[tuple[int, float]], dict[Key, float]]:
        """Split a row into the (slot, value) of what is known, and the values of what is new."""
        if not hasattr(x, "items"):
            raise BadRowError(f"a row must be a dict of features, not {type(x).__name__}")
        known, new = [], {}
        for name, value in x.items():
            key: Key = (name, None)
            number = value if type(value) is float else as_number(value)
            if isinstance(value, str):
                numeric = key in self.slots or name in self.named_curves
                if numeric and (name, value) not in self.slots:
                    problem = f"is numeric, but holds the text {reprlib.repr(value)}"
                    raise BadRowError(f"feature {name!r} {problem}", name)
                key, number = (name, str(value)), 1.0
            if number is None:
                problem = f"must be a number or text, not {type(value).__name__}"
                raise BadRowError(f"feature {name!r} {problem}", name)
            if (slot := self.slots.get(key)) is not None:
                known.append((slot, number))
            elif not math.isnan(number):
                new[key] = number
        return known, new

    def check_curves(self, x: Mapping[Any, Any]) -> None:
        """Catch a misspelt name, on the first row to be learned."""
        for name in () if self.keys else self.named_curves:
            if name not in x:
                problem = f"curves names {name!r}, which is not among the first row's features"
                raise BadRowError(f"{problem}, {reprlib.repr(list(x))}; None stands for one", name)

    def labels(self) -> list[Hashable]:
        """A name for each slot after the target's."""
        lags = [f"y[t-{lag}]" for lag in range(1, self.first_slot)]
        return [*lags, *(name if text is None else f"{name}={text}" for name, text in self.keys)]

    def name_of(self, slot: int) -> Hashable:
        return self.keys[slot - self.first_slot][0]

    def slot_of(self, key: Key) -> int:
        """The slot, or else whether the key would get one (UNKNOWN) or is past a cap (IGNORED)."""
        if (slot := self.slots.get(key)) is not None:
            return slot
        is_error = key[1] is not None and (key[0], None) in self.slots
        return IGNORED if self.warned and self._cap_on(key) and not is_error else UNKNOWN

    def add(self, key: Key) -> int | None:
        """Give a new key the next slot, unless it is past a cap."""
        if (cap := self._cap_on(key)) is None:
            return self._append(key)
        if not self.warned:
            self.warned = True
            warnings.warn(f"{cap}, so new ones are ignored from now on", stacklevel=5)
        return None

    def _cap_on(self, key: Key) -> str | None:
        name, category = key
        if self.width >= self.max_width:
            return f"the model has reached its limit of {self.max_width:,} features"
        if category is not None and self._categories.get(name, 0) >= self.max_categories:
            return f"feature {name!r} has reached max_categories={self.max_categories}"
        return None

    def _append(self, key: Key) -> int:
        slot = self.slots[key] = self.width
        self.keys.append(key)
        self.first_slots.setdefault(key[0], slot)
        curved = self._all_curved or key[0] in self.named_curves
        if curved and key[1] is None and len(self.curves) < MAX_CURVES:
            self.curves.append(slot)
        if key[1] is not None:
            self._categories[key[0]] = self._categories.get(key[0], 0) + 1
        return slot
