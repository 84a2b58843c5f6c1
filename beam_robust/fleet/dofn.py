"""The machine of a fleet as one DoFn, in which each key is a shard of its own."""

from collections.abc import Iterator, Sequence
from typing import Any

import apache_beam as beam
import numpy as np
from apache_beam.transforms.userstate import on_timer
from river import base

from ..blocks.cells import watermark_timer
from ..blocks.parcels import block_parcels
from ..blocks.row_blocks import RowBlock
from ..keyed.log import Log
from ..keyed.machine import Step
from ..keyed.stream import CHECKPOINT, EVEN, HEAD, ODD, OLDER, Driver
from ..upgrade import fleet as old
from .learner import Learner
from .options import Seconds
from .packing import admitted
from .transform import LearnPerKey

_TIMER = watermark_timer("timer")


class LearnPerKeyFn(Driver):
    """`LearnPerKey` as a DoFn, for pipelines that need to apply one themselves.

    It takes `(key, row)` pairs in the global window, and the options of `LearnPerKey`. Predictions
    are its main output; the others are tagged `outliers`, `late`, `invalid` and `models`. Prefer
    the transform, which is many times faster, sees to windows and to keys of mixed types, and
    alone gives incidents.

    Example:
        >>> from river_ext import RobustLinearRegression
        >>> learn = LearnPerKeyFn(RobustLinearRegression(), target="power", features=["wind"])
        >>> step = beam.ParDo(learn).with_outputs("outliers", "late", "invalid", "models")
    """

    def __init__(
        self,
        model: base.Estimator,
        *,
        target: str,
        features: Sequence[str],
        order: str = "event_time",
        max_delay: Seconds = 1.0,
        allowed_lateness: Seconds = 0.0,
        snapshot_every: Seconds = 3600.0,
        expire_after: Seconds | None = None,
        max_future: Seconds | None = 86400.0,
        with_interval: bool = False,
    ) -> None:
        given = {
            name: value for name, value in locals().items() if name not in ("self", "__class__")
        }
        super().__init__(Learner(LearnPerKey(**given, monitor=False)._options))

    # fmt: off
    def process(
        self, element: Any, stamp: Any = beam.DoFn.TimestampParam,
        head: Any = HEAD, checkpoint: Any = CHECKPOINT, older: Any = OLDER, even: Any = EVEN,
        odd: Any = ODD, timer: Any = _TIMER, clock: Any = old.CLOCK, model: Any = old.MODEL,
        waiting: Any = old.WAITING, spare: Any = old.SPARE,
    ) -> Iterator[Any]:
        (key, row), log, step = element, Log(head, checkpoint, older, even, odd), Step(stamp.micros)
        yield from self._upgrade(repr(key), old.parcels(clock, model, waiting, spare), log, timer)
        block = admitted(RowBlock(key, np.array([step.now]), [row]), step, self._machine.options)
        yield from step.outputs(self._machine.namespace)
        parcels = [parcel for _, parcel in block_parcels(block)]
        yield from self._arrive(repr(key), parcels, step.now, log, timer)

    @on_timer(_TIMER.timer_spec)
    def on_timer(
        self, key: Any = beam.DoFn.KeyParam, now: Any = beam.DoFn.TimestampParam,
        head: Any = HEAD, checkpoint: Any = CHECKPOINT, older: Any = OLDER, even: Any = EVEN,
        odd: Any = ODD, timer: Any = _TIMER, clock: Any = old.CLOCK, model: Any = old.MODEL,
        waiting: Any = old.WAITING, spare: Any = old.SPARE,
    ) -> Iterator[Any]:
        log = Log(head, checkpoint, older, even, odd)
        yield from self._upgrade(repr(key), old.parcels(clock, model, waiting, spare), log, timer)
        yield from self._fire(repr(key), now.micros, log, timer)
    # fmt: on
