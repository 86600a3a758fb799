"""One real broker for every test marked `pytest.mark.xdist_group("kafka")`."""

import pytest

from harness.broker import Broker, missing_programs
from harness.topics import unique_topics


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    if missing := missing_programs(secure=True):
        pytest.skip(f"a real Kafka broker needs these programs: {', '.join(missing)}")
    with Broker(tmp_path_factory.mktemp("kafka"), secure=True) as started:
        yield started


@pytest.fixture
def kafka(broker):
    return unique_topics(broker.address)
