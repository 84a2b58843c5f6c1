"""Drives the transform's DoFns call by call, to see what no runner shows: state and its traffic."""

import pickle
from collections import defaultdict

from apache_beam.pvalue import TaggedOutput
from apache_beam.utils import windowed_value
from apache_beam.utils.timestamp import Timestamp

from beam_robust import LearnPerKey
from beam_robust.fleet.groups import CUED
from beam_robust.fleet.learner import Learner
from beam_robust.fleet.packing import PackRowsFn
from beam_robust.fleet.peers import Compare
from beam_robust.fleet.rules import PackRulesFn
from beam_robust.keyed import residents
from beam_robust.keyed.packing import addressed
from beam_robust.keyed.stream import ShardFn
from river_ext import RobustLinearRegression
from tests.beam_robust.fleet.streams import FEATURES


class Cell:
    """A value cell. Like a runner, it must only ever be given bytes."""

    def __init__(self):
        self.values = []
        self.writes = []
        self.bytes_read = 0

    def read(self):
        return next(iter(Bag.read(self)), None)

    def write(self, value):
        self.clear()
        Bag.add(self, value)

    def clear(self):
        self.values = []


class Bag(Cell):
    def read(self):
        self.bytes_read += sum(map(len, self.values))
        return list(self.values)

    def add(self, value):
        assert type(value) is bytes
        self.values.append(value)
        self.writes.append(len(value))


class Timer:
    """A timer family. Like a runner, it fires a timer once the watermark is past it."""

    def __init__(self):
        self.by_tag = {}

    @property
    def due(self):
        return min(self.by_tag.values(), default=None)

    def set(self, due, dynamic_timer_tag=""):
        self.by_tag[dynamic_timer_tag] = due

    def in_turn(self, watermark):
        """Timers that are set meanwhile take their turn."""
        while self.by_tag and float(self.due) < watermark:
            yield self.by_tag.pop(min(self.by_tag, key=self.by_tag.get))

    def in_one_bundle(self, watermark):
        """As on Flink: timers that are set meanwhile wait for the next bundle."""
        ready = [tag for tag, due in self.by_tag.items() if float(due) < watermark]
        return sorted(map(self.by_tag.pop, ready))


BAGS = ("checkpoint", "older", "even", "odd")


def empty_cells():
    return {"head": Cell(), **{name: Bag() for name in BAGS}}


def old_fleet_cells():
    return {"clock": Cell(), "model": Cell(), "waiting": Bag(), "spare": Bag()}


class Worker:
    """A runner's state and timers for a DoFn, by address.

    `out` has each output's elements, and `stamps` their timestamps. `process` is the memory that
    the next call runs in.
    """

    def __init__(self, dofn, cells=empty_cells):
        self.dofn, self.process = dofn, residents.Residents()
        self.state, self.timers = defaultdict(cells), defaultdict(Timer)
        self.firings = 0
        self.out, self.stamps = defaultdict(list), defaultdict(list)

    def deliver(self, element, stamp):
        self._call(self.dofn.process, element[0], element, stamp)

    def send_block(self, block):
        for element, earliest in addressed(block, self.dofn._shards):
            self.deliver(element, Timestamp(micros=earliest))

    def advance(self, watermark):
        for address, timer in list(self.timers.items()):
            self.fire(timer.in_turn(watermark), address)

    def fire(self, times, address="0"):
        for due in times:
            self.firings += 1
            self._call(self.dofn.on_timer, address, address, due)

    def saved(self):
        """What a bundle that fails is rolled back to."""
        outputs = (
            {name: list(each) for name, each in at.items()} for at in (self.out, self.stamps)
        )
        return pickle.dumps((self.state, self.timers)), *outputs

    def roll_back(self, saved):
        cells, out, stamps = saved
        self.state, self.timers = pickle.loads(cells)
        self.out, self.stamps = defaultdict(list, out), defaultdict(list, stamps)

    def total(self, measure, *names):
        cells = (cell for each in self.state.values() for cell in each.items())
        return sum(measure(cell) for name, cell in cells if name in names or not names)

    def stored_bytes(self, *names):
        return self.total(lambda cell: sum(map(len, cell.values)), *names)

    def written(self, *names):
        return self.total(lambda cell: sum(cell.writes), *names)

    def read(self, *names):
        return self.total(lambda cell: cell.bytes_read, *names)

    def _call(self, method, address, *arguments):
        real, residents.RESIDENTS = residents.RESIDENTS, self.process
        try:
            self._keep(method(*arguments, **self.state[address], timer=self.timers[address]))
        finally:
            residents.RESIDENTS = real

    def _keep(self, outputs):
        for output in outputs:
            tagged = isinstance(output, TaggedOutput)
            name, stamped = (output.tag, output.value) if tagged else ("predictions", output)
            self.out[name].append(stamped.value)
            self.stamps[name].append(float(stamped.timestamp))


class FleetWorker(Worker):
    """The two steps of `LearnPerKey` on a stream. A call of `send` is one bundle."""

    def __init__(self, model=None, **options):
        super().__init__(None)
        self.update(model, **options)

    def update(self, model=None, **options):
        """Run another job on the same state."""
        model = model or RobustLinearRegression()
        transform = LearnPerKey(model, **{"target": "y", "features": FEATURES, **options})
        self.transform, (_, shards, memory) = transform, transform._layout
        self.pack = PackRowsFn(transform._options, shards, pooled=False)
        self.pack_rules = PackRulesFn(transform._options, shards)
        self.dofn = ShardFn(Learner(transform._options), shards, memory)

    def change(self, rules):
        """Send the elements of `rule_changes`, by their times."""
        self.pack_rules.start_bundle()
        for time, rule in rules.items():
            self._keep(self.pack_rules.process(rule, Timestamp(time)))
        for packed in self.pack_rules.finish_bundle():
            self.deliver(packed.value, packed.timestamp)

    def send(self, events):
        self.pack.start_bundle()
        for key, time, row in events:
            self._keep(
                self.pack.process((key, row), windowed_value.create(0, round(time * 1e6), ()))
            )
        for packed in self.pack.finish_bundle():
            if isinstance(packed, TaggedOutput):
                self._keep([packed])
            else:
                self.deliver(packed.value, packed.timestamp)


class OneShard(FleetWorker):
    def __init__(self, model=None, **options):
        super().__init__(model, **options, shards=1)

    @property
    def timer(self):
        return self.timers["0"]


class PeersWorker(FleetWorker):
    """With a step for the `groups` before it, whose timers hold the keys' watermark back."""

    def __init__(self, model=None, **options):
        super().__init__(model, **options)
        transform, shards = self.transform, self.dofn._shards
        groups = Compare(transform._options, transform._shared_template, shards)
        self.groups = FleetWorker()
        self.groups.pack = PackRowsFn(transform._options, shards, pooled=True)
        self.groups.dofn, self.send = ShardFn(groups, shards), self.groups.send

    def advance(self, watermark):
        self.groups.advance(watermark)
        cued = (each.pop(CUED, ()) for each in (self.groups.out, self.groups.stamps))
        for element, stamp in zip(*cued, strict=True):
            self.deliver(element, Timestamp(stamp))
        super().advance(watermark)
