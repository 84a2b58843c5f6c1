"""Read a linear model back from JSON or bytes. Neither form can run code."""

import base64
import contextlib
import json
import math
import zlib
from collections.abc import Hashable, Iterator, Mapping
from typing import Any

from river_ext import migration
from river_ext.linear import (
    RobustLinearModel,
    RobustLinearRegression,
    RobustLogisticRegression,
    driver,
)
from river_ext.linear.options import filter_from
from river_ext.linear.storage import VERSION, check_version

MAX_STATE_BYTES = 256 * 2**20

_MODELS = {kind.__name__: kind for kind in (RobustLinearRegression, RobustLogisticRegression)}


def from_dict(snapshot: Mapping[str, Any]) -> Any:
    """The reverse of a linear model's `to_dict()`."""
    with reading(snapshot):
        state = inflate(base64.b64decode(snapshot["state"], validate=True))
        return _restore(snapshot["version"], snapshot, state)


@contextlib.contextmanager
def reading(snapshot: Any) -> Iterator[None]:
    """Check a snapshot's version, and turn whatever goes wrong with it into a ValueError."""
    if not isinstance(snapshot, Mapping) or "version" not in snapshot:
        raise ValueError("this is not a model snapshot: expected the dict that to_dict() gives")
    check_version(snapshot["version"])
    try:
        yield
    except (KeyError, IndexError, TypeError, ValueError, AttributeError, zlib.error) as error:
        raise ValueError(f"the snapshot is damaged: {error!r}") from error


def from_bytes(data: bytes) -> Any:
    check_version(data[0])
    description, _, state = inflate(data[1:]).partition(b"\n")
    return _restore(data[0], json.loads(description), state)


def inflate(data: bytes) -> bytes:
    inflater = zlib.decompressobj()
    inflated = inflater.decompress(data, MAX_STATE_BYTES)
    if not inflater.eof:
        raise ValueError(f"its state is cut short, or larger than {MAX_STATE_BYTES:,} bytes")
    return inflated


def _restore(version: int, description: Mapping[str, Any], state: bytes) -> RobustLinearModel:
    given: dict[str, Any] = {
        name: from_json(value) for name, value in description["options"].items()
    }
    given["filter"] = filter_from(given["filter"])
    if given["half_life"] is None:
        given["half_life"] = math.inf
    model = _MODELS[description["model"]](**given)
    options, capped = model._learner.options, description["capped"]
    keys = [(from_json(name), category) for name, category in description["features"]]
    if version == VERSION:
        model._learner = driver.restore(version, options._asdict(), keys, capped, state)
    else:
        model._learner = migration.from_version_1(options, keys, capped, state)
    return model


def from_json(name: Any) -> Hashable:
    return tuple(map(from_json, name)) if isinstance(name, list) else name
