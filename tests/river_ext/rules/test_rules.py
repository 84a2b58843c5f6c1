"""Limits, planned work and what is worth an alert, in a monitor's loop."""

import json
import math
import pickle
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from river_ext import (
    Monitor,
    RobustChannels,
    RobustForecaster,
    RobustLinearRegression,
    Rule,
    Status,
)
from river_ext.rules import Rulebook
from tests.river_ext.monitor.sensor import ROW, STEP, alerts, during, incidents, readings


def limits(*arguments, **options):
    found = incidents(*arguments, **options)
    return sorted((each for each in found if each.kind == "limit"), key=lambda each: each.start)


def work(first, stop, **fields):
    return Rule(start=STEP * first, end=STEP * stop, **fields)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("side", [1, -1])
def test_a_noisy_creep_past_a_limit_is_one_alert_at_its_first_row(seed, side):
    X, noise = readings(seed=seed)
    y = 75 - 27 * np.cos(2 * np.pi * ROW / 2000) + (noise - 50) / 2
    rule = Rule(high=100) if side > 0 else Rule(low=-100)
    found = limits(X, side * y, rules=[rule])
    assert len(found) == 3
    for turn, each in enumerate(found):
        rows = np.flatnonzero((y > 100) & (turn == ROW // 2000))
        assert (each.alert_at, each.start, each.end) == (rows[0], rows[0], rows[-1])
        assert (each.rows, each.actual) == (len(rows), side * y[rows].max())
        assert (each.expected, each.open) == (side * 100, False)


def test_a_limit_is_told_however_usual_early_or_slight_the_excursion():
    X, y = readings()
    y[::100] = 70.001
    rules = [Rule(high=70, sensitivity=0.1, least_size=1000, least_length=timedelta(days=1))]
    assert [each.alert_at for each in limits(X, y, rules=rules)] == ROW[::100].tolist()


def test_the_limit_itself_and_a_missing_value_are_inside():
    X, y = readings(rows=300)
    y[100], y[200] = 70, math.nan
    assert limits(X, y, rules=[Rule(high=70)]) == []


def test_a_limit_may_be_on_a_feature_or_a_channel():
    X, y = readings(explained=True, rows=400)
    X["load"][300:303] = 9, 11, 10
    rules = [Rule(column="load", high=8)]
    [of_feature] = limits(X, y, rules=rules)
    assert (of_feature.feature, of_feature.rows, of_feature.actual) == ("load", 3, 11)
    [of_channel] = limits(X | {"y": y}, np.full(400, np.nan), model=RobustChannels(), rules=rules)
    assert of_channel.channels == (("load", 11, 8),)


def test_a_limit_on_an_unknown_column_is_named():
    with pytest.warns(UserWarning, match="'lod', which x lacks"):
        limits(*readings(explained=True, rows=10), rules=[Rule(column="lod", high=8)])


def test_lifting_a_limit_closes_its_excursion():
    monitor = Monitor(RobustLinearRegression(), rules=[Rule(high=1)])
    [raised] = monitor.observe_one({}, 2.0, t=0)[1]
    assert monitor.open_incidents == [raised]
    monitor.rules = [*monitor.rules, Rule(high=math.inf)]
    assert monitor.observe_one({}, 2.0, t=1)[1] == [raised._replace(open=False)]


@pytest.mark.parametrize("explained", [False, True])
def test_planned_rows_are_predicted_and_leave_the_model_as_missing_ones_do(explained):
    X, y = readings(explained, rows=1500)
    kind, inside = RobustLinearRegression if explained else RobustForecaster, slice(1000, 1300)
    y[inside] -= 60
    monitor = Monitor(kind(), rules=[work(1000, 1300), Rule(low=10)])
    verdicts, told = monitor.observe_many(X, y, t=STEP * ROW[:1500])
    y[inside] = math.nan
    plain, _ = Monitor(kind()).observe_many(X, y, t=STEP * ROW[:1500])
    assert np.flatnonzero(verdicts.status == Status.PLANNED).tolist() == list(range(1000, 1300))
    np.testing.assert_array_equal(verdicts.prediction, plain.prediction)
    assert [each for each in told if 1000 <= (each.alert_at or 0) / STEP < 1400] == []


def test_a_planned_outage_is_no_silence_until_it_overruns():
    X, y = readings(rows=1200)
    for gap, count in ((300, 0), (500, 1)):
        t = ROW[:1200] + gap * (ROW[:1200] >= 1000)
        found = alerts(X, y, t, after=900, rules=[work(1000, 1300)])
        assert [(each.kind, each.alert_at >= 1300) for each in found] == [("silence", True)] * count


@pytest.mark.parametrize("marked", [False, True])
def test_past_periods_that_are_marked_as_planned_leave_the_keys_habits(marked):
    X, y = readings(explained=True, rows=3000)
    onsets = range(400, 2500, 288)  # Each night.
    for onset in [*onsets, 2704]:
        y[onset : onset + 5] += 50
    monitor = Monitor(RobustLinearRegression())
    monitor.observe_many({"load": X["load"][:2600]}, y[:2600], t=STEP * ROW[:2600])
    monitor = Monitor.from_dict(monitor.to_dict())
    monitor.rules = [work(onset, onset + 5) for onset in onsets] * marked
    _, told = monitor.observe_many({"load": X["load"][2600:]}, y[2600:], t=STEP * ROW[2600:3000])
    assert any(each.alert_at == STEP * 2704 for each in told) == marked


def test_a_least_size_and_length_hold_back_only_what_is_less():
    X, y = readings(explained=True)
    y += 15 * during(1000, 1040) + 400 * during(2500, 2501) + 900 * during(4200, 4240)

    def raised(**settings):
        found = alerts(X, y, after=900, rules=[Rule(**settings)])
        return [each.alert_at for each in found if each.kind in ("spike", "burst", "level shift")]

    assert raised(least_size=0) == [1000, 2500, 4200]
    assert raised(least_size=100) == [2500, 4200]
    assert raised(least_length=10 * STEP) == [1010, 4210]
    assert raised(least_size=100, key="another") == [1000, 2500, 4200]


def test_a_rules_sensitivity_holds_until_the_rule_goes():
    X, y = readings()
    y += np.random.default_rng(1).standard_t(3, len(y))
    assert alerts(X, y, rules=[Rule(sensitivity=10)]) == alerts(X, y, sensitivity=10)
    assert alerts(X, y) != alerts(X, y, sensitivity=10)
    monitor = Monitor(RobustLinearRegression(), sensitivity=2, rules=[Rule(sensitivity=10)])
    monitor.advance(0)
    monitor = Monitor.from_dict(monitor.to_dict())
    monitor.rules = []
    monitor.advance(1)
    assert monitor.sensitivity == monitor._tracker.sensitivity == 2


def troubled():
    X, y = readings(explained=True, rows=400)
    y[100:110] += 40
    y[200:260] -= 80
    X["load"][300:305] = 9
    rules = [Rule(low=20, high=75, least_size=3), Rule(column="load", high=8), work(190, 230)]
    return X, y, STEP * ROW[:400], Monitor(RobustLinearRegression(), key="tank", rules=rules)


@pytest.fixture(scope="module")
def one_by_one():
    X, y, t, monitor = troubled()
    rows = zip(X["load"], y, t, strict=True)
    found = [monitor.observe_one({"load": x}, target, t=at) for x, target, at in rows]
    return [verdict for verdict, _ in found], [each for _, told in found for each in told]


@given(cuts=st.sets(st.integers(1, 399), max_size=4), pickled=st.booleans())
def test_batches_and_snapshots_change_nothing(one_by_one, cuts, pickled):
    (X, y, t, monitor), verdicts, told = troubled(), [], []
    for rows in np.split(ROW[:400], sorted(cuts)):
        found = monitor.observe_many({"load": X["load"][rows]}, y[rows], t=t[rows])
        verdicts, told = verdicts + [found[0][row] for row in range(len(rows))], told + found[1]
        if pickled:
            monitor = pickle.loads(pickle.dumps(monitor))
        else:
            monitor = Monitor.from_dict(json.loads(json.dumps(monitor.to_dict(), allow_nan=False)))
    assert (verdicts, told) == one_by_one
    assert sum(each.kind == "limit" and each.open for each in told) >= 3


def test_the_narrowest_rule_holds_and_then_the_latest():
    book = Rulebook.of(
        [
            Rule(key="pump 1", high=1),
            Rule(key="pump *", high=2, low=-2),
            Rule(key="* 3", high=3),
            Rule(key="a[1]?*", high=4),
            Rule(key=7, high=7),
            Rule(high=9),
        ]
    )
    highs = {"pump 1": 1, "pump 2": 2, "pump 3": 3, "a[1]?": 4, "a1x": 9, 7: 7, "7": 7, "pump": 9}
    assert {key: book.terms(key).bounds[None, 1] for key in highs} == highs
    assert book.terms("pump 1").bounds[None, -1] == -2


@given(st.lists(st.tuples(st.sampled_from([None, "a", "*", "b"]), *[st.integers(0, 12)] * 2)))
def test_a_time_is_planned_if_any_period_of_its_key_holds_it(periods):
    rules = [Rule(key=key, start=start, end=start + length) for key, start, length in periods]
    expected = [
        any(rule.key != "b" and rule.start <= time < rule.end for rule in rules)
        for time in range(26)
    ]
    assert Rulebook.of(rules).terms("a").is_planned(np.arange(26)).tolist() == expected


def test_a_time_may_be_given_in_any_usual_way():
    when = datetime(2024, 3, 1, 8, tzinfo=UTC)
    for start in (when, when.replace(tzinfo=None), "2024-03-01T09:00+01:00", when.timestamp()):
        assert Rule(start=start, end="2025-01-01").start == when.timestamp()


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"key": "a"}, "needs a limit, a period"),
        ({"start": 0}, "a start, an end"),
        ({"start": 0, "end": 1, "high": 1}, "at most a key"),
        ({"start": 2, "end": 1}, "start 2 is past end 1"),
        ({"start": "soon", "end": 1}, "start must be a datetime"),
        ({"low": 2, "high": 1}, "low 2 is past high 1"),
        ({"high": math.nan}, "high must be"),
        ({"high": "hot"}, "high must be"),
        ({"column": "a", "least_size": 1}, "needs low or high"),
        ({"sensitivity": 11}, "sensitivity must be"),
        ({"least_length": -1}, "least_length must be"),
        ({"max": 1}, "no 'max', but key, column"),
    ],
)
def test_a_mistake_is_named(fields, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Monitor(RobustLinearRegression(), rules=[fields])
