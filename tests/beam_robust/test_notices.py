import json
import math
import random
from unittest import mock

import apache_beam as beam
import pytest
from apache_beam.testing import test_stream
from apache_beam.transforms.window import TimestampedValue
from apache_beam.utils.timestamp import Timestamp
from apache_beam.yaml import yaml_provider
from apache_beam.yaml.yaml_transform import YamlTransform

from beam_robust import SendNotices, ToNotices
from beam_robust.incidents import emit
from beam_robust.keyed import residents
from beam_robust.keyed.machine import Step
from beam_robust.notices.sending import KeepSendingFn
from river_ext import Notices, Receiver
from river_ext.notices import receiver
from tests.beam_robust import notices_golden as golden
from tests.beam_robust import runners
from tests.beam_robust.fleet.golden import restore
from tests.river_ext.notices.fleets import (
    DAY,
    HOUR,
    SECRET,
    START,
    as_they_come,
    noisy,
    silence,
    webhook,
)

OUTAGE = [each for n in range(30) for each in silence(f"k{n}", DAY + 60 * n, 20)]
RECORDS = sorted(noisy(15, 3) + OUTAGE, key=lambda each: each[0])


@pytest.fixture(autouse=True)
def _no_pauses(monkeypatch):
    monkeypatch.setattr(receiver, "PAUSES", ())


def by_a_loop():
    return sorted(as_they_come(Notices(1, target="y"), RECORDS))


def in_seconds(notices):
    return sorted(each.with_times(float) for each in notices)


def given_out(records, columnar):
    """As a fleet gives them."""
    emit([record for _, record in records], step := Step(0), columnar)
    return [each.value.value for each in step.outputs("test")]


@pytest.mark.parametrize("columnar", [False, True])
def test_a_batch_gives_the_notices_of_a_loop(columnar):
    records = random.Random(0).sample(RECORDS, len(RECORDS))

    def build(pipeline):
        halves = [given_out(records[half::2], columnar) for half in (0, 1)]
        inputs = tuple(pipeline | str(n) >> beam.Create(each) for n, each in enumerate(halves))
        return {"notices": (inputs | ToNotices(1, target="y")).notices}

    assert in_seconds(runners.run(build).notices) == by_a_loop()


def test_a_stream_gives_them_too_from_keys_out_of_step_and_with_no_memory(monkeypatch):
    monkeypatch.setattr(residents.RESIDENTS, "take", lambda _: None)
    rng, source = random.Random(0), test_stream.TestStream()
    delays = {record.key: rng.uniform(0, HOUR) for _, record in RECORDS}
    for until in range(START, START + 15 * DAY, 6 * HOUR):
        now = [each for each in RECORDS if 0 <= each[0] + delays[each[1].key] - until < 6 * HOUR]
        if now:
            source.advance_watermark_to(until)
            source.add_elements([TimestampedValue(each, until) for each in given_out(now, False)])
    source.advance_watermark_to_infinity()
    weigh = ToNotices(1, target="y", allowed_lateness=HOUR + 1)
    out = runners.run(lambda pipeline: (pipeline | source | weigh)._asdict(), streaming=True)
    assert in_seconds(out.notices) == by_a_loop() and len(out.state) == 1


def test_batches_that_go_on_from_each_others_state_give_them_too():
    told, state, start = [], [], 0
    for stop in (START + DAY + 10 * HOUR + 600, START + 2 * DAY, None):  # First, amid the outage.
        records = [each for each in RECORDS if start <= each[0] < (stop or math.inf)]

        def build(pipeline, records=records, state=state, stop=stop):
            saved = pipeline | "Saved" >> beam.Create(json.loads(json.dumps(state)))
            weigh = ToNotices(1, target="y", warm_start=saved, as_of=stop and stop - 1)
            return (pipeline | beam.Create(given_out(records, False)) | weigh)._asdict()

        out = runners.run(build)
        told, state, start = told + out.notices, out.state, stop
    assert in_seconds(told) == by_a_loop()


def test_a_stream_goes_on_from_what_was_stored():
    worker, saved = golden.weigher(), json.loads(golden.PATH.read_text())
    restore(worker, saved["stream"])
    golden.send(worker, golden.LATER)
    worker.advance(math.inf)
    loop = Notices.from_dict(saved["loop"])
    expected = as_they_come(loop, golden.LATER)
    assert in_seconds(worker.out["predictions"]) == sorted(expected)
    unbroken = as_they_come(Notices(1, target="y"), golden.EARLIER + golden.LATER)
    assert expected == unbroken[-len(expected) :] and max(each.keys for each in expected) == 6


def test_a_batch_sends_in_order_and_gives_out_what_was_not_taken():
    notices = [each.with_times(Timestamp) for each in by_a_loop()]
    with webhook(lambda message: 503 if len(hook.took) == 9 else 200) as hook:

        def build(pipeline):
            unsent = pipeline | beam.Create(notices) | SendNotices(hook.url)
            for step in pipeline.to_runner_api().components.transforms.values():
                assert SECRET not in f"{step.unique_name}{step.display_data}{step.annotations}"
            return {"unsent": unsent}

        sent = runners.run(build).unsent
    sent = hook.took + sent
    assert sorted(sent, key=str) == sorted((each.to_dict() for each in by_a_loop()), key=str)
    assert all({each["id"]: each["ended"] for each in sent}.values())


def test_a_stream_outlives_a_receiver_that_is_down_and_sends_when_it_is_drained():
    notices, answers = [each.with_times(Timestamp) for each in by_a_loop()[:4]], iter([503])
    source = test_stream.TestStream().add_elements(notices).advance_watermark_to_infinity()
    with webhook(lambda _: next(answers, 200)) as hook:
        url = hook.url
        send = SendNotices(lambda: url)
        out = runners.run(lambda pipeline: {"unsent": pipeline | source | send}, streaming=True)
    assert (len(hook.heard), len(hook.took), out.unsent) == (5, 4, [])


def test_what_is_owed_stays_in_state_until_a_retry_succeeds():
    kept, retry = [], mock.Mock()
    owed = mock.Mock(read=lambda: list(kept), add=kept.append, clear=kept.clear)
    messages = [each.to_dict() for each in by_a_loop()[:2]]
    with webhook(lambda _: 503) as hook:
        (sender := KeepSendingFn(Receiver(hook.url))).setup()
        for each in messages:
            sender.process(("", json.dumps(each).encode()), owed, retry, mock.Mock())
        sender.on_retry(owed, retry)
        assert (len(kept), len(hook.heard), retry.set.call_count) == (2, 2, 2)
        hook.answer = lambda _: 200
        sender.on_retry(owed, retry)
    assert (hook.took, kept, retry.set.call_count) == (messages, [], 2)


def test_yaml_tells_and_sends_with_the_url_from_the_environment(monkeypatch):
    names = {"ToNotices": "to_notices", "SendNotices": "send_notices"}
    provider = {name: f"beam_robust.integrations.yaml.{each}" for name, each in names.items()}

    def text(seconds):
        return Timestamp(seconds).to_rfc3339()

    rows = [
        each.with_times(text)._replace(feature="", actual=0.0, expected=0.0) for _, each in OUTAGE
    ]
    steps = [
        {"type": "Create", "config": {"elements": [each._asdict() for each in rows]}},
        {"type": "ToNotices", "input": "Create", "config": {"budget": 1}},
        {"type": "SendNotices", "input": "ToNotices.notices"},
    ]

    def build(pipeline):
        spec, providers = (
            {"type": "composite", "transforms": steps, "output": "SendNotices"},
            [yaml_provider.python(provider, None)],
        )
        return {"unsent": pipeline | YamlTransform(json.dumps(spec), providers) | beam.Reshuffle()}

    with webhook(lambda message: 400 if message["ended"] else 200) as hook:
        monkeypatch.setenv("BEAM_ROBUST_NOTIFY", hook.url)
        [unsent] = runners.run(build).unsent
    assert [each["keys"] for each in hook.took] == [1, 5, 25]
    assert (unsent.keys, unsent.ended) == (30, True)


def test_the_wrong_input_is_named():
    with pytest.raises(Exception, match=r"takes incidents, and this has no \['id'"):
        runners.run(lambda pipeline: (pipeline | beam.Create([{"key": 1}]) | ToNotices())._asdict())
    with pytest.raises(TypeError, match="of a monitor"):
        (runners.pipeline() | beam.Create([]),) * 8 | ToNotices()
