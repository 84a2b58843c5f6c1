"""The `ToNotices` transform."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa
from apache_beam.metrics import Metrics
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
from ..fleet.options import Seconds, micros
from ..incidents import moments
from ..keyed.layout import Layout
from ..keyed.machine import Machine, Step
from ..keyed.table import Table
from ..rows import fields_of
from ..runners import prevent_lost_rows
from ..windows import unwindowed

NAMESPACE = "beam_robust.ToNotices"
WAIT = 2.0  # Seconds. It is more than the `max_delay` of a fleet with the defaults.


class ToNotices(beam.PTransform):
    """Turns the incidents of all keys into the few notices that a person is told.

    The input is `(result.incidents, result.open_alerts)` of any transform that has those, as
    records or Arrow record batches. With the incidents alone, an alert that was held back is
    weighed again only when it closes. The output has a `river_ext.Notice`, whose times are
    `Timestamp`s, each time that one is told.

    Args:
        budget: See `river_ext.Notices`,
        target: as for this,
        classify: this,
        together: and this, which may be a timedelta.
        allowed_lateness: On a stream, how long to wait for the other keys' alerts. Make it more
            than the fleet's `allowed_lateness` and `max_delay` together. An alert that comes later
            is still weighed, out of its turn.

    Example:
        >>> from beam_robust import LearnPerKey
        >>> from river_ext import RobustLinearRegression
        >>> def row(t):
        ...     power = -9999 if t == 400 else 3 * (t % 7) + t % 2
        ...     return beam.window.TimestampedValue(("T1", {"wind": t % 7, "power": power}), t)
        >>> learn = LearnPerKey(RobustLinearRegression(), target="power", features=["wind"])
        >>> with beam.Pipeline("FnApiRunner") as pipeline:
        ...     fleet = pipeline | beam.Create(range(401)) | beam.Map(row) | learn
        ...     notices = (fleet.incidents, fleet.open_alerts) | ToNotices(target="power")
        ...     _ = notices | beam.Map(lambda notice: print(notice.key, notice.text))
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
    ) -> None:
        super().__init__()
        wait = micros("allowed_lateness", allowed_lateness, 0)
        self._machine = Weigher(Terms(budget, micros("together", together) / 1e6, wait))
        self._machine.new(None)  # A bad option is refused now.
        self._sentences = Sentences(target, classify)

    def display_data(self) -> dict[str, Any]:
        return self._machine.options.display_data()

    def default_type_hints(self) -> IOTypeHints:
        return IOTypeHints.empty()

    def expand(self, inputs: Any) -> beam.PCollection:
        sources = inputs if isinstance(inputs, tuple | list) else [inputs]
        if len(sources) > 2 or not all(isinstance(each, beam.PCollection) for each in sources):
            raise TypeError("ToNotices takes (result.incidents, result.open_alerts), of a monitor")
        prevent_lost_rows(sources[0].pipeline)
        parcels = [
            unwindowed(each, str(place)) | f"Pack{place}" >> beam.FlatMap(_parcels, self._sentences)
            for place, each in enumerate(sources)
        ]
        notices = Layout(False, 1).suited(*sources).run("Weigh", self._machine, parcels).main
        notices.element_type = Notice
        return notices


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
        return pack(state.to_plain())

    def unpack(self, key: Any, data: bytes) -> Triage:
        return Triage(self.options.budget, self.options.together, unpack(data))

    def take(self, table: Table, blocks: list[Block], step: Step) -> None:
        for place, triage, items in table.grouped(blocks):
            _tell(triage.take(Alert._make(item) for _, item in items), step)
            table["due"][place] = moments(triage.due)

    def wake(self, table: Table, places: np.ndarray, step: Step) -> None:
        (triage,) = table.live(places)
        _tell(triage.take((), step.horizon / 1e6), step)
        table["due"][places] = moments(triage.due)


def _tell(notices: list[Notice], step: Step) -> None:
    step.counts.update("ended" if each.ended else "told" for each in notices)
    dated = [each.with_times(lambda time: Timestamp(micros=round(time * 1e6))) for each in notices]
    step.emit(None, [(each, each.at.micros) for each in dated])


def _parcels(element: Any, sentences: Sentences) -> Iterator[tuple[str, bytes]]:
    """The sentences are made here, where many workers share the work."""
    is_batch = isinstance(element, pa.RecordBatch)
    names = element.schema.names if is_batch else fields_of(element)
    if lacking := [name for name in Incident._fields if name not in names]:
        raise ValueError(f"ToNotices takes incidents, and this has no {lacking}")
    found = element.filter(element["alert_at"].is_valid()).to_pylist() if is_batch else [element]
    alerts = [
        Alert.of(each, sentences, _seconds)
        for each in map(fields_of, found)
        if each["alert_at"] is not None
    ]
    if alerts:
        Metrics.counter(NAMESPACE, "records").inc(len(alerts))
        stamps = np.array([round(1e6 * each.time) for each in alerts])
        block = RowBlock("", stamps, list(map(tuple, alerts)))
        yield from (("0", parcel) for _, parcel in block_parcels(block))


def _seconds(time: Any) -> float:
    """Beam YAML has times as text."""
    if isinstance(time, Timestamp):
        return time.micros / 1e6
    return times.seconds(datetime.fromisoformat(time) if isinstance(time, str) else time)
