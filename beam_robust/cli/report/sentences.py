"""The notices' sentences, for the command's jobs and records."""

import json
from collections.abc import Mapping
from typing import Any

from river_ext.notices.sentences import UNNAMED, Sentences


def sentences_for(job: Mapping[str, Any]) -> Sentences:
    """From the `job` of a summary. Where columns are sensors, the key names the column."""
    if job.get("channels") or "clusters" in job:
        return Sentences(None)
    target = None if job.get("sensors") else job.get("target")
    return Sentences(target or UNNAMED, bool(job.get("classify")))


def involved(incident: Mapping[str, Any]) -> Any:
    """A record's channels, which the command keeps as JSON."""
    return json.loads(incident.get("channels") or "[]")


def sentence(incident: Mapping[str, Any], job: Mapping[str, Any]) -> str:
    """Of a report's record, whose `start`, `stop` and `gap` are milliseconds."""
    times = {"start": incident["start"], "end": incident["stop"], "gap": incident.get("gap", 0)}
    fields = {"rows": incident["n_rows"], "channels": involved(incident)}
    seconds = {name: time / 1000 for name, time in times.items()}
    return sentences_for(job).of({**incident, **fields, **seconds})
