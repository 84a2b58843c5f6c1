"""A series and its tracks as plain values, for a runner's state or for JSON.

What is read may come from a user's file, and kernels check no bounds, so every shape is checked.
"""

from typing import Any

import numpy as np

from .candidates import Candidates
from .modes import Modes
from .past import Past
from .series import Series
from .strays import Strays
from .tracking import Tracks

_LARGEST, _MOST_ROWS = 1e150, 100_000


def series_to_plain(series: Series) -> dict[str, Any] | None:
    past = series.past
    if past is None:
        return None
    return {
        "end": series.end,
        "centers": series.centers,
        "modes": tuple(past.modes),
        "candidates": (*past.candidates.modes, *past.candidates.columns()),
        "strays": tuple(past.strays),
        "drift": past.drift,
        "holds": np.broadcast_to(past.holds, len(past.drift)),
        "n_windows": past.n_windows,
        "n_rows": past.n_rows,
    }


def series_from_plain(plain: dict[str, Any] | None, n_features: int) -> Series:
    if plain is None:
        return Series()
    modes = Modes(*_columns(plain["modes"], "ppfi", n_features))
    kinds = "ppfiiiffb" if "holds" in plain else "ppfiii"  # The latter in format 2.
    waiting = _columns(plain["candidates"], kinds, n_features)
    strays = Strays(*_columns(plain["strays"], "pfib", n_features))
    by_feature = [plain["drift"], plain.get("holds", [0] * n_features)]
    [[drift, holds]], [centers] = (
        _columns([p], "p", n_features) for p in (by_feature, plain["centers"])
    )
    if not (
        len(centers) and modes.weights.sum() > 0 and len(modes.seen) + len(strays.points) < 1000
    ):
        raise ValueError("the past has no modes, or too many")
    candidates = Candidates(Modes(*waiting[:4]), *waiting[4:])
    counts = int(plain["n_windows"]), int(plain["n_rows"])
    return Series(
        Past(modes, candidates, strays, drift, *counts, holds), centers, int(plain["end"])
    )


def tracks_from_plain(plain: Any, n_features: int) -> Tracks:
    return Tracks(*_columns(plain, "ipp", n_features))


def _columns(plain: Any, kinds: str, n_features: int) -> list[np.ndarray]:
    """Columns of one length, whose `kinds` are: points, floats, integers and booleans."""
    columns = []
    for values, kind in zip(plain, kinds, strict=True):
        column = np.array(values, {"i": np.int64, "b": bool}.get(kind, float))
        shape = (len(plain[0]), n_features) if kind == "p" else (len(plain[0]),)
        if len(column) > _MOST_ROWS or not (np.abs(column, dtype=float) < _LARGEST).all():
            raise ValueError("a column is too long, or holds what is no finite number")
        columns.append(column.reshape(shape))
    return columns
