"""What the user asked to be read."""

from collections.abc import Mapping
from dataclasses import dataclass, field

MISSING = ("na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "nil", "\\n", "-", "--", "?")


@dataclass(frozen=True, kw_only=True)
class Request:
    """The columns that a job needs, spelled as the user typed them, and how to read them.

    Only a header can tell whether a comma is in a name or between two. `roles.assign` settles
    that, and fills in `keys` and `sensors`.

    Attributes:
        time: The columns that together tell the time.
        keys: The input's columns that together make the column `key`.
        sensors: The input's columns that each hold the `target` of one key, if there are such.
        channels: In place of a target, names and patterns for `features` beside any known ones.
        group: The column by whose values keys are pooled, or are peers.
        carry: Columns to repeat beside the predictions, as they are.
        allow_categories: Whether a feature that holds text is a category, or a mistake.
        categories: Features that are categories even if they hold numbers.
        needs_target: Whether it is a mistake that the input has no column of targets.
        classify: Whether the target is a yes-or-no label.
        positive: The label that means yes.
        classes: Whether it has other labels than those two. None leaves that to the input.
        missing: Lower-case words that stand for no value, as an empty cell does.
        sentinels: Numbers that stand for no value, by column. The column None is every column.
        ranges: The lowest and highest valid value, by column.
        header: The names of the columns, for a file that has none.
        sheet: The sheet to read in a workbook.
    """

    time: tuple[str, ...]
    features: tuple[str, ...]
    key: str | None = None
    target: str | None = None
    keys: tuple[str, ...] = ()
    sensors: tuple[str, ...] = ()
    channels: str | None = None
    group: str | None = None
    carry: tuple[str, ...] = ()
    allow_categories: bool = False
    categories: tuple[str, ...] = ()
    needs_target: bool = True
    classify: bool = False
    positive: str | None = None
    classes: bool | None = None
    missing: tuple[str, ...] = MISSING
    sentinels: tuple[tuple[str | None, float], ...] = ()
    ranges: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    date_order: str | None = None
    time_format: str | None = None
    timezone: str = "UTC"
    decimal: str | None = None
    encoding: str = "utf-8-sig"
    header: tuple[str, ...] = ()
    sheet: str | None = None

    @property
    def targets(self) -> tuple[str, ...]:
        """The input's columns that are predicted."""
        return self.sensors or _given(self.target)

    @property
    def measures(self) -> tuple[str, ...]:
        """The input's columns that may hold numbers."""
        targets = () if self.classify else self.targets
        return (*targets, *(name for name in self.features if name not in self.categories))

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns that the job is given."""
        roles = _given(self.key, *self.time, self.target, *self.features)
        return roles if self.group in roles else _given(*roles, self.group)

    @property
    def wanted(self) -> tuple[str, ...]:
        """What to look for in a header: the names as typed, cut at every comma."""
        keys = self.keys if self.keys or self.sensors else _given(self.key)
        names = (*keys, *self.time, *_given(self.target, self.group), *self.features, *self.carry)
        names += _given(self.channels)
        return tuple(part.strip(' "') for name in names for part in name.split(","))


def _given(*names: str | None) -> tuple[str, ...]:
    return tuple(name for name in names if name is not None)
