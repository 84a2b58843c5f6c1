"""Reading one piece of a file, from its first row to its last."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_robust.cli.reading import zones
from beam_robust.cli.reading.convert import INVALID, convert
from beam_robust.cli.reading.formats import read_chunks
from beam_robust.cli.reading.plan import Plan
from beam_robust.cli.reading.request import Request
from beam_robust.cli.reading.times import INSTANT, micros

_REPEATED = "Rows in an hour that came twice as the clocks went back, placed by their order"
_SKIPPED = "Rows at a time that the clocks skipped, so --timezone may be wrong"


class Batches(NamedTuple):
    """Some rows, and how many of them each note is about."""

    valid: pa.RecordBatch
    invalid: pa.RecordBatch
    notes: Counter[str]


def read_piece(plan: Plan, position: int, piece: range | None) -> Iterator[Batches]:
    """The rows of a piece of the source at `position`.

    Those of an hour that came twice are last, since only all of them together show which is which.
    """
    source = plan.sources[position]
    held, delays, direction = [], [], 0
    for chunk in read_chunks(source.path, plan.request, piece):
        valid, invalid, repeats = convert(chunk, plan, source, position)
        if source.in_order:
            direction += np.sign(np.diff(micros(valid[plan.request.time[0]]))).sum()
        if (twice := repeats > 0).any():
            held.append(valid.filter(twice))
            delays.append(repeats[twice])
            valid = valid.filter(~twice)
        yield Batches(valid, invalid, +Counter({_SKIPPED: int((repeats < 0).sum())}))
    if held:
        rows = _placed(pa.concat_batches(held), np.concatenate(delays), plan.request, direction < 0)
        yield Batches(
            rows, pa.RecordBatch.from_pylist([], INVALID), Counter({_REPEATED: len(rows)})
        )


def _placed(
    rows: pa.RecordBatch, delays: np.ndarray, request: Request, newest_first: bool
) -> pa.RecordBatch:
    times = micros(rows[request.time[0]])
    keys = np.zeros(len(rows), int)
    if request.key is not None:
        keys = pc.dictionary_encode(rows[request.key]).indices.to_numpy()
    step = -1 if newest_first else 1
    second = zones.in_second_pass(times[::step], keys[::step])[::step]
    place = rows.schema.get_field_index(request.time[0])
    return rows.set_column(place, request.time[0], pa.array(times + delays * second, INSTANT))
