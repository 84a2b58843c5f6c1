"""A key's state between two runs on bounded input. It goes to a user's folder, so it is JSON."""

import json
from typing import Any

import numpy as np

VERSION = 3
SAVED = "saved"  # The tag of a step's `(key id, JSON)` pairs.


def to_json(**fields: Any) -> bytes:
    return json.dumps({"version": VERSION, **fields}, default=np.ndarray.tolist).encode()


def from_json(data: bytes | str) -> dict[str, Any]:
    fields = json.loads(data)
    if fields["version"] not in (2, VERSION):
        raise ValueError(
            f"it has format {fields['version']}, and this release reads 2 and {VERSION}"
        )
    return fields
