"""The sources and sinks refuse bad options at once. tests/engine runs them on a broker."""

import math

import pytest

from beam_robust.streams import (
    ReadJsonFromKafka,
    ReadJsonFromPubSub,
    WriteJsonToKafka,
    WriteJsonToPubSub,
)

SERVERS = "127.0.0.1:9092"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("time", 3),
        ("time_unit", "ns"),
        ("max_future", -1),
        ("max_age", math.nan),
        ("start", "yesterday"),
        ("columns", ["wind"]),
        ("columns", {"wind": "float"}),
        ("columns", {"event_time": float}),
        ("stop_after", 0),
        ("stop_after", math.inf),
    ],
)
def test_a_bad_option_is_named(name, value):
    with pytest.raises((TypeError, ValueError), match=f"^{name} must be"):
        ReadJsonFromKafka(SERVERS, "readings", **{name: value})


@pytest.mark.parametrize("transform", [ReadJsonFromKafka, WriteJsonToKafka])
def test_kafka_needs_servers_and_one_topic(transform):
    with pytest.raises(ValueError, match=r"^servers must be"):
        transform("", "readings")
    with pytest.raises(ValueError, match=r"^topic must be"):
        transform(SERVERS, ["a", "b"])


@pytest.mark.parametrize("transform", [ReadJsonFromPubSub, WriteJsonToPubSub])
def test_pubsub_needs_a_full_path(transform):
    with pytest.raises(ValueError, match="projects/<project>"):
        transform("readings")


def test_a_bounded_read_cannot_commit_offsets():
    with pytest.raises(ValueError, match=r"^group must be None with stop_after"):
        ReadJsonFromKafka(SERVERS, "readings", group="fleet", stop_after=5)


@pytest.mark.parametrize("transform", [ReadJsonFromKafka, WriteJsonToKafka])
def test_a_password_among_the_servers_is_refused_and_not_quoted(transform):
    with pytest.raises(ValueError, match="no user or password") as refusal:
        transform(f"me:hunter2@{SERVERS}", "readings")
    assert "hunter2" not in str(refusal.value)
