"""A run's notices, and sending them.

On files the command has all the alerts at hand, so it weighs them itself. What is to be sent goes
into the manifest with the run's results, and leaves it only once it has been taken.
"""

import dataclasses
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple, Self

import apache_beam as beam
import pyarrow as pa
import pyarrow.compute as pc

from beam_robust import SendNotices, ToNotices
from beam_robust.cli import wording
from beam_robust.cli.errors import UserError
from beam_robust.cli.jobs import incidents
from beam_robust.cli.jobs.base import ONLY_KEY, Past
from beam_robust.cli.jobs.history import Draft
from beam_robust.cli.jobs.incidents import Record
from beam_robust.cli.reading.times import INSTANT
from beam_robust.cli.report.sentences import involved, sentences_for
from beam_robust.cli.writing.manifest import STORMS, Manifest
from beam_robust.cli.writing.parts import Output
from beam_robust.notices.transform import WAIT
from river_ext import Notice, Receiver
from river_ext.notices.records import Alert
from river_ext.notices.triage import BUDGET, Triage

_TYPES = {"keys": pa.int64(), "severity": pa.float64(), "ended": pa.bool_(), "new": pa.bool_()}
_TYPES |= dict.fromkeys(("at", "start", "end"), INSTANT)
OUTPUT = Output(
    "notices", pa.schema({name: _TYPES.get(name, pa.string()) for name in (*Notice._fields, "new")})
)
_MINUTE = 60  # The ledger knows the latest row's time to within this.

_Owed = list[list[dict[str, Any]]]


@dataclasses.dataclass(frozen=True)
class Paging:
    """With no `budget`, it is the earlier run's."""

    budget: float | None = None
    receivers: Sequence[Receiver] = ()

    @classmethod
    def of(cls, budget: float | None, urls: Sequence[str]) -> Self:
        try:
            return cls(budget, list(map(Receiver, dict.fromkeys(urls))))
        except ValueError as error:
            raise UserError(f"--notify: {error}.") from None

    def live(
        self, alerts: Sequence[Any], job: Mapping[str, Any], past: Past, lateness: float
    ) -> Any:
        """Batches of the `OUTPUT`, with a row each time that a notice is told."""
        saved, earlier = _saved(past.earlier), past.earlier
        if not earlier.last("notices") and (old := _open_alerts(earlier)):
            alerts = [each | f"Unheard/{n}" >> _without(old) for n, each in enumerate(alerts)]
        weigh = ToNotices(
            self.budget or saved.get("budget", BUDGET),
            allowed_lateness=lateness + WAIT,
            warm_start=alerts[0].pipeline | "Storms" >> beam.Create([saved]) if saved else None,
            **vars(sentences_for(job)),
        )
        told = (tuple(alerts) | "Notices" >> weigh).notices
        for place, receiver in enumerate(self.receivers):
            _ = told | f"Notify/{place}" >> SendNotices(receiver)
        return told | "Notices/Columns" >> beam.Map(_as_batch)

    def owed(self, earlier: _Owed, told: Sequence[Notice]) -> _Owed:
        """A receiver is known by its place, so a URL can be mended, and leaves no trace."""
        if not self.receivers:
            return earlier
        if len(earlier) != len(self.receivers):
            longest_first = sorted(earlier, key=len, reverse=True)
            anyone = {json.dumps(each): each for one in longest_first for each in one}
            earlier = [list(anyone.values())] * len(self.receivers)
        return [[*one, *(each.to_dict() for each in told)] for one in earlier]

    def deliver(self, folder: str) -> Iterator[str]:
        """Sends what a folder owes, and remarks on what is left."""
        manifest = Manifest.load(folder)
        if not self.receivers and any(manifest.owed):
            yield "Notices of an earlier run are still unsent. Give --notify to send them."
        for place, receiver in enumerate(self.receivers):
            if manifest.owed[place]:
                manifest.owed[place] = left = receiver.send(manifest.owed[place])
                manifest.save()
                if left:
                    which = f"URL {place + 1}" if len(self.receivers) > 1 else "The URL"
                    yield (
                        f"{which} of --notify did not take {wording.counted(len(left), 'message')} "
                        f"({receiver.problem}). The next run that resumes this one tries again."
                    )


class News(NamedTuple):
    """The notices that a run told, ended or found open, and what is to be sent after it."""

    rows: list[Record]
    owed: _Owed

    @property
    def counts(self) -> dict[str, int]:
        return {"notices": len(self.rows), "new_notices": sum(each["new"] for each in self.rows)}


def follow(
    paging: Paging,
    job: Mapping[str, Any],
    past: Past,
    found: Sequence[Record],
    steps: Sequence[Record],
    outlook: Mapping[str, Any] | None,
    draft: Draft,
) -> News:
    """From a run's incidents, and their `steps` on the way. Enters the state in the draft."""
    earlier, saved = past.earlier, _saved(past.earlier)
    budget, clock = paging.budget or saved.get("budget", BUDGET), saved.get("clock")
    if outlook and outlook["latest"] is not None:
        clock = max(outlook["latest"] / 1e6, clock or -math.inf)
    triage = Triage(budget, saved=saved or None)
    before = {each.id for each in triage.open_notices()}

    # An old alert that is not known was paged on before there were notices, or has been forgotten.
    wanted = {each["id"] for each in found if each["new_alert"] or each["id"] in triage}
    records = [e for e in (*steps, *found) if e["id"] in wanted and e["alert_at"] is not None]
    alerts, until = _alerts(records, job, clock), -math.inf if clock is None else clock - _MINUTE
    told = triage.take(alerts, until if outlook else math.inf)
    if outlook:
        state = triage.to_dict() | {"budget": budget, "clock": clock}
        draft.put(STORMS, json.dumps(state).encode())

    ours = {e.id: _row(e, e.id not in before) for e in (*told, *triage.open_notices())}
    left = []
    last = incidents.read(earlier.written("notices"), OUTPUT.schema)
    for old in {each["id"]: each for each in last}.values():
        old["new"] &= earlier.untold
        if old["id"] in ours or old["new"]:
            ours.setdefault(old["id"], old)["new"] |= old["new"]
        else:
            left.append(old)
    draft.restate("notices", pa.Table.from_pylist(left, OUTPUT.schema))
    rows = sorted(ours.values(), key=lambda each: (each["at"], each["id"]))
    return News(rows, paging.owed(earlier.owed, told))


def _saved(earlier: Manifest) -> dict[str, Any]:
    return earlier.recalled(STORMS, lambda saved: Triage(saved=saved))


def _open_alerts(earlier: Manifest) -> list[str]:
    found = incidents.latest(incidents.read(earlier.written("incidents"), incidents.SCHEMA))
    return [each["id"] for each in found if each["open"] and each["alert_at"] is not None]


def _without(ids: list[str]) -> beam.PTransform:
    """These alerts were paged on before there were notices."""
    return beam.Map(lambda batch: batch.filter(pc.invert(pc.is_in(batch["id"], pa.array(ids)))))


def _alerts(records: Sequence[Record], job: Mapping[str, Any], clock: float | None) -> list[Alert]:
    """A row far ahead of the rest moves no clock, so its alert is told at the time of the rest."""
    sentences, now = sentences_for(job), math.inf if clock is None else clock
    if job.get("as_of"):
        now = max(now, datetime.fromisoformat(job["as_of"]).timestamp())
    blank = {"actual": None, "expected": None}
    fields = (blank | each | {"channels": involved(each)} for each in records)
    alerts = (Alert.of(each, sentences, lambda micros: micros / 1e6) for each in fields)
    return [each._replace(time=min(each.time, now)) for each in alerts]


def _row(notice: Notice, new: bool) -> Record:
    return notice.with_times(lambda time: round(float(time) * 1e6))._asdict() | {"new": new}


def _as_batch(notice: Notice) -> pa.RecordBatch:
    notice = notice._replace(key=ONLY_KEY if notice.key is None else notice.key)
    return pa.RecordBatch.from_pylist([_row(notice, not notice.ended)], OUTPUT.schema)
