"""The settings without which runners lose rows."""

import argparse
import copy
from typing import Any
from unittest import mock

import apache_beam as beam
from apache_beam.options.pipeline_options import DirectOptions, PipelineOptions
from apache_beam.runners.direct.direct_runner import SwitchingDirectRunner
from apache_beam.runners.portability.fn_api_runner import FnApiRunner, worker_handlers


class _CheckpointOptions(PipelineOptions):
    @classmethod
    def _add_argparse_args(cls, parser: argparse.ArgumentParser) -> None:
        parser.add_argument(
            "--finish_bundle_before_checkpointing",
            action=argparse.BooleanOptionalAction,
            help="On Flink, send a bundle's output on before a checkpoint begins.",
        )


def prevent_lost_rows(pipeline: beam.Pipeline) -> None:
    """Make the settings for every runner, since the one in use may not be known yet."""
    # Flink would keep back the output of a bundle that a checkpoint ends, until the next bundle
    # starts. The watermark moves on meanwhile, and so those rows become late.
    options = pipeline.options.view_as(_CheckpointOptions)
    if options.finish_bundle_before_checkpointing is None:
        options.finish_bundle_before_checkpointing = True
    # FnApiRunner's timed flush drops what is written to a worker while it is being sent. Only
    # worker threads and processes are fed that way, and Beam has no option for it.
    if pipeline.options.view_as(DirectOptions).direct_running_mode != "in_memory":
        worker_handlers.DATA_BUFFER_TIME_LIMIT_MS = 0


def refuse_early_timers(pipeline: beam.Pipeline, what: str) -> None:
    """For state that a timer clears (Beam issue 35090), or outputs that it sends to a shuffle."""
    refusal = ValueError(
        f"{what} cannot be used on a stream with FnApiRunner, which fires timers before the "
        "watermark has reached them and can drop state and rows; use Prism or Flink. "
        "DirectRunner falls back to FnApiRunner when it cannot start Prism"
    )
    if isinstance(pipeline.runner, FnApiRunner):
        raise refusal
    if isinstance(pipeline.runner, SwitchingDirectRunner):
        # It chooses only when it runs, and Beam has no option against the fallback.
        refuse = mock.patch.object(FnApiRunner, "run_pipeline", mock.Mock(side_effect=refusal))
        runner: Any = copy.copy(pipeline.runner)
        runner.run_pipeline = refuse(runner.run_pipeline)
        pipeline.runner = runner
