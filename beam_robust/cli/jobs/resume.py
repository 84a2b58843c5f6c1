"""Checking that a run can go on with an earlier run's models."""

import json
from typing import Any

from apache_beam.io.filesystems import FileSystems

from beam_robust.cli.errors import UserError
from beam_robust.cli.reading.files import files_in
from beam_robust.cli.reading.names import fold
from beam_robust.cli.writing.folder import SUMMARY


def earlier_job(folder: str) -> dict[str, Any]:
    """The options of the run that wrote `folder`. Empty for a live run, which has no summary."""
    try:
        if not files_in(FileSystems.join(folder, "models")):
            raise UserError(f"{folder} has no models. --resume takes the --output of a learn run.")
        path = FileSystems.join(folder, SUMMARY)
        if not FileSystems.exists(path):
            return {}
        with FileSystems.open(path) as file:
            return dict(json.load(file)["job"])
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise UserError(f"Cannot read the {SUMMARY} of {folder}: {error}") from error


def continued(options: dict[str, Any], folder: str) -> dict[str, Any]:
    """The options of `learn`, with those that shape a model taken from the earlier run.

    One that is given must agree with it. Features keep their earlier order and spelling, since
    the models know them by name.
    """
    earlier = earlier_job(folder)
    if not earlier:
        return options
    if (options["key"] is None) != (earlier["key"] is None):
        had = f"one model for each {earlier['key']!r}" if earlier["key"] else "no --key"
        raise UserError(f"The run in {folder} had {had}, so this one must too.")
    options = dict(options)
    for name in ("target", "features", "lags", "classify", "positive"):
        given, saved = options[name], earlier[name]
        if given is not None and _comparable(given) != _comparable(saved):
            shown = ",".join(saved) if isinstance(saved, list) else saved
            had = f"no --{name}" if saved in (None, False, []) else f"--{name} {shown}"
            raise UserError(
                f"The models in {folder} were learned with {had.removesuffix(' True')}. "
                "Use the same, or leave out --resume."
            )
        options[name] = tuple(saved) if isinstance(saved, list) else saved
    return options | {"categories": tuple(earlier["categories"])}


def _comparable(value: Any) -> Any:
    if isinstance(value, str):
        return fold(value)
    return set(map(fold, value)) if isinstance(value, list | tuple) else value
