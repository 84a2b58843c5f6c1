"""What the user asked to be read."""

from collections.abc import Mapping
from dataclasses import dataclass, field

MISSING = ("na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "nil", "\\n", "-", "--", "?")


@dataclass(frozen=True, kw_only=True)
class Request:
    """The columns that a job needs, spelled as the user typed them, and how to read them.

    Attributes:
        time: One column, or a date column and a time-of-day column.
        allow_categories: Whether a feature that holds text is a category, or a mistake.
        categories: Features that are categories even if they hold numbers.
        classify: Whether the target is a yes-or-no label.
        positive: The label that means yes.
        missing: Lower-case words that stand for no value, as an empty cell does.
        sentinels: Numbers that stand for no value, by column. The column None is every column.
        ranges: The lowest and highest valid value, by column.
    """

    time: tuple[str, ...]
    features: tuple[str, ...]
    key: str | None = None
    target: str | None = None
    allow_categories: bool = False
    categories: tuple[str, ...] = ()
    classify: bool = False
    positive: str | None = None
    missing: tuple[str, ...] = MISSING
    sentinels: tuple[tuple[str | None, float], ...] = ()
    ranges: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    date_order: str | None = None
    time_format: str | None = None
    timezone: str = "UTC"
    decimal: str | None = None
    encoding: str = "utf-8-sig"

    @property
    def measures(self) -> tuple[str, ...]:
        """The columns that may hold numbers."""
        target = () if self.target is None or self.classify else (self.target,)
        return (*target, *(name for name in self.features if name not in self.categories))

    @property
    def columns(self) -> tuple[str, ...]:
        """Every column that the input must have."""
        names = (self.key, *self.time, self.target, *self.features)
        return tuple(name for name in names if name is not None)
