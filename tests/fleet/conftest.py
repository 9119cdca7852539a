import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import pytest


@pytest.fixture
def anyio_backend():
    return "trio"


def local_cluster():
    distributed = pytest.importorskip("distributed", reason="distributed is not installed")
    return distributed.LocalCluster(
        host="127.0.0.1",
        protocol="tcp",
        scheduler_port=0,
        processes=True,
        dashboard_address="127.0.0.1:0",
        worker_dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        n_workers=1,
        threads_per_worker=1,
        resources={"GPU": 1},
    )


@pytest.fixture(scope="session")
def cluster():
    config = pytest.importorskip("dask.config", reason="dask is not installed")
    # This long after a worker has died, a cluster gives up on it if it is absent. It may be absent
    # at that moment because a later test has killed it again.
    with config.set({"distributed.deploy.lost-worker-timeout": "1h"}), local_cluster() as cluster:
        yield cluster


@pytest.fixture(scope="session")
def dask(cluster):
    from distributed import Client

    with Client(cluster, set_as_default=False) as client:
        yield client


@pytest.fixture(scope="session")
def pool():
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as pool:
        yield pool


@pytest.fixture(params=["pool", "dask"])
def executor(request):
    """One that has a single place, in another process."""
    return request.getfixturevalue(request.param)
