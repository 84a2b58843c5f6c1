"""Axes that a glitch cannot flatten, and numbers no longer than a chart needs."""

import math

import numpy as np
from numpy.typing import ArrayLike

_REACH = 5  # how many widths of the central 80% a value may lie beyond it and still set the axis
_MARGIN = 0.12
_DIGITS = 4


def axis_limits(values: ArrayLike) -> tuple[float, float]:
    """The range that shows the bulk of the values and their tails, but nothing far beyond.

    >>> axis_limits([*range(101), 1e9])
    (-12.0, 112.0)
    """
    finite = np.asarray(values, float)
    finite = finite[np.isfinite(finite)]
    if finite.size == 0:
        return 0.0, 1.0
    low, high = np.quantile(finite, [0.1, 0.9], method="nearest")
    if reach := _REACH * (high - low):
        finite = finite[(finite >= low - reach) & (finite <= high + reach)]
    low, high = finite.min(), finite.max()
    margin = _MARGIN * ((high - low) or abs(high) or 1.0)
    return float(low - margin), float(high + margin)


def rounded(
    values: ArrayLike, limits: tuple[float, float], whole: ArrayLike = False
) -> list[float | None]:
    """The values as JSON can hold them, rounded well below a pixel of an axis.

    Those that a mask leaves `whole` may be codes, which a reader must see as they were written.

    >>> rounded([1 / 3, float("nan"), 1e300], (0, 10))
    [0.333, None, 1e+300]
    """
    exact = np.asarray(values, float)
    decimals = _DIGITS - math.floor(math.log10(limits[1] - limits[0]))
    with np.errstate(over="ignore", invalid="ignore"):
        short = exact.round(decimals)
    short = np.where(np.isfinite(short) & ~np.asarray(whole), short, exact).astype(object)
    short[~np.isfinite(exact)] = None
    return short.tolist()


def significant(
    values: ArrayLike, limits: tuple[float, float], whole: ArrayLike = False
) -> list[float]:
    """Finite values with their significant digits, and more if the axis is finer than those.

    >>> significant([1e5 / 3, 1e-7 / 3], (0, 1e6)), significant([1e9 + 1 / 3], (1e9, 1e9 + 1))
    ([33333.0, 3.3333e-08], [1000000000.3333])
    """
    exact = np.asarray(values, float)
    finer = np.log10(np.maximum(np.abs(exact) / (limits[1] - limits[0]), 1)).round()
    digits = np.where(whole, 17, np.minimum(_DIGITS + 1 + finer, 17)).astype(int).tolist()
    return [float(f"{value:.{n}g}") for value, n in zip(exact.tolist(), digits, strict=True)]
