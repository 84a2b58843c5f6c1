"""Any river model, behind the protocol that this package's own models meet."""

import copy
import functools
import inspect
import math
import pickle
from collections.abc import Iterator, Sequence
from numbers import Real
from typing import Any, Self

import cloudpickle
import numpy as np
from river import base

from river_ext.linear.features import as_number
from river_ext.monitor import judging
from river_ext.protocol import Rows
from river_ext.verdict import Status, Verdict, Verdicts

Example = tuple[dict[str, Any], Any]


def predicts_labels(model: Any) -> bool:
    """Whether a model's prediction is a label, as with many classes, and not a number."""
    return isinstance(model, base.Classifier) and model._multiclass


@functools.lru_cache(maxsize=256)
def accepts(kind: type, method: str, keyword: str) -> bool:
    return hasattr(kind, method) and keyword in inspect.signature(getattr(kind, method)).parameters


class Foreign:
    """It is stored as a pickle, and is its own snapshot."""

    def __init__(self, model: Any) -> None:
        self.model = model

    @property
    def n_seen(self) -> int:
        return getattr(self.model, "n_seen", 0)

    @classmethod
    def observe_together(
        cls, models: Sequence[Self], stops: Sequence[int], rows: Rows, learn: bool
    ) -> Verdicts:
        kind: type = type(models[0].model)
        timed = accepts(kind, "observe_one", "t")
        asks_time = timed and accepts(kind, "predict_one", "t")
        examples, verdicts, intervals = zip(_examples(rows), rows.t.tolist(), strict=True), [], []
        for each, count in zip(models, np.diff(stops, prepend=0).tolist(), strict=True):
            judges = not learn and hasattr(each.model, "score_one")
            # Even a prediction can change a river model.
            model = each.model if learn or judges else copy.deepcopy(each.model)
            observer = model if hasattr(model, "observe_one") else _Unprotected(model)
            for _, ((x, y), t) in zip(range(count), examples, strict=False):
                if rows.with_interval:
                    intervals.append(_interval(model, x, {"t": t} if asks_time else {}))
                if judges:
                    verdicts.append(judging.judge_one(model, x, y, t if timed else None))
                else:
                    when = {"t": t} if timed else {}
                    verdict = observer.observe_one(x, y if learn else None, **when)
                    is_passed = y is not None and verdict.status is Status.UNLABELLED
                    verdicts.append(
                        verdict._replace(status=Status.PASSED) if is_passed else verdict
                    )
        found = Verdicts._from_rows(verdicts)
        return Verdicts(*dict(found).values(), *np.array(intervals, float).T)

    def take_options(self, template: Self) -> list[str]:
        own, wanted = self.model._get_params(), template.model._get_params()
        return [name for name in own if repr(own[name]) != repr(wanted.get(name))]

    def __deepcopy__(self, _: Any) -> Self:
        """A model's own way of copying may share what a pickle does not."""
        return self.from_bytes(self.to_bytes())

    def to_dict(self) -> Any:
        return copy.deepcopy(self.model)

    def to_bytes(self) -> bytes:
        return cloudpickle.dumps(self.model)

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        return cls(pickle.loads(data))


def _interval(model: Any, x: dict[str, Any], when: dict[str, Any]) -> tuple[float, float]:
    try:
        interval = model.predict_one(dict(x), with_interval=True, **when)
    except Exception:  # Observing the row fails too, and says why.
        return math.nan, math.nan
    return interval.lower, interval.upper


def _examples(rows: Rows) -> Iterator[Example]:
    """The values as they came: to a one-hot encoder, 1 and 1.0 differ."""
    assert rows.target is not None
    for y, *values in zip(*map(rows.fields.values, (rows.target, *rows.features)), strict=True):
        named = zip(rows.features, values, strict=True)
        x = {name: value for name, value in named if not _is_missing(value)}
        yield x, None if _is_missing(y) else y


def _is_missing(value: Any) -> bool:
    return math.isnan(as_number(value) or 0)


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
