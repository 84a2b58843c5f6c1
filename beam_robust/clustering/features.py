"""Reading features as numbers, from a row or from a record batch."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from river_ext.cluster.inputs import LARGEST
from river_ext.linear.features import as_number

from ..rows import RowError, fields_of, is_number


def point_of(row: Any, features: Sequence[str]) -> list[float]:
    """A row's features. Raises `RowError` unless all are finite numbers."""
    fields = row if type(row) is dict else fields_of(row)
    point = []
    for name in features:
        value = fields.get(name)
        if type(value) is not float:
            value = _as_float(name, value)
        if not math.isfinite(value):
            raise RowError(_reason(name, math.isnan(value)))
        point.append(value)
    return point


def points_of(batch: pa.RecordBatch, features: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """A batch's features, and for each row the reason why it is invalid, or None."""
    points = np.empty((batch.num_rows, len(features)))
    reasons = np.full(batch.num_rows, None, object)
    # Backwards, so that a row is blamed on its first bad feature.
    for at, name in reversed(list(enumerate(features))):
        column = batch.column(name)
        if not (is_number(column.type) or pa.types.is_null(column.type)):
            raise RowError(f"feature {name!r} must be a number, not {column.type}")
        points[:, at] = values = column.cast(pa.float64(), safe=False).to_numpy(False)
        reasons[np.isnan(values)] = _reason(name, missing=True)
        reasons[np.isinf(values)] = _reason(name, missing=False)
    return points, reasons


def bounded(points: Any) -> np.ndarray:
    """Finite points, small enough that their squares can be added up."""
    return np.clip(points, -LARGEST, LARGEST)


def _as_float(name: str, value: Any) -> float:
    if (number := as_number(value)) is None:
        raise RowError(f"feature {name!r} must be a number, not {type(value).__name__}")
    return number


def _reason(name: str, missing: bool) -> str:
    return f"feature {name!r} is {'missing' if missing else 'infinite'}"
