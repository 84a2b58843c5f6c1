"""Alerts for a key whose rows still come, but with a column blank or invalid.

No model sees why such rows are of no use. Its monitor would call them a silence, or blame the
target for the worse predictions.
"""

import math
import operator
from collections import defaultdict
from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from beam_robust.cli.jobs.incidents import Record, own_alert
from beam_robust.cli.reading.request import Request
from beam_robust.cli.reading.times import INSTANT
from beam_robust.cli.report.database import open_tables, records
from beam_robust.cli.writing.manifest import LAPSES, Manifest
from beam_robust.cli.writing.parts import Output
from beam_robust.fleet.late import GROSS
from river_ext.monitor import tuning
from river_ext.rules import Rulebook

KINDS = ("missing value", "invalid value")
FAULTS = Output(
    "faults",
    pa.schema(
        {"key": pa.string(), "event_time": INSTANT, "feature": pa.string(), "invalid": pa.bool_()}
    ),
    format="parquet",
)
_PLANNED = pa.schema({"whose": pa.string(), "since": pa.float64(), "till": pa.float64()})
_LEAST_ROWS = 5
_SETTLED = 32  # rows of a key, before which a column cannot be said to have turned
_HABIT = round(tuning.HABIT_SECONDS * 1e6)
_ONSET = 50  # rows, in which the monitor's alerts are put down to the lapse

_NO_ROWS = """
    CREATE TABLE IF NOT EXISTS judged (key TEXT, event_time TIMESTAMPTZ, score DOUBLE);
    CREATE TABLE IF NOT EXISTS faults (key TEXT, event_time TIMESTAMPTZ, feature TEXT, invalid BOOL)
"""
_KEYS = f"""
    CREATE VIEW rows AS
    SELECT key, epoch_us(event_time) AS time, score, feature, invalid
    FROM (
        SELECT key, event_time, score FROM judged UNION ALL BY NAME
        FROM faults ANTI JOIN planned
        ON faults.key = whose AND epoch(event_time) >= since AND epoch(event_time) < till
    )
    LEFT JOIN known USING (key) WHERE latest IS NULL OR epoch_us(event_time) > latest;

    SELECT key, count(*) AS rows, min(time) AS first, max(time) AS last,
        max(time) FILTER (invalid IS NULL) AS latest, list(time) FILTER (score > {GROSS}) AS gross
    FROM rows GROUP BY key
"""
# Along a lapse, a row's place among its key's and among the column's faults rise together.
_LAPSES = f"""
    WITH places AS (
        SELECT *, dense_rank() OVER (PARTITION BY key ORDER BY time) AS place,
            max(time) OVER (PARTITION BY key) AS last
        FROM rows SEMI JOIN faults USING (key)
    ), faulty AS (
        SELECT *, place - dense_rank() OVER (PARTITION BY key, feature ORDER BY time) AS lapse
        FROM places WHERE invalid IS NOT NULL
    )
    SELECT key, coalesce(feature, '') AS feature, min(place) - 1 AS before,
        list(DISTINCT time ORDER BY time) AS times, bool_or(invalid) AS invalid
    FROM faulty GROUP BY key, feature, lapse
    HAVING 2 * count(*) > {_LEAST_ROWS} OR before = 0 OR bool_or(time = last) ORDER BY before
"""


def blanks(rows: pa.RecordBatch, request: Request) -> Iterator[pa.RecordBatch]:
    """The blank cells among these rows, as `FAULTS`."""
    for name in filter(None, (request.target, *request.features)):
        if (blank := pc.is_null(rows[name], nan_is_null=True)).true_count:
            count, feature = blank.true_count, None if name == request.target else name
            keys = rows[request.key].filter(blank) if request.key else [None] * count
            times = rows[request.time[0]].filter(blank)
            yield pa.record_batch([keys, times, [feature] * count, [False] * count], FAULTS.schema)


def invalid(rows: pa.RecordBatch) -> pa.RecordBatch:
    """Those of the reader's invalid rows that have a key and a time, as `FAULTS`."""
    rows = rows.filter(rows["event_time"].is_valid())
    return rows.append_column("invalid", pa.repeat(True, len(rows))).select(FAULTS.schema.names)


class Lapses:
    """Follows each key's lapses through a run's rows.

    Attributes:
        state: JSON for the next run. It has for each key its `rows`, its `latest` time, and by
            column the `open` lapse and the longest `past` ones; and the ids that are `explained`.
        first: The time of each key's first new row.
        alerts: The lapses that are alerts, and were open at any time in this run.
        steps: Those as they were when they were raised, and each time that they had doubled.
    """

    def __init__(self, earlier: Manifest, reset: Sequence[str], book: Rulebook) -> None:
        state = earlier.recalled(LAPSES, operator.itemgetter("keys", "explained"))
        self._age = _SETTLED * bool(earlier.latest and not state)  # Of a key that it does not know.
        self._job, self._book = earlier.summary.get("job", {}), book
        keys = {key: known for key, known in state.get("keys", {}).items() if key not in reset}
        self.state = {"keys": keys, "explained": state.get("explained", [])}
        self.first: dict[str, int] = {}
        self.alerts: list[Record] = []
        self.steps: list[Record] = []
        self._onsets: dict[str, list[tuple[int, int]]] = defaultdict(list)
        self._gross: dict[str, list[int]] = {}

    def follow(self, judged: Sequence[str], faults: Sequence[str]) -> None:
        """Reads the run's rows from local Parquet files."""
        keys, found = self.state["keys"], defaultdict(list)
        with open_tables(judged=judged, faults=faults) as db:
            db.execute(_NO_ROWS)
            latest = pa.array([known["latest"] for known in keys.values()], pa.int64())
            db.register("known", pa.table({"key": pa.array(keys, pa.string()), "latest": latest}))
            faulty = db.execute("SELECT DISTINCT key FROM faults").fetchall()
            plans = ((key, self._book.terms(key).plan.reshape(-1, 2)) for (key,) in faulty)
            periods = [{"whose": k, "since": a, "till": z} for k, plan in plans for a, z in plan]
            db.register("planned", pa.Table.from_pylist(periods, _PLANNED))
            counted = records(db, _KEYS)
            for lapse in records(db, _LAPSES):
                found[lapse["key"]].append(lapse)
        for new in counted:
            key = new["key"]
            known = keys.setdefault(
                key, {"rows": self._age, "latest": None, "open": {}, "past": {}}
            )
            self.first[key], self._gross[key] = new["first"], new["gross"] or []
            self._follow_key(key, known, new, found[key])
        for key, known in keys.items():
            for column, lapse in known["open"].items():
                self._tell(key, column, lapse, is_open=True)

    def unexplained(self, incidents: Sequence[Record]) -> list[Record]:
        """The monitor's incidents, less the alerts that only echo a lapse."""
        explained = set(self.state["explained"])
        for each in incidents:
            key, at = each["key"], each["alert_at"]
            if any(each["start"] <= time <= each["end"] for time in self._gross.get(key, ())):
                each["new_alert"] |= each["id"] in explained
                explained.discard(each["id"])
            elif each["new_alert"] and each["feature"] is None and each["kind"] != "limit":
                explained.update(each["id"] for a, z in self._onsets.get(key, ()) if a <= at <= z)
        self.state["explained"] = [each["id"] for each in incidents if each["id"] in explained]
        return [each for each in incidents if each["id"] not in explained]

    def _follow_key(self, key: str, known: Record, new: Record, found: list[Record]) -> None:
        going_on = {each["feature"] for each in found if not each["before"]}
        for column in known["open"].keys() - going_on:
            self._close(key, known, column)
        for each in found:
            column, times = each["feature"], each["times"]
            past = [rows for rows, end in known["past"].get(column, ()) if end > times[0] - _HABIT]
            limit = max(_LEAST_ROWS, round(tuning.WORSE * sum(past[tuning.HABIT - 1 :][:1])))
            # A channel that is new in this run was not blank before it came.
            is_new = self._job.get("channels") and column not in self._job["features"]
            age = each["before"] + (0 if is_new else known["rows"])
            lapse = known["open"].setdefault(
                column,
                {"start": times[0], "rows": 0, "alert_at": None, "invalid": False}
                | {"limit": limit if age >= _SETTLED else None},
            )
            before, terms = lapse["rows"], self._book.terms(key)
            if lapse["limit"] and lapse["alert_at"] is None:
                for time in times[max(lapse["limit"] - before - 1, 0) :]:
                    if terms.is_worth(math.nan, (time - lapse["start"]) / 1e6):
                        lapse |= {"alert_at": time, "is_new": True}
                        break
            if before < _ONSET:
                lapse["onset"] = times[: _ONSET - before][-1]
            lapse |= {"rows": before + len(times), "end": times[-1]}
            lapse["invalid"] |= each["invalid"]
            for rows in {limit, *(1 << power for power in range(lapse["rows"].bit_length()))}:
                if 0 < limit <= rows and before < rows <= lapse["rows"]:
                    then = lapse | {"rows": rows, "end": times[rows - before - 1]}
                    self.steps.append(_record(key, column, then, is_open=True))
            if times[-1] < new["last"]:
                self._close(key, known, column)
        known["rows"] += new["rows"]
        known["latest"] = known["latest"] if new["latest"] is None else new["latest"]

    def _close(self, key: str, known: Record, column: str) -> None:
        lapse = known["open"].pop(column)
        past = [each for each in known["past"].get(column, ()) if each[1] > lapse["end"] - _HABIT]
        known["past"][column] = sorted([*past, [lapse["rows"], lapse["end"]]], reverse=True)[:8]
        self._tell(key, column, lapse, is_open=False)

    def _tell(self, key: str, column: str, lapse: Record, *, is_open: bool) -> None:
        if lapse["alert_at"] is not None:
            self._onsets[key].append((lapse["start"], lapse["onset"]))
            is_new = {"new_alert": lapse.pop("is_new", False)}
            self.alerts.append(_record(key, column, lapse, is_open=is_open) | is_new)


def _record(key: str, column: str, lapse: Record, *, is_open: bool) -> Record:
    fields = {name: lapse[name] for name in ("start", "end", "rows", "alert_at")}
    kind, severity = KINDS[lapse["invalid"]], 1 + math.log10(lapse["rows"])
    return own_alert(key, kind, column or None, severity=severity, open=is_open, **fields)
