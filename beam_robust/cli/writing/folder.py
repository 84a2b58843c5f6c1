"""The output folder, which goes from one manifest to the next in one step.

A run writes its files under `staging`. The new manifest says where each belongs and which old ones
go, so if the run is killed after saving it, the next one finishes the moves.
"""

import contextlib
import dataclasses
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from apache_beam.io.filesystems import FileSystems
from filelock import FileLock, Timeout

from beam_robust.cli.errors import UserError
from beam_robust.cli.reading.files import files_in, flush, is_local, write_bytes
from beam_robust.cli.writing.manifest import LAPSES, REPORT, STATE, STORMS, SUMMARY, Manifest


@dataclasses.dataclass
class OutputFolder:
    """One run's turn at a folder.

    Attributes:
        id: The run's, and the name of its staging folder.
        held: What the folder holds.
        adds: Whether the run adds to that, and does not replace it.
    """

    id: str
    held: Manifest
    adds: bool

    @property
    def staging(self) -> str:
        return self.held.place(self.id)

    @property
    def number(self) -> int:
        """The run's, in the names of its results."""
        return self.held.runs[-1]["number"] + 1 if self.adds and self.held.runs else 0

    def part(self, table: str, index: int, file_format: str) -> str:
        """The name of one of this run's files."""
        return f"{self._stem(table)}{f'-{index}' * bool(index)}.{file_format}"

    def stage(self, content: bytes, suffix: str = "tmp") -> str:
        """Writes a file for later, and returns its path."""
        write_bytes(path := FileSystems.join(self.staging, f"{uuid.uuid4().hex}.{suffix}"), content)
        return path

    def check(self, tables: Sequence[str], inputs: Sequence[str]) -> None:
        """Refuses to go on if writing these tables might cost the user a file."""
        held, ours = self.held, set(self.held.files)
        fixed = SUMMARY, REPORT, LAPSES, STORMS
        names = [name for name in fixed if FileSystems.exists(held.place(name))]
        for table in tables:
            paths = files_in(held.place(table), self._stem(table).partition("/")[2])
            names += [f"{table}/{FileSystems.split(path)[1]}" for path in paths]
        for name in set(names) - ours:
            held.check_free(name)
        replaced = {real(held.place(name)) for name in (held.latest if self.adds else ours)}
        for path in replaced.intersection(map(real, inputs)):
            raise UserError(f"This run would replace its input, {path}. Name another --output.")

    def publish(self, manifest: Manifest, staged: Mapping[str, str]) -> None:
        """Makes the folder what `manifest` says, given the path of each new file."""
        if Manifest.load(self.held.folder).id != self.held.id:  # An object store has no locks.
            raise UserError(f"Another run has written to {self.held.folder}. Start this one again.")
        pending: dict[str, str | None] = {
            name: self.id + path.removeprefix(self.staging).replace(os.sep, "/")
            for name, path in staged.items()
        }
        pending |= dict.fromkeys(sorted(set(self.held.files).difference(manifest.files)))
        manifest = dataclasses.replace(manifest, id=self.id, pending=pending)
        flush([*staged.values(), *_folders(staged.values()), self.staging])
        manifest.save()
        _settled(manifest)

    def _stem(self, table: str) -> str:
        return f"{table}/part-{0 if table in STATE else self.number:05}"


@contextlib.contextmanager
def taking_turn(path: str, resumed: Manifest | None, overwrite: bool) -> Iterator[OutputFolder]:
    """The folder, if this run may write to it. What it has staged is removed afterwards."""
    name = f".staging-{uuid.uuid4().hex[:12]}"
    with contextlib.ExitStack() as stack:
        try:
            if not FileSystems.exists(path):
                stack.callback(_remove_if_empty, path)
            stack.callback(_clear, path, name)
            write_bytes(FileSystems.join(path, name, "started"), b"")
            killed = stack.enter_context(_locked(Path(path, name))) if is_local(path) else []
            held = _settled(Manifest.load(path))
        except (OSError, ValueError) as error:
            raise UserError(f"Cannot write to {path}: {error}") from error
        for other in killed:
            _clear(path, other)
        adds = resumed is not None and real(resumed.folder) == real(path)
        if resumed and adds and resumed.id != held.id:
            raise UserError(f"Another run has written to {path}. Start this one again.")
        if any(map(held.last, STATE)) and not (adds or overwrite):
            raise UserError(
                f"{path} holds models. Go on with them by --resume {path}, replace them and their "
                "results by --overwrite, or name another --output."
            )
        yield OutputFolder(name, held, adds)


def note_told(path: str) -> None:
    """The last thing that a run does, so that an alert is sooner told again than never."""
    if (manifest := Manifest.load(path)).untold:
        dataclasses.replace(manifest, untold=False).save()


def real(path: str) -> str:
    """One spelling for each file or folder."""
    return os.path.realpath(path) if is_local(path) else path.rstrip("/")


@contextlib.contextmanager
def _locked(own: Path) -> Iterator[list[str]]:
    """Each run locks its own staging folder. Gives the others, whose runs were killed."""
    with FileLock(own / "lock"):
        others = set(own.parent.glob(".staging-" + "[0-9a-f]" * 12)) - {own}
        try:
            for other in others:
                with FileLock(other / "lock", blocking=False):
                    pass
        except Timeout:
            raise UserError(f"Another run is writing to {own.parent}. Wait for it.") from None
        # There, a killed run of release 0.2.0 may have the only copy of the run before it.
        yield [other.name for other in others if not (other / "earlier").exists()]


def _settled(manifest: Manifest) -> Manifest:
    """Does what is pending. It may be cut short, and done again."""
    if not manifest.pending:
        return manifest
    for name, waiting in manifest.pending.items():
        place = manifest.place(name)
        parent = FileSystems.split(place)[0]
        if waiting is None and is_local(place):  # Beam would take a "[" for a pattern.
            Path(place).unlink(missing_ok=True)
            _remove_if_empty(parent)
        elif waiting is None and FileSystems.exists(place):
            FileSystems.delete([place])
        elif (path := manifest.path(name)) != place:
            if not FileSystems.exists(parent):
                FileSystems.mkdirs(parent)
            FileSystems.rename([path], [place])
    flush(_folders(manifest.place(name) for name, waiting in manifest.pending.items() if waiting))
    manifest = dataclasses.replace(manifest, pending={})
    manifest.save()
    return manifest


def _folders(paths: Iterable[str]) -> set[str]:
    folders = {FileSystems.split(path)[0] for path in filter(is_local, paths)}
    return set(filter(os.path.isdir, folders))


def _clear(folder: str, staging: str) -> None:
    """Removes a staging folder, once the manifest needs none of its files."""
    with contextlib.suppress(UserError, ValueError):
        if (manifest := Manifest.load(folder)).id == staging:
            _settled(manifest)
    if is_local(folder):
        shutil.rmtree(Path(folder, staging), ignore_errors=True)
    else:
        with contextlib.suppress(OSError, ValueError):
            FileSystems.delete([FileSystems.join(folder, staging, "")])


def _remove_if_empty(folder: str) -> None:
    with contextlib.suppress(OSError):  # An object store has no folders.
        Path(folder).rmdir()
