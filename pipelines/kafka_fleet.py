"""One model for each turbine and an anomaly report for each window, from Kafka to Kafka.

    python -m pipelines.kafka_fleet --servers HOST:9092 --topic readings [Beam's options]

A message is a JSON object: {"turbine": "T7", "at": 1767225600.5, "wind": 7.1, "temp": 4.0,
"power": 812.0}. Each output goes to a topic of its own, such as `readings.notices`, which
has what a person should be told. A URL in BEAM_ROBUST_NOTIFY is sent those too.
"""

import argparse
import os
from datetime import datetime
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.transforms.window import FixedWindows

from beam_robust import ClusterWithOutliers, LearnPerKey, SendNotices, ToNotices
from beam_robust.streams import ReadJsonFromKafka, WriteJsonToKafka
from river_ext import RobustLinearRegression


def status_count(count: tuple[str, int], window: Any = beam.DoFn.WindowParam) -> dict[str, Any]:
    return {"window_start": window.start, "status": count[0], "rows": count[1]}


def build(pipeline: beam.Pipeline, args: argparse.Namespace) -> None:
    read = ReadJsonFromKafka(
        args.servers, args.topic, start=args.start or "earliest", group=args.group, time="at"
    )
    messages = pipeline | "Read" >> read
    windows = FixedWindows(args.window)

    fleet = (
        messages.rows
        | "Key" >> beam.WithKeys(lambda row: row.get("turbine"))
        | "Learn"
        >> LearnPerKey(
            RobustLinearRegression(),
            target="power",
            features=["wind", "temp"],
            allowed_lateness=args.lateness,
            max_delay=args.max_delay,
            snapshot_every=args.snapshot_every,
            memory=args.memory,
        )
    )
    told = (fleet.incidents, fleet.open_alerts) | "Notices" >> ToNotices(
        args.budget, target="power", allowed_lateness=args.lateness + args.max_delay + 1
    )
    for place, url in enumerate(os.environ.get("BEAM_ROBUST_NOTIFY", "").split()):
        _ = told.notices | f"Notify {place}" >> SendNotices(url)
    counts = (
        fleet.predictions
        | "Status" >> beam.Map(lambda prediction: prediction.status)
        | "CountWindows" >> beam.WindowInto(windows)
        | "Count" >> beam.combiners.Count.PerElement()
        | "CountRecord" >> beam.Map(status_count)
    )
    report = (
        messages.rows
        | "ReportWindows" >> beam.WindowInto(windows, allowed_lateness=args.lateness)
        | "Cluster" >> ClusterWithOutliers(3, features=["wind", "temp"], scale=True)
    )

    outputs = {
        **fleet._asdict(),
        "invalid": (messages.invalid, fleet.invalid) | "AllInvalid" >> beam.Flatten(),
        "notices": told.notices,
        "counts": counts,
        "centers": report.centers,
        "anomalies": report.outliers,
        "unclustered": report.invalid,
    }
    del outputs["open_alerts"], outputs["forecasts"]  # No one reads these.
    unsent = [
        records | f"Write {name}" >> WriteJsonToKafka(args.servers, f"{args.topic}.{name}")
        for name, records in outputs.items()
    ]
    write = WriteJsonToKafka(args.servers, f"{args.topic}.invalid")
    _ = unsent | "AllUnsent" >> beam.Flatten() | "Write unsent" >> write


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--servers", required=True, help="the brokers, as host:port")
    parser.add_argument("--topic", required=True, help="the topic of readings")
    parser.add_argument("--start", type=datetime.fromisoformat, help="a time to read from")
    parser.add_argument("--group", help="a consumer group, whose offsets a new job goes on from")
    parser.add_argument("--lateness", type=float, default=60, help="seconds to wait for a row")
    parser.add_argument("--max-delay", type=float, default=10, help="seconds between updates")
    parser.add_argument("--snapshot-every", type=float, default=3600, help="seconds")
    parser.add_argument("--memory", type=int, default=2 * 10**9, help="bytes of keys a process")
    parser.add_argument("--budget", type=float, default=3, help="notices a day")
    parser.add_argument("--window", type=int, default=3600, help="seconds in each report")
    args, beam_args = parser.parse_known_args(argv)
    with beam.Pipeline(options=PipelineOptions(beam_args, streaming=True)) as pipeline:
        build(pipeline, args)


if __name__ == "__main__":
    main()
