"""The two forms of any model's snapshot: a description in JSON, and its state as bytes.

The bytes are the version, and then, through zlib, the description as one line and the state.
Neither form can run code.
"""

import abc
import base64
import contextlib
import json
import zlib
from collections.abc import Hashable, Iterator, Mapping
from typing import Any, Self

import numpy as np

LATEST = 3  # Of all models' versions.
MAX_STATE_BYTES = 256 * 2**20

Opened = tuple[int, Mapping[str, Any], bytes]  # The version, the description and the state.


class Stored(abc.ABC):
    """Both forms of a snapshot, for a model that can give its parts and take them back."""

    _zlib_level = 1

    @abc.abstractmethod
    def _parts(self) -> Opened: ...

    @classmethod
    @abc.abstractmethod
    def _restored(cls, version: int, description: Mapping[str, Any], state: bytes) -> Self: ...

    def to_dict(self) -> dict[str, Any]:
        """A versioned snapshot in plain JSON types, for `river_ext.from_dict`."""
        version, description, state = self._parts()
        text = base64.b64encode(zlib.compress(state, 1)).decode()
        return {"version": version, **description, "state": text}

    def to_bytes(self) -> bytes:
        """The same as bytes, for `from_bytes`."""
        version, description, state = self._parts()
        line = json.dumps(description, separators=(",", ":")).encode()
        return bytes([version]) + zlib.compress(line + b"\n" + state, self._zlib_level)

    @classmethod
    def from_dict(cls, snapshot: Mapping[str, Any]) -> Self:
        """The reverse of `to_dict`."""
        with reading(snapshot):
            state = inflate(base64.b64decode(snapshot["state"], validate=True))
            return cls._restored(snapshot["version"], snapshot, state)

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        """The reverse of `to_bytes`."""
        check_version(data[0])
        line, _, state = inflate(data[1:]).partition(b"\n")
        return cls._restored(data[0], json.loads(line), state)


class _DamagedError(ValueError):
    """One snapshot may hold another, and is said to be damaged only once."""


def check_version(version: Any, latest: int = LATEST) -> None:
    if version not in range(1, latest + 1):
        raise ValueError(
            f"the model has format version {version!r}, and this release of beam-robust reads "
            f"up to version {latest}: upgrade it"
        )


@contextlib.contextmanager
def reading(snapshot: Any) -> Iterator[None]:
    """Check a snapshot's version, and turn whatever goes wrong with it into a ValueError."""
    if not isinstance(snapshot, Mapping) or "version" not in snapshot:
        raise ValueError("this is not a model snapshot: expected the dict that to_dict() gives")
    check_version(snapshot["version"])
    try:
        yield
    except _DamagedError:
        raise
    except (KeyError, IndexError, TypeError, ValueError, AttributeError, zlib.error) as error:
        raise _DamagedError(f"the snapshot is damaged: {error!r}") from error


def inflate(data: bytes) -> bytes:
    inflater = zlib.decompressobj()
    inflated = inflater.decompress(data, MAX_STATE_BYTES)
    if not inflater.eof:
        raise ValueError(f"its state is cut short, or larger than {MAX_STATE_BYTES:,} bytes")
    return inflated


def require(sound: bool | np.bool_) -> None:
    """Kernels do not check their indexes, so every stored number that is used as one is checked."""
    if not sound:
        raise ValueError("its state does not match its options and features")


def to_json(name: Hashable) -> Any:
    if isinstance(name, tuple):
        return [to_json(part) for part in name]
    if isinstance(name, np.generic):
        name = name.item()
    if name is None or isinstance(name, str | int | float):
        return name
    raise TypeError(f"a snapshot needs feature names that are text or numbers, not {name!r}")


def from_json(name: Any) -> Hashable:
    return tuple(map(from_json, name)) if isinstance(name, list) else name
