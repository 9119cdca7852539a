"""PostgreSQL and Redis: what other processes are told, and the thread that listens."""

import threading

import pytest

from tercet.stores._protocol import WORK, Append, Create, Fence, Post, Status, Update
from tests.stores.shorthand import Listener, add, apply, finish, row
from tests.support.servers import wait_until


@pytest.fixture
def heard(network_url, opened):
    heard = Listener()
    opened(network_url).subscribe(heard)
    wait_until(lambda: heard, "the listener to connect")
    heard.clear()
    return heard


def topics_until(heard, last):
    wait_until(lambda: heard.heard(last), f"news of {last}")
    return set().union(*heard)


def test_writes_that_make_nothing_due_announce_no_work(network_url, opened, heard):
    writer = opened(network_url)
    add(writer, "a", owner="w", key="k")
    add(writer, "queued", key="k", wake_at=1)
    add(writer, "b", owner="w")
    apply(writer, Fence("a", "w", 0), Append("a", 0, ["e"]), Post("a", "m", 1))
    apply(writer, Update("a", Status.WAITING, 2, seen=1, release=True))
    apply(writer, finish("b"))
    assert writer.write([[Create(row("c", wake_at=1)), Fence("c", "w", 9)]]) == ["fenced"]
    add(writer, "last")
    assert WORK not in topics_until(heard, "last")


def test_a_write_to_more_runs_than_one_notice_holds_names_them_all(network_url, opened, heard):
    writer = opened(network_url)
    names = {f"{n}{'é' * 100}" for n in range(100)}
    writer.write([[Create(row(name))] for name in names])
    add(writer, "last")
    assert topics_until(heard, "last") == {*names, "last"}


def test_one_thread_listens_and_only_while_there_are_subscribers(network_url, opened):
    store = opened(network_url)
    before = set(threading.enumerate())
    leave = [store.subscribe(Listener()) for _ in range(2)]
    (thread,) = set(threading.enumerate()) - before
    for unsubscribe in leave:
        assert thread.is_alive()
        unsubscribe()
    wait_until(lambda: not thread.is_alive(), "the thread to end")
    store.subscribe(Listener())
    store.close()
    wait_until(lambda: set(threading.enumerate()) <= before, "closing to end the thread")
