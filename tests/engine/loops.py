"""Plain loops that an earlier release can run too, whose young models learned a little otherwise.

As a script it is started in that release's folder, so it imports nothing of today's tests.
"""

import json
import subprocess
import sys
from pathlib import Path

import river_ext


def call_in(release, function, argument):
    source = Path(__file__).read_text()
    line, text = [sys.executable, "-c", source, function.__name__], json.dumps(argument)
    done = subprocess.run(line, cwd=release, input=text.encode(), check=True, capture_output=True)
    return json.loads(done.stdout)


def monitored(rows, monitors, **options):
    """Each row's verdict, and the incidents. A new turbine is added to `monitors`."""
    verdicts, told = [], []
    for row in rows:
        if (key := row["turbine"]) not in monitors:
            model = river_ext.RobustLinearRegression()
            monitors[key] = river_ext.Monitor(model, key=key, **options)
        features = {"wind": row["wind"], "temp": row["temp"]}
        verdict, incidents = monitors[key].observe_one(features, row["power"], t=row["at"])
        verdicts.append(verdict)
        told += incidents
    return verdicts, told


def fleet(rows):
    """Those, and each turbine's monitor once it is silent."""
    verdicts, told = monitored(rows, monitors := {})
    told += [each for m in monitors.values() for each in m.advance(rows[-1]["at"] + 10)]
    return verdicts, told, {key: monitor.to_dict() for key, monitor in monitors.items()}


def pool(steps):
    """Each offer's prediction."""
    model, predictions = river_ext.PooledClassifier(key="user"), {}
    for name, x, clicked in steps:
        if clicked is None:
            predictions[name] = model.predict_proba_one(x)[True]
        else:
            model.learn_one(x, clicked)
    return predictions


if __name__ == "__main__":
    json.dump(globals()[sys.argv[1]](json.load(sys.stdin)), sys.stdout)
