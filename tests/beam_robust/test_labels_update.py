"""What a job with labels or a pool needs to stay the same when it is updated."""

import json
import math

import apache_beam as beam
import pytest
from apache_beam.transforms.userstate import get_dofn_specs, is_stateful_dofn
from apache_beam.utils.timestamp import Timestamp

from beam_robust import LearnFromLabels
from beam_robust.labels import joining, outcomes
from beam_robust.upgrade import handover
from river_ext import PooledRegressor, RobustLinearRegression
from tests.beam_robust import labels_golden as golden
from tests.beam_robust import runners
from tests.beam_robust.fleet.golden import restore
from tests.beam_robust.fleet.streams import START, stream
from tests.beam_robust.fleet.test_update import hand_over
from tests.beam_robust.fleet.worker import Cell, old_fleet_cells


@pytest.fixture(params=["labels_state_v2.json", "labels_state_v3.json"])
def saved(request):
    return json.loads((golden.FOLDER / request.param).read_text())


@pytest.fixture
def steps(saved):
    found = golden.steps()
    if "head" in saved["key"]["cells"]:
        for name, step in found.items():
            restore(step, saved[name])
        return found
    for name, key in (("group", "None"), ("key", "'x'")):
        hand_over(handover.LearnParcelsFn(1, 0), old_fleet_cells, saved[name], key, found[name])
    kinds = {"ledger": handover.JoinFn, "halves": handover.PairFn}
    for (name, kind), key in zip(kinds.items(), saved["addresses"], strict=True):
        state = {"timer": 0, "cells": {"stored": [saved[name]]}}
        hand_over(kind(1, 100 * 10**6), lambda: {"stored": Cell()}, state, key, found[name])
    return found


def test_a_stored_pool_goes_on(steps):
    golden.advance(steps["group"], steps["key"], math.inf, math.inf)

    found = [each for each in steps["key"].out["predictions"] if each.key == "x"]
    assert [float(each.event_time) - START for each in found] == list(range(30, 46))
    model, expected = PooledRegressor(), []
    for key, time, row in golden.EVENTS:
        verdict = model.observe_one({"key": key, "a": row["a"], "b": row["b"]}, row["y"], time)
        expected += [verdict.prediction] * (key == "x")
    assert [each.prediction for each in found] == pytest.approx(expected[30:])


def test_a_stored_request_meets_its_label_and_its_prediction(saved, steps):
    terms, ledger, halves = golden.LEARN._terms, steps["ledger"], steps["halves"]

    (label,) = joining.read_label((7, 4.0), terms, Timestamp(START + 5))
    golden.send(ledger, label, START + 5)
    ledger.advance(math.inf)
    ((key, fields),) = ledger.out["predictions"]
    half = outcomes._half(key, fields, None, fields["y"], "learned", terms)
    golden.send(halves, half, START + 5)
    (outcome,) = halves.out["predictions"]

    assert [label[0], half[0]] == saved["addresses"]
    assert (fields["a"], outcome.key, outcome.id, outcome.error) == (2.0, "u", 7, 2.5)
    assert ledger.stored_bytes() == halves.stored_bytes() == 0


def test_stateful_steps_and_their_cells_keep_their_names():
    rows = runners.pipeline(streaming=True) | stream()
    model = RobustLinearRegression()
    _ = (rows, rows) | LearnFromLabels(model, target="y", features=["a"], wait=5, pool=True)
    found = {}

    class Stateful(beam.pipeline.PipelineVisitor):
        def visit_transform(self, node):
            if isinstance(node.transform, beam.ParDo) and is_stateful_dofn(node.transform.dofn):
                cells, timers = get_dofn_specs(node.transform.dofn)
                found[node.full_label] = sorted(each.name for each in cells | timers)

    rows.pipeline.visit(Stateful())
    cells = ["checkpoint", "even", "head", "odd", "older", "ts-timer"]
    names = ("Join", "Learn/Pool", "Learn/Learn", "Pair")
    assert found == {f"LearnFromLabels/{name}Keys/ParDo(ShardFn)": cells for name in names}
