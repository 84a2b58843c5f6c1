"""One model for each turbine, from Pub/Sub to BigQuery. Made for Dataflow.

    python pipelines/pubsub_to_bigquery.py --subscription projects/P/subscriptions/readings \\
        --dataset P:windfarm [Beam's options]

A message is a JSON object: {"turbine": "T7", "at": 1767225600.5, "wind": 7.1, "temp": 4.0,
"power": 812.0}. Each output goes to a table of its name, which is created if need be. After a
drain, start the job with --resume, and it goes on with the latest snapshots in the table `models`.
"""

import argparse
import json
from typing import Any

import apache_beam as beam
from apache_beam.io.gcp.bigquery_tools import RetryStrategy
from apache_beam.options.pipeline_options import PipelineOptions

from beam_robust import LearnPerKey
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
    return {"key": pair[0], "event_time": time, "snapshot": pair[1]}


def table_row(record: Any, columns: dict[str, str]) -> dict[str, Any]:
    """A record in JSON's types. In a STRING column, what is not text becomes JSON text."""
    row = json.loads(to_json(record))
    for name, kind in columns.items():
        if kind == "STRING" and not isinstance(row[name], str | None):
            row[name] = to_json(row[name])
        elif kind == "FLOAT" and row[name] is not None:
            row[name] = float(row[name])  # Beam would retry an integer past 64 bits for ever.
    return {name: row[name] for name in columns}


def latest_snapshots(saved: beam.PCollection) -> beam.PCollection:
    """From the rows of the table `models` to a warm start."""
    return (
        saved
        | "ByKey" >> beam.Map(lambda row: (row["key"], (row["event_time"], row["snapshot"])))
        | "Latest" >> beam.CombinePerKey(max)
        | "Open" >> beam.MapTuple(lambda key, latest: (key, json.loads(latest[1])))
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
        "invalid": (messages.invalid, fleet.invalid) | "AllInvalid" >> beam.Flatten(),
        "incidents": fleet.incidents,
        "models": fleet.models | "ModelRecord" >> beam.Map(model_record),
    }
    return {
        name: outputs[name] | f"Format {name}" >> beam.Map(table_row, columns)
        for name, columns in TABLES.items()
    }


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
