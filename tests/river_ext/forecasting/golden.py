"""Write the forecaster's golden snapshots: `python -m tests.river_ext.forecasting.golden`.

The file of a version that was released never changes.
"""

import base64
import json
import pickle
from pathlib import Path

from river_ext import RobustForecaster, TopKFilter
from river_ext.forecasting.memory import VERSION
from tests.river_ext.forecasting.series import HOUR, MINUTE, daily, times

PATH = Path(__file__).parents[2] / "golden" / f"forecaster_v{VERSION}.json"
# The options, the seconds between rows, and the row at which it is saved.
MODELS = {
    "warming": ({}, HOUR, 9),
    "in_a_fault": ({"timezone": "Europe/Paris"}, HOUR, 420),
    "shifted": ({"filter": TopKFilter(8, 400), "confidence_level": 0.8}, 5 * MINUTE, 560),
    "angle": ({"circular": 360}, HOUR, 100),
}


def trained(name):
    """The model, and the values and times that follow."""
    options, every, saved = MODELS[name]
    t = times(900, every)
    y = daily(t).round(2)
    y[400:600] += 40
    model = RobustForecaster(**options)
    model.learn_many(y[:saved], t[:saved])
    return model, y[saved:], t[saved:]


def entry(name):
    model, y, t = trained(name)
    return {
        "snapshot": model.to_dict(),
        "pickle": base64.b64encode(pickle.dumps(model, 4)).decode(),
        "forecast": model.forecast(3),
        "last_prediction": model.observe_many(y, t).prediction[-1],
    }


if __name__ == "__main__":
    PATH.write_text(json.dumps({name: entry(name) for name in MODELS}, indent=1) + "\n")
