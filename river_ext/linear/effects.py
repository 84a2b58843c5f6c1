"""What a model has learned, in a form that people can read."""

import math
from collections.abc import Hashable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from river_ext.linear import tuning
from river_ext.linear.driver import Driver
from river_ext.linear.state import NOISE, TARGET
from river_ext.linear.times import DAY, WEEK


class Effect(NamedTuple):
    at: np.ndarray
    value: np.ndarray
    in_use: bool  # False while the model predicts as well without it


def curves(model: Any) -> dict[Hashable, Effect]:
    """The prediction over each curved feature's range, with all else at its usual value."""
    columns, found = model._learner.memory.fits[0].columns, {}
    profiles = list(_profiles(model._learner))
    usual = [
        np.average(knots["value"], weights=knots["mass"] + 1e-9) * in_use
        for _, knots, in_use in profiles
    ]
    for (profile, knots, in_use), own in zip(profiles, usual, strict=True):
        if not profile["period"]:
            column = columns[profile["slot"]]
            at = np.unique(np.clip(knots["at"], column["low"], column["high"]))
            line = columns["weight"][TARGET] + column["weight"] * (at - column["center"])
            bend = in_use * np.interp(at, knots["at"], knots["value"])
            name = model._learner.features.name_of(profile["slot"])
            found[name] = Effect(at, line + bend + sum(usual) - own, in_use)
    return found


def seasons(model: Any) -> dict[float, Effect]:
    """What each season adds, around zero, by the seconds since midnight or since Monday's."""
    found = {}
    for profile, knots, in_use in _profiles(model._learner):
        period, seen = float(profile["period"]), knots["mass"] > knots["mass"].max() / 20
        if period and seen.any():
            thursday = 3 * DAY * (period == WEEK)  # Unix time began on one.
            at = (np.arange(len(knots)) * period / len(knots) + thursday)[seen] % period
            value = knots["value"][seen][at.argsort()]
            found[period] = Effect(np.sort(at), value - value.mean(), in_use)
    return found


def noise(model: Any) -> float:
    """The size of a usual error, in the target's unit."""
    return float(model._learner.memory.fits[0].summary["noise"][0])


def usual_row(model: Any) -> dict[Hashable, float]:
    """The mean of each numeric feature."""
    means = model._learner.memory.fits[0].columns["mean"]
    slots = model._learner.features.slots
    return {name: float(means[slot]) for (name, text), slot in slots.items() if text is None}


def terms(learner: Driver, x: Mapping[Any, Any], t: Any) -> list[tuple[str, float, float, float]]:
    """The name, value, weight and contribution of each part of a prediction."""
    state, columns = learner.memory.state, learner.memory.fits[0].columns
    labels, total = learner.features.labels(), learner.margin(x, t)
    slots = [*range(1, learner.features.first_slot), *dict(sorted(learner.features.read(x)[0]))]
    added = (columns["weight"][slots] * state.entries["deviation"][1 : 1 + len(slots)]).tolist()
    values, found = state.entries["value"][1 : 1 + len(slots)].tolist(), []
    for profile, _, in_use in _profiles(learner):
        if in_use and profile["period"] and t is not None:
            name = {DAY: "day", WEEK: "week"}.get(profile["period"], f"{profile['period']:g}s")
            found.append((f"season={name}", 1.0, profile["value"], profile["value"]))
        elif in_use and profile["slot"] in slots:
            added[slots.index(profile["slot"])] += profile["value"]
    for slot, value, amount in zip(slots, values, added, strict=True):
        found.append((str(labels[slot - 1]), value, columns["weight"][slot], amount))
    baseline = total - math.fsum(term[-1] for term in found)
    return [("Baseline", 1.0, baseline, baseline), *found]


def _profiles(learner: Driver) -> Iterator[tuple[Any, np.ndarray, bool]]:
    """Each season and curve that has knots, with them and whether it is in use."""
    fit, profiles = learner.memory.fits[0], learner.memory.state.profiles
    for profile, shape in zip(profiles[NOISE + 1 :], fit.shapes[NOISE + 1 :], strict=True):
        if shape["count"] > 1:
            knots = fit.knots[profile["start"] :][: shape["count"]]
            yield profile, knots, bool(shape["skill"] > tuning.SKILL)
