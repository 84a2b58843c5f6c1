import json
import time

import apache_beam as beam
import pytest
from apache_beam.transforms.window import TimestampedValue
from hypothesis import given, settings
from hypothesis import strategies as st

from beam_robust.streams.decoding import MAX_MESSAGE_BYTES, MAX_QUOTED_BYTES, DecodeJson
from tests.beam_robust import runners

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
