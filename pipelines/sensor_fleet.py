"""One model for each airport: predict the wind, and flag the readings that cannot be right.

    python -m pipelines.sensor_fleet --input beam_robust/cli/data/nyc_weather.csv.gz --output out

The input is CSV with the columns origin, time_hour, temp and wind_speed. Each output goes to a
folder of its own, such as `out/notices/`, as JSON Lines.
"""

import argparse
import codecs
import csv
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import apache_beam as beam
from apache_beam.io import fileio
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.transforms.window import TimestampedValue

from beam_robust import LearnPerKey, ToNotices
from beam_robust.streams import to_json
from river_ext import RobustLinearRegression


def read_csv(file: fileio.ReadableFile) -> Iterator[dict[Any, Any]]:
    with file.open() as data:
        yield from csv.DictReader(codecs.iterdecode(iter(data.readline, b""), "utf-8-sig"))


def parse(cells: dict[Any, Any]) -> TimestampedValue:
    time = datetime.fromisoformat(cells["time_hour"])
    row = {name: number(cells[name]) for name in ("temp", "wind_speed")}
    seconds = time.replace(tzinfo=time.tzinfo or UTC).timestamp()
    return TimestampedValue((cells["origin"], row), seconds)


def number(cell: str) -> float | None:
    return None if cell in ("", "NA") else float(cell)


def saved_model(airport: str, snapshot: dict[str, Any]) -> dict[str, Any]:
    return {"key": airport, "snapshot": snapshot}


def build(pipeline: beam.Pipeline, args: argparse.Namespace) -> None:
    readings, unparsed = (
        pipeline
        | "Find" >> fileio.MatchFiles(args.input, fileio.EmptyMatchTreatment.DISALLOW)
        | "Open" >> fileio.ReadMatches()
        | "Read" >> beam.FlatMap(read_csv)
        | "Parse" >> beam.Map(parse).with_exception_handling(exc_class=(ValueError, TypeError))
    )
    # The seasons learn the time of day and of the week from each row's event time.
    model = RobustLinearRegression(lags=2, seasons="auto")
    fleet = readings | "Learn" >> LearnPerKey(
        model, target="wind_speed", features=["temp"], with_interval=True
    )
    told = (fleet.incidents, fleet.open_alerts) | ToNotices(target="wind_speed")

    outputs = {
        **fleet._asdict(),
        "notices": told.notices,
        "models": fleet.models | "ModelRecord" >> beam.MapTuple(saved_model),
        "unparsed": unparsed | beam.MapTuple(lambda row, error: {"reason": error[1], "row": row}),
    }
    for name, records in outputs.items():
        write = beam.io.WriteToText(f"{args.output}/{name}/part", file_name_suffix=".jsonl")
        _ = records | f"Format {name}" >> beam.Map(to_json) | f"Write {name}" >> write


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--input", required=True, help="a CSV file or a glob, gzipped or not")
    parser.add_argument("--output", required=True, help="the folder for the results")
    parser.add_argument("--runner", default="FnApiRunner")
    args, beam_args = parser.parse_known_args(argv)
    with beam.Pipeline(args.runner, PipelineOptions(beam_args)) as pipeline:
        build(pipeline, args)


if __name__ == "__main__":
    main()
