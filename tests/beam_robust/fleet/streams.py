"""Streams to test with, the plain loop that is their reference, and ways to run them."""

import copy
import inspect
import math
import random
from collections import Counter, defaultdict

import apache_beam as beam
import pyarrow as pa
from apache_beam.metrics import MetricsFilter
from apache_beam.testing.test_stream import TestStream
from apache_beam.transforms.window import TimestampedValue

from beam_robust import LearnPerKey
from river_ext import RobustLinearRegression
from tests.beam_robust import runners

START = 1_700_000_000
FEATURES = ["a", "b"]


def readings(keys=("x", "y"), count=120, *, start=START, step=1, seed=0):
    """`(key, time, row)` in time order. Each key has its own law, and a spike at its row 100."""
    rng = random.Random(seed)
    result = []
    for index in range(count):
        for slope, key in enumerate(keys, 1):
            a, b = rng.gauss(0, 1), rng.gauss(5, 2)
            y = 1e4 if index == 100 else slope * a - b + rng.gauss(0, 0.1)
            result.append((key, start + index * step, {"a": a, "b": b, "y": y}))
    return result


def shuffled(items, seed=0):
    return random.Random(seed).sample(items, len(items))


def plain_loop(events, model=None):
    """Each key's `(time, prediction, status)` in time order, and its model at the end."""
    model = model or RobustLinearRegression()
    takes_time = "t" in inspect.signature(model.observe_one).parameters
    verdicts, models = defaultdict(list), defaultdict(lambda: copy.deepcopy(model))
    for key, time, row in sorted(events, key=lambda event: event[1]):
        x = {name: row.get(name) for name in FEATURES}
        verdict = models[key].observe_one(x, row.get("y"), **({"t": time} if takes_time else {}))
        verdicts[key].append((time, comparable(verdict.prediction), verdict.status))
    return dict(verdicts), dict(models)


def by_key(predictions):
    """The same form from the transform's records."""
    verdicts = defaultdict(list)
    for record in sorted(predictions, key=lambda record: record.event_time):
        time = float(record.event_time)
        verdicts[record.key].append((time, comparable(record.prediction), record.status))
    return dict(verdicts)


def bare(models):
    """The `(key, snapshot)` pairs with what the models themselves give, and no monitor."""
    added = ("monitor", "learned_until")
    return [(key, {n: v for n, v in each.items() if n not in added}) for key, each in models]


def comparable(value):
    return None if isinstance(value, float) and math.isnan(value) else value


def stamped(events):
    return [TimestampedValue((key, row), time) for key, time, row in events]


def bounded(events):
    """A source of these events that ends."""
    return beam.Create([0]) | beam.FlatMap(lambda _: stamped(events))


def stream(*steps):
    """A TestStream. A list of events is one bundle, and a number moves the watermark there."""
    source = TestStream()
    for step in steps:
        if isinstance(step, list):
            source.add_elements(stamped(step))
        else:
            source.advance_watermark_to(step)
    return source.advance_watermark_to_infinity()


def out_of_order(events, *, bundle=25):
    """Steps for `stream`: rows arrive up to 20 s late, and the watermark is never wrong."""
    rng = random.Random(1)
    arrivals = sorted(events, key=lambda event: event[1] + rng.uniform(0, 20))
    steps = []
    for start in range(0, len(arrivals), bundle):
        steps.append(arrivals[start : start + bundle])
        if rest := arrivals[start + bundle :]:
            steps.append(min(time for _, time, _ in rest))
    return [
        step
        for index, step in enumerate(steps)
        if isinstance(step, list) or index < 2 or step > steps[index - 2]
    ]


def learn(source, model=None, *, before=None, after=None, snapshots=None, **options):
    """Run `LearnPerKey` on a source. `after(fleet)` names other outputs to collect."""

    def build(pipeline):
        rows = pipeline | "Source" >> source
        if before:
            rows |= "Before" >> before
        if snapshots is not None:
            options["warm_start"] = pipeline | "Snapshots" >> beam.Create(snapshots)
        # Each firing of a timer is a bundle, and those are slow on the runner with TestStream.
        settings = {"target": "y", "features": FEATURES, "max_delay": 10, "shards": 2, **options}
        fleet = rows | LearnPerKey(model or RobustLinearRegression(), **settings)
        return fleet._asdict() | (after(fleet) if after else {})

    return runners.run(build, streaming=isinstance(source, TestStream))


def counters(out):
    """The sums that are not zero."""
    sums = Counter()
    named = MetricsFilter().with_namespace("beam_robust.LearnPerKey")
    for counter in out.result.metrics().query(named)["counters"]:
        sums[counter.key.metric.name] += counter.result
    return +sums


def with_stamps(collection, name):
    """`(element, its timestamp in seconds)`."""
    return collection | name >> beam.Map(lambda x, t=beam.DoFn.TimestampParam: (x, float(t)))


def batch_of(events):
    return pa.RecordBatch.from_pylist([{"k": key, "t": time, **row} for key, time, row in events])
