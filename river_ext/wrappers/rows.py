"""Prepare a row for the wrapped model, and for the linear model that judges it."""

import math
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np
from river import compose, preprocessing

from river_ext.filters.judging import LARGEST
from river_ext.linear.features import as_number

MAX_CATEGORIES = 32
MAX_CATEGORICAL_FEATURES = 100
MAX_KINDS = 200

Kind = tuple[str, Hashable, type]  # The part of a row, the name in it, and the type of the value.


class Row(NamedTuple):
    x: Any  # as the wrapped model gets it
    y: Any
    options: dict[str, Any]  # further arguments of the wrapped model's learn_one
    features: dict[Hashable, float | str]  # as the judge gets them
    target: float  # likewise


def is_missing(value: Any) -> bool:
    number = as_number(value)
    return number is not None and math.isnan(number)


class RowReader:
    """Keeps missing values from a model, and remembers what kinds of value it was given."""

    def __init__(self, model: Any) -> None:
        steps = model.steps.values() if isinstance(model, compose.Pipeline) else ()
        imputers = (preprocessing.StatImputer, preprocessing.PreviousImputer)
        self._imputes = any(isinstance(step, imputers) for step in steps)
        self._categories: dict[Hashable, set[str]] = {}
        self._kinds: set[Kind] = set()

    def read(self, x: Any) -> tuple[Any, dict[Hashable, float | str]]:
        """A copy of the row without its unusable numbers, and what the judge can read of it."""
        if not isinstance(x, Mapping):
            return x, {}  # Text pipelines take a bare document.
        usable: dict[Hashable, Any] = {}
        features: dict[Hashable, float | str] = {}
        for name, value in x.items():
            number = value if type(value) is float else as_number(value)
            if number is None:
                usable[name] = value
                if isinstance(value, str) and self._has_room_for(name, value):
                    features[name] = value
                continue
            features[name] = number
            if abs(number) <= LARGEST:
                usable[name] = value if isinstance(value, int | np.integer) else number
            elif self._imputes:
                usable[name] = None
        return usable, features

    def novelties(self, row: Row) -> set[Kind]:
        """The kinds of value in this row that the model has not been given yet."""
        if len(self._kinds) >= MAX_KINDS:
            return set()
        kinds: set[Kind] = {("target", None, type(row.y))}
        kinds.update(("option", name, object) for name in row.options)
        for name, value in row.x.items() if isinstance(row.x, dict) else ():
            if not isinstance(value, float | int | np.integer | None):
                kinds.add(("feature", name, type(value)))
        return kinds - self._kinds

    def remember(self, row: Row, novelties: set[Kind]) -> None:
        self._kinds |= novelties
        for name, value in row.features.items():
            if isinstance(value, str) and self._has_room_for(name, value):
                self._categories.setdefault(name, set()).add(value)

    def _has_room_for(self, name: Hashable, text: str) -> bool:
        """Free text and identifiers would only bloat the judge."""
        if (known := self._categories.get(name)) is None:
            return len(self._categories) < MAX_CATEGORICAL_FEATURES
        return len(known) < MAX_CATEGORIES or text in known
