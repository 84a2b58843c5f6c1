"""The options of `beam-robust predict` and `beam-robust inspect`, which use saved models."""

from typing import Any

import click

from beam_robust.cli.commands import series, shared
from beam_robust.cli.parameters import BeamCommand


@click.command(cls=BeamCommand, epilog=shared.EPILOG)
@shared.inputs
@click.option("--models", "resume", metavar="DIR", required=True, help="A learn run's output.")
@shared.output
@shared.one_or_more("--key", "The column of keys.  [default: as for the models]")
@shared.columns("--time", "COL", "The column of times.  [default: as for the models]")
@shared.one_or_more("--target", "The target's column.  [default: as for the models]")
@shared.columns("--features", "A,B", "The features' columns.  [default: as for the models]")
@series.horizon
@shared.expected
@shared.carry
@shared.alerting
@shared.running
@shared.reading
def predict(verbose: bool, **options: Any) -> None:
    """Score a file with saved models, and change none. The target may be left out."""
    with shared.plain_errors(verbose):
        from beam_robust.cli.launch import launch_predict

        launch_predict(options)


@click.command()
@click.argument("folder", metavar="DIR")
@click.option("--key", "keys", metavar="KEY", multiple=True, help="The key to show. Repeatable.")
@click.option("--verbose", is_flag=True, help="Show tracebacks.")
def inspect(folder: str, keys: tuple[str, ...], verbose: bool) -> None:
    """Show what a key's saved model has learned. With no --key, list the keys."""
    with shared.plain_errors(verbose):
        from beam_robust.cli.inspection import show_models

        show_models(folder, keys)
