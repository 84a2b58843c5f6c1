"""Small runs for the report's tests, and a reader of the pages that they give."""

import json
import re
from collections import Counter
from html import unescape
from html.parser import HTMLParser

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from beam_robust.cli.report import make_report

START = 1_704_067_200  # 2024-01-01 00:00 UTC
HOUR = 3600
HOSTILE = [
    "</script><script>document.title='owned'</script>",
    "<img src=x onerror=\"document.title='owned'\">",
    '<a href="x">link</a> &amp; %{y} $x^2$',
    "'; DROP TABLE keys; -- {{ 7 * 7 }}",
]


def timestamps(hours):
    return pa.array((START + np.asarray(hours) * HOUR) * 10**6, pa.timestamp("us", "UTC"))


def sensor(key, n=200, events=None, *, error=0.5):
    """Hourly predictions that are off by `error`; `events` maps a row to the fields it changes."""
    rows = [
        {"key": key, "hour": hour, "target": 10.0 + hour % 2, "status": "learned", "score": 0.1}
        | {"prediction": 10.0 + hour % 2 + error, "reason": None, "feature": None}
        | {"lower": 9.0 + hour % 2, "upper": 12.0 + hour % 2}
        for hour in range(n)
    ]
    for hour, fields in (events or {}).items():
        rows[hour] |= fields
    return rows


def filtered(target, reason="spike", score=5.0, feature=None):
    return {
        "status": "filtered",
        "target": target,
        "score": score,
        "reason": reason,
        "feature": feature,
    }


def incident(key, kind, start, end=None, *, alert=True, **fields):
    """Its times are hours."""
    end = start if end is None else end
    return (
        {"key": key, "id": f"{key}/{start}", "kind": kind, "feature": None, "open": False}
        | {"start": start, "end": end, "alert_at": start if alert else None}
        | {"rows": end - start + 1, "severity": 1.0, "actual": 99.0, "expected": 10.5}
        | fields
    )


def notice(worst, **fields):
    """That of an incident."""
    own = {name: worst[name] for name in ("key", "kind", "severity", "start", "end")}
    own |= {"id": f"n-{worst['id']}", "incident": worst["id"], "at": worst["alert_at"]}
    return own | {"keys": 1, "text": "As told.", "ended": not worst["open"], "new": True} | fields


def saved(folder, name, rows):
    """The files of a table whose times are given in hours."""
    if not rows:
        return []
    columns = {field: [row.get(field) for row in rows] for field in rows[0] | rows[-1]}
    for field in columns.keys() & {"hour", "start", "end", "alert_at", "at"}:
        micros = [None if h is None else (START + h * HOUR) * 10**6 for h in columns.pop(field)]
        columns[field.replace("hour", "event_time")] = pa.array(micros, pa.timestamp("us", "UTC"))
    pq.write_table(pa.table(columns), folder / f"{name}.parquet")
    return [folder / f"{name}.parquet"]


def learn_page(folder, *parts, invalid_reasons=None, invalid=(), more=None, **job):
    """The page of a run that wrote each list of rows to a file of its own.

    `more` is for the summary. `outliers`, `incidents`, `notices` and other `tables` are rows.
    """
    flagged = [row for rows in parts for row in rows if row["status"] == "filtered"]
    others = {"outliers": job.pop("outliers", flagged)}
    others["invalid"] = [{"row": text, "reason": "power is no number"} for text in invalid]
    others |= job.pop("tables", {})
    others |= {name: job.pop(name) for name in ("incidents", "notices") if name in job}
    tables = {name: saved(folder, name, rows) for name, rows in others.items()}
    tables["predictions"] = [
        path for index, rows in enumerate(parts) for path in saved(folder, f"part-{index}", rows)
    ]
    counts = dict.fromkeys(["learned", "warming", "filtered", "unlabelled", "late"], 0)
    counts |= Counter(row["status"] for rows in parts for row in rows)
    counts["invalid"] = sum((invalid_reasons or {}).values())
    columns = {"key": "id", "time": ["time"], "target": "power", "features": ["wind"]}
    summary = {
        "command": "learn",
        "job": {"inputs": ["in.csv"], **columns, **job},
        "rows": {"read": sum(counts.values())} | counts,
        "invalid_reasons": invalid_reasons or {},
    }
    return Page(make_report(summary | (more or {}), tables).html)


def cluster_page(
    folder,
    keys=("a",),
    features=("x", "y"),
    days=3,
    outliers=None,
    *,
    incidents=(),
    ids=(3, 7),
    moved=None,
):
    """Hourly points that alternate between centers 0 and 10, in daily windows.

    `outliers` maps an hour to the value that the last feature has then, for each key. `moved` may
    change the array of points, and that of the two centers, in place.
    """
    outliers = outliers or {}
    hours = np.arange(24 * days)
    noise = np.random.default_rng(0).normal(size=(len(hours), len(features)))
    points = noise + 10 * (hours % 2)[:, None]
    flagged = np.isin(hours, list(outliers))
    points[list(outliers), -1] = list(outliers.values())
    means = np.array([[10.0] * len(features), [0.0] * len(features)])
    for array in (points, means) if moved else ():
        moved(array)
    n_outliers = flagged.reshape(days, 24).sum(axis=1)
    assignments = {
        "window_start": timestamps(hours // 24 * 24),
        "event_time": timestamps(hours),
        "outlier": flagged,
        "cluster": np.where(hours % 2, *ids),
        "score": np.where(flagged, abs(points[:, -1]) / 10, 0.1),
        "feature": [features[-1]] * len(hours),
        "row": pa.StructArray.from_arrays(list(points.T.copy()), features),
    }
    centers = {
        "window_start": timestamps(24 * np.arange(days)),
        "window_end": timestamps(24 * np.arange(1, days + 1)),
        "features": [features] * days,
        "centers": [means.tolist()] * days,
        "ids": [list(ids)] * days,
        "sizes": [[12, 12 - count] for count in n_outliers],
        "new_ids": [list(ids)] + [[]] * (days - 1),
        "vanished_ids": [[]] * (days - 1) + [[5]],
        "n_rows": [24] * days,
        "n_outliers": n_outliers,
        "note": pa.nulls(days, pa.string()),
    }
    tables = {"incidents": saved(folder, "incidents", incidents)}
    outlying = pa.table(assignments).filter(flagged)
    for name, part in {
        "centers": centers,
        "assignments": assignments,
        "outliers": outlying,
    }.items():
        table, tables[name] = pa.table(part), [folder / f"{name}.parquet"]
        each = [table.append_column("key", pa.repeat(key, len(table))) for key in keys]
        pq.write_table(pa.concat_tables(each), tables[name][0])
    read, far = len(hours) * len(keys), len(outliers) * len(keys)
    summary = {
        "command": "cluster",
        "job": {"inputs": ["in.csv"], "key": "id", "features": features}
        | {"clusters": 2, "window_seconds": 24 * HOUR},
        "rows": {"read": read, "clustered": read - far, "outliers": far, "invalid": 0},
    }
    return Page(make_report(summary, tables).html)


class Page(HTMLParser):
    """`tables` has the text of each section's body rows, `alerts` that of each alert's heading and
    sentence, and `data` what the charts draw."""

    def __init__(self, html):
        super().__init__()
        self.html, self.tables, self.tags, self.data = html, {}, [], None
        self._rows = self._cell = None
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))
        if tag == "h2":
            self._cell = None
        elif tag in ("section", "table") and "id" in dict(attrs):
            self._rows = self.tables[dict(attrs)["id"]] = []
        elif tag in ("tr", "article"):
            self._rows.append([])
        elif tag in ("td", "th") or (
            self._rows is self.tables.get("alerts") and tag in ("h3", "p")
        ):
            if not self._rows:
                return
            self._cell = []
            self._rows[-1].append(self._cell)

    def handle_endtag(self, tag):
        if tag == "thead":
            self._rows.clear()
        elif tag in ("table", "article"):
            self._cell = None

    def handle_data(self, data):
        if self.tags and self.tags[-1][1].get("id") == "data" and data.strip():
            self.data = json.loads(data)
        elif self._cell is not None:
            self._cell.append(data)

    @property
    def alerts(self):
        return [row[:2] for row in self.table("alerts")]

    @property
    def text(self):
        """All that a reader sees."""
        body = self.html.partition("<body>")[2].partition("<script")[0]
        body = re.sub("<style>.*?</style>", "", body, flags=re.DOTALL)
        return unescape(" ".join(re.sub("<[^>]*>", " ", body).split()))

    @property
    def board(self):
        """The text of each tile on the first screen."""
        tiles = re.findall(r'<div class="tile [^>]*id="(\w+)">(.*?)</div>', self.html, re.DOTALL)
        return {name: " ".join(re.sub("<[^>]*>", " ", text).split()) for name, text in tiles}

    def table(self, name):
        return [[" ".join("".join(cell).split()) for cell in row] for row in self.tables[name]]
