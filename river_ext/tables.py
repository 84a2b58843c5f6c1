"""Read the arrays and frames that the `_many` methods take."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass
class Table:
    """Named columns: float64 with NaN for missing, or objects."""

    columns: dict[Hashable, np.ndarray]
    length: int
    matrix: np.ndarray | None = None  # All the columns at once, if they came so and are numbers.

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, index: int) -> dict[Hashable, Any]:
        return {name: column[index] for name, column in self.columns.items()}


def read_rows(X: Any) -> Any:
    """A list of dicts as it is, and anything else as a `Table`. Both give rows by index."""
    return X if is_rows(X) else read_table(X)


def read_table(X: Any) -> Table:
    """Read a matrix (with features 0, 1, ...), a dict of columns, dicts or an eager frame."""
    if is_rows(X):
        names = dict.fromkeys(name for row in X for name in row)
        X = {name: [row.get(name) for row in X] for name in names} or np.empty((len(X), 0))
    if isinstance(X, np.ndarray | list | tuple):
        array = X if isinstance(X, np.ndarray) else np.array(X, dtype=object)
        if array.ndim != 2:
            raise ValueError(f"X must have rows and columns, but its shape is {array.shape}")
        if array.dtype.kind not in "biuf":
            return Table(dict(enumerate(array.astype(object).T)), len(array))
        matrix = np.ascontiguousarray(array, dtype=float)
        return Table(dict(enumerate(matrix.T)), len(matrix), matrix)
    if isinstance(X, Mapping):
        columns = {name: read_column(f"X[{name!r}]", column) for name, column in X.items()}
        lengths = {len(column) for column in columns.values()}
        if len(lengths) != 1:
            raise ValueError(f"X must have columns of one length, not {sorted(lengths)}")
        return Table(columns, lengths.pop())
    frame = as_frame(X)
    return Table({name: _read_series(frame.get_column(name)) for name in frame.columns}, len(frame))


def read_column(name: str, values: Any, length: int | None = None) -> np.ndarray:
    """Read a list, an array or a series."""
    if isinstance(values, list | tuple | range):
        column = np.fromiter(values, object, len(values))
        if all(type(value) is float for value in values):
            column = column.astype(float)
    elif hasattr(values, "isna"):
        import narwhals

        column = _read_series(narwhals.from_native(values, series_only=True))
    else:
        column = np.asarray(values)
    if column.ndim != 1 or length not in (None, len(column)):
        raise ValueError(f"{name} must hold one value for each row, but has shape {column.shape}")
    return column.astype(float if column.dtype.kind in "biuf" else object, copy=False)


def read_weights(w: Any, length: int) -> np.ndarray:
    """Read sample weights: none, one for all rows, or one for each."""
    if w is None or np.isscalar(w):
        return np.full(length, 1.0 if w is None else w, float)
    return read_column("w", w, length)


def series_like(X: Any, values: np.ndarray) -> Any:
    """The values as a series of X's library, or as they are if X is no frame."""
    if not is_frame(X):
        return values
    from river.utils.dataframe import to_native_series

    return to_native_series(values, name=None, like=as_frame(X))


def frame_like(X: Any, columns: dict[Any, np.ndarray]) -> Any:
    """The columns as a frame of X's library, or as a 2-D array if X is no frame."""
    if not is_frame(X):
        return np.column_stack(list(columns.values()))
    from river.utils.dataframe import to_native_frame

    return to_native_frame(columns, like=as_frame(X))


def as_frame(X: Any) -> Any:
    import narwhals  # Slow to load, and not needed for one row at a time.

    if type(X).__name__ == "RecordBatch":
        import pyarrow

        X = pyarrow.table(X)
    return narwhals.from_native(X, eager_only=True)


def is_frame(X: Any) -> bool:
    return not isinstance(X, np.ndarray | list | tuple | Mapping)


def is_rows(X: Any) -> bool:
    """Is this a list of dicts? An empty list counts."""
    return isinstance(X, list | tuple) and (not X or isinstance(X[0], Mapping))


def _read_series(series: Any) -> np.ndarray:
    if series.dtype.is_numeric() or (series.dtype.is_boolean() and not series.null_count()):
        return np.asarray(series.to_numpy(), dtype=float)
    return np.fromiter(series.to_list(), object, len(series))
