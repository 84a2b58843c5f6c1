import pytest

from tests.engine.flink import Flink
from tests.engine.services import kafka_broker


@pytest.fixture(scope="session")
def flink(tmp_path_factory):
    """A Flink cluster, with a Kafka broker beside it."""
    folder = tmp_path_factory.mktemp("services", numbered=False)
    with kafka_broker(folder), Flink(folder) as cluster:
        cluster.start()
        yield cluster
