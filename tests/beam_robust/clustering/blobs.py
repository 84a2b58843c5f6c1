"""Rows in three blobs, and ways to feed them to the transforms."""

import apache_beam as beam
import numpy as np
import pyarrow as pa
from apache_beam.transforms.window import TimestampedValue
from apache_beam.utils.timestamp import Timestamp

from beam_robust import ClusterWithOutliers, ClusterWithOutliersPerKey
from tests.beam_robust.runners import run

BLOBS = [(0, 0), (30, 0), (0, 30)]
FEATURES = ["x", "y"]


def readings(seconds, blobs=BLOBS, glitches=(), site="a", seed=0):
    """A row for each second, from each blob in turn. A glitch has a wild y."""
    rng = np.random.default_rng(seed)
    rows = []
    for turn, second in enumerate(seconds):
        x, y = (blobs[turn % len(blobs)] + rng.normal(size=2)).tolist()
        rows.append({"site": site, "t": second, "x": x, "y": 5e3 + y if second in glitches else y})
    return rows


def stamped(row, keyed=False):
    return TimestampedValue((row["site"], row) if keyed else row, row["t"])


def cluster(rows, windows, *, keyed=False, batch_size=None, n_clusters=3, **options):
    """Run a transform on bounded rows, or on batches of them, and give its records as dicts."""
    transform = ClusterWithOutliersPerKey if keyed else ClusterWithOutliers

    def build(pipeline):
        if batch_size:
            # A slice would be pickled with all of its table.
            slices = pa.Table.from_pylist(rows).to_batches(batch_size)
            source = pipeline | beam.Create([pa.concat_batches([each]) for each in slices])
            columns = {"time": "t", "window": windows} | ({"key": "site"} if keyed else {})
        else:
            source = pipeline | beam.Create(rows) | beam.Map(stamped, keyed)
            source, columns = source | beam.WindowInto(windows), {}
        return outputs_of(source | transform(n_clusters, features=FEATURES, **columns, **options))

    return as_dicts(run(build))


def outputs_of(report):
    return {name: output for name, output in report._asdict().items() if output is not None}


def as_dicts(outputs):
    """Records and batches in one form and order, with times in seconds.

    `incidents` gets those of `open_alerts` too.
    """
    vars(outputs).get("incidents", []).extend(vars(outputs).get("open_alerts", []))
    for name in vars(outputs).keys() - {"result"}:
        records = []
        for item in getattr(outputs, name):
            records += item.to_pylist() if isinstance(item, pa.RecordBatch) else [item._asdict()]
        plain = [{field: _seconds(value) for field, value in r.items()} for r in records]
        setattr(outputs, name, sorted(plain, key=_order))
    return outputs


def _seconds(value):
    if isinstance(value, Timestamp):
        return float(value)
    return value.timestamp() if hasattr(value, "timestamp") else value


def _order(record):
    if "alert_at" in record:
        return repr(record["key"]), record["start"], not record["open"], record["end"]
    place = (record.get(name) or 0 for name in ("window_start", "revision", "event_time"))
    return repr(record["key"]), *place, repr(record.get("row"))
