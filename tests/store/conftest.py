"""A long-term memory store of each kind, and a clock for its items."""

import contextlib
import types

import pytest

from tercet.store import _records
from tercet.store.memory import InMemoryStore
from tercet.store.postgres import PostgresStore
from tercet.store.redis import RedisStore
from tercet.store.sqlite import SqliteStore

CLASSES = {"sqlite": SqliteStore, "postgres": PostgresStore, "redis": RedisStore}


def _opener(request):
    if request.param == "memory":
        yield InMemoryStore
        return
    url = request.getfixturevalue(f"{request.param}_url")
    with contextlib.ExitStack() as stack:

        def make(**options):
            return stack.enter_context(CLASSES[request.param].from_conn_string(url, **options))

        make.url, make.kind = url, request.param
        yield make


@pytest.fixture(params=["memory", *CLASSES])
def make(request):
    yield from _opener(request)


@pytest.fixture(params=list(CLASSES))
def reopen(request):
    """Each call gives another store object on the same data."""
    yield from _opener(request)


@pytest.fixture
def clock(monkeypatch):
    """Minutes that the test sets, as the stores' time."""
    clock = types.SimpleNamespace(minutes=0, time=lambda: 1e9 + 60 * clock.minutes)
    monkeypatch.setattr(_records, "time", clock)
    return clock
