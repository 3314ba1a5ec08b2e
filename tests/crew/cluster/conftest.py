from contextlib import ExitStack, closing

import pytest

from tests.support.cluster import Cluster


@pytest.fixture(scope="session")
def shared_cluster(tmp_path_factory):
    with closing(Cluster(tmp_path_factory.mktemp("cluster"), tmp_path_factory.getbasetemp())) as cluster:
        yield cluster


@pytest.fixture
def cluster(shared_cluster):
    """Two workers, which see neither the workspace nor Crew's home."""
    return shared_cluster.scale_to(2)


@pytest.fixture
def own_cluster(tmp_path_factory):
    """Starts a scheduler with no workers."""
    with ExitStack() as stack:
        hidden = tmp_path_factory.getbasetemp()
        yield lambda **how: stack.enter_context(closing(Cluster(tmp_path_factory.mktemp("cluster"), hidden, **how)))
