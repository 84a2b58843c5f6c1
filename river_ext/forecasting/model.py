"""The forecaster's river interface."""

import math
from collections.abc import Mapping, Sequence
from datetime import timedelta, tzinfo
from typing import Any, NamedTuple, Self

import numpy as np
from river.time_series.base import Forecaster

from river_ext import envelope, tables
from river_ext._options import number, whole_number
from river_ext.filters.judging import INVALID
from river_ext.forecasting import driver, memory, outlook
from river_ext.linear import times
from river_ext.linear.features import BadRowError
from river_ext.linear.options import Filter, budget_of, checked_filter, filter_from
from river_ext.protocol import MAX_HORIZON, Rows
from river_ext.verdict import REASONS, STATUSES, Status, Verdict, Verdicts, bounds, interval


class _Options(NamedTuple):
    filter: Any  # its constructor's arguments, or None
    circular: float | None
    timezone: str
    confidence_level: float


class RobustForecaster(envelope.Stored, Forecaster):
    """Knows what a series should be, with no features and no tuning, and refuses what is not.

    It finds trends, counters and their resets, steps, the day, the week, times of the month, and
    one cycle of the series' own. `t` is a row's time: a datetime, in UTC if it has no zone, or Unix
    seconds. Rows without one are evenly spaced, and have no calendar.

    Args:
        filter: The budget for outliers, as for `RobustLinearRegression`.
        circular: For angles, a full turn, such as 360.
        timezone: The clock that days follow, such as "Europe/Paris" or "+02:00".
        confidence_level: The share of sound rows that an interval should hold.

    Example:
        >>> model = RobustForecaster()
        >>> for hour in range(24 * 14):
        ...     model.learn_one(50.0 if 8 <= hour % 24 < 18 else 10.0, t=3600 * hour)
        >>> [round(value) for value in model.forecast(10)]
        [10, 10, 10, 10, 10, 10, 10, 10, 50, 50]
        >>> model.observe_one(-9999, t=3600 * 24 * 14).status
        <Status.FILTERED: 'filtered'>
    """

    filter = property(lambda self: filter_from(self._options.filter))
    circular = property(lambda self: self._options.circular)
    timezone = property(lambda self: self._options.timezone)
    confidence_level = property(lambda self: self._options.confidence_level)

    def __init__(
        self,
        *,
        filter: Filter | None = None,
        circular: float | None = None,
        timezone: str | tzinfo = "UTC",
        confidence_level: float = 0.95,
    ) -> None:
        self._options = _Options(
            checked_filter(filter),
            None if circular is None else number("circular", circular, 1e-9, 1e15),
            times.zone_name(timezone),
            number("confidence_level", confidence_level, 0.01, 0.9999),
        )
        settings = self._options.confidence_level, self._options.circular or 0.0
        self._state = memory.blank(budget_of(self._options.filter), *settings).copy()

    def learn_one(self, y: Any, x: Any = None, t: Any = None) -> None:
        """Learn a value unless it is an outlier, missing or infinite. `x` is not used.

        Raises:
            TypeError: The value or the time cannot be used. The model is unchanged.
        """
        driver.observe_one(self, y, t, True)

    def observe_one(self, y: Any, t: Any = None) -> Verdict:
        """Predict, judge, then learn. A bad row raises nothing: its status is `invalid`."""
        try:
            prediction, score, _, _, _, status, reason, _, _ = driver.observe_one(
                self, y, t, True
            ).item()
        except BadRowError as error:
            return Verdict(math.nan, Status.INVALID, 0.0, str(error))
        why = driver.problem(y, t) if status == INVALID else REASONS[reason]
        return Verdict(prediction, STATUSES[status], score, why)

    def score_one(self, y: Any, t: Any = None) -> float:
        """The row's size over the filter's threshold, as in its `Verdict`. Changes nothing."""
        return driver.observe_one(self, y, t, False)["score"].item()

    def predict_one(self, x: Any = None, t: Any = None, with_interval: bool = False) -> Any:
        """What a verdict on a row at `t`, or on the next row, would predict. Changes nothing.

        `with_interval` gives river's `Interval` instead. `forecast` does better many rows ahead.
        """
        found = driver.observe_one(self, None, t, False)
        return interval(found) if with_interval else found["prediction"].item()

    def learn_many(self, y: Any, t: Any = None) -> None:
        """`observe_many` without the verdicts: bad rows are skipped."""
        self.observe_many(y, t)

    def observe_many(self, y: Any, t: Any = None, with_interval: bool = False) -> Verdicts:
        """Exactly what `observe_one` would do for each value in turn, in compiled code.

        `with_interval` adds `lower` and `upper`: each row's interval, from before it was learned.
        """
        y = tables.read_column("y", y)
        verdicts, found = driver.observe_many(
            [self], [len(y)], y, times.read_column(t, len(y)), True
        )
        return verdicts.completed(True, found if with_interval else None)

    @classmethod
    def observe_together(
        cls, models: Sequence[Self], stops: Sequence[int], rows: Rows, learn: bool
    ) -> Verdicts:
        """For `LearnPerKey`: show each model the next rows, up to its stop."""
        verdicts, found = driver.observe_many(models, stops, rows.y, rows.t, learn)
        return verdicts.completed(learn, found if rows.with_interval else None)

    def forecast(
        self, horizon: int | timedelta, xs: Any = None, with_interval: bool = False
    ) -> list[Any]:
        """The next values, for so many rows or so long. Changes nothing, and `xs` is not used.

        `with_interval` gives river's `Interval`s instead, which have `lower` and `upper`.
        """
        columns = self.forecast_table(horizon)
        if not with_interval:
            return columns["prediction"].tolist()
        from river.conf import Interval  # Slow to load.

        return list(map(Interval, columns["lower"].tolist(), columns["upper"].tolist()))

    def forecast_table(self, horizon: int | timedelta) -> dict[str, np.ndarray]:
        """The same as columns: `t` in Unix seconds, `prediction`, `lower` and `upper`.

        `t` is NaN until there have been two different times.
        """
        state, dated = self._state, self._state.history["dated"].item()
        timed = dated and np.ptp(state.readings["time"][: max(state.history["rows"].item(), 1)]) > 0
        if isinstance(horizon, timedelta):
            rows = horizon.total_seconds() / state.history["interval"].item()
            horizon = math.ceil(rows - 0.05) if timed else 1  # Months differ in length.
        count = whole_number("horizon", horizon, 0, MAX_HORIZON)
        t = outlook.next_times(state, self.timezone, max(count, 1))
        first = driver.observe_one(self, None, min(t[0], times.LAST) if dated else None, False)[0]
        clocks = times.on_clocks(t, self.timezone) if dated else t
        found = outlook.forecast(state, clocks, first)[:count]
        t = t[:count] if timed else np.full(count, math.nan)
        return {"t": t, "prediction": found["prediction"].copy(), **bounds(found)}

    @property
    def n_seen(self) -> int:
        """How many valid values the model was shown, filtered ones included."""
        return memory.rows_seen(self._state)

    @property
    def last_time(self) -> float:
        """That of the latest value that it was shown, in Unix seconds."""
        return self._state.history["time"].item()

    @property
    def _last_baseline(self) -> float:
        """For a monitor, straight after `observe_one`: what the row's score was measured from."""
        return driver.last_baseline()

    @property
    def wandering(self) -> bool:
        """Whether the series has no usual level: a trend, a counter, a random walk or an angle."""
        return self._state.history["wandering"].item()

    @property
    def periods(self) -> list[float]:
        """Those that predict better than a plain level: in seconds, or with no times in rows."""
        return outlook.useful_periods(self._state)

    def take_options(self, template: Self) -> list[str]:
        """Its options are fixed. Returns the names of those that differ."""
        pairs = zip(_Options._fields, self._options, template._options, strict=True)
        return [name for name, own, wanted in pairs if own != wanted]

    _zlib_level = 0  # Readings would hardly compress.

    def __reduce__(self) -> tuple[Any, ...]:
        return self.from_bytes, (self.to_bytes(),)

    def __deepcopy__(self, _: Any) -> Self:
        other = object.__new__(type(self))
        other._options, other._state = self._options, self._state.copy()
        return other

    def _parts(self) -> envelope.Opened:
        options = self._options._asdict()
        options["filter"] = options["filter"] and dict(options["filter"])
        description = {"model": "RobustForecaster", "options": options}
        return memory.VERSION, description, memory.pack(self._state)

    @classmethod
    def _restored(cls, version: int, description: Mapping[str, Any], state: bytes) -> Self:
        envelope.require(version == memory.VERSION and description["model"] == "RobustForecaster")
        options = description["options"]
        model = cls(**options | {"filter": filter_from(options["filter"])})
        model._state = memory.unpack(state, model._state)
        return model
