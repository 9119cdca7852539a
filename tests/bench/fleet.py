"""What a fleet costs its database, and how soon it fails over: `python -m tests.bench.fleet`.

It starts its own PostgreSQL and Redis on loopback, flushing each commit to disk. Costs are CPU
time, user and system, which other load on the machine disturbs far less than it does wall time.
"""

import contextlib
import multiprocessing
import os
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import psutil
import trio

import tercet
from tercet import Limit, task, workflow
from tests.fleet.conftest import local_cluster
from tests.fleet.errand import errand
from tests.fleet.workers import Workers
from tests.support import servers

ROUNDS = 3
LEASE = 2


@task
async def step(n: int) -> str:
    return f"{n:0200}"


@workflow
async def chain(steps: int, limited: bool = False) -> None:
    call = step.options(limit=Limit("free", concurrent=10)) if limited else step
    for n in range(steps):
        await call(n)


@workflow
async def listener() -> None:
    async for _ in tercet.Channel("inbox"):
        await step(0)


# Each workload returns how many of its units it did.


async def steps_together(engine, client):
    await tercet.gather(*(engine.run(chain, 40) for _ in range(200)))
    return 8000


async def steps_alone(engine, client):
    await engine.run(chain, 100)
    return 100


async def steps_under_a_limit(engine, client):
    await engine.run(chain, 50, True)
    return 50


async def runs_together(engine, client):
    await tercet.gather(*(client.run(chain, 0) for _ in range(400)), limit=200)
    return 400


async def runs_alone(engine, client):
    for _ in range(15):
        await client.run(chain, 0)
    return 15


async def wakings_alone(engine, client):
    run = await client.start(listener)
    for _ in range(15):
        await run.send("inbox", None)
        await run.wait_idle()
    return 15


async def idle_seconds(engine, client):
    await trio.sleep(2)
    return 2


COSTS = [
    ("a step, 200 runs at once", steps_together, 1),
    ("a step, alone", steps_alone, 1),
    ("a step under a Limit, alone", steps_under_a_limit, 1),
    ("a run, 200 at once", runs_together, 1),
    ("a run, 200 at once, 8 workers", runs_together, 8),
    ("a run, alone", runs_alone, 1),
    ("a run, alone, 8 workers", runs_alone, 8),
    ("waking a run for one step, alone", wakings_alone, 1),
    ("a second of 8 idle workers", idle_seconds, 8),
]


def cpu_of(server):
    """Seconds so far for each thread of the server, from Linux's exact count."""
    process = psutil.Process(server.process.pid)
    seconds = {}
    for each in process, *process.children():
        with contextlib.suppress(OSError):
            for thread in Path(f"/proc/{each.pid}/task").iterdir():
                seconds[thread.name] = int((thread / "schedstat").read_text().split()[0]) / 1e9
    return seconds


async def cost(server, url, workload, workers):
    """Microseconds of CPU for each unit: the server's, and this process's."""
    async with contextlib.AsyncExitStack() as stack:
        for _ in range(workers):
            opening = tercet.open_engine(url, [chain, listener], idle=0)
            engine = await stack.enter_async_context(opening)
        client = await stack.enter_async_context(tercet.open_client(url))
        # Connections are made, and their statements planned, before anything is counted.
        await tercet.gather(*(client.run(chain, 1) for _ in range(50)))
        samples = []
        for _ in range(ROUNDS):
            before, began = cpu_of(server), time.process_time()
            units = await workload(engine, client)
            ours = time.process_time() - began
            theirs = sum(now - before.get(thread, 0) for thread, now in cpu_of(server).items())
            samples.append([theirs / units * 1e6, ours / units * 1e6])
    return [statistics.median(each) for each in zip(*samples, strict=True)]


async def failover(url):
    """Seconds from `kill -9` until the run's task begins on another worker."""
    with tempfile.TemporaryDirectory() as folder:
        workers = Workers(folder, url, "tests.fleet.errand")
        os.environ["SCRIPT_MARKS"] = f"{folder}/marks.txt"
        Path(folder, f"go-{os.getpid()}").touch()
        async with tercet.open_client(url) as client:
            run = await client.start(errand, folder)
            with workers.start("--lease", LEASE) as owner:
                owner.wait_for(f"second {owner.popen.pid}")
                async with tercet.open_engine(url, [errand], lease=LEASE):
                    await trio.sleep(1 + os.urandom(1)[0] / 512)
                    killed = time.perf_counter()
                    owner.kill()
                    while len(workers.marks("second")) < 2:
                        await trio.sleep(0.005)
                    seconds = time.perf_counter() - killed
                    await run.result()
    return seconds


async def round_trip(executor):
    """Median milliseconds for a task that does nothing."""
    placed = step.options(executor=executor)

    @workflow
    async def timed() -> list[float]:
        times = []
        for n in range(40):
            began = trio.current_time()
            await placed(n)
            times.append(trio.current_time() - began)
        return times

    async with tercet.open_engine(":memory:") as engine:
        return statistics.median(await engine.run(timed)) * 1e3


def main():
    with servers.Postgres(fsync="on") as postgres, servers.Redis() as redis:
        stores = [(postgres, f"{postgres.url}?schema=b"), (redis, f"{redis.url}?prefix=b")]
        print("| µs of CPU | PostgreSQL | its workers | Redis | its workers |")
        for number, (label, workload, workers) in enumerate(COSTS):
            costs = [trio.run(cost, s, f"{url}{number}", workload, workers) for s, url in stores]
            print(
                f"| {label} |", *(f"{each:,.0f} |" for pair in costs for each in pair), flush=True
            )
        with tempfile.TemporaryDirectory() as folder:
            for url in f"{folder}/store.db", *(url for _, url in stores):
                times = sorted(trio.run(failover, url) for _ in range(5))
                kind = url.partition(":")[0] if ":" in url else "sqlite"
                print(f"failover, {kind}, lease {LEASE} s: {times[0]:.2f} to {times[-1]:.2f} s")
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as pool:
        print(f"a task on a process pool: {trio.run(round_trip, pool):.1f} ms")
    with local_cluster() as cluster, cluster.get_client() as client:
        print(f"a task on Dask: {trio.run(round_trip, client):.1f} ms")


if __name__ == "__main__":
    main()
