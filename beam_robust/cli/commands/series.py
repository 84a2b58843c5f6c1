"""The options of a target that is predicted from its own past."""

import click

from beam_robust.cli import parameters

horizon = click.option(
    "--horizon",
    type=parameters.horizon,
    metavar="N",
    help="With no --features: write forecasts for so many rows, or so long, such as 48 or 2d.",
)
circular = click.option(
    "--circular",
    type=click.FloatRange(1e-9, 1e15),
    metavar="TURN",
    help="With no --features: the target is an angle, and this a full turn, such as 360.",
)
