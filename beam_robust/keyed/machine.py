"""What a machine is asked, and how it answers. Times are event times in microseconds."""

import copy
import dataclasses
import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from apache_beam.metrics import Metrics
from apache_beam.pvalue import TaggedOutput
from apache_beam.transforms.window import GlobalWindow
from apache_beam.utils import windowed_value

from ..blocks.block import Block
from ..blocks.parcels import pack, unpack

if TYPE_CHECKING:
    from .table import Table

EARLIEST, NEVER = -(2**63), 2**63 - 1
MILLISECOND = 1000
# Runners keep whole milliseconds. A timer set between two would fire early, again and again.
END_OF_INPUT = GlobalWindow().max_timestamp().micros // MILLISECOND * MILLISECOND
# Only a drain gets here, and there is time left to spread its work over several firings.
DRAINED = END_OF_INPUT - 10**15
LIVE = 300_000_000  # Rows younger than this are no backlog.

_GLOBAL = (GlobalWindow(),)


def wall_clock() -> int:
    return time.time_ns() // 1000


@dataclasses.dataclass
class Step:
    """One turn of a machine, and what it puts out.

    Attributes:
        now: The watermark is held here, so no output is stamped earlier.
        clock: A time that has surely come: the wall clock, or where bounded input stops.
        horizon: The watermark has passed all times before this.
        replayed: Whether the outputs were given before, and are dropped.
        waiting: Gives the items of later steps, if any is at or after a time.
    """

    now: int
    clock: int = NEVER
    horizon: int = EARLIEST
    replayed: bool = False
    waiting: Callable[[int], list[Block]] = lambda _: []
    counts: Counter[str] = dataclasses.field(default_factory=Counter)
    _emitted: list[Any] = dataclasses.field(default_factory=list)

    def emit(
        self, tag: str | None, timed: Iterable[tuple[Any, int]], now: int | None = None
    ) -> None:
        """Put out values, each stamped with its time or `now`. A generator runs after the step."""
        self._emitted.append((tag, timed, self.now if now is None else now))

    def outputs(self, namespace: str) -> Iterator[Any]:
        """What a DoFn yields. It leaves the step empty."""
        for name, count in (+self.counts).items():
            Metrics.counter(namespace, name).inc(count)
        self.counts.clear()
        self._emitted.reverse()
        while self._emitted:
            tag, timed, now = self._emitted.pop()
            for value, moment in timed:
                stamped = windowed_value.create(value, moment if moment > now else now, _GLOBAL)
                yield stamped if tag is None else TaggedOutput(tag, stamped)


class Machine(ABC):
    """What happens to keys. All that it remembers is in the `Table` that it is handed.

    A stream's steps are replayed after a failure, so they may depend on nothing but the table,
    the `options`, the items and the step's `clock` and `horizon`.

    Attributes:
        options: A dataclass of plain values. A replay runs under those of the first time.
        period: Items are taken at most this often,
        lateness: and this long after the watermark has passed them,
        at_once: but on arrival if their time is before this.
        lead: How much sooner it fires, so as to be done before a machine that it feeds. Prism
            fires that one's timer while an equal one of this still holds the watermark.
        puts_off: Whether old items may wait until many periods can be taken together.
    """

    namespace: ClassVar[str]  # Of its metrics.
    clocks: ClassVar[dict[str, int]] = {"due": NEVER}  # A new key's columns in the table.
    live_bytes: ClassVar[int] = 600  # About what an unpacked key takes, whatever its size.
    period, lateness, lead, at_once, puts_off = MILLISECOND, 0, 0, EARLIEST, False

    def __init__(self, options: Any) -> None:
        self.options = options

    @abstractmethod
    def new(self, key: Any) -> Any:
        """The state of a key that has none."""

    @abstractmethod
    def take(self, table: "Table", blocks: list[Block], step: Step) -> None:
        """Deal with the items that are ready. They are in no order, and some may be late."""

    def wake(self, table: "Table", places: np.ndarray, step: Step) -> None:  # noqa: B027
        """Deal with keys whose `dues` are before the step's horizon."""

    def finish(self, table: "Table", places: np.ndarray, step: Step) -> None:
        """Bounded input has ended for these keys."""
        self.wake(table, places, step)

    def dues(self, table: "Table") -> np.ndarray:
        """For each place, when something happens even if no item comes."""
        return table["due"]

    def levels(self, table: "Table") -> dict[str, int]:
        """The gauges of a shard."""
        return {}

    def pack(self, state: Any) -> bytes:
        return pack(state)

    def unpack(self, key: Any, data: bytes) -> Any:
        return unpack(data)

    def parcel(self, address: str, value: bytes) -> bytes:
        """The parcel that an element stands for."""
        return value

    def firing(self, moment: int) -> int:
        """The last millisecond of the period that holds `moment`, plus the lateness.

        Beam's windows end in the same way, so an output falls in the window of its item.
        """
        end = last_of(moment, self.period) + 1
        end -= self.lead if moment < end - self.lead else 0
        return min(end - MILLISECOND + self.lateness, END_OF_INPUT)

    def horizon(self, firing: int) -> int:
        return NEVER if firing >= END_OF_INPUT else firing + MILLISECOND - self.lateness

    def rules(self) -> bytes:
        return pack(_plain(self.options))

    def under(self, rules: bytes) -> Self:
        """The machine as it was when it gave these `rules`."""
        other = copy.copy(self)
        other.options = _revived(self.options, unpack(rules))
        return other


def last_of(moment: Any, period: int) -> Any:
    """The last microsecond of the period that holds each moment."""
    return moment + (period - 1 - moment % period)


def _plain(value: Any) -> Any:
    is_options = dataclasses.is_dataclass(value)
    return {name: _plain(field) for name, field in vars(value).items()} if is_options else value


def _revived(value: Any, plain: Any) -> Any:
    if not (dataclasses.is_dataclass(value) and isinstance(plain, dict)):
        return plain
    fields = vars(value := copy.copy(value))
    fields |= {name: _revived(fields[name], plain[name]) for name in fields.keys() & plain.keys()}
    return value
