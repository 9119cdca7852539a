"""Behind PgBouncer in transaction mode, the races come out right and no session state is left."""

import threading

import pytest

from tests.stores.shorthand import Listener, add, take
from tests.stores.test_conformance_races import *  # noqa: F403
from tests.support.servers import wait_until


@pytest.fixture
def reopen(pgbouncer_url, opened):
    return lambda: opened(pgbouncer_url)


def test_nothing_is_left_on_the_pooled_connections(store, pgbouncer_server):
    heard = Listener()
    before = set(threading.enumerate())
    store.subscribe(heard)
    wait_until(lambda: set(threading.enumerate()) <= before, "the listener to see the pooler")
    for id in "abcdefghij":
        add(store, id, wake_at=1)
        assert take(store) == [id]
    assert None not in heard and heard.heard("j")
    leftovers = """
        SELECT name FROM pg_prepared_statements
        UNION SELECT pg_listening_channels()
        UNION SELECT locktype FROM pg_locks WHERE locktype = 'advisory'
        UNION SELECT name FROM pg_settings WHERE source = 'session'
            AND name NOT IN ('application_name', 'client_encoding')
            AND name NOT LIKE 'transaction%'"""
    for _ in range(6):
        assert pgbouncer_server.sql(leftovers) == []
