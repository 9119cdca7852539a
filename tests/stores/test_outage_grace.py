"""A lease that has run out costs a worker its runs only if the worker could have renewed it."""

import contextlib
import errno
import itertools
import types
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest

import tercet
from tercet.stores import _outage_grace
from tercet.stores._protocol import Lease
from tercet.stores._sqlite._connection import Connection
from tests.stores.shorthand import HOUR, add, apply, get, let_lease_run_out
from tests.support import servers
from tests.support.proxy import Proxy

RIVAL = Lease("rival", 15)


@pytest.fixture(autouse=True)
def grace():
    """Replaces the fixture that turns the grace off."""


@pytest.fixture(params=["sqlite", "postgres", "redis"])
def url(request):
    return request.getfixturevalue(f"{request.param}_url")


@pytest.fixture
def claim(monkeypatch):
    """Lets some seconds of the grace's clock pass, and then claims. Gives the overdue workers."""
    clock = types.SimpleNamespace(now=1000.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(_outage_grace, "time", clock)

    def claim(store, after=0.5):
        clock.now += after
        return set(store.claim(RIVAL, 0, bool, 0).overdue)

    return claim


def overdue(store, worker):
    """Give the worker a run with its own name, and let its lease run out."""
    add(store, worker, owner=worker)
    let_lease_run_out(store, worker)


def test_a_claimer_that_saw_no_outage_still_lets_a_live_worker_renew(url, opened, claim):
    store, rival = opened(url), opened(url)
    overdue(store, "live")
    overdue(store, "dead")
    assert [claim(rival) for _ in range(4)] == [{"live", "dead"}] * 4
    apply(store, Lease("live", HOUR))
    assert claim(rival) == set()
    assert (get(store, "live").owner, get(store, "dead").owner) == ("live", None)


def test_each_expiry_has_a_grace_of_its_own(url, opened, claim):
    store = opened(url)
    overdue(store, "dead")
    overdue(store, "twice")
    for _ in range(4):
        claim(store)
    overdue(store, "later")
    let_lease_run_out(store, "twice")
    assert claim(store) == {"later", "twice"}
    assert [get(store, id).owner for id in ["dead", "later", "twice"]] == [None, "later", "twice"]


def test_the_time_between_two_distant_claims_is_not_taken_for_grace(url, opened, claim):
    store = opened(url)
    overdue(store, "w")
    assert [claim(store, after=HOUR) for _ in range(5)] == [{"w"}] * 4 + [set()]


@contextlib.contextmanager
def refusing_writes(server):
    if server is None:
        with mock.patch.object(Connection, "write", side_effect=OSError(errno.ENOSPC, "full")):
            yield
        return
    with server.connect() as client:
        client.config_set("maxmemory", 1)
        yield
        client.config_set("maxmemory", 0)


@pytest.mark.parametrize("kind", [contextlib.nullcontext, servers.Redis], ids=["sqlite", "redis"])
def test_no_grace_passes_while_the_store_is_full(kind, sqlite_url, opened, claim):
    with kind() as server:
        store = opened(server.url if server else sqlite_url)
        overdue(store, "w")
        with refusing_writes(server):
            for _ in range(9):
                with pytest.raises(tercet.StoreError):
                    claim(store)
        assert [claim(store) for _ in range(5)] == [{"w"}] * 4 + [set()]


@pytest.mark.slow
def test_a_claim_that_waits_out_an_outage_frees_nothing(opened, caplog):
    def set_read_only(value):
        server.sql(f"ALTER SYSTEM SET default_transaction_read_only = {value}")
        server.sql("SELECT pg_reload_conf()")

    with servers.Postgres() as server, ThreadPoolExecutor() as threads:
        store, rival = opened(server.url), opened(server.url)
        overdue(store, "w")
        set_read_only(True)
        servers.wait_until(lambda: server.sql("SHOW transaction_read_only") == [("on",)], "it")
        claiming = threads.submit(rival.claim, RIVAL, 0, bool, 0)
        servers.wait_until(lambda: "read-only" in caplog.text, "the claim to be refused")
        set_read_only(False)
        claiming.result()
        assert get(store, "w").owner == "w"


@pytest.mark.parametrize("server", ["postgres", "redis"])
def test_a_verdict_that_arrives_late_spares_leases_that_ran_out_meanwhile(
    server, request, opened, claim
):
    store = opened(url := request.getfixturevalue(f"{server}_url"))
    overdue(store, "dead")
    overdue(store, "twice")
    with Proxy(url) as proxy, ThreadPoolExecutor() as threads:
        rival, stall = opened(proxy.url), proxy.fault("stall", b'"dead":{')
        # The pool would give up on the stalled request, and send another.
        rival._pool._timeout = lambda: 60
        claims = threads.submit(lambda: [claim(rival) for _ in range(5)])
        assert stall.sprung.wait(30)
        overdue(store, "later")
        let_lease_run_out(store, "twice")
        stall.resume.set()
        claims.result()
    assert [get(store, id).owner for id in ["dead", "later", "twice"]] == [None, "later", "twice"]


def test_after_a_lost_connection_the_grace_is_as_long_as_a_lease(redis_url, opened, claim):
    with Proxy(redis_url) as proxy:
        store = opened(proxy.url)
        overdue(store, "w")
        proxy.cut()
        claims = next(n for n in itertools.count() if not claim(store))
    assert claims * 0.5 == RIVAL.seconds
