"""A pooled click model for each user, learned from two Kafka topics.

    python -m pipelines.kafka_clicks --servers HOST:9092 --shown shown --clicks clicks [Beam's]

What was shown: {"id": "a81", "user": "u7", "at": 1767225600.5, "price": 19.9, "rank": 2}. A click:
{"id": "a81", "at": 1767225642.0}. An offer with no click within --wait is learned as not clicked.
Each output goes to a topic of its own, such as `shown.predictions` and `shown.outcomes`.
"""

import argparse

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions

from beam_robust import LearnFromLabels
from beam_robust.streams import ReadJsonFromKafka, WriteJsonToKafka
from river_ext import RobustLogisticRegression


def build(pipeline: beam.Pipeline, args: argparse.Namespace) -> None:
    options = {"time": "at", "group": args.group, "log_append_time": args.log_append_time}
    shown, clicks = (
        pipeline | f"Read {name}" >> ReadJsonFromKafka(args.servers, topic, **options)
        for name, topic in [("shown", args.shown), ("clicks", args.clicks)]
    )
    requests = shown.rows | "Key" >> beam.WithKeys(lambda row: row.get("user"))
    labels = clicks.rows | "Label" >> beam.Map(lambda click: (click.get("id"), True))
    fleet = (requests, labels) | "Learn" >> LearnFromLabels(
        RobustLogisticRegression(),
        target="clicked",
        features=["price", "rank"],
        wait=args.wait,
        default=False,
        pool=True,
        allowed_lateness=args.lateness,
        max_delay=args.max_delay,
    )
    invalid = (shown.invalid, clicks.invalid, fleet.invalid) | "AllInvalid" >> beam.Flatten()
    unsent = [
        records | f"Write {name}" >> WriteJsonToKafka(args.servers, f"{args.shown}.{name}")
        for name, records in (fleet._asdict() | {"invalid": invalid}).items()
    ]
    write = WriteJsonToKafka(args.servers, f"{args.shown}.invalid")
    _ = unsent | "AllUnsent" >> beam.Flatten() | "Write unsent" >> write


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--servers", required=True, help="the brokers, as host:port")
    parser.add_argument("--shown", required=True, help="the topic of offers that were shown")
    parser.add_argument("--clicks", required=True, help="the topic of clicks")
    parser.add_argument("--group", help="a consumer group, whose offsets a new job goes on from")
    parser.add_argument("--log-append-time", action="store_true", help="if the topics have that")
    parser.add_argument("--wait", type=float, default=1800, help="seconds to wait for a click")
    parser.add_argument("--lateness", type=float, default=5, help="seconds to wait for a message")
    parser.add_argument("--max-delay", type=float, default=1, help="seconds between updates")
    args, beam_args = parser.parse_known_args(argv)
    with beam.Pipeline(options=PipelineOptions(beam_args, streaming=True)) as pipeline:
        build(pipeline, args)


if __name__ == "__main__":
    main()
