import datetime
import decimal
import json

import apache_beam as beam
import numpy as np
from apache_beam.utils.timestamp import MIN_TIMESTAMP, Timestamp
from hypothesis import given
from hypothesis import strategies as st

import river_ext
from beam_robust import Invalid
from beam_robust.streams import to_json
from beam_robust.streams.encoding import to_message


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
