"""The `LearnFromLabels` transform."""

from collections.abc import Sequence
from typing import Any

import apache_beam as beam
from apache_beam.typehints.decorators import IOTypeHints
from river import base

from river_ext.rules.rule import as_rules

from ..fleet.options import Seconds, micros
from ..fleet.transform import LearnPerKey
from ..keyed.packing import PackFn
from ..rows import column_name, field_names
from ..runners import refuse_early_timers
from ..upgrade import handover
from ..windows import unwindowed
from . import joining, outcomes
from .records import LabelledFleet

_PASSED_ON = {
    *("pool", "warm_start", "with_interval", "max_delay", "allowed_lateness", "snapshot_every"),
    *("expire_after", "max_future", "monitor", "sensitivity", "rules", "shards", "memory"),
}


class LearnFromLabels(beam.PTransform):
    """Predicts each request at once, and learns it when its label comes, with a model for each key.

    The input is two PCollections, `(requests, labels)`. A request is a `(key, row)` pair, and a
    label an `(id, value)` pair. Their times are their timestamps. The result is a `LabelledFleet`.

    The predictions equal those of river's `iter_progressive_val_score` with the same delays,
    whatever the order of arrival.

    Args:
        model: Any river regressor or classifier with no lags.
        target: The name for the label in a row. A request's own field of this name is ignored.
        features: The fields of a request to predict from.
        wait: How long a request waits for its label, or a label for its request. Seconds or a
            timedelta. An id is forgotten at most twice this long after it was first seen.
        id: The field of a request that its label names.
        default: The label of a request that got none in time, such as False for no click.
            With None, such a request is not learned.
        carry: Other fields to repeat in predictions, outcomes and outliers.
        **options: As for `LearnPerKey`: `pool`, `warm_start`, `with_interval`, `max_delay`,
            `allowed_lateness`, `snapshot_every`, `expire_after`, `max_future`, `monitor`,
            `sensitivity`, `rules`, `shards` and `memory`.

    Example:
        >>> from river_ext import RobustLogisticRegression
        >>> at = beam.window.TimestampedValue
        >>> learn = LearnFromLabels(
        ...     RobustLogisticRegression(), target="click", features=["price"], wait=600
        ... )
        >>> with beam.Pipeline("FnApiRunner") as pipeline:
        ...     start = pipeline | beam.Impulse()
        ...     shown = start | "Shown" >> beam.Map(lambda _: at(("u1", {"id": 7, "price": 3}), 0))
        ...     clicks = start | "Clicks" >> beam.Map(lambda _: at((7, True), 40))
        ...     fleet = (shown, clicks) | learn
        ...     _ = fleet.outcomes | beam.Map(lambda each: print(each.id, each.target, each.error))
        7 True 0.5
    """

    def __init__(
        self,
        model: base.Estimator,
        *,
        target: str,
        features: Sequence[str],
        wait: Seconds,
        id: str = "id",
        default: Any = None,
        carry: Sequence[str] = (),
        **options: Any,
    ) -> None:
        super().__init__()
        if unknown := sorted(options.keys() - _PASSED_ON):
            raise TypeError(f"LearnFromLabels has no option {unknown[0]!r}")
        if getattr(model, "lags", 0):
            raise ValueError(
                "delayed labels need a model with no lags, since labels come out of turn; "
                "give a key's earlier labels as features"
            )
        options["rules"] = as_rules(options.get("rules", ()))
        if any(rule.column not in (None, target) for rule in options["rules"]):
            raise ValueError("a limit must be on the target: features come again with each label")
        carried = dict.fromkeys((column_name("id", id), *field_names("carry", carry)))
        if target in carried:
            raise ValueError(f"the target {target!r} cannot be the id, or be carried")
        self._learn = LearnPerKey(
            model,
            target=target,
            features=features,
            carry=[*carried, joining.ASKED_AT, joining.SETTLED],
            **options,
        )
        self._learn._options.asked_at = joining.ASKED_AT
        self._terms = joining.Terms(id, micros("wait", wait), default, self._learn._options)

    def default_type_hints(self) -> IOTypeHints:
        return IOTypeHints.empty()

    def expand(self, inputs: Any) -> LabelledFleet:
        if not (isinstance(inputs, tuple | list) and len(inputs) == 2):
            raise TypeError("LearnFromLabels takes two PCollections: (requests, labels) | ...")
        (requests, labels), terms = inputs, self._terms
        layout = self._learn._layout.suited(requests, labels)
        if not layout.bounded:
            refuse_early_timers(requests.pipeline, "LearnFromLabels")

        def step(function: Any, *tags: str) -> Any:
            return beam.FlatMap(function, terms).with_outputs(*tags, main="main")

        def run(name: str, machine: Any, sources: list[beam.PCollection], *tags: str) -> Any:
            items = sources | f"{name}Items" >> beam.Flatten()
            parcels = items | f"Pack{name}" >> beam.ParDo(PackFn(layout.shards))
            seeds = handover.seeds(items.pipeline, name, layout, wait=terms.wait)
            return layout.run(name, machine, [parcels], *tags, seeds=seeds)

        asked = unwindowed(requests, "Requests") | "ReadRequests" >> step(
            joining.read_request, "rows", "invalid"
        )
        told = unwindowed(labels, "Labels") | "ReadLabels" >> step(joining.read_label, "invalid")
        join = joining.Join(terms)
        joined = run("Join", join, [asked.main, told.main], "unlearned", "unmatched")
        fleet = (asked.rows, joined.main) | "Rows" >> beam.Flatten() | "Learn" >> self._learn
        predictions, late, invalid = (
            getattr(fleet, name) | f"Halve/{name}" >> step(outcomes.halve, "halves")
            for name in ("predictions", "late", "invalid")
        )
        unlearned = joined.unlearned | "Halve/unlearned" >> beam.Map(outcomes.unlearned_half, terms)
        halves = [predictions.halves, late.halves, invalid.halves, unlearned]
        return LabelledFleet(
            predictions=predictions.main,
            outcomes=run("Pair", outcomes.Pair(terms), halves).main,
            unmatched=joined.unmatched,
            outliers=fleet.outliers | "Outliers" >> beam.Map(outcomes.public),
            late=late.main,
            invalid=(asked.invalid, told.invalid, invalid.main) | "Invalid" >> beam.Flatten(),
            models=fleet.models,
            incidents=fleet.incidents,
            open_alerts=fleet.open_alerts,
        )
