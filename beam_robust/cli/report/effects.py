"""What the charted keys' models have learned: each feature's curve, and the seasons."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.special import expit

import river_ext
from beam_robust.cli import wording
from river_ext.linear import effects

from .axes import axis_limits, rounded
from .database import Database, Record
from .forecasts import cycles
from .scatter import Rows, band, latest_rows
from .series import within

MAX_CURVES = 12  # of one key
_POINTS_IN_ALL = 40_000
_NO_ROWS = Rows._make([*np.empty((5, 0)), np.empty(0, bool), np.empty(0)])


def learned_effects(db: Database, job: Mapping[str, Any], series: Sequence[Record]) -> list[Record]:
    """The `curves` and `seasons` of each chart's key, or nothing if there are no `models`."""
    if not (models := _latest_models(db, [each["key"] for each in series])):
        return []
    curves = {} if job.get("forecaster") else {k: effects.curves(m) for k, m in models.items()}
    listed = {
        key: sorted(found, key=lambda name: not found[name].in_use)[:MAX_CURVES]
        for key, found in curves.items()
        if found
    }
    points = _POINTS_IN_ALL // max(1, sum(map(len, listed.values())))
    latest = latest_rows(db, job, list(listed)) if listed and job["features"] else {}

    def curve(chart: Record, name: Any) -> Record:
        effect, rows = curves[chart["key"]][name], latest.get(chart["key"])
        value = expit(effect.value) if job.get("classify") else effect.value
        is_known = rows is not None and name in job["features"]
        own = rows.having(job["features"].index(name)) if rows and is_known else _NO_ROWS
        drawn = _curve(effect.at, value, own, points, chart, alone=has_one_input(job))
        return {"feature": name, "in_use": bool(effect.in_use)} | drawn

    return [
        {
            "curves": [curve(chart, name) for name in listed.get(key, ())],
            "n_curves": len(curves.get(key, ())),
            "since": int(latest[key].time.min()) if key in latest else None,
            "seasons": _seasons(models[key]) if key in models else [],
        }
        for chart in series
        for key in [chart["key"]]
    ]


def has_one_input(job: Mapping[str, Any]) -> bool:
    """Whether targets belong beside the curve as they are, with no other effect to take out."""
    return len(job["features"]) == 1 and not job.get("lags")


def _latest_models(db: Database, keys: Sequence[str]) -> dict[str, Any]:
    """A live job saves a key many times, in files that are named by the time."""
    query = "SELECT key, arg_max(snapshot, place) FROM models WHERE key IN $keys GROUP BY key"
    saved = db.execute(query, {"keys": keys}).fetchall()
    return {key: river_ext.from_dict(json.loads(snapshot)) for key, snapshot in saved}


def _curve(
    at: np.ndarray, value: np.ndarray, rows: Rows, points: int, chart: Record, *, alone: bool
) -> Record:
    """A curve, with up to `points` of the rows and the band around it."""
    y = rows.actual if alone else np.interp(rows.x, at, value) + rows.actual - rows.expected
    below, above = band(rows, at)
    lower, upper = within(value + below, chart), within(value + above, chart)
    x_limits = _spanning(at, rows.x[~rows.flagged], margin=0.02)
    y_limits = _spanning(np.r_[value, lower, upper], y[~rows.flagged], margin=0.05)
    # The curve says nothing beyond its ends, so a row out there cannot be set against it.
    low, high = x_limits if alone else (at[0], at[-1])
    inside = (low <= rows.x) & (rows.x <= high)

    def dots(chosen: np.ndarray, most: int) -> Record:
        some = np.flatnonzero(chosen & inside)[:most]
        exact = rows.flagged[some] & alone
        return {"x": rounded(rows.x[some], x_limits), "y": rounded(y[some], y_limits, exact)}

    return {
        "x_limits": x_limits,
        "y_limits": y_limits,
        "at": rounded(at, x_limits),
        "value": rounded(value, y_limits),
        "lower": rounded(lower, y_limits),
        "upper": rounded(upper, y_limits),
        "learned": dots(~rows.flagged, points * 3 // 4),
        "flagged": dots(rows.flagged, points // 4),
    }


def _spanning(line: np.ndarray, dots: np.ndarray, margin: float) -> tuple[float, float]:
    """An axis for all of a line, and the bulk of the dots."""
    low, high = axis_limits(dots)
    shown = np.r_[line[np.isfinite(line)], dots[(low <= dots) & (dots <= high)]]
    if not shown.size or shown.min() == shown.max():
        return axis_limits(shown)
    room = margin * np.ptp(shown)
    return float(shown.min() - room), float(shown.max() + room)


def _seasons(model: Any) -> list[Record]:
    is_forecaster = isinstance(model, river_ext.RobustForecaster)
    seasons = cycles(model) if is_forecaster else effects.seasons(model)
    return [
        {
            "period": float(period),
            "length": wording.duration(period),
            "in_use": bool(effect.in_use),
            "at": np.round(effect.at).astype(int).tolist(),
            "value": rounded(effect.value, axis_limits(effect.value)),
        }
        for period, effect in sorted(seasons.items())
    ]
