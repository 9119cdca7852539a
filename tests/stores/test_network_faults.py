"""PostgreSQL and Redis: lost connections, restarts, outages and frozen clients."""

import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest

from tercet._errors import StoreError
from tercet.stores._network import listener, pool, sizes
from tercet.stores._protocol import Append, Create, Fence, Post, Put, Status, Update
from tests.stores.shorthand import (
    Listener,
    add,
    apply,
    attempt,
    claim,
    get,
    let_lease_run_out,
    race,
    row,
    take,
    whole,
)
from tests.support import servers
from tests.support.proxy import Proxy
from tests.support.servers import wait_until

# Only the call that takes runs, and only a purge, has this in its request.
CLAIM, PURGE = b'"lanes"', b'"before"'


def warm_up(store):
    """Use each procedure, so that Redis has its script and the next request is the real one."""
    add(store, "warm", wake_at=1)
    take(store, "warm")
    apply(store, Update("warm", Status.COMPLETED, 1, release=True))
    store.purge(2)
    return store


@pytest.fixture(params=["postgres", "pgbouncer", "redis"])
def url(request):
    return request.getfixturevalue(f"{request.param}_url")


@pytest.fixture
def proxy(url):
    with Proxy(url) as proxy:
        yield proxy


@pytest.fixture
def direct(url, opened):
    return warm_up(opened(url + "&retry_for=20"))


@pytest.fixture
def proxied(direct, proxy, opened):
    return opened(proxy.url)


@pytest.fixture
def background(monkeypatch):
    """Starts a call in a thread. A stalled call stays on its connection, as a frozen one would."""
    monkeypatch.setattr(pool, "FIRST_TIMEOUT", 60)
    threads = ThreadPoolExecutor()
    yield threads.submit
    threads.shutdown(wait=False)


@pytest.fixture(scope="module", params=[servers.Postgres, servers.Redis])
def own_server(request):
    with request.param() as server:
        yield server


@pytest.mark.parametrize("kind", ["lose request", "lose reply"])
def test_a_write_cut_off_is_applied_once_with_its_true_refusals(proxy, proxied, kind):
    add(proxied, "a", owner="w")
    fault = proxy.fault(kind, b"marker")
    refusals = proxied.write(
        [
            [Create(row("b"))],
            [Create(row("a"))],
            [Post("a", "marker", 1)],
            [Fence("a", "w", 0), Append("a", 0, ["e"]), Update("a", Status.HELD, 2, release=True)],
        ]
    )
    assert fault.sprung.is_set()
    assert refusals == [None, "exists", None, None]
    page = whole(proxied, "a")
    assert (page.entries, page.messages, page.row.epoch) == ([(0, "e")], [(1, "marker")], 1)


def test_a_request_that_arrives_after_its_retry_and_later_writes_is_ignored(proxy, proxied):
    fault = proxy.fault("hold", b"first")
    apply(proxied, Put("doc", "first"))
    apply(proxied, Put("doc", "second"))
    fault.resume.set()
    assert fault.sprung.wait(30)
    assert [(d.text, d.version) for d in proxied.documents("")] == [("second", 2)]


def test_a_claim_whose_reply_is_lost_returns_the_runs_it_took(proxy, proxied):
    for id in "abc":
        add(proxied, id, wake_at=1)
    fault = proxy.fault("lose reply", CLAIM)
    claimed = claim(proxied, limit=2)
    assert fault.sprung.is_set()
    assert [(r.id, r.epoch) for r in claimed.rows] == [("a", 1), ("b", 1)]
    assert get(proxied, "c").owner is None


def test_runs_taken_by_a_claim_that_failed_come_with_the_next_claim(direct, proxy, opened):
    impatient = opened(proxy.url + "&retry_for=0")
    add(direct, "kept", wake_at=1)
    add(direct, "lost", wake_at=1)
    proxy.fault("lose reply", CLAIM)
    with pytest.raises(StoreError, match="gave up"):
        claim(impatient)
    wait_until(lambda: get(direct, "kept").owner == "me", "the claim's commit")
    apply(direct, Update("lost", Status.HELD, 2, release=True))
    assert take(impatient) == ["kept"]
    assert take(impatient) == []


def test_a_purge_whose_reply_is_lost_counts_what_it_deleted(proxy, proxied):
    add(proxied, "a", status=Status.FAILED)
    fault = proxy.fault("lose reply", PURGE)
    assert proxied.purge(5) == 1
    assert fault.sprung.is_set()


def test_a_worker_frozen_as_it_sends_is_taken_over_and_fenced(direct, proxy, proxied, background):
    add(direct, "a", owner="w", status=Status.RUNNING)
    fault = proxy.fault("stall", b"late")
    late = background(attempt, proxied, Fence("a", "w", 0), Append("a", 0, ["late"]))
    assert fault.sprung.wait(30)
    let_lease_run_out(direct, "w")
    assert take(direct) == ["a"]
    fault.resume.set()
    assert late.result() == "fenced"
    assert whole(direct, "a").entries == []


def test_a_worker_frozen_before_a_large_reply_holds_no_lock(direct, proxy, proxied, background):
    # More than the sockets between the server and the proxy will hold.
    add(direct, "big", wake_at=1, detail="x" * 12_000_000)
    add(direct, "a", wake_at=1)
    fault = proxy.fault("deaf", CLAIM)
    frozen = background(take, proxied, "w")
    assert fault.sprung.wait(30)
    let_lease_run_out(direct, "w")
    claim(direct, limit=0)
    assert get(direct, "a").epoch == 2
    fault.resume.set()
    assert frozen.result() == ["big", "a"]


def test_a_silent_server_is_given_up_on(network_url, opened):
    with Proxy(network_url) as proxy:
        store = opened(proxy.url + "&retry_for=0")
        proxy.fault("stall", b"marker")
        with pytest.raises(StoreError, match="did not answer in 2 s"):
            store.get(["marker"])
        assert store.get(["a"]) == {}


def test_connections_that_died_silently_are_replaced(proxy, proxied):
    race(8, lambda n: add(proxied, str(n)))
    proxy.silence()
    # With one wait of `retry_for`, as for a slow server, this would end in a `StoreError`.
    apply(proxied, Post("0", "m", 1))
    assert whole(proxied, "0").messages == [(1, "m")]


def test_a_slow_reply_is_waited_for_and_its_write_applied_once(proxy, proxied, monkeypatch):
    monkeypatch.setattr(pool, "FIRST_TIMEOUT", pool.TICK)
    add(proxied, "a")
    faults = [proxy.fault("stall", b"marker") for _ in range(2)]
    apply(proxied, Post("a", "marker", 1))
    for fault in faults:
        assert fault.sprung.is_set()
        fault.resume.set()
    assert whole(proxied, "a").messages == [(1, "marker")]


def test_a_server_that_is_slow_is_not_sent_every_call_twice(monkeypatch):
    monkeypatch.setattr(pool, "FIRST_TIMEOUT", pool.TICK)
    attempts = []

    def slow_call(link):
        attempts.append(link)
        answered = iter([False, True])
        link.wait(lambda timeout: time.sleep(timeout) or next(answered))

    connections = pool.Pool(lambda wait: mock.Mock(), "slow", 60)
    for _ in range(3):
        connections.run(slow_call)
    assert len(attempts) == 4


def test_a_listener_whose_connection_died_silently_reconnects(network_url, opened, monkeypatch):
    monkeypatch.setattr(listener, "_CHECK_EVERY", 0)
    monkeypatch.setattr(pool, "FIRST_TIMEOUT", 0.5)
    with Proxy(network_url) as proxy:
        heard, writer = Listener(), opened(network_url)
        opened(proxy.url).subscribe(heard)
        wait_until(lambda: heard == [None], "the first connection")
        for n in range(30):
            add(writer, str(n))
        wait_until(lambda: len(heard) == 31, "notices that cross the checks")
        proxy.silence()
        wait_until(lambda: heard[31:] == [None], "the second connection")
        add(writer, "a")
        wait_until(lambda: {"a"} in heard, "news of a")


@pytest.mark.parametrize("kind", ["lose request", "lose reply"])
@pytest.mark.parametrize("marker", [b"second", b'"parts"'])
def test_a_staged_batch_cut_off_is_applied_once(proxy, proxied, monkeypatch, kind, marker):
    monkeypatch.setattr(sizes, "REQUEST_SIZE", 1)
    add(proxied, "a")
    fault = proxy.fault(kind, marker)
    apply(proxied, *(Post("a", text, 1) for text in ("first", "second", "third")))
    assert fault.sprung.is_set()
    assert whole(proxied, "a").messages == [(1, "first"), (2, "second"), (3, "third")]


def test_a_worker_frozen_between_parts_blocks_nobody_and_is_fenced(
    direct, proxy, proxied, background, monkeypatch
):
    add(direct, "a", owner="w", status=Status.RUNNING)
    monkeypatch.setattr(sizes, "REQUEST_SIZE", 4000)
    fault = proxy.fault("stall", b"late")
    late = background(attempt, proxied, Fence("a", "w", 0), Append("a", 0, ["x" * 4000, "late"]))
    assert fault.sprung.wait(30)
    let_lease_run_out(direct, "w")
    assert take(direct) == ["a"]
    fault.resume.set()
    assert late.result() == "fenced"
    assert whole(direct, "a").entries == []


def test_closing_ends_a_call_that_waits_for_a_reply(proxy, proxied, background):
    fault = proxy.fault("stall", b"marker")
    call = background(proxied.get, ["marker"])
    assert fault.sprung.wait(30)
    proxied.close()
    with pytest.raises(StoreError, match="closed"):
        call.result(30)


def test_a_listener_that_reconnects_says_that_anything_may_have_changed(network_url, opened):
    with Proxy(network_url) as proxy:
        heard = Listener()
        opened(proxy.url).subscribe(heard)
        wait_until(lambda: heard == [None], "the first connection")
        proxy.cut()
        wait_until(lambda: heard == [None, None], "the second connection")
        add(opened(network_url), "a")
        wait_until(lambda: {"a"} in heard, "news of a")


def test_writes_are_applied_once_across_restarts(own_server, opened, background):
    store = opened(own_server.url)
    add(store, "inbox")
    stop = threading.Event()
    sent = []

    def post(sender):
        for n in itertools.takewhile(lambda _: not stop.is_set(), itertools.count()):
            apply(store, Post("inbox", f"{sender} {n}", 1), Create(row(f"{sender} {n}")))
            sent.append(f"{sender} {n}")

    senders = [background(post, name) for name in "ab"]
    try:
        for kill in True, False, True:
            own_server.restart(kill=kill)
            goal = len(sent) + 20
            wait_until(lambda goal=goal: len(sent) > goal, "writes to go on")
    finally:
        stop.set()
        for sender in senders:
            sender.result()
    numbers, texts = zip(*whole(store, "inbox").messages, strict=True)
    assert sorted(texts) == sorted(sent)
    assert numbers == tuple(range(1, len(sent) + 1))


def test_an_outage_is_ridden_out_only_for_so_long(own_server, opened, background, caplog):
    impatient = opened(own_server.url + "?retry_for=0.2")
    closing, patient = opened(own_server.url), opened(own_server.url)
    own_server.stop()
    try:
        calls = [background(store.get, ["a"]) for store in (closing, patient)]
        with pytest.raises(StoreError, match=r"gave up after 0.2 s: .*Connection refused"):
            impatient.get(["a"])
        with pytest.raises(StoreError, match="Connection refused") as first:
            opened(own_server.url)
        assert "gave up" not in str(first.value)
        closing.close()
        with pytest.raises(StoreError, match="closed"):
            calls[0].result(30)
        wait_until(lambda: "retrying for up to 60 s" in caplog.text, "a warning")
    finally:
        own_server.start()
    assert calls[1].result() == impatient.get(["a"]) == {}
