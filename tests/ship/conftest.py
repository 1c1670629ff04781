from contextlib import ExitStack

import pytest

from tests.ship.cluster import Cluster, required
from tests.ship.servers import Loopback, forward


@pytest.fixture
def cluster():
    cluster = Cluster(required("TEST_OPENSEARCH_URL"))
    cluster.configure()
    yield cluster
    cluster.remove()


@pytest.fixture
def serve():
    with ExitStack() as exits:
        yield lambda answer, **options: exits.enter_context(Loopback(answer, **options))


@pytest.fixture
def proxy(cluster, serve):
    """Makes a proxy to the cluster. `meddle` may answer a request itself, or return None to pass it on."""

    def make(meddle=lambda request: None, **options):
        return serve(lambda request: meddle(request) or forward(cluster.url, request), **options)

    return make
