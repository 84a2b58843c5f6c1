"""How a sentence writes numbers and lengths of time."""

import math

_UNITS = {"day": 86_400, "hour": 3_600, "minute": 60, "second": 1}
_LONGEST_NAME = 60


def number(value: float | None, beside: float | None = None) -> str:
    """A short form, with enough digits to differ from the number that it stands beside.

    >>> number(1048.36058), number(0.012345), number(1_700_000.25, 1_700_000.5), number(None)
    ('1,048', '0.01235', '1,700,000.25', '–')
    """
    if value is None or not math.isfinite(value):
        return "–"
    digits = 4
    if 1e4 <= abs(value) < 1e12:
        digits = len(str(round(abs(value))))
    if beside is not None and 0 < abs(value - beside) < abs(value):
        digits = max(digits, 2 + math.ceil(math.log10(abs(value / (value - beside)))))
    return f"{value:,.{digits}g}"


def exact(value: float) -> str:
    """In full and without commas, to be searched for or passed to `--sentinel`."""
    return f"{value:.10g}"


def counted(count: int, noun: str) -> str:
    """As in 1 row, or 1,200 rows."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def duration(seconds: float) -> str:
    """In the largest unit of which it holds two, or exactly one.

    >>> duration(86_400), duration(5_400), duration(0.25)
    ('1 day', '90 minutes', '0.25 seconds')
    """
    for unit, length in _UNITS.items():
        if seconds == length or seconds >= 2 * length:
            return counted(round(seconds / length), unit)
    return f"{seconds:g} seconds"


def reading(value: float, beside: float | None = None) -> str:
    """As it was written, since it may be a sentinel, unless it has the digits of a calculation.

    >>> reading(-99999.992), reading(1000 / 3)
    ('-99999.992', '333.3')
    """
    is_written = float(f"{value:.8g}") == value or float(exact(value)) == round(value, 0) == value
    return exact(value) if is_written else number(value, beside)


def name(text: object) -> str:
    """A user's key or column, short and on one line."""
    return "".join(each if each.isprintable() else " " for each in str(text)[:_LONGEST_NAME])
