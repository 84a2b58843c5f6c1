"""The page around the data: an escaping template."""

import functools
from collections.abc import Mapping
from importlib import resources
from pathlib import PurePath
from typing import Any, NamedTuple

import jinja2
import pyarrow as pa
from markupsafe import Markup

from beam_robust.cli import wording


class Report(NamedTuple):
    """The page, its incidents as `rank_incidents` gives them, and the rows to keep for it."""

    html: str
    incidents: Mapping[str, Any]
    kept: pa.Table


def render(summary: Mapping[str, Any], context: Mapping[str, Any], kept: pa.Table) -> Report:
    """Fill the context's `template`. Everything in `summary` and `context` is escaped."""
    shared = {"summary": summary, "job": summary["job"], "plotly_js": plotly_js}
    html = _environment().get_template(context["template"]).render({**shared, **context})
    return Report(html, context["incidents"], kept)


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    environment.filters.update(
        number=wording.number,
        exact=wording.exact,
        counted=wording.counted,
        basis=wording.basis,
        label_names=_label_names,
        shortened=_shortened,
        percent=wording.percent,
        moment=wording.moment,
        duration=wording.duration,
        file_name=lambda path: PurePath(path).name,
    )
    return environment


def _shortened(name: str, length: int = 200) -> str:
    """Keeps both ends, since keys often differ only in the last.

    >>> _shortened("plant/line-3/sensor-017", 14)
    'plan…ensor-017'
    """
    head = length // 3
    return name if len(name) <= length else f"{name[:head]}…{name[head + 1 - length :]}"


def _label_names(job: Mapping[str, Any]) -> tuple[str, str]:
    """Those of a classifier's 0 and 1."""
    return (f"not {job['positive']}", job["positive"]) if job.get("positive") else ("no", "yes")


def plotly_js() -> Markup:
    """The library that draws the charts."""
    bundle = resources.files("plotly") / "package_data" / "plotly.min.js"
    return Markup(bundle.read_text(encoding="utf-8"))
