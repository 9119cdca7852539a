"""Fixtures for the whole suite: real servers, and an empty store on each.

A server starts when a test first needs it, once for each pytest process. Tests that stop or
reconfigure a server start their own from `tests.support.servers`.
"""

import contextlib
import gc
import os
import uuid

import pytest

from tercet.stores import open_store
from tests.support import ci, servers

# Otherwise each process that imports numpy starts threads, which spin for a while.
os.environ["OPENBLAS_NUM_THREADS"] = "1"


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: left out when $CI is set")
    config.addinivalue_line(
        "markers",
        "sampled(*names): when $CI is set, each case runs with only one value of these parameters, "
        "or of all its parameters if none is named",
    )


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Keep the garbage collector from going over the tests and their libraries again and again."""
    gc.disable()
    try:
        return (yield)
    finally:
        # Not `gc.freeze`, which would hide objects from the code that searches the heap.
        gc.set_threshold(*gc.get_threshold()[:2], 100)
        gc.enable()


def pytest_collection_modifyitems(config, items):
    if ci.IS_CI:
        left_out = ci.left_out(items)
        config.hook.pytest_deselected(items=[item for item in items if item in left_out])
        items[:] = [item for item in items if item not in left_out]


def _fail_skips_in_ci(report):
    if ci.IS_CI and report.skipped and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"Nothing may be skipped in CI. {report.longrepr[-1]}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return _fail_skips_in_ci((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return _fail_skips_in_ci((yield))


@pytest.fixture(scope="session")
def postgres_server():
    with servers.Postgres() as server:
        yield server


@pytest.fixture(scope="session")
def pgbouncer_server(postgres_server):
    with servers.PgBouncer(postgres_server) as server:
        yield server


@pytest.fixture(scope="session")
def redis_server():
    with servers.Redis() as server:
        yield server


def _fresh_name():
    return f"t{uuid.uuid4().hex[:12]}"


@pytest.fixture
def sqlite_url(tmp_path):
    return str(tmp_path / "store.db")


@pytest.fixture
def postgres_url(postgres_server):
    return f"{postgres_server.url}?schema={_fresh_name()}"


@pytest.fixture
def pgbouncer_url(pgbouncer_server):
    return f"{pgbouncer_server.url}?schema={_fresh_name()}"


@pytest.fixture
def redis_url(redis_server):
    return f"{redis_server.url}?prefix={_fresh_name()}"


@pytest.fixture(params=["sqlite", "postgres", "redis"])
def store_url(request):
    return request.getfixturevalue(f"{request.param}_url")


@pytest.fixture(params=["postgres", "redis"])
def network_url(request):
    return request.getfixturevalue(f"{request.param}_url")


@pytest.fixture
def no_outage_grace(monkeypatch):
    """In this process, the first claim after a lease has run out frees its runs."""
    monkeypatch.setattr("tercet.stores._outage_grace._SHORTEST", 0)
    monkeypatch.setattr("tercet.stores._outage_grace._LONGEST", 0)


@pytest.fixture
def opened():
    """Like `open_store`, and closes the store after the test."""
    with contextlib.ExitStack() as stack:
        yield lambda url, **kw: stack.enter_context(contextlib.closing(open_store(url, **kw)))
