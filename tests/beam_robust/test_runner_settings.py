"""The settings that the transforms make. tests/engine shows what Flink's does."""

import os
import time

import apache_beam as beam
import pytest
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability.fn_api_runner import worker_handlers
from apache_beam.runners.worker import data_plane
from apache_beam.testing import test_stream

from beam_robust import ClusterWithOutliers, LearnPerKey
from beam_robust.runners import prevent_lost_rows, refuse_early_timers
from river_ext import RobustLinearRegression
from tests.beam_robust import runners


@pytest.mark.parametrize(
    "transform",
    [
        lambda: LearnPerKey(RobustLinearRegression(), target="y", features=["x"]),
        lambda: ClusterWithOutliers(2, features=["x"]),
    ],
)
@pytest.mark.parametrize(
    ("flags", "expected"), [([], True), (["--no-finish_bundle_before_checkpointing"], False)]
)
def test_bundles_end_before_checkpoints_unless_the_user_says_no(transform, flags, expected):
    pipeline = beam.Pipeline("FnApiRunner", PipelineOptions(flags))
    _ = pipeline | beam.Create([("key", {"x": 1})]) | transform()
    assert pipeline.options.get_all_options()["finish_bundle_before_checkpointing"] is expected


def test_worker_threads_lose_no_row_while_a_flush_is_slow(monkeypatch):
    # Frequent, slow flushes stand in for the gigabyte that makes Beam's own ones slow.
    monkeypatch.setattr(worker_handlers, "DATA_BUFFER_TIME_LIMIT_MS", 1)
    flush = data_plane.SizeBasedBufferingClosableOutputStream.flush

    def slow_flush(stream):
        send = stream._flush_callback
        stream._flush_callback = lambda data: (send(data), time.sleep(0.005))
        flush(stream)
        stream._flush_callback = send

    monkeypatch.setattr(data_plane.SizeBasedBufferingClosableOutputStream, "flush", slow_flush)

    def build(pipeline):
        rows = pipeline | beam.Create([(i % 500, {"x": i, "y": 2 * i}) for i in range(5000)])
        stamped = rows | beam.Map(lambda pair: beam.window.TimestampedValue(pair, pair[1]["x"]))
        fleet = stamped | LearnPerKey(RobustLinearRegression(), target="y", features=["x"])
        return {"predictions": fleet.predictions}

    run = runners.run(build, direct_num_workers=2, direct_running_mode="multi_threading")
    assert sorted(p.target for p in run.predictions) == list(range(0, 10_000, 2))


def direct_pipeline(**options):
    """With unsafe triggers allowed, DirectRunner does not try Prism, which it would download."""
    return beam.Pipeline("DirectRunner", PipelineOptions([], allow_unsafe_triggers=True, **options))


def test_direct_runner_is_refused_before_any_row_if_it_falls_back_to_fn_api_runner(tmp_path):
    def touching(name):
        pipeline = direct_pipeline(streaming=True)
        _ = pipeline | beam.Create([str(tmp_path / name)]) | beam.Map(os.mkdir)
        return pipeline

    guarded = touching("guarded")
    refuse_early_timers(guarded, "pool")
    with pytest.raises(ValueError, match="pool cannot be used on a stream with FnApiRunner"):
        guarded.run()
    touching("other").run().wait_until_finish()
    assert [path.name for path in tmp_path.iterdir()] == ["other"]


def test_direct_runner_goes_on_if_it_chooses_another_runner():
    pipeline = direct_pipeline(streaming=True)
    _ = pipeline | test_stream.TestStream().add_elements([1]).advance_watermark_to_infinity()
    refuse_early_timers(pipeline, "pool")
    assert pipeline.run().wait_until_finish() == "DONE"


def test_timed_flushes_are_stopped_under_direct_runner_too(monkeypatch):
    monkeypatch.setattr(worker_handlers, "DATA_BUFFER_TIME_LIMIT_MS", 1000)
    prevent_lost_rows(direct_pipeline(direct_running_mode="multi_threading"))
    assert worker_handlers.DATA_BUFFER_TIME_LIMIT_MS == 0
