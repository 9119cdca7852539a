import contextlib
import os
import signal
import time

import anyio
import pytest

import tercet
from tercet import task, workflow
from tercet.stores._protocol import Lease, Status, Update
from tests.fleet.errand import errand
from tests.fleet.workers import Workers, has_logged, write_lock
from tests.support import servers
from tests.support.proxy import Proxy
from tests.support.waiting import until

pytestmark = pytest.mark.anyio

HERE = os.getpid()


@pytest.fixture
def midway(tmp_path, monkeypatch):
    """Gives a worker process, its run that is in the second task, and two more workers."""

    @contextlib.asynccontextmanager
    async def start(url, *options):
        workers = Workers(tmp_path, url, "tests.fleet.errand")
        monkeypatch.setenv("SCRIPT_MARKS", str(tmp_path / "marks.txt"))
        async with tercet.open_client(url) as client:
            run = await client.start(errand, str(tmp_path))
            with workers.start(*options) as owner:
                owner.wait_for(f"second {owner.popen.pid}")
                async with tercet.open_engine(url, [errand]), tercet.open_engine(url, [errand]):
                    yield workers, owner, run

    return start


async def returned(run):
    return [entry.data for entry in await run.history() if entry.kind == "returned"]


async def test_a_frozen_owner_is_replaced_once_and_its_late_work_is_refused(
    midway, store_url, tmp_path
):
    async with midway(store_url, "--lease", "1") as (workers, owner, run):
        there = owner.popen.pid
        freeze(owner, store_url)
        await until(lambda: [str(HERE)] in workers.marks("second"))
        (tmp_path / f"go-{there}").touch()
        owner.signal(signal.SIGCONT)
        owner.signal(signal.SIGTERM)
        assert "has gone to another worker" in owner.wait().err
        (tmp_path / f"go-{HERE}").touch()
        assert await run.result() == await returned(run) == [there, HERE, HERE]
    assert workers.script.marks == [
        f"first {there}",
        f"second {there}",
        f"second {HERE}",
        f"third {HERE}",
    ]


def freeze(process, url):
    """On SQLite, not while it has the write lock, which would stop everyone until it thawed."""
    with contextlib.nullcontext() if "://" in url else write_lock(url):
        process.signal(signal.SIGSTOP)
        os.waitid(os.P_PID, process.popen.pid, os.WSTOPPED)


@pytest.mark.parametrize("store", ["sqlite", "postgres", "pgbouncer", "redis"])
@pytest.mark.sampled("store")
async def test_a_killed_workers_run_goes_on_and_its_place_in_a_limit_is_freed(
    midway, store, request, tmp_path, opened
):
    url = request.getfixturevalue(f"{store}_url")
    (tmp_path / f"go-{HERE}").touch()
    async with midway(url, "--lease", "1") as (workers, owner, run):
        owner.kill()
        assert await run.result() == await returned(run) == [owner.popen.pid, HERE, HERE]
    assert len(workers.marks("first")) == 1
    assert opened(url).documents("limits/") == []


async def test_sigterm_lets_a_task_finish_and_hands_the_run_over(midway, redis_url, tmp_path):
    async with midway(redis_url, "--lease", "600") as (_, owner, run):
        there = owner.popen.pid
        owner.signal(signal.SIGTERM)
        await until(lambda: has_logged(owner, "Stopping"))
        (tmp_path / f"go-{there}").touch()
        assert await run.result() == [there, there, HERE]
        assert owner.wait().code == 0


def holding(seconds):
    """A workflow of one task that lasts until `seconds()` returns, and that task's executions."""
    executions = []

    @task
    async def long():
        executions.append(tercet.info().run_id)
        await seconds()

    @workflow
    async def hold():
        await long()

    return hold, executions


async def test_a_task_that_lasts_twelve_leases_runs_once(
    sqlite_url, postgres_url, pgbouncer_url, redis_url
):
    lease = 0.75
    hold, executions = holding(lambda: anyio.sleep(12 * lease))

    async def on(url):
        async with (
            tercet.open_engine(url, [hold], lease=lease),
            tercet.open_engine(url, [hold], lease=lease) as engine,
        ):
            await engine.run(hold)

    await tercet.gather(*map(on, [sqlite_url, postgres_url, pgbouncer_url, redis_url]))
    assert len(executions) == 4


async def test_a_busy_loop_keeps_its_runs_and_a_hung_one_loses_them(sqlite_url, opened):
    rival, waits = opened(sqlite_url), []

    async def hog():
        began = time.monotonic()
        servers.wait_until(lambda: rival.claim(Lease("rival", 60), time.time(), bool, 1).rows, "it")
        waits.append(time.monotonic() - began)

    hold, executions = holding(anyio.sleep_forever)
    async with tercet.open_engine(sqlite_url, lease=0.75, grace=0) as engine:
        await engine.start(hold)
        await until(lambda: executions)
        await hog()
    assert waits[0] > 2 * 0.75


async def test_an_outage_longer_than_a_lease_costs_no_run_its_worker(sqlite_url, monkeypatch):
    monkeypatch.setattr(tercet.limits, "recoveries", 1)
    over = anyio.Event()
    hold, executions = holding(over.wait)

    def lock_out():
        with write_lock(sqlite_url):
            time.sleep(2)

    def stop(server):
        server.stop()
        time.sleep(2)
        server.start()

    async with contextlib.AsyncExitStack() as stack:
        postgres, redis = map(stack.enter_context, [servers.Postgres(), servers.Redis()])
        runs = []
        for url in [sqlite_url, postgres.url, redis.url] * 3:
            engine = await stack.enter_async_context(tercet.open_engine(url, [hold], lease=1))
            runs.append(await engine.start(hold))
        await until(lambda: len(executions) == 9)
        in_thread = anyio.to_thread.run_sync
        await tercet.gather(in_thread(lock_out), in_thread(stop, postgres), in_thread(stop, redis))
        await anyio.sleep(1.5)
        over.set()
        await tercet.gather(*(run.result() for run in runs))
    assert len(executions) == 9


async def test_a_worker_that_was_stalled_starts_no_task_of_a_run_that_it_has_lost(
    redis_url, opened
):
    ran = []
    store, rival = opened(redis_url), opened(redis_url)
    store.subscribe = lambda changed: lambda: None
    write = store.write

    def stall_after_commit(batches, **options):
        results = write(batches, **options)
        if "latter" in repr(batches):
            store.write = write
            # As in a frozen process, the worker learns nothing meanwhile.
            engine._watcher.owner = None
            worker = engine._worker
            time.sleep(0.6)
            rival.write([[Update(run, Status.HELD, 0, release=True) for run in worker.runs]])
        return results

    @task
    async def step(name):
        ran.append(name)

    @workflow
    async def steps():
        await step("first")
        await step("latter")

    store.write = stall_after_commit
    async with tercet.open_engine(store, lease=1) as engine:
        await engine.start(steps)
        await until(lambda: not engine._worker.runs)
    assert ran == ["first"]


@pytest.mark.parametrize("store", ["postgres", "pgbouncer", "redis"])
async def test_dropped_connections_leave_one_record_for_each_task(store, request):
    ran = []

    @task
    async def step(n):
        ran.append(n)
        if n == 1:
            proxy.cut()
        return f"result-{n}"

    @workflow
    async def steps():
        return [await step(n) for n in range(5)]

    with Proxy(request.getfixturevalue(f"{store}_url")) as proxy:
        faults = [proxy.fault("lose reply", b"result-2"), proxy.fault("lose request", b"result-3")]
        async with tercet.open_engine(proxy.url) as engine:
            run = await engine.start(steps)
            assert await run.result() == await returned(run) == [f"result-{n}" for n in range(5)]
    assert ran == list(range(5))
    assert all(fault.sprung.is_set() for fault in faults)


@pytest.mark.parametrize(("idle", "poll"), [(0, "claim"), (60, "get")], ids=["rows", "loaded"])
@pytest.mark.sampled("store_url")
async def test_with_every_notification_lost_a_message_arrives_at_the_next_poll(
    store_url, opened, idle, poll
):
    store, senders = opened(store_url), opened(store_url)
    store.subscribe = senders.subscribe = lambda changed: lambda: None
    polls, method = [], getattr(store, poll)
    setattr(store, poll, lambda *args: polls.append(time.time()) or method(*args))

    @workflow
    async def reader():
        await tercet.wait_for("inbox")
        return tercet.now().timestamp()

    async with (
        tercet.open_engine(store, [reader], idle=idle, lease=60) as engine,
        tercet.open_client(senders) as client,
    ):
        run = await client.start(reader)
        await run.wait_idle()
        await until(lambda: bool(engine._worker.runs) == bool(idle))
        await run.send("inbox", None)
        sent = time.time()
        arrived = await run.result()
    # Finding a run makes a worker ask at once for more, and look at that run's row.
    looks = [each for each in polls if sent < each < arrived]
    assert not looks or looks[-1] - looks[0] < engine._worker.settings.poll


async def test_a_look_that_does_not_wait_finds_a_message_that_was_not_announced(sqlite_url, opened):
    store = opened(sqlite_url)
    store.subscribe = lambda changed: lambda: None

    @task
    async def have_one_sent():
        await (await client.get("run")).send("inbox", "hello")

    @workflow
    async def reader():
        await have_one_sent()
        return await tercet.wait_for("inbox", count=0, max_count=9)

    async with tercet.open_client(sqlite_url) as client, tercet.open_engine(store) as engine:
        await anyio.sleep(0.05)
        assert await engine.run(reader, run_id="run") == ["hello"]
