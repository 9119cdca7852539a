import collections
import contextlib
import contextvars

import anyio
import attrs
import pytest

import tercet
from tercet import task, workflow
from tercet._dsl.starting import StartOptions
from tercet._engine.state.creation import new_run
from tercet.stores._protocol import Retire
from tests.support.waiting import until

pytestmark = pytest.mark.anyio

WORKER = contextvars.ContextVar("worker")


@contextlib.asynccontextmanager
async def named(name, *args, **options):
    WORKER.set(name)
    async with tercet.open_engine(*args, **options) as engine:
        yield engine


@task
async def who():
    return WORKER.get()


@workflow
async def red():
    return await who()


@workflow
async def blue():
    return await who()


@pytest.mark.sampled("store_url")
async def test_workers_take_only_the_workflows_and_queues_that_they_serve(store_url):
    async with (
        named("red", store_url, [red]),
        named("blue", store_url, [blue]),
        named("gpu", store_url, [red], queues=["gpu"]),
        tercet.open_client(store_url) as client,
    ):
        nobodys = await client.start(blue, queue="gpu")
        for _ in range(3):
            assert await client.run(red) == "red"
            assert await client.run(blue) == "blue"
            assert await client.run(red, queue="gpu") == "gpu"
        assert await nobodys.status() == "pending"


def blocking():
    """A workflow that waits in a task, who has begun how many, and what lets them end."""
    load, over = collections.Counter(), anyio.Event()

    @task
    async def block():
        load[WORKER.get()] += 1
        await over.wait()

    @workflow
    async def job():
        await block()

    return job, load, over


async def test_a_worker_has_at_most_max_runs_in_hand(store_url):
    job, load, over = blocking()
    async with (
        named("a", store_url, [job], max_runs=3) as engine,
        named("b", store_url, [job], max_runs=2),
    ):
        runs = await tercet.gather(*(engine.start(job) for _ in range(20)))
        await until(lambda: load.total() >= 5)
        await anyio.sleep(0.1)
        assert load == {"a": 3, "b": 2}
        over.set()
        await tercet.gather(*(run.result() for run in runs))
    assert load.total() == 20


@pytest.mark.sampled("network_url")
async def test_a_burst_of_runs_is_shared_among_workers(network_url):
    job, load, _ = blocking()
    async with (
        named("a", network_url, [job], grace=0),
        named("b", network_url, [job], grace=0),
        named("c", network_url, [job], grace=0),
        tercet.open_client(network_url) as client,
    ):
        await anyio.sleep(0.1)
        await tercet.gather(*(client.start(job) for _ in range(150)))
        await until(lambda: load.total() == 150)
    assert len(load) > 1 and max(load.values()) < 130


def suspects(engine, job, crashes, count):
    """Runs that have been in so many crashes, as the operations that create them."""
    new = [new_run(engine._access, job, [[], {}], StartOptions()) for _ in range(count)]
    new = [attrs.evolve(each, row=attrs.evolve(each.row, crashes=crashes)) for each in new]
    return [each.operations() for each in new]


@pytest.mark.parametrize(("crashes", "at_once"), [(1, 120), (2, 100), (3, 10), (4, 1)])
async def test_runs_are_recovered_in_groups_that_shrink_with_each_crash(crashes, at_once):
    job, load, over = blocking()
    async with named("a", ":memory:", [job]) as engine:
        engine._access.store.write(suspects(engine, job, crashes, 120))
        await until(lambda: len(engine._worker.runs) == 120 and load.total() >= at_once)
        await anyio.sleep(0.05)
        assert load.total() == at_once
        over.set()
        await until(lambda: load.total() == 120)


async def test_suspects_that_are_lost_before_their_turn_hold_up_no_others():
    job, load, over = blocking()
    async with named("a", ":memory:", [job]) as engine:
        store, worker = engine._access.store, engine._worker
        store.write(suspects(engine, job, 4, 20))
        await until(lambda: len(worker.runs) == 20 and load)
        store.write([[Retire(worker.lease.worker)]])
        await until(lambda: load.total() == 2)
        over.set()
        await until(lambda: load.total() == 21)


async def test_a_stopping_worker_hands_over_other_runs_while_one_task_finishes(sqlite_url):
    job, load, over = blocking()

    @workflow
    async def reader():
        await tercet.wait_for("inbox")
        return await who()

    async def take_over():
        async with named("next", sqlite_url, [reader]) as engine:
            await until(lambda: stopping._worker.is_stopping)
            run = await engine.get("reader")
            await run.send("inbox", None)
            assert await run.result() == "next"
            over.set()

    async with (
        anyio.create_task_group() as group,
        named("stopping", sqlite_url, grace=60, idle=60) as stopping,
    ):
        await (await stopping.start(reader, run_id="reader")).wait_idle()
        await stopping.start(job, run_id="job")
        await until(lambda: load)
        group.start_soon(take_over)
    async with tercet.open_client(sqlite_url) as client:
        assert await (await client.get("job")).status() == "completed"
