"""What the command prints."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rich.console import Console
from rich.table import Table

from beam_robust.cli import wording

_MEANINGS = {
    "learned": "predicted, then learned",
    "passed": "sound, and judged without being learned",
    "warming": "the first rows of each model",
    "filtered": "outliers, kept from the model",
    "planned": "in planned work, so only predicted",
    "unlabelled": "no target, so only predicted",
    "late": "read before, or out of turn: not learned",
    "clustered": "in a cluster",
    "outliers": "unlike the usual",
    "invalid": "could not be used",
}
_MOST_REASONS = 5
_MOST_NOTICES = 5


def show(*things: Any, stderr: bool = False) -> None:
    """Prints, and takes nothing in the user's text for markup."""
    console = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    console.print(*things, soft_wrap=not any(isinstance(thing, Table) for thing in things))


def show_notes(notes: Iterable[str]) -> None:
    """Prints remarks on how the input is read."""
    for note in notes:
        show(f"Note: {note}", stderr=True)


def show_results(summary: Mapping[str, Any], notices: Sequence[Mapping[str, Any]]) -> None:
    """Prints the worst of the new notices, and then what became of the rows."""
    new = sorted((each for each in notices if each["new"]), key=lambda each: -each["severity"])
    ending = "." if not new else ":" if len(new) <= _MOST_NOTICES else ". The worst:"
    show(f"{wording.counted(len(new), 'new notice')}{ending}")
    for each in new[:_MOST_NOTICES]:
        where = f"{wording.name(each['key'])!r}, " if summary["job"]["key"] else ""
        show(f"  {where}{wording.moment(each['start'] // 1000)} UTC: {each['text']}")
    if ended := [each["ended"] for each in notices if not each["new"]]:
        show(f"Earlier notices: {ended.count(False):,} still open, {sum(ended):,} ended.")
    routine = wording.counted(summary["incidents"] - summary["alerts"], "routine incident")
    show(f"In all, {wording.counted(summary['alerts'], 'alert')} and {routine}.\n")
    _show_rows(summary)


def _show_rows(summary: Mapping[str, Any]) -> None:
    outcomes = dict(summary["rows"])
    read = outcomes.pop("read")
    table = Table(box=None, show_header=False)
    table.add_column(justify="right")
    table.add_row(f"{read:,}", "rows read", style="bold")
    for outcome, count in outcomes.items():
        if count or outcome in ("filtered", "outliers"):
            table.add_row(f"{count:,}", outcome, _MEANINGS[outcome])
    for reason, count in list(summary["invalid_reasons"].items())[:_MOST_REASONS]:
        table.add_row("", "", f"{count:,}: {reason}", style="yellow")
    show(table)


def show_report_path(folder: str) -> None:
    """Prints where to look next."""
    show(f"\nThe outputs are in {folder}. Open {folder.rstrip('/')}/report.html.")
