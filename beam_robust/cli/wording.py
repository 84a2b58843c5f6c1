"""How the report and the console write numbers and times."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

_UNITS = {"day": 86_400, "hour": 3_600, "minute": 60, "second": 1}


def number(value: float | None, beside: float | None = None) -> str:
    """A short form, with enough digits to differ from the number that it stands beside.

    >>> number(1048.36058), number(0.012345), number(1_700_000.25, 1_700_000.5), number(None)
    ('1,048', '0.01235', '1,700,000.25', '–')
    """
    if value is None or not math.isfinite(value):
        return "–"
    digits = 4
    if 1e4 <= abs(value) < 1e12:
        digits = len(str(round(abs(value))))
    if beside is not None and 0 < abs(value - beside) < abs(value):
        digits = max(digits, 2 + math.ceil(math.log10(abs(value / (value - beside)))))
    return f"{value:,.{digits}g}"


def exact(value: float) -> str:
    """In full and without commas, to be searched for or passed to `--sentinel`."""
    return f"{value:.10g}"


def counted(count: int, noun: str) -> str:
    """As in 1 row, or 1,200 rows."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def basis(job: Mapping[str, Any]) -> str:
    """What a `learn` job predicts from.

    >>> basis({"features": ["wind"], "lags": 2, "seasons": True})
    'wind, 2 earlier values, the time of day and week'
    """
    if job.get("forecaster"):
        return "its own past"
    lags = [counted(job["lags"], "earlier value")] if job.get("lags") else []
    seasons = ["the time of day and week"] if job.get("seasons") else []
    return ", ".join([*job.get("features", ()), *lags, *seasons])


def percent(part: float | None, whole: float = 1) -> str:
    """A share that is never rounded to nothing."""
    if part is None or not whole:
        return "–"
    return "<0.01%" if 0 < part / whole < 1e-4 else f"{100 * part / whole:.2f}%"


def moment(milliseconds: int) -> str:
    """A Unix time in UTC, with seconds only if it has any."""
    unit: Any = "s" if milliseconds % 60_000 else "m"
    return str(np.datetime64(milliseconds, "ms").astype(f"datetime64[{unit}]")).replace("T", " ")


def duration(seconds: float) -> str:
    """In the largest unit of which it holds two, or exactly one.

    >>> duration(86_400), duration(5_400), duration(0.25)
    ('1 day', '90 minutes', '0.25 seconds')
    """
    for unit, length in _UNITS.items():
        if seconds == length or seconds >= 2 * length:
            return counted(round(seconds / length), unit)
    return f"{seconds:g} seconds"
