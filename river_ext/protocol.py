"""What a model must offer for a fleet to keep one for each key. It names no kind of model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np

from river_ext import tables
from river_ext.verdict import Verdicts

MAX_HORIZON = 100_000  # Rows of one forecast.


class Fields(Protocol):
    """Rows whose fields have names. `notes` has numbers for each, from an earlier step."""

    notes: np.ndarray | None

    def column(self, name: str) -> np.ndarray:
        """A field as an array. If it holds only numbers, that is float64 with NaN for missing."""

    def values(self, name: str) -> list[Any]:
        """A field's Python values, with None where it is absent."""


@dataclass
class Rows:
    """What some models are to be shown.

    Attributes:
        y: The column of the target, which is all NaN for an anomaly detector: that has none.
        t: Each row's time in Unix seconds, or None.
        with_interval: Whether the verdicts are to have `lower` and `upper`.
        with_expected: Whether they are to have `expected`, from a model that has no target.
        late: Whether the rows are out of turn, so that they must change nothing at all.
    """

    fields: Fields
    target: str | None
    features: Sequence[str]
    y: np.ndarray
    t: np.ndarray
    with_interval: bool = False
    with_expected: bool = False
    late: bool = False

    def table(self) -> tables.Table:
        """The features."""
        columns = {name: self.fields.column(name) for name in self.features}
        return tables.read_table(columns or np.empty((len(self.t), 0)))


class Model(Protocol):
    """A key's model. `copy.deepcopy` of a template gives a new key's.

    A class that is listed in `river_ext.loading` is used as it is. Any other river model is
    pickled, and shown one row at a time. One that predicts from the rows just before has `slack`
    too: how far that may put it off for a sound row which comes late. A forecaster has
    `forecast_table(horizon)`, which gives the columns `t`, `prediction`, `lower` and `upper`.

    A model with no target is a river `AnomalyDetector`. Its verdicts have `target` and `channels`,
    and its `check_features` refuses a list of names that it cannot take.
    """

    @property
    def n_seen(self) -> int:
        """How far it has come: of two snapshots of a key, the one that has seen more is used."""

    @classmethod
    def observe_together(
        cls, models: Sequence[Self], stops: Sequence[int], rows: Rows, learn: bool
    ) -> Verdicts:
        """Show each model the next rows, up to its stop. How rows are batched must not show.

        A bad row raises nothing and changes nothing. Unless `learn`, a sound row is `passed`, and
        a model changes only in what it remembers of the latest rows.
        """

    def take_options(self, template: Self) -> list[str]:
        """Take those of its options that can change. Returns the names of others that differ."""

    def to_dict(self) -> Any:
        """A snapshot for users."""

    def to_bytes(self) -> bytes:
        """A snapshot for a runner's state."""

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        """The model goes on exactly as the one that gave the bytes would."""
