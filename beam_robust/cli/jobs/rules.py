"""`--limit`, `--planned` and the like: from the options to the rules of a job.

A job keeps each rule as its fields and the `option` that gave it, so a resumed run goes on with
those of the options that it leaves out.
"""

import dataclasses
import hashlib
import logging
import math
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import apache_beam as beam
import pyarrow as pa
from apache_beam.transforms.window import TimestampedValue
from apache_beam.utils.timestamp import Timestamp

from beam_robust.blocks.cells import cell
from beam_robust.blocks.parcels import pack, unpack
from beam_robust.cli.jobs.base import ONLY_KEY
from beam_robust.cli.reading import cells, names, roles
from beam_robust.cli.reading.options import request_from
from beam_robust.cli.reading.plan import Plan
from beam_robust.cli.reading.request import Request
from beam_robust.cli.reading.rules import ALL, PERIOD, read_rules
from beam_robust.cli.report.database import open_tables
from river_ext.rules import Rule, Rulebook

Stated = Sequence[Mapping[str, Any]]

LOOK_EVERY = 10.0  # Seconds between a live job's looks at its files.
_FILES = {"planned": PERIOD, "rules": ALL}
_SENT = cell("sent")
_LOG = logging.getLogger("beam_robust")


def stated(options: Mapping[str, Any]) -> dict[str, Any]:
    """A job's `rules` and `rule_files`. Each option that is given replaces the earlier run's.

    `--limit` replaces only that of its column, since a limit must not go by being forgotten.
    """
    files = {name: options[name] for name in filter(options.get, _FILES)}
    new = _read(files, request_from(options), options["notes"]) | {
        name: [Rule(**{name: options[name]})]
        for name in ("least_size", "least_length")
        if options.get(name) is not None
    }
    earlier = options.get("earlier_rules", ())
    if limits := options.get("limits"):
        named = {names.fold(column) for column, _ in limits}
        kept = [it for it in earlier if it["option"] == "limit"]
        new["limit"] = [_rule(it) for it in kept if names.fold(it["column"]) not in named]
        new["limit"] += [Rule(column=name, low=low, high=high) for name, (low, high) in limits]
    return {"rules": _replaced(earlier, new), "rule_files": files}


def resolved(rules: Stated, plan: Plan) -> list[Rule]:
    """With the job's own names for columns and keys."""
    return [each for rule in rules for each in _resolved(_rule(rule), plan)]


@beam.ptransform_fn
def watched(batches: beam.PCollection, rules: Stated, files: Mapping[str, str], plan: Plan) -> Any:
    """All of a live job's rules, each time that its files have changed.

    The rows prompt each look, since a source of ticks would hold the watermark back.
    """
    ticks = batches | "Ticks" >> beam.ParDo(_TickFn()).with_output_types(tuple[str, int])
    return ticks | "Reread" >> beam.ParDo(_RereadFn(rules, files, plan))


def about_unused(rules: Stated, predictions: Sequence[str]) -> list[str]:
    """Names the keys of rules that match no row in these Parquet files, as a misspelt one does."""
    named = {each["key"] for each in rules if "key" in each}
    if not (named and predictions):
        return []
    with open_tables(predictions=predictions) as db:
        keys = [key for (key,) in db.execute("SELECT DISTINCT key FROM predictions").fetchall()]
    book = Rulebook({key: {} for key in named})
    keys += {key.rpartition("/")[0] for key in keys}
    unused = sorted(named.difference(*map(book.matching, keys)))
    more = f" and {len(unused) - 3:,} more" * (len(unused) > 3)
    shown = ", ".join(map(repr, unused[:3]))
    return [f"Rules name {shown}{more}, but no row of this run has such a key."] * bool(unused)


class _TickFn(beam.DoFn):
    _latest = -math.inf

    def process(self, _: Any) -> Iterator[tuple[str, int]]:
        if (now := time.monotonic()) - self._latest >= LOOK_EVERY:
            self._latest = now
            yield "", 0


class _RereadFn(beam.DoFn):
    """Has one key, so that the versions of the files come out in order."""

    _warned = ""

    def __init__(self, rules: Stated, files: Mapping[str, str], plan: Plan) -> None:
        self._rules, self._files, self._plan = rules, files, plan

    def process(
        self, _: Any, stamp: Any = beam.DoFn.TimestampParam, sent: Any = _SENT
    ) -> Iterator[Any]:
        try:
            new = _read(self._files, self._plan.request, [])
            rules = resolved(_replaced(self._rules, new), self._plan)
        except Exception as error:  # A file that is half saved can fail in any way.
            if self._warned != (problem := str(getattr(error, "message", error))):
                _LOG.warning("The rules stay as they were. %s", problem)
            self._warned = problem
            return
        digest, self._warned = hashlib.sha256(repr(rules).encode()).digest(), ""
        before, micros = unpack(last) if (last := sent.read()) else (b"", stamp.micros - 1)
        if digest != before:
            sent.write(pack((digest, micros := max(stamp.micros, micros + 1))))
            yield TimestampedValue(rules, Timestamp(micros=micros))


def _read(files: Mapping[str, str], request: Request, notes: list[str]) -> dict[str, list[Rule]]:
    return {name: read_rules(path, _FILES[name], request, notes) for name, path in files.items()}


def _replaced(rules: Stated, new: Mapping[str, list[Rule]]) -> tuple[Mapping[str, Any], ...]:
    kept = [each for each in rules if each["option"] not in new]
    added = ({"option": name} | rule.to_dict() for name, found in new.items() for rule in found)
    # An option on the command line has the last word over a file.
    return tuple(sorted([*kept, *added], key=lambda each: each["option"] not in _FILES))


def _rule(stated: Mapping[str, Any]) -> Rule:
    return Rule(**{name: value for name, value in stated.items() if name != "option"})


def _resolved(rule: Rule, plan: Plan) -> Iterator[Rule]:
    request = plan.request
    keys = [None if request.key is None and rule.key == ONLY_KEY else rule.key]
    if rule.key is not None and request.sensors and request.keys:  # It may name a machine.
        keys.append(f"{rule.key}/*")
    if rule.column is None and (request.target or (rule.low is None and rule.high is None)):
        yield from (dataclasses.replace(rule, key=key) for key in keys)
        return
    numbers = [name for name in request.measures if name not in plan.categories]
    for column in roles.columns_meant(str(rule.column or ""), request, numbers, "a limit"):
        if column not in request.sensors:
            yield from (dataclasses.replace(rule, key=key, column=column) for key in keys)
        elif (key := _sensor_key(rule.key, column, request)) is not None:
            yield dataclasses.replace(rule, key=key, column=None)


def _sensor_key(key: str | None, sensor: str, request: Request) -> str | None:
    """With a sensor in each column, a limit on a column is one on some keys."""
    if not request.keys:
        return sensor if key is None or Rulebook({key: {}}).matching(sensor) else None
    ending = cells.join_names([pa.array([""]), pa.array([sensor])])[0].as_py()
    return (key or "*").removesuffix(ending).removesuffix("/*") + ending
