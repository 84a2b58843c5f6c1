"""The options of `beam-robust cluster`."""

from typing import Any

import click

from beam_robust.cli import parameters
from beam_robust.cli.commands import shared
from beam_robust.cli.parameters import BeamCommand


@click.command(cls=BeamCommand, epilog=shared.EPILOG)
@shared.rows
@shared.columns("--features", "A,B", "The columns to cluster.", required=True)
@click.option(
    "--window",
    "window_seconds",
    type=parameters.duration,
    metavar="TIME",
    required=True,
    help="The length of a window, such as 15m, 1h or 7d.",
)
@click.option(
    "--clusters",
    type=click.IntRange(min=1),
    metavar="K",
    required=True,
    help="The number of clusters in a window.",
)
@click.option(
    "--outliers",
    type=parameters.outliers,
    metavar="N|P%|auto",
    default="auto",
    help="How many rows of a window to flag.  [default: auto]",
)
@click.option("--scale/--no-scale", default=True, help="Even out the features' units.  [default]")
@click.option(
    "--summary-size",
    type=click.IntRange(1_000, 1_000_000),
    metavar="N",
    help="Summarise each window in N points, for windows too large for one worker.",
)
@click.option(
    "--past/--no-past", default=True, help="Judge a window by the earlier ones too.  [default]"
)
@shared.resuming
@shared.alerting
@shared.running
@shared.reading
@shared.streaming
def cluster(verbose: bool, **options: Any) -> None:
    """Cluster each window of time, and flag the rows that are unlike the usual."""
    with shared.plain_errors(verbose):
        from beam_robust.cli.launch import launch_cluster

        launch_cluster(options)
