import json
import random
from datetime import UTC, datetime, timedelta, timezone

import pytest

from river_ext import Notices
from tests.river_ext.notices.fleets import DAY, HOUR, START, as_they_come, noisy, silence, trouble


def firsts(told):
    first = {}
    for each in told:
        first.setdefault(each.id, each)
    return list(first.values())


def test_a_small_fleet_is_told_each_alert_at_once_and_then_its_end():
    records = [each for day in range(60) for each in trouble(day % 5, day * DAY, [60 - day, 1])]
    routine = [(t, each._replace(alert_at=None)) for t, each in trouble("x", 7 * HOUR, [99])]
    told = as_they_come(Notices(target="power"), records + routine)
    assert [each.ended for each in told] == [False, True] * 60
    assert [each.at for each in told[::2]] == [START + day * DAY for day in range(60)]
    assert (
        told[1].text
        == "power was too high in 2 rows over 1 hour: at worst 50 where 10 was expected."
    )


@pytest.mark.parametrize(("a_day", "budget"), [(20, 3), (100, 3), (40, 10), (20, 0.5)])
def test_a_noisy_fleet_keeps_to_its_budget_and_its_grave_faults_are_told(a_day, budget):
    onsets = {f"broken{i}": (20 + 7 * i) * DAY + 5 * HOUR for i in range(5)}
    faults = [each for key, at in onsets.items() for each in trouble(key, at, [9] * 300)]
    told = as_they_come(Notices(budget), noisy(a_day, 60) + faults)
    later = [each for each in firsts(told) if each.at > START + 15 * DAY]
    assert 0.6 * budget < (len(later) - len(onsets)) / 45 < 1.35 * budget
    for key, onset in onsets.items():
        assert min(each.at for each in told if each.key == key) <= START + onset + 24 * HOUR


def test_an_alert_that_was_held_back_is_told_once_it_has_grown():
    usual = [each for n in range(56) for each in trouble(n, n * 3 * HOUR, [20 + n % 7])]
    told = as_they_come(Notices(), usual + trouble("slow", 7 * DAY, [1] * 100))
    first, end = (each for each in told if each.key == "slow")
    assert first.at == end.at == START + 7 * DAY + 31 * HOUR


def test_a_limit_and_the_worst_of_a_rare_kind_pass_a_spent_budget():
    glitches = [each for n in range(99) for each in trouble(n, n * HOUR, [100], "spike")]
    limits = [each for n in range(50, 99) for each in trouble("tank", n * HOUR + 1, [1], "limit")]
    told = firsts(as_they_come(Notices(), glitches + limits + silence("dead", 80 * HOUR, 12)))
    kinds = [each.kind for each in told]
    assert (kinds.count("spike"), kinds.count("limit"), kinds.count("silence")) == (21, 49, 1)


def test_two_limits_of_a_key_are_two_notices_and_a_long_one_is_told_once():
    def excursion(key, column, rows):
        first, *_, last = trouble(key, 0, [1] * rows, "limit")
        return [(t, e._replace(id=key + column, feature=column)) for t, e in (first, last)]

    records = excursion("a", "heat", 2) + excursion("a", "load", 2) + excursion("b", "heat", 99)
    told = as_they_come(Notices(), records)
    assert sorted((each.keys, each.ended) for each in told) == [
        (keys, ended) for keys in (1, 2) for ended in (False, True)
    ]


def test_a_storm_is_one_notice_that_is_told_again_as_it_widens():
    outage = [each for n in range(280) for each in silence(f"k{n}", 12 * n, 40)]
    own = trouble("own", 20 * HOUR, [30] * 5)
    told = as_they_come(Notices(), outage + own)
    storm = [each for each in told if each.kind == "silence"]
    assert [(each.keys, each.ended) for each in storm] == [
        *((keys, False) for keys in (1, 5, 25, 125)),
        (280, True),
    ]
    assert {(each.id, each.at) for each in storm} == {(storm[0].id, START + 10 * HOUR)}
    assert storm[-1].text == (
        "No reading came for 40 hours. "
        "Alerts began together on 280 keys, among them 'k0', 'k1' and 'k2'."
    )
    assert [each.keys for each in told if each.key == "own"] == [1, 1]


def test_an_alert_that_goes_on_after_its_end_was_told_is_told_anew():
    notices, (*_, closed), longer = Notices(), *(trouble("a", 0, [1] * rows) for rows in (2, 9))
    told = as_they_come(notices, [*longer[:2], closed]) + as_they_come(notices, longer)
    assert [each.ended for each in told] == [False, True] * 2 and len(firsts(told)) == 2


def test_alerts_that_begin_apart_are_not_a_storm():
    records = trouble("a", 0, [5] * 50, every=60) + trouble("b", 600, [5] * 50, every=60)
    assert [each.keys for each in firsts(as_they_come(Notices(), records))] == [1, 1]
    assert [each.keys for each in as_they_come(Notices(together=900), records)] == [1, 2]


@pytest.mark.parametrize("glitch", [2, 100])
def test_a_fault_is_not_buried_by_a_glitch_that_came_with_it(glitch):
    records = trouble("glitch", 0, [glitch], "spike") + trouble("fault", 0, [1] * 99, "spike")
    told = as_they_come(notices := Notices(), records[:-1])
    assert [(each.key, each.keys) for each in firsts(told)] == [("glitch", 2), ("fault", 1)]
    assert firsts(told)[1].at == START + 15 * HOUR
    assert [each.key for each in notices.open_notices] == ["fault"]


@pytest.mark.parametrize("seed", range(3))
def test_thirty_daily_runs_and_one_long_run_tell_what_a_live_loop_does(seed):
    rng, records = random.Random(seed), noisy(25, 30, seed, step=600)
    for storm in range(8):
        at = rng.randrange(1, 28) * DAY - rng.choice([60, 10 * HOUR, 11 * HOUR])
        for key in range(rng.choice([2, 30])):
            name, start = f"s{storm}-{key}", at + 30 * rng.randrange(20)
            rows = rng.choice([12, 20, 300])
            records += silence(name, start, rows) if storm % 2 else trouble(name, start, [2] * rows)
    records, end = [each for each in records if each[0] < START + 30 * DAY], START + 30 * DAY - 1

    live = Notices()
    expected = sorted(as_they_come(live, records) + live.add([], t=end))
    assert len(expected) > 150 and max(each.keys for each in expected) > 10

    long = Notices()
    assert (
        sorted(long.add(rng.sample([each for _, each in records], len(records)), end)) == expected
    )

    daily, told = Notices(), []
    for day in range(START, end, DAY):
        daily = Notices.from_dict(json.loads(json.dumps(daily.to_dict())))
        today = [each for time, each in records if day <= time < day + DAY]
        told += daily.add(today + rng.sample(today, 5), t=day + DAY - 1)  # Some come twice.
    assert sorted(told) == expected
    assert daily.open_notices == long.open_notices == live.open_notices != []


def test_it_remembers_only_a_week_and_what_is_open():
    notices, sizes = Notices(), []
    for week in range(8):
        moved = [(t + week * 7 * DAY, each) for t, each in noisy(20, 7, week)]
        shift = week * 7 * DAY
        incidents = [e.with_times(shift.__add__)._replace(id=e.id + str(week)) for _, e in moved]
        notices.add(incidents, t=START + shift + 7 * DAY)
        sizes.append(len(json.dumps(notices.to_dict())))
    assert sizes[-1] < 1.3 * sizes[1]


@pytest.mark.parametrize("zone", [None, timezone(timedelta(hours=2))])
def test_times_come_back_as_they_were_given(zone):
    def dated(seconds):
        moment = datetime.fromtimestamp(seconds, zone or UTC)
        return moment.replace(tzinfo=zone)

    [notice] = Notices().add([trouble(("site", 1), 0, [5])[0][1].with_times(dated)])
    assert (notice.at, notice.at.tzinfo, notice.key) == (dated(START), zone, ("site", 1))
    assert json.loads(json.dumps(notice.to_dict()))["at"] == "2024-01-01T00:00:00.000000Z"


def test_bad_options_and_snapshots_are_refused():
    with pytest.raises(ValueError, match="budget must be from"):
        Notices(0)
    with pytest.raises(ValueError, match="only version 3"):
        Notices.from_dict(Notices().to_dict() | {"version": 4})
    with pytest.raises(ValueError, match="damaged"):
        Notices.from_dict(Notices().to_dict() | {"storms": [{}]})


def test_alerts_in_the_same_microsecond_are_weighed_together():
    records = [trouble(key, 0.5 + key * 3e-7, [9])[0][1] for key in range(2)]
    assert records[0].start != records[1].start
    assert [each.keys for each in Notices().add(records)] == [2]
