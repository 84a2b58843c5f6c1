"""The machine of a fleet: each key's rows go in order through its model and its monitor."""

import copy
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress, repeat
from typing import Any, ClassVar

import numpy as np

from river_ext import tables
from river_ext.linear import times
from river_ext.monitor import Incident, Tracker, feeding, tracker
from river_ext.monitor.incident import Update
from river_ext.monitor.state import OBSERVATION
from river_ext.peers import FEATURE
from river_ext.protocol import Rows
from river_ext.rules import pardon
from river_ext.verdict import Verdicts

from .. import incidents
from ..blocks.block import Block
from ..blocks.keys import Keys
from ..keyed.machine import EARLIEST, NEVER, Machine, Step, last_of
from ..keyed.table import CHUNK_KEYS, Table
from ..rows import key_id
from . import forecasts, late, models, ordering, outlet, rules
from .enforcing import InForce
from .fields import Shown
from .models import Keyed
from .options import Options


class Learner(Machine):
    """A key's clocks:

    Attributes:
        shown: The time of the latest row that its model was shown,
        learned: of the latest of those with a sound target,
        resumed: and of the latest of those before its warm start.
        snapshot: When to put out its model, if that has changed.
        silence: When its monitor has news without a row.
        open: How many incidents are,
        silent: and whether one is a silence.
        warned: When a late row last raised an alert.
    """

    namespace, live_bytes, puts_off, chunk_rows = outlet.NAMESPACE, 16_000, True, 65_536
    clocks: ClassVar[dict[str, int]] = {
        **dict.fromkeys(("shown", "learned", "resumed", "warned"), EARLIEST),
        **{"snapshot": NEVER, "silence": NEVER, "open": 0, "silent": 0},
    }
    options: Options

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self.period, self.lateness = options.max_delay, options.allowed_lateness
        self.at_once = NEVER if options.order == "arrival" else EARLIEST

    @property
    def template(self) -> Any:
        return models.template_of(self.options.template)

    def new(self, key: Any) -> Keyed:
        return self._monitored(key, Keyed(copy.deepcopy(self.template)))

    def pack(self, state: Keyed) -> bytes:
        return state.to_bytes()

    def unpack(self, key: Any, data: bytes) -> Keyed:
        keyed, template = Keyed.from_bytes(key, data), self.template
        model = keyed.model
        if type(model) is not type(template):
            raise ValueError(
                f"the state of {key!r} has a {models.name_of(model)}, "
                f"and the job now has a {models.name_of(template)}; start a new job for that"
            )
        if self.options.takes_options:
            model.take_options(template)
        return self._monitored(key, keyed)

    def take(self, table: Table, blocks: list[Block], step: Step) -> None:
        for rows, change in rules.in_turn(blocks):
            if rows:
                self._take_rows(table, rows, step)
            if change is not None:
                self._take_rules(table, change, step)

    def _take_rules(self, table: Table, change: rules.Change, step: Step) -> None:
        """Their keys first come up to that time, as they would have if a timer had fired."""
        time, books = change.time, [change.book, *[self._rules(table).book] * change.replaces]
        theirs = [
            place
            for chunk in (table.chunks() if self.options.monitor else ())
            for place in chunk.tolist()
            if any(book.matching(table.keys[place]) for book in books)
        ]
        kept = [self._pass(table, each, time, step) for each in table.chunks(np.array(theirs, int))]
        table.common = rules.with_change(self.options.rules, table.common, change)
        for places in filter(len, kept):
            self._track(table, places, step, [0] * len(places), np.empty(0, OBSERVATION), ())
            self._changed(table, places, np.maximum(table["shown"][places], time))

    def _take_rows(self, table: Table, blocks: list[Block], step: Step) -> None:
        options = self.options
        for block in self._joined(blocks, step):
            places = table.find(self._owners(block))
            order = self._in_order(block, places)
            unset = ordering.from_unset_clock(block, self._owners, table["shown"][places], step)
            if unset.any():
                outlet.set_aside(block.where(unset), ordering.UNSET_CLOCK, step, options)
                order, bare = order[~unset[order]], np.setdiff1d(places[unset], places[~unset])
                table.drop(bare[table["seen"][bare] == EARLIEST])
            passed = table["resumed" if options.order == "arrival" else "shown"]
            is_late = (block.times <= passed[places])[order]
            for rows in self._chunks(block, order[is_late], places):
                self._judge_late(table, block[rows], places[rows], step)
            # With a target, it is enough that a planned row's is hidden.
            spared = None if options.target else self._rules(table).planned(block)
            order = order[~is_late]
            for stretch, learn in ordering.stretches(block.times, order, places, options, spared):
                for rows in self._chunks(block, stretch, places):
                    self._observe(table, block[rows], places[rows], learn, step)

    def dues(self, table: Table) -> np.ndarray:
        dues = np.minimum(table["snapshot"], self._expiry(table))
        return np.minimum(dues, table["silence"]) if self.options.monitor else dues

    def wake(self, table: Table, places: np.ndarray, step: Step) -> None:
        self._pass(table, places, step.horizon, step)
        table["silence"][places] = incidents.next_chance(table["silence"][places], step.horizon)
        self._snapshot(table, places[table["snapshot"][places] < step.horizon], step)

    def _pass(self, table: Table, places: np.ndarray, time: int, step: Step) -> np.ndarray:
        """Keys expire and fall silent before this time. Returns the places that are left."""
        expired = self._expiry(table, places) < time
        self.finish(table, places[expired], step)
        table.drop(places[expired])
        step.counts["expired"] += int(expired.sum())
        if self.options.monitor and len(quiet := places[table["silence"][places] < time]):
            # A watermark in the future is a job that is being drained.
            self._advance(table, quiet, np.full(len(quiet), min(time, step.clock)), step)
        return places[~expired]

    def finish(self, table: Table, places: np.ndarray, step: Step) -> None:
        if len(places) and self.options.monitor:
            expiry = self._expiry(table, places)
            self._advance(table, places, np.minimum(expiry, step.clock), step)
            is_open = table["open"][places] > 0
            troubled = table.live(places[is_open])
            ended = compress(troubled, expiry[is_open] < step.clock)
            closed = [incident for each in ended for incident in each.close()]
            still_open = [incident for each in troubled for incident in each.open_incidents()]
            outlet.tell(closed, step, self.options, still_open)
        self._snapshot(table, places, step)

    def levels(self, table: Table) -> dict[str, int]:
        return {
            "open_incidents": int(table["open"].sum()),
            "silent_keys": int(table["silent"].sum()),
        }

    @classmethod
    def saved_as(cls, key: Any) -> Any:
        """What its snapshots come out under."""
        return key

    def _owners(self, block: Block) -> Keys:
        """Whose model each row is for."""
        return block.keys

    def _in_order(self, block: Block, places: np.ndarray) -> np.ndarray:
        return ordering.in_order(block, places, self.options)

    def _joined(self, blocks: list[Block], step: Step) -> Iterator[Block]:
        """The blocks as few, of which no two share an owner. Empties the list, to save memory."""
        for parts in self._alike(blocks):
            block, misfits = type(parts[0]).join(parts) if len(parts) > 1 else (parts[0], [])
            parts.clear()
            for misfit in misfits:
                reason = "the columns' types differ from the key's other rows"
                outlet.set_aside(misfit, reason, step, self.options)
            yield block

    def _alike(self, blocks: list[Block]) -> Iterable[list[Block]]:
        return ordering.alike(blocks)

    def _chunks(self, block: Block, rows: np.ndarray, places: np.ndarray) -> list[np.ndarray]:
        if len(rows) <= CHUNK_KEYS:
            return [rows] if len(rows) else []
        by_keys, by_rows = _runs(places[rows])[::CHUNK_KEYS], range(0, len(rows), self.chunk_rows)
        return np.split(rows, np.union1d(by_keys, by_rows)[1:])

    def _observe(
        self, table: Table, block: Block, places: np.ndarray, learn: bool, step: Step
    ) -> None:
        """Each key's rows are together, and it can expire only before the first."""
        starts = _runs(places)
        places, first = places[starts], block.times[starts]
        if len(expired := places[self._expiry(table, places) < first]):
            self.finish(table, expired, step)
            table.reset(expired)
            step.counts["expired"] += len(expired)
        is_read = self._show(table, block, places, [*starts[1:].tolist(), len(block)], learn, step)
        read = np.where(is_read, block.times, EARLIEST)
        for clock, moments in ((table["shown"], block.times), (table["learned"], read)):
            clock[places] = np.maximum(clock[places], np.maximum.reduceat(moments, starts))
        table["seen"][places] = NEVER  # No seed is ahead of a key that has begun.
        self._changed(table, places, first)

    def _show(
        self,
        table: Table,
        block: Block,
        places: np.ndarray,
        stops: Sequence[int],
        learn: bool,
        step: Step,
    ) -> np.ndarray:
        """Returns which rows had a sound target."""
        options, states = self.options, table.live(places)
        planned = self._rules(table).planned(block)
        rows = self._rows(block, planned)
        verdicts, y = self._verdicts(states, stops, rows, learn, planned)
        columns: dict[str, Any] = dict(verdicts)
        columns |= {"expected": verdicts.expected} if rows.with_expected else {}
        if not options.with_interval:
            columns = {n: column for n, column in columns.items() if n not in ("lower", "upper")}
        seconds = times.column(block.seconds())
        seen = feeding.observations(verdicts, y, seconds, options.watched, learn)
        if options.monitor:
            blamed = feeding.blamed(columns)
            self._track(table, places, step, stops, seen, blamed, block, planned)
        if not step.replayed:
            outlet.verdicts(block, columns, step, options)
        return ~np.isnan(seen["score"])

    def _judge_late(self, table: Table, block: Block, places: np.ndarray, step: Step) -> None:
        starts = _runs(places)
        states, stops = table.live(places[starts]), [*starts[1:], len(block)]
        in_force = self._rules(table)
        planned, book = in_force.planned(block), in_force.book
        rows = self._rows(block, planned, late=True)
        verdicts, _ = self._verdicts(states, stops, rows, False, planned)
        slack = np.repeat([getattr(it.model, "slack", 0.0) for it in states], np.diff([0, *stops]))
        late.tell(table, block, places, dict(verdicts), slack, book, step, self.options)
        if self.options.monitor and book:
            skipped = ~late.is_new(table, block, places, self.options)
            skipped |= False if planned is None else planned
            told = in_force.apply(places[starts], states)
            told += in_force.check_late(block, states, stops, skipped, table["shown"][places] / 1e6)
            outlet.tell(told, step, self.options)

    def _verdicts(
        self, states: list[Keyed], stops: Sequence[int], rows: Rows, learn: bool, planned: Any
    ) -> tuple[Verdicts, np.ndarray]:
        """And the targets, as the trackers are to see them."""
        fleet, notes = [each.model for each in states], rows.fields.notes
        verdicts = type(fleet[0]).observe_together(fleet, stops, rows, learn)
        beyond = notes[:, 1] if self.options.peers and notes is not None else None
        return verdicts, pardon.many(verdicts, rows.y, planned, beyond)

    def _rules(self, table: Table) -> InForce:
        return InForce(table, self.options)

    def _rows(self, block: Block, planned: np.ndarray | None, late: bool = False) -> Rows:
        options, count = self.options, len(block)
        fields = Shown(block, options.target, planned)
        y = np.full(count, np.nan) if options.target is None else fields.column(options.target)
        y = tables.read_column("y", y, count)
        seconds = block.seconds() if options.asked_at is None else block.column(options.asked_at)
        t = times.read_column(seconds, count)
        asked = options.with_interval, options.with_expected
        features = (*options.features, FEATURE) if options.peers else options.features
        return Rows(fields, options.target, features, y, t, *asked, late)

    def _advance(self, table: Table, places: np.ndarray, moments: np.ndarray, step: Step) -> None:
        same = table["silent"][places] > 0
        told = self._track(table, places, step, *tracker.no_readings(moments / 1e6))
        # A silence that has only grown is worth no snapshot.
        news = {key_id(each.key) for each in told if not isinstance(each, Update)}
        same[same] = [key_id(table.keys[at]) not in news for at in places[same]]
        self._changed(table, places[~same], moments[~same] - 1)

    def _track(
        self,
        table: Table,
        places: np.ndarray,
        step: Step,
        stops: Sequence[int],
        seen: np.ndarray,
        blamed: Any,
        block: Block | None = None,
        planned: np.ndarray | None = None,
    ) -> list[Incident]:
        """Show the trackers what was `seen`, and the limits the rows that it came from, if any."""
        states, in_force = table.live(places), self._rules(table)
        is_ruled = in_force.bind(states)
        closed = in_force.apply(places, states) if is_ruled else []
        told, runs = tracker.track([each.tracker for each in states], stops, seen, blamed)
        if is_ruled:
            told += closed + (in_force.check(block, states, stops, planned) if block else [])
            runs["open"] += [min(each.limits.n_open, 100) if each.limits else 0 for each in states]
        table["silence"][places] = incidents.moments(runs["silence_due"])
        table["open"][places], table["silent"][places] = runs["open"], runs["silent"]
        outlet.tell(told, step, self.options)
        return told

    def _changed(self, table: Table, places: np.ndarray, moments: np.ndarray) -> None:
        due = last_of(moments, self.options.snapshot_every)
        table["snapshot"][places] = np.minimum(table["snapshot"][places], due)

    def _snapshot(self, table: Table, places: np.ndarray, step: Step) -> None:
        table["snapshot"][places] = NEVER
        if step.replayed or not len(places):
            return
        # A drain fires every timer, however far ahead it was set.
        stamps = np.maximum(table["shown"][places], step.now)
        stamps = stamps if self.options.bounded else np.minimum(stamps, step.clock)
        learned, options = table["learned"][places].tolist(), repeat(self.options)
        snapshots = map(models.snapshot_of, table.live(places), learned, options)
        pairs = list(zip((self.saved_as(table.keys[at]) for at in places), snapshots, strict=True))
        step.emit("models", zip(pairs, stamps.tolist(), strict=True), EARLIEST)
        step.counts["snapshots"] += len(pairs)
        if self.options.horizon is not None:
            keys, fleet = (key for key, _ in pairs), (each.model for each in table.live(places))
            forecasts.emit(
                zip(keys, fleet, learned, stamps.tolist(), strict=True), step, self.options
            )

    def _expiry(self, table: Table, places: Any = slice(None)) -> np.ndarray:
        shown, idle = table["shown"][places], self.options.expire_after
        if idle is None:
            return np.full(len(shown), NEVER)
        return np.where(shown == EARLIEST, NEVER, np.minimum(shown, NEVER - idle) + idle)

    def _monitored(self, key: Any, keyed: Keyed) -> Keyed:
        if not self.options.monitor:
            return Keyed(keyed.model)
        if keyed.tracker is None:
            keyed.tracker = Tracker(key, self.options.sensitivity)
        elif keyed.limits is None:  # Otherwise its rules decide.
            keyed.tracker.sensitivity = self.options.sensitivity
        keyed.tracker.updates = True
        return keyed


def _runs(places: np.ndarray) -> np.ndarray:
    """Where each key's rows start."""
    return np.flatnonzero(np.concatenate([[True], places[1:] != places[:-1]]))
