"""The options that several commands take, and how all of them report an error."""

import contextlib
import io
import logging
import sys
import warnings
from collections.abc import Callable, Iterator

import click

from beam_robust.cli import parameters
from beam_robust.cli.errors import UserError

Decorator = Callable[[Callable[..., None]], Callable[..., None]]

EPILOG = "Any option of Beam's, such as --runner or --direct_num_workers, is passed on to it."


def _together(*decorators: Decorator) -> Decorator:
    def apply(command: Callable[..., None]) -> Callable[..., None]:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


def columns(name: str, metavar: str, description: str, required: bool = False) -> Decorator:
    """An option that lists columns, between commas or by being repeated."""
    return click.option(
        name,
        metavar=metavar,
        multiple=True,
        required=required,
        callback=lambda _c, _p, lists: sum(map(parameters.columns, lists), ()) or None,
        help=description,
    )


def one_or_more(name: str, description: str) -> Decorator:
    """An option for a column that may be several. It stays text, for the header to split."""
    return click.option(
        name,
        metavar="COL",
        multiple=True,
        callback=lambda _c, _p, names: ",".join(names) or None,
        help=description,
    )


def flag(name: str, description: str) -> Decorator:
    """It is None if it is left out, so that a resumed run can take the earlier run's."""
    return click.option(name, is_flag=True, default=None, help=description)


inputs = click.argument(
    "inputs", type=parameters.source, metavar="INPUT...", nargs=-1, required=True
)
output = click.option("--output", metavar="DIR", required=True, help="Where the results go.")
expected = flag("--expected", "Write each channel's expected value.")

rows = _together(
    inputs,
    output,
    one_or_more("--key", "The column, or columns, that name the sensor or user."),
    columns(
        "--time",
        "COL",
        "The column of times, or several, such as DATE,TIME or YEAR,MONTH,DAY,HOUR.",
        required=True,
    ),
)
resuming = _together(
    click.option("--resume", metavar="DIR", help="Go on from the output of an earlier run."),
    click.option(
        "--keep",
        type=parameters.duration,
        metavar="TIME",
        help="With --resume into the same folder: delete results older than this, such as 90d.",
    ),
)
alerting = _together(
    click.option(
        "--sensitivity",
        type=click.FloatRange(0.1, 10),
        metavar="X",
        help="2 gives more alerts, and 0.5 fewer.  [default: 1]",
    ),
    click.option(
        "--budget",
        type=click.FloatRange(0.1, 1e6),
        metavar="N",
        help="About how many notices a day to tell, of a fleet with more alerts.  [default: 3]",
    ),
    click.option(
        "--notify",
        metavar="URL",
        multiple=True,
        envvar="BEAM_ROBUST_NOTIFY",
        show_envvar=True,
        help="Send each notice here: https://, slack://, pagerduty:// or mailtos://. Repeatable.",
    ),
    click.option(
        "--fail-on-alert",
        is_flag=True,
        help="Exit with status 3 on a new alert, or if no row came.",
    ),
)
carry = columns("--carry", "A,B", "Columns, such as an id, to repeat beside each prediction.")
running = _together(
    click.option(
        "--format",
        "file_format",
        type=click.Choice(["csv", "jsonl", "parquet"], case_sensitive=False),
        default="csv",
        help="The format of the outputs.  [default: csv]",
    ),
    click.option("--overwrite", is_flag=True, help="Replace an earlier run's models and results."),
    click.option("--verbose", is_flag=True, help="Show Beam's log, and tracebacks."),
)
reading = _together(
    click.option(
        "--sentinel",
        "sentinels",
        type=parameters.sentinel,
        metavar="[COL=]NUMBER",
        multiple=True,
        help="A number that means no value, such as -999. Repeatable.",
    ),
    click.option(
        "--range",
        "ranges",
        type=parameters.valid_range,
        metavar="COL=LOW:HIGH",
        multiple=True,
        help="A row outside this range is invalid. Repeatable.",
    ),
    click.option(
        "--missing",
        metavar="WORD",
        multiple=True,
        help="A word that means no value, in place of NA, null and the like. Repeatable.",
    ),
    click.option(
        "--date-order",
        type=click.Choice(["dmy", "mdy", "ymd"], case_sensitive=False),
        help="How to read 01/02/2024, if the input leaves it open.",
    ),
    click.option(
        "--time-format",
        metavar="FORMAT",
        help="A strptime format, or the unit of a number: s, ms, us, ns or excel.",
    ),
    click.option(
        "--timezone",
        type=parameters.timezone,
        metavar="ZONE",
        default="UTC",
        help="The zone of times that name none, such as Europe/Oslo or +02:00.  [default: UTC]",
    ),
    click.option(
        "--decimal",
        type=click.Choice(["point", "comma"]),
        help="How to read 1,234 and 1.234, if the input leaves it open.",
    ),
    click.option(
        "--encoding",
        type=parameters.encoding,
        metavar="NAME",
        default="utf-8",
        help="The encoding of text files.  [default: utf-8]",
    ),
    columns("--header", "A,B", "The names of the columns, in order, for a file that has none."),
    click.option("--sheet", metavar="NAME", help="The sheet to read in a workbook."),
)
streaming = _together(
    click.option(
        "--stop-after",
        type=parameters.duration,
        metavar="TIME",
        help="Kafka: read this long, then finish as for a file.",
    ),
    click.option(
        "--lateness",
        type=parameters.duration,
        metavar="TIME",
        help="Live streams: how long to wait for a row.  [default: 1m]",
    ),
    click.option(
        "--flush-every",
        type=parameters.duration,
        metavar="TIME",
        help="Live streams: the time between output files.  [default: 1m]",
    ),
    click.option("--log-append-time", is_flag=True, help="Kafka: the topic has LogAppendTime."),
    click.option(
        "--kafka-config",
        type=parameters.setting,
        metavar="NAME=VALUE",
        multiple=True,
        help="A setting for Kafka's consumer. Repeatable.",
    ),
)


@contextlib.contextmanager
def plain_errors(verbose: bool) -> Iterator[None]:
    """Keeps logs, warnings and tracebacks from the user, unless they ask."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # A key may have letters that the locale lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    if verbose:
        logging.getLogger().setLevel(logging.INFO)
        yield
        return
    with warnings.catch_warnings(action="ignore"):
        try:
            yield
        except click.ClickException:
            raise
        except Exception as error:
            # An error from a worker ends a traceback that is part of its message.
            text = str(error).strip() or type(error).__name__
            cause = text.splitlines()[-1] if "Traceback" in text else text
            raise UserError(f"{cause}\nThe run failed. Add --verbose to see more.") from error
