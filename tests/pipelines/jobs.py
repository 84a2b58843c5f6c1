"""Run a job on a file, and read what it wrote."""

import json
from importlib import resources

WEATHER = resources.files("beam_robust.cli") / "data/nyc_weather.csv.gz"
GLITCH = "2013-02-12T08:00:00"


def run(job, path, folder):
    job.main(["--input", str(path), "--output", str(folder)])
    return {
        output.name: [
            json.loads(line) for part in output.iterdir() for line in part.read_text().splitlines()
        ]
        for output in folder.iterdir()
    }
