"""Save a linear model as JSON or bytes, and read it back. Neither form can run code."""

import base64
import json
import math
import zlib
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from river_ext.filters import GradientQuantileFilter, TopKFilter
from river_ext.linear import (
    RobustLinearModel,
    RobustLinearRegression,
    RobustLogisticRegression,
    storage,
)
from river_ext.linear.learner import Learner

VERSION = 1
MAX_STATE_BYTES = 256 * 2**20

_MODELS = {kind.__name__: kind for kind in (RobustLinearRegression, RobustLogisticRegression)}


def to_dict(model: RobustLinearModel) -> dict[str, Any]:
    state = zlib.compress(storage.pack(model._learner.state), 1)
    return {"version": VERSION, **_describe(model), "state": base64.b64encode(state).decode()}


def from_dict(snapshot: Mapping[str, Any]) -> Any:
    """Restore a model from its `to_dict()`. It continues exactly as the original would.

    Raises:
        ValueError: This is no snapshot, it is damaged, or a later release wrote it.

    Example:
        >>> model = RobustLinearRegression()
        >>> model.learn_one({"wind": 3.0}, 40.0)
        >>> from_dict(json.loads(json.dumps(model.to_dict()))).predict_one({"wind": 3.0})
        40.0
    """
    if not isinstance(snapshot, Mapping) or "version" not in snapshot:
        raise ValueError("this is not a model snapshot: expected the dict that to_dict() gives")
    _check_version(snapshot["version"])
    try:
        return _restore(snapshot, _inflate(base64.b64decode(snapshot["state"], validate=True)))
    except (KeyError, TypeError, ValueError, AttributeError, zlib.error) as error:
        raise ValueError(f"the snapshot is damaged: {error!r}") from error


def to_bytes(model: RobustLinearModel) -> bytes:
    """The version, then, compressed: the description as one line of JSON, and the state."""
    description = json.dumps(_describe(model), separators=(",", ":")).encode()
    body = description + b"\n" + storage.pack(model._learner.state)
    return bytes([VERSION]) + zlib.compress(body, 1)


def from_bytes(data: bytes) -> Any:
    _check_version(data[0])
    description, _, state = _inflate(data[1:]).partition(b"\n")
    return _restore(json.loads(description), state)


def _check_version(version: Any) -> None:
    if version != VERSION:
        raise ValueError(
            f"the snapshot has format version {version!r}, and this release of beam-robust reads "
            f"version {VERSION}: upgrade it"
        )


def _inflate(data: bytes) -> bytes:
    inflater = zlib.decompressobj()
    inflated = inflater.decompress(data, MAX_STATE_BYTES)
    if not inflater.eof:
        raise ValueError(f"its state is cut short, or larger than {MAX_STATE_BYTES:,} bytes")
    return inflated


def _describe(model: RobustLinearModel) -> dict[str, Any]:
    learner = model._learner
    options: dict[str, Any] = {
        "filter": None if model.filter is None else model.filter._get_params(),
        "solver": model.solver,
        "half_life": model.half_life if math.isfinite(model.half_life) else None,
        "max_categories": model.max_categories,
    }
    if isinstance(model, RobustLinearRegression):
        options["lags"] = model.lags
    kind = RobustLogisticRegression if learner.settings.binary else RobustLinearRegression
    return {
        "model": kind.__name__,
        "options": options,
        "features": [[_to_json(name), category] for name, category in learner.features.keys],
        "capped": learner.features.warned,
    }


def _restore(description: Mapping[str, Any], state: bytes) -> RobustLinearModel:
    options = dict(description["options"])
    if (settings := options["filter"]) is not None:
        options["filter"] = (GradientQuantileFilter if "p" in settings else TopKFilter)(**settings)
    if options["half_life"] is None:
        options["half_life"] = math.inf
    model = _MODELS[description["model"]](**options)
    keys = [(_from_json(name), category) for name, category in description["features"]]
    model._learner = Learner(model._learner.settings, keys, state, description["capped"])
    return model


def _to_json(name: Hashable) -> Any:
    if isinstance(name, tuple):
        return [_to_json(part) for part in name]
    if isinstance(name, np.generic):
        name = name.item()
    if name is None or isinstance(name, str | int | float):
        return name
    raise TypeError(f"a snapshot needs feature names that are text or numbers, not {name!r}")


def _from_json(name: Any) -> Hashable:
    return tuple(map(_from_json, name)) if isinstance(name, list) else name
