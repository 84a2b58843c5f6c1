"""What a kill would leave of a folder, at each file operation of a run."""

import contextlib
import os
import shutil
import sys
import tempfile
from pathlib import Path

_CHANGES = ("os.rename", "os.remove", "os.mkdir", "os.rmdir")
_watchers = []


def _hear(event, arguments):
    writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
    if _watchers and (writes or event in _CHANGES):
        watcher = _watchers.pop()  # It must not hear itself.
        try:
            watcher(str(arguments[0]), event)
        finally:
            _watchers.append(watcher)


sys.addaudithook(_hear)


@contextlib.contextmanager
def remains(folder):
    """Gives a list that gets a copy of the folder from just before each change to it."""
    copies, parent = [], tempfile.mkdtemp(dir=".", prefix="killed")

    def copy(path, event):
        # A tree is removed by names that are relative to a descriptor.
        if Path(folder).exists() and (path.startswith(folder) or event in _CHANGES):
            target = Path(parent, str(len(copies)))
            copies.append(shutil.copytree(folder, target, copy_function=os.link))

    _watchers.append(copy)
    try:
        yield copies
    finally:
        _watchers.clear()


def put_back(copy, folder):
    shutil.rmtree(folder)
    shutil.copytree(copy, folder)
