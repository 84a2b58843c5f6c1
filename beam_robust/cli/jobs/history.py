"""What a folder holds after a run: that run's files, and those of earlier ones that it keeps."""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import pyarrow as pa
from apache_beam.io.filesystems import FileSystems

from beam_robust.cli.jobs import ledger
from beam_robust.cli.reading.files import read_bytes
from beam_robust.cli.writing.folder import OutputFolder
from beam_robust.cli.writing.formats import encode, format_of, read_table, without_windows
from beam_robust.cli.writing.manifest import REPORT, STATE, SUMMARY, Manifest
from beam_robust.cli.writing.parts import Output

_CARRIED = 31  # runs, whose prints go along into another folder


class Draft:
    """The next manifest, and the staged files that it names."""

    def __init__(self, folder: OutputFolder, earlier: Manifest) -> None:
        self._folder, self._earlier = folder, earlier
        self._staged: dict[str, str] = {}
        self._runs = [run | {"files": list(run["files"])} for run in earlier.runs if folder.adds]
        self._runs.append({"number": folder.number, "until": None, "files": []})
        self._latest = [SUMMARY, REPORT]
        self._ledger: dict[str, Any] = {}
        self.results: dict[str, Sequence[str]] = {}  # This run's staged files, by table.

    @property
    def runs(self) -> Sequence[dict[str, Any]]:
        """Those that the folder keeps, as in a manifest. This one is the last."""
        return self._runs

    def add(self, table: str, paths: Sequence[str]) -> None:
        """Adds staged files to a table."""
        names = self._latest if table in STATE else self._runs[-1]["files"]
        self.results |= {} if table in STATE else {table: paths}
        for index, path in enumerate(paths):
            names.append(self._folder.part(table, index, format_of(path)))
            self._staged[names[-1]] = path

    def put(self, name: str, content: bytes) -> None:
        """Adds a file that the next run replaces, or replaces one of an earlier run."""
        self._staged[name] = self._folder.stage(content)
        if not any(name in names for names in (self._latest, *(r["files"] for r in self._runs))):
            self._latest.append(name)

    def add_to_earlier(self, name: str, content: bytes, **remarks: str) -> None:
        """Adds a file to the run before this one, unless that is no longer kept."""
        for run in self._runs:
            if run["number"] == self._folder.number - 1:
                run.update(remarks, files=[*run["files"], name])
                self.put(name, content)

    def restate(self, table: str, rows: pa.Table) -> None:
        """Leaves the earlier run only these rows of a table."""
        for index, name in enumerate(self._earlier_parts(table)):
            if len(rows) and not index:
                self.put(name, encode(rows, format_of(name)))
            else:
                self._runs[-2]["files"].remove(name)

    def restate_repeated(self, output: Output, identity: list[str]) -> None:
        """Takes from the earlier run the rows that this one has too, by these columns."""
        earlier = map(self._earlier.path, self._earlier_parts(output.name))
        old = [read_table(path, output.schema) for path in filter(FileSystems.exists, earlier)]
        if old and (paths := self.results.get(output.name)):
            rows = pa.concat_tables(old)
            new = pa.concat_tables(read_table(path, output.schema) for path in paths)
            left = rows.join(new.select(identity), identity, join_type="left anti")
            if len(left) < len(rows):
                self.restate(output.name, left.sort_by([(name, "ascending") for name in identity]))

    def restate_windows(self, table: str, starts: pa.Array) -> None:
        """Takes from the earlier run's files the windows that this run gives anew."""
        for name in self._earlier_parts(table):
            if content := without_windows(self._earlier.path(name), starts):
                self.put(name, content)
            else:
                self._runs[-2]["files"].remove(name)

    def note(
        self,
        outlook: Mapping[str, Any],
        prints: list[str],
        forgotten: int | None,
        keep: float | None,
    ) -> None:
        """Enters the run in the ledger, and drops what is over `keep` seconds older than it."""
        earlier, now = self._earlier, outlook["latest"]
        entries = earlier.ledger.get("seen", [])
        oldest = -math.inf
        if now is not None:
            self._runs = [{**run, "until": run["until"] or now} for run in self._runs]
            if keep and entries:  # One file with a wrong year must not make all the others old.
                oldest = min(now, entries[-1]["until"]) - keep * 1e6
                self._runs = [run for run in self._runs if run["until"] >= oldest]
        seen, first = [], 0 if self._folder.adds else len(entries) - _CARRIED
        for index, each in enumerate(entries):
            if index >= first and each["until"] >= oldest:
                seen.append(each)
            else:
                forgotten = max(each["until"], forgotten or each["until"])
        for name in () if self._folder.adds else (name for each in seen for name in each["files"]):
            if FileSystems.exists(path := earlier.path(name)):
                self._staged[name] = self._folder.stage(read_bytes(path))
        if files := {f"{ledger.PRINTS.name}/{FileSystems.split(p)[1]}": p for p in prints}:
            self._staged |= files
            seen.append({"until": now or 0, "spans": outlook["spans"], "files": list(files)})
        self._ledger = {"seen": seen, "forgotten": forgotten, "clock": outlook["clock"]}

    def publish(self, schemas: Mapping[str, tuple[pa.Schema, str]], **news: Any) -> None:
        """A table with no rows gets a file of its columns, in its format, until it has some."""
        names = [*self._latest, *(name for run in self._runs for name in run["files"])]
        for table in schemas.keys() - {name.partition("/")[0] for name in names}:
            schema, file_format = schemas[table]
            name = self._folder.part(table, 0, file_format)
            self.put(name, encode(schema.empty_table(), file_format))
        folder = self._folder.held.folder
        manifest = Manifest(folder, "", self._runs, self._latest, self._ledger, **news)
        kept = set(manifest.files)
        self._folder.publish(manifest, {n: p for n, p in self._staged.items() if n in kept})

    def _earlier_parts(self, table: str) -> Collection[str]:
        names = self._runs[-2]["files"] if len(self._runs) > 1 else ()
        return [name for name in names if name.startswith(f"{table}/")]
