"""The one setting without which Flink loses rows."""

import argparse

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions


class _CheckpointOptions(PipelineOptions):
    @classmethod
    def _add_argparse_args(cls, parser: argparse.ArgumentParser) -> None:
        parser.add_argument(
            "--finish_bundle_before_checkpointing",
            action=argparse.BooleanOptionalAction,
            help="On Flink, send a bundle's output on before a checkpoint begins.",
        )


def finish_bundles_before_checkpoints(pipeline: beam.Pipeline) -> None:
    """Turn on Flink's option of that name, unless the user has chosen. Other runners ignore it.

    Without it, Beam's Flink runner keeps back the output of a bundle that a checkpoint ends, until
    the next bundle starts. The watermark moves on meanwhile, and so those rows become late.
    """
    options = pipeline.options.view_as(_CheckpointOptions)
    if options.finish_bundle_before_checkpointing is None:
        options.finish_bundle_before_checkpointing = True
