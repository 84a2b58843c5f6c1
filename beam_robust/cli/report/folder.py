"""The page of an output folder: as a run adds it, and as `beam-robust report` makes it again."""

import itertools
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from apache_beam.io.filesystems import FileSystems

from beam_robust.cli.errors import UserError
from beam_robust.cli.reading import files
from beam_robust.cli.writing.folder import OutputFolder, taking_turn
from beam_robust.cli.writing.formats import encode
from beam_robust.cli.writing.manifest import REPORT, Manifest, is_our_page

from . import earlier
from .making import make_report
from .page import Report, plotly_js
from .tables import NAMES

if TYPE_CHECKING:
    from beam_robust.cli.jobs.history import Draft

KEPT = "reports/drawn.parquet"
_JUDGED = ("predictions", "centers")
_EARLIER_RUNS, _EARLIER_BYTES = 14, 16 << 20  # whose rows are drawn before a run's own

Files = Mapping[str, Sequence[str]]


def add_page(
    draft: "Draft",
    folder: OutputFolder,
    resumed: Manifest,
    summary: dict[str, Any],
    tables: Files,
    *,
    is_retry: bool,
) -> None:
    """Make a run's page and enter it in the draft. The folder's old page becomes an earlier one."""
    held, kept = folder.held, _if_listed(resumed, KEPT)
    own: dict[str, bytes] = {}
    if folder.adds and is_retry and (held.untold or not has_news(summary)):
        draft.runs[-1]["retry"] = True  # The page of the run that first had these rows says more.
        own |= {KEPT: files.read_bytes(kept[0])} if kept else {}
    else:
        if folder.adds:
            earlier.keep_page(draft, held)
        tables = {**draft.results, **tables, "kept": kept, **_led_up(resumed, resumed.runs)}
        report = _from_files(summary, tables, earlier.links(draft.runs))
        own[REPORT] = report.html.encode(errors="replace")
        own |= {KEPT: encode(report.kept, "parquet")} if len(report.kept) else {}
    if earlier.links(draft.runs):
        own[earlier.PLOTLY] = plotly_js().encode()
    for name, content in own.items():
        held.check_free(name)
        draft.put(name, content)


def has_news(summary: Mapping[str, Any]) -> bool:
    """Whether a run has anything to tell that no run before it did."""
    return summary["new_alerts"] + summary["new_notices"] > 0


def write_page(folder: str, output: str | None = None) -> tuple[str, Report]:
    """Make the page of a folder as it is. Returns where it went. Nothing else changes."""
    manifest = Manifest.load(folder)
    path = output or manifest.place(REPORT)
    if FileSystems.exists(path) and not is_our_page(path):
        raise UserError(f"{path} is in the way, and is no report. Move it, or name an --output.")
    summary, tables = _as_last_run(manifest)
    report = _from_files(summary, tables, [] if output else earlier.links(manifest.runs))
    content = report.html.encode(errors="replace")
    if output:
        files.write_bytes(output, content)
        return path, report
    with taking_turn(folder, None, overwrite=True) as turn:
        if turn.held.id != manifest.id:
            raise UserError(f"A run has just written to {folder}, with a page of its own.")
        FileSystems.rename([turn.stage(content)], [path])
    return path, report


def _as_last_run(manifest: Manifest) -> tuple[dict[str, Any], Files]:
    summary, runs = dict(manifest.summary), manifest.runs
    if summary.get("command") == "demo":
        raise UserError(f"Name one of the demo's folders, such as {manifest.place('learn')}.")
    if not (summary or runs or manifest.live_job):
        raise UserError(f"{manifest.folder} has no results. Name the --output of a run.")
    first = max((at for at, run in enumerate(runs) if not run.get("retry")), default=0)
    if first < len(runs) - 1:  # The summary counts the retry's rows.
        del summary["rows"]
    names = [*manifest.latest, *(name for run in runs[first:] for name in run["files"])]
    known = {name.partition("/")[0] for name in manifest.files}.intersection(NAMES)
    tables: dict[str, Sequence[str]]
    tables = {table: list(map(manifest.path, _of(names, table))) for table in known}
    tables |= {"kept": _if_listed(manifest, KEPT), **_led_up(manifest, runs[:first])}
    return summary or {**manifest.live_job, "live": True}, tables


def _led_up(manifest: Manifest, runs: Sequence[Mapping[str, Any]]) -> Files:
    """The last few runs' rows, as far as they are quick to read."""
    names, room = [], _EARLIER_BYTES
    for run in reversed(runs[-_EARLIER_RUNS:]):
        found = [n for n in _of(run["files"], *_JUDGED) if FileSystems.exists(manifest.path(n))]
        if (room := room - files.size(map(manifest.path, found))) < 0:
            break
        names += found
    return {f"earlier_{table}": list(map(manifest.path, _of(names, table))) for table in _JUDGED}


def _of(names: Iterable[str], *tables: str) -> list[str]:
    return [name for name in names if name.partition("/")[0] in tables]


def _if_listed(manifest: Manifest, name: str) -> list[str]:
    return [p for p in [manifest.path(name)] if name in manifest.latest and FileSystems.exists(p)]


def _from_files(summary: Mapping[str, Any], tables: Files, runs: list[Any]) -> Report:
    with tempfile.TemporaryDirectory() as scratch:
        local = {}
        for table in set(NAMES).intersection(tables):
            (place := Path(scratch, table)).mkdir()  # The tables' files have the same names.
            local[table] = list(map(files.local, tables[table], itertools.repeat(str(place))))
        return make_report(summary, local, runs=runs)
