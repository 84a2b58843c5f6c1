"""The option that the transforms set. tests/engine shows what it does on Flink."""

import apache_beam as beam
import pytest
from apache_beam.options.pipeline_options import PipelineOptions

from beam_robust import ClusterWithOutliers, LearnPerKey
from river_ext import RobustLinearRegression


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
