import json
from datetime import UTC, datetime

import apache_beam as beam
import pytest
from apache_beam.utils.timestamp import Timestamp

from beam_robust.cli import parameters
from beam_robust.cli.reading.request import Request
from beam_robust.cli.reading.streams import Stream, _ConvertFn
from beam_robust.streams import decoding, kafka
from tests.beam_robust import runners
from tests.beam_robust.cli.command import LEARN, refusal


def test_messages_may_nest_their_fields_and_split_their_key_and_time():
    request = Request(key="site,unit, no", time=("date", "hour"), target="m.y", features=())
    reader = _ConvertFn(Stream(url="kafka://localhost:9092/rows").plan(request))
    message = {"site": "A", "unit, no": 7, "date": "2024-03-25", "hour": 8, "m": {"y": 1.5}}
    reader.start_bundle()
    for sent in (message, message | {"m": {"y": "2 kW"}}):
        assert not list(reader.process(json.dumps(sent), Timestamp(0)))
    outputs = {output.tag: output.value.value for output in reader.finish_bundle()}
    assert outputs["valid"].select(["site,unit, no", "date", "m.y"]).to_pylist() == [
        {"site,unit, no": "A/7", "date": datetime(2024, 3, 25, 8, tzinfo=UTC), "m.y": 1.5}
    ]
    assert outputs["invalid"]["reason"].to_pylist() == ["'m.y' has a unit, unlike its other cells"]


def test_each_message_comes_out_once_and_is_parsed_by_the_reader_of_files_alone(monkeypatch):
    good = [b'{"t": 1700000000, "y": 1}', b'\xef\xbb\xbf{\n "t": 1700000001,\n "y": 2\n}\r\n']
    bad = [None, b" ", "\u00a0".encode(), b"\xff", b"{no", b"[1]", b"[" * 10**5, b"1" * 10**6]
    bad += [b'{"t": 1, "y": "\\ud800"}', good[0] + b"\n" + good[0]]
    topic = beam.Create([(None, message) for message in good + bad])
    monkeypatch.setattr(kafka, "ReadFromKafka", lambda *_, **__: topic)
    monkeypatch.setattr(decoding, "jiter", None)
    stream = Stream(url="kafka://localhost:9092/rows")
    plan = stream.plan(Request(key=None, time=("t",), target="y", features=()))
    rows = runners.run(lambda pipeline: stream.read(pipeline, plan)._asdict())
    assert sorted(y for batch in rows.valid for y in batch["y"].to_pylist()) == [1, 2]
    assert sum(map(len, rows.invalid)) == len(bad)


TOPIC = "kafka://127.0.0.1:9092/farm"
JAAS = "sasl.jaas.config=org.PlainLoginModule required username=me"


@pytest.mark.parametrize("command", [LEARN, "predict farm.csv --models old"])
@pytest.mark.parametrize(
    "url",
    [
        "kafka://me:hunter2@127.0.0.1:9092/farm",
        "kafka://me:a/hunter2@127.0.0.1:9092/farm",
        "kafka://me:hunter2@127.0.0.1:9092",
        "KAFKA://me:hunter2@127.0.0.1:9092/farm",
        "kafka+ssl://me:hunter2@127.0.0.1:9092/farm",
        "kafak://me:hunter2@127.0.0.1:9092/farm",
        f"{TOPIC}?sasl.password=hunter2",
    ],
)
def test_a_password_in_a_url_is_refused_and_not_quoted(command, url):
    message = refusal(command.replace("farm.csv", url))
    assert "a password goes in no URL" in message
    assert "hunter2" not in message


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        ("--kafka-config ssl.key.password:hunter2", "NAME=VALUE"),
        ("--kafka-config ssl.key.password hunter2", "NAME=VALUE"),
        ("--kafka-config ssl.key.password:hunter2==", "NAME=VALUE"),
        ("--kafka-config ssl.key.password= hunter2", "the only INPUT"),
        ("--kafka-confg ssl.key.password=hunter2", "--kafka-config"),
        ("--kafka_config=ssl.key.password=hunter2", "--kafka-config"),
        (f"--kafka-config {JAAS} password=hunter2;", "is of the form"),
        (f"--kafka-config '{JAAS} password hunter2;'", "is of the form"),
        (f"--kafka-config '{JAAS} password=my hunter2;'", "is of the form"),
    ],
)
def test_a_mistyped_setting_is_refused_and_not_quoted(mistake, cause):
    message = refusal(f"{LEARN.replace('farm.csv', TOPIC)} {mistake}")
    assert cause in message
    assert "hunter2" not in message


def test_sound_urls_and_settings_are_taken():
    for url in [TOPIC, "kafka://a:1,b.c-d:2,[::1]:3/my.topic_1/", "s3://b/10:00@x", "kafka.csv"]:
        assert parameters.source(url) == url
    for text in [f'{JAAS} password="a \\" b=;";', "client.id=", "ssl.key.password=a=b"]:
        assert "=".join(parameters.setting(text)) == text


@pytest.mark.parametrize("runner", ["", "--runner PortableRunner"])
def test_pubsub_names_the_runners_that_can_read_it(runner):
    line = LEARN.replace("farm.csv", "pubsub://projects/farm/subscriptions/rows")
    assert "Pub/Sub needs --runner DataflowRunner, or DirectRunner" in refusal(f"{line} {runner}")
