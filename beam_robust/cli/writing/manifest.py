"""`manifest.json`: which files of a folder the command wrote, and what its runs have read."""

import dataclasses
import functools
import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Self

from apache_beam.io.filesystems import FileSystems

from beam_robust.cli.errors import UserError
from beam_robust.cli.reading.files import files_in, flush, read_bytes, write_bytes

VERSION = 3
MANIFEST, SUMMARY, REPORT = "manifest.json", "summary.json", "report.html"
LIVE_JOB = "live-job.json"  # What a live job has of a summary.
LAPSES, STORMS = "ledger/lapses.json", "ledger/storms.json"
STATE = ("models", "state", "unfinished")  # Each run replaces these, and adds to the others.
_RESULTS = (
    *("predictions", "outliers", "late", "invalid", "centers", "forecasts"),
    *("incidents", "notices"),
)
# How a run on files named its parts before there was a manifest, and how a live run does.
_NUMBERED, _STAMPED = r"part-(\d{5})\.\w+", r"part-\d{8}T\d{6}-\w{12}\.\w+"
_WITHIN_FOLDER = re.compile(r"(\.?\w[\w.-]*/)*\w[\w.-]*")


@dataclass(frozen=True)
class Manifest:
    """A folder as its last run left it. Files are named from the folder, with slashes.

    Attributes:
        id: That run's. Empty if the folder has no manifest.
        runs: From the oldest: the `number` in its files' names, the time `until` which the input
            had come, in microseconds, and the `files` of its results. One with a page in
            `reports/` has its `headline`, and one that left the page as it was is a `retry`.
        latest: The files that the next run replaces.
        ledger: See `jobs.ledger`.
        pending: For each file that may not be in its place yet, where it waits. None for one that
            may not be deleted yet.
        untold: Whether the run may have been killed before it could tell of its alerts.
        owed: For each URL of `--notify`, by its place, the notices that it has not taken.
    """

    folder: str
    id: str = ""
    runs: list[dict[str, Any]] = field(default_factory=list)
    latest: list[str] = field(default_factory=list)
    ledger: dict[str, Any] = field(default_factory=dict)
    pending: dict[str, str | None] = field(default_factory=dict)
    untold: bool = False
    owed: list[list[dict[str, Any]]] = field(default_factory=list)

    @classmethod
    def load(cls, folder: str) -> Self:
        """That of a folder with none is made up from the names of its files."""
        if (saved := _ours(FileSystems.join(folder, MANIFEST), "runs")) is None:
            return cls(folder)._adopted()
        del saved["version"]
        manifest = cls(folder, **saved)
        named = *manifest.files, *manifest.pending, *filter(None, manifest.pending.values())
        if not all(map(_WITHIN_FOLDER.fullmatch, named)):
            raise UserError(f"The {MANIFEST} of {folder} names a file outside that folder.")
        return manifest

    def save(self) -> None:
        """Replaces the folder's manifest in one step."""
        fields = {"version": VERSION} | dataclasses.asdict(self)
        del fields["folder"]
        write_bytes(draft := self.place(f".{MANIFEST}"), json.dumps(fields).encode())
        flush([draft])
        FileSystems.rename([draft], [self.place(MANIFEST)])
        flush([self.folder])

    @property
    def files(self) -> list[str]:
        """All that the command may replace or delete."""
        entries = *self.runs, *self.ledger.get("seen", ())
        return [*self.latest, *(name for entry in entries for name in entry["files"])]

    @functools.cached_property
    def summary(self) -> dict[str, Any]:
        """The last run's. Empty after a live run, which writes none."""
        summary = _ours(self.path(SUMMARY), "command")
        if summary is None and self.id:
            raise UserError(f"{self.folder} has lost its {SUMMARY}. Restore it.")
        return summary or {}

    @property
    def live_job(self) -> dict[str, Any]:
        """The `command` and `job` of the live run that wrote the folder, if it noted them."""
        return _ours(self.place(LIVE_JOB), "job") or {}

    def check_free(self, name: str) -> None:
        """Refuses to go on if writing this file would cost the user one."""
        if name not in self.files and FileSystems.exists(self.place(name)):
            raise UserError(
                f"{self.place(name)} is in the way, and no run of beam-robust wrote it. "
                "Move it, or name another --output."
            )

    def place(self, name: str) -> str:
        """Where a file belongs."""
        return FileSystems.join(self.folder, *name.split("/"))

    def path(self, name: str) -> str:
        """Where a file is now."""
        waiting = self.pending.get(name)
        return self.place(waiting if waiting and FileSystems.exists(self.place(waiting)) else name)

    def last(self, table: str) -> list[str]:
        """The names of the last run's files of a table."""
        names = [*self.latest, *(self.runs[-1]["files"] if self.runs else ())]
        return [name for name in names if name.startswith(f"{table}/")]

    def written(self, table: str) -> list[str]:
        """The paths of those that the user has not deleted."""
        return list(filter(FileSystems.exists, map(self.path, self.last(table))))

    def recalled(self, name: str, check: Callable[[Any], object]) -> dict[str, Any]:
        """A JSON file that the last run left for the next. Empty if it is not there."""
        if name not in self.latest or not FileSystems.exists(path := self.path(name)):
            return {}
        try:
            check(saved := read_json(path))
        except (ValueError, TypeError, LookupError) as error:
            raise UserError(f"Cannot resume from {path}: {error}. Restore or delete it.") from error
        return saved

    def state(self, table: str) -> list[str]:
        """The paths of a table to go on from. With no manifest, any file in it will do."""
        return list(map(self.path, self.last(table))) if self.id else files_in(self.place(table))

    def _adopted(self) -> Self:
        def parts(*tables: str) -> Iterator[str]:
            for table in tables:
                names = (FileSystems.split(path)[1] for path in files_in(self.place(table)))
                yield from (f"{table}/{name}" for name in names if re.fullmatch(pattern, name))

        pattern = _NUMBERED if self.summary else _STAMPED
        files = list(parts(*_RESULTS))
        number = max(map(int, re.findall(_NUMBERED, " ".join(files))), default=0)
        pages = [SUMMARY] * bool(self.summary) + [LIVE_JOB] * bool(self.live_job)
        pages += [REPORT] * ("job" in self.summary or is_our_page(self.place(REPORT)))
        runs = [{"number": number, "until": None, "files": files}] * bool(files)
        return dataclasses.replace(self, runs=runs, latest=[*pages, *parts(*STATE)])


def read_json(path: str) -> Any:
    """Reads a JSON file on any file system."""
    return json.loads(read_bytes(path))


def is_our_page(path: str) -> bool:
    """Whether there is a report at this path, of any release."""
    if not FileSystems.exists(path):
        return False
    with FileSystems.open(path) as file:
        return " · beam-robust</title>".encode() in file.read(1 << 16)


def _ours(path: str, telltale: str) -> dict[str, Any] | None:
    if not FileSystems.exists(path):
        return None
    try:
        saved = read_json(path)
        is_later, _ = saved["version"] > VERSION, saved[telltale]
    except (OSError, ValueError, TypeError, KeyError) as error:
        raise UserError(f"{path} is damaged, or beam-robust did not write it: {error!r}") from error
    if is_later:
        raise UserError(f"{path} has version {saved['version']}. Upgrade beam-robust to read it.")
    return saved
