"""Pipelines for tests: on Beam's Python runners, or on the Prism binary in BEAM_ROBUST_PRISM."""

import os
import pickle
import tempfile
import time
import uuid
from pathlib import Path
from types import SimpleNamespace

import apache_beam as beam
import cloudpickle
from apache_beam.options.pipeline_options import PipelineOptions

PRISM = os.environ.get("BEAM_ROBUST_PRISM")


def pipeline(*, streaming=False, **options):
    """An empty pipeline. Only a streaming one can hold a TestStream."""
    if PRISM:
        options = {"prism_location": PRISM, "environment_type": "LOOPBACK", **options}
        runner = "PrismRunner"
    else:
        runner = "BundleBasedDirectRunner" if streaming else "FnApiRunner"
    return beam.Pipeline(runner, PipelineOptions([], streaming=streaming, **options))


def run(build, *, streaming=False, **options):
    """Run `build(pipeline)`, which returns PCollections by name, and give their elements by name.

    The runner's own result, for metrics, is `.result`.
    """
    with tempfile.TemporaryDirectory() as folder:
        job = pipeline(streaming=streaming, **options)
        paths = {}
        for name, collection in build(job).items():
            paths[name] = Path(folder, name)
            paths[name].mkdir()
            _ = collection | f"Collect {name}" >> beam.ParDo(_Collect(paths[name]))
        result = job.run()
        result.wait_until_finish()
        return SimpleNamespace(result=result, **{name: _read(path) for name, path in paths.items()})


class _Collect(beam.DoFn):
    """Writes a file for each bundle that finishes, so that a failed bundle leaves nothing."""

    def __init__(self, folder):
        self.folder = folder

    def start_bundle(self):
        self.elements = []

    def process(self, element):
        self.elements.append(element)

    def finish_bundle(self):
        if self.elements:
            name = f"{time.time_ns()}-{uuid.uuid4()}"
            (self.folder / name).write_bytes(cloudpickle.dumps(self.elements))


def _read(folder):
    return [item for path in sorted(folder.iterdir()) for item in pickle.loads(path.read_bytes())]
