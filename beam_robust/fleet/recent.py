"""The models that this process stored last, so that a busy key need not decode its own bytes."""

import threading
from collections import OrderedDict

from . import formats
from .formats import KeyedModel


class RecentModels:
    """Live models by their stored bytes. State stays the only source of truth.

    A model is handed out once, and comes back only with the bytes that it then has. So a bundle
    that fails half-way, or a key that another worker has moved on, just misses the cache.
    """

    def __init__(self, max_bytes: int) -> None:
        self._room = max_bytes
        self._models: OrderedDict[bytes, KeyedModel] = OrderedDict()
        self._lock = threading.Lock()

    def take(self, parcel: bytes) -> KeyedModel:
        """The model in a parcel, for the caller alone."""
        with self._lock:
            if (model := self._models.pop(parcel, None)) is not None:
                self._room += len(parcel)
                return model
        return formats.open_parcel(parcel)

    def give_back(self, model: KeyedModel) -> bytes:
        """The model's parcel. The caller must not use the model again."""
        parcel = formats.model_parcel(*model)
        with self._lock:
            if parcel not in self._models:
                self._room -= len(parcel)
            self._models[parcel] = model
            while self._room < 0:
                self._room += len(self._models.popitem(last=False)[0])
        return parcel


# About 5,000 models of a few features. Live, they take some fifteen times their stored size.
RECENT = RecentModels(max_bytes=4 << 20)
