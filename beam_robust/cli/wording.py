"""How the report and the console write numbers and times."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from river_ext.notices.wording import counted, duration, exact, name, number

__all__ = ["basis", "counted", "duration", "exact", "moment", "name", "number", "percent"]


def basis(job: Mapping[str, Any]) -> str:
    """What a `learn` job predicts from.

    >>> basis({"features": ["wind"], "lags": 2, "seasons": True})
    'wind, 2 earlier values, the time of day and week'
    """
    if job.get("forecaster"):
        return "its own past"
    lags = [counted(job["lags"], "earlier value")] if job.get("lags") else []
    peers = ["its peers"] if job.get("peers") else []
    seasons = ["the time of day and week"] if job.get("seasons") else []
    return ", ".join([*job.get("features", ()), *peers, *lags, *seasons])


def percent(part: float | None, whole: float = 1) -> str:
    """A share that is never rounded to nothing."""
    if part is None or not whole:
        return "–"
    return "<0.01%" if 0 < part / whole < 1e-4 else f"{100 * part / whole:.2f}%"


def moment(milliseconds: int) -> str:
    """A Unix time in UTC, with seconds only if it has any."""
    unit: Any = "s" if milliseconds % 60_000 else "m"
    return str(np.datetime64(milliseconds, "ms").astype(f"datetime64[{unit}]")).replace("T", " ")
