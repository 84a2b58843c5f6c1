"""What rules and peers stored still opens, and goes on."""

import json

import pytest

import river_ext
from tests.beam_robust.fleet import rules_golden
from tests.beam_robust.fleet.golden import FOLDER, restore
from tests.beam_robust.fleet.rules_golden import EVENTS, LEARNED
from tests.beam_robust.fleet.streams import START, by_key

GOLDEN = json.loads((FOLDER / "rules_v3.json").read_text())


def limits(told):
    return [(it.key, it.start, it.rows, it.expected) for it in told if it.kind == "limit"]


def test_snapshots_go_on_with_their_scales_rules_and_open_excursion():
    peers = river_ext.from_dict(GOLDEN["peers"])
    monitor = river_ext.Monitor.from_dict(GOLDEN["monitor"])
    assert monitor.rules == [*rules_golden.RULES, rules_golden.LIMIT]
    assert limits(rules_golden.loop(LEARNED, 80, peers, monitor)) == [("b", START + 48, 10, 100)]
    x = peers.observe({"a": 6, "b": 15, "c": 21}, START + 80)["b"]
    del x["(peers beyond)"]
    assert monitor.model.predict_one(x) == pytest.approx(15, abs=2)


def test_a_jobs_state_goes_on_with_its_changes_of_rules():
    job = rules_golden.job()
    restore(job, GOLDEN["keys"])
    restore(job.groups, GOLDEN["groups"])
    job.send(EVENTS[3 * 53 :])
    job.advance(START + 80)
    assert limits(job.out["incidents"]) == [("b", START + 48, 7, 100)]
    assert len(job.out["predictions"]) == 3 * (80 - LEARNED)
    assert sum(each.status == "planned" for each in job.out["predictions"]) == 10
    unbroken = rules_golden.half_way()
    unbroken.send(EVENTS[3 * 53 :])
    unbroken.advance(START + 80)
    found, expected = (by_key(each.out["predictions"])["c"][-30:] for each in (job, unbroken))
    assert [it[1] for it in found] == pytest.approx([it[1] for it in expected], abs=0.5)
