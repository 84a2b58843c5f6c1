"""Writes the golden file of a new format: `python -m tests.river_ext.pooling.golden`."""

import base64
import json
import pickle
from pathlib import Path

from river_ext import PooledRegressor
from river_ext.linear import storage
from tests.river_ext.pooling.fleets import fleet, observed, predicted

FOLDER = Path(__file__).parents[2] / "golden"
ROWS, _ = fleet(5, 220)


def main():
    model = PooledRegressor()
    observed(model, ROWS[:200])
    golden = {
        "snapshot": model.to_dict(),
        "pickle": base64.b64encode(pickle.dumps(model)).decode(),
        "next": predicted(model, ROWS[200:]).tolist(),
    }
    (FOLDER / f"pooled_v{storage.VERSION}.json").write_text(json.dumps(golden) + "\n")


if __name__ == "__main__":
    main()
