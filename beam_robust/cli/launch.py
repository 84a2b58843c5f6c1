"""From the options of `learn` and `cluster` to a run."""

import dataclasses
import re
from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import filterfalse
from typing import Any

import click
import pyarrow as pa
from apache_beam.io.filesystems import FileSystems
from apache_beam.options.pipeline_options import PipelineOptions, StandardOptions
from click.core import ParameterSource

from beam_robust.cli import console, wording
from beam_robust.cli.jobs import resume, rules, series
from beam_robust.cli.jobs.base import Job
from beam_robust.cli.jobs.notices import Paging
from beam_robust.cli.jobs.run import Run
from beam_robust.cli.parameters import LAGS_ALONE
from beam_robust.cli.reading import times
from beam_robust.cli.reading.options import request_from
from beam_robust.cli.reading.streams import Stream, is_stream
from beam_robust.cli.writing.folder import note_told, real
from beam_robust.cli.writing.manifest import Manifest

ALERT_STATUS = 3  # 1 is a run that failed, and 2 a wrong option.
_FOR_A_TARGET = ("target", "lags", "curves", "seasons", "categories", "classify", "pool", "peers")
_STREAM_OPTIONS = ("stop_after", "lateness", "flush_every", "log_append_time", "kafka_config")


def launch_learn(options: dict[str, Any]) -> None:
    """Runs `learn`."""
    from beam_robust.cli.jobs.learn import Learn

    if options["positive"] is not None or options["classes"]:
        options["classify"] = True
    if options["pool_by"] is not None:
        options["pool"] = True
    if options["peers_by"] is not None:
        options["peers"] = True
    if options["reset"] and options["resume"] is None:
        raise click.UsageError("--reset is for an earlier run; name it with --resume.")
    options = _with_channels(_completed(options, "learn"))
    for name in ("learn_until", "as_of"):
        options[name] = _instant(f"--{name.replace('_', '-')}", options[name], options["timezone"])
    options |= rules.stated(options)
    job = _job(Learn, options := series.chosen(options))
    if job.peers and (job.pool or options["classify"]):
        raise click.UsageError("--peers is for a numeric target, and cannot go with --pool.")
    if job.learn_until and job.lags:
        raise click.UsageError(
            "--learn-until needs models with no --lags, which would follow wear."
        )
    if options["classify"] and job.lags:
        raise click.UsageError("--lags is for a numeric target, and this one is a label.")
    if job.pool and job.lags:
        raise click.UsageError("--pool needs models with no --lags, which would mix the keys.")
    if not (options["features"] or job.channels) and options["lags"] is None:
        no_lags = options["classify"] or job.learn_until or job.pool or job.peers
        job = dataclasses.replace(job, lags=0 if no_lags else LAGS_ALONE)
        if basis := wording.basis(job.settings()):
            note = f"With no --features or --lags, the target is predicted from {basis}."
            options["notes"].append(note)
    has_basis = job.lags or job.seasons or job.forecaster or job.channels or job.peers
    if not (options["features"] or has_basis):
        others = "" if options["classify"] or job.pool else " or --lags"
        raise click.UsageError(
            f"There is nothing to predict from. Add --features{others}, or leave out --no-seasons."
        )
    if (job.seasons or job.forecaster) and job.timezone != options["timezone"]:
        note = f"The models' seasons stay on {job.timezone} time. --timezone only reads the input."
        options["notes"].append(note)
    _launch(job, options)


def launch_predict(options: dict[str, Any]) -> None:
    """Runs `predict`."""
    from beam_robust.cli.jobs.predict import NEVER, Predict

    options = _with_channels(_completed(options, "predict"))
    if real(options["output"]) == real(options["resume"]):
        raise click.UsageError(f"{options['output']} holds models. Name another --output.")
    if any(map(is_stream, options["inputs"])):
        raise click.UsageError("predict takes files. For a stream, use learn with --learn-until.")
    options = series.chosen(options | {"learn_until": None} | rules.stated(options))
    follows = options["lags"] or options["forecaster"]
    job = _job(Predict, options | {"learn_until": None if follows else NEVER})
    if follows:
        options["notes"].append(
            "These models predict from earlier values, so a copy of each follows this input in "
            "time order, and learns as it goes. The saved models are unchanged."
        )
    _launch(job, options | {"needs_target": False})


def launch_cluster(options: dict[str, Any]) -> None:
    """Runs `cluster`."""
    from beam_robust.cli.jobs.cluster import Cluster

    options = _completed(options, "cluster")
    _launch(_job(Cluster, options), options)


def pipeline_options(beam_args: Sequence[str]) -> PipelineOptions:
    """Beam's options. They hold for the files that the command itself opens too."""
    options = PipelineOptions(list(beam_args))
    options.get_all_options()  # A bad value is reported now, and not in the middle of the run.
    FileSystems.set_options(options)
    return options


def _completed(options: dict[str, Any], command: str) -> dict[str, Any]:
    """With those of any `earlier` run, `beam`'s, and `notes` for the console and the summary."""
    source = click.get_current_context().get_parameter_source
    given = [name for name in options if source(name) is ParameterSource.COMMANDLINE]
    options = options | {"beam": pipeline_options(options["beam_args"]), "notes": []}
    if options["resume"] is None:
        return options
    earlier = Manifest.load(options["resume"])
    return resume.continued(options, given, earlier, command) | {"earlier": earlier}


def _with_channels(options: dict[str, Any]) -> dict[str, Any]:
    """Checks that there is a target or there are channels. A resumed run's are its `features`."""
    if not options.get("channels"):
        if not options["target"]:
            raise click.UsageError("Name the column to predict with --target, or give --channels.")
        if options["expected"]:
            raise click.UsageError("--expected is for --channels. A target's is its prediction.")
        return options
    for name in (*_FOR_A_TARGET, *["features"] * ("earlier" not in options)):
        if options.get(name):
            raise click.UsageError(f"--channels takes no --{name}: each predicts the others.")
    return options | {"curves": False, "seasons": False}


def _job(kind: Any, options: dict[str, Any]) -> Any:
    """Each of its fields is the option of that name, unless that is left out."""
    options = options | {"timezone": options.get("models_timezone") or options["timezone"]}
    names = (field.name for field in dataclasses.fields(kind))
    return kind(**{name: options[name] for name in names if options.get(name) is not None})


def _launch(job: Job, options: dict[str, Any]) -> None:
    if options["notify"]:
        _refuse_stray_urls(options["inputs"])
    run = Run(
        job=job,
        request=request_from(options),
        output=options["output"],
        file_format=options["file_format"],
        options=options["beam"],
        earlier=options.get("earlier"),
        overwrite=options["overwrite"],
        keep=options.get("keep"),
        paging=Paging.of(options["budget"], options["notify"]),
        given=options,
    )
    console.show_notes(options["notes"])
    stream = _stream(options, run.options.view_as(StandardOptions))
    if stream is not None and stream.stop_after is None:
        for name in filter(options.get, ("summary_size", "as_of", "fail_on_alert", "keep")):
            option = name.replace("_", "-")
            raise click.UsageError(f"--{option} is for files, or a topic with --stop-after.")
        run.live(stream)
        return
    with run.batch(stream or options["inputs"]) as finished:
        pass
    console.show_results(finished.summary, finished.notices)
    console.show_report_path(run.output)
    note_told(run.output)
    if options["fail_on_alert"] and (finished.summary["new_alerts"] or finished.summary["empty"]):
        raise SystemExit(ALERT_STATUS)


def _refuse_stray_urls(inputs: Sequence[str]) -> None:
    """A second URL after one --notify is taken for an INPUT, whose errors would quote it."""
    for path in filterfalse(is_stream, inputs):
        try:
            FileSystems.get_filesystem(path)
        except ValueError:
            problem = "An INPUT is on no file system that Beam has. Give each URL its own --notify."
            raise click.UsageError(problem) from None


def _instant(option: str, text: str | None, timezone: str) -> str | None:
    """ISO 8601 in UTC. A time that names no zone is read as the input's are."""
    if text is None:
        return None
    if text.strip().lower() == "now":
        return datetime.now(UTC).isoformat()
    try:
        written = datetime.fromisoformat(text.strip())
    except ValueError:
        problem = (
            f"{option} takes a time such as 2024-03-01, 2024-03-01T08:00 or now, not {text!r}."
        )
        raise click.UsageError(problem) from None
    [instant] = times.read_times(
        pa.array([written]), order=None, time_format=None, timezone=timezone
    ).instants.to_pylist()
    if instant is None:
        raise click.UsageError(f"{option} {text} is out of range.")
    return instant.isoformat()


def _stream(options: dict[str, Any], beam_options: StandardOptions) -> Stream | None:
    inputs, runner = options["inputs"], beam_options.runner or ""
    given = {name: options[name] for name in _STREAM_OPTIONS if options.get(name)}
    if not any(map(is_stream, inputs)):
        if given or beam_options.streaming:
            option = next(iter(given), "streaming").replace("_", "-")
            raise click.UsageError(f"--{option} is for kafka:// and pubsub:// input.")
        return None
    if len(inputs) > 1:
        raise click.UsageError("A topic or a subscription must be the only INPUT.")
    if inputs[0].startswith("pubsub") and not re.search("(?i)dataflow|direct", runner):
        raise click.UsageError(
            "Pub/Sub needs --runner DataflowRunner, or DirectRunner for a trial."
        )
    if not runner:
        raise click.UsageError(
            "A stream needs a streaming runner, such as --runner FlinkRunner or DataflowRunner."
        )
    given["kafka_config"] = dict(options["kafka_config"])
    return Stream(url=inputs[0], **given)
