"""What a fleet costs its database, and how soon it fails over: `python -m tests.bench.fleet`.

It starts its own PostgreSQL and Redis on loopback, flushing each commit to disk. Costs are CPU
time, user and system, which other load on the machine disturbs far less than it does wall time.
"""

import collections
import contextlib
import os
import statistics
import tempfile
import time
from pathlib import Path
from unittest import mock

import psutil
import trio

import tercet
from tercet import Limit, task, workflow
from tercet.stores._network.listener import Listener
from tercet.stores._network.store import NetworkStore
from tests.bench.report import duration, table
from tests.bench.trial import scaled
from tests.fleet.errand import errand
from tests.fleet.workers import Workers
from tests.support import servers

ROUNDS, KILLS, TOGETHER = scaled(3), scaled(2), scaled(200)
LEASE = 2
#: The steps of the run for which a database's capacity is worked out.
_STEPS = 20
#: The numbers of workers that are compared, how often each has a turn, and the runs in one turn.
SIZES, TURNS, TURN = (1, 8), scaled(15), 20


@task
async def step(n: int) -> str:
    return f"{n:0200}"


@workflow
async def chain(steps: int, limited: bool = False) -> None:
    call = step.options(limit=Limit("free", concurrent=10)) if limited else step
    for n in range(steps):
        await call(n)


# Each workload returns how many of its units it did.


async def steps_together(engine, client):
    await tercet.gather(*(engine.run(chain, 20) for _ in range(TOGETHER)))
    return 20 * TOGETHER


async def steps_alone(engine, client):
    await engine.run(chain, 50)
    return 50


async def steps_under_a_limit(engine, client):
    await engine.run(chain, 25, True)
    return 25


async def runs_together(engine, client):
    await tercet.gather(*(client.run(chain, 0) for _ in range(TOGETHER)))
    return TOGETHER


async def runs_alone(engine, client):
    for _ in range(TURN):
        await client.run(chain, 0)
    return TURN


async def idle_seconds(engine, client):
    await trio.sleep(1)
    return 1


_STEPS_TOGETHER, _STEP_ALONE = f"A step, {TOGETHER} runs at once", "A step, alone"
_RUNS_TOGETHER, _RUN_ALONE = f"A run, {TOGETHER} at once, 8 workers", "A run, alone, 8 workers"
COSTS = [
    (_STEPS_TOGETHER, steps_together, 1),
    (_STEP_ALONE, steps_alone, 1),
    ("A step under a `Limit`, alone", steps_under_a_limit, 1),
    (_RUNS_TOGETHER, runs_together, 8),
    (_RUN_ALONE, runs_alone, 8),
    ("A second of 8 idle workers", idle_seconds, 8),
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


def cpu_since(server, before):
    return sum(now - before.get(thread, 0) for thread, now in cpu_of(server).items())


@contextlib.asynccontextmanager
async def open_fleet(url, workers):
    """Gives one of the workers and a client, once the fleet is in a steady state."""
    async with contextlib.AsyncExitStack() as stack:
        for _ in range(workers):
            opening = tercet.open_engine(url, [chain], idle=0)
            engine = await stack.enter_async_context(opening)
        client = await stack.enter_async_context(tercet.open_client(url))
        # Until a worker has next read the roster, it does not know of those that opened later.
        await trio.sleep(1.5 if workers > 1 else 0)
        # Connections are made, and each worker's plans its statements.
        await tercet.gather(*(client.run(chain, 1) for _ in range(50)))
        for _ in range(5 * workers):
            await client.run(chain, 1)
        yield engine, client


async def cost(server, url, workload, workers):
    """Seconds of CPU for each unit: the server's, and this process's."""
    async with open_fleet(url, workers) as (engine, client):
        samples = []
        for _ in range(ROUNDS):
            before, began = cpu_of(server), time.process_time()
            units = await workload(engine, client)
            ours = time.process_time() - began
            samples.append([cpu_since(server, before) / units, ours / units])
    return [statistics.median(each) for each in zip(*samples, strict=True)]


@contextlib.contextmanager
def counting(owner, method, key):
    """Gives a list that gets `key(self)` at each call of the method, from any thread."""
    calls, original = [], getattr(owner, method)

    def counted(self, *args):
        calls.append(key(self))
        return original(self, *args)

    with mock.patch.object(owner, method, counted):
        yield calls


async def compare_sizes(fleets):
    """For each number of workers, each turn's figures for a run and for an idle second.

    The same work can take twice the CPU time from one minute to the next on a shared machine. So
    each fleet has a server of its own, and they take short turns.
    """
    samples = collections.defaultdict(list)
    async with contextlib.AsyncExitStack() as stack:
        requests = stack.enter_context(counting(NetworkStore, "_request", lambda it: it.url))
        # Only a fleet that has its turn writes to runs, and so only its listeners hear anything.
        notices = stack.enter_context(counting(Listener, "_hear", id))
        opened = {
            size: await stack.enter_async_context(open_fleet(server.url, size))
            for size, server in fleets.items()
        }
        for workload, turns in (runs_alone, TURNS), (idle_seconds, ROUNDS):
            for size in SIZES * turns:
                (engine, client), before = opened[size], cpu_of(fleets[size])
                del requests[:], notices[:]
                units = await workload(engine, client)
                cpu, url = cpu_since(fleets[size], before), client._access.store.url
                figures = requests.count(url), len(notices), cpu
                samples[size, workload].append([each / units for each in figures])
    return samples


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


def _costs(stores):
    costs = {}
    for number, (label, workload, workers) in enumerate(COSTS):
        pairs = [trio.run(cost, s, f"{url}{number}", workload, workers) for s, url in stores]
        costs[label] = [each for pair in pairs for each in pair]
    return costs


def _sizes():
    with contextlib.ExitStack() as stack:
        fleets = {size: stack.enter_context(servers.Postgres(fsync="on")) for size in SIZES}
        samples = trio.run(compare_sizes, fleets)
    for label, workload, column, show in (
        ("Requests for a run", runs_alone, 0, "{:.1f}".format),
        ("Notifications delivered for a run", runs_alone, 1, "{:.1f}".format),
        ("CPU time for a run", runs_alone, 2, duration),
        ("Requests in an idle second", idle_seconds, 0, "{:.1f}".format),
        ("CPU time in an idle second", idle_seconds, 2, duration),
    ):
        few, many = ([turn[column] for turn in samples[size, workload]] for size in SIZES)
        ratio = statistics.median(b / a for a, b in zip(few, many, strict=True))
        yield [label, *(show(statistics.median(each)) for each in (few, many)), f"{ratio:.2f}"]


def _capacity(costs):
    """What a run of `_STEPS` steps costs each server, worked out from the measured costs."""
    for label, a_run, a_step in (
        ("No commit is shared", _RUN_ALONE, _STEP_ALONE),
        ("Workers are busy", _RUNS_TOGETHER, _STEPS_TOGETHER),
    ):
        totals = [costs[a_run][column] + _STEPS * costs[a_step][column] for column in (0, 2)]
        yield [label, *(text for each in totals for text in (duration(each), f"{1 / each:,.0f}"))]


def _failovers(urls):
    for name, url in urls.items():
        times = sorted(trio.run(failover, url) for _ in range(KILLS))
        yield [name, f"{LEASE} s", " and ".join(f"{each:.2f} s" for each in times)]


def main():
    with (
        tempfile.TemporaryDirectory() as folder,
        servers.Postgres(fsync="on") as postgres,
        servers.Redis() as redis,
    ):
        urls = {
            "SQLite": f"{folder}/store.db",
            "PostgreSQL": f"{postgres.url}?schema=b",
            "Redis": f"{redis.url}?prefix=b",
        }
        costs = _costs([(postgres, urls["PostgreSQL"]), (redis, urls["Redis"])])
        failovers = list(_failovers(urls))
    rows = [[label, *map(duration, each)] for label, each in costs.items()]
    rate = "Runs a second for each core"
    tables = [
        table(["CPU time", "PostgreSQL", "Its workers", "Redis", "Its workers"], rows),
        table(["PostgreSQL", "1 worker", f"{SIZES[1]} workers", "Ratio"], [*_sizes()]),
        table([f"A run of {_STEPS} steps", "PostgreSQL", rate, "Redis", rate], [*_capacity(costs)]),
        table(["Store", "Lease", "Time to fail over"], failovers),
    ]
    print(*tables, sep="\n\n")


if __name__ == "__main__":
    main()
