"""A model handler that serves saved snapshots through Beam's `RunInference`."""

import logging
import os
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

from apache_beam.ml.inference.base import ModelHandler, PredictionResult
from river import base

from beam_robust.rows import RowError, column_name, fields_of, split_pair
from river_ext import Peers, Status, Verdict
from river_ext.linear import times
from river_ext.pooling import Deviation, SharedModel
from river_ext.pooling.estimators import pooled_from

from .saved_models import latest_models

__all__ = ["SnapshotModelHandler"]

_KEY = ("key",)  # No field has such a name.


class _Served:
    """A saved model, shown only the fields that it has learned from."""

    def __init__(self, model: Any, snapshot: Mapping[str, Any]) -> None:
        if isinstance(model, base.AnomalyDetector):
            raise ValueError(f"{model} predicts no target; use LearnPerKey with warm_start")
        self.model = model
        self._is_category = {name: text is not None for name, text in snapshot.get("features", ())}

    def predict(self, fields: Mapping[str, Any], t: Any, more: Mapping[Any, Any]) -> float:
        x = {name: fields[name] for name in self._is_category if name in fields}
        if self._is_category and not x:
            raise RowError(f"the row has none of the model's features, {list(self._is_category)}")
        for name, value in x.items():
            # The command reads a column of codes as text.
            if self._is_category[name] and isinstance(value, Integral):
                x[name] = str(value)
        if isinstance(self.model, base.Classifier) and not self.model._multiclass:
            return self.model.predict_proba_one({**x, **more}, t=t)[True]
        return self.model.predict_one({**x, **more}, t=t)


def _time_of(value: Any, name: str) -> Any:
    if value is None:
        raise RowError(f"the row has no time in {name!r}")
    return times.checked(repr(name), value)


class Models(dict[str, _Served]):
    """Each key's model. With `large_model`, they are in another process, which takes only calls."""

    def __init__(self, path: str, time: str | None, pool_by: str | None) -> None:
        self._time, self._pool_by = time, pool_by
        latest = latest_models(path)
        if any(isinstance(each.model, Peers) for each in latest.values()):
            raise ValueError(f"the models in {path} need their peers; use LearnPerKey's warm_start")
        parts = {key: each.model for key, each in latest.items() if type(each.model) is Deviation}
        self._pools = {
            None if each.model.group is None else str(each.model.group): _Served(
                pooled_from(each.model, parts, _KEY), each.snapshot["shared"]
            )
            for each in latest.values()
            if isinstance(each.model, SharedModel)
        }
        if not self._pools:
            self.update((key, _Served(*each)) for key, each in latest.items())
        if pool_by is None and self._pools.keys() - {None}:
            raise ValueError(f"the models in {path} are pooled by a field; name it with pool_by=")
        linear = [getattr(each.model, "model", each.model) for each in latest.values()]
        if time is None and any(getattr(model, "seasons", None) for model in linear):
            logging.getLogger(__name__).warning(
                "The models in %s have seasons, which their predictions will leave out. "
                "Name the rows' time with SnapshotModelHandler(..., time=FIELD).",
                path,
            )

    def predict(self, items: Sequence[Any]) -> list[Verdict]:
        return list(map(self._verdict, items))

    def _verdict(self, item: Any) -> Verdict:
        try:
            return Verdict(self._predict(item), Status.UNLABELLED)
        except (TypeError, ValueError) as error:
            return Verdict(None, Status.INVALID, reason=str(error))

    def _predict(self, item: Any) -> float:
        if type(item) is not tuple:
            if len(self) != 1:
                count = len(self) or "pooled"
                raise RowError(f"{count} models were saved, so give (key, row) pairs")
            item = next(iter(self)), item
        key, row = split_pair(item)
        fields = fields_of(row)
        t = None if self._time is None else _time_of(fields.get(self._time), self._time)
        if not self._pools:
            if str(key) not in self:
                raise RowError(f"no model was saved for the key {key!r}")
            return self[str(key)].predict(fields, t, {})
        group = None if self._pool_by is None else fields.get(self._pool_by)
        if (pool := self._pools.get(None if group is None else str(group))) is None:
            raise RowError(f"no shared model was saved for the group {group!r}")
        return pool.predict(fields, t, {_KEY: str(key)})


class SnapshotModelHandler(ModelHandler[Any, PredictionResult, Models]):
    """Predict with the models that `beam-robust learn` saved, without learning.

    An input is a `(key, row)` pair, whose key is matched as text. If only one model was saved, a
    row alone will do. A result's `inference` is a `Verdict`: `unlabelled` with the prediction,
    or `invalid` with the reason, as for a key that has no model. With pooled models, a new key
    gets the shared model's prediction. Nothing is unpickled.

    Args:
        path: The command's output folder, its `models` folder, a file or a glob, on any file
            system that Beam knows.
        time: The field with the row's time: a datetime, a Beam `Timestamp`, Unix seconds or
            ISO 8601 text, in UTC unless it names a zone. Without it, seasons are left out.
        pool_by: The field that the models were pooled by, if any.
        **kwargs: The batching and sharing options of Beam's `ModelHandler`.

    Example:
        >>> from apache_beam.ml.inference.base import RunInference
        >>> serve = RunInference(SnapshotModelHandler("gs://plant/monday/models", time="at"))
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        time: str | None = None,
        pool_by: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._path = os.fspath(path)
        self._time = None if time is None else column_name("time", time)
        self._pool_by = None if pool_by is None else column_name("pool_by", pool_by)

    def load_model(self) -> Models:
        """Restore every key's model. Of several, take the one that has seen the most rows."""
        return Models(self._path, self._time, self._pool_by)

    def run_inference(
        self, batch: Sequence[Any], model: Models, inference_args: dict[str, Any] | None = None
    ) -> list[PredictionResult]:
        """Give one result for each input, in order."""
        verdicts = zip(batch, model.predict(batch), strict=True)
        return [PredictionResult(item, verdict, self._path) for item, verdict in verdicts]

    def update_model_path(self, model_path: str | None = None) -> None:
        """Switch to newer snapshots, for `RunInference`'s automatic refresh."""
        self._path = model_path or self._path

    def get_metrics_namespace(self) -> str:
        """Where `RunInference` reports its counts and latencies."""
        return "beam_robust.SnapshotModelHandler"
