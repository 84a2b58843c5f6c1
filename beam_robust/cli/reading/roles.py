"""Which of a header's columns each of the user's names stands for."""

import dataclasses
import re
from collections import Counter
from collections.abc import Sequence

import click

from beam_robust.cli import parameters
from beam_robust.cli.reading import names
from beam_robust.cli.reading.request import Request


def assign(request: Request, header: Sequence[str], where: str) -> Request:
    """The request with one name for each column, or an error if the header lacks one."""
    request = dataclasses.replace(
        request,
        keys=_listed(request.key, header),
        time=names.regroup(request.time, header),
        features=names.regroup(request.features, header),
        carry=names.regroup(request.carry, header),
    )
    others = (*request.keys, *request.time, *request.features)
    listed = _listed(request.target or request.channels, header)
    beside = (*request.carry, *([request.group] if request.group else []))
    taken = {position for name in (*others, *beside) for position in names.matches(name, header)}
    free = [name.strip() for i, name in enumerate(header) if name.strip() and i not in taken]
    targets = tuple(dict.fromkeys(each for name in listed for each in _expanded(name, free)))
    if request.channels:
        return _with_channels(request, targets, header, where)
    _check_roles([*others, *targets], targets)
    for name in (*others, *(targets if request.needs_target else ()), *beside):
        names.find(name, header, where)
    request = _with_categories(request)
    if len(targets) > 1 or targets != listed:
        return _with_sensors(request, targets)
    return dataclasses.replace(request, target=targets[0] if targets else None)


def assign_unseen(request: Request, sensors: Sequence[str] = ()) -> Request:
    """The same with no header to see. The target is one column, unless `sensors` are known."""
    request = _with_categories(dataclasses.replace(request, keys=_listed(request.key, ())))
    if request.channels and not request.features:
        if "*" in request.channels:
            raise click.UsageError("With no header to match * against, --channels must list names.")
        request = dataclasses.replace(request, features=_listed(request.channels, ()))
    _check_roles(request.columns, request.targets)
    return _with_sensors(request, sensors) if sensors else request


def with_limits(request: Request) -> Request:
    """An assigned request whose sentinels and ranges name its own columns."""

    def meant(name: str, option: str) -> Sequence[str]:
        return columns_meant(name, request, request.measures, option)

    return dataclasses.replace(
        request,
        sentinels=tuple(
            (column, value)
            for name, value in request.sentinels
            for column in (meant(name, "--sentinel") if name else [None])
        ),
        ranges={
            column: bounds
            for name, bounds in request.ranges.items()
            for column in meant(name, "--range")
        },
    )


def columns_meant(name: str, request: Request, columns: Sequence[str], what: str) -> Sequence[str]:
    """Those of the job's `columns` that an option names, perhaps by a pattern."""
    if request.sensors and name == request.target:
        return request.sensors
    return [_among(each, columns, what) for each in _expanded(name, columns)]


def _with_sensors(request: Request, sensors: Sequence[str]) -> Request:
    key = names.unused("sensor", request.columns)
    return dataclasses.replace(request, key=key, sensors=tuple(sensors))


def _with_channels(
    request: Request, found: Sequence[str], header: Sequence[str], where: str
) -> Request:
    """The channels of an earlier run keep their spelling, and may be absent."""
    known = names.folded_parts(request.features)
    new = [name for name in found if not names.folded_parts([name]) <= known]
    new = [name for name in new if not request.features or names.matches(name, header)]
    _check_roles([*request.keys, *request.time, *new], ())
    for name in (*request.keys, *request.time, *new, *request.carry):
        names.find(name, header, where)
    return dataclasses.replace(request, features=(*request.features, *new))


def _with_categories(request: Request) -> Request:
    listed = names.regroup(request.categories, request.features)
    categories = tuple(_among(name, request.features, "--categories") for name in listed)
    return dataclasses.replace(request, categories=categories)


def _listed(text: str | None, header: Sequence[str]) -> tuple[str, ...]:
    if text is None:
        return ()
    if names.matches(text, header):
        return (text,)
    return names.regroup(parameters.columns(text), header) or (text,)


def _expanded(name: str, header: Sequence[str]) -> list[str]:
    """The columns that a name with * in it stands for."""
    if "*" not in name or names.matches(name, header):
        return [name]
    pattern = ".*".join(map(re.escape, names.fold(name).split("*")))
    return [column for column in header if re.fullmatch(pattern, names.fold(column))] or [name]


def _check_roles(columns: Sequence[str], targets: Sequence[str]) -> None:
    for name, count in Counter(columns).items():
        if count > 1:
            hint = " For the target's earlier values, use --lags." * (name in targets)
            raise click.UsageError(f"{name!r} is named twice, and a column has one role.{hint}")


def _among(name: str, columns: Sequence[str], option: str) -> str:
    return columns[names.find(name, columns, f"The job, for {option},")]
