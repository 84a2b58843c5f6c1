"""`beam-robust inspect`: saved models in words and tables."""

import difflib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from rich.table import Table
from river import base

from beam_robust.cli import wording
from beam_robust.cli.console import show
from beam_robust.cli.errors import UserError
from beam_robust.cli.jobs.incidents import as_record
from beam_robust.cli.jobs.resume import earlier_job
from beam_robust.cli.report.sentences import sentence
from beam_robust.cli.wording import counted, number
from beam_robust.cli.writing.manifest import Manifest
from beam_robust.fleet.models import Keyed
from beam_robust.fleet.pooling import shared_key
from beam_robust.integrations.saved_models import Saved, latest_models, read_snapshots
from river_ext import Incident, Peers, RobustChannels, RobustMulticlassClassifier
from river_ext.linear import effects
from river_ext.linear.times import DAY
from river_ext.monitor.judging import is_forecaster
from river_ext.monitor.monitor import from_entry, limits_of
from river_ext.pooling import Deviation, SharedModel
from river_ext.pooling.estimators import pooled_from

_MOST_LISTED = 50
_CURVE_POINTS = 7
_WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")


def show_models(folder: str, wanted: Sequence[str]) -> None:
    """Describes the wanted keys, or the only one. Otherwise lists them."""
    job = earlier_job(Manifest.load(folder))
    keys = sorted({key for key, _ in read_snapshots(folder)})
    for key in sorted(set(wanted).difference(keys)):
        near = ", ".join(map(repr, difflib.get_close_matches(key, keys[:10_000]) or keys[:3]))
        raise UserError(f"{folder} has no model for {key!r}. Its keys include {near}.")
    if not wanted and len(keys) != 1:
        _list(latest_models(folder, set(keys[:_MOST_LISTED])), len(keys))
        return
    latest = latest_models(folder, {*(wanted or keys), shared_key(None)})
    for key in wanted or keys:
        model = latest[key].model
        show(f"{key!r} has seen {counted(model.n_seen, 'row')}.")
        if isinstance(model, Deviation):
            _describe_deviation(model, latest.get(shared_key(None)))
        elif isinstance(model, Peers):
            show("It keeps the common scale of a group of peers, for each key's feature (peers).")
        elif isinstance(model, RobustChannels):
            widths = ([str(name), number(width)] for name, width in model.widths.items())
            _table(
                "How far each channel usually is from its expected value",
                ["channel", "width"],
                widths,
            )
        elif isinstance(model, SharedModel):
            _describe(model.model, noise=model.noise)
            spreads = ([str(name), number(spread)] for name, spread in model.spreads.items())
            _table("How keys differ", ["in", "standard deviation"], spreads)
        elif is_forecaster(model):
            _describe_series(model)
        elif isinstance(model, RobustMulticlassClassifier):
            for label, own in model.classifiers.items():
                show(f"\nFor {label!r} against the rest:")
                _describe(own, noise=0.0)
        else:
            _describe(model, noise=effects.noise(model))
        _describe_incidents(_open_incidents(latest[key]), job, isinstance(model, RobustChannels))


def _list(latest: Mapping[str, Saved], count: int) -> None:
    rows = (
        [repr(key), f"{saved.model.n_seen:,}", ", ".join(i.kind for i in _open_incidents(saved))]
        for key, saved in sorted(latest.items())
    )
    more = f"; the first {len(latest)}" * (count > len(latest))
    _table(counted(count, "model") + more, ["key", "rows", "open incident"], rows)
    show("\nName one with --key to see what it has learned.")


def _describe(model: Any, noise: float) -> None:
    if isinstance(model, base.Classifier):
        show("It classifies, so the numbers below are log-odds.")
    elif noise:
        show(f"Its noise, the size of a usual error, is {number(noise)}.")
    weights = [[str(name), number(weight)] for name, weight in model.weights.items()]
    weights.append(["(intercept)", number(model.intercept)])
    _table("Weights: what one more unit adds, before any curve", ["feature", "weight"], weights)
    for name, curve in effects.curves(model).items():
        if curve.in_use:
            at = np.linspace(curve.at[0], curve.at[-1], _CURVE_POINTS)
            points = zip(at, np.interp(at, curve.at, curve.value), strict=True)
            rows = (map(number, point) for point in points)
            _table(f"Curve of {name}, with all else as usual", [str(name), "prediction"], rows)
    for period, season in effects.seasons(model).items():
        if season.in_use:
            low, high = (
                f"{season.value[index]:+.4g} at {_when(season.at[index], period)}"
                for index in (season.value.argmin(), season.value.argmax())
            )
            show(f"\nSeason of {wording.duration(period)}: from {low} to {high}.")


def _describe_series(model: Any) -> None:
    ahead = model.forecast_table(_CURVE_POINTS)
    show(f"It has {'no' if model.wandering else 'a'} usual level.")
    for period in model.periods:
        show(f"A cycle of {wording.duration(period)} helps to predict it.")
    rows = (
        [wording.moment(round(t * 1000)), *map(number, figures)]
        for t, *figures in zip(*ahead.values(), strict=True)
        if t == t
    )
    _table("Its next rows", ["UTC", "prediction", "lower", "upper"], rows)


def _describe_deviation(deviation: Deviation, shared: Saved | None) -> None:
    show("It is pooled. The weights and curves are under the keys that begin with '(shared)'.")
    if shared is not None:
        pooled, key = pooled_from(shared.model, {True: deviation}, ("key",)), ("key",)
        usual = effects.usual_row(shared.model.model)
        own, new = (pooled.observe_one(usual | {key: it}, None).prediction for it in (True, False))
        show(f"For a usual row it predicts {number(own, new)}, and a new key {number(new, own)}.")
    show(f"Its noise is {deviation.noise_ratio:.2f} times that of the other keys.")


def _open_incidents(saved: Saved) -> list[Incident]:
    if (entry := saved.snapshot.get("monitor")) is None:
        return []
    return Keyed(saved.model, from_entry(entry)[0], limits_of(entry)).open_incidents()


def _describe_incidents(
    incidents: Sequence[Incident], job: Mapping[str, Any], has_channels: bool
) -> None:
    for each in incidents:
        start, stop = round(each.start * 1000), round(each.end * 1000)
        told = sentence(
            as_record(each, has_channels) | {"start": start, "stop": stop, "n_rows": each.rows}, job
        )
        what = "incident" if each.alert_at is None else "alert"
        show(f"\nOpen {what} since {wording.moment(start)} UTC: {told}")
    show("" if incidents else "\nNo incident is open.\n")


def _when(seconds: float, period: float) -> str:
    day, minutes = divmod(round(seconds / 60), 24 * 60)
    return f"{_WEEKDAYS[day % 7]} " * (period > DAY) + f"{minutes // 60:02}:{minutes % 60:02}"


def _table(title: str, header: Sequence[str], rows: Iterable[Iterable[str]]) -> None:
    table = Table(*header, box=None)
    for row in rows:
        table.add_row(*row)
    show(f"\n{title}")
    show(table)
