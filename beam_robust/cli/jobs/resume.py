"""`--resume` and `--models`: what a run takes from the earlier run, and what must agree with it."""

import json
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import river_ext
from beam_robust.cli import wording
from beam_robust.cli.errors import UserError
from beam_robust.cli.reading.names import fold, folded_parts
from beam_robust.cli.reading.plan import Plan
from beam_robust.cli.writing.folder import real
from beam_robust.cli.writing.manifest import Manifest
from beam_robust.integrations.saved_models import read_snapshots
from river_ext.peers import FEATURE

# Options by their names to click and in `summary.json`. Left out, each is the earlier run's.
# Given, these must agree with it, so that a new key gets the same kind of model as the old ones,
_FIXED = (
    *("target", "features", "lags", "classify", "positive", "curves", "seasons"),
    *("pool", "pool_by", "circular", "classes", "window_seconds", "channels"),
    *("peers", "peers_by"),
)
# these replace it,
_HELD = ("sensitivity", "learn_until", "expected")
# and these replace it with a warning.
_READING = (
    *("sentinels", "ranges", "missing", "date_order", "time_format", "timezone"),
    *("decimal", "encoding", "header", "sheet"),
)
_FLAGS = {
    "sentinels": "sentinel",
    "ranges": "range",
    "window_seconds": "window",
    "file_format": "format",
}
# The first release's summary names none of these, and its models are linear.
_FIRST_RELEASE = {"curves": False, "seasons": False, "timezone": "UTC", "pool": False}


def earlier_job(earlier: Manifest, command: str = "learn") -> dict[str, Any]:
    """The options of a folder's last run. Of a live run, only those that a model knows."""
    was = earlier.summary.get("command", "learn")
    if was != command or (command == "learn" and not earlier.state("models")):
        raise UserError(f"{earlier.folder} has no models. Name the --output of a {command} run.")
    if job := earlier.summary.get("job"):
        # The names of columns that are sensors were keys with no --key.
        key = ",".join(job["keys"]) or None if "sensors" in job else job["key"]
        absent = _FIRST_RELEASE | {"classes": False, "peers": False} if command == "learn" else {}
        return absent | job | {"key": key}
    for _, snapshot in snapshots(earlier.state("models")):
        if snapshot.get("model") not in ("Deviation", "Peers"):
            model = river_ext.from_dict(snapshot.get("shared", snapshot))
            return {
                "pool": "shared" in snapshot,
                "peers": any(name == FEATURE for name, _ in snapshot.get("features", ())),
                "lags": getattr(model, "lags", 0),
                "curves": bool(getattr(model, "curves", None)),
                "seasons": bool(getattr(model, "seasons", None)),
                "circular": getattr(model, "circular", None),
                "classes": "classes" in snapshot,
                "timezone": getattr(model, "timezone", "UTC"),
            }
    raise UserError(f"{earlier.folder} has no summary.json to say how it was made.")


def snapshots(paths: Collection[str]) -> Iterator[tuple[str, dict[str, Any]]]:
    """The keys and snapshots in these files."""
    for path in paths:
        yield from read_snapshots(path)


def continued(
    options: Mapping[str, Any], given: Collection[str], earlier: Manifest, command: str
) -> dict[str, Any]:
    """The options, of which only some were `given`, as the earlier run completes them.

    Features keep their earlier order and spelling, since the models know them by name.
    `--timezone` may differ, as it also says how to read the new input; `models_timezone` stays.
    """
    job = earlier_job(earlier, "learn" if command == "predict" else command)
    options = {**options, "models_timezone": job.get("timezone")}
    if command == "predict":  # Its columns may have other names.
        options |= {name: options[name] or _from_json(job.get(name)) for name in ("key", "time")}
        if not (
            options["time"] and (options["target"] or job.get("target") or job.get("channels"))
        ):
            raise UserError(
                f"{earlier.folder} has no summary.json to name the columns. "
                "Give --time and --target, and any --key and --features."
            )
    same = (lambda key: key is None) if command == "predict" else _comparable
    if "key" in job and same(options["key"]) != same(job["key"]):
        raise _disagreement(earlier, "key", job["key"])
    for name in filter(job.__contains__, _FIXED):
        if options.get(name) is not None and _comparable(options[name]) != _comparable(job[name]):
            raise _disagreement(earlier, name, job[name])
        options[name] = _from_json(job[name])
    options |= {name: options.get(name) or job.get(name) for name in _HELD}
    options["earlier_rules"] = job.get("rules", ())
    if "categories" in job:
        options["categories"] = tuple(job["categories"])
    if "timezone" not in given:
        options["timezone"] = job.get("timezone", "UTC")
    reading = dict(earlier.summary.get("reading", {}))
    if earlier.summary and real(earlier.folder) == real(options["output"]):
        reading["file_format"] = earlier.summary["format"]
    for name in filter(reading.__contains__, (*_READING, "file_format")):
        if name not in given:
            options[name] = _from_json(reading[name])
        elif _as_json(options[name]) != reading[name]:
            was = json.dumps(reading[name], ensure_ascii=False) if reading[name] else "none"
            options["notes"].append(
                f"--{_flag(name)} differs from the resumed run's, which was {was}."
            )
    return options


def check_whole(earlier: Manifest, left: int) -> None:
    """Refuses a folder in which only so many saved models are `left`."""
    if left < (saved := earlier.summary.get("models", 0)):
        raise UserError(
            f"The run in {earlier.folder} saved {saved:,} models, and only {left:,} are left. "
            "Restore them. To start a key of learn afresh, use --reset."
        )


def to_remember(options: Mapping[str, Any], plan: Plan, earlier: Manifest | None) -> dict[str, Any]:
    """The reading options, with the dates' order if the input settled it: tomorrow's may not."""
    orders = {source.date_order for source in plan.sources} - {None}
    settled = {"date_order": orders.pop()} if len(orders) == 1 else {}
    units = {"units": _earlier_units(earlier) | _units(plan)}
    return _as_json({name: options[name] for name in _READING if name in options} | settled | units)


def check_units(plan: Plan, earlier: Manifest) -> Iterator[str]:
    """Refuses a unit other than the resumed run's, and warns of one that has come or gone."""
    units = _earlier_units(earlier)
    for name, unit in _units(plan).items():
        if (was := units.get(name, unit)) == unit:
            continue
        now, then = (repr(each) if each else "none" for each in (unit, was))
        change = f"The unit of {name!r} is {now}, and in {earlier.folder} it was {then}."
        if unit and was:
            raise UserError(f"{change} Convert the column, or start afresh.")
        yield f"{change} The numbers are taken to mean the same."


def _units(plan: Plan) -> dict[str, str]:
    """A day with no rows says nothing of them."""
    measures = plan.request.measures
    return {name: source.units.get(name, "") for source in plan.sources for name in measures}


def _earlier_units(earlier: Manifest | None) -> dict[str, str]:
    return earlier.summary.get("reading", {}).get("units", {}) if earlier else {}


def _disagreement(earlier: Manifest, name: str, value: Any) -> UserError:
    flag = _flag(name)
    if not value:
        had = f"--no-{flag}" if flag in ("curves", "seasons") else f"no --{flag}"
    elif flag == "window":
        had = f"windows of {wording.duration(value)}"
    else:
        shown = ",".join(value) if isinstance(value, list) else value
        had = f"--{flag}" if value is True else f"--{flag} {shown}"
    return UserError(
        f"The models in {earlier.folder} were learned with {had}. Use the same, or start afresh."
    )


def _flag(name: str) -> str:
    return _FLAGS.get(name, name).replace("_", "-")


def _comparable(value: Any) -> Any:
    if isinstance(value, str):
        return fold(value)
    return folded_parts(value) if isinstance(value, list | tuple) else value


def _as_json(value: Any) -> Any:
    """JSON has no infinity, so such a number is wrapped as text."""
    return json.loads(json.dumps(value), parse_constant=lambda word: {"number": word})


def _from_json(value: Any) -> Any:
    if isinstance(value, dict):
        return float(value["number"])
    return tuple(map(_from_json, value)) if isinstance(value, list) else value
