import logging
import os
import signal
from concurrent.futures import ProcessPoolExecutor
from datetime import timedelta
from pathlib import Path

import anyio
import pytest
import trio

import tercet
from tercet import Channel, task, workflow
from tercet.testing import open_test_engine
from tests.support.processes import Script
from tests.support.servers import wait_until
from tests.support.waiting import until

pytestmark = pytest.mark.anyio

notes = Channel("notes", str)


@task
async def pid():
    return os.getpid()


@workflow
async def listener():
    return [await pid(), await notes.receive(), await pid()]


def spawning(child, executor, detach=False):
    @workflow
    async def parent(*arguments):
        kid = await tercet.spawn(child, *arguments, run_id="kid", executor=executor, detach=detach)
        return None if detach else await kid.result()

    return parent


async def released(engine, status="waiting"):
    """The child, once it is only rows."""
    store = engine._access.store
    await until(
        lambda: any(r.status == status and not r.owner for r in store.get(["kid"]).values())
    )
    return await engine.get("kid")


@pytest.mark.parametrize("detach", [False, True])
async def test_a_child_waits_as_rows_and_another_worker_wakes_it_there(
    executor, sqlite_url, detach
):
    there = executor.submit(os.getpid).result()
    parent = spawning(listener, executor, detach)
    async with tercet.open_engine(sqlite_url, idle=0) as engine:
        await engine.start(parent)
        await released(engine)
    assert executor.submit(os.getpid).result() == there
    async with tercet.open_engine(sqlite_url, [parent, listener]) as engine:
        kid = await engine.get("kid")
        await kid.send(notes, "hello")
        assert await kid.result() == [there, "hello", there]
        assert (await (await kid.fork()).result())[1] == "hello"


@pytest.mark.parametrize(
    ("store_url", "anyio_backend"),
    [("sqlite", "asyncio"), ("postgres", "trio"), ("redis", "asyncio")],
    indirect=["store_url"],
)
@pytest.mark.sampled("store_url", "anyio_backend")
async def test_ordinary_workers_leave_placed_children_alone(dask, store_url, anyio_backend):
    @workflow
    async def child():
        return await pid()

    @workflow
    async def parent():
        kids = [await tercet.spawn(child, executor=dask) for _ in range(3)]
        return {await kid.result() for kid in kids}

    async with (
        tercet.open_engine(store_url, [parent, child]),
        tercet.open_engine(store_url, [parent, child]) as engine,
    ):
        assert await engine.run(parent) == {dask.submit(os.getpid, pure=False).result()}


async def test_a_childs_timer_brings_it_back_under_a_jumping_clock(pool, sqlite_url):
    @workflow
    async def sleeper():
        began = tercet.now()
        await tercet.sleep(timedelta(days=1))
        return tercet.now() - began, await pid()

    async with open_test_engine(sqlite_url) as engine:
        slept, where = await engine.run(spawning(sleeper, pool))
    assert slept.days == 1 and where != os.getpid()


async def test_cancelling_the_parent_runs_the_childs_clean_up_there(executor, sqlite_url):
    @workflow
    async def careful():
        try:
            await notes.receive()
        finally:
            with trio.CancelScope(shield=True):
                tercet.emit(await pid())

    async with tercet.open_engine(sqlite_url, idle=0) as engine:
        run = await engine.start(spawning(careful, executor))
        kid = await released(engine)
        await run.cancel()
        async with kid.stream() as events:
            (where,) = [event.data async for event in events if event.kind == "emit"]
        assert where != os.getpid() and await kid.status() == "cancelled"


async def test_a_child_may_use_its_own_cluster_and_spawn_more(dask, sqlite_url):
    @workflow
    async def leaf():
        return await pid()

    @workflow
    async def middle():
        heavy = await pid.options(executor=dask)()
        placed, plain = await tercet.spawn(leaf, executor=dask), await tercet.spawn(leaf)
        return heavy, await placed.result(), await plain.result()

    async with tercet.open_engine(sqlite_url, [leaf], idle=0) as engine:
        heavy, placed, plain = await engine.run(spawning(middle, dask))
    assert heavy == placed != plain == os.getpid()


async def test_a_child_that_a_task_spawned_is_placed_again_after_a_restart(pool, sqlite_url):
    @task(unload=True)
    async def delegate():
        return await (await tercet.spawn(listener, run_id="kid", executor=pool)).result()

    @workflow
    async def parent():
        return await delegate()

    async with tercet.open_engine(sqlite_url, idle=0) as engine:
        await engine.start(parent, run_id="parent")
        await released(engine)
    async with tercet.open_engine(sqlite_url, [parent]) as engine:
        await (await engine.get("kid")).send(notes, "hello")
        first, _, second = await (await engine.get("parent")).result()
    assert first == second != os.getpid()


@task
async def step(path, name):
    with open(path, "a") as file:
        print(name, file=file)
    if Path(path).read_text().split() == ["first", "second"]:
        if path.endswith("dies"):
            os.kill(os.getpid(), signal.SIGKILL)
        await anyio.sleep_forever()


@workflow
async def two_steps(path):
    await step(path, "first")
    await step(path, "second")
    return Path(path).name


async def test_a_child_survives_the_death_of_its_dask_worker(dask, postgres_url, tmp_path):
    async with tercet.open_engine(postgres_url, lease=60) as engine:
        assert await engine.run(spawning(two_steps, dask), str(tmp_path / "dies")) == "dies"
    assert (tmp_path / "dies").read_text().split() == ["first", "second", "second"]


async def test_leaving_the_engine_hands_a_running_child_over(executor, redis_url, tmp_path):
    parent, log = spawning(two_steps, executor), tmp_path / "blocks"
    async with tercet.open_engine(redis_url, lease=60) as engine:
        await engine.start(parent, str(log), run_id="parent")
        await until(lambda: log.exists() and "second" in log.read_text())
    async with tercet.open_engine(redis_url, [parent]) as engine:
        assert await (await engine.get("parent")).result() == "blocks"
    assert log.read_text().split() == ["first", "second", "second"]


async def test_a_child_that_cannot_run_there_is_held_with_the_cause(
    sqlite_url, caplog, monkeypatch
):
    monkeypatch.setattr(tercet.limits, "recoveries", 2)
    broken = ProcessPoolExecutor(1)
    broken.shutdown()
    async with tercet.open_engine(sqlite_url) as engine:
        await engine.start(spawning(listener, broken))
        with pytest.raises(tercet.RunHeld, match="after shutdown"):
            await (await released(engine, "held")).result()
    assert [each.levelno for each in caplog.records] == [logging.WARNING, logging.ERROR]


async def test_spawning_fails_clearly_on_a_store_in_memory(pool):
    async with tercet.open_engine(":memory:") as engine:
        with pytest.raises(tercet.UsageError, match="store that is in memory"):
            await engine.run(spawning(listener, pool))
        assert len(await engine.list()) == 1


SUPERVISOR = """
    import os, sys
    import anyio, distributed, tercet

    def cluster():
        return distributed.Client(sys.argv[1])

    def note(folder, word):
        with open(f"{folder}/marks.txt", "a") as file:
            print(word, file=file)

    @tercet.task
    async def work(folder):
        note(folder, "working")
        while not os.path.exists(f"{folder}/go"):
            await anyio.sleep(0.01)

    @tercet.workflow
    async def child(folder):
        await work(folder)
        return await tercet.Channel("notes", str).receive()

    @tercet.workflow
    async def parent(folder):
        return await (await tercet.spawn(child, folder, run_id="kid", executor=cluster)).result()

    print(tercet.run(parent, os.getcwd(), run_id="parent"))
"""


async def test_a_child_goes_on_when_its_parents_process_is_killed(cluster, sqlite_url, tmp_path):
    app = Script(tmp_path, SUPERVISOR, store=sqlite_url)
    with app.start(cluster.scheduler_address) as first:
        first.wait_for("working")
    async with tercet.open_client(sqlite_url) as client:
        (tmp_path / "go").touch()
        await (await released(client)).send("notes", "done")
    assert app.run(cluster.scheduler_address).out == "done"
    assert app.marks == ["working"]
    wait_until(lambda: not cluster.scheduler.tasks, "Dask to forget the work")
