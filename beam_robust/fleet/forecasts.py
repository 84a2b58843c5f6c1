"""What each key's model expects next, as records or as an Arrow record batch."""

from collections.abc import Iterable, Iterator
from datetime import timedelta
from itertools import repeat
from typing import Any

import numpy as np
import pyarrow as pa
from apache_beam.utils.timestamp import Timestamp

from river_ext._options import whole_number
from river_ext.linear import times
from river_ext.protocol import MAX_HORIZON

from ..keyed.machine import EARLIEST, Step
from ..rows import EVENT_TIME
from .options import Options, micros
from .records import Forecast


def checked_horizon(horizon: Any, model: Any) -> int | timedelta | None:
    if horizon is None:
        return None
    if not hasattr(model, "forecast_table"):
        raise ValueError(f"horizon needs a forecaster, such as RobustForecaster(), not {model}")
    if isinstance(horizon, timedelta):
        return timedelta(microseconds=micros("horizon", horizon))
    return whole_number("horizon, if not a timedelta,", horizon, 1, MAX_HORIZON)


def emit(keyed: Iterable[tuple[Any, Any, int, int]], step: Step, options: Options) -> None:
    """For each key, its model, the time of its latest value, and its outputs' timestamp."""
    for key, model, made_at, stamp in keyed:
        try:
            columns = model.forecast_table(options.horizon)
        except ValueError:  # For so fast a key, the duration is too many rows.
            columns = model.forecast_table(MAX_HORIZON)
            step.counts["cut_forecasts"] += 1
        if len(dated := np.flatnonzero(columns["t"] <= times.LAST)):
            when = np.round(columns["t"][dated] * 1e6).astype(np.int64)
            figures = [columns[name][dated] for name in ("prediction", "lower", "upper")]
            # A warm start from a bare model does not say how far that had come.
            since = round(model.last_time * 1e6) if made_at == EARLIEST else made_at
            outputs = (_batch if options.columnar else _records)(key, when, figures, since)
            step.emit("forecasts", zip(outputs, repeat(stamp)), EARLIEST)


def _records(key: Any, when: np.ndarray, figures: list[np.ndarray], made_at: int) -> Iterator[Any]:
    for moment, *row in zip(when.tolist(), *(each.tolist() for each in figures), strict=True):
        yield Forecast._make((key, Timestamp(micros=moment), *row, Timestamp(micros=made_at)))


def _batch(key: Any, when: np.ndarray, figures: list[np.ndarray], made_at: int) -> Iterator[Any]:
    first, last = (pa.array(each, EVENT_TIME) for each in (when, np.full(len(when), made_at)))
    yield pa.record_batch([pa.repeat(key, len(when)), first, *figures, last], Forecast._fields)
