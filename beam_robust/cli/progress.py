"""Progress on standard error: a live line on a terminal, and now and then a line in a log."""

import contextlib
import threading
import time
from collections import Counter
from collections.abc import Iterator

from numba.core import event
from rich.console import Console
from rich.live import Live
from rich.spinner import Spinner

SECONDS_BETWEEN_LOG_LINES = 10.0

# Only a runner in this process adds to these. On a cluster, the line shows just the time.
_rows: Counter[str] = Counter()


def advance(stage: str, rows: int) -> None:
    """Notes that some more rows are "read" or "done"."""
    _rows[stage] += rows


class _Compiling(event.Listener):
    """Knows whether numba is at work, which makes the first run slow."""

    depth = 0

    def on_start(self, _: event.Event) -> None:
        self.depth += 1

    def on_end(self, _: event.Event) -> None:
        self.depth -= 1


_compiling = _Compiling()
event.register("numba:compile", _compiling)


@contextlib.contextmanager
def showing(activity: str) -> Iterator[None]:
    """Shows what is going on until the block ends."""
    console = Console(stderr=True, markup=False, highlight=False)
    start = time.monotonic()
    _rows.clear()

    def line() -> str:
        counts = [f"{rows:,} rows {stage}" for stage, rows in list(_rows.items()) if rows]
        remark = " (compiling, on the first run only)" if _compiling.depth else ""
        return f"{activity}: {', '.join([*counts, f'{time.monotonic() - start:.0f} s'])}{remark}"

    if console.is_terminal:
        spinner = Spinner("dots")

        def frame() -> Spinner:
            spinner.update(text=line())
            return spinner

        with Live(console=console, get_renderable=frame, transient=True):
            yield
        return

    ended = threading.Event()

    def log() -> None:
        while not ended.wait(SECONDS_BETWEEN_LOG_LINES):
            console.print(line())

    threading.Thread(target=log, daemon=True).start()
    try:
        yield
    finally:
        ended.set()
