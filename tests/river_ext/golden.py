"""Write the present version's golden snapshots and pickles: `python -m tests.river_ext.golden`.

The files of a version that was released never change.
"""

import base64
import json
import pickle

from river import base, linear_model, preprocessing

from river_ext import FilteredClassifier, FilteredRegressor, TopKFilter
from river_ext.linear import storage
from tests.river_ext.test_snapshots import GOLDEN, MODELS, predict, stream, trained


def regressor():
    return FilteredRegressor(preprocessing.StandardScaler() | linear_model.LinearRegression())


def classifier():
    scaled = preprocessing.StandardScaler() | linear_model.LogisticRegression()
    return FilteredClassifier(scaled, filter=TopKFilter(8, 400))


# A wrapper, and the row at which it is saved.
WRAPPERS = {
    "wrapper_warming": (regressor, 9),
    "wrapper_in_a_contest": (regressor, 360),
    "wrapper_parked": (regressor, 420),
    "wrapper_of_labels_warming": (classifier, 9),
    "wrapper_of_labels": (classifier, 250),
}
PICKLED = ["warming", "parked", "in_a_contest", "seasonal_labels", *WRAPPERS]


def unbroken(name):
    """A model or a wrapper as it was saved, and the rows that follow."""
    if name in MODELS:
        return trained(name)
    build, count = WRAPPERS[name]
    model = build()
    # river's scaler takes no text.
    rows = stream(isinstance(model, base.Classifier))
    rows = [(x | {"site": float(x["site"] == "a")}, y) for x, y in rows]
    for row in rows[:count]:
        model.learn_one(*row)
    return model, rows[count:]


def snapshot(name):
    model, ((x, _, *weight_and_time), *_) = trained(name)
    t = weight_and_time[-1] if weight_and_time else None
    return {
        "snapshot": model.to_dict(),
        "bytes": base64.b64encode(model.to_bytes()).decode(),
        "n_seen": model.n_seen,
        "weights": model.weights,
        "intercept": model.intercept,
        "row": x,
        "t": t,
        "prediction": predict(model, x, t),
    }


def pickled(name):
    model, rest = unbroken(name)
    data = base64.b64encode(pickle.dumps(model, protocol=4)).decode()
    return {"pickle": data, "prediction": model.observe_one(*rest[0]).prediction}


if __name__ == "__main__":
    for stem, save, names in (("snapshots", snapshot, MODELS), ("pickles", pickled, PICKLED)):
        text = json.dumps({name: save(name) for name in names}, indent=1)
        (GOLDEN / f"{stem}_v{storage.VERSION}.json").write_text(text + "\n")
