"""Runs the middle of a job file on messages from a file, in worker processes of its own.

    python worker_job.py JOB.py MESSAGES OUTPUT_PREFIX

The job's functions reach the workers by value, as those of a `__main__` do on Dataflow.
"""

import json
import os
import runpy
import sys
import time

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions

from beam_robust.streams.decoding import DecodeJson


def describe_worker(_):
    import beam_robust
    import river_ext

    files = [beam_robust.__file__, river_ext.__file__]
    return {"pid": os.getpid(), "files": files, "writable": os.access(files[0], os.W_OK)}


if __name__ == "__main__":
    job, messages, prefix = sys.argv[1:]
    options = PipelineOptions([], direct_running_mode="multi_processing")
    with beam.Pipeline("FnApiRunner", options) as pipeline:
        decoded = (
            pipeline
            | beam.io.ReadFromText(messages, coder=beam.coders.BytesCoder())
            | beam.Map(lambda message: beam.window.TimestampedValue(message, time.time()))
            | DecodeJson(time="at", time_unit="s", max_future=None, max_age=None)
        )
        outputs = runpy.run_path(job)["table_rows"](decoded)
        outputs["worker"] = pipeline | beam.Impulse() | beam.Map(describe_worker)
        for name, rows in outputs.items():
            lines = rows | f"Lines {name}" >> beam.Map(json.dumps, allow_nan=False)
            _ = lines | name >> beam.io.WriteToText(f"{prefix}{name}", shard_name_template="")
