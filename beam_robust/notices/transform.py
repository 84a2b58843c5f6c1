"""The `ToNotices` transform."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

import apache_beam as beam
import numpy as np
import pyarrow as pa
from apache_beam.typehints.decorators import IOTypeHints
from apache_beam.utils.timestamp import Timestamp

from river_ext.linear import times
from river_ext.monitor import Incident
from river_ext.notices.records import Alert, Notice
from river_ext.notices.sentences import UNNAMED, Sentences
from river_ext.notices.triage import BUDGET, TOGETHER, Triage

from ..blocks.block import Block
from ..blocks.parcels import block_parcels, pack, unpack
from ..blocks.row_blocks import RowBlock
from ..fleet.options import Moment, Seconds, micros
from ..incidents import moments
from ..keyed.layout import Layout
from ..keyed.machine import END_OF_INPUT, NEVER, Machine, Step
from ..keyed.packing import seed
from ..keyed.table import Table
from ..rows import EVENT_TIME, fields_of
from ..runners import prevent_lost_rows
from ..windows import unwindowed

NAMESPACE = "beam_robust.ToNotices"
_STATE = "state"
WAIT = 2.0  # Seconds. It is more than the `max_delay` of a fleet with the defaults.


class Noticed(NamedTuple):
    """The outputs of `ToNotices`.

    Attributes:
        notices: A `river_ext.Notice`, whose times are `Timestamp`s, each time that one is told.
        state: When the input ends or the job is drained, a dict for JSON and for `warm_start`.
            There is none until there has been an alert.
    """

    notices: beam.PCollection
    state: beam.PCollection


class ToNotices(beam.PTransform):
    """Turns the incidents of all keys into the few notices that a person is told.

    The input is `(result.incidents, result.open_alerts)` of any transform that has those, as
    records or Arrow record batches. With the incidents alone, an alert that was held back is
    weighed again only when it closes. The output is a `Noticed`.

    Args:
        budget: See `river_ext.Notices`,
        target: as for this,
        classify: this,
        together: and this, which may be a timedelta.
        allowed_lateness: On a stream, how long to wait for the other keys' alerts. Make it more
            than the fleet's `allowed_lateness` and `max_delay` together. An alert that comes later
            is still weighed, out of its turn.
        warm_start: An earlier run's `state`, or what `Notices.to_dict()` gave. Without it, a
            resumed fleet's open alerts are told again.
        as_of: The time up to which bounded input is whole, if another run will follow. A notice
            that later alerts may still join then ends in that run.

    Example:
        >>> from beam_robust import LearnPerKey
        >>> from river_ext import RobustLinearRegression
        >>> def row(t):
        ...     power = -9999 if t == 400 else 3 * (t % 7) + t % 2
        ...     return beam.window.TimestampedValue(("T1", {"wind": t % 7, "power": power}), t)
        >>> learn = LearnPerKey(RobustLinearRegression(), target="power", features=["wind"])
        >>> with beam.Pipeline("FnApiRunner") as pipeline:
        ...     fleet = pipeline | beam.Create(range(401)) | beam.Map(row) | learn
        ...     told = (fleet.incidents, fleet.open_alerts) | ToNotices(target="power")
        ...     _ = told.notices | beam.Map(lambda notice: print(notice.key, notice.text))
        T1 power dropped to -9999 where ... was expected.
    """

    def __init__(
        self,
        budget: float = BUDGET,
        *,
        target: str | None = UNNAMED,
        classify: bool = False,
        together: Seconds = TOGETHER,
        allowed_lateness: Seconds = WAIT,
        warm_start: beam.PCollection | None = None,
        as_of: Moment | None = None,
    ) -> None:
        super().__init__()
        if warm_start is not None and not getattr(warm_start, "is_bounded", False):
            raise TypeError("warm_start must be a bounded PCollection; beam.Create makes one")
        self._warm_start = warm_start
        self._as_of = NEVER if as_of is None else round(times.checked("as_of", as_of) * 1e6)
        wait = micros("allowed_lateness", allowed_lateness, 0)
        self._machine = Weigher(Terms(budget, micros("together", together) / 1e6, wait))
        self._machine.new(None)  # A bad option is refused now.
        self._sentences = Sentences(target, classify)

    def display_data(self) -> dict[str, Any]:
        return self._machine.options.display_data()

    def default_type_hints(self) -> IOTypeHints:
        return IOTypeHints.empty()

    def expand(self, inputs: Any) -> Noticed:
        sources = inputs if isinstance(inputs, tuple | list) else [inputs]
        if len(sources) > 2 or not all(isinstance(each, beam.PCollection) for each in sources):
            raise TypeError("ToNotices takes (result.incidents, result.open_alerts), of a monitor")
        prevent_lost_rows(sources[0].pipeline)
        parcels = [
            unwindowed(each, str(place))
            | f"Pack{place}" >> beam.ParDo(PackAlertsFn(self._sentences))
            for place, each in enumerate(sources)
        ]
        layout, seeds = Layout(False, 1).suited(*sources), []
        if self._as_of < NEVER and not layout.bounded:
            raise ValueError("as_of is for bounded input; on a stream the watermark is the clock")
        if self._warm_start is not None:
            saved = unwindowed(self._warm_start, "State")
            seeds = [saved | "PackState" >> beam.Map(_seed, self._machine)]
        found = layout.run("Weigh", self._machine, parcels, _STATE, clock=self._as_of, seeds=seeds)
        found.main.element_type, found[_STATE].element_type = Notice, dict[str, Any]
        return Noticed(found.main, found[_STATE])


@dataclass(frozen=True)
class Terms:
    """`together` is in seconds, and `wait` in microseconds."""

    budget: float
    together: float
    wait: int

    def display_data(self) -> dict[str, Any]:
        return {"budget": self.budget, "together": self.together, "wait": self.wait / 1e6}


class Weigher(Machine):
    """It has one key, in one shard, since every alert is weighed against all the others."""

    namespace = NAMESPACE
    options: Terms

    def __init__(self, terms: Terms) -> None:
        super().__init__(terms)
        self.lateness = terms.wait

    def new(self, key: Any) -> Triage:
        return Triage(self.options.budget, self.options.together)

    def pack(self, state: Triage) -> bytes:
        return pack(state.to_dict(lambda key: key))

    def unpack(self, key: Any, data: bytes) -> Triage:
        return Triage(self.options.budget, self.options.together, unpack(data))

    def take(self, table: Table, blocks: list[Block], step: Step) -> None:
        for place, triage, items in table.grouped(blocks):
            _tell(triage.take(Alert._make(item) for _, item in items), step)
            table["due"][place] = _due(triage)

    def wake(self, table: Table, places: np.ndarray, step: Step) -> None:
        self._advance(table, places, step, step.horizon)

    def finish(self, table: Table, places: np.ndarray, step: Step) -> None:
        self._advance(table, places, step, step.clock)

    def _advance(self, table: Table, places: np.ndarray, step: Step, until: int) -> None:
        (triage,), is_over = table.live(places), step.horizon == NEVER
        _tell(triage.take((), math.inf if until == NEVER else until / 1e6), step)
        table["due"][places] = NEVER if is_over else _due(triage)
        if is_over:
            step.emit(_STATE, [(triage.to_dict(), step.now)])


def _due(triage: Triage) -> int:
    return min(int(moments(triage.due)), END_OF_INPUT)


def _seed(saved: Mapping[str, Any], machine: Weigher) -> tuple[str, bytes]:
    triage = Triage(machine.options.budget, machine.options.together, saved)
    return "0", seed("", machine.pack(triage), {"due": _due(triage)})


def _tell(notices: list[Notice], step: Step) -> None:
    step.counts.update("ended" if each.ended else "told" for each in notices)
    dated = [each.with_times(lambda time: Timestamp(micros=round(time * 1e6))) for each in notices]
    step.emit(None, [(each, each.at.micros) for each in dated])


class PackAlertsFn(beam.DoFn):
    """A bundle's alerts to parcels. The sentences are made here, where workers share the work."""

    def __init__(self, sentences: Sentences) -> None:
        self._sentences = sentences

    def start_bundle(self) -> None:
        self._alerts: list[Alert] = []
        self._stamp = NEVER

    def process(self, element: Any, stamp: Any = beam.DoFn.TimestampParam) -> None:
        is_batch = isinstance(element, pa.RecordBatch)
        names = element.schema.names if is_batch else fields_of(element)
        if lacking := [name for name in Incident._fields if name not in names]:
            raise ValueError(f"ToNotices takes incidents, and this has no {lacking}")
        for each in _records(element) if is_batch else [fields_of(element)]:
            if each["alert_at"] is not None:
                self._alerts.append(Alert.of(each, self._sentences, _seconds))
                self._stamp = min(self._stamp, stamp.micros)

    def finish_bundle(self) -> Iterator[Any]:
        alerts, step = self._alerts, Step(self._stamp)
        if alerts:
            step.counts["records"] = len(alerts)
            due = np.array([round(1e6 * each.time) for each in alerts])
            parcels = block_parcels(RowBlock("", due, list(map(tuple, alerts))))
            step.emit(None, [(("0", parcel), step.now) for _, parcel in parcels])
        return step.outputs(NAMESPACE)


def _records(batch: pa.RecordBatch) -> Iterator[dict[str, Any]]:
    """With times in seconds, since making a datetime costs more than all the rest."""
    columns = [
        [None if time is None else time / 1e6 for time in each.view(pa.int64()).to_pylist()]
        if each.type == EVENT_TIME
        else each.to_pylist()
        for each in batch.columns
    ]
    names = batch.schema.names
    return (dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True))


def _seconds(time: Any) -> float:
    """Beam YAML has times as text."""
    if isinstance(time, Timestamp):
        return time.micros / 1e6
    return times.seconds(datetime.fromisoformat(time) if isinstance(time, str) else time)
