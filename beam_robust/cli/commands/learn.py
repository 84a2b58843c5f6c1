"""The options of `beam-robust learn`."""

from typing import Any

import click

from beam_robust.cli import parameters
from beam_robust.cli.commands import series, shared
from beam_robust.cli.parameters import BeamCommand


@click.command(cls=BeamCommand, epilog=shared.EPILOG)
@shared.rows
@shared.one_or_more("--target", "The column to predict, or one for each sensor.")
@shared.one_or_more(
    "--channels", "With no target: a machine's columns, each predicted from the rest."
)
@shared.expected
@shared.columns("--features", "A,B", "The columns to predict it from.")
@click.option(
    "--lags",
    type=click.IntRange(0, 500),
    metavar="N",
    help="Also predict from the last N targets. With neither, a forecaster finds what matters.",
)
@series.horizon
@series.circular
@click.option(
    "--curves/--no-curves",
    default=None,
    help="Let each numeric feature's effect bend.  [default: on]",
)
@click.option(
    "--seasons/--no-seasons",
    default=None,
    help="Learn a daily and a weekly profile, on the clock of --timezone.  [default: on]",
)
@shared.columns("--categories", "A,B", "Features that are codes, though they look like numbers.")
@shared.flag("--classify", "The target is a label, such as yes or no.")
@shared.flag("--classes", "Classify: there are more than two labels.")
@click.option("--positive", metavar="LABEL", help="Classify: is the target this label?")
@shared.flag("--pool", "Let keys borrow from a shared model. For many keys with few rows each.")
@click.option("--pool-by", metavar="COL", help="Pool within each value of this column.")
@shared.flag(
    "--peers", "Predict each key from what the others read at that time, so weather is no fault."
)
@click.option(
    "--peers-by", metavar="COL", help="Peers are the keys that share this column's value."
)
@shared.carry
@shared.resuming
@click.option(
    "--reset",
    metavar="KEY",
    multiple=True,
    help="With --resume: start this key afresh, as after its sensor was replaced. Repeatable.",
)
@click.option(
    "--learn-until",
    metavar="TIME",
    help="Learn up to this time, such as 2024-03-01, and only judge the rows after it.",
)
@click.option(
    "--as-of",
    metavar="TIME",
    help="Judge silences at this time, or now.  [default: the latest time of any row]",
)
@click.option(
    "--limit",
    "limits",
    type=parameters.valid_range,
    metavar="COL=LOW:HIGH",
    multiple=True,
    help="A value outside this is always an alert, as in level=:100. Repeatable.",
)
@click.option(
    "--planned",
    metavar="FILE",
    help="Planned work, in columns start, end and perhaps key: neither learned nor told.",
)
@click.option(
    "--least-size",
    type=click.FloatRange(0, 1e50),
    metavar="X",
    help="Raise no alert that is less far off than this, in the target's units.",
)
@click.option(
    "--least-length",
    type=parameters.least_length,
    metavar="TIME",
    help="Raise no alert until it has lasted this long, such as 15m.",
)
@click.option("--rules", metavar="FILE", help="A table of these settings, for some keys alone.")
@shared.alerting
@shared.running
@shared.reading
@shared.streaming
def learn(verbose: bool, **options: Any) -> None:
    """Learn one model for each key, and flag the rows that do not fit it."""
    with shared.plain_errors(verbose):
        from beam_robust.cli.launch import launch_learn

        launch_learn(options)
