"""The commands and their options.

Beam and the jobs are imported only once a command runs, so that `--help` is quick.
"""

import atexit
import gc
import logging
import signal
from typing import Any

import click

from beam_robust.cli.commands import cluster, learn, report, saved, shared
from beam_robust.cli.parameters import BeamCommand


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="beam-robust")
def main() -> None:
    """Find the anomalies in sensor data, with models that bad data cannot break.

    INPUT is a CSV, TSV, JSON, Excel or Parquet file, compressed or not; a folder or a glob, on any
    file system that Beam knows; kafka://HOST:PORT/TOPIC; or pubsub://projects/P/subscriptions/S.
    """
    logging.basicConfig(level=logging.CRITICAL)  # Beam logs even while it is being imported.
    # Searching the libraries' objects for garbage, as they load and at exit, costs over a second.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Clean up as after Ctrl-C.


@main.command(cls=BeamCommand, epilog=shared.EPILOG)
@click.option(
    "--output",
    metavar="DIR",
    default="demo-output",
    show_default=True,
    help="Where the results go.",
)
@shared.running
def demo(verbose: bool, **options: Any) -> None:
    """Run both jobs on a year of weather at New York's airports."""
    with shared.plain_errors(verbose):
        from beam_robust.cli.demo import run_demo

        run_demo(**options)


main.add_command(learn.learn)
main.add_command(cluster.cluster)
main.add_command(saved.predict)
main.add_command(saved.inspect)
main.add_command(report.report)
