"""The `incidents/` output of either job, in which a folder has one row for each id."""

import hashlib
import json
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

import apache_beam as beam
import pyarrow as pa
import pyarrow.compute as pc

from beam_robust import incidents
from beam_robust.cli.jobs.resume import snapshots
from beam_robust.cli.reading.request import Request
from beam_robust.cli.reading.times import INSTANT
from beam_robust.cli.writing.formats import read_table
from beam_robust.cli.writing.parts import Output
from river_ext import Incident
from river_ext.monitor.incident import Update, with_channels
from river_ext.monitor.monitor import from_entry

Record = dict[str, Any]  # Its times are microseconds.

GIVEN = pa.schema({"key": pa.string(), **incidents.FIELDS})
SCHEMA = GIVEN.append(pa.field("new_alert", pa.bool_()))


def _marked(told: pa.Table) -> pa.Table:
    """An open alert has just been raised, unless it came by `together`'s second input."""
    raised = pc.and_(told["open"], told["alert_at"].is_valid())
    if "known" in told.schema.names:
        raised = pc.and_(raised, told["known"].is_null())
    return told.append_column("new_alert", raised)


OUTPUT = Output("incidents", SCHEMA, _marked)
TOLD = replace(OUTPUT, name="told")


@beam.ptransform_fn
def together(outputs: Sequence[beam.PCollection]) -> beam.PCollection:
    """A transform's `incidents` and `open_alerts`, as one for `TOLD`."""
    known = beam.Map(lambda batch: batch.append_column("known", pa.repeat(True, len(batch))))
    return (outputs[0], outputs[1] | "Known" >> known) | beam.Flatten()


def suited(output: Output, request: Request) -> Output:
    """`TOLD` or `OUTPUT`. With --channels, an incident names those involved, as JSON."""
    schema = output.schema.append(pa.field("channels", pa.string()))
    return replace(output, schema=schema) if request.channels else output


def read(paths: Iterable[str], schema: pa.Schema) -> list[Record]:
    """All the records in these files."""
    kinds = pa.schema(
        {field.name: pa.int64() if field.type == INSTANT else field.type for field in schema}
    )
    return [each for path in paths for each in read_table(path, schema).cast(kinds).to_pylist()]


def latest(found: Iterable[Record]) -> list[Record]:
    """The last record of each incident. It is a new alert if any of its records is."""
    last: dict[str, Record] = {}
    for each in sorted(found, key=lambda each: (not each["open"], each["end"], each["rows"])):
        is_new = each["new_alert"] or last.get(each["id"], each)["new_alert"]
        last[each["id"]] = each | {"new_alert": is_new}
    return list(last.values())


def as_record(incident: Incident, has_channels: bool = False) -> Record:
    """From a tracker's, whose times are seconds."""
    incident = incident.with_times(lambda seconds: round(seconds * 1e6))
    if not has_channels:
        return incident._asdict()
    record = with_channels(incident)._asdict()
    return record | {"channels": json.dumps([each._asdict() for each in record["channels"]])}


def own_alert(key: str, kind: str, feature: str | None, **fields: Any) -> Record:
    """A record that no monitor gave."""
    text = repr((key, feature, fields["start"])).encode()
    name = f"inc-{hashlib.blake2b(text, digest_size=8).hexdigest()}"
    return {"key": key, "id": name, "kind": kind, "feature": feature, **fields}


def as_of(models: Collection[str], time: str) -> Iterator[Record]:
    """What these saved monitors would tell by then. They stay as they are, for rows yet to come."""
    seconds = datetime.fromisoformat(time).timestamp()
    for key, snapshot in snapshots(models):
        if snapshot.get("monitor"):
            tracker, _ = from_entry(snapshot["monitor"])
            tracker.updates = True
            told = tracker.advance(seconds)
            raised = {each.id for each in told if each.open and not isinstance(each, Update)}
            for each in told + tracker.open_incidents():
                record = as_record(each._replace(key=key), "channels" in snapshot)
                yield record | {"new_alert": each.id in raised}


def reconcile(
    told: Sequence[Record], earlier: Iterable[Record], moved: Mapping[str, float], untold: bool
) -> tuple[list[Record], list[Record]]:
    """This run's incidents, and those of the earlier run that it does not take over.

    Args:
        moved: The time from which each key has new rows.
        untold: Whether the earlier run's new alerts are still news.
    """
    raised = {each["id"] for each in told if each["new_alert"]}
    ours, left = {each["id"]: each | {"new_alert": each["id"] in raised} for each in told}, []
    for old in earlier:
        old["new_alert"] &= untold
        if new := ours.get(old["id"]):
            if old["alert_at"] is not None:  # An alert stays one, and is raised once.
                new["new_alert"] = old["new_alert"]
                new["alert_at"] = old["alert_at"] if new["alert_at"] is None else new["alert_at"]
            continue
        if old["open"] and old["key"] in moved:  # Its key was reset, or rows have disproved it.
            old["open"] = False
            if old["kind"] == "silence" and old["start"] < moved[old["key"]] < old["end"]:
                old["end"] = moved[old["key"]]
        if old["open"] or old["new_alert"]:
            ours[old["id"]] = old
        else:
            left.append(old)
    return sorted(ours.values(), key=lambda each: (each["start"], each["id"])), left


def counts(found: Sequence[Record]) -> dict[str, int]:
    """For the summary."""
    alerts = sum(each["alert_at"] is not None for each in found)
    new = sum(each["new_alert"] for each in found)
    return {"incidents": len(found), "alerts": alerts, "new_alerts": new}
