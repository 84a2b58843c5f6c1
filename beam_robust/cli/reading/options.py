"""From the command's options to a request."""

from collections.abc import Mapping
from typing import Any

import duckdb
import pyarrow as pa

from beam_robust.cli.errors import UserError
from beam_robust.cli.reading import times
from beam_robust.cli.reading.request import MISSING, Request

_AS_GIVEN = ("key", "time", "date_order", "time_format", "timezone", "encoding", "sheet")


def request_from(options: Mapping[str, Any]) -> Request:
    """What the options ask to be read. The names are checked later, against a header."""
    _check_time_format(options["time_format"])
    if not options["time"]:
        raise UserError("--time names no column.")
    return Request(
        **{name: options[name] for name in _AS_GIVEN},
        target=options.get("target"),
        features=options["features"] or (),
        channels=options.get("channels"),
        group=options.get("pool_by") or options.get("peers_by"),
        carry=options.get("carry") or (),
        allow_categories=options.get("target") is not None,
        categories=options.get("categories") or (),
        needs_target=options.get("needs_target", True),
        classify=bool(options.get("classify")),
        positive=options.get("positive"),
        classes=False if options.get("positive") else options.get("classes"),
        missing=tuple(word.strip().lower() for word in options["missing"]) or MISSING,
        sentinels=tuple(options["sentinels"]),
        ranges=dict(options["ranges"]),
        decimal={"point": ".", "comma": ","}.get(options["decimal"]),
        header=options["header"] or (),
    )


def _check_time_format(time_format: str | None) -> None:
    if time_format is None or time_format in times.UNITS:
        return
    try:
        if "%" not in time_format:
            raise duckdb.Error("it is neither s, ms, us, ns, excel nor like %d/%m/%Y")
        times.read_times(pa.array([""]), order=None, time_format=time_format, timezone="UTC")
    except duckdb.Error as error:
        raise UserError(f"--time-format {time_format!r} cannot be used: {error}") from error
