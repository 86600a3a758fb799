import pytest

from harness.dask_cluster import DaskCluster


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    cluster = DaskCluster(tmp_path_factory.mktemp("dask"), workers=2)
    yield cluster
    cluster.stop()
