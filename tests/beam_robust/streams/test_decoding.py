import json
import time
from datetime import UTC, datetime

import apache_beam as beam
import pytest
from apache_beam.transforms.window import TimestampedValue
from hypothesis import given, settings
from hypothesis import strategies as st

from beam_robust import LearnPerKey
from beam_robust.streams import decoding
from beam_robust.streams.decoding import MAX_MESSAGE_BYTES, MAX_QUOTED_BYTES, DecodeJson
from river_ext import RobustLinearRegression
from tests.beam_robust import runners
from tests.beam_robust.fleet import streams

SENT = 1_700_000_100
MOMENT = 1_700_000_000  # 2023-11-14T22:13:20Z


def decode(payloads, *, sent=SENT, **options):
    """`.rows` as `(row, seconds)`, and `.invalid` as `(record, seconds)`."""

    def build(pipeline):
        defaults = {"time": "at", "time_unit": "s", "max_future": 86400, "max_age": None}
        stamp = beam.FlatMap(lambda _: [TimestampedValue(payload, sent) for payload in payloads])
        messages = pipeline | beam.Impulse() | stamp | DecodeJson(**defaults | options)
        return {
            name: output | name >> beam.Map(lambda x, t=beam.DoFn.TimestampParam: (x, float(t)))
            for name, output in messages._asdict().items()
        }

    return runners.run(build)


def at(*values):
    return [json.dumps({"at": value}).encode() for value in values]


def test_each_way_to_write_a_time_gives_the_same_instant():
    texts = ["2023-11-14T22:13:20Z", "2023-11-14 22:13:20", "2023-11-15T03:43:20+05:30"]
    payloads = at(MOMENT, float(MOMENT), str(MOMENT), *texts)
    assert [stamp for _, stamp in decode(payloads).rows] == [MOMENT] * len(payloads)


@pytest.mark.parametrize(("unit", "ticks"), [("s", 1), ("ms", 10**3), ("us", 10**6)])
def test_units(unit, ticks):
    [(_, stamp)] = decode(at((MOMENT + 0.25) * ticks), time_unit=unit).rows
    assert stamp == MOMENT + 0.25


def test_without_a_time_field_a_row_has_its_messages_time():
    assert decode([b'{"at": 5}'], time=None).rows == [({"at": 5}, SENT)]


def test_a_byte_order_mark_and_a_line_end_change_nothing():
    text = '{"at": 1700000000, "site": "Zürich"}'
    result = decode([text.encode(), f"{text}\r\n".encode("utf-8-sig")])
    assert result.rows == [({"at": MOMENT, "site": "Zürich"}, MOMENT)] * 2


def test_a_bad_message_is_set_aside_with_its_cause():
    causes = {
        b"": "is empty",
        b"{nope": "not JSON",
        b'{"at": "\xff"}': "not JSON",
        b'{"at": 1, "text": "\\ud800"}': "not JSON",
        b"[" * 5000: "not JSON",
        b"[1, 2]": "not a JSON object",
        b"{}": "'at' is missing",
        b'{"at": null}': "'at' is missing",
        b'{"at": "yesterday"}': "holds 'yesterday'",
        b'{"at": true}': "holds True",
        b'{"at": NaN}': "holds nan",
        b'{"at": 1e999}': "holds inf",
        b'{"at": 1700000000000}': "out of range for time_unit='s'",
        b'{"at": "2099-01-01"}': "ahead of the clock",
    }
    result = decode(list(causes))
    assert result.rows == []
    reasons = {letter.row: letter.reason for letter, _ in result.invalid}
    for payload, cause in causes.items():
        assert cause in reasons[payload.decode(errors="backslashreplace")]


def test_a_tombstone_is_set_aside():
    [(letter, stamp)] = decode([None]).invalid
    assert (letter.reason, float(letter.event_time), stamp) == ("the message is empty", SENT, SENT)


def test_the_size_limit():
    fits = at(MOMENT)[0].ljust(MAX_MESSAGE_BYTES)
    result = decode([fits, fits + b" "])
    [(letter, _)] = result.invalid
    assert len(result.rows) == 1
    assert "over the limit" in letter.reason
    assert len(letter.row) == MAX_QUOTED_BYTES


def test_age_is_counted_to_the_sending_so_that_a_replay_gives_the_same_rows():
    result = decode(at(SENT - 60, SENT - 61), max_age=60)
    assert [stamp for _, stamp in result.rows] == [SENT - 60]
    assert ["60 s old" in letter.reason for letter, _ in result.invalid] == [True]


def test_a_dead_letter_is_never_stamped_in_the_future():
    [(_, stamp)] = decode([b"{}"], sent=4_000_000_000, time=None).invalid
    assert stamp <= time.time()


def counts(run):
    """Prism lists its own counters too."""
    found = ((each.key.metric, each.result) for each in run.result.metrics().query()["counters"])
    return {name.name: count for name, count in found if name.namespace.startswith("beam_robust")}


def test_a_message_that_the_broker_stamped_ahead_is_counted():
    assert counts(decode(at(MOMENT), sent=time.time() + 3600)) == {"rows": 1, "stamped_ahead": 1}


json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.datetimes().map(str),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(), inner, max_size=2),
    max_leaves=3,
)


@settings(max_examples=8)
@given(st.lists(st.binary() | json_values.map(lambda value: at(value)[0]), min_size=50))
def test_every_message_comes_out_once(payloads):
    result = decode(payloads)
    assert len(result.rows) + len(result.invalid) == len(payloads)
    assert all(json.dumps(row).encode() in payloads for row, _ in result.rows)


COLUMNS = {"k": str, "n": int, "x": float, "on": bool}


def test_a_batch_has_the_named_columns_and_its_earliest_rows_time():
    payloads = [
        b'{"at": 1700000002, "k": "a", "n": 7, "x": 2, "on": true, "other": 1}',
        b'{"at": "2023-11-14T22:13:20.25Z", "x": null}',
    ]
    rows = []
    for batch, stamp in decode(payloads, columns=COLUMNS).rows:
        assert batch.schema.types[:4] == ["string", "int64", "double", "bool"]
        assert stamp == min(batch["at"].to_pylist()).timestamp()
        rows += batch.to_pylist()
    assert sorted(rows, key=lambda row: row["at"]) == [
        dict.fromkeys(COLUMNS) | {"at": datetime.fromtimestamp(MOMENT + 0.25, UTC)},
        {"k": "a", "n": 7, "x": 2.0, "on": True, "at": datetime.fromtimestamp(MOMENT + 2, UTC)},
    ]


def test_without_a_time_field_a_batch_has_its_messages_times():
    [(batch, _)] = decode([b"{}"], time=None, columns={}).rows
    assert batch.to_pylist() == [{"event_time": datetime.fromtimestamp(SENT, UTC)}]


def test_a_value_of_another_type_costs_only_its_own_row():
    misfits = [("k", 7), ("n", 1.5), ("n", 2**63), ("n", True), ("x", "abc"), ("x", [1]), ("on", 1)]
    payloads = [json.dumps({"at": MOMENT, name: value}).encode() for name, value in misfits]
    result = decode([*payloads, *at(MOMENT)], columns=COLUMNS)
    assert [len(batch) for batch, _ in result.rows] == [1]
    reasons = {letter.row.encode(): letter.reason for letter, _ in result.invalid}
    for payload, (name, value) in zip(payloads, misfits, strict=True):
        assert reasons[payload].startswith(f"{name!r} holds {value!r}")


def test_a_long_bundle_gives_several_batches():
    payloads = [at(MOMENT - i)[0].ljust(MAX_MESSAGE_BYTES) for i in range(20)]
    batches = decode(payloads, columns={}).rows
    assert sum(len(batch) for batch, _ in batches) == 20
    assert max(len(batch) for batch, _ in batches) * MAX_MESSAGE_BYTES <= decoding._BATCH_BYTES


def test_batches_are_learned_as_a_plain_loop_learns_the_rows():
    events = streams.readings()
    payloads = [json.dumps({"k": k, "at": t, **row}).encode() for k, t, row in events]

    def build(pipeline):
        columns = {"k": str} | dict.fromkeys("aby", float)
        read = DecodeJson(time="at", columns=columns)
        batches = (pipeline | beam.Create(streams.shuffled(payloads)) | read).rows
        learn = LearnPerKey(
            RobustLinearRegression(), target="y", features=streams.FEATURES, key="k", time="at"
        )
        return {"predictions": (batches | learn).predictions}

    found = {
        (row["key"], row["event_time"].timestamp()): streams.comparable(row["prediction"])
        for batch in runners.run(build).predictions
        for row in batch.to_pylist()
    }
    verdicts, _ = streams.plain_loop(events)
    assert found == {(key, t): value for key in verdicts for t, value, _ in verdicts[key]}


@pytest.mark.parametrize("columns", [None, {}])
def test_rows_and_dead_letters_are_counted(columns):
    result = decode([*at(MOMENT, MOMENT, MOMENT), b"{"], columns=columns)
    assert counts(result) == {"rows": 3, "invalid": 1}
