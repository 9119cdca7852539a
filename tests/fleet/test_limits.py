import contextlib
import itertools
import time

import anyio
import pytest

import tercet
from tercet import Channel, Limit, task, workflow
from tercet._engine.limits.records import BOUNDS, WAITERS
from tercet._engine.open import open_with
from tercet._engine.storage.versioned_value import VersionedValue
from tercet._engine.worker.settings import Settings
from tercet.stores._protocol import Lease, Retire
from tests.support.waiting import until

pytestmark = pytest.mark.anyio


@contextlib.asynccontextmanager
async def engines(url, count):
    """Each has a queue of its own, named by its number."""
    async with contextlib.AsyncExitStack() as stack:
        opening = (tercet.open_engine(url, queues=[str(n)]) for n in range(count))
        yield [await stack.enter_async_context(each) for each in opening]


def is_in_line(store, run):
    return any(run.id in each.text for each in store.documents(WAITERS))


def fan_out(step):
    @workflow
    async def many(*arguments):
        return await tercet.gather(*map(step, arguments))

    return many


@pytest.mark.sampled("store_url")
async def test_a_limit_holds_across_workers_and_leaves_nothing_behind(store_url, opened):
    inside, counts = set(), []
    filled = anyio.Event()

    @task(limit=Limit("api", concurrent=3))
    async def call(n):
        inside.add(n)
        counts.append(len(inside))
        if len(inside) == 3:
            filled.set()
        await filled.wait()
        await anyio.sleep(0.01)
        inside.remove(n)

    many = fan_out(call)
    async with engines(store_url, 3) as fleet:
        await tercet.gather(
            *(e.run(many, *range(n * 10, n * 10 + 10), queue=str(n)) for n, e in enumerate(fleet))
        )
    assert (len(counts), max(counts)) == (30, 3)
    assert opened(store_url).documents("limits/") == []


async def test_a_worker_with_a_long_backlog_does_not_starve_another(sqlite_url):
    order = []
    go = anyio.Event()

    @task(limit=Limit("api", concurrent=1))
    async def call(name):
        order.append(name)
        await go.wait()

    many = fan_out(call)
    async with engines(sqlite_url, 2) as (greedy, modest):
        backlog = await greedy.start(many, *["greedy"] * 40, queue="0")
        await until(lambda: order)
        late = await modest.start(many, "modest", queue="1")
        await until(lambda: is_in_line(greedy._access.store, late))
        go.set()
        await tercet.gather(backlog.result(), late.result())
    assert order.index("modest") <= 2


@pytest.mark.parametrize("concurrent", [None, 2])
@pytest.mark.sampled("store_url")
async def test_a_rate_holds_across_workers(store_url, opened, concurrent):
    @task(limit=Limit("api", per_second=40, concurrent=concurrent))
    async def call(n):
        return time.time()

    many = fan_out(call)
    async with engines(store_url, 2) as fleet:
        began = time.time()
        halves = await tercet.gather(
            *(e.run(many, *range(10), queue=str(n)) for n, e in enumerate(fleet))
        )
        store = opened(store_url)
        await until(lambda: store.documents("limits/") == [])
    starts = sorted(halves[0] + halves[1])
    assert len(starts) == 20
    assert all(start >= began + n / 40 - 0.002 for n, start in enumerate(starts))


async def test_a_rate_outlives_the_engine_and_its_register_goes_with_a_purge(sqlite_url, opened):
    @task(limit=Limit("slow", per_second=2))
    async def call(n):
        return time.time()

    began = time.time()
    for _ in range(2):
        async with tercet.open_engine(sqlite_url) as engine:
            (last,) = await engine.run(fan_out(call), 0)
    assert last >= began + 0.498
    await until(lambda: time.time() > last + 0.51)
    async with tercet.open_client(sqlite_url) as client:
        await client.purge(0)
    assert opened(sqlite_url).documents("limits/") == []


@pytest.mark.parametrize("anyio_backend", ["trio", "asyncio"])
async def test_each_key_has_a_limit_of_its_own(anyio_backend):
    inside = []
    go = anyio.Event()

    @task(limit=Limit("tenant", concurrent=1, key=lambda tenant: tenant))
    async def call(tenant):
        inside.append(tenant)
        await go.wait()

    async with tercet.open_engine(":memory:") as engine:
        run = await engine.start(fan_out(call), "a", "a", "b", "a", "b")
        await until(lambda: len(inside) >= 2)
        await anyio.sleep(0.05)
        assert sorted(inside) == ["a", "b"]
        go.set()
        await run.result()
        await until(lambda: not engine._worker.task_runner.limits.places)
    assert len(inside) == 5


async def test_cancelled_and_waiting_tasks_give_up_their_places(sqlite_url):
    approval = Channel("approval", bool)
    entered = []

    @task(limit=Limit("one", concurrent=1))
    async def call(how):
        entered.append(how)
        if how == "blocks":
            await anyio.sleep_forever()
        return how == "waits" and await approval.receive()

    many = fan_out(call)
    async with engines(sqlite_url, 2) as (a, b):
        waiting = await a.start(many, "waits", queue="0")
        await waiting.wait_idle()
        holder = await b.start(many, "blocks", queue="1")
        await until(lambda: "blocks" in entered)
        queued = await a.start(many, "never", queue="0")
        await until(lambda: is_in_line(a._access.store, queued))
        await queued.cancel()
        await queued.wait_idle()
        await holder.cancel()
        await waiting.send(approval, True)
        assert await waiting.result() == [True]
    assert "never" not in entered


async def test_a_run_that_waits_for_a_place_is_not_blamed_when_its_worker_dies(sqlite_url, opened):
    store, statuses, go = opened(sqlite_url), [], anyio.Event()

    @task(limit=Limit("one", concurrent=1))
    async def call(name):
        statuses.append(store.get([name])[name].status)
        await go.wait()

    async def is_pending():
        return await queued.status() == "pending" and queued.id in engine._worker.runs

    many = fan_out(call)
    async with tercet.open_engine(sqlite_url) as engine:
        await engine.start(many, "holder", run_id="holder")
        await until(lambda: statuses)
        queued = await engine.start(many, "queued", run_id="queued")
        await until(is_pending)
        # As when the worker is found dead.
        store.write([[Lease(engine._worker.lease.worker, 0)]])
        await until(lambda: store.claim(Lease("rival", 60), 0, bool, 0).next_wake == 0)
        assert [row.crashes for row in store.runs()] == [0, 1]
        await until(lambda: len(statuses) == 2)
        await anyio.sleep(0.3)
        go.set()
        await until(lambda: len(statuses) == 3)
    assert set(statuses) == {"running"}


async def test_an_uncontended_call_reads_nothing_and_writes_at_most_twice(sqlite_url, opened):
    async def commits(limit):
        store = opened(sqlite_url)
        writes, reads, write, documents = [], [], store.write, store.list_documents
        store.write = lambda batches, **more: writes.append(batches) or write(batches, **more)
        store.list_documents = lambda *asked: reads.append(asked[0]) or documents(*asked)

        @task(limit=limit)
        async def call():
            pass

        @workflow
        async def chain():
            for _ in range(50):
                await call()

        async with tercet.open_engine(store) as engine:
            await engine.run(chain)
        # The sweep reads the records of all limits, whether or not any is in use.
        assert not any(prefix.startswith("limit") and prefix != BOUNDS for prefix in reads)
        return sum(not all(map(is_upkeep, itertools.chain(*batches))) for batches in writes)

    def is_upkeep(change):
        """The worker's own writes, of which a slow machine makes more."""
        is_record = getattr(change, "name", "").startswith(("worker/", "code version"))
        return is_record or isinstance(change, Lease | Retire)

    assert await commits(Limit("free", concurrent=5)) <= await commits(None) + 2 * 50


async def test_a_stale_writer_cannot_replace_a_register_that_was_made_again(store_url):
    async with open_with(store_url, Settings(), execute=False) as client:
        link = client._access

        async def put(register, value):
            changed, batch = register.change(link, value)
            return await link.write(batch), changed

        _, first = await put(VersionedValue.absent(link, "test", "x"), "first")
        _, gone = await put(first, None)
        _, second = await put(gone, "second")
        assert first.version == second.version
        assert (await put(first, "stale"))[0] == "changed"
        assert (await put(VersionedValue.absent(link, "test", "x"), "rival"))[0] == "changed"
        assert (await first.reread(link)).value == "second"
