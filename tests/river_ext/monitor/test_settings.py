"""What the owner tells a tracker: a least size and length, and planned periods."""

import math
import pickle

import numpy as np
import pytest

from river_ext.monitor import Tracker
from river_ext.monitor.state import VALUES


def alerts(tracker, errors, minutes=None):
    """The kind and the minute of each, for a model that expects 0 and filters from 5 on."""
    minutes = range(len(errors)) if minutes is None else minutes
    noise = np.random.default_rng(0).normal(size=len(errors))
    told = [
        each
        for minute, y in zip(minutes, errors + noise, strict=True)
        for each in tracker.add(60 * minute, abs(y) / 5, actual=y, expected=0, watched=VALUES)
    ]
    return [(each.kind, each.alert_at / 60) for each in told if each.open]


def test_an_alert_waits_for_the_least_size():
    tracker, errors = Tracker(), np.zeros(2000)
    tracker.least_size = 50
    errors[1000:1005], errors[1500:1505], errors[1505] = 30, 40, 60
    assert alerts(tracker, errors) == [("burst", 1505)]


def test_an_alert_waits_for_the_least_length():
    tracker, errors = Tracker(), np.zeros(2000)
    tracker.least_length = 1800
    errors[1000:1020], errors[1500:1540] = 30, 30
    assert alerts(tracker, errors) == [("burst", 1530)]
    assert tracker.advance(60 * 2028) == []
    assert [each.alert_at for each in tracker.advance(60 * 2030)] == [60 * 2029]


@pytest.mark.parametrize(
    "restored",
    [
        lambda tracker: tracker,
        lambda tracker: Tracker.from_bytes(None, tracker.to_bytes()),
        lambda tracker: pickle.loads(pickle.dumps(tracker)),
    ],
    ids=["live", "bytes", "pickle"],
)
def test_planned_rows_are_not_told_and_planned_time_is_no_silence(restored):
    tracker, errors = Tracker(), np.zeros(2000)
    for start, end in [(1200, 1300), (1000, 1250), (2002, 5000), (1000, 1250)]:
        tracker.excuse(60 * start, 60 * end)
    tracker.advance(0)
    errors[1000:1300], errors[1600] = 60, 60
    tracker = restored(tracker)
    assert [each for each in alerts(tracker, errors) if each[1] >= 1000] == [("spike", 1600)]
    assert tracker.silence_due == 60 * 5007
    tracker.planned = ()
    assert tracker.silence_due == 60 * 2009


def test_a_period_that_is_planned_twice_changes_nothing():
    tracker = Tracker()
    alerts(tracker, np.zeros(1000))
    tracker.excuse(6000, 9000)
    alerts(tracker, np.zeros(1000), range(1000, 2000))
    before = tracker.to_bytes()
    tracker.excuse(6000, 9000)
    assert tracker.to_bytes() == before


@pytest.mark.parametrize("period", [(2, 1), (math.nan, 1), (1, math.nan)])
def test_a_period_must_be_in_order(period):
    with pytest.raises(ValueError, match="planned period"):
        Tracker().excuse(*period)
