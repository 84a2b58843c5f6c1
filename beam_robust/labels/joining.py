"""From requests and labels to the rows that the models are shown."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import apache_beam as beam
import numpy as np
from apache_beam.utils.timestamp import Timestamp

from ..blocks.block import Block
from ..blocks.parcels import pack, unpack
from ..fleet.options import Options
from ..keyed.machine import EARLIEST, MILLISECOND, NEVER, Machine, Step, wall_clock
from ..keyed.table import Table
from ..rows import Invalid, RowError, fields_of, key_id, plain_key, split_pair
from .ledger import Event, Ledger, Verdict
from .records import Unmatched

NAMESPACE = "beam_robust.LearnFromLabels"
# Fields that a row has on its way through the models. `SETTLED` is None in a request.
ASKED_AT, SETTLED = "beam_robust.asked_at", "beam_robust.settled"


@dataclass(frozen=True)
class Terms:
    """See `LearnFromLabels`. `wait` is in microseconds."""

    id: str
    wait: int
    default: Any
    options: Options

    def display_data(self) -> dict[str, Any]:
        return {"id": self.id, "wait": self.wait / 1e6}


def read_request(element: Any, terms: Terms, timestamp: Any = beam.DoFn.TimestampParam) -> Any:
    """Gives the row to predict, and for the join the fields that learning it will need."""
    options, key, row = terms.options, None, element
    try:
        key, row = split_pair(element)
        key_id(key)
        fields = {**fields_of(row), ASKED_AT: timestamp.micros / 1e6, SETTLED: None}
        address = _address(fields.get(terms.id), timestamp, options)
    except RowError as error:
        yield beam.TaggedOutput("invalid", Invalid(key, timestamp, str(error), row))
        return
    fields.pop(str(options.target), None)
    needed = (*options.features, *options.sources.carried, options.group)
    kept = plain_key(key), {name: fields[name] for name in needed if name in fields}
    yield beam.TaggedOutput("rows", (key, fields))
    yield address, (False, kept)


def read_label(element: Any, terms: Terms, timestamp: Any = beam.DoFn.TimestampParam) -> Any:
    try:
        if not (isinstance(element, tuple | list) and len(element) == 2):
            raise RowError(f"a label must be an (id, value) pair, not {type(element).__name__}")
        label = plain_key(element[1])
        if label is None or (isinstance(label, float) and math.isnan(label)):
            raise RowError("the label has no value")
        address = _address(element[0], timestamp, terms.options)
    except RowError as error:
        yield beam.TaggedOutput("invalid", Invalid(None, timestamp, str(error), element))
        return
    yield address, (True, (plain_key(element[0]), label))


def _address(identity: Any, timestamp: Timestamp, options: Options) -> str:
    if identity is None:
        raise RowError("the id is missing")
    if options.max_future is not None and timestamp.micros > wall_clock() + options.max_future:
        raise RowError(f"the time is more than {options.max_future / 1e6:g} s in the future")
    try:
        return key_id(identity)
    except RowError as error:
        raise RowError(f"the id cannot be used as a key: {error}") from None


class Join(Machine):
    """Its keys are the ids. Its timers keep the models' step, downstream, from running ahead."""

    namespace, lead = NAMESPACE, 2 * MILLISECOND  # A pool may come between.
    options: Terms

    def __init__(self, terms: Terms) -> None:
        super().__init__(terms)
        self.period, self.lateness = terms.options.max_delay, terms.options.allowed_lateness

    def new(self, key: Any) -> Ledger:
        return Ledger()

    def pack(self, state: Ledger) -> bytes:
        return pack((state.first and tuple(state.first), state.closed))

    def unpack(self, key: Any, data: bytes) -> Ledger:
        first, closed = unpack(data)
        return Ledger(first and Event(*first), closed)

    def take(self, table: Table, blocks: list[Block], step: Step) -> None:
        wait, verdicts = self.options.wait, []
        for place, ledger, items in table.grouped(blocks):
            if len(items) > 1:
                items.sort(key=lambda item: (item[0], item[1][0], repr(item[1][1])))
            for time, item in items:
                verdicts += [*ledger.advance(time, wait), *ledger.take(Event(time, *item))]
            table["due"][place] = ledger.due(wait)
        self._tell(verdicts, step)

    def wake(self, table: Table, places: np.ndarray, step: Step) -> None:
        wait, ledgers = self.options.wait, table.live(places)
        self._tell([each for one in ledgers for each in one.advance(step.horizon, wait)], step)
        table["due"][places] = [ledger.due(wait) for ledger in ledgers]
        table.drop(places[table["due"][places] == NEVER])

    def _tell(self, verdicts: Iterable[Verdict], step: Step) -> None:
        """A row to learn, or else one that is `unlearned`, or a label that is `unmatched`."""
        found: dict[str | None, list[Any]] = {None: [], "unlearned": [], "unmatched": []}
        for now, request, label, reason in verdicts:
            target = None if label is None else label.value[1]
            if request is None:
                assert label is not None
                record = Unmatched(
                    label.value[0], Timestamp(micros=label.time), target, str(reason)
                )
                found["unmatched"].append((record, now))
                continue
            # The end of the input, or a drain, cuts a wait short. The label might still have come.
            if reason == "unlabelled" and now <= wall_clock():
                target = self.options.default
            key, fields = request.value
            row = fields | {SETTLED: (now, reason), self.options.options.target: target}
            found["unlearned" if target is None else None].append(((key, row), now))
        for tag, timed in found.items():
            step.emit(tag, timed, EARLIEST)  # A row's stamp is the time that the model is given.
