"""Finding, opening and unpacking files, on any file system that Beam knows."""

import bz2
import contextlib
import errno
import glob
import gzip
import lzma
import os
import shutil
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
from apache_beam.io.filesystem import CompressionTypes
from apache_beam.io.filesystems import FileSystems

from beam_robust.cli.errors import UserError

_UNPACKERS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zX": lzma.open}
_HIDDEN = (".", "_", "~$")  # Excel marks an open workbook with the last.
_OLD_EXCEL = b"\xd0\xcf\x11\xe0"
_ZIP = b"PK\x03\x04"
_DAMAGED = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, pa.ArrowException)


def files_in(folder: str, prefix: str = "") -> list[str]:
    """The files directly in a folder, without hidden ones and markers such as `_SUCCESS`."""
    pattern = FileSystems.join(glob.escape(folder) if is_local(folder) else folder, f"{prefix}*")
    return [path for path in _match(pattern) if not FileSystems.split(path)[1].startswith(_HIDDEN)]


def is_local(path: str) -> bool:
    """Whether a path has no scheme such as `gs://`."""
    return FileSystems.get_scheme(path) is None


def read_bytes(path: str) -> bytes:
    """A whole file."""
    with FileSystems.open(path) as file:
        return file.read()


def write_bytes(path: str, content: bytes) -> None:
    """Makes a file, and its folder."""
    with FileSystems.create(path) as file:
        file.write(content)


def flush(paths: Iterable[str]) -> None:
    """Makes local files, and folders' lists of them, outlast a power cut."""
    for path in set(filter(is_local, paths)) if os.name == "posix" else ():
        with contextlib.ExitStack() as stack:
            stack.callback(os.close, descriptor := os.open(path, os.O_RDONLY))
            try:
                os.fsync(descriptor)
            except OSError as error:
                if error.errno != errno.EINVAL:  # A network share may not do it for a folder.
                    raise


def local(path: str, scratch: str) -> str:
    """The file itself, or a copy of it on this machine."""
    if is_local(path):
        return path
    copy = Path(scratch, FileSystems.split(path)[1])
    with FileSystems.open(path) as source, copy.open("wb") as destination:
        shutil.copyfileobj(source, destination)
    return str(copy)


def size(paths: Iterable[str]) -> int:
    """In bytes, as they are stored."""
    return sum(FileSystems.get_filesystem(path).size(path) for path in paths)


def _match(pattern: str) -> list[str]:
    if not is_local(pattern):
        return sorted(file.path for file in FileSystems.match([pattern])[0].metadata_list)
    # Beam's own matching walks every folder below, and cannot take a "[" in a name literally.
    found = [pattern] if Path(pattern).exists() else glob.glob(pattern, recursive=True)  # noqa: PTH207
    return sorted(os.path.normpath(path) for path in found if Path(path).is_file())


def expand(patterns: Iterable[str]) -> list[str]:
    """The files that paths, folders and globs stand for, each once."""
    paths: list[str] = []
    for pattern in patterns:
        try:
            found = _match(pattern) or files_in(pattern)
        except (OSError, ValueError) as error:
            raise UserError(f"Cannot list {pattern}: {error}") from error
        if not found:
            raise UserError(f"No file matches {pattern}.")
        paths += found
    return list(dict.fromkeys(paths))


@contextlib.contextmanager
def open_file(path: str) -> Iterator[IO[bytes]]:
    """A file's content, unpacked if it is gzip, bzip2, xz or zip, whatever its name."""
    try:
        with contextlib.ExitStack() as stack:
            file: IO[bytes] = stack.enter_context(
                FileSystems.open(path, compression_type=CompressionTypes.UNCOMPRESSED)
            )
            start = peek(file)
            if start == _ZIP and not is_workbook(file):
                archive = stack.enter_context(zipfile.ZipFile(file))
                file = stack.enter_context(archive.open(_only_member(archive, path)))
            for magic, unpack in _UNPACKERS.items():
                if start.startswith(magic):
                    file = stack.enter_context(unpack(file))
            yield file
    except UnicodeError as error:
        raise UserError(f"{path} is not in the encoding that --encoding names: {error}") from error
    except _DAMAGED as error:
        raise UserError(f"Cannot read {path}: {error}") from error


def peek(file: IO[bytes]) -> bytes:
    """The first four bytes, which tell most formats apart."""
    start = file.read(4)
    file.seek(0)
    return start


def is_workbook(file: IO[bytes]) -> bool:
    """Whether a file is one of Excel's or OpenDocument's, most of which are zip files inside."""
    if (start := peek(file)) != _ZIP:
        return start == _OLD_EXCEL
    with zipfile.ZipFile(file) as archive:
        members = set(archive.namelist())
    file.seek(0)
    return bool(members & {"[Content_Types].xml", "mimetype"})


def _only_member(archive: zipfile.ZipFile, path: str) -> str:
    names = [n for n in archive.namelist() if not n.endswith("/") and not n.startswith("__MACOSX")]
    if len(names) != 1:
        raise UserError(f"{path} holds {len(names)} files. Unpack it and name the ones to read.")
    return names[0]
