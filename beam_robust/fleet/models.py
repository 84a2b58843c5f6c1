"""Showing a block to any river model, and taking and restoring its snapshot."""

import copy
import math
import pickle
from collections.abc import Container, Iterator, Mapping, Sequence
from enum import Enum, auto
from numbers import Real
from typing import Any

import cloudpickle
import numpy as np
from river import base

import river_ext
from river_ext import tables
from river_ext.linear import times
from river_ext.linear.batch import Batch
from river_ext.linear.state import VERDICT
from river_ext.monitor import Monitor, Tracker, judging
from river_ext.monitor.monitor import entry, from_entry
from river_ext.pooling import Deviation, SharedModel
from river_ext.pooling.deviation import verdicts_of
from river_ext.verdict import Status, Verdict, Verdicts

from ..blocks.block import Block
from .abilities import accepts, has_snapshot, is_ours, named_curves, predicts_labels
from .options import Options

Example = tuple[dict[str, Any], Any]

# Up to this many rows, setting up `observe_many` costs more than it saves.
_FEW_ROWS = 8


class Mode(Enum):
    """How far a row is taken."""

    PREDICT = auto()
    JUDGE = auto()
    LEARN = auto()


def observe(
    models: Sequence[Any], stops: Sequence[int], block: Block, options: Options, mode: Mode
) -> dict[str, np.ndarray]:
    """Show each model, all of one class, its run of the rows, up to its stop.

    Returns a column for each field of `Verdict`, and `lower` and `upper` if the options ask.
    """
    with_interval = options.with_interval and mode is not Mode.PREDICT
    runs = list(zip(models, [0, *stops], stops, strict=False))
    if isinstance(models[0], Deviation):
        verdicts, reach = _follow_cues(runs, block, options, mode)
    elif is_ours(models[0]) and (with_interval or len(block) > _FEW_ROWS):
        table, y, t = table_of(block, options)
        y = np.full(len(block), np.nan) if mode is Mode.PREDICT else y
        batch = Batch(models[0], table, y, tables.read_weights(None, len(block)), t)
        batch.observe(models, stops, mode is not Mode.JUDGE)
        verdicts, reach = batch.verdicts().completed(mode is not Mode.JUDGE), batch.found["reach"]
    else:
        parts = [_observe_rows(model, block[i:j], options, mode) for model, i, j in runs]
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    columns = dict(verdicts)
    if with_interval:
        columns["lower"], columns["upper"] = (
            verdicts.prediction - reach,
            verdicts.prediction + reach,
        )
    return columns


def table_of(block: Block, options: Options) -> tuple[tables.Table, np.ndarray, np.ndarray]:
    """The features, targets and times, as a `Batch` takes them."""
    features = {name: block.column(name) for name in options.features}
    table = tables.read_rows(features or np.empty((len(block), 0)))
    assert isinstance(table, tables.Table)
    y = tables.read_column("y", block.column(options.target), len(block))
    return table, y, times.read_column(_seconds(block, options), len(block))


def _seconds(block: Block, options: Options) -> np.ndarray:
    return block.seconds() if options.asked_at is None else block.column(options.asked_at)


def _follow_cues(
    runs: Sequence[tuple[Deviation, int, int]], block: Block, options: Options, mode: Mode
) -> tuple[Verdicts, np.ndarray]:
    """A row's notes are its target as a number, and then the shared model's cue."""
    assert block.notes is not None
    y = np.full(len(block), np.nan) if mode is Mode.PREDICT else block.notes[:, 0].copy()
    cues, found = block.notes[:, 1:].copy(), np.empty(len(block), VERDICT)
    for deviation, start, stop in runs:
        deviation.observe(cues[start:stop], y[start:stop], mode is Mode.LEARN, found[start:stop])
    verdicts = verdicts_of(found, options.features)
    if mode is Mode.JUDGE:
        verdicts.status[verdicts.status == Status.LEARNED] = Status.PASSED
    return verdicts, found["reach"]


def _observe_rows(model: Any, block: Block, options: Options, mode: Mode) -> dict[str, np.ndarray]:
    labelled = mode is not Mode.PREDICT
    with_interval = options.with_interval and labelled
    # Other models get the values as they came: to a one-hot encoder, 1 and 1.0 differ.
    observer = model if hasattr(model, "observe_one") else _Unprotected(model)
    examples = _examples(
        block, options, options.features if is_ours(model) else named_curves(model)
    )
    verdicts, intervals = [], []
    for (x, y), t in zip(examples, _seconds(block, options).tolist(), strict=True):
        if with_interval:
            intervals.append(_interval(model, x, t))
        when = _time(model, "observe_one", t)
        if mode is Mode.JUDGE:
            verdicts.append(judging.judge_one(model, x, y, when.get("t")))
        else:
            verdicts.append(observer.observe_one(x, y if labelled else None, **when))
    columns = dict(Verdicts._from_rows(verdicts))
    if with_interval:
        columns["lower"], columns["upper"] = np.array(intervals, float).T
    return columns


def snapshot_of(model: Any) -> Any:
    """Plain data for our linear models. Any other model stands for itself."""
    return model.to_dict() if has_snapshot(model) else copy.deepcopy(model)


def monitor_snapshot(snapshot: Any, tracker: Tracker, options: Options) -> Any:
    """From a model's snapshot, that of its `Monitor`: plain data again, or else the monitor."""
    if type(snapshot) is dict:
        return snapshot | {"monitor": entry(tracker, options.learn_until)}
    return Monitor._of(snapshot, copy.deepcopy(tracker), options.learn_until)


def restore(
    key: Any, snapshot: Any, template: base.Estimator
) -> tuple[base.Estimator, Tracker | None]:
    """The model in a snapshot, which must be of the template's class, and any tracker."""
    model, tracker = snapshot, None
    if isinstance(snapshot, Monitor):
        model, tracker = snapshot.model, snapshot._tracker
    elif isinstance(snapshot, Mapping):
        try:
            model = river_ext.from_dict(snapshot)
            if snapshot.get("monitor") is not None:
                tracker, _ = from_entry(snapshot["monitor"])
        except (ValueError, TypeError, KeyError) as error:
            message = f"the warm_start snapshot of {key!r} cannot be read: {error}"
            raise ValueError(message) from error
    pooled = isinstance(template, Deviation)
    if isinstance(model, Deviation | SharedModel) != pooled:
        raise ValueError(
            f"warm_start has {'a separate' if pooled else 'a pooled'} model for {key!r}; "
            "set pool= as it was in the job that saved it"
        )
    if not pooled and type(model) is not type(template):
        raise ValueError(
            f"warm_start has a {type(model).__name__} for {key!r}, "
            f"not a {type(template).__name__} or its snapshot"
        )
    return model, tracker


def rows_seen(model: base.Estimator) -> int:
    """How far a model has come, if it keeps count."""
    return getattr(model, "n_seen", 0)


def _time(model: Any, method: str, t: float | None) -> dict[str, float | None]:
    kind: type = type(model)
    return {"t": t} if accepts(kind, method, "t") else {}


def _interval(model: Any, x: dict[str, Any], t: float | None) -> tuple[float, float]:
    # A model that learns with no times must not predict with one.
    timed = _time(model, "observe_one", t) and _time(model, "predict_one", t)
    try:
        interval = model.predict_one(dict(x), with_interval=True, **timed)
    except Exception:  # Observing the row fails too, and says why.
        return math.nan, math.nan
    return interval.lower, interval.upper


def _examples(block: Block, options: Options, kept: Container[Any]) -> Iterator[Example]:
    """Each row's features and target. A missing feature is left out, unless it is to be `kept`."""
    for y, *values in zip(*map(block.values, options.fields), strict=True):
        x = {
            name: value
            for name, value in zip(options.features, values, strict=True)
            if not _is_missing(value) or name in kept
        }
        yield x, None if _is_missing(y) else y


def _is_missing(value: Any) -> bool:
    return value is None or (isinstance(value, float | np.floating) and math.isnan(value))


class _Unprotected:
    """Gives `observe_one` to a plain river model. It filters nothing, but survives an error."""

    def __init__(self, model: Any) -> None:
        self._model = model
        self._save()

    def observe_one(self, x: dict[str, Any], y: Any) -> Verdict:
        for name, value in (*x.items(), (None, y)):
            if isinstance(value, Real) and abs(value) == math.inf:
                what = "the target" if name is None else f"feature {name!r}"
                return Verdict(None, Status.INVALID, 0.0, f"{what} is infinite", name)
        try:
            prediction = self._predict(x)
            if y is None:
                return Verdict(prediction, Status.UNLABELLED)
            self._model.learn_one(dict(x), y)
        except Exception as error:  # river's models raise whatever their arithmetic does.
            self._roll_back()
            return Verdict(None, Status.INVALID, 0.0, f"the model raised {error!r}")
        self._since_saved.append((x, y))
        return Verdict(prediction, Status.LEARNED)

    def _predict(self, x: dict[Any, Any]) -> Any:
        if isinstance(self._model, base.Classifier) and not predicts_labels(self._model):
            return self._model.predict_proba_one(dict(x)).get(True)
        return self._model.predict_one(dict(x))

    def _save(self) -> None:
        self._saved = cloudpickle.dumps(self._model)
        self._since_saved: list[Example] = []

    def _roll_back(self) -> None:
        """Undo whatever a failed call had changed, by replaying the rows before it."""
        self._model.__dict__ = pickle.loads(self._saved).__dict__
        for x, y in self._since_saved:
            self._predict(x)
            self._model.learn_one(dict(x), y)
        self._save()
