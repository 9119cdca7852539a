"""What the memory store promises beyond the contract."""

import threading

from tercet.stores import MemoryStore
from tercet.stores._protocol import WORK, Lease, Post
from tests.stores.shorthand import Listener, add, apply, take


def test_leases_run_on_the_given_clock():
    now = 0.0
    store = MemoryStore(clock=lambda: now)
    add(store, "a", owner="w")
    apply(store, Lease("w", 30))
    now = 29.0
    assert take(store) == []
    now = 30.0
    assert take(store) == ["a"]


def test_subscribers_are_called_directly_and_outlast_another_engines_close():
    threads = set(threading.enumerate())
    store = MemoryStore()
    listener = Listener()
    store.subscribe(listener)
    add(store, "a")
    store.close()
    apply(store, Post("a", "m", 1))
    assert listener == [{"a"}, {"a", WORK}]
    assert set(threading.enumerate()) <= threads
