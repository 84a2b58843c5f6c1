"""What a fleet's steps share of the transform's options, and the checks of those."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from numbers import Real
from typing import Any

from apache_beam.utils.timestamp import Duration, Timestamp

from ..blocks.block import Sources
from ..rows import field_names

Seconds = float | timedelta | Duration
Moment = float | str | datetime | Timestamp

_LONGEST = timedelta(days=365_000)
_DURATIONS = ("max_delay", "allowed_lateness", "snapshot_every", "expire_after", "max_future")


@dataclass(kw_only=True)
class Options:
    """See `LearnPerKey`. Durations are in microseconds, and `learn_until` in Unix seconds.

    Attributes:
        template: The packed model that a new key copies.
        watched: What a monitor keeps records of.
        group: The field that names a row's pool or its peers, if there are several groups.
        rules: The packed pages of a `Rulebook`, if there are any.
        asked_at: With delayed labels, the field that says when a row's features were seen.
        new_after: The time after which it is known that a warm start's run had none of the rows.
        takes_options: Whether the user chose the template, so that saved models follow it.
    """

    template: bytes
    model_name: str
    target: str | None
    features: tuple[str, ...]
    sources: Sources
    order: str
    max_delay: int
    allowed_lateness: int
    snapshot_every: int
    expire_after: int | None
    max_future: int | None
    with_interval: bool
    with_expected: bool
    columnar: bool
    monitor: bool
    sensitivity: float
    watched: int
    learn_until: float | None
    group: str | None
    horizon: int | timedelta | None = None
    asked_at: str | None = None
    new_after: int | None = None
    takes_options: bool = True
    bounded: bool = False
    rules: bytes = b""
    peers: bool = False

    @property
    def fields(self) -> tuple[str, ...]:
        """Every field that the model reads."""
        return self.features if self.target is None else (self.target, *self.features)

    def display_data(self) -> dict[str, Any]:
        """The options as a runner's console shows them."""
        return {
            "model": self.model_name,
            "target": self.target or "",
            "features": ", ".join(self.features),
            "order": self.order,
            "with_interval": self.with_interval,
            **({"sensitivity": self.sensitivity} if self.monitor else {}),
            **{name: vars(self)[name] / 1e6 for name in _DURATIONS if vars(self)[name]},
        }


def feature_names(features: Iterable[str], target: str | None) -> tuple[str, ...]:
    """Check the `features` option."""
    names = field_names("features", features)
    if target is None and not names:
        raise ValueError("with no target, features must name the channels")
    if target in names:
        raise ValueError(
            f"the target {target!r} is also among the features; "
            "to predict from its past values, give the model lags"
        )
    return names


def micros(option: str, duration: Any, least: float = 0.001) -> int:
    if isinstance(duration, timedelta):
        seconds = duration.total_seconds()
    elif isinstance(duration, Real | Duration) and not isinstance(duration, bool):
        seconds = float(duration)
    else:
        raise TypeError(f"{option} must be seconds or a timedelta, not {duration!r}")
    if not least <= seconds <= _LONGEST.total_seconds():
        raise ValueError(f"{option} must be from {least} s to 1,000 years, not {duration!r}")
    # Runners keep timers in whole milliseconds.
    return round(seconds * 1000) * 1000
