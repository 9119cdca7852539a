"""What each store's calls cost, without an engine: `python -m tests.bench.stores`.

It starts its own PostgreSQL and Redis on loopback. Every store flushes each commit to disk.
"""

import contextlib
import statistics
import tempfile
import time

from tercet.stores import open_store
from tercet.stores._protocol import (
    Append,
    Create,
    ExpectMail,
    Fence,
    Lane,
    Lease,
    RunRow,
    Status,
    Update,
)
from tests.bench.trial import scaled
from tests.support import servers

BATCHES, ROUNDS, WAITING = 500, 9, scaled(20_000)
ENTRY = ["x" * 200]
LEASE = Lease("worker", 3600)


def name(n):
    return f"{n:032x}"


def create(n, **fields):
    lane = Lane("default", "flow", "flow")
    return Create(RunRow(name(n), lane, name(n), "f" * 16, 1.0, 1.0, **fields))


def start(n):
    return [LEASE, create(n, owner="worker", status=Status.RUNNING), Append(name(n), 0, ENTRY)]


def step(n, seq=1):
    return [Fence(name(n), "worker", 0), Append(name(n), seq, ENTRY)]


def end(n):
    done = Update(name(n), Status.COMPLETED, 2.0, release=True)
    return [ExpectMail(name(n), 0), *step(n, 1000), done]


def microseconds(call, inputs):
    times = []
    for value in inputs:
        began = time.perf_counter()
        call(value)
        times.append(time.perf_counter() - began)
    return statistics.median(times) * 1e6


def measure(store):
    def write(batches):
        if any(store.write(batches)):
            raise RuntimeError("a batch was refused")

    def grouped(batch):
        writes = ([batch(r * BATCHES + i) for i in range(BATCHES)] for r in range(ROUNDS))
        return microseconds(write, writes) / BATCHES

    def claim(now):
        store.claim(LEASE, now, lambda lane: True, 100)

    yield f"Start a run, {BATCHES} to a commit", grouped(start)
    yield f"One step, {BATCHES} to a commit", grouped(step)
    yield (
        "One step, alone in its commit",
        microseconds(write, ([step(0, s)] for s in range(2, 302))),
    )
    yield f"End a run, {BATCHES} to a commit", grouped(end)
    yield "Idle claim, no run waiting", microseconds(claim, [5.0] * 300)
    waiting = range(BATCHES * ROUNDS, BATCHES * ROUNDS + WAITING)
    for first in range(0, WAITING, 1000):
        some = waiting[first : first + 1000]
        write([[create(n, status=Status.WAITING, wake_at=n)] for n in some])
    yield f"Idle claim, {WAITING:,} runs waiting", microseconds(claim, [5.0] * 300)
    yield "Claim a run, 100 to a claim", microseconds(claim, [1e9] * 20) / 100


def main():
    with (
        tempfile.TemporaryDirectory() as folder,
        servers.Postgres(fsync="on") as postgres,
        servers.Redis() as redis,
    ):
        urls = {"SQLite": f"{folder}/store.db", "PostgreSQL": postgres.url, "Redis": redis.url}
        columns = []
        for url in urls.values():
            with contextlib.closing(open_store(url)) as store:
                columns.append(dict(measure(store)))
    print("| µs |", " | ".join(urls), "|\n|---|---|---|---|")
    for label in columns[0]:
        print(f"| {label} |", " | ".join(f"{column[label]:,.0f}" for column in columns), "|")


if __name__ == "__main__":
    main()
