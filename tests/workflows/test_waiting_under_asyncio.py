"""A body that waits in asyncio's own tasks frees its place, unless it also has work under way."""

import asyncio
import threading

import anyio
import pytest

import tercet
from tercet import Channel, task
from tests.support.waiting import until
from tests.workflows.helpers import calling, reaches

pytestmark = pytest.mark.anyio
go = Channel("go", int)


@pytest.fixture(params=["trio", "asyncio", "uvloop"])
def anyio_backend(request):
    return ("asyncio", {"use_uvloop": True}) if request.param == "uvloop" else request.param


async def in_a_task():
    return await asyncio.create_task(go.receive())


async def in_a_group():
    async with asyncio.TaskGroup() as group:
        return await group.create_task(in_a_task())


async def in_wait():
    done, _ = await asyncio.wait([asyncio.ensure_future(asyncio.shield(go.receive()))])
    return done.pop().result()


@pytest.mark.parametrize("body", [in_a_task, in_a_group, in_wait])
async def test_more_runs_wait_than_the_worker_has_places(body):
    flow = calling(task(body, backend="asyncio"))
    async with tercet.open_engine(":memory:", max_runs=2) as engine:
        runs = [await engine.start(flow) for _ in range(3)]
        for run in runs:
            await reaches(run, "waiting")
        for number, run in enumerate(runs):
            await run.send(go, number)
        assert [await run.result() for run in runs] == [0, 1, 2]


async def test_a_body_that_waits_in_a_task_is_unloaded():
    async with tercet.open_engine(":memory:", idle=0) as engine:
        run = await engine.start(calling(task(in_a_task, backend="asyncio", unload=True)))
        await reaches(run, "waiting")
        await until(lambda: not engine._worker.runs)
        await run.send(go, 1)
        assert await run.result() == 1


async def test_a_body_with_a_thread_at_work_waits_only_once_that_is_done():
    started, finish = threading.Event(), threading.Event()

    def work():
        started.set()
        finish.wait()

    @task(backend="asyncio")
    async def body():
        thread = asyncio.get_running_loop().run_in_executor(None, work)
        return (await asyncio.gather(in_a_task(), thread))[0]

    async with tercet.open_engine(":memory:") as engine:
        run = await engine.start(calling(body))
        await until(started.is_set)
        with anyio.move_on_after(0.2) as patience:
            await run.wait_idle()
        finish.set()
        assert patience.cancelled_caught
        await reaches(run, "waiting")
        await run.send(go, 1)
        assert await run.result() == 1
