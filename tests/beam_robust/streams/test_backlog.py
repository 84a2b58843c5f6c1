"""When the watermark is held. tests/engine/test_kafka_source.py shows what that saves."""

import time

import pytest
from apache_beam.utils import windowed_value

from beam_robust.streams.backlog import NoticeBacklogFn

OLD = [86_400 - age for age in range(200)]
IN_PLACE = "at the epoch"


@pytest.mark.parametrize(
    ("bundles", "held"),
    [
        ([OLD], []),
        ([[-3000], OLD], [IN_PLACE, 86_380]),
        ([[-3000, *OLD], OLD], [IN_PLACE, 86_380]),
        ([OLD, [0], OLD], [86_380]),
        ([[0], [-3000], [0], [-3000]], []),
        ([[-3000], [-3000], [0]], [IN_PLACE]),
        ([[0] * 200], []),
        ([[0] * 200 + [86_400] * 10], []),
        ([[0], [86_400] * 10], []),
    ],
    ids=[
        *("a backlog", "after one ahead", "with one ahead", "after one of the present"),
        *("a fast clock on a live topic", "a fast clock from the start"),
        *("live", "a slow clock", "a quiet topic"),
    ],
)
def test_only_a_backlog_behind_a_record_of_the_present_is_held(bundles, held, monkeypatch):
    monkeypatch.setattr(NoticeBacklogFn, "_latest", 0)
    notice, now, found = NoticeBacklogFn(), int(time.time()), []
    for ages in bundles:
        notice.start_bundle()
        for age in ages:
            notice.process(b"", windowed_value.create(b"", (now - age) * 10**6, ()))
        stamps = [float(each.timestamp) for each in notice.finish_bundle()]
        found += [now - stamp if stamp else IN_PLACE for stamp in stamps]
    assert found == held
