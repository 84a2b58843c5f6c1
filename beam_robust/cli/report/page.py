"""The page around the data: an escaping template, and how it writes numbers and times."""

import math
from collections.abc import Mapping
from importlib import resources
from pathlib import PurePath
from typing import Any

import jinja2
import numpy as np
from markupsafe import Markup

MAX_LISTED_KEYS = 5_000
_UNITS = {"day": 86_400, "hour": 3_600, "minute": 60, "second": 1}


def render(template: str, summary: Mapping[str, Any], **context: Any) -> str:
    """Fill a template. Everything in `summary` and `context` is escaped."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    environment.filters.update(
        number=_number,
        exact="{:,.10g}".format,
        counted=_counted,
        percent=_percent,
        moment=_moment,
        duration=_duration,
        file_name=lambda path: PurePath(path).name,
    )
    return environment.get_template(template).render(
        summary=summary, job=summary["job"], plotly_js=_plotly_js, **context
    )


def _plotly_js() -> Markup:
    bundle = resources.files("plotly") / "package_data" / "plotly.min.js"
    return Markup(bundle.read_text(encoding="utf-8"))


def _number(value: float | None, beside: float | None = None) -> str:
    """A short form, with enough digits to differ from the number that it stands beside.

    >>> _number(1048.36058), _number(0.012345), _number(1_700_000.25, 1_700_000.5), _number(None)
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


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _percent(part: float | None, whole: float = 1) -> str:
    if part is None or not whole:
        return "–"
    return "<0.01%" if 0 < part / whole < 1e-4 else f"{100 * part / whole:.2f}%"


def _moment(milliseconds: int) -> str:
    unit: Any = "s" if milliseconds % 60_000 else "m"
    return str(np.datetime64(milliseconds, "ms").astype(f"datetime64[{unit}]")).replace("T", " ")


def _duration(seconds: float) -> str:
    """In the largest unit of which it holds two, or exactly one.

    >>> _duration(86_400), _duration(5_400), _duration(0.25)
    ('1 day', '90 minutes', '0.25 seconds')
    """
    for unit, length in _UNITS.items():
        if seconds == length or seconds >= 2 * length:
            return _counted(round(seconds / length), unit)
    return f"{seconds:g} seconds"
