"""The values that options take, and passing Beam's own options through."""

import codecs
import csv
import difflib
import functools
import re
import zoneinfo

import click

# For a run with neither --features nor --lags. docs/command.md has the measurements.
LAGS_ALONE = 3

_SECONDS = {"ms": 1e-3, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400, "w": 604800}
_LONGEST = 100 * 366 * 86400
_JAAS_OPTION = r"""\s+[\w.-]+\s*=\s*("(\\.|[^"\\])*"|'[^']*'|[a-z$_][\w.$-]*)"""
_JAAS = rf"(?i)\s*[\w.$]+\s+(required|requisite|sufficient|optional)({_JAAS_OPTION})*\s*;\s*"


def columns(text: str) -> tuple[str, ...]:
    """Names between commas. One that holds a comma goes in double quotes."""
    names = next(csv.reader([text], skipinitialspace=True), [])
    return tuple(name.strip() for name in names if name.strip())


def readable(argument: str) -> str:
    """An argument as text. Under an ASCII locale, Python leaves its accents as escaped bytes."""
    return argument.encode(errors="surrogateescape").decode(errors="replace")


def duration(text: str) -> float:
    """Seconds, from the likes of 90s, 15m, 1.5h, 7d or 2w."""
    found = re.fullmatch(r"\s*(\d+\.?\d*)\s*([a-z]+)\s*", text.replace("M", "?").lower())
    if not found or found[2] not in _SECONDS:
        raise ValueError(f"{text!r} is not a number with a unit: ms, s, m, h, d or w, as in 7d.")
    seconds = float(found[1]) * _SECONDS[found[2]]
    if not 1e-3 <= seconds <= _LONGEST:
        raise ValueError(f"{text!r} is not between a millisecond and a hundred years.")
    return seconds


def least_length(text: str) -> float:
    """A duration, or 0."""
    return 0.0 if re.fullmatch(r"\s*0+\.?0*\s*[a-z]*\s*", text) else duration(text)


def horizon(text: str) -> int | float:
    """A count of rows, or a duration's seconds as a float."""
    if not text.strip().isdecimal():
        return duration(text)
    if not 1 <= int(text) <= 100_000:
        raise ValueError(f"{text!r} is not between 1 and 100,000 rows.")
    return int(text)


def outliers(text: str) -> int | float | str:
    """A count, a share from a percentage, or "auto"."""
    text = text.strip().lower()
    if text.isdecimal():
        return int(text)
    if re.fullmatch(r"(\d{1,2}(\.\d*)?|\.\d+)\s*%", text):
        return float(text[:-1]) / 100
    if text != "auto":
        raise ValueError(f"{text!r} is not a count such as 20, a share such as 1.5%, or auto.")
    return text


def sentinel(text: str) -> tuple[str | None, float]:
    """A column, or None for all, and a number."""
    column, _, value = text.rpartition("=")
    try:
        return column or None, float(value)
    except ValueError:
        raise ValueError(
            f"{text!r} is not NUMBER or COL=NUMBER. For a word, use --missing."
        ) from None


def valid_range(text: str) -> tuple[str, tuple[float, float]]:
    """A column and its bounds."""
    column, _, bounds = text.rpartition("=")
    try:
        low, high = bounds.split(":")
        limits = float(low or "-inf"), float(high or "inf")
    except ValueError:
        limits = None
    if not (column and limits and limits[0] <= limits[1]):
        raise ValueError(f"{text!r} is not COL=LOW:HIGH, as in humidity=0:100 or speed=0:")
    return column, limits


def source(text: str) -> str:
    """An INPUT. The message does not quote it, since it may hold a password."""
    is_topic = re.fullmatch(r"kafka://[\w.:,\[\]-]+/[\w.-]+/?", text)
    if not is_topic and re.match(r"(?i)kafka[\w+]*:/|[\w+]+://[^/]*:[^/]*@", text):
        raise ValueError("a topic is kafka://HOST:PORT/TOPIC, and a password goes in no URL.")
    return text


def setting(text: str) -> tuple[str, str]:
    """A name and a value for Kafka. The messages quote neither, since it may be a password."""
    name, equals, value = text.partition("=")
    if not (equals and re.fullmatch(r"[\w.-]+", name)):
        raise ValueError("a setting is NAME=VALUE.")
    if name == "sasl.jaas.config" and not re.fullmatch(_JAAS, value):  # Kafka's error would.
        raise ValueError(f'{name} is of the form MODULE required username="..." password="...";')
    return name, value


def timezone(text: str) -> str:
    """The name of a time zone, or a fixed offset in the form +02:00."""
    text = text.strip().replace("−", "-")
    if text.upper() in ("UTC", "Z"):
        return "UTC"
    if offset := re.fullmatch(r"(?i)(?:UTC|GMT)?([+-])(0?\d|1[0-4])(?::?([0-5]\d))?", text):
        return f"{offset[1]}{int(offset[2]):02}:{offset[3] or '00'}"
    try:
        return zoneinfo.ZoneInfo(text).key
    except (KeyError, ValueError, OSError):
        raise ValueError(f"{text!r} is not a time zone such as Europe/Paris or +02:00.") from None


def encoding(text: str) -> str:
    """The name of a text encoding. UTF-8 may start with a byte-order mark."""
    try:
        "".encode(text)
        name = codecs.lookup(text).name
    except LookupError:
        raise ValueError(f"{text!r} is not an encoding such as cp1252 or utf-16.") from None
    return "utf-8-sig" if name == "utf-8" else name


class BeamCommand(click.Command):
    """A command that takes Beam's options too, and is given them as `beam_args`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        own = {
            name: not getattr(parameter, "is_flag", False)
            for parameter in self.get_params(ctx)
            for name in (*parameter.opts, *parameter.secondary_opts)
        }
        folders = {
            name
            for parameter in self.get_params(ctx)
            for name in parameter.opts
            if parameter.metavar in ("DIR", "FILE")
        }
        # A runner in Java has options that Python does not know, and Beam hands those on.
        names_runner = any(arg.partition("=")[0] == "--runner" for arg in args)
        ours: list[str] = []
        beams: list[str] = []
        rest = list(args)
        while rest and rest[0] != "--":
            arg = rest.pop(0)
            name, equals, _ = arg.partition("=")
            taker, takes_value = ours, own.get(name, False)
            if name.startswith("--") and name not in own:
                known = _beam_options()
                if name in known or (names_runner and equals and not _near(name, own)):
                    taker, takes_value = beams, known.get(name, False)
            words = [arg, rest.pop(0)] if takes_value and not equals and rest else [arg]
            # A path must keep the bytes that it came with.
            taker += map(readable, words) if name in own and name not in folders else words
        left = super().parse_args(ctx, ours + rest)
        ctx.params["beam_args"] = beams
        return left


def _near(name: str, own: dict[str, bool]) -> bool:
    return bool(difflib.get_close_matches(name, own, cutoff=0.8))


@functools.cache
def _beam_options() -> dict[str, bool]:
    """Each of Beam's options, and whether it takes a value."""
    from apache_beam.options.pipeline_options import PipelineOptions, _BeamArgumentParser

    parser = _BeamArgumentParser(conflict_handler="resolve", add_help=False)
    for options in PipelineOptions.__subclasses__():
        options._add_argparse_args(parser)
    return {name: action.nargs != 0 for action in parser._actions for name in action.option_strings}
