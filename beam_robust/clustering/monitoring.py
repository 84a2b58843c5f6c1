"""Incidents and alerts: each window's slots go to its key's `Tracker`, in order."""

import base64
import math
from typing import Any, ClassVar

import apache_beam as beam
import numpy as np
from apache_beam.transforms.window import GlobalWindows

from river_ext.monitor import Incident, Tracker
from river_ext.monitor.incident import Kind, Update
from river_ext.monitor.state import OBSERVATION
from river_ext.monitor.tracker import REASONS
from river_ext.verdict import Reason

from .. import incidents
from ..blocks.block import Block
from ..blocks.parcels import PARCEL, as_parcels, pack, unpack
from ..keyed.layout import Layout
from ..keyed.machine import EARLIEST, END_OF_INPUT, NEVER, Step, last_of
from ..keyed.packing import item
from ..keyed.table import Table
from .naming import latest
from .newcomer import Newcomer
from .ordering import AT_ONCE, InOrderFn, WindowMachine, in_order
from .results import Result
from .saved import SAVED, from_json, to_json
from .settings import Settings
from .slots import NEW_CLUSTER, Run, Slots

# In slots that have rows: sound ones that close an incident, and the least between like alerts.
_CALM, _QUIET = 3, 8


class Watch:
    """One key's tracker, and what it takes to feed it windows.

    Attributes:
        kept: What to save, once this run has come to its unfinished window.
        raised: The starts of the alerts since then. The next run goes through that window again,
        told: and must not raise these, which the run before did.
    """

    def __init__(self, settings: Settings, plain: dict[str, Any] | None = None) -> None:
        self._features = settings.features
        self._tracker = Tracker(None, calm=_CALM, quiet=_QUIET)
        self._newcomer = Newcomer(*(plain or {}).get("newcomer", ()))
        self.kept: dict[str, Any] | None = None
        self.raised: list[float] = []
        self.told: list[float] = []
        self.end: int | None = None  # Of the last window.
        self._blamed = math.nan  # The worst value of the last slot, if that was flagged.
        self._alerted: dict[str, float] = {}  # When each open alert could first be known.
        self._runs = [Run(0.0, 0, 0, False)]  # The last window's.
        if plain is not None:
            self._tracker = Tracker.from_bytes(plain["key"], base64.b64decode(plain["tracker"]))
            self.end = None if plain["end"] is None else int(plain["end"])
            self._blamed = math.nan if plain["blamed"] is None else float(plain["blamed"])
            self._alerted = {name: float(time) for name, time in plain["alerted"]}
            # 0.2.0 kept none, so all that it knew is taken for one.
            known = plain["blamed"] or 0.0, EARLIEST, self.end or 0, plain["blamed"] is not None
            self._runs = [Run(*plain.get("run", known))]
        self._tracker.sensitivity = settings.sensitivity
        self._tracker.updates = True

    def to_plain(self) -> dict[str, Any]:
        return {
            "key": self._tracker.key,
            "tracker": base64.b64encode(self._tracker.to_bytes()).decode(),
            "end": self.end,
            "blamed": None if math.isnan(self._blamed) else self._blamed,
            "alerted": list(self._alerted.items()),
            "run": tuple(self._runs[-1]),
            "newcomer": self._newcomer.to_plain(),
        }

    def take(self, result: Result) -> list[Incident]:
        """The news of a window's first whole pane. Early and later panes are not heard."""
        pane, slots, self._tracker.key = result.pane, result.slots, result.key
        self.kept = self.to_plain() if result.unfinished else self.kept
        heard = self.end is not None and pane.end is not None and pane.end <= self.end
        if slots is None or pane.timing == "early" or heard:
            return []
        self.end = pane.end
        new = slots.flagged["slot"] == NEW_CLUSTER
        others = slots._replace(flagged=slots.flagged[~new])
        self._runs = others.runs(self._runs[-1])
        told = self._tracker.add_many(*self._observations(others, result.adopted))
        for at, each in enumerate(told):  # The tracker hears of a slot only at its end.
            if each.kind == Kind.SILENCE:
                told[at] = each._replace(end=min(each.end, slots.next_row(each.start)))
        told += self._newcomer.take(slots.flagged[new], result.key, self._features)
        # A verdict rests on all of its window, so no alert is earlier than the window's last row.
        return self._news(self._dated(told, int(slots.latest.max()) / 1e6))

    def advance(self, micros: int) -> list[Incident]:
        return self._news(self._dated(self._tracker.advance(micros / 1e6), -math.inf))

    def silence(self) -> int:
        return int(incidents.moments(self._tracker.silence_due or math.inf))

    def _news(self, told: list[Incident]) -> list[Incident]:
        raised = [each for each in told if each.open and not isinstance(each, Update)]
        self.raised += [each.start for each in raised if self.kept]
        again = [each for each in raised if each.start in self.told]
        return [Update(*each) if each in again else each for each in told]

    def open_incidents(self) -> list[Incident]:
        new = self._newcomer.open_incidents(self._tracker.key, self._features)
        return self._dated(self._tracker.open_incidents() + new, -math.inf)

    def _observations(self, slots: Slots, adopted: bool) -> tuple[np.ndarray, list[str | None]]:
        occupied, flagged = slots.occupied(), slots.flagged
        # `learning` stays false: only the past says when a change has become usual.
        seen, at = np.zeros(len(occupied), OBSERVATION), np.searchsorted(occupied, flagged["slot"])
        seen["time"] = slots.latest[occupied] / 1e6
        seen["actual"] = seen["expected"] = math.nan
        seen["time"][at] = flagged["last"] / 1e6
        seen["duration"][at] = seen["time"][at] - flagged["first"] / 1e6
        for name in ("rows", "actual", "expected"):
            seen[name][at] = flagged[name]
        # A stated number of outliers may take rows that lie just at the limit.
        seen["score"][at] = np.maximum(flagged["score"], np.nextafter(1, 2))

        # A change that has become usual is over as an incident, at the next sound slot.
        seen["reason"][seen["score"] == 0] = REASONS[Reason.RECOVERED]
        values = np.append(self._blamed, seen["actual"])
        repeated = (flagged["rows"] > 1) | (flagged["actual"] == values[at])
        stuck = repeated & (flagged["low"] == flagged["high"])
        seen["reason"][at[stuck]] = REASONS[Reason.STUCK_VALUE]
        if adopted:
            seen["reason"][at[-1:]] = REASONS[Reason.LEVEL_SHIFT]
        self._blamed = float(values[-1])
        names = dict(zip(at.tolist(), flagged["feature"].tolist(), strict=True))
        blamed = [self._features[names[i]] if i in names else None for i in range(len(seen))]

        # A silence would begin at a slot's last row, so a sound one before a pause is told of too.
        latest = slots.latest[occupied] / 1e6
        ends = np.flatnonzero((latest > seen["time"]) & ~np.isin(occupied + 1, occupied))
        sound = np.zeros(len(ends), OBSERVATION)
        sound["time"], sound["reason"] = latest[ends], REASONS[Reason.RECOVERED]
        sound["actual"] = sound["expected"] = math.nan
        for end in ends[::-1]:
            blamed.insert(end + 1, None)
        return np.insert(seen, ends + 1, sound), blamed

    def _named(self, incident: Incident) -> Incident:
        """The tracker sees slots, and calls it stuck if most of them are. Its rows must all be."""
        start, end = incident.start * 1e6 + 1, incident.end * 1e6 - 1  # Seconds are rounded.
        is_run = any(run.start <= start and end <= run.end for run in self._runs)
        is_mixed = incident.kind == Kind.STUCK_VALUE and not is_run
        return incident._replace(kind=Kind.BURST.value) if is_mixed else incident

    def _dated(self, told: list[Incident], earliest: float) -> list[Incident]:
        dated = []
        for incident in map(self._named, told):
            # A silence waits for no verdict, so its time must not depend on where a run ended.
            if incident.alert_at is not None and incident.kind != Kind.SILENCE:
                time = self._alerted.pop(incident.id, max(incident.alert_at, earliest))
                incident = incident._replace(alert_at=time)
                if incident.open:
                    self._alerted[incident.id] = time
            dated.append(incident)
        return dated


# The labels below are how a runner matches steps after an update. Never change them.
def find_incidents(
    findings: beam.PCollection,
    fitted: beam.PCollection,
    settings: Settings,
    *,
    streaming: bool,
    saved: beam.PCollection | None = None,
) -> Any:
    """From `(key id, result)` to outputs tagged `incidents`, and in a batch, `saved`."""
    if streaming and settings.ends is not None:
        coming = as_parcels(fitted | "Announce" >> beam.MapTuple(_announce))
        coming |= "RewindowAnnounced" >> beam.WindowInto(findings.windowing)
        findings = as_parcels((findings, coming) | "Heard" >> beam.Flatten())
    findings |= "RewindowFindings" >> beam.WindowInto(GlobalWindows())
    machine = Watcher(settings, saving=saved is not None)
    if streaming:
        watch = beam.ParDo(InOrderFn(machine))
        watch.label = "ParDo(WatchInOrderFn)"
        return findings | "WatchInOrder" >> watch.with_outputs(*incidents.TAGS)
    times = findings | "LastRows" >> beam.Map(_last_row)
    clock = beam.pvalue.AsSingleton(times | "Clock" >> beam.CombineGlobally(latest))
    tags, seeds = (*incidents.TAGS, SAVED), [] if saved is None else [saved]
    return Layout(True, 0).run("Watch", machine, [findings], *tags, clock=clock, seeds=seeds)


def _announce(name: str, _: bytes, window: Any = beam.DoFn.WindowParam) -> PARCEL:
    """On Python's own runners, the watermark overtakes a result that waits for a timer."""
    return name, pack(window.end.micros)


def _last_row(element: PARCEL) -> int | None:
    slots = Result.from_bytes(element[1]).slots
    return int(slots.latest.max()) if slots and len(slots.occupied()) else None


class Watcher(WindowMachine):
    """Gives incidents. On a stream, a silence is told once the windows that hold it are over."""

    clocks: ClassVar[dict[str, int]] = {"due": NEVER, "announced": EARLIEST}

    def parcel(self, address: str, value: bytes) -> bytes:
        if not value.startswith(b"{") and isinstance(end := unpack(value), int):
            return item(address, AT_ONCE, end)
        return super().parcel(address, value)

    def new(self, key: Any) -> Watch:
        return Watch(self.options)

    def pack(self, state: Watch) -> bytes:
        return pack(
            {"past": pack(state.to_plain()), "rest": (state.kept, state.raised, state.told)}
        )

    def unpack(self, key: Any, data: bytes) -> Watch:
        fields = from_json(data) if data.startswith(b"{") else unpack(data)
        watch = Watch(self.options, fields.get("watch") or unpack(fields["past"]))
        watch.kept, watch.raised, watch.told = fields.get(
            "rest", (None, [], fields.get("raised", []))
        )
        return watch

    def take(self, table: Table, blocks: list[Block], step: Step) -> None:
        (watch,) = table.live(places := table.find(blocks[0].keys[:1]))
        ends = (each for block in blocks for each in block.rows if isinstance(each, int))
        table["announced"][places] = max([table["announced"][places[0]], *ends])
        told = [each for result in in_order(blocks) for each in watch.take(result)]
        incidents.emit(told, step, self.options.columnar)
        table["due"][places] = self._due(watch.silence())

    def wake(self, table: Table, places: np.ndarray, step: Step) -> None:
        (watch,), told, silence = table.live(places), [], NEVER
        if self.options.ends is not None and table["announced"][places[0]] <= (watch.end or 0):
            every, end, lateness = self.options.ends
            heard = step.horizon - lateness - (step.horizon - lateness - end) % every
            told = watch.advance(min(heard, step.clock))
            silence = int(incidents.next_chance(np.array(watch.silence()), heard))
        is_over = step.horizon == NEVER
        incidents.emit(told, step, self.options.columnar, watch.open_incidents() if is_over else ())
        table["due"][places] = NEVER if is_over else self._due(silence)

    def finish(self, table: Table, places: np.ndarray, step: Step) -> None:
        (watch,) = table.live(places)
        told = [] if step.clock is None else watch.advance(step.clock)
        incidents.emit(told, step, self.options.columnar, watch.open_incidents())
        if self._saving:
            state = to_json(watch=watch.kept or watch.to_plain(), raised=watch.raised)
            step.emit(SAVED, [((table.keys[places[0]], state), step.now)])

    def _due(self, silence: int) -> int:
        if self.options.ends is None:
            return END_OF_INPUT
        every, end, lateness = self.options.ends
        return min(last_of(silence - end, every) + 1 + end + lateness, END_OF_INPUT)
