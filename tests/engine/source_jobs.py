"""The jobs of test_kafka_source.py. Each reads the topic of its name."""

import argparse
from datetime import datetime

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions

from beam_robust import LearnPerKey
from beam_robust.streams import ReadJsonFromKafka, WriteJsonToKafka
from river_ext import RobustLinearRegression
from tests.engine.services import KAFKA


def learned(pipeline, topic, **options):
    read = ReadJsonFromKafka(KAFKA, topic, columns={"k": str, "y": float}, **options)
    learn = LearnPerKey(
        RobustLinearRegression(), target="y", features=[], key="k", time="event_time"
    )
    fleet = (pipeline | read).rows | learn
    return (fleet.predictions, fleet.late) | beam.Flatten()


def drained(pipeline, args):
    return learned(pipeline, "drained", group="fleet", start=args.since or "earliest")


def committed(pipeline, _):
    return learned(pipeline, "committed", log_append_time=True)


def ahead(pipeline, _):
    rows = (pipeline | ReadJsonFromKafka(KAFKA, "ahead")).rows
    hours = rows | beam.WindowInto(beam.window.FixedWindows(3600))
    return hours | beam.Map(lambda _: ("rows", 1)) | beam.CombinePerKey(sum)


def large(pipeline, _):
    rows = (pipeline | ReadJsonFromKafka(KAFKA, "large")).rows
    return rows | beam.Map(lambda row: (row["k"], "x" * row["y"]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("name")
    parser.add_argument("--since", type=datetime.fromisoformat)
    args, beam_args = parser.parse_known_args()
    with beam.Pipeline(options=PipelineOptions(beam_args, streaming=True)) as pipeline:
        records = globals()[args.name](pipeline, args)
        unsent = records | "Out" >> WriteJsonToKafka(KAFKA, f"{args.name}.out")
        if args.name == "large":
            _ = unsent | "Unsent" >> WriteJsonToKafka(KAFKA, "large.unsent")
