"""The options of `beam-robust report`."""

import click

from beam_robust.cli.commands import shared


@click.command()
@click.argument("folder", metavar="DIR")
@click.option("--output", metavar="FILE", help="Where the page goes.  [default: DIR/report.html]")
@click.option("--verbose", is_flag=True, help="Show tracebacks.")
def report(folder: str, output: str | None, verbose: bool) -> None:
    """Make the report of an output folder, a live job's too, without running anything."""
    with shared.plain_errors(verbose):
        from beam_robust.cli.console import show
        from beam_robust.cli.report.folder import write_page

        path, page = write_page(folder, output)
    counts = "{n_new:,} new, {n_open:,} still open and {n_ended:,} ended".format(**page.incidents)
    show(f"{counts}. Open {path}.")
