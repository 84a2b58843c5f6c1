"""The transforms for Beam YAML: rows with a schema in, named outputs with schemas out.

providers:
  - type: python
    config: {}
    transforms:
      LearnPerKey: beam_robust.integrations.yaml.learn_per_key
      ClusterWithOutliers: beam_robust.integrations.yaml.cluster_with_outliers
      ToNotices: beam_robust.integrations.yaml.to_notices
      SendNotices: beam_robust.integrations.yaml.send_notices
"""

# Beam's schemas understand Optional[T], but not `T | None`.
# ruff: noqa: UP045

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any, Optional

import apache_beam as beam
from apache_beam.typehints.row_type import RowTypeConstraint

import beam_robust
import river_ext
from beam_robust.incidents import TAGS
from beam_robust.rows import Invalid
from river_ext.notices.receiver import VARIABLE
from river_ext.peers import HALF_LIFE

from .saved_models import read_snapshots
from .schemas import input_type, record_fields, with_schema

__all__ = ["cluster_with_outliers", "learn_per_key", "send_notices", "to_notices"]

_ONLY_KEY = "all"
_MODELS = (
    "RobustLinearRegression",
    "RobustLogisticRegression",
    "RobustMulticlassClassifier",
    "RobustForecaster",
    "RobustChannels",
)
_Text, _Number = Optional[str], Optional[float]
_ROW = {"key": _Text, "event_time": _Text}
_SAVED = {"key": str, "snapshot": str}
_FORECAST = record_fields(beam_robust.Forecast)
_INCIDENT = record_fields(river_ext.Incident)
_NOTICE = record_fields(river_ext.Notice)
_INVOLVED: Any = RowTypeConstraint.from_fields(
    [("channel", str), ("actual", float), ("expected", float)]
)
_FAR_ROW = record_fields(beam_robust.Assignment, "outlier", "row") | {
    "cluster": Optional[int],
    "center": Optional[Sequence[float]],
}


@beam.ptransform_fn
def learn_per_key(
    rows: Any,
    *,
    features: Sequence[str],
    target: Optional[str] = None,
    key: Optional[str] = None,
    model: Optional[Mapping[str, Any]] = None,
    warm_start: Optional[str] = None,
    **options: Any,
) -> dict[str, beam.PCollection]:
    """Runs one robust model for each key, in the order of the rows' timestamps.

    The outputs are `predictions`, `outliers`, `late`, `invalid`, `models`, `incidents` and
    `open_alerts`, and with a `horizon` also `forecasts`. The input is the rows, or the two named
    inputs `rows` and `rule_changes`.

    Args:
        features: The fields to predict from.
        target: The field to predict. With none, the features are a machine's channels.
        key: The field that tells sensors or users apart. Without it, there is one model.
        model: Its `type`, and the `config` to make it with. The type is RobustLinearRegression by
            default, or with no target RobustChannels.
        warm_start: Where an earlier run's `models` were written.
        **options: Other options of `LearnPerKey`, with durations in seconds and times in ISO 8601.
            `horizon` is a number of rows, or such as `{hours: 48}`. Each of `rules` is a mapping.
    """
    _refuse_time(options)
    if has_changes := isinstance(rows, Mapping):
        if rows.keys() != {"rows", "rule_changes"}:
            raise ValueError(f"two inputs are named rows and rule_changes, not {sorted(rows)}")
        rows, options["rule_changes"] = rows["rows"], rows["rule_changes"]
    if isinstance(options.get("horizon"), Mapping):
        options["horizon"] = timedelta(**options["horizon"])
    saved = None
    if warm_start is not None:
        paths = rows.pipeline | "WarmStart" >> beam.Create([warm_start])
        saved = paths | "ReadModels" >> beam.FlatMap(read_snapshots)
    default = {"config": {"half_life": HALF_LIFE}} if options.get("peers") else {}
    learn = beam_robust.LearnPerKey(
        _make_model(model or default, _MODELS[0 if target else -1]),
        target=target,
        features=features,
        warm_start=saved,
        **options,
    )
    learn._options.takes_options = model is not None
    row: dict[str, Any] = {"row": input_type(rows, key, target, *features)}
    pairs, keyless = _by_key(rows, key)
    fleet = pairs | "Learn" >> learn
    label: Any = target and row["row"].get_type_for(target)
    value = Optional[label] if learn._options.sources.labels else _Number
    predicted = _ROW | {"target": value, "prediction": value}
    judged = predicted | {"status": str, "score": float, "reason": _Text, "feature": _Text}
    interval: dict[str, Any] = (
        {"lower": _Number, "upper": _Number} if options.get("with_interval") else {}
    )
    if options.get("with_expected"):
        interval["expected"] = RowTypeConstraint.from_fields([(name, float) for name in features])
    refused, refused_row = fleet.invalid, row
    if has_changes:
        refused |= "Rules" >> beam.Map(_without_rule)
        refused_row = {"row": Optional[row["row"]]}
    invalid = (refused, keyless) | "Invalid" >> beam.Flatten()
    models = fleet.models | "Snapshots" >> beam.MapTuple(_saved_model)
    return _outputs(
        predictions=(fleet.predictions, judged | interval),
        outliers=(fleet.outliers, judged | row),
        late=(fleet.late, judged | row),
        invalid=(invalid, _ROW | {"reason": str} | refused_row),
        models=(models, _SAVED),
        **({"forecasts": (fleet.forecasts, _FORECAST)} if options.get("horizon") else {}),
        **_incidents(fleet, **({} if target else {"channels": beam.typehints.List[_INVOLVED]})),
    )


@beam.ptransform_fn
def cluster_with_outliers(
    rows: beam.PCollection,
    *,
    n_clusters: int,
    features: Sequence[str],
    key: Optional[str] = None,
    **options: Any,
) -> dict[str, beam.PCollection]:
    """Finds each window's centers, and the rows that are far from all of them.

    The outputs are `centers`, `outliers`, `invalid`, and with a monitor `incidents` and
    `open_alerts`.

    Args:
        n_clusters: How many centers to find in a window.
        features: The numeric fields that make a point.
        key: The field whose values are clustered apart. Without it, all rows go together.
        **options: Other options of `ClusterWithOutliers`, such as `n_outliers` and `scale`.
    """
    _refuse_time(options)
    cluster = beam_robust.ClusterWithOutliersPerKey(n_clusters, features=features, **options)
    row = {"row": input_type(rows, key, *features)}
    pairs, keyless = _by_key(rows, key)
    found = pairs | "Cluster" >> cluster
    invalid = (found.invalid, keyless) | "Invalid" >> beam.Flatten()
    return _outputs(
        centers=(found.centers, record_fields(beam_robust.Centers)),
        outliers=(found.outliers, _FAR_ROW | row),
        invalid=(invalid, _ROW | {"reason": str} | row),
        **_incidents(found),
    )


@beam.ptransform_fn
def to_notices(
    incidents: beam.PCollection, *, warm_start: Optional[str] = None, **options: Any
) -> dict[str, beam.PCollection]:
    """Turns `incidents` and `open_alerts`, given as one list of inputs, into `notices` and `state`.

    Args:
        warm_start: Where an earlier run's `state` was written.
        **options: Other options of `ToNotices`, with durations in seconds and times in ISO 8601.
    """
    if isinstance(options.get("as_of"), str):
        options["as_of"] = datetime.fromisoformat(options["as_of"])
    if warm_start is not None:
        paths = incidents.pipeline | "WarmStart" >> beam.Create([warm_start])
        options["warm_start"] = paths | "ReadState" >> beam.FlatMap(read_snapshots) | beam.Values()
    told = incidents | beam_robust.ToNotices(**options)
    state = told.state | "Snapshot" >> beam.Map(lambda state: _saved_model(_ONLY_KEY, state))
    return _outputs(notices=(told.notices, _NOTICE), state=(state, _SAVED))


@beam.ptransform_fn
def send_notices(notices: beam.PCollection, *, variable: str = VARIABLE) -> beam.PCollection:
    """Sends each notice to a URL. The output has those that are unsent when the input ends.

    Args:
        variable: The environment variable that holds the URL where the job is launched. Beam shows
            and logs a YAML job's text, so the URL itself has no place in it.
    """
    if not os.environ.get(variable):
        shown = variable if variable.isidentifier() else "that `variable` names"
        raise ValueError(f"put the URL in the environment variable {shown}")
    unsent = notices | beam_robust.SendNotices(os.environ[variable])
    return with_schema(unsent | beam.Map(lambda each: river_ext.Notice(**each)), "unsent", _NOTICE)


def _incidents(found: Any, **more: Any) -> dict[str, Any]:
    fields = _INCIDENT | more
    return {tag: (getattr(found, tag), fields) for tag in TAGS if found.incidents is not None}


def _refuse_time(options: Mapping[str, Any]) -> None:
    if "time" in options:
        raise ValueError("there is no option time: put an AssignTimestamps step before this one")


def _make_model(spec: Any, default: str) -> Any:
    if not isinstance(spec, Mapping) or not spec.keys() <= {"type", "config"}:
        raise ValueError(f"model takes a type and a config, not {spec!r}")
    if (name := spec.get("type", default)) not in _MODELS:
        raise ValueError(f"the model's type must be {' or '.join(_MODELS)}, not {name!r}")
    config = dict(spec.get("config") or {})
    if isinstance(config.get("filter"), Mapping):
        config["filter"] = river_ext.TopKFilter(**config["filter"])
    return getattr(river_ext, name)(**config)


def _by_key(rows: beam.PCollection, key: str | None) -> tuple[beam.PCollection, beam.PCollection]:
    """`(key as text, row)` pairs, and an `Invalid` for each row that has no key."""
    keyed = rows | "Key" >> beam.FlatMap(_keyed, key).with_outputs("keyless", main="pairs")
    return keyed.pairs, keyed.keyless


def _keyed(row: Any, key: str | None, time: Any = beam.DoFn.TimestampParam) -> Iterator[Any]:
    value = _ONLY_KEY if key is None else getattr(row, key)
    if value is None or value != value:
        yield beam.pvalue.TaggedOutput("keyless", Invalid(None, time, "the key is missing", row))
    else:
        yield str(value), row


def _without_rule(invalid: Invalid) -> Invalid:
    """A rule has no key here, and is not of the rows' schema. The reason quotes it."""
    return invalid._replace(row=None) if invalid.key is None else invalid


def _saved_model(key: str, snapshot: dict[str, Any]) -> beam.Row:
    return beam.Row(key=key, snapshot=json.dumps(snapshot, separators=(",", ":")))


def _outputs(**outputs: tuple[beam.PCollection, Mapping[str, Any]]) -> dict[str, beam.PCollection]:
    return {name: with_schema(records, name, fields) for name, (records, fields) in outputs.items()}
