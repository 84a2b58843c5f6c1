"""What a pipeline tells the command that started it."""

import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Self

from apache_beam.io.filesystems import FileSystems

from beam_robust.cli.reading.files import write_bytes
from beam_robust.cli.writing.manifest import read_json

_MOST_REASONS = 100


@dataclass
class Tally:
    """The files and counts of the bundles that succeeded.

    It travels as data, since a metric may count a retried bundle twice, and a retried bundle may
    leave a file behind.

    Attributes:
        files: The output and the path of each file written.
        rows: The number of rows read, and of each outcome.
        reasons: The commonest reasons for invalid rows.
        notes: How often each thing was guessed or capped.
        outlook: What the ledger made of the input's times, if the job keeps one.
    """

    files: list[tuple[str, str]] = field(default_factory=list)
    rows: Counter[str] = field(default_factory=Counter)
    reasons: Counter[str] = field(default_factory=Counter)
    notes: Counter[str] = field(default_factory=Counter)
    outlook: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def total(cls, tallies: Iterable[Self]) -> Self:
        """The sum of some tallies."""
        total = cls()
        for tally in tallies:
            total.files += tally.files
            total.rows += tally.rows
            total.reasons += tally.reasons
            total.outlook |= tally.outlook
            total.notes += tally.notes
        total.reasons = Counter(dict(total.reasons.most_common(_MOST_REASONS)))
        return total

    def paths(self, output: str) -> list[str]:
        """The files of one output."""
        return sorted(path for name, path in self.files if name == output)

    def save(self, folder: str) -> None:
        """Writes it as JSON."""
        write_bytes(FileSystems.join(folder, "tally.json"), json.dumps(vars(self)).encode())

    @classmethod
    def load(cls, folder: str) -> Self:
        """Reads what `save` wrote."""
        saved = read_json(FileSystems.join(folder, "tally.json"))
        return cls(**saved | {name: Counter(saved[name]) for name in ("rows", "reasons", "notes")})
