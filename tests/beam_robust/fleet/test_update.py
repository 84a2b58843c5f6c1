"""What a running job needs to stay the same when it is updated to a later release."""

import base64
import json
import math
import zlib

import apache_beam as beam
import pytest
from apache_beam.coders import BytesCoder
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.transforms.userstate import get_dofn_specs
from apache_beam.utils.timestamp import MIN_TIMESTAMP

import river_ext
from beam_robust import LearnPerKey, LearnPerKeyFn
from beam_robust.keyed.packing import shard_of
from beam_robust.rows import key_id
from beam_robust.upgrade import handover
from river_ext import RobustLinearRegression
from tests.beam_robust import runners
from tests.beam_robust.fleet import golden
from tests.beam_robust.fleet.streams import (
    FEATURES,
    START,
    bare,
    by_key,
    plain_loop,
    readings,
    stream,
)
from tests.beam_robust.fleet.worker import OneShard, Worker, empty_cells, old_fleet_cells

FILES = sorted(golden.FOLDER.glob("fleet_state_v*.json"))


def restored(state):
    key = OneShard(**golden.OPTIONS)
    if "head" in state["cells"]:
        golden.restore(key, state)
    else:
        hand_over(handover.LearnParcelsFn(1, 0), old_fleet_cells, state, "'x'", key)
    return key


def hand_over(dofn, cells, state, name, worker):
    old = Worker(dofn, cells)
    golden.restore(old, state, name)
    for element in dofn.process((name, b""), **old.state[name]):
        worker.deliver(element, MIN_TIMESTAMP)
    assert old.stored_bytes() == 0


def test_the_present_format_has_a_golden_file():
    assert golden.FOLDER / f"fleet_state_v{golden.VERSION}.json" in FILES


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
@pytest.mark.parametrize("kind", ["dicts", "beam_rows", "arrow"])
def test_state_of_an_earlier_release_goes_on(path, kind):
    saved = json.loads(path.read_text())
    key = restored(saved["states"][kind])

    key.advance(math.inf)

    verdicts, models = plain_loop(saved["waiting"], river_ext.from_dict(saved["snapshot"]))
    if kind == "arrow":
        found = key.out["predictions"][0]["prediction"].to_pylist()
    else:
        found = [record.prediction for record in key.out["predictions"]]
    assert found == [prediction for _, prediction, _ in verdicts["x"]]
    assert bare(key.out["models"])[-1] == ("x", models["x"].to_dict())
    assert key.stored_bytes() == 0


@pytest.mark.parametrize("path", FILES[:2], ids=lambda path: path.stem)
def test_the_dofn_goes_on_from_its_own_earlier_cells(path):
    saved = json.loads(path.read_text())
    dofn = LearnPerKeyFn(golden.MODEL, target="y", features=FEATURES, **golden.OPTIONS)
    key = Worker(dofn, lambda: empty_cells() | old_fleet_cells())
    golden.restore(key, saved["states"]["dicts"], "x")
    key.advance(math.inf)
    verdicts, _ = plain_loop(saved["waiting"], river_ext.from_dict(saved["snapshot"]))
    assert (by_key(key.out["predictions"]), key.stored_bytes()) == (verdicts, 0)


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_a_restored_key_knows_which_rows_are_late(path):
    key = restored(json.loads(path.read_text())["states"]["dicts"])
    key.send(readings(["x"], count=2, start=START + golden.LEARNED - 1))
    key.advance(math.inf)
    assert [record.event_time for record in key.out["late"]] == [START + golden.LEARNED - 1]


@pytest.mark.parametrize("cell", ["clock", "model", "waiting", "head"])
def test_state_of_a_later_release_is_refused_by_name(cell):
    state = json.loads(FILES[-1 if cell == "head" else 0].read_text())["states"]["dicts"]
    later = (b"\xff" + base64.b64decode(value)[1:] for value in state["cells"][cell])
    state["cells"][cell] = list(map(base64.b64encode, later))
    with pytest.raises(ValueError, match="this state has format 255"):
        restored(state).advance(math.inf)


def test_keys_find_their_state_by_the_same_text():
    keys = ["é", 7, 7.0, True, b"7", None, ("a", 1)]
    expected = ["'\\xe9'", "7", "7.0", "True", "b'7'", "None", "('a',1)"]
    assert list(map(key_id, keys)) == expected
    assert [shard_of(name, 32) for name in expected] == [
        zlib.crc32(n.encode()) % 32 for n in expected
    ]


@pytest.mark.parametrize("warm", [True, False])
def test_steps_state_and_coders_keep_their_names(warm):
    pipeline = runners.pipeline(streaming=True)
    rows = pipeline | stream() | beam.WindowInto(beam.window.SlidingWindows(10, 5))
    saved = pipeline | "Saved" >> beam.Create([]) if warm else None
    model = RobustLinearRegression()
    _ = rows | LearnPerKey(model, target="y", features=FEATURES, warm_start=saved)

    steps = {part.full_label: part for part in pipeline.transforms_stack[0].parts[-1].parts}

    [learn] = steps["LearnPerKey/LearnKeys"].parts
    assert learn.full_label == "LearnPerKey/LearnKeys/ParDo(ShardFn)"
    assert learn.inputs[0]._unique_name() == "24LearnPerKey/LearnParcels.None"
    coder = beam.coders.registry.get_coder(learn.inputs[0].element_type)
    assert coder == beam.coders.TupleCoder([beam.coders.StrUtf8Coder(), BytesCoder()])
    cells, timers = get_dofn_specs(learn.transform.dofn)
    assert {(cell.name, type(cell).__name__, cell.coder) for cell in cells} == {
        ("head", "ReadModifyWriteStateSpec", BytesCoder()),
        *((name, "BagStateSpec", BytesCoder()) for name in ("checkpoint", "older", "even", "odd")),
    }
    assert [timer.name for timer in timers] == ["ts-timer"]


def test_a_step_keeps_the_id_that_its_timers_have_in_a_savepoint(tmp_path):
    stored = "ref_AppliedPTransform_LearnPerKey-LearnKeys-ParDo-ShardFn-_977"
    (tmp_path / "state").write_bytes(b"\x00\x3f" + stored.encode() + b":ts-timer")
    options = PipelineOptions([f"--savepoint_path=file:{tmp_path}", "--streaming"])
    pipeline = beam.Pipeline("PrismRunner", options)
    _ = pipeline | stream() | LearnPerKey(RobustLinearRegression(), target="y", features=FEATURES)
    assert pipeline.to_runner_api().components.transforms[stored].unique_name.endswith("(ShardFn)")


@pytest.mark.parametrize(
    ("flags", "message"), [([], "needs the --savepoint_path"), (["--savepoint_path={}"], "no step")]
)
def test_an_upgrade_that_would_find_no_state_is_refused(flags, message, tmp_path):
    (tmp_path / "_metadata").write_bytes(b"another job")
    options = PipelineOptions([*(each.format(tmp_path) for each in flags), "--upgrade_state"])
    rows = beam.Pipeline("PrismRunner", options) | stream()
    with pytest.raises(ValueError, match=message):
        _ = rows | LearnPerKey(RobustLinearRegression(), target="y", features=FEATURES)
