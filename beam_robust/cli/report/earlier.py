"""The pages of a folder's earlier runs. They share one plotly.js, which is most of a page."""

import html
import re
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from beam_robust.cli.reading.files import read_bytes
from beam_robust.cli.writing.manifest import REPORT, Manifest, is_our_page

from .database import Record

if TYPE_CHECKING:
    from beam_robust.cli.jobs.history import Draft

PLOTLY = "reports/plotly.min.js"
_BACK = f'<nav id="runs">An earlier run. <a href="../{REPORT}">See the latest</a></nav>'
_CHANGES = {
    r"<script>/\*\*\s*\* plotly\.js v.*?</script>": '<script src="plotly.min.js"></script>',
    r"script-src 'unsafe-inline'": "script-src 'unsafe-inline' 'self' file:",
    r'(<nav id="runs">.*?</nav>\s*)?</header>': f"{_BACK}</header>",
}


def keep_page(draft: "Draft", held: Manifest) -> None:
    """Copy the folder's page into `reports/`, among the files of the run before this one."""
    path = held.path(REPORT)
    if not (held.runs and is_our_page(path)):
        return
    page = read_bytes(path).decode(errors="replace")
    for pattern, replacement in _CHANGES.items():
        page = re.sub(pattern, replacement, page, count=1, flags=re.DOTALL)
    headline = re.search(r'<meta name="description" content="(.*?)">', page)
    name = f"reports/part-{held.runs[-1]['number']:05}.html"
    held.check_free(name)
    draft.add_to_earlier(
        name, page.encode(), headline=html.unescape(headline[1]) if headline else ""
    )


def links(runs: Iterable[Mapping[str, Any]]) -> list[Record]:
    """The `page` of each run that has one, with its `until` and `headline`. The latest is first."""
    pages = [{**run, "page": n} for run in runs for n in run["files"] if n.startswith("reports/")]
    return pages[::-1]
