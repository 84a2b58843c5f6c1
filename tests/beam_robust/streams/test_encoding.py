import datetime
import decimal
import json

import apache_beam as beam
import numpy as np
import pyarrow as pa
from apache_beam.utils.timestamp import MIN_TIMESTAMP, Timestamp
from hypothesis import given
from hypothesis import strategies as st

import river_ext
from beam_robust import Invalid
from beam_robust.streams import to_json
from beam_robust.streams.encoding import encoded, to_message
from tests.beam_robust import runners


def strict(text):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(text, parse_constant=refuse)


def nested(leaves):
    return st.recursive(
        st.none() | st.booleans() | st.integers() | st.text() | leaves,
        lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
        max_leaves=10,
    )


@given(nested(st.floats(allow_nan=False, allow_infinity=False)))
def test_plain_data_comes_back_unchanged(value):
    assert strict(to_json(value)) == value


def test_other_types():
    row = beam.Row(
        gaps=np.array([np.nan, np.inf, 1.5]),
        count=np.int64(3),
        day=datetime.date(2024, 2, 29),
        price=decimal.Decimal("1.10"),
        untimed=MIN_TIMESTAMP,
    )
    assert strict(to_json(Invalid(("a", 1), Timestamp(0), "why", row))) == {
        "key": ["a", 1],
        "event_time": "1970-01-01T00:00:00.000000Z",
        "reason": "why",
        "row": {
            "gaps": [None, None, 1.5],
            "count": 3,
            "day": "2024-02-29",
            "price": "1.10",
            "untimed": None,
        },
    }


def test_a_records_key_is_its_messages_key():
    keys = [to_message(Invalid(key, Timestamp(0), "", {}))[0] for key in ["é", 7, ("a", 1), None]]
    assert keys == ["é".encode(), b"7", b'["a",1]', None]
    assert to_message({"n": 1}) == (None, b'{"n":1}')


def test_a_model_read_back_from_its_message_continues_as_the_original():
    rng = np.random.default_rng(0)
    rows = [({"x": x}, 2 * x + rng.normal()) for x in rng.normal(size=100).tolist()]
    model = river_ext.RobustLinearRegression()
    for x, y in rows[:50]:
        model.learn_one(x, y)

    key, payload = to_message(("T1", model.to_dict()))
    restored = river_ext.from_dict(strict(payload)["value"])

    assert key == b"T1"
    for x, y in rows[50:]:
        assert restored.observe_one(x, y) == model.observe_one(x, y)


def send(records, limit=1000, keyed=True):
    def build(pipeline):
        messages, unsent = encoded(pipeline | beam.Create(records), limit, keyed=keyed)
        return {"messages": messages, "unsent": unsent}

    return runners.run(build)


def test_a_record_over_the_limit_is_a_dead_letter_and_the_others_are_sent():
    room = 1000 - len('a{"key":"a","value":""}')
    result = send([("a", "x" * room), ("b", "x" * (room + 1)), ("c", "é" * room)])
    assert [key for key, _ in result.messages] == [b"a"]
    letters = {letter.key: letter for letter in result.unsent}
    assert letters.keys() == {"b", "c"}
    assert letters["b"].reason == "a message of 1,001 bytes is over the limit of 1,000"
    assert letters["b"].row.startswith('{"key":"b"')


def test_a_dead_letter_can_itself_be_sent():
    [letter] = send([("\0" * 2**20, '"' * 2**20)], limit=10**6).unsent
    assert len(send([letter], limit=10**6).messages) == 1


def test_a_batch_is_sent_as_its_rows():
    batch = pa.record_batch({"key": ["a", "b"], "score": [1.5, float("nan")]})
    sent = send([batch], keyed=False).messages
    assert sorted(sent) == [b'{"key":"a","score":1.5}', b'{"key":"b","score":null}']


def test_a_lone_surrogate_is_escaped():
    assert strict(to_message({"key": "\ud800"})[1]) == {"key": "\ud800"}


def test_the_messages_keep_the_name_by_which_flink_restores_their_writer():
    pipeline = runners.pipeline()
    encoded(pipeline | beam.Create([{}]), 1000, keyed=True)
    names = {each.unique_name for each in pipeline.to_runner_api().components.pcollections.values()}
    assert "6Encode.None" in names
