"""One key's part of a pooled model."""

import base64
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Self

import numpy as np
from river import base

from river_ext.filters.judging import VERDICT
from river_ext.linear import RobustLinearModel
from river_ext.linear.storage import VERSION, check_version
from river_ext.pooling import shrinkage, state
from river_ext.protocol import Rows
from river_ext.verdict import Verdicts

_SIZES = [state.deviation_size(terms) for terms in range(state.MOST_TERMS + 1)]


class Deviation:
    """How a key differs from its shared model. It sees a row only through that model's cue."""

    def __init__(self, binary: bool, decay: float) -> None:
        self._binary, self._decay = binary, decay
        self._own = np.zeros(state.SUMS)

    @classmethod
    def like(cls, model: RobustLinearModel) -> Self:
        return cls(isinstance(model, base.Classifier), decay_of(model))

    @property
    def n_seen(self) -> int:
        return int(self._own[state.ROWS])

    @property
    def noise_ratio(self) -> float:
        """Its noise over that of the fleet."""
        return float(np.exp(self._own[state.LOG_NOISE] / 2))

    def observe(self, cues: np.ndarray, y: np.ndarray, learn: bool, found: np.ndarray) -> None:
        """Write each row's verdict into `found`. Its `slot` is the blamed column, or -1."""
        own, terms = self._own, (cues.shape[1] - state.CUE_TERMS) // 3
        if len(own) < _SIZES[terms]:
            own = np.concatenate([own, np.zeros(_SIZES[terms] - len(own))])
        decay = self._decay if learn else 0.0
        shrinkage.follow(own, cues, y, self._binary, decay, shrinkage.new_work(), found)
        if learn:
            self._own = own

    @classmethod
    def observe_together(
        cls, models: Sequence[Self], stops: Sequence[int], rows: Rows, learn: bool
    ) -> Verdicts:
        """A row's notes are its target as a number, and then the shared model's cue."""
        notes = rows.fields.notes
        assert notes is not None
        y, cues, found = notes[:, 0].copy(), notes[:, 1:].copy(), np.zeros(len(notes), VERDICT)
        for model, run in zip(models, map(slice, [0, *stops], stops), strict=True):
            model.observe(cues[run], y[run], learn, found[run])
        return verdicts_of(found, rows.features).completed(learn, found)

    def take_options(self, template: Self) -> list[str]:
        self._decay = template._decay
        return []

    def __deepcopy__(self, _: Any) -> Self:
        other = type(self)(self._binary, self._decay)
        other._own = self._own.copy()
        return other

    def __reduce__(self) -> tuple[Any, ...]:
        return self.from_bytes, (self.to_bytes(),)

    def to_bytes(self) -> bytes:
        """The version, whether it classifies, and floats: the decay and the state."""
        used = _SIZES[np.searchsorted(_SIZES, len(np.trim_zeros(self._own, "b")))]
        floats = np.array([self._decay, *self._own[:used].tolist()], "<f8")
        return bytes([VERSION, self._binary]) + floats.tobytes()

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        check_version(data[0])
        floats = np.frombuffer(data[2:], "<f8").astype(float)
        if len(floats) - 1 not in _SIZES or not 0 < floats[0] <= 1:
            raise ValueError("the deviation's state is damaged")
        deviation = cls(bool(data[1]), float(floats[0]))
        deviation._own = floats[1:]
        return deviation

    def to_dict(self) -> dict[str, Any]:
        state = base64.b64encode(self.to_bytes()).decode()
        return {"version": VERSION, "model": "Deviation", "state": state}

    @classmethod
    def from_dict(cls, snapshot: Mapping[str, Any]) -> Self:
        return cls.from_bytes(base64.b64decode(snapshot["state"], validate=True))


def decay_of(model: RobustLinearModel) -> float:
    return 0.5 ** (1 / model.half_life)


def verdicts_of(found: np.ndarray, names: Sequence[Hashable]) -> Verdicts:
    """What `Deviation.observe` found, given the names of the columns."""
    verdicts = Verdicts.of(found)
    verdicts.feature[:] = np.fromiter([*names, None], object)[found["slot"]]
    return verdicts
