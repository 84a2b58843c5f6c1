"""The part of a pooled model that all the keys of a group have in common."""

import base64
import json
import math
import zlib
from collections.abc import Hashable, Mapping
from typing import Any, Self

import numpy as np

from river_ext import envelope
from river_ext.filters.judging import FILTERED, INVALID, LEAST_THRESHOLD, TINY, VERDICT, WARM_UP
from river_ext.linear import (
    RobustLinearModel,
    RobustLinearRegression,
    RobustLogisticRegression,
    readout,
)
from river_ext.linear.batch import Batch
from river_ext.linear.features import BadRowError, as_number
from river_ext.linear.storage import VERSION, check_version
from river_ext.pooling import admission, panel, shrinkage, state, tuning
from river_ext.pooling.deviation import decay_of
from river_ext.tables import Table
from river_ext.verdict import Status


def key_code(key: Any) -> int:
    """A number above zero that stands for a key in the panel, the same in every process."""
    checksum = zlib.crc32(str(key).encode(errors="backslashreplace"))
    return 1 + (checksum * 0x9E3779B97F4A7C15 % 2**64 >> 24)


def check_poolable(model: Any) -> None:
    if type(model) not in (RobustLinearRegression, RobustLogisticRegression):
        raise TypeError(
            "pooling needs RobustLinearRegression or RobustLogisticRegression, "
            f"not {type(model).__name__}"
        )
    if getattr(model, "lags", 0):
        raise ValueError(
            "pooling needs a model with no lags, which would mix the keys' targets; "
            "give a key's earlier targets as features"
        )


class SharedModel:
    """A model of all keys' rows, and what it knows of how keys differ. Its size is bounded.

    Attributes:
        model: The robust linear model.
        group: What its keys have in common, if there are several groups.
        latest: The time of the latest row that a pipeline has shown it, in microseconds.
    """

    def __init__(self, model: RobustLinearModel, group: Any = None) -> None:
        self.model, self.group = model, group
        self.latest: int | None = None
        self._binary = isinstance(model, RobustLogisticRegression)
        self._signed = False  # Whether a sound target has been below zero.
        self._pool = np.zeros(1, state.POOL)
        self._pool[["next_estimate", "left_in", "stranger_weight"]] = WARM_UP, 1, 1
        self._pool["last"] = math.nan
        self._members = np.zeros((tuning.PANEL, 0))
        self._take_terms(0)

    @property
    def n_seen(self) -> int:
        return self._pool["rows"].item()

    @property
    def noise(self) -> float:
        """Within a key."""
        return self._pool["noise"].item()

    @property
    def spreads(self) -> dict[Hashable, float]:
        """How much keys differ: standard deviations of their offsets, gains and slopes."""
        names = ["offset", "gain", *self._sloped]
        return dict(zip(names, self._pool["prior"][0, : self._terms].tolist(), strict=False))

    def observe_many(
        self, table: Table, keys: np.ndarray, y: np.ndarray, t: np.ndarray, teach: np.ndarray
    ) -> tuple[np.ndarray, dict[int, str]]:
        """Give each row's cue, and learn the rows to `teach`.

        Returns the cues, and the reason for each row that is invalid.
        """
        batch = Batch(self.model, table, y, teach.astype(float), t)
        shown, weights = batch.own_labels()
        weights[batch.out_of_range()] = 0.0
        taught, values = np.where(weights > 0, shown, math.nan), batch.values
        places = {name: place for place, name in enumerate(table.columns)}
        most_terms = min(state.FIRST_SLOPE + len(places) + len(self._sloped), state.MOST_TERMS)
        cues, start = np.zeros((len(table), state.CUE_TERMS + 3 * most_terms)), 0
        terms = self._terms
        while start < len(table):
            columns = np.array([places.get(name, -1) for name in self._sloped], np.int64)
            arrays = keys, values, columns, shown, weights
            stop = admission.admit(self._pool, self._effects, *arrays, start)
            batch.observe([self.model], [stop])
            run, terms = slice(start, stop), self._terms
            self._give_cues(
                keys[run], values[run], columns, taught[run], batch.found[run], cues[run]
            )
            start = stop
        verdicts = batch.verdicts()
        for index in np.flatnonzero(batch.found["slot"] > 0).tolist():
            cues[index, state.BLAMED] = places.get(verdicts.feature[index], -1)
        invalid = np.flatnonzero(batch.found["status"] == INVALID).tolist()
        used = np.ascontiguousarray(cues[:, : state.CUE_TERMS + 3 * terms])
        return used, {index: verdicts.reason[index] for index in invalid}

    def observe_one(self, x: Mapping[Any, Any], key: int, y: float, t: Any) -> np.ndarray:
        """The same for one row, whose columns are in the order of `x`. Raises BadRowError."""
        verdict, names = self.model.judge_one(x, y, t), list(x)
        if verdict.status is Status.INVALID:
            raise BadRowError(str(verdict.reason), verdict.feature)
        columns = np.array([names.index(n) if n in x else -1 for n in self._sloped], np.int64)
        values = np.array([[v if type(v) is float else as_number(v) for v in x.values()]], float)
        keys, taught = np.array([key]), np.array([y])
        if not math.isnan(y):
            shown, weights = taught.copy(), np.ones(1)
            admission.admit(self._pool, self._effects, keys, values, columns, shown, weights, 0)
            verdict = self.model.observe_one(x, shown.item(), weights.item(), t)
        cues = np.zeros((1, state.CUE_TERMS + 3 * self._terms))
        self._give_cues(keys, values, columns, taught, readout.latest(self.model), cues)
        if verdict.feature in x:
            cues[0, state.BLAMED] = names.index(verdict.feature)
        return cues

    def _give_cues(
        self,
        keys: np.ndarray,
        values: np.ndarray,
        columns: np.ndarray,
        y: np.ndarray,
        found: np.ndarray,
        cues: np.ndarray,
    ) -> None:
        settings = self._binary, decay_of(self.model), getattr(self.model, "confidence_level", 0.95)
        scratch = shrinkage.new_work(), np.empty(1, VERDICT)
        panel.give_cues(
            self._pool, self._members, keys, values, columns, y, found, settings, *scratch, cues
        )
        if not (self._signed or self._binary):
            signed = np.logical_or.accumulate((y < 0) & (found["status"] != FILTERED))
            cues[: 1 + np.count_nonzero(~signed), state.QUANTILE] *= -1
            self._signed = bool(signed.any())
        if self.n_seen >= self._pool["next_estimate"].item():
            self._estimate()

    def _estimate(self) -> None:
        pool, binary, standing = self._pool[0], self._binary, readout.standing(self.model)
        stride = min(max(self.n_seen // 8, WARM_UP // 4), tuning.LONGEST_STRIDE)
        pool["next_estimate"] = self.n_seen + stride
        if standing.rows < WARM_UP:
            return
        if not self._terms:
            pool["noise"] = tuning.LOGIT_SPREAD if binary else max(standing.noise, TINY)
            pool["quantile"] = 1.0 if binary else standing.quantile
            pool["log_half_width"] = math.log(pool["noise"] * pool["quantile"])
        pool["threshold"] = max(standing.threshold, LEAST_THRESHOLD)
        if (terms := state.FIRST_SLOPE + len(self._numeric())) != self._terms:
            self._take_terms(terms)
        columns = readout.statistics(self.model, self._sloped)[[0, *range(terms - 1)]]
        mean, variance = columns["mean"], columns["variance"]
        mean[state.CONSTANT], variance[state.CONSTANT] = 0.0, 1.0
        if binary:
            mean[state.GAIN], variance[state.GAIN] = 0.0, tuning.LOGIT_SPREAD**2
        extent = np.maximum(columns["high"] - mean, mean - columns["low"])
        pool["mean"][:terms], pool["variance"][:terms] = mean, variance
        pool["radius"][:terms] = np.maximum(tuning.FAR * np.sqrt(variance), 2 * extent)
        # Until keys are seen to differ less, the terms share as much again as the noise.
        new = np.flatnonzero((pool["prior"][:terms] == 0) & (variance > TINY))
        pool["center"][new] = mean[new]
        pool["prior"][new] = pool["noise"] / np.sqrt(terms * variance[new])
        scratch = shrinkage.new_work(), np.zeros((2, terms))
        panel.estimate(self._pool, self._members, self._effects, binary, *scratch)

    def _numeric(self) -> list[Hashable]:
        return readout.numeric_features(self.model)[: tuning.SLOPES]

    def _take_terms(self, terms: int) -> None:
        members = np.zeros((tuning.PANEL, state.deviation_size(terms)))
        members[:, : self._members.shape[1]] = self._members
        self._pool["terms"] = self._terms = terms
        self._members, self._effects = members, np.zeros((tuning.PANEL, terms))
        self._sloped = self._numeric()[: max(terms - state.FIRST_SLOPE, 0)]

    def to_dict(self) -> dict[str, Any]:
        arrays = b"".join(each.tobytes() for each in (self._pool, self._members, self._effects))
        return {
            "version": VERSION,
            "model": "SharedModel",
            "group": envelope.to_json(self.group),
            "latest": self.latest,
            **({} if self._signed or self._binary else {"signed": False}),
            "shared": self.model.to_dict(),
            "state": base64.b64encode(zlib.compress(arrays, 1)).decode(),
        }

    @classmethod
    def from_dict(cls, snapshot: Mapping[str, Any]) -> Self:
        check_version(snapshot["version"])
        model = RobustLinearModel.from_dict(snapshot["shared"])
        shared = cls(model, envelope.from_json(snapshot["group"]))
        shared.latest = None if snapshot["latest"] is None else int(snapshot["latest"])
        shared._signed = bool(snapshot.get("signed", True))
        data = envelope.inflate(base64.b64decode(snapshot["state"], validate=True))
        shared._pool = np.frombuffer(data, state.POOL, 1).copy()
        rows, due, terms, *_ = shared._pool.item()
        possible = (
            0,
            *range(state.FIRST_SLOPE, state.FIRST_SLOPE + len(shared._numeric()) + 1),
        )
        if not (0 <= rows < due < 2**62 and terms in possible):
            raise ValueError("its state does not match its features")
        shared._take_terms(terms)
        floats = np.frombuffer(data[state.POOL.itemsize :], "<f8")
        for array, stored in zip(
            (shared._members, shared._effects),
            np.split(floats, [shared._members.size]),
            strict=True,
        ):
            array[:] = stored.reshape(array.shape)
        return shared

    def take_options(self, template: Self) -> list[str]:
        return self.model.take_options(template.model)

    def to_bytes(self) -> bytes:
        return json.dumps(self.to_dict()).encode()

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        return cls.from_dict(json.loads(data))

    def __reduce__(self) -> tuple[Any, ...]:
        return self.from_dict, (self.to_dict(),)
