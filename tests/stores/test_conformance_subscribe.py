"""Every store: subscribers hear of writes. On a quiet loopback none is lost."""

import uuid

import pytest

from tercet.stores._protocol import (
    WORK,
    Append,
    Create,
    Fence,
    Post,
    Publish,
    Retire,
    Status,
    Update,
)
from tests.stores.shorthand import Listener, add, apply, finish, row
from tests.support.servers import wait_until


def listen(store, writer):
    """Subscribe, and wait until the subscription has carried a write."""
    listener = Listener()
    unsubscribe = store.subscribe(listener)

    def carries():
        add(writer, uuid.uuid4().hex)
        return listener

    wait_until(carries, "the subscription to start")
    listener.clear()
    return listener, unsubscribe


@pytest.mark.parametrize("elsewhere", [False, True])
def test_subscribers_hear_of_touched_runs_and_new_work(store, reopen, elsewhere):
    writer = reopen() if elsewhere else store
    add(writer, "a", owner="w", key="k")
    add(writer, "queued", key="k", wake_at=1)
    add(writer, "idle")
    add(writer, "b", owner="w")
    add(writer, "c", owner="v")
    listener, _ = listen(store, writer)
    for batch, topics in [
        ([Fence("a", "w", 0), Append("a", 0, ["e"])], ["a"]),
        ([Publish("a", 1, "c")], ["a"]),
        ([Post("a", "m", 1)], ["a"]),
        ([Post("idle", "m", 1)], ["idle", WORK]),
        ([Create(row("new", wake_at=1))], ["new", WORK]),
        ([Update("b", Status.WAITING, 2, release=True, wake_at=9)], ["b", WORK]),
        ([finish("a")], ["a", WORK]),
        ([Retire("v")], [WORK]),
    ]:
        listener.clear()
        apply(writer, *batch)
        wait_until(lambda topics=topics: listener.heard(*topics), f"news of {batch}")


def test_unsubscribing_ends_the_calls_to_that_subscriber_alone(store):
    leaver, unsubscribe = listen(store, store)
    stayer, _ = listen(store, store)
    unsubscribe()
    unsubscribe()
    add(store, "a")
    wait_until(lambda: stayer.heard("a"), "news of a")
    assert not any("a" in topics for topics in leaver if topics)


def test_a_store_can_be_subscribed_to_again(store, reopen):
    writer = reopen()
    listen(store, writer)[1]()
    listener, _ = listen(store, writer)
    add(writer, "a")
    assert wait_until(lambda: listener.heard("a"), "news of a")
