"""Short ways to say what the store tests say often."""

import math
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from tercet.stores._protocol import Create, Lane, Lease, RunRow, Status, Update

LANE = Lane("default", "flow", "flow")
OTHER_LANE = Lane("gpu", "train", "flow")
HOUR = 3600.0


def row(id, **fields):
    defaults = {"lane": LANE, "group": id, "fingerprint": "f", "created": 1.0, "updated": 1.0}
    return RunRow(id=id, **(defaults | fields))


def attempt(store, *operations):
    """Write one batch, and return its refusal."""
    (refusal,) = store.write([operations])
    return refusal


def apply(store, *operations):
    assert attempt(store, *operations) is None


def add(store, id, **fields):
    new = row(id, **fields)
    lease = [Lease(new.owner, HOUR)] if new.owner else []
    apply(store, *lease, Create(new))
    return new


def get(store, id):
    return store.get([id]).get(id)


def finish(id, at=2.0, status=Status.COMPLETED):
    return Update(id, status, at, release=True)


def claim(store, worker="me", now=100.0, limit=100, wanted=lambda lane: True, group=None):
    return store.claim(Lease(worker, HOUR), now, wanted, limit, group)


def ids(rows):
    return [row.id for row in rows]


def matches(row, attributes=(), prefix="", since=-math.inf, until=math.inf, **others):
    """What the contract says that a search finds."""

    def same(one, other):
        return one == other and isinstance(one, bool) == isinstance(other, bool)

    return (
        row.status in others.get("statuses", Status)
        and others.get("workflow") in (None, row.lane.workflow)
        and others.get("key") in (None, row.key)
        and others.get("parent") in (None, row.parent)
        and all(same(row.attributes.get(name), attributes[name]) for name in attributes)
        and row.id.startswith(prefix)
        and since <= row.created < until
    )


def take(store, *args, **options):
    return ids(claim(store, *args, **options).rows)


def whole(store, id):
    return store.read(id, entries=0, emits=0, messages=0)


def let_lease_run_out(store, worker):
    apply(store, Lease(worker, 0.001))
    time.sleep(0.005)


def race(count, work):
    """Call `work(0)` to `work(count - 1)` at once in threads, and return their results."""
    start = threading.Barrier(count)

    def run(index):
        start.wait()
        return work(index)

    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(run, range(count)))


class Listener(list):
    """A subscriber that keeps what it is told."""

    def __call__(self, topics):
        self.append(None if topics is None else set(topics))

    def heard(self, *topics):
        calls = list(self)
        return None in calls or set(topics) <= set().union(*calls)
