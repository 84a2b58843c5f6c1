"""A target with no features and no `--lags`: the forecaster, and its `forecasts/`."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any

import click
import pyarrow as pa

from beam_robust import Forecast
from beam_robust.cli.jobs.base import columns_of, known, with_columns
from beam_robust.cli.writing.parts import Output

_NEED_A_REGRESSION = ("features", "channels", "classify", "pool", "peers", "learn_until")


def chosen(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options, with `forecaster`. Its summary has no features, lags or seasons."""
    lags, seasons = options.get("lags"), options.get("seasons")
    is_new = lags is None and seasons is not False
    is_saved = bool(options["resume"]) and lags == 0 and not seasons
    if (is_new or is_saved) and not any(map(options.get, _NEED_A_REGRESSION)):
        if is_new:
            note = "With no --features or --lags, the target is predicted from its own past."
            options["notes"].append(note)
        return {**options, "forecaster": True, "lags": 0, "seasons": False, "curves": False}
    if is_saved and options.get("learn_until") and not options["features"]:
        raise click.UsageError("--learn-until needs new models: these would follow wear.")
    for name in filter(options.get, ("horizon", "circular")):
        raise click.UsageError(
            f"--{name} is for a number that is predicted from its own past: with no --features, "
            "--lags, --no-seasons, --pool, --peers or --learn-until, "
            "and models that were learned so."
        )
    return {**options, "forecaster": False}


def horizon_of(given: int | float | None) -> int | timedelta | None:
    """From the option, in which a float is seconds."""
    return timedelta(seconds=given) if isinstance(given, float) else given


def _as_written(forecasts: pa.Table) -> pa.Table:
    """The ends are empty after a key's first few rows, where they are infinite."""
    return with_columns(forecasts, {name: known(forecasts[name]) for name in ("lower", "upper")})


FORECASTS = Output("forecasts", pa.schema(columns_of(Forecast)), _as_written)
