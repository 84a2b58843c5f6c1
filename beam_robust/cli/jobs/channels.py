"""What `learn --channels` writes beyond what any `learn` does."""

import functools
import json
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_robust.cli.jobs.base import known, with_columns
from beam_robust.cli.reading.times import INSTANT
from beam_robust.cli.writing.parts import Output


def expected_column(channel: str) -> str:
    return f"expected_{channel}"


def expected_columns(expected: pa.ChunkedArray) -> dict[str, pa.ChunkedArray]:
    """Of `LearnPerKey`'s struct. Each is empty while its channel is new."""
    named = zip(expected.type, expected.flatten(), strict=True)
    return {expected_column(field.name): known(column) for field, column in named}


def with_text(told: pa.RecordBatch) -> pa.RecordBatch:
    """Incidents with their `channels` as JSON, which a later run can read from any format."""
    text = pa.array(map(json.dumps, told["channels"].to_pylist()), pa.string())
    return with_columns(told, {"channels": text})


def for_report(channels: Sequence[str]) -> Output:
    """Each row's values and expected values, from predictions that carry the channels."""
    fields = {"key": pa.string(), "event_time": INSTANT, "status": pa.string()}
    fields |= {"feature": pa.string()} | dict.fromkeys(
        ("carried", "expected"), pa.list_(pa.float64())
    )
    return Output("channels", pa.schema(fields), functools.partial(_as_lists, channels=channels))


def _as_lists(predictions: pa.Table, channels: Sequence[str]) -> pa.Table:
    """SQL can pick a channel from a list by its place."""
    for name in ("carried", "expected"):
        cells = np.column_stack([pc.struct_field(predictions[name], [each]) for each in channels])
        lists = pa.FixedSizeListArray.from_arrays(cells.ravel(), len(channels))
        predictions = with_columns(predictions, {name: lists})
    return predictions
