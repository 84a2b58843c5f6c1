import apache_beam as beam
import pytest

from beam_robust import ClusterWithOutliers
from tests.beam_robust import runners
from tests.beam_robust.fleet import streams
from tests.engine.flink import Flink
from tests.engine.services import kafka_broker


def compile_kernels():
    """Here and once, so that every worker finds them in numba's cache."""
    events = streams.readings()
    streams.learn(streams.bounded(events))
    rows = beam.Create([row for _, _, row in events])
    cluster = ClusterWithOutliers(3, features=streams.FEATURES, scale=True)
    runners.run(lambda pipeline: (pipeline | rows | cluster)._asdict())


@pytest.fixture(scope="session")
def flink(tmp_path_factory):
    """A Flink cluster, with a Kafka broker beside it."""
    folder = tmp_path_factory.mktemp("services", numbered=False)
    with kafka_broker(folder), Flink(folder) as cluster:
        cluster.start()
        compile_kernels()
        yield cluster
