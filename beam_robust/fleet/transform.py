"""The `LearnPerKey` transform."""

import contextlib
import dataclasses
import warnings
from collections.abc import Sequence
from datetime import timedelta
from functools import partial
from typing import Any

import apache_beam as beam
import pyarrow as pa
from apache_beam.coders.coders import CloudpickleCoder
from apache_beam.typehints.decorators import IOTypeHints
from apache_beam.typehints.schemas import named_fields_from_element_type
from river import base

from river_ext._options import flag, whole_number
from river_ext.linear import times
from river_ext.monitor import ChannelIncident, Incident, Monitor, judging
from river_ext.monitor.feeding import what_to_watch
from river_ext.monitor.tracker import checked_sensitivity
from river_ext.peers import FEATURE, Peers
from river_ext.pooling import Deviation, SharedModel
from river_ext.pooling.shared import check_poolable
from river_ext.rules import Rule
from river_ext.rules.rule import as_rules

from .. import incidents
from ..blocks.block import Sources
from ..blocks.parcels import unseal
from ..keyed import stream
from ..keyed.layout import Layout
from ..keyed.machine import EARLIEST, NEVER
from ..rows import Invalid, column_name, field_names
from ..runners import prevent_lost_rows, refuse_early_timers
from ..upgrade import handover
from ..windows import unwindowed
from . import forecasts, packing
from .foreign import Foreign, accepts, predicts_labels
from .groups import CUED
from .learner import Learner
from .models import Keyed, adapted
from .options import Moment, Options, Seconds, feature_names, micros
from .peers import Compare
from .pooling import Pool
from .records import Fleet, Forecast, Late, Outlier, Prediction
from .rules import PackRulesFn, checked, packed

_TAGS = ("outliers", "late", "invalid", "models", "forecasts", *incidents.TAGS)


class LearnPerKey(beam.PTransform):
    """Runs one online model for each key: predicts each row, judges it, then learns it.

    The input is `(key, row)` pairs, where a row is a dict, `beam.Row` or NamedTuple and its event
    time is the element's timestamp. The result is a `Fleet` of PCollections.

    A key's predictions and incidents equal those of a `Monitor`'s loop over its rows in event-time
    order, whatever the arrival order, the bundles and the upstream windows. Every row comes out
    once: in `predictions`, `late` or `invalid`. A key's state is its model, its monitor and the
    rows that wait for the watermark. It is kept for good unless `expire_after` is set.

    The clock by which a key falls silent is the watermark, as far as that is in the past. On
    bounded input it stops at the latest event time of any key.

    Durations are seconds or timedeltas, of event time.

    Args:
        model: Any river regressor or classifier. Each new key starts from a copy, trained or not.
            This package's own models are stored as versioned bytes, and all others as pickles.
            A model whose `observe_one` takes `t` is given each row's event time.
        target: The field to predict. A row without it is predicted and not learned. Leave it out
            for `RobustChannels`, whose channels are the `features`.
        features: The fields to predict it from. One that is absent, None or NaN is missing.
            A forecaster takes none.
        key: With `time`, the column of keys. Without it, all rows go to one model.
        time: The column of event times. Naming it selects the columnar path, where the input
            and every output but `models` are Arrow record batches.
        warm_start: `(key, snapshot)` pairs to continue from, as in an earlier run's `models`.
            Rows up to a snapshot's last are late. Options that can change are those of `model`.
        order: `"event_time"`, or `"arrival"` to learn each row at once, so that none is late.
        max_delay: A row comes out before the watermark is `allowed_lateness + max_delay` past it.
            Only a backlog waits longer: rows in over 128 such periods, all five minutes old.
        allowed_lateness: How long to wait for rows that are behind the watermark.
        snapshot_every: How often a stream's changed models go to `models`.
        expire_after: A key with no row for longer emits its snapshot and clears its state.
        max_future: A row stamped further ahead of the wall clock is invalid. None allows any time.
        with_interval: Give each of `predictions` its `lower` and `upper`.
        with_expected: With no target, give each of `predictions` every channel's `expected` value.
        monitor: False leaves `incidents` empty, and saves their time and state.
        sensitivity: From 0.1 to 10. Above 1 makes alerts more frequent, and below 1 rarer.
        rules: Hard limits, planned work and what is worth an alert: a list of `river_ext.Rule`.
        rule_changes: A PCollection of more rules, each of which holds from its timestamp on. An
            element that is a list takes the place of all rules so far. Rows wait for its watermark.
        learn_until: Rows after this time are judged and not learned. Needs a model with no lags.
        as_of: On bounded input, a time that the clock has reached even if no row has.
        pool: True makes a key's prediction a shared model's plus its own deviation, as in
            `PooledRegressor`. The name of a field gives each of its values a shared model. Those
            come out in `models` too, under keys that begin with "(shared)".
        peers: True gives each key's model what the other keys read at that time, as in
            `river_ext.Peers`, so `model` wants `half_life=5000`. The name of a field makes peers of
            the keys that share its value. Groups come out in `models` too, under "(peers)...".
        carry: Fields, such as an id, to repeat in each of `predictions` as `carried`.
        horizon: For a `RobustForecaster`, how far its `forecasts` go: rows, or a timedelta.
        shards: On a stream, how many Beam keys the keys share. It is fixed for the life of a job.
        memory: About how many bytes of keys a process keeps. Colder ones are packed or read again.

    Example:
        >>> from river_ext import RobustLinearRegression
        >>> def reading(second):
        ...     wind = second % 7
        ...     power = -9999 if second == 90 else 3 * wind + second % 2
        ...     row = {"wind": wind, "power": power}
        ...     return beam.window.TimestampedValue(("turbine 1", row), second)
        >>> with beam.Pipeline("FnApiRunner") as pipeline:
        ...     rows = pipeline | beam.Create(range(100)) | beam.Map(reading)
        ...     fleet = rows | LearnPerKey(
        ...         RobustLinearRegression(), target="power", features=["wind"]
        ...     )
        ...     _ = fleet.outliers | beam.Map(lambda outlier: print(outlier.key, outlier.row))
        turbine 1 {'wind': 6, 'power': -9999}
    """

    def __init__(
        self,
        model: base.Estimator,
        *,
        target: str | None = None,
        features: Sequence[str],
        key: str | None = None,
        time: str | None = None,
        warm_start: beam.PCollection | None = None,
        order: str = "event_time",
        max_delay: Seconds = 1.0,
        allowed_lateness: Seconds = 0.0,
        snapshot_every: Seconds = 3600.0,
        expire_after: Seconds | None = None,
        max_future: Seconds | None = 86400.0,
        with_interval: bool = False,
        with_expected: bool = False,
        monitor: bool = True,
        sensitivity: float = 1.0,
        rules: Sequence[Rule] = (),
        rule_changes: beam.PCollection | None = None,
        learn_until: Moment | None = None,
        as_of: Moment | None = None,
        pool: bool | str = False,
        peers: bool | str = False,
        carry: Sequence[str] = (),
        horizon: int | timedelta | None = None,
        shards: int = stream.SHARDS,
        memory: int = stream.MEMORY,
    ) -> None:
        super().__init__()
        if key is not None and time is None:
            raise ValueError(
                "key= names a column of Arrow record batches, and needs time= too; "
                "for (key, row) pairs, leave both out"
            )
        if warm_start is not None and not isinstance(warm_start, beam.PCollection):
            raise TypeError(
                "warm_start must be a PCollection of (key, snapshot) pairs, not "
                f"{type(warm_start).__name__}; beam.Create makes one"
            )
        if warm_start is not None and not warm_start.is_bounded:
            raise ValueError("warm_start must be bounded: no key could start before it has ended")
        if rule_changes is not None and not isinstance(rule_changes, beam.PCollection):
            raise TypeError("rule_changes must be a PCollection; for a list, use rules")
        if isinstance(rules, beam.PCollection):
            raise TypeError("rules must be a list; for a PCollection, use rule_changes")
        if order not in ("event_time", "arrival"):
            raise ValueError(f"order must be 'event_time' or 'arrival', not {order!r}")
        features = feature_names(
            features, None if target is None else column_name("target", target)
        )
        _check_model(model, features, with_interval)
        judging.check_target(model, target)
        if target is None:
            model.check_features(features)  # type: ignore[attr-defined]
        elif with_expected:
            raise ValueError("with_expected is for channels; with a target, that is the prediction")
        template, self._shared_template = adapted(model), None
        self._model_type = type(model) if isinstance(template, Foreign) else None
        self._has_learned = warm_start is not None or template.n_seen > 0
        if pool is not False:
            check_poolable(model)
            self._shared_template = Keyed(SharedModel(template)).to_bytes()
            template = Deviation.like(template)
        if peers is not False:
            _check_peers(model, features, order, pool)
            self._shared_template = Keyed(Peers()).to_bytes()
        grouping, group = ("pool", pool) if peers is False else ("peers", peers)
        self._options = Options(
            template=Keyed(template).to_bytes(),
            model_name=str(model),
            target=target,
            features=features,
            sources=Sources(
                None if key is None else column_name("key", key),
                target,
                predicts_labels(model),
                field_names("carry", carry),
                features,
            ),
            order=order,
            max_delay=micros("max_delay", max_delay),
            allowed_lateness=micros("allowed_lateness", allowed_lateness, least=0),
            snapshot_every=micros("snapshot_every", snapshot_every),
            expire_after=None if expire_after is None else micros("expire_after", expire_after),
            max_future=None if max_future is None else micros("max_future", max_future),
            with_interval=flag("with_interval", with_interval),
            with_expected=flag("with_expected", with_expected),
            columnar=time is not None,
            monitor=flag("monitor", monitor),
            sensitivity=checked_sensitivity(sensitivity),
            watched=what_to_watch(model, bool(features or peers)),
            learn_until=None if learn_until is None else times.checked("learn_until", learn_until),
            group=None
            if isinstance(group, bool)
            else column_name(f"{grouping}, if not True,", group),
            peers=peers is not False,
            horizon=forecasts.checked_horizon(horizon, model),
        )
        self._options.rules = packed([checked(each, self._options) for each in as_rules(rules)])
        judging.last_learned(model, self._options.learn_until)
        self._as_of = EARLIEST if as_of is None else round(times.checked("as_of", as_of) * 1e6)
        limits = whole_number("shards", shards, 1, 65_535), whole_number("memory", memory, 0)
        self._layout = Layout(False, *limits)
        self._time_column = None if time is None else column_name("time", time)
        self._warm_start, self._rule_changes = warm_start, rule_changes

    def display_data(self) -> dict[str, Any]:
        return self._options.display_data()

    def default_type_hints(self) -> IOTypeHints:
        # Beam would read `expand`'s annotation, and warn that a Fleet is not a PCollection.
        return IOTypeHints.empty()

    def expand(self, rows: beam.PCollection) -> Fleet:
        prevent_lost_rows(rows.pipeline)
        self._check_schema(rows.element_type)
        changes = [] if self._rule_changes is None else [self._rule_changes]
        layout, shared = self._layout.suited(rows, *changes), self._shared_template
        options = dataclasses.replace(self._options, bounded=layout.bounded)
        if not layout.bounded:
            if self._as_of > EARLIEST:
                raise ValueError(
                    "as_of is for bounded input; on a stream the watermark is the clock"
                )
            if shared or options.expire_after is not None:
                grouping = "peers" if options.peers else "pool"
                refuse_early_timers(rows.pipeline, grouping if shared else "expire_after")

        route = options, layout.shards, shared is not None
        pack: beam.DoFn = packing.PackRowsFn(*route)
        if self._time_column is not None:
            pack = packing.PackBatchesFn(*route, self._time_column)
        step = beam.ParDo(pack).with_outputs("invalid", main="main")
        admitted = unwindowed(rows, "Rows") | "PackRows" >> step
        saved = []
        if self._warm_start is not None:
            pack = packing.PackSnapshotsFn(options, layout.shards, shared)
            step = beam.ParDo(pack).with_outputs("shared", main="main")
            saved = [unwindowed(self._warm_start, "Snapshots") | "PackSnapshots" >> step]
        step = beam.ParDo(PackRulesFn(options, layout.shards)).with_outputs("invalid", main="main")
        changed = [unwindowed(each, "Rules") | "PackRules" >> step for each in changes]
        rules = [each.main for each in changed]
        parcels, seeds, pools = admitted.main, [each.main for each in saved], []

        clock: Any = NEVER
        if layout.bounded and options.monitor:
            sources = (parcels, *seeds) | "Timed" >> beam.Flatten()
            stamps = sources | "Times" >> beam.MapTuple(
                lambda _, data: int(unseal(data).times.max())
            )
            last = stamps | "LastTime" >> beam.CombineGlobally(partial(_latest, self._as_of))
            clock = beam.pvalue.AsSingleton(last)
        if shared is not None:
            name, kind = ("Peers", Compare) if options.peers else ("Pool", Pool)
            tags, theirs = (CUED, "invalid", "models"), [each.shared for each in saved]
            theirs += [] if options.peers else handover.seeds(rows.pipeline, name, layout)
            groups = kind(options, shared, layout.shards)
            pools = [layout.run(name, groups, [parcels, *rules], *tags, seeds=theirs)]
            parcels = pools[0][CUED]
        seeds += handover.seeds(rows.pipeline, "Learn", layout, pooled=shared is not None)
        items = [parcels, *rules]
        learned = layout.run("Learn", Learner(options), items, *_TAGS, clock=clock, seeds=seeds)

        def output(tag: str, record: Any, *others: Any) -> beam.PCollection:
            found = [each[tag] for each in (learned, *others)]
            for each in found:
                each.element_type = (
                    pa.RecordBatch if options.columnar and tag != "models" else record
                )
            return found | tag.title() >> beam.Flatten() if others else found[0]

        if self._model_type is not None:  # Beam's usual coder refuses a pipeline with a lambda.
            beam.coders.registry.register_coder(self._model_type, CloudpickleCoder)
        incident = Incident if options.target else ChannelIncident
        return Fleet(
            output("main", Prediction),
            output("outliers", Outlier),
            output("late", Late),
            output("invalid", Invalid, admitted, *pools, *changed),
            output("models", beam.typehints.KV[Any, self._model_type or Any], *pools),
            output("incidents", incident),
            output("open_alerts", incident),
            output("forecasts", Forecast),
        )

    def _check_schema(self, element_type: Any) -> None:
        """A model that has learned may be there only to predict, and needs no target."""
        options, names = self._options, []
        with contextlib.suppress(AttributeError, IndexError, TypeError, ValueError):  # It has none.
            names = [
                name for name, _ in named_fields_from_element_type(element_type.tuple_types[1])
            ]
        for wanted in (
            options.features,
            () if self._has_learned else options.target and [options.target],
        ):
            if names and wanted and not set(wanted) & set(names):
                raise ValueError(f"the rows have none of the fields {list(wanted)}, but {names}")


def _check_model(model: Any, features: Sequence[str], with_interval: bool) -> None:
    name = type(model).__name__
    if isinstance(model, Monitor):
        raise TypeError("each key gets a monitor anyway: give its model, and its options here")
    if adapted(model) is not model and not isinstance(model, base.Regressor | base.Classifier):
        raise TypeError(
            "model must be a river regressor or classifier, such as "
            f"RobustLinearRegression(), not {model!r}"
        )
    if features and judging.is_forecaster(model):
        raise ValueError(f"{name} uses no features; for {list(features)}, take a regressor")
    curves = getattr(model, "curves", None) if adapted(model) is model else None
    if (
        curves
        and curves != "auto"
        and (unknown := [n for n in curves if n not in (*features, FEATURE)])
    ):
        raise ValueError(
            f"the model's curves name {unknown}, and features has only {list(features)}"
        )
    if with_interval and not accepts(model.__class__, "predict_one", "with_interval"):
        raise ValueError(
            "with_interval needs a model whose predict_one gives an interval, such as "
            f"RobustLinearRegression(), and {name} gives none"
        )
    if not hasattr(model, "observe_one"):
        wrapper = "Classifier" if isinstance(model, base.Classifier) else "Regressor"
        warnings.warn(
            f"{name} has no outlier filter, so it learns every row and flags none; "
            f"to protect it, wrap it in river_ext.Filtered{wrapper}",
            stacklevel=3,
        )


def _check_peers(model: Any, features: Sequence[str], order: str, pool: Any) -> None:
    if not isinstance(model, base.Regressor):
        raise ValueError(f"peers needs a regressor, such as RobustLinearRegression(), not {model}")
    if pool is not False:
        raise ValueError("peers and pool cannot be used together")
    if order != "event_time":
        raise ValueError("peers compares rows by their times, so it needs order='event_time'")
    if FEATURE in features:
        raise ValueError(f"peers adds a feature named {FEATURE!r}; rename the field")


def _latest(as_of: int, stamps: Any) -> int:
    return max([as_of, *stamps])
