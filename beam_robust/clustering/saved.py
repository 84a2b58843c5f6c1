"""A key's state between two runs on bounded input. It goes to a user's folder, so it is JSON."""

import json
from typing import Any

import numpy as np

VERSION = 2
SAVED = "saved"  # The tag of a step's `(key id, JSON)` pairs.


def to_json(**fields: Any) -> bytes:
    return json.dumps({"version": VERSION, **fields}, default=np.ndarray.tolist).encode()


def from_json(data: bytes | str) -> dict[str, Any]:
    fields = json.loads(data)
    if fields["version"] != VERSION:
        raise ValueError(
            f"it has format {fields['version']}, and this release of beam-robust reads {VERSION}"
        )
    return fields
