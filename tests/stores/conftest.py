"""An empty store of each kind for the conformance suite, and one on SQLite for its own tests."""

from contextlib import closing

import pytest

from tercet.stores import MemoryStore, SqliteStore, open_store


@pytest.fixture(autouse=True)
def grace(no_outage_grace):
    """Every store then frees runs as the one in memory does."""


@pytest.fixture(params=["memory", "sqlite", "postgres", "redis"])
def reopen(request):
    """Opens another store object on the same data. For memory it is always the same object."""
    if request.param == "memory":
        memory = MemoryStore()
        yield lambda: memory
        return
    url = request.getfixturevalue(f"{request.param}_url")
    opened = []

    def open_another():
        store = open_store(url)
        opened.append(store)
        return store

    yield open_another
    for store in opened:
        store.close()


@pytest.fixture
def store(reopen):
    return reopen()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "store.db"


@pytest.fixture
def sqlite(path):
    with closing(SqliteStore(path)) as store:
        yield store
