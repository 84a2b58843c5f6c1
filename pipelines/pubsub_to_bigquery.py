"""One model for each turbine, from Pub/Sub to BigQuery. Made for Dataflow.

    python pipelines/pubsub_to_bigquery.py --subscription projects/P/subscriptions/readings \\
        --dataset P:windfarm [Beam's options]

A message is a JSON object: {"turbine": "T7", "at": 1767225600.5, "wind": 7.1, "temp": 4.0,
"power": 812.0}. Each output goes to a table of its name, which is created if need be. After a
drain, start the job with --resume, and it goes on with the latest snapshots in the table `models`.
"""

import argparse
import contextlib
import json
import math
from collections.abc import Iterator
from typing import Any

import apache_beam as beam
from apache_beam.io.gcp.bigquery_tools import RetryStrategy
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.transforms.window import GlobalWindows, TimestampCombiner

from beam_robust import Invalid, LearnPerKey
from beam_robust.streams import Messages, ReadJsonFromPubSub, to_json
from river_ext import RobustLinearRegression

QUOTED = 100_000  # characters
READING = {"key": "STRING", "event_time": "TIMESTAMP"}
PREDICTED = READING | {"target": "FLOAT", "prediction": "FLOAT", "reason": "STRING"}
JUDGED = PREDICTED | {"status": "STRING", "score": "FLOAT", "feature": "STRING"}
TABLES = {
    "predictions": JUDGED,
    "outliers": JUDGED | {"row": "STRING"},
    "late": PREDICTED | {"row": "STRING"},
    "invalid": READING | {"reason": "STRING", "row": "STRING"},
    "incidents": {
        **dict.fromkeys(("key", "id", "kind", "feature"), "STRING"),
        **dict.fromkeys(("start", "end", "alert_at"), "TIMESTAMP"),
        **dict.fromkeys(("severity", "actual", "expected"), "FLOAT"),
        "rows": "INTEGER",
        "open": "BOOLEAN",
    },
    "models": READING | {"snapshot": "STRING"},
}


def model_record(pair: tuple[Any, Any], time: Any = beam.DoFn.TimestampParam) -> dict[str, Any]:
    """The column `key` is text, in which 7 and "7" look alike, so the snapshot has the key too."""
    key, snapshot = pair
    return {"key": key, "event_time": time, "snapshot": snapshot | {"json_key": key}}


def table_row(record: Any, columns: dict[str, str]) -> dict[str, Any]:
    """A record in JSON's types. In a STRING column, what is not text becomes JSON text."""
    row = json.loads(to_json(record))
    for name, kind in columns.items():
        if kind == "STRING" and not isinstance(row[name], str | None):
            row[name] = to_json(row[name])
        elif kind == "FLOAT" and row[name] is not None:
            # Beam would retry an integer past 64 bits, or a NaN, for ever.
            number = float(row[name])
            row[name] = number if math.isfinite(number) else None
    return {name: row[name] for name in columns}


def row_or_invalid(record: Any, columns: dict[str, str]) -> Iterator[Any]:
    """A late row's target is as it was sent, and an error here would stop the stream."""
    try:
        yield table_row(record, columns)
    except (ValueError, TypeError, OverflowError) as error:
        reason = f"the target is not a number: {error}"[:QUOTED]
        row = getattr(record, "row", record)
        yield beam.TaggedOutput("invalid", Invalid(record.key, record.event_time, reason, row))


def keyed_snapshots(row: dict[str, Any]) -> Iterator[tuple[str, tuple[Any, str]]]:
    """Under the key as JSON. With no `json_key`, the text "7" may have been either key."""
    snapshot = json.loads(row["snapshot"])
    keys = [snapshot.pop("json_key")] if "json_key" in snapshot else readings_of(row["key"])
    for key in keys:
        yield to_json(key), (row["event_time"], json.dumps(snapshot))


def readings_of(text: str | None) -> list[Any]:
    with contextlib.suppress(ValueError):
        if isinstance(number := json.loads(text or ""), int | float) and to_json(number) == text:
            return [text, number]
    return [text]


def latest_snapshots(saved: beam.PCollection) -> beam.PCollection:
    """From the rows of the table `models` to a warm start."""
    # Rows wait for a snapshot only while it holds the watermark, which by default it would not.
    hold = beam.WindowInto(GlobalWindows(), timestamp_combiner=TimestampCombiner.OUTPUT_AT_EARLIEST)
    return (
        saved
        | "ByKey" >> beam.FlatMap(keyed_snapshots)
        | "HoldWatermark" >> hold
        | "Latest" >> beam.CombinePerKey(max)
        | "Open" >> beam.MapTuple(lambda key, latest: (json.loads(key), json.loads(latest[1])))
    )


def refused_row(refused: tuple[str, Any, Any]) -> dict[str, str]:
    table, row, errors = refused
    return {"table": table, "row": to_json(row)[:QUOTED], "errors": to_json(errors)[:QUOTED]}


def table_rows(
    messages: Messages, warm_start: beam.PCollection | None = None
) -> dict[str, beam.PCollection]:
    fleet = (
        messages.rows
        | "Key" >> beam.WithKeys(lambda row: row.get("turbine"))
        | "Learn"
        >> LearnPerKey(
            RobustLinearRegression(),
            target="power",
            features=["wind", "temp"],
            warm_start=warm_start,
            allowed_lateness=60,
            max_delay=10,
            expire_after=30 * 86400,
        )
    )
    outputs = {
        **fleet._asdict(),
        "incidents": fleet.incidents,
        "models": fleet.models | "ModelRecord" >> beam.Map(model_record),
    }
    tables, invalid = {}, [messages.invalid, fleet.invalid]
    for name in [name for name in TABLES if name != "invalid"]:
        step = beam.FlatMap(row_or_invalid, TABLES[name]).with_outputs("invalid", main="rows")
        tables[name], unfit = outputs[name] | f"Format {name}" >> step
        invalid.append(unfit)
    tables["invalid"] = (
        invalid
        | "AllInvalid" >> beam.Flatten()
        | "Format invalid" >> beam.Map(table_row, TABLES["invalid"])
    )
    return tables


def build(pipeline: beam.Pipeline, args: argparse.Namespace) -> None:
    def write(name: str, rows: beam.PCollection, columns: dict[str, str]) -> beam.PCollection:
        written = rows | f"Write {name}" >> beam.io.WriteToBigQuery(
            f"{args.dataset}.{name}",
            schema=",".join(f"{column}:{kind}" for column, kind in columns.items()),
            method=beam.io.WriteToBigQuery.Method.STREAMING_INSERTS,
            # By default, a row that BigQuery refuses is retried, and holds up the others.
            insert_retry_strategy=RetryStrategy.RETRY_ON_TRANSIENT_ERROR,
        )
        return written.failed_rows_with_errors

    read = ReadJsonFromPubSub(args.subscription, time="at", id_label=args.id_label)
    warm_start = None
    if args.resume:
        saved = beam.io.ReadFromBigQuery(table=f"{args.dataset}.models", method="DIRECT_READ")
        warm_start = latest_snapshots(pipeline | "Saved" >> saved)
    tables = table_rows(pipeline | "Read" >> read, warm_start)
    refused = (
        [write(name, rows, TABLES[name]) for name, rows in tables.items()]
        | "AllRefused" >> beam.Flatten()
        | "Format refused" >> beam.Map(refused_row)
    )
    write("refused", refused, dict.fromkeys(("table", "row", "errors"), "STRING"))


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--subscription", required=True, help="projects/P/subscriptions/NAME")
    parser.add_argument("--dataset", required=True, help="an existing data set, as PROJECT:NAME")
    parser.add_argument("--id-label", help="the attribute that holds a message's unique id")
    parser.add_argument("--resume", action="store_true", help="start from the table `models`")
    args, beam_args = parser.parse_known_args(argv)
    pipeline = beam.Pipeline(options=PipelineOptions(beam_args, streaming=True))
    build(pipeline, args)
    pipeline.run()


if __name__ == "__main__":
    main()
